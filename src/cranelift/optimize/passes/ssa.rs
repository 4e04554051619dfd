//! Restores SSA form after blocks have been copied.
//!
//! Once a block is copied, each value that it defines has two definitions, and a later use may be
//! reached from either. So we treat the original value as a variable, which the block and each of
//! its copies assign. [`Definitions::repair`] then finds the right definition for each use, by
//! walking back from it and adding a block parameter wherever two paths join.
//!
//! Many of those parameters get the same value on every path. Cranelift's optimizer removes them.

use std::collections::HashMap;

use super::codegen::entity::{EntitySet, SecondaryMap};
use super::codegen::flowgraph::ControlFlowGraph;
use super::codegen::ir::{self, Block, Value};
use super::codegen::packed_option::PackedOption;
use super::edit;

/// The values that have been copied, and their copies.
#[derive(Default)]
pub(super) struct Definitions {
    /// For a copy, or a copy of a copy, the value that it all started from.
    originals: SecondaryMap<Value, PackedOption<Value>>,
    copied: EntitySet<Value>,
    /// What an original value is at the end of a block.
    at_end: HashMap<(Value, Block), Value>,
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
        self.copied.insert(original);
        self.at_end.insert((original, from), value);
        self.at_end.insert((original, to), copy);
    }

    /// Makes each use of a copied value use the definition that reaches it. Every block must be
    /// reachable.
    pub fn repair(mut self, function: &mut ir::Function) {
        let cfg = ControlFlowGraph::with_function(function);
        let mut new_parameters = Vec::new();
        for block in Vec::from_iter(function.layout.blocks()) {
            let mut next = function.layout.first_inst(block);
            while let Some(inst) = next {
                next = function.layout.next_inst(inst);
                if !function.dfg.inst_values(inst).any(|value| self.copied.contains(value)) {
                    continue;
                }
                // A block that defines a variable uses it only after that, so what holds at the
                // block's end holds at the use.
                let mut values = Vec::from_iter(function.dfg.inst_values(inst));
                for value in &mut values {
                    if self.copied.contains(*value) {
                        *value = self.reaching(function, &cfg, *value, block, &mut new_parameters);
                    }
                }
                function.dfg.overwrite_inst_values(inst, values.into_iter());
            }
        }

        // Arguments are added in the order of the parameters. They may need more parameters.
        let mut done = 0;
        while let Some(&(variable, join)) = new_parameters.get(done) {
            for from in cfg.pred_iter(join).map(|it| it.block) {
                let value = self.reaching(function, &cfg, variable, from, &mut new_parameters);
                pass_argument(function, from, join, value);
            }
            done += 1;
        }
    }

    /// The definition of `variable` at the end of `block`. If that needs a parameter on a join, it
    /// is added, and noted in `new_parameters` since it has no arguments yet.
    fn reaching(
        &mut self,
        function: &mut ir::Function,
        cfg: &ControlFlowGraph,
        variable: Value,
        mut block: Block,
        new_parameters: &mut Vec<(Value, Block)>,
    ) -> Value {
        let mut passed = Vec::new();
        let value = loop {
            if let Some(&value) = self.at_end.get(&(variable, block)) {
                break value;
            }
            passed.push(block);
            let mut predecessors = cfg.pred_iter(block);
            let first = predecessors.next().expect("a definition comes before each use");
            if predecessors.next().is_some() {
                new_parameters.push((variable, block));
                let kind = function.dfg.value_type(variable);
                break function.dfg.append_block_param(block, kind);
            }
            block = first.block;
        };
        self.at_end.extend(passed.into_iter().map(|block| ((variable, block), value)));
        value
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
