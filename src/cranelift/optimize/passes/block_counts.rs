//! [`BlockCounts`]: the counts that the passes read, and keep true as they change the code.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use super::edit;
use super::prelude::*;
use crate::util::hash::Set;
use cranelift::control_flow::{last_opcode, successors};
use cranelift::counts::{Flow, LARGEST_COUNT};

/// How often each block of a function runs. Index it with a [`Block`].
///
/// The passes need the counts of edges too, but it is far simpler to keep only those of blocks.
/// So [`new`](Self::new) puts an empty block on each edge from a branch to a join. Every edge is
/// then the only way out of its source or the only way into its target, and runs as often as the
/// rarer of the two.
#[derive(Clone, Debug)]
pub struct BlockCounts(SecondaryMap<Block, u64>);

/// Where an arm of a branch goes, and the arguments that it passes.
type Arm = (Block, Vec<BlockArg>);

impl BlockCounts {
    /// Takes the counts from `flow`, and adds the empty blocks to `function`.
    pub fn new(function: &mut ir::Function, flow: &Flow) -> Self {
        let blocks = Vec::from_iter(function.layout.blocks());
        unshare_tables(function, &blocks);
        let arms = Vec::from_iter(blocks.iter().map(|&block| distinct_arms(function, block)));
        let mut ways_in = SecondaryMap::<Block, usize>::new();
        arms.iter().flatten().for_each(|(target, _)| ways_in[*target] += 1);

        let mut counts = Self(SecondaryMap::new());
        for (block, arms) in blocks.into_iter().zip(arms) {
            counts[block] = flow.block(block).min(LARGEST_COUNT);
            // The arms of a `try_call` stay as they are, since they also pass its results.
            if !matches!(last_opcode(function, block), Some(Opcode::Brif | Opcode::BrTable)) {
                continue;
            }
            // The flow cannot tell arms apart that differ only in their arguments.
            let mut sharers = BTreeMap::<Block, u64>::new();
            arms.iter().for_each(|(target, _)| *sharers.entry(*target).or_default() += 1);
            let mut detours = BTreeMap::new();
            for arm in arms.into_iter().filter(|(target, _)| ways_in[*target] > 1) {
                let detour = edit::jump_block_after(function, block, arm.0, &arm.1);
                counts[detour] = flow.edge(block, arm.0).div_ceil(sharers[&arm.0]);
                detours.insert(arm, detour);
            }
            edit::redirect_arms(function, block, |target, args| {
                detours.get(&(target, args.to_vec())).copied()
            });
        }
        counts
    }

    /// How often control goes from a block to one of its successors.
    pub(crate) fn edge(&self, from: Block, to: Block) -> u64 {
        self[from].min(self[to])
    }

    /// How often an instruction runs.
    pub(crate) fn of(&self, function: &ir::Function, inst: Inst) -> u64 {
        function.layout.inst_block(inst).map_or(0, |block| self[block])
    }

    /// What an instruction in a block costs: its count, and a little for its size.
    pub(super) fn weight(&self, block: Block) -> f32 {
        self[block] as f32 + 0.1
    }

    /// Gives each arm of a branch that passes values, or leads to a join, a block of its own. Only a
    /// jump then does either, except that a `try_call` passes its results.
    pub(super) fn separate_edges(&mut self, function: &mut ir::Function) {
        let arms_into = edit::arms_into(function);
        let is_join =
            |block: Block| arms_into[block].iter().any(|it| it.0 != arms_into[block][0].0);
        let joins = Set::from_iter(function.layout.blocks().filter(|&block| is_join(block)));
        for block in
            Vec::from_iter(function.layout.blocks().filter(|&it| !edit::is_jump(function, it)))
        {
            let mut detours = BTreeMap::new();
            for position in 0..edit::arms(function, block).len() {
                let (target, mut args) =
                    edit::destination(function, edit::arms(function, block)[position]);
                let is_plain = args.iter().all(|arg| arg.as_value().is_none());
                if !joins.contains(&target)
                    && (args.is_empty() || is_plain && arms_into[target].len() == 1)
                {
                    continue;
                }
                let results =
                    Vec::from_iter(args.iter().copied().filter(|it| it.as_value().is_none()));
                let detour = *detours.entry((target, args.clone())).or_insert_with(|| {
                    let detour = edit::block_after(function, block);
                    for (position, arg) in
                        args.iter_mut().enumerate().filter(|it| it.1.as_value().is_none())
                    {
                        let kind =
                            function.dfg.value_type(function.dfg.block_params(target)[position]);
                        *arg = function.dfg.append_block_param(detour, kind).into();
                    }
                    let last = edit::terminator(function, block);
                    edit::cursor_like(function, last).at_bottom(detour).ins().jump(target, &args);
                    self[detour] = self.edge(block, target);
                    detour
                });
                edit::arms_mut(function, block)[position] =
                    function.dfg.block_call(detour, &results);
            }
        }
    }

