//! Turns an indirect call into a direct one, behind a test of its target.

use super::prelude::*;
use super::{BlockCounts, edit, understood};
use codegen::ir::FuncRef;

/// Makes the indirect `call` call `target` directly when that is where it would go, which the
/// profile saw `count` times. Returns the direct call, which can then be inlined. `call` stays, for
/// other targets.
///
/// The test compares with `func_addr` of `target`. In a shared library, that of an exported function
/// may be the address of a function that replaces it. So do not inline the direct call there.
///
/// Returns `None`, and changes nothing, unless `call` is an indirect call with the signature of
/// `target`.
pub fn promote_call(
    function: &mut ir::Function,
    counts: &mut BlockCounts,
    call: Inst,
    target: FuncRef,
    count: u64,
) -> Option<Inst> {
    understood::check(function).ok()?;
    promote_checked(function, counts, call, target, count)
}

/// [`promote_call`], for a function that is known to be understood.
pub(crate) fn promote_checked(
    function: &mut ir::Function,
    counts: &mut BlockCounts,
    call: Inst,
    target: FuncRef,
    count: u64,
) -> Option<Inst> {
    use Opcode::{CallIndirect, ReturnCallIndirect, TryCallIndirect};
    let dfg = &function.dfg;
    let (block, opcode) = (function.layout.inst_block(call)?, dfg.insts[call].opcode());
    let signature = dfg.ext_funcs[target].signature;
    if !matches!(opcode, CallIndirect | ReturnCallIndirect | TryCallIndirect)
        || dfg.signatures[dfg.call_signature(call)?] != dfg.signatures[signature]
    {
        return None;
    }
    let (pointer, args) = dfg.inst_args(call).split_first().map(|it| (*it.0, it.1.to_vec()))?;

    let join = (opcode == CallIndirect).then(|| join_after(function, call, block));
    let otherwise = function.dfg.make_block();
    function.layout.split_block(otherwise, call);
    let likely = edit::block_after(function, block);
    counts[otherwise] = counts[block];
    counts.transfer(otherwise, likely, count);
    if let Some(join) = join {
        counts[join] = counts[block];
    }

    let exceptions = match function.dfg.insts[call] {
        InstructionData::TryCallIndirect { exception, .. } => {
            let dfg = &mut function.stencil.dfg;
            let table = dfg.exception_tables[exception].deep_clone(&mut dfg.value_lists);
            Some(dfg.exception_tables.push(table))
        }
        _ => None,
    };
    let pointer_type = function.dfg.value_type(pointer);
    let mut cursor = edit::cursor_like(function, call).at_bottom(block);
    let address = cursor.ins().func_addr(pointer_type, target);
    let is_target = cursor.ins().icmp(IntCC::Equal, pointer, address);
    cursor.ins().brif(is_target, likely, &[], otherwise, &[]);

    cursor.goto_bottom(likely);
    let direct = match (join, exceptions) {
        (Some(join), _) => {
            let direct = cursor.ins().call(target, &args);
            let results = results_of(cursor.func, direct);
            cursor.ins().jump(join, &results);
            direct
        }
        (None, Some(exceptions)) => cursor.ins().try_call(target, &args, exceptions),
        (None, None) => cursor.ins().return_call(target, &args),
    };
    edit::copy_annotations(function, call, direct);
    Some(direct)
}

/// Makes `call` jump to a new block, which has what followed it.
fn join_after(function: &mut ir::Function, call: Inst, block: Block) -> Block {
    let join = edit::split_after_call(function, call);
    let results = results_of(function, call);
    edit::cursor_like(function, call).at_bottom(block).ins().jump(join, &results);
    join
}

fn results_of(function: &ir::Function, call: Inst) -> Vec<ir::BlockArg> {
    function.dfg.inst_results(call).iter().map(|&result| result.into()).collect()
}
