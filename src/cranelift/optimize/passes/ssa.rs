//! Restores SSA form after blocks have been copied.
//!
//! Once a block is copied, each value that it defines has two definitions, and a later use may be
//! reached from either. So we treat the original value as a variable, which the block and each of
//! its copies assign. [`Definitions::repair`] then finds the right definition for each use. That is
//! the nearest one that dominates it, once each block where two definitions meet has been given a
//! parameter to stand for both.
//!
//! For example, `block4` is a copy of `block1`, and the join of the two gains a parameter:
//!
//! ```text
//! block1: v1 = load v0               block1: v1 = load v0
//!         jump block2                        jump block2(v1)
//! block4: v5 = load v0          →    block4: v5 = load v0
//!         jump block2                        jump block2(v5)
//! block2: return v1                  block2(v6): return v6
//! ```
//!
//! Here `v1` is the *original*, `block1` and `block4` are its *homes*, and those two and `block2` are
//! its *origins*: the blocks that a use can get its value from. `frontiers` finds them.

use super::edit;
use super::frontiers::{Frontiers, Origins};
use super::prelude::*;
use crate::util::hash::Map;
use codegen::packed_option::PackedOption;
use cranelift::control_flow::{analyze, instructions};

/// The values that have been copied, and their copies.
#[derive(Default)]
pub(super) struct Definitions {
    /// For a copy, or a copy of a copy, the value that it all started from.
    originals: SecondaryMap<Value, PackedOption<Value>>,
    /// For each original, the blocks that define it or a copy.
    homes: Map<Value, Vec<Block>>,
    /// What an original value is at the end of a block.
    at_end: Map<(Value, Block), Value>,
}

impl Definitions {
    /// The variable that `value` is a definition of.
    pub fn original(&self, value: Value) -> Value {
        self.originals[value].expand().unwrap_or(value)
    }

    /// Records that `copy` is to the block `to` what `value` is to the block `from`.
    pub fn add_copy(&mut self, (value, from): (Value, Block), (copy, to): (Value, Block)) {
        let original = self.original(value);
        self.originals[copy] = original.into();
        self.homes.entry(original).or_insert_with(|| vec![from]).push(to);
        self.at_end.insert((original, from), value);
        self.at_end.insert((original, to), copy);
    }

    /// Makes each use of a copied value use the definition that reaches it. Every block must be
    /// reachable.
    pub fn repair(self, function: &mut ir::Function) {
        let (cfg, dominators) = analyze(function);
        let frontiers = Frontiers::of(function, &dominators);
        let (origins, new_parameters) = Default::default();
        Repair { definitions: self, frontiers, origins, new_parameters }.run(function, &cfg);
    }
}

struct Repair<'a> {
    definitions: Definitions,
    frontiers: Frontiers<'a>,
    /// Worked out for a variable when it is first used outside its own blocks.
    origins: Map<Value, Origins>,
    /// The parameters that were added, each as its variable and its block.
    new_parameters: Vec<(Value, Block)>,
}

impl Repair<'_> {
    fn run(&mut self, function: &mut ir::Function, cfg: &ControlFlowGraph) {
        for inst in Vec::from_iter(instructions(function)) {
            let is_copied = |value| self.definitions.homes.contains_key(&value);
            if !function.dfg.inst_values(inst).any(is_copied) {
                continue;
            }
            // A block that defines a variable uses it only after that, so what holds at the block's
            // end holds at the use.
            let block = function.layout.inst_block(inst).expect("it is in the layout");
            let mut values = Vec::from_iter(function.dfg.inst_values(inst));
            for value in &mut values {
                if self.definitions.homes.contains_key(value) {
                    *value = self.reaching(function, *value, block);
                }
            }
            function.dfg.overwrite_inst_values(inst, values.into_iter());
        }

        // Arguments are added in the order of the parameters. They may need more parameters.
        let mut done = 0;
        while let Some(&(variable, join)) = self.new_parameters.get(done) {
            for from in cfg.pred_iter(join).map(|it| it.block) {
                let value = self.reaching(function, variable, from);
                pass_argument(function, from, join, value);
            }
            done += 1;
        }
    }

    /// The definition of `variable` at the end of `block`. If that needs a parameter on a join, it
    /// is added, without arguments so far.
    fn reaching(&mut self, function: &mut ir::Function, variable: Value, block: Block) -> Value {
        let Self { definitions, frontiers, origins, new_parameters } = self;
        if let Some(&value) = definitions.at_end.get(&(variable, block)) {
            return value;
        }
        // A constant is better made again than passed along.
        if let Some(source) = function.dfg.value_def(variable).inst()
            && matches!(function.dfg.insts[source].opcode(), Opcode::Iconst | Opcode::StackAddr)
        {
            let first = function.layout.first_inst(block).expect("no block is empty");
            let copy = function.dfg.clone_inst(source);
            function.layout.insert_inst(copy, first);
            edit::copy_location(function, first, copy);
            let value = function.dfg.first_result(copy);
            definitions.at_end.insert((variable, block), value);
            return value;
        }
        let of_homes = || frontiers.origins(&definitions.homes[&variable]);
        let origins = origins.entry(variable).or_insert_with(of_homes);
        let origin = frontiers.nearest(origins, block).expect("a definition comes before each use");
        *definitions.at_end.entry((variable, origin)).or_insert_with(|| {
            new_parameters.push((variable, origin));
            let kind = function.dfg.value_type(variable);
            function.dfg.append_block_param(origin, kind)
        })
    }
}

/// Appends `value` to the arguments of each arm that goes from one block to the other.
fn pass_argument(function: &mut ir::Function, from: Block, to: Block, value: Value) {
    for position in 0..edit::arms(function, from).len() {
        let mut arm = edit::arms(function, from)[position];
        if arm.block(&function.dfg.value_lists) == to {
            arm.append_argument(value, &mut function.dfg.value_lists);
            edit::arms_mut(function, from)[position] = arm;
        }
    }
}
