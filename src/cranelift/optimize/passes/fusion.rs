//! Rewrites instructions into the forms for which Cranelift makes the least code.
//!
//! Cranelift's optimizer does not track which bits of a value are zero, and its x86-64 back end
//! extends a loaded value a second time if the result has two uses.

use std::cell::LazyCell;

use super::prelude::*;
use super::{edit, parameters, values};
use cranelift::control_flow::{analyze, instructions, is_constant, reverse_postorder};
use differences::flags_of;

/// Run it after Cranelift's optimizer, whose rules expect the other forms.
pub(crate) fn fuse(function: &mut ir::Function) {
    let order = reverse_postorder(function);
    for &block in &order {
        for inst in Vec::from_iter(function.layout.block_insts(block)) {
            if let Some(shorter) = shorten(function, inst) {
                edit::replace_with(function, inst, shorter);
            }
        }
        test_directly(function, block);
    }
    edit::resolve_aliases(function);
    parameters::remove_unused(function);
    step_once(function, &order);
    extend_in_loads(function);
    edit::resolve_aliases(function);
}

/// The result of `inst`, by fewer or cheaper instructions.
fn shorten(function: &mut ir::Function, inst: Inst) -> Option<Value> {
    let dfg = &function.dfg;
    let &[result] = dfg.inst_results(inst) else { return None };
    let kind = dfg.value_type(result);
    let all = values::mask(kind)?;
    let unextended = |value| values::operands(dfg, value, Opcode::Uextend).map(|[it]| it);
    match dfg.insts[inst] {
        InstructionData::Unary { opcode: opcode @ (Opcode::Sextend | Opcode::Uextend), arg } => {
            let is_positive = || {
                values::possible_bits(dfg, arg)
                    <= values::mask(dfg.value_type(arg)).unwrap_or(0) / 2
            };
            let narrow =
                unextended(arg).or((opcode == Opcode::Sextend && is_positive()).then_some(arg))?;
            Some(edit::cursor_before(function, inst).ins().uextend(kind, narrow))
        }
        InstructionData::Binary { opcode: Opcode::Band, args: [left, right] } => {
            (values::possible_bits(dfg, left) & !values::constant(dfg, right)? == 0).then_some(left)
        }
        // A field that is taken out of a word and then scaled needs only one shift.
        InstructionData::Binary { opcode: Opcode::Ishl, args: [left, right] } => {
            let (field, up) = (unextended(left).unwrap_or(left), values::constant(dfg, right)?);
            let (shifted, mask) = values::with_constant(dfg, field, Opcode::Band)?;
            let (word, down) = values::with_constant(dfg, shifted, Opcode::Ushr)?;
            let narrow = dfg.value_type(word);
            if up > down || down >= narrow.bits().into() {
                return None;
            }
            let mask = (mask & values::possible_bits(dfg, shifted)) << up & all;
            let mut cursor = edit::cursor_before(function, inst);
            let [by, mask] = [down - up, mask].map(|it| cursor.ins().iconst(narrow, it as i64));
            let shifted = cursor.ins().ushr(word, by);
            let scaled = cursor.ins().band(shifted, mask);
            Some(if narrow == kind { scaled } else { cursor.ins().uextend(kind, scaled) })
        }
        _ => None,
    }
}

/// Makes a branch on a flag test what the flag was made from.
fn test_directly(function: &mut ir::Function, block: Block) {
    let last = edit::terminator(function, block);
    while let InstructionData::Brif { arg, .. } = function.dfg.insts[last]
        && let Some((condition, is_opposite)) = condition_behind(&function.dfg, arg)
    {
        function.dfg.inst_args_mut(last)[0] = condition;
        if is_opposite {
            edit::arms_mut(function, block).swap(0, 1);
        }
    }
}

/// A value that is zero just when `flag` is, or else just when it is not.
fn condition_behind(dfg: &ir::DataFlowGraph, flag: Value) -> Option<(Value, bool)> {
    let is_zero = |value| values::constant(dfg, value).map(|it| it == 0);
    match values::source(dfg, flag)? {
        InstructionData::Unary { opcode: Opcode::Uextend | Opcode::Sextend, arg } => {
            Some((arg, false))
        }
        InstructionData::IntCompare { cond, args: [left, right], .. } if is_zero(right)? => {
            matches!(cond, IntCC::Equal | IntCC::NotEqual).then_some((left, cond == IntCC::Equal))
        }
        InstructionData::Ternary { opcode: Opcode::Select, args: [condition, one, other] } => {
            (is_zero(one)? != is_zero(other)?).then_some((condition, is_zero(one)?))
        }
        _ => None,
    }
}

