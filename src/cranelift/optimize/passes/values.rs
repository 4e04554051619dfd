//! Small questions about where a value comes from.

use super::edit;
use super::prelude::*;

/// The instruction that gives `value`, unless it is a block parameter.
pub(super) fn source(dfg: &ir::DataFlowGraph, value: Value) -> Option<InstructionData> {
    dfg.value_def(value).inst().map(|inst| dfg.insts[inst])
}

/// The operands of the instruction that gives `value`, if it has this opcode.
pub(super) fn operands<const N: usize>(
    dfg: &ir::DataFlowGraph,
    value: Value,
    opcode: Opcode,
) -> Option<[Value; N]> {
    let inst = dfg.value_def(value).inst().filter(|&inst| dfg.insts[inst].opcode() == opcode)?;
    dfg.inst_args(inst).try_into().ok()
}

/// The bits that a type has. `None` unless it is a single integer of at most 64 bits.
pub(super) fn mask(kind: ir::Type) -> Option<u64> {
    (kind.is_int() && kind.bits() <= 64).then(|| u64::MAX >> (64 - kind.bits()))
}

/// The bits of an `iconst`, with zeros above its width.
pub(super) fn constant(dfg: &ir::DataFlowGraph, value: Value) -> Option<u64> {
    match source(dfg, value)? {
        InstructionData::UnaryImm { opcode: Opcode::Iconst, imm } => {
            Some(imm.bits() as u64 & mask(dfg.value_type(value))?)
        }
        _ => None,
    }
}

/// The two operands of the instruction that gives `value`, if it has this opcode and the second is
/// a constant. Cranelift's optimizer puts constants second.
pub(super) fn with_constant(
    dfg: &ir::DataFlowGraph,
    value: Value,
    opcode: Opcode,
) -> Option<(Value, u64)> {
    let [left, right] = operands(dfg, value, opcode)?;
    Some((left, constant(dfg, right)?))
}

/// Moves a constant that `address` adds or takes away into the offset of an access.
pub(super) fn base_and_offset(
    dfg: &ir::DataFlowGraph,
    address: Value,
    offset: i32,
) -> (Value, i32) {
    let moved = || {
        let taken =
            || with_constant(dfg, address, Opcode::Isub).map(|it| (it.0, it.1.wrapping_neg()));
        let (base, added) = with_constant(dfg, address, Opcode::Iadd).or_else(taken)?;
        let sum = offset.checked_add((added as i64).try_into().ok()?)?;
        (dfg.value_type(base) == types::I64).then_some((base, sum))
    };
    let (base, offset) = moved().unwrap_or((address, offset));
    (dfg.resolve_aliases(base), offset)
}

/// If `value` is one of two constants: the condition, and the constants for when it holds and not.
pub(super) fn as_flag(dfg: &ir::DataFlowGraph, value: Value) -> Option<(Value, [u64; 2])> {
    mask(dfg.value_type(value))?;
    if let Some([condition, one, other]) = operands(dfg, value, Opcode::Select) {
        return Some((condition, [constant(dfg, one)?, constant(dfg, other)?]));
    }
    let [narrow] = operands(dfg, value, Opcode::Uextend).unwrap_or([value]);
    matches!(source(dfg, narrow)?.opcode(), Opcode::Icmp | Opcode::Fcmp).then_some((value, [1, 0]))
}

/// The value and the constant that end `block` by being compared, and where it goes if they are
/// equal and if not.
pub(super) fn equality_test(
    function: &ir::Function,
    block: Block,
) -> Option<(Value, u64, [Block; 2])> {
    let dfg = &function.dfg;
    let InstructionData::Brif { arg, blocks, .. } = dfg.insts[edit::terminator(function, block)]
    else {
        return None;
    };
    let [taken, other] = blocks.map(|arm| arm.block(&dfg.value_lists));
    let (mut subject, mut constant, arms) = match source(dfg, arg) {
        Some(InstructionData::IntCompare { cond, args: [left, right], .. }) => match cond {
            IntCC::Equal => (left, self::constant(dfg, right)?, [taken, other]),
            IntCC::NotEqual => (left, self::constant(dfg, right)?, [other, taken]),
            _ => return None,
        },
        _ => (arg, 0, [other, taken]),
    };
    // The tests of one value need not extend it alike.
    let wide = mask(dfg.value_type(subject))?;
    if let Some(InstructionData::Unary { opcode, arg }) = source(dfg, subject)
        && let Some(narrow) = mask(dfg.value_type(arg))
    {
        let is_negative = opcode == Opcode::Sextend && constant & narrow > narrow / 2;
        let high_bits = if is_negative { wide & !narrow } else { 0 };
        if matches!(opcode, Opcode::Uextend | Opcode::Sextend) && constant & !narrow == high_bits {
            (subject, constant) = (arg, constant & narrow);
        }
    }
    Some((subject, constant, arms))
}

/// The bits that may be set in an integer. All, if it has more than 64.
pub(super) fn possible_bits(dfg: &ir::DataFlowGraph, value: Value) -> u64 {
    /// How many instructions back the search goes.
    const DEPTH: u32 = 4;
    possible_within(dfg, value, DEPTH)
}

fn possible_within(dfg: &ir::DataFlowGraph, value: Value, depth: u32) -> u64 {
    let Some(all) = mask(dfg.value_type(value)) else { return u64::MAX };
    let Some(inst) = dfg.value_def(value).inst().filter(|_| depth > 0) else { return all };
    let of = |value| possible_within(dfg, value, depth - 1);
    let distance = |by| constant(dfg, by).map(|it| it % u64::from(all.count_ones()));
    all & match (dfg.insts[inst].opcode(), dfg.inst_args(inst)) {
        (Opcode::Iconst, _) => constant(dfg, value).unwrap_or(all),
        (Opcode::Icmp | Opcode::Fcmp, _) => 1,
        (Opcode::Uextend | Opcode::Ireduce, &[from]) => of(from),
        (Opcode::Band, &[left, right]) => of(left) & of(right),
        (Opcode::Bor | Opcode::Bxor | Opcode::Select, &[.., left, right]) => of(left) | of(right),
        (Opcode::Iadd, &[left, right]) => {
            u64::MAX.unbounded_shr(of(left).saturating_add(of(right)).leading_zeros())
        }
        (Opcode::Ushr, &[from, by]) => distance(by).map_or(all, |by| of(from) >> by),
        (Opcode::Ishl, &[from, by]) => distance(by).map_or(all, |by| of(from) << by),
        _ => all,
    }
}
