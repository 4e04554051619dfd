//! Makes one block of two, if the first only ever jumps to the second and is its only way in.
//!
//! Threading and inlining leave many such. Cranelift folds a load into its user only within a block,
//! and every later step takes time for each block.

use super::prelude::*;
use cranelift::control_flow::successors;

/// A function's marks must be in its instructions, so that they move along.
pub(crate) fn merge_blocks(function: &mut ir::Function) {
    let mut ways_in = SecondaryMap::<Block, u32>::new();
    let targets = function.layout.blocks().flat_map(|block| successors(function, block));
    targets.for_each(|target| ways_in[target] += 1);

    let ir::function::FunctionStencil { dfg, layout, .. } = &mut function.stencil;
    let mut next_block = layout.entry_block();
    while let Some(block) = next_block {
        let mut next = layout.first_inst(block);
        // After a call or a trap, the second block may run less often than the first, and needs a
        // probe of its own.
        let always_goes_on = |inst: &Inst| {
            !dfg.insts[*inst].opcode().is_call() && !dfg.insts[*inst].opcode().can_trap()
        };
        while let Some(inst) = next.filter(always_goes_on) {
            if let InstructionData::Jump { destination, .. } = dfg.insts[inst]
                && let target = destination.block(&dfg.value_lists)
                && ways_in[target] == 1
                && target != block
                && dfg.num_block_params(target) == 0
                && layout.is_cold(target) == layout.is_cold(block)
            {
                next = layout.first_inst(target);
                layout.remove_inst(inst);
                while let Some(moved) = layout.first_inst(target) {
                    layout.remove_inst(moved);
                    layout.append_inst(moved, block);
                }
                layout.remove_block(target);
            } else {
                next = layout.next_inst(inst);
            }
        }
        next_block = layout.next_block(block);
    }
}