/// Cranelift adds a constant anew in each block that needs the sum, which keeps the old value alive
/// beside the new. If that is the old value's only use, as with a loop's counter, once is better.
fn step_once(function: &mut ir::Function, order: &[Block]) {
    let dominators = LazyCell::new(|| analyze(function).1);
    let (dfg, layout) = (&function.dfg, &function.layout);
    let step = |inst| {
        let opcode = Some(dfg.insts[inst].opcode())
            .filter(|it| [Opcode::Iadd, Opcode::Isub].contains(it))?;
        Some((opcode, values::with_constant(dfg, dfg.first_result(inst), opcode)?))
    };
    let (mut first_users, mut has_others, mut repeats) =
        (SecondaryMap::<Value, Option<Inst>>::new(), EntitySet::new(), Vec::new());
    for inst in order.iter().flat_map(|&block| layout.block_insts(block)) {
        for value in dfg.inst_values(inst).filter(|&it| !is_constant(dfg, it)) {
            let Some(first) = first_users[value] else {
                first_users[value] = Some(inst);
                continue;
            };
            match step(inst).filter(|&it| it.1.0 == value && step(first) == Some(it)) {
                Some(_) if dominators.dominates(first, inst, layout) => {
                    repeats.push((value, first, inst))
                }
                _ => _ = has_others.insert(value),
            }
        }
    }
    drop(dominators);
    repeats.retain(|it| !has_others.contains(it.0));
    for &(_, first, repeat) in &repeats {
        edit::replace_with(function, repeat, function.dfg.first_result(first));
    }
    if !repeats.is_empty() {
        edit::resolve_aliases(function);
    }
}

/// Makes each load whose result is extended do that itself. The narrow value is then part of the
/// wide one, which costs nothing.
fn extend_in_loads(function: &mut ir::Function) {
    // For each narrow value that has been dealt with: how its load extends it, and to what.
    let mut extended = SecondaryMap::<Value, Option<(Opcode, Value)>>::new();
    for inst in Vec::from_iter(instructions(function)) {
        let InstructionData::Unary { opcode: how @ (Opcode::Uextend | Opcode::Sextend), arg } =
            function.dfg.insts[inst]
        else {
            continue;
        };
        let kind = function.dfg.ctrl_typevar(inst);
        if extended[arg].is_none() && kind != types::I128 {
            extended[arg] = widen_load(function, arg, how).map(|wide| (how, wide));
        }
        if let Some((_, mut wide)) = extended[arg].filter(|it| it.0 == how && kind != types::I128) {
            if kind != types::I64 {
                wide = edit::cursor_before(function, inst).ins().ireduce(kind, wide);
            }
            edit::replace_with(function, inst, wide);
        }
    }
}

/// If `narrow` is loaded, has the load extend it to 64 bits, and returns those.
fn widen_load(function: &mut ir::Function, narrow: Value, how: Opcode) -> Option<Value> {
    let (load, kind) = (function.dfg.value_def(narrow).inst()?, function.dfg.value_type(narrow));
    let InstructionData::Load { opcode: Opcode::Load, arg, flags, offset } =
        function.dfg.insts[load]
    else {
        return None;
    };
    let [unsigned, signed] = match kind {
        _ if flags_of(&function.dfg, flags).explicit_endianness().is_some() => return None,
        types::I8 => [Opcode::Uload8, Opcode::Sload8],
        types::I16 => [Opcode::Uload16, Opcode::Sload16],
        types::I32 => [Opcode::Uload32, Opcode::Sload32],
        _ => return None,
    };
    let opcode = if how == Opcode::Uextend { unsigned } else { signed };
    function.dfg.insts[load] = InstructionData::Load { opcode, arg, flags, offset };
    let wide = function.dfg.replace_result(narrow, types::I64);
    edit::cursor_like(function, load)
        .after_inst(load)
        .ins()
        .with_result(narrow)
        .ireduce(kind, wide);
    Some(wide)
}
