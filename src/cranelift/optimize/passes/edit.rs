//! Small questions about, and changes to, a function's blocks that several passes share.

use super::prelude::*;
use cranelift::control_flow::{last_opcode, reverse_postorder};

/// The instruction that ends a block. Every block of a valid function has one.
pub(super) fn terminator(function: &ir::Function, block: Block) -> Inst {
    function.layout.last_inst(block).expect("a valid function has no empty block")
}

/// The block that defines a value.
pub(super) fn home(function: &ir::Function, value: Value) -> Block {
    match function.dfg.value_def(value) {
        ir::ValueDef::Param(block, _) => block,
        definition => function.layout.inst_block(definition.unwrap_inst()).expect("it is used"),
    }
}

pub(super) fn is_jump(function: &ir::Function, block: Block) -> bool {
    last_opcode(function, block) == Some(Opcode::Jump)
}

/// The destinations of the instruction that ends a block. Those of a `br_table` start with its
/// default.
pub(super) fn arms(function: &ir::Function, block: Block) -> &[BlockCall] {
    let dfg = &function.dfg;
    dfg.insts[terminator(function, block)]
        .branch_destination(&dfg.jump_tables, &dfg.exception_tables)
}

pub(super) fn arms_mut(function: &mut ir::Function, block: Block) -> &mut [BlockCall] {
    let last = terminator(function, block);
    let dfg = &mut function.stencil.dfg;
    dfg.insts[last].branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)
}

/// The arms that lead to each block, each with the block that it leaves.
pub(super) fn arms_into(function: &ir::Function) -> SecondaryMap<Block, Vec<(Block, BlockCall)>> {
    let mut all = SecondaryMap::<Block, Vec<_>>::new();
    for block in function.layout.blocks() {
        for &arm in arms(function, block) {
            all[arm.block(&function.dfg.value_lists)].push((block, arm));
        }
    }
    all
}

/// Sends each arm of `block` for which `detour` names a block, without parameters, to that block.
pub(super) fn redirect_arms(
    function: &mut ir::Function,
    block: Block,
    detour: impl Fn(Block, &[BlockArg]) -> Option<Block>,
) {
    for position in 0..arms(function, block).len() {
        let (arm, lists) = (arms(function, block)[position], &function.dfg.value_lists);
        if let Some(detour) = detour(arm.block(lists), &Vec::from_iter(arm.args(lists))) {
            arms_mut(function, block)[position] = function.dfg.block_call(detour, &[]);
        }
    }
}

/// Adds an empty block to the layout, right after `earlier`.
pub(super) fn block_after(function: &mut ir::Function, earlier: Block) -> Block {
    let block = function.dfg.make_block();
    function.layout.insert_block_after(block, earlier);
    block
}

/// Adds a block after `earlier` that only jumps to `target`.
pub(super) fn jump_block_after(
    function: &mut ir::Function,
    earlier: Block,
    target: Block,
    args: &[BlockArg],
) -> Block {
    let block = block_after(function, earlier);
    let origin = terminator(function, earlier);
    cursor_like(function, origin).at_bottom(block).ins().jump(target, args);
    block
}

/// Moves what follows a plain `call` to a new block, whose parameters are what its results were.
/// The call gets new results, and its block is left without an end.
pub(super) fn split_after_call(function: &mut ir::Function, call: Inst) -> Block {
    let next = function.layout.next_inst(call).expect("a plain call does not end its block");
    let rest = function.dfg.make_block();
    function.layout.split_block(rest, next);
    for result in function.dfg.inst_results(call).to_vec() {
        let kind = function.dfg.value_type(result);
        function.dfg.replace_result(result, kind);
        function.dfg.attach_block_param(rest, result);
    }
    rest
}

/// A cursor whose new instructions get the source location of `origin`.
pub(super) fn cursor_like(function: &mut ir::Function, origin: Inst) -> FuncCursor<'_> {
    let location = function.srcloc(origin);
    FuncCursor::new(function).with_srcloc(location)
}

/// A cursor that inserts before `inst`, with its source location.
pub(super) fn cursor_before(function: &mut ir::Function, inst: Inst) -> FuncCursor<'_> {
    cursor_like(function, inst).at_inst(inst)
}

/// Removes `inst`, and makes its one result an alias of `value`.
pub(super) fn replace_with(function: &mut ir::Function, inst: Inst, value: Value) {
    let result = function.dfg.first_result(inst);
    function.dfg.clear_results(inst);
    function.dfg.change_to_alias(result, value);
    function.layout.remove_inst(inst);
}

pub(super) fn copy_location(function: &mut ir::Function, from: Inst, to: Inst) {
    let location = function.srcloc(from);
    if !location.is_default() {
        function.set_srcloc(to, location);
    }
}

/// Makes each operand name its value, and not an alias. Cranelift's own way also goes through all
/// that the function has ever had, which after its optimizer is several times as much.
pub(super) fn resolve_aliases(function: &mut ir::Function) {
    let (function, mut values) = (&mut function.stencil, Vec::new());
    for inst in function.layout.blocks().flat_map(|block| function.layout.block_insts(block)) {
        let dfg = &mut function.dfg;
        let is_alias = |value| !dfg.value_is_real(value);
        // Only a branch has values beyond its arguments, and those are far quicker to go through.
        let has_alias = match dfg.insts[inst].opcode().is_branch() {
            true => dfg.inst_values(inst).any(is_alias),
            false => dfg.inst_args(inst).iter().copied().any(is_alias),
        };
        if has_alias {
            values.extend(dfg.inst_values(inst).map(|value| dfg.resolve_aliases(value)));
            dfg.overwrite_inst_values(inst, values.drain(..));
        }
    }
}

/// Gives `copy` the source location, debug tags and stack map of `original`.
pub(super) fn copy_annotations(function: &mut ir::Function, original: Inst, copy: Inst) {
    copy_location(function, original, copy);
    function.debug_tags.clone_tags(original, copy);
    if let Some(entries) = function.dfg.user_stack_map_entries(original).map(<[_]>::to_vec) {
        function.dfg.append_user_stack_map_entries(copy, entries);
    }
}

/// Removes the blocks that control cannot reach, and returns the rest in reverse postorder.
pub(super) fn remove_unreachable(function: &mut ir::Function) -> Vec<Block> {
    let (order, mut reached) = (reverse_postorder(function), EntitySet::new());
    reached.extend(order.iter().copied());
    for block in Vec::from_iter(function.layout.blocks().filter(|&it| !reached.contains(it))) {
        while let Some(inst) = function.layout.first_inst(block) {
            function.debug_tags.set(inst, []);
            function.layout.remove_inst(inst);
        }
        function.layout.remove_block(block);
    }
    order
}

/// Where an arm goes, and the arguments that it passes.
pub(super) fn destination(function: &ir::Function, arm: BlockCall) -> (Block, Vec<BlockArg>) {
    let lists = &function.dfg.value_lists;
    (arm.block(lists), arm.args(lists).collect())
}

/// Compares an integer with a constant, which has zeros above its width.
pub(super) fn compare(cursor: &mut FuncCursor, how: IntCC, value: Value, constant: u64) -> Value {
    let kind = cursor.func.dfg.value_type(value);
    let constant = if kind == ir::types::I128 {
        let low = cursor.ins().iconst(ir::types::I64, constant as i64);
        cursor.ins().uextend(kind, low)
    } else {
        cursor.ins().iconst(kind, constant as i64)
    };
    cursor.ins().icmp(how, value, constant)
}
