//! The list of all that the passes understand. They leave a function with anything else as it is.
//!
//! A newer Cranelift may add an opcode that must not be copied, or a flag that holds only within
//! one function. Such a thing is safe here because it is missing from this file. Add to the list
//! only after checking what each pass would do to the addition.

use std::sync::LazyLock;

use super::copy;
use super::prelude::*;
use cranelift::control_flow::instructions;
use differences::{MemoryFlags, flags_of};

/// They are given by name, since not every version of Cranelift has all of them.
///
/// Among those left out on purpose are `stack_switch` and `get_exception_handler_address`, by which
/// control arrives where no branch leads, and the pinned register and dynamic vectors.
const OPCODES: &str = "
    jump brif br_table return trap trapz trapnz debugtrap nop sequence_point
    call call_indirect return_call return_call_indirect try_call try_call_indirect
    func_addr symbol_value global_value tls_value stack_addr
    get_frame_pointer get_return_address get_stack_pointer

    load uload8 sload8 uload16 sload16 uload32 sload32 store istore8 istore16 istore32
    uload8x8 sload8x8 uload16x4 sload16x4 uload32x2 sload32x2 stack_load stack_store
    atomic_load atomic_store atomic_rmw atomic_cas fence

    iconst f16const f32const f64const f128const vconst
    iadd isub ineg iabs imul umulhi smulhi udiv sdiv urem srem smin smax umin umax
    iadd_imm irsub_imm imul_imm udiv_imm sdiv_imm urem_imm srem_imm
    uadd_overflow sadd_overflow usub_overflow ssub_overflow umul_overflow smul_overflow
    uadd_overflow_cin sadd_overflow_cin usub_overflow_bin ssub_overflow_bin uadd_overflow_trap
    uadd_sat sadd_sat usub_sat ssub_sat avg_round sqmul_round_sat iadd_pairwise
    band bor bxor bnot band_not bor_not bxor_not band_imm bor_imm bxor_imm
    ishl ushr sshr rotl rotr ishl_imm ushr_imm sshr_imm rotl_imm rotr_imm
    bitrev bswap clz cls ctz popcnt bmask
    icmp icmp_imm fcmp select select_spectre_guard bitselect blendv
    ireduce uextend sextend iconcat isplit bitcast

    fadd fsub fmul fdiv fma fneg fabs fcopysign fmin fmax sqrt ceil floor trunc nearest
    fpromote fdemote fvpromote_low fvdemote
    fcvt_to_uint fcvt_to_sint fcvt_to_uint_sat fcvt_to_sint_sat fcvt_from_uint fcvt_from_sint

    splat swizzle shuffle insertlane extractlane scalar_to_vector vany_true vall_true vhigh_bits
    snarrow unarrow uunarrow swiden_low swiden_high uwiden_low uwiden_high
    x86_cvtt2dq x86_pmaddubsw x86_pmulhrsw x86_pshufb";

const CONVENTIONS: [CallConv; 5] = [
    CallConv::Fast,
    CallConv::Tail,
    CallConv::SystemV,
    CallConv::WindowsFastcall,
    CallConv::AppleAarch64,
];

/// Fails with the first thing in `function` that is not understood, worded to follow "it has".
///
/// Source locations, debug tags and stack maps are copied with their instructions. Value labels stay
/// on their values, and a copy has none.
pub(crate) fn check(function: &ir::Function) -> Result<(), String> {
    check_signature(&function.signature)?;
    require(function.dynamic_stack_slots.is_empty(), || "a stack slot of dynamic size".into())?;
    for slot in function.sized_stack_slots.values() {
        let plain =
            ir::StackSlotData::new(ir::StackSlotKind::ExplicitSlot, slot.size, slot.align_shift);
        require(*slot == plain, || format!("the stack slot `{slot}`"))?;
    }
    for global in function.global_values.values() {
        use GlobalValueData::{IAddImm, Load, Symbol, VMContext};
        match *global {
            VMContext | IAddImm { .. } | Symbol { .. } => {}
            Load { flags, .. } => check_flags(flags_of(&function.dfg, flags))?,
            _ => return Err(format!("the global value `{global}`")),
        }
    }
    instructions(function).try_for_each(|inst| check_instruction(&function.dfg, inst))
}

fn check_instruction(dfg: &ir::DataFlowGraph, inst: Inst) -> Result<(), String> {
    static IS_LISTED: LazyLock<[bool; 256]> = LazyLock::new(|| {
        let listed = OPCODES.split_whitespace().filter_map(|it| it.parse::<Opcode>().ok());
        let mut table = [false; _];
        listed.for_each(|opcode| table[opcode as usize] = true);
        table
    });
    let mut data = dfg.insts[inst];
    let opcode = data.opcode();
    require(IS_LISTED[opcode as usize], || format!("the instruction `{opcode}`"))?;
    let mut types = dfg.inst_results(inst).iter().map(|&it| dfg.value_type(it));
    require(!types.any(ir::Type::is_dynamic_vector), || "a vector of dynamic size".into())?;
    if let Some(signature) = dfg.call_signature(inst) {
        return check_signature(&dfg.signatures[signature]);
    }
    let Some(&mut flags) = copy::flags_in(&mut data) else { return Ok(()) };
    // On x86-64 Cranelift gives each half its own fixed register, and miscompiles the instruction
    // if the halves are one value. Any pass could make them so.
    let is_atomic = matches!(opcode, Opcode::AtomicStore | Opcode::AtomicRmw | Opcode::AtomicCas);
    let is_wide = is_atomic && dfg.ctrl_typevar(inst) == ir::types::I128;
    require(!is_wide, || format!("a 128-bit `{opcode}`"))?;
    check_flags(flags_of(dfg, flags))
}

/// The flags are made anew from those that we know, which leaves out any other.
fn check_flags(flags: MemoryFlags) -> Result<(), String> {
    let mut known = copy::without_promises(flags).with_alias_region(flags.alias_region());
    if flags.readonly() {
        known.set_readonly();
    }
    if flags.can_move() {
        known.set_can_move();
    }
    require(known == flags, || format!("the memory flags `{}`", flags.to_string().trim()))
}

fn check_signature(signature: &ir::Signature) -> Result<(), String> {
    use ArgumentPurpose::{Normal, StructArgument, StructReturn, VMContext};
    let convention = signature.call_conv;
    require(CONVENTIONS.contains(&convention), || format!("the convention `{convention}`"))?;
    // The pattern names every field, so that a new one is a compile error.
    for value @ &AbiParam { value_type, purpose, extension: _ } in
        signature.params.iter().chain(&signature.returns)
    {
        let is_listed = matches!(purpose, StructArgument(_))
            || [Normal, StructReturn, VMContext].contains(&purpose);
        require(is_listed && !value_type.is_dynamic_vector(), || {
            format!("the parameter `{value}`")
        })?;
    }
    Ok(())
}

fn require(is_understood: bool, what: impl FnOnce() -> String) -> Result<(), String> {
    if is_understood { Ok(()) } else { Err(what()) }
}
