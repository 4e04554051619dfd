//! Jump threading: lets a path skip a branch whose outcome that path already decides.
//!
//! Front ends compile `if (a && b)` into two blocks that pass 0 or 1 to a join, which tests it.
//! Inlining a function that returns a flag gives the same shape. Cranelift does not see through it.
//!
//! ```text
//! block1: jump block3(0)               block1: jump block5
//! block2: jump block3(v1)         →    block2: jump block3(v1)
//! block3(v2): brif v2, block4, block5  block3(v2): brif v2, block4, block5
//! ```
//!
//! The blocks from the join to the branch are copied for that one path, and the last copy ends in a
//! jump. How much may be copied depends on whether the path runs.
//!
//! Above, the *path* of `block1` is just `block3`. `known` finds that `v2` is 0 along it, which decides
//! the branch. The copy of `block3` is left with only `jump block5`, and Cranelift folds it away. Had
//! `block3` defined a value that `block5` uses, that would now have two definitions, which `ssa` mends.

use super::block_counts::scaled;
use super::known::Known;
use super::prelude::*;
use super::ssa::Definitions;
use super::{BlockCounts, edit, frontiers, parameters, size, understood, values};
use crate::util::hash::Map;
use cranelift::control_flow::successors;

/// The most instructions that are copied to save one branch on a path that runs.
const COPY_LIMIT: u64 = 12;
/// The same on a path that never ran. Threading those still pays, by shrinking the code and by
/// leaving fewer values alive on the paths that do run.
const COLD_COPY_LIMIT: u64 = 2;
/// The most instructions of a block that is copied, counting those that make no code.
const LONGEST_BLOCK: usize = 64;
/// The most blocks that are copied to save one branch.
const PATH_LIMIT: usize = 12;
/// The most arms of a table that are searched each time a path skips it. Beyond that its counts get
/// less exact, where the time would otherwise be quadratic.
const SEARCHED_ARMS: usize = 256;

/// Threads jumps past branches that they decide, and returns how many. It then removes the block
/// parameters that nothing reads.
///
/// Run it on a function that Cranelift has optimized, in which conditions are in their simplest
/// form, and let Cranelift optimize it again afterwards.
///
/// ```
/// use probelf::cranelift::Flow;
/// use probelf::cranelift::optimize::{BlockCounts, thread_jumps};
///
/// let mut function = cranelift_reader::parse_functions(
///     "function %both(i8, i8) {
///      block0(v0: i8, v1: i8): v2 = iconst.i8 0
///          brif v0, block1(v1), block1(v2)
///      block1(v3: i8): brif v3, block2, block3
///      block2: trap user1
///      block3: return
///      }",
/// )?.remove(0);
/// let mut counts = BlockCounts::new(&mut function, &Flow::default());
/// assert_eq!(thread_jumps(&mut function, &mut counts), 1);
/// # anyhow::Ok(())
/// ```
pub fn thread_jumps(function: &mut ir::Function, counts: &mut BlockCounts) -> usize {
    understood::check(function).map_or(0, |()| thread_checked(function, counts))
}

/// [`thread_jumps`], for a function that is known to be understood.
pub(crate) fn thread_checked(function: &mut ir::Function, counts: &mut BlockCounts) -> usize {
    let order = edit::remove_unreachable(function);
    edit::resolve_aliases(function);
    let is_tangled = frontiers::are_too_large(function);
    let mut threader = Threader::new(function, counts, &order);
    let mut threaded = 0;
    // Copies can be threaded in their turn. Tying the effort to the function's size ends that.
    let mut pending = Vec::from_iter(threader.function.layout.blocks());
    let limit = if is_tangled { 0 } else { pending.len() };
    pending.reverse();
    while let Some(start) = pending.pop().filter(|_| threaded < limit) {
        if let Some(path) = threader.decided_path(start, None) {
            pending.push(threader.take_path(start, &path));
            threaded += 1;
        } else {
            pending.extend(threader.branch_on_flag(start).into_iter().flatten());
        }
    }
    let definitions = threader.definitions;
    if threaded > 0 {
        edit::remove_unreachable(function);
        definitions.repair(function);
    }
    parameters::remove_unused(function);
    threaded
}

struct Threader<'a> {
    function: &'a mut ir::Function,
    counts: &'a mut BlockCounts,
    definitions: Definitions,
    /// How many arms go to each block. A block with none is dead.
    ways_in: SecondaryMap<Block, usize>,
    /// A path must not go through one of these. It would enter the loop from the side, and
    /// Cranelift optimizes only loops with a single entry.
    loop_headers: EntitySet<Block>,
}

/// A block on a path, and the position of the arm by which the path leaves it.
type Step = (Block, usize);

