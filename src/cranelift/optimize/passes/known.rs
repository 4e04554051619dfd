//! Works out which way a branch goes, from what is known along one path to it.

use super::edit;
use super::prelude::*;
use super::ssa::Definitions;
use super::values::{constant, mask};
use crate::util::hash::Map;

/// The integers that are known at the end of a path so far. They are kept by their
/// [original](Definitions::original), since a path may go through a copy of a definition and then
/// reach a use that still names the original.
pub(super) struct Known<'a> {
    function: &'a ir::Function,
    definitions: &'a Definitions,
    values: Map<Value, u64>,
}

impl<'a> Known<'a> {
    pub fn new(function: &'a ir::Function, definitions: &'a Definitions) -> Self {
        Self { function, definitions, values: Map::default() }
    }

    /// Follows `arm` to the end of its block. Returns the position of the arm by which control
    /// then leaves, if that is certain.
    pub fn follow(&mut self, arm: BlockCall) -> Option<usize> {
        let dfg = &self.function.dfg;
        let block = arm.block(&dfg.value_lists);
        let args = Vec::from_iter(arm.args(&dfg.value_lists).map(|arg| match arg {
            BlockArg::Value(value) => self.get(value),
            _ => None,
        }));
        for (&parameter, arg) in dfg.block_params(block).iter().zip(args) {
            self.set(parameter, arg);
        }
        for inst in self.function.layout.block_insts(block) {
            let result = self.evaluate(inst);
            dfg.inst_results(inst).iter().for_each(|&value| self.set(value, result));
        }
        self.way_out(block)
    }

    fn way_out(&self, block: Block) -> Option<usize> {
        match self.function.dfg.insts[edit::terminator(self.function, block)] {
            InstructionData::Jump { .. } => Some(0),
            InstructionData::Brif { arg, .. } => Some(usize::from(self.get(arg)? == 0)),
            InstructionData::BranchTable { arg, .. } => {
                let position = self.get(arg)? as usize + 1;
                Some(if position < edit::arms(self.function, block).len() { position } else { 0 })
            }
            _ => None,
        }
    }

    /// A value's bits, with zeros above its width.
    fn get(&self, value: Value) -> Option<u64> {
        let on_the_path = || self.values.get(&self.definitions.original(value)).copied();
        constant(&self.function.dfg, value).or_else(on_the_path)
    }

    /// A value's bits, with copies of its sign above its width.
    fn get_signed(&self, value: Value) -> Option<i64> {
        let bits = self.get(value)?;
        let spare = 64 - self.function.dfg.value_type(value).bits();
        Some((bits << spare) as i64 >> spare)
    }

    pub fn set(&mut self, value: Value, bits: Option<u64>) {
        let variable = self.definitions.original(value);
        match bits.zip(mask(self.function.dfg.value_type(value))) {
            Some((bits, mask)) => self.values.insert(variable, bits & mask),
            None => self.values.swap_remove(&variable),
        };
    }

    /// The result of the instructions with which front ends compute conditions.
    fn evaluate(&self, inst: Inst) -> Option<u64> {
        let data = &self.function.dfg.insts[inst];
        Some(match (data.opcode(), self.function.dfg.inst_args(inst)) {
            (Opcode::Uextend | Opcode::Ireduce, &[value]) => self.get(value)?,
            (Opcode::Sextend, &[value]) => self.get_signed(value)? as u64,
            (Opcode::Band, &[left, right]) => self.get(left)? & self.get(right)?,
            (Opcode::Bor, &[left, right]) => self.get(left)? | self.get(right)?,
            (Opcode::Bxor, &[left, right]) => self.get(left)? ^ self.get(right)?,
            (Opcode::Select, &[condition, if_set, if_zero]) => {
                self.get(if self.get(condition)? != 0 { if_set } else { if_zero })?
            }
            (Opcode::Icmp, &[left, right]) => {
                let unsigned = self.get(left)?.cmp(&self.get(right)?);
                let signed = self.get_signed(left)?.cmp(&self.get_signed(right)?);
                u64::from(match data.cond_code()? {
                    IntCC::Equal => unsigned.is_eq(),
                    IntCC::NotEqual => unsigned.is_ne(),
                    IntCC::UnsignedLessThan => unsigned.is_lt(),
                    IntCC::UnsignedLessThanOrEqual => unsigned.is_le(),
                    IntCC::UnsignedGreaterThan => unsigned.is_gt(),
                    IntCC::UnsignedGreaterThanOrEqual => unsigned.is_ge(),
                    IntCC::SignedLessThan => signed.is_lt(),
                    IntCC::SignedLessThanOrEqual => signed.is_le(),
                    IntCC::SignedGreaterThan => signed.is_gt(),
                    IntCC::SignedGreaterThanOrEqual => signed.is_ge(),
                })
            }
            _ => return None,
        })
    }
}
