//! Finds what in a function makes it unsafe to inline or to rearrange.

use super::prelude::*;
use super::{copy, understood};
use cranelift::control_flow::{callee, calls_of, instructions};
use cranelift::references::{declared_callee, declared_function, declared_name, item_named};
use differences::flags_of;

/// The largest [`bulk`] that is copied to several calls.
const MOST_BULK: usize = 32;

/// Why a call is not inlined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Hazard {
    /// The linker or loader may replace the callee with another definition.
    #[error("the callee may be replaced at link or load time")]
    Replaceable,
    /// One of the two functions calls `setjmp` or the like, switches stacks, or takes the address
    /// of an exception handler. Control can then arrive where no branch leads.
    #[error("`setjmp` or the like enters the code from the side")]
    HiddenControlFlow,
    /// The callee reads its frame pointer, stack pointer or return address, checks a stack limit,
    /// or has stack slots of dynamic size.
    #[error("the callee depends on having a frame of its own")]
    OwnFrame,
    /// The callee takes a structure by value, or reaches its globals through a `vmctx` parameter.
    #[error("the callee takes a structure by value or uses `vmctx`")]
    SpecialParameter,
    /// One of the two functions has alias regions, which hold only within that function.
    #[error("alias regions hold only within one function")]
    AliasRegions,
    /// The call is not a direct one with the callee's signature, or it is patchable.
    #[error("it is not a plain direct call with the callee's signature")]
    NotPlainCall,
    /// An exception would pass between calling conventions that deliver it differently.
    #[error("the two functions deliver exceptions differently")]
    ExceptionConvention,
    /// The call has handlers, and so has the callee. An unwinder visits each frame once to find a
    /// handler and once to run one, so one frame cannot both clean up and catch.
    #[error("the handlers of the two functions need a frame each")]
    NestedHandlers,
    /// A stack map would come to be on a `try_call`, where some versions of Cranelift drop it, or on
    /// a call that passes a structure by value, which Cranelift makes two calls of.
    #[error("a stack map would come to be on a call that cannot keep it")]
    StackMap,
    /// The callee takes the address of a thread-local, and one of the two makes other calls.
    /// Cranelift would keep the address across them, and a fiber may return on another thread.
    #[error("the address of a thread-local would be kept across a call")]
    ThreadLocal,
    /// The call has so many handlers or stack map entries that a copy of them for each of the
    /// callee's calls would cost too much.
    #[error("its handlers or stack map are too large to copy to several calls")]
    Bulky,
    /// One of the two functions has something that the passes do not list as understood.
    #[error("it has something that the optimizer does not understand")]
    NotUnderstood,
}

/// Whether control can arrive in `function` other than by its branches, so that no pass may touch
/// it.
pub(crate) fn has_hidden_control_flow(
    function: &ir::Function,
    declarations: &ModuleDeclarations,
) -> bool {
    let mut items = function.params.user_named_funcs().values().filter_map(item_named);
    items.any(|item| declared_name(declarations, item).is_some_and(returns_twice))
        || opcodes(function)
            .any(|it| matches!(it, Opcode::StackSwitch | Opcode::GetExceptionHandlerAddress))
}

/// What keeps every pass from `function`. The wrapper checks this once, before its first pass.
pub(super) fn for_any_pass(
    function: &ir::Function,
    declarations: &ModuleDeclarations,
) -> Result<(), Hazard> {
    refuse_if(has_hidden_control_flow(function, declarations), Hazard::HiddenControlFlow)?;
    refuse_if(understood::check(function).is_err(), Hazard::NotUnderstood)
}

/// What else keeps `function` from taking in other functions.
pub(crate) fn as_caller(function: &ir::Function) -> Result<(), Hazard> {
    let dfg = &function.dfg;
    let of_globals = function.global_values.values().filter_map(|global| match *global {
        GlobalValueData::Load { flags, .. } => Some(flags),
        _ => None,
    });
    let of_accesses =
        instructions(function).filter_map(|inst| copy::flags_in(&mut { dfg.insts[inst] }).copied());
    let mut flags = of_globals.chain(of_accesses);
    refuse_if(flags.any(|it| flags_of(dfg, it).alias_region().is_some()), Hazard::AliasRegions)
}

/// What else keeps the function `id`, whose body this is, from being inlined anywhere.
pub(crate) fn as_callee(
    id: FuncId,
    function: &ir::Function,
    declarations: &ModuleDeclarations,
) -> Result<(), Hazard> {
    use Opcode::{GetFramePointer, GetReturnAddress, GetStackPointer};
    let linkage = declared_function(declarations, id).ok_or(Hazard::NotPlainCall)?.linkage;
    refuse_if(linkage == Linkage::Preemptible, Hazard::Replaceable)?;

    let reads_frame = opcodes(function)
        .any(|it| matches!(it, GetFramePointer | GetStackPointer | GetReturnAddress));
    let has_odd_frame = function.stack_limit.is_some() || !function.dynamic_stack_slots.is_empty();
    refuse_if(reads_frame || has_odd_frame, Hazard::OwnFrame)?;
    as_caller(function)?;

    let uses_context =
        function.global_values.values().any(|it| matches!(it, GlobalValueData::VMContext));
    refuse_if(copies_structure(&function.signature) || uses_context, Hazard::SpecialParameter)
}

