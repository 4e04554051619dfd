//! Small questions about the instructions, calls and branches of a function.

use super::prelude::*;

pub(super) fn is_call(function: &ir::Function, inst: Inst) -> bool {
    function.dfg.insts[inst].opcode().is_call()
}

pub(super) fn last_opcode(function: &ir::Function, block: Block) -> Option<Opcode> {
    function.layout.last_inst(block).map(|last| function.dfg.insts[last].opcode())
}

/// Whether an instruction must run even if nothing uses its results.
pub(super) fn has_effect(function: &ir::Function, inst: Inst) -> bool {
    let opcode = function.dfg.insts[inst].opcode();
    opcode.is_terminator()
        || opcode.is_call()
        || opcode.can_load()
        || opcode.can_store()
        || opcode.can_trap()
        || opcode.other_side_effects()
}

/// Whether a value is the result of an `iconst`.
pub(super) fn is_constant(dfg: &ir::DataFlowGraph, value: Value) -> bool {
    dfg.value_def(value).inst().is_some_and(|it| dfg.insts[it].opcode() == Opcode::Iconst)
}

/// All instructions, in layout order.
pub(super) fn instructions(function: &ir::Function) -> impl Iterator<Item = Inst> {
    function.layout.blocks().flat_map(|block| function.layout.block_insts(block))
}

/// The call instructions, in layout order.
pub(super) fn calls_of(function: &ir::Function) -> impl Iterator<Item = Inst> {
    instructions(function).filter(|&inst| is_call(function, inst))
}

/// The function that a direct call names.
pub(super) fn callee(dfg: &ir::DataFlowGraph, call: Inst) -> Option<ir::FuncRef> {
    use ir::InstructionData::{Call, TryCall};
    match dfg.insts[call] {
        Call { func_ref, .. } | TryCall { func_ref, .. } => Some(func_ref),
        _ => None,
    }
}

/// The blocks that a block's last instruction names, repeats included.
pub(super) fn successors(function: &ir::Function, block: Block) -> impl Iterator<Item = Block> {
    let dfg = &function.dfg;
    let last = function.layout.last_inst(block).into_iter();
    last.flat_map(|last| {
        dfg.insts[last].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
    })
    .map(|destination| destination.block(&dfg.value_lists))
}

/// The blocks that control can reach. Each comes after all that lead to it, except round a loop.
/// This takes a fraction of the time of [`analyze`].
pub(super) fn reverse_postorder(function: &ir::Function) -> Vec<Block> {
    let mut blocks = Vec::from_iter(codegen::traversals::Dfs::new().post_order_iter(function));
    blocks.reverse();
    blocks
}

/// The control flow graph and the dominator tree.
pub(super) fn analyze(function: &ir::Function) -> (ControlFlowGraph, DominatorTree) {
    let cfg = ControlFlowGraph::with_function(function);
    let dominators = DominatorTree::with_function(function, &cfg);
    (cfg, dominators)
}

pub(super) fn loops(function: &ir::Function) -> LoopAnalysis {
    let ((cfg, dominators), mut loops) = (analyze(function), LoopAnalysis::new());
    loops.compute(function, &cfg, &dominators);
    loops
}