impl<'a> Threader<'a> {
    fn new(function: &'a mut ir::Function, counts: &'a mut BlockCounts, order: &[Block]) -> Self {
        let (mut ways_in, mut loop_headers) = (SecondaryMap::new(), EntitySet::new());
        let mut seen = EntitySet::new();
        for &block in order {
            seen.insert(block);
            for successor in successors(function, block) {
                ways_in[successor] += 1;
                if seen.contains(successor) {
                    loop_headers.insert(successor);
                }
            }
        }
        if let Some(entry) = function.layout.entry_block() {
            ways_in[entry] = 1;
        }
        Self { function, counts, definitions: Definitions::default(), ways_in, loop_headers }
    }

    /// The path from the jump that ends `start` up to the first branch, if the path decides that
    /// branch and is worth copying. One value can be `assumed` to be a constant.
    fn decided_path(&self, start: Block, assumed: Option<(Value, u64)>) -> Option<Vec<Step>> {
        let is_jump = |block| edit::is_jump(self.function, block);
        if self.ways_in[start] == 0 || !is_jump(start) {
            return None;
        }
        let mut allowance = if self.counts[start] > 0 { COPY_LIMIT } else { COLD_COPY_LIMIT };
        let mut known = Known::new(self.function, &self.definitions);
        assumed.into_iter().for_each(|(value, bits)| known.set(value, Some(bits)));
        let mut arm = edit::arms(self.function, start)[0];
        let (mut path, mut is_shared) = (Vec::new(), false);
        while path.len() < PATH_LIMIT {
            let block = arm.block(&self.function.dfg.value_lists);
            if self.loop_headers.contains(block) {
                return None;
            }
            is_shared |= self.ways_in[block] > 1;
            if is_shared {
                allowance = allowance.checked_sub(self.cost_of_copying(block)?)?;
            }
            let way_out = known.follow(arm)?;
            path.push((block, way_out));
            if !is_jump(block) {
                return Some(path);
            }
            arm = edit::arms(self.function, block)[way_out];
        }
        None
    }

    /// If `start` computes a flag and passes it to a join that goes on to test it, has `start` do the
    /// test. Returns the two blocks that then pass constants, and so decide the later branch.
    fn branch_on_flag(&mut self, start: Block) -> Option<[Block; 2]> {
        let last = edit::terminator(self.function, start);
        let &[arm] = edit::arms(self.function, start) else { return None };
        let (join, args) = edit::destination(self.function, arm);
        let mut flags =
            args.iter().filter_map(|arg| arg.as_value()).filter(|_| self.ways_in[join] > 1);
        let (flag, condition, constants, ends) = flags.find_map(|flag| {
            let (condition, constants) = values::as_flag(&self.function.dfg, flag)?;
            let end = |bits| {
                let &(block, way_out) = self.decided_path(start, Some((flag, bits)))?.last()?;
                Some(
                    edit::arms(self.function, block)[way_out].block(&self.function.dfg.value_lists),
                )
            };
            let is_local = self
                .function
                .dfg
                .value_def(flag)
                .inst()
                .and_then(|it| self.function.layout.inst_block(it))
                == Some(start);
            let ends = [is_local.then(|| end(constants[0]))??, end(constants[1])?];
            (ends[0] != ends[1]).then_some((flag, condition, constants, ends))
        })?;

        let (kind, both) =
            (self.function.dfg.value_type(flag), self.counts[ends[0]] + self.counts[ends[1]]);
        let arms = [0, 1].map(|side| {
            let block = edit::block_after(self.function, start);
            self.counts[block] = scaled(self.counts[start], self.counts[ends[side]], both);
            self.ways_in[block] = 1;
            let mut cursor = edit::cursor_like(self.function, last).at_bottom(block);
            let constant = cursor.ins().iconst(kind, constants[side] as i64).into();
            let args = args.iter().map(|&arg| if arg == flag.into() { constant } else { arg });
            cursor.ins().jump(join, &Vec::from_iter(args));
            block
        });
        self.ways_in[join] += 1;
        edit::cursor_before(self.function, last).ins().brif(condition, arms[0], &[], arms[1], &[]);
        self.function.layout.remove_inst(last);
        Some(arms)
    }

    /// `None` if the block must not be copied. The instructions that compute a condition are free,
    /// since they fold away in the copy.
    fn cost_of_copying(&self, block: Block) -> Option<u64> {
        let insts = self.function.layout.block_insts(block);
        if self.function.layout.block_insts(block).nth(LONGEST_BLOCK).is_some() {
            return None;
        }
        let cost = |inst: Inst| match self.function.dfg.insts[inst].opcode() {
            opcode if opcode.is_call() => None,
            Opcode::Icmp | Opcode::Brif | Opcode::BrTable => Some(0),
            _ => Some(size::of_instruction(self.function, inst)),
        };
        insts.map(cost).sum()
    }