/// What the hazards of a single call depend on. It is worked out once for each function, so that
/// judging a call does not take a walk through its callee.
pub(crate) struct Facts {
    has_handlers: bool,
    has_stack_maps: bool,
    passes_structure: bool,
    has_several_calls: bool,
    /// Whether some call is patchable, or has another convention than the function itself.
    has_odd_call: bool,
    pub uses_thread_locals: bool,
    /// The first two different functions that it calls. `None` stands for any unknown one.
    callees: Vec<Option<FuncId>>,
}

impl Facts {
    pub fn of(function: &ir::Function) -> Self {
        let dfg = &function.dfg;
        let is_odd = |call| {
            let convention = dfg.call_signature(call).map(|it| dfg.signatures[it].call_conv);
            convention != Some(function.signature.call_conv) || is_patchable(function, call)
        };
        let mut callees =
            Vec::from_iter(calls_of(function).map(|it| declared_callee(function, it)));
        callees.dedup();
        Self {
            has_handlers: calls_of(function).any(|call| catches(function, call)),
            has_stack_maps: calls_of(function).any(|it| dfg.user_stack_map_entries(it).is_some()),
            passes_structure: calls_of(function)
                .filter_map(|call| dfg.call_signature(call))
                .any(|it| copies_structure(&dfg.signatures[it])),
            has_several_calls: calls_of(function).nth(1).is_some(),
            has_odd_call: calls_of(function).any(is_odd),
            uses_thread_locals: instructions(function).any(|it| takes_thread_local(function, it)),
            callees: callees.into_iter().take(2).collect(),
        }
    }
}

/// What keeps the function `id` from being inlined at any call of this caller.
pub(crate) fn between(caller: &Facts, id: FuncId, callee: &Facts) -> Result<(), Hazard> {
    let may_change_thread = caller.callees != [Some(id)] || !callee.callees.is_empty();
    refuse_if(callee.uses_thread_locals && may_change_thread, Hazard::ThreadLocal)
}

/// What keeps `body`, of which these are the `facts`, from being inlined at this one call.
pub(crate) fn at_call(
    caller: &ir::Function,
    call: Inst,
    body: &ir::Function,
    facts: &Facts,
) -> Result<(), Hazard> {
    let signature = caller.dfg.call_signature(call).map(|it| &caller.dfg.signatures[it]);
    refuse_if(
        signature != Some(&body.signature) || is_patchable(caller, call),
        Hazard::NotPlainCall,
    )?;
    // The handlers of a `try_call` come to serve every call in the body.
    if catches(caller, call) {
        refuse_if(facts.has_handlers, Hazard::NestedHandlers)?;
        refuse_if(facts.has_stack_maps, Hazard::StackMap)?;
        refuse_if(facts.has_odd_call, Hazard::ExceptionConvention)?;
    }
    // So does its stack map.
    let has_stack_map = caller.dfg.user_stack_map_entries(call).is_some();
    refuse_if(has_stack_map && (facts.has_handlers || facts.passes_structure), Hazard::StackMap)?;
    refuse_if(facts.has_several_calls && bulk(&caller.dfg, call) > MOST_BULK, Hazard::Bulky)?;
    let changes_convention = caller.signature.call_conv != body.signature.call_conv;
    refuse_if(facts.has_handlers && changes_convention, Hazard::ExceptionConvention)
}

/// How much each call of an inlined copy inherits from `call`.
fn bulk(dfg: &ir::DataFlowGraph, call: Inst) -> usize {
    let arms = dfg.insts[call].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
    arms.iter().map(|arm| 1 + arm.len(&dfg.value_lists)).sum::<usize>()
        + dfg.user_stack_map_entries(call).map_or(0, <[_]>::len)
}

/// Older versions of Cranelift also do that with `global_value`.
fn takes_thread_local(function: &ir::Function, inst: Inst) -> bool {
    matches!(function.dfg.insts[inst], InstructionData::UnaryGlobalValue { global_value, .. }
        if matches!(function.global_values[global_value], GlobalValueData::Symbol { tls: true, .. }))
}

fn copies_structure(signature: &ir::Signature) -> bool {
    signature.params.iter().any(|it| matches!(it.purpose, ArgumentPurpose::StructArgument(_)))
}

fn is_patchable(function: &ir::Function, call: Inst) -> bool {
    callee(&function.dfg, call).is_some_and(|it| function.dfg.ext_funcs[it].patchable)
}

fn catches(function: &ir::Function, call: Inst) -> bool {
    function.dfg.insts[call].exception_table().is_some()
}

fn refuse_if(is_present: bool, hazard: Hazard) -> Result<(), Hazard> {
    if is_present { Err(hazard) } else { Ok(()) }
}

fn opcodes(function: &ir::Function) -> impl Iterator<Item = Opcode> {
    instructions(function).map(|inst| function.dfg.insts[inst].opcode())
}

/// Whether a C library function of this name can return a second time.
fn returns_twice(name: &str) -> bool {
    name.contains("setjmp")
        || ["vfork", "getcontext", "swapcontext", "savectx"].contains(&name.trim_start_matches('_'))
}
