//! Estimates how many machine instructions a function becomes.

use super::edit;
use super::prelude::*;
use cranelift::control_flow::{has_effect, instructions};

/// The size of a function. It leaves out instructions whose results nothing needs, of which some
/// front ends emit many.
pub(crate) fn of_function(function: &ir::Function) -> u64 {
    let (dfg, insts) = (&function.dfg, instructions(function));
    let mut pending = Vec::from_iter(insts.filter(|&inst| has_effect(function, inst)));
    let mut seen = EntitySet::new();
    let mut size = 0;
    while let Some(inst) = pending.pop() {
        if seen.insert(inst) {
            size += of_instruction(function, inst);
            pending.extend(dfg.inst_values(inst).filter_map(|value| dfg.value_def(value).inst()));
        }
    }
    size
}

/// What a copy of a function counts for at least. It can make next to no code, and still be much
/// for the compiler to go through.
pub(crate) fn least_of_copy(function: &ir::Function) -> u64 {
    /// How many instructions and operands a machine instruction may stand for.
    const MOST_EACH: usize = 16;
    let parts = instructions(function).map(|inst| 1 + function.dfg.inst_values(inst).count());
    ((parts.sum::<usize>() + function.sized_stack_slots.len()) / MOST_EACH) as u64
}

pub(crate) fn of_instruction(function: &ir::Function, inst: Inst) -> u64 {
    use Opcode::*;
    match function.dfg.insts[inst].opcode() {
        // These mostly become part of another instruction, or nothing.
        Iconst | Nop | SequencePoint | Jump | Ireduce | Uextend | Return => 0,
        BrTable => {
            let block = function.layout.inst_block(inst);
            7 + block.map_or(0, |block| edit::arms(function, block).len() as u64)
        }
        // The arguments and results have to be moved to and from their registers.
        opcode if opcode.is_call() => 2 + function.dfg.inst_args(inst).len() as u64,
        _ => 1,
    }
}

/// How many bytes of its frame a function's stack slots take.
pub(crate) fn of_stack_slots(function: &ir::Function) -> u64 {
    let slots = function.sized_stack_slots.values();
    slots
        .map(|slot| u64::from(slot.size).next_multiple_of(8 << slot.align_shift.saturating_sub(3)))
        .sum()
}