    /// Gives `start` the path to itself, and ends the path with a jump. Returns its last block.
    fn take_path(&mut self, start: Block, path: &[Step]) -> Block {
        let mut last = start;
        for &(block, way_out) in path {
            last = if self.ways_in[block] > 1 {
                self.copy_for(last, block, way_out)
            } else {
                self.decide_in_place(block, way_out);
                block
            };
        }
        // The block after the branch gains a way in, so its count no longer tells that of the
        // branch's own arm. That arm gets a block to hold it.
        let (branch, _) = path[path.len() - 1];
        if branch != last && edit::arms(self.function, branch).len() <= SEARCHED_ARMS {
            let arm = edit::arms(self.function, last)[0];
            self.separate_arm(branch, arm.block(&self.function.dfg.value_lists), self.counts[last]);
        }
        last
    }

    /// Turns the end of a block into a jump along one of its arms.
    fn decide_in_place(&mut self, block: Block, way_out: usize) {
        let former = Vec::from_iter(successors(self.function, block));
        let last = edit::terminator(self.function, block);
        let (target, args) =
            edit::destination(self.function, edit::arms(self.function, block)[way_out]);
        edit::cursor_before(self.function, last).ins().jump(target, &args);
        self.function.layout.remove_inst(last);
        self.ways_in[target] += 1;
        self.forget_ways_into(former);
    }

    /// Takes one way in from each of these blocks, and from the successors of those that die.
    fn forget_ways_into(&mut self, mut blocks: Vec<Block>) {
        while let Some(block) = blocks.pop() {
            self.ways_in[block] -= 1;
            if self.ways_in[block] == 0 {
                blocks.extend(successors(self.function, block));
            }
        }
    }

    /// Makes the jump that ends `from` go to a copy of `block`, which jumps along one of its arms.
    fn copy_for(&mut self, from: Block, block: Block, way_out: usize) -> Block {
        let copy = edit::block_after(self.function, from);
        let mut copies = Map::default();
        let mut define = |value: Value, new: Value, copies: &mut Map<_, _>| {
            self.definitions.add_copy((value, block), (new, copy));
            copies.insert(value, new);
        };
        let function = &mut *self.function;
        for parameter in function.dfg.block_params(block).to_vec() {
            let kind = function.dfg.value_type(parameter);
            define(parameter, function.dfg.append_block_param(copy, kind), &mut copies);
        }
        for inst in Vec::from_iter(function.layout.block_insts(block)) {
            let new = if function.dfg.insts[inst].opcode().is_terminator() {
                let (target, args) =
                    edit::destination(function, edit::arms(function, block)[way_out]);
                self.ways_in[target] += 1;
                edit::cursor_like(function, inst).at_bottom(copy).ins().jump(target, &args)
            } else {
                let new = function.dfg.clone_inst(inst);
                function.layout.append_inst(new, copy);
                edit::copy_annotations(function, inst, new);
                new
            };
            function.dfg.map_inst_values(new, |value| *copies.get(&value).unwrap_or(&value));
            let results = [inst, new].map(|inst| function.dfg.inst_results(inst));
            for (&value, &new) in results[0].iter().zip(results[1]) {
                define(value, new, &mut copies);
            }
        }

        let mut arm = edit::arms(function, from)[0];
        arm.set_block(copy, &mut function.dfg.value_lists);
        self.ways_in[block] -= 1;
        self.ways_in[copy] = 1;
        self.counts.transfer(block, copy, self.counts[from]);
        copy
    }

    /// Puts a block on the arms from `branch` to `target`, which has just gained a way in that
    /// runs `diverted` times.
    fn separate_arm(&mut self, branch: Block, target: Block, diverted: u64) {
        let lists = &self.function.dfg.value_lists;
        let arms =
            edit::arms(self.function, branch).iter().filter(|arm| arm.block(lists) == target);
        let arms = Vec::from_iter(arms.map(|&arm| edit::destination(self.function, arm).1));
        let detour = edit::jump_block_after(self.function, branch, target, &arms[0]);
        edit::redirect_arms(self.function, branch, |to, args| {
            (to == target && args == arms[0]).then_some(detour)
        });
        self.ways_in[detour] = arms.iter().filter(|args| **args == arms[0]).count();
        self.ways_in[target] = self.ways_in[target] + 1 - self.ways_in[detour];
        self.counts[detour] = self.counts[target].saturating_sub(diverted).min(self.counts[branch]);
    }
}