    /// How often the function is called.
    pub(crate) fn entry(&self, function: &ir::Function) -> u64 {
        function.layout.entry_block().map_or(0, |entry| self[entry])
    }

    /// Multiplies a block's count, and makes sure that it is not zero.
    pub(crate) fn rescale(&mut self, block: Block, factor: u64) {
        self[block] = scaled(self[block], factor, 1).max(1);
    }

    /// Moves `amount`, or as much of it as there is, from one block to another.
    pub(super) fn transfer(&mut self, from: Block, to: Block, amount: u64) {
        let amount = amount.min(self[from]);
        self[from] -= amount;
        self[to] += amount;
    }

    /// The successor that `block` goes to most often. The first of them, if several tie.
    pub(super) fn likeliest_successor(
        &self,
        function: &ir::Function,
        block: Block,
    ) -> Option<Block> {
        successors(function, block).min_by_key(|&to| std::cmp::Reverse(self.edge(block, to)))
    }
}

impl Index<Block> for BlockCounts {
    type Output = u64;

    fn index(&self, block: Block) -> &u64 {
        &self.0[block]
    }
}

impl IndexMut<Block> for BlockCounts {
    fn index_mut(&mut self, block: Block) -> &mut u64 {
        &mut self.0[block]
    }
}

/// `count * part / whole`. It rounds up, so that what ran at all does not come to seem as if it
/// never did.
pub(crate) fn scaled(count: u64, part: u64, whole: u64) -> u64 {
    let exact = (u128::from(count) * u128::from(part)).div_ceil(whole.max(1).into());
    exact.min(LARGEST_COUNT.into()) as u64
}

fn distinct_arms(function: &ir::Function, block: Block) -> Vec<Arm> {
    let arms = edit::arms(function, block).iter();
    let mut arms = Vec::from_iter(arms.map(|&arm| edit::destination(function, arm)));
    arms.sort_unstable();
    arms.dedup();
    arms
}

/// Gives each branch a table of its own, so that a pass can change one without changing another.
fn unshare_tables(function: &mut ir::Function, blocks: &[Block]) {
    let (mut jump_tables, mut exception_tables) = (EntitySet::new(), EntitySet::new());
    for &block in blocks {
        let last = edit::terminator(function, block);
        let dfg = &mut function.stencil.dfg;
        match &mut dfg.insts[last] {
            InstructionData::BranchTable { table, .. } if jump_tables.contains(*table) => {
                let mut copy = dfg.jump_tables[*table].clone();
                for arm in copy.all_branches_mut() {
                    *arm = arm.deep_clone(&mut dfg.value_lists);
                }
                *table = dfg.jump_tables.push(copy);
            }
            InstructionData::BranchTable { table, .. } => _ = jump_tables.insert(*table),
            InstructionData::TryCall { exception, .. }
            | InstructionData::TryCallIndirect { exception, .. } => {
                let is_first_use = exception_tables.insert(*exception);
                if !is_first_use {
                    let copy = dfg.exception_tables[*exception].deep_clone(&mut dfg.value_lists);
                    *exception = dfg.exception_tables.push(copy);
                }
            }
            _ => {}
        }
    }
}
