//! Finds what in a function makes it unsafe to inline or to rearrange.

use std::fmt;

use super::codegen::ir::{
    self, ArgumentPurpose, ExceptionTableItem, GlobalValueData, Inst, InstructionData, Opcode,
};
use super::codegen::isa::CallConv;
use super::module::{FuncId, Linkage, ModuleDeclarations};
use super::root::differences::memory_flags;
use super::root::numbering::{callee, calls_of};
use super::root::references::{declared_function, declared_name, item_named};

/// Why a call is not inlined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hazard {
    /// The linker or loader may replace the callee with another definition.
    Replaceable,
    /// One of the two functions calls `setjmp` or the like, switches stacks, or takes the address
    /// of an exception handler. Control can then arrive where no branch leads.
    HiddenControlFlow,
    /// The callee reads its frame pointer, stack pointer or return address, checks a stack limit,
    /// or has stack slots of dynamic size.
    OwnFrame,
    /// The callee takes a structure by value, or reaches its globals through a `vmctx` parameter.
    SpecialParameter,
    /// One of the two functions has alias regions, which hold only within that function.
    AliasRegions,
    /// The call is not a direct one with the callee's signature, or it is patchable.
    NotPlainCall,
    /// An exception would pass between calling conventions that deliver it differently, or be
    /// matched in another context.
    ExceptionConvention,
}

impl fmt::Display for Hazard {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Replaceable => "the callee may be replaced at link or load time",
            Self::HiddenControlFlow => "`setjmp` or the like enters the code from the side",
            Self::OwnFrame => "the callee depends on having a frame of its own",
            Self::SpecialParameter => "the callee takes a structure by value or uses `vmctx`",
            Self::AliasRegions => "alias regions hold only within one function",
            Self::NotPlainCall => "it is not a plain direct call with the callee's signature",
            Self::ExceptionConvention => "the two functions deliver exceptions differently",
        })
    }
}

impl std::error::Error for Hazard {}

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

/// What keeps `function` from taking in other functions.
pub(crate) fn as_caller(
    function: &ir::Function,
    declarations: &ModuleDeclarations,
) -> Result<(), Hazard> {
    refuse_if(has_hidden_control_flow(function, declarations), Hazard::HiddenControlFlow)?;
    let insts = function.layout.blocks().flat_map(|block| function.layout.block_insts(block));
    let mut regions = insts.filter_map(|inst| memory_flags(&function.dfg, inst)?.alias_region());
    refuse_if(regions.next().is_some(), Hazard::AliasRegions)
}

/// What keeps the function `id`, whose body this is, from being inlined anywhere.
pub(crate) fn as_callee(
    id: FuncId,
    function: &ir::Function,
    declarations: &ModuleDeclarations,
) -> Result<(), Hazard> {
    use Opcode::{GetFramePointer, GetReturnAddress, GetStackPointer};
    let linkage = declared_function(declarations, id).ok_or(Hazard::NotPlainCall)?.linkage;
    refuse_if(linkage == Linkage::Preemptible, Hazard::Replaceable)?;
    as_caller(function, declarations)?;

    let reads_frame = opcodes(function)
        .any(|it| matches!(it, GetFramePointer | GetStackPointer | GetReturnAddress));
    let has_odd_frame = function.stack_limit.is_some() || !function.dynamic_stack_slots.is_empty();
    refuse_if(reads_frame || has_odd_frame, Hazard::OwnFrame)?;

    let mut purposes = function.signature.params.iter().map(|it| it.purpose);
    let copies_structure = purposes.any(|it| matches!(it, ArgumentPurpose::StructArgument(_)));
    let uses_context =
        function.global_values.values().any(|it| matches!(it, GlobalValueData::VMContext));
    refuse_if(copies_structure || uses_context, Hazard::SpecialParameter)
}

/// What keeps `body` from being inlined at this one call.
pub(crate) fn at_call(
    caller: &ir::Function,
    call: Inst,
    body: &ir::Function,
) -> Result<(), Hazard> {
    let is_patchable = |function: &ir::Function, call| {
        callee(&function.dfg, call).is_some_and(|it| function.dfg.ext_funcs[it].patchable)
    };
    let signature = caller.dfg.call_signature(call).map(|it| &caller.dfg.signatures[it]);
    refuse_if(
        signature != Some(&body.signature) || is_patchable(caller, call),
        Hazard::NotPlainCall,
    )?;

    let own = body.signature.call_conv;
    let convention = |call| -> Option<CallConv> {
        Some(body.dfg.signatures[body.dfg.call_signature(call)?].call_conv)
    };
    // The handlers of a `try_call` come to serve every call in the body.
    let misses_handlers = catches(caller, call)
        && calls_of(body).any(|it| convention(it) != Some(own) || is_patchable(body, it));
    let moves_handlers =
        caller.signature.call_conv != own && calls_of(body).any(|it| catches(body, it));
    // The caller's tags go after the body's, and so would fall under the body's last context.
    let is_context = |item: ExceptionTableItem| matches!(item, ExceptionTableItem::Context(_));
    let changes_context = handlers(caller, call).next().is_some_and(|first| !is_context(first))
        && calls_of(body).flat_map(|it| handlers(body, it)).any(is_context);
    refuse_if(misses_handlers || moves_handlers || changes_context, Hazard::ExceptionConvention)
}

fn handlers(function: &ir::Function, call: Inst) -> impl Iterator<Item = ExceptionTableItem> {
    let table = function.dfg.insts[call].exception_table();
    table.into_iter().flat_map(|it| function.dfg.exception_tables[it].items())
}

fn catches(function: &ir::Function, call: Inst) -> bool {
    use InstructionData::{TryCall, TryCallIndirect};
    matches!(function.dfg.insts[call], TryCall { .. } | TryCallIndirect { .. })
}

fn refuse_if(is_present: bool, hazard: Hazard) -> Result<(), Hazard> {
    if is_present { Err(hazard) } else { Ok(()) }
}

fn opcodes(function: &ir::Function) -> impl Iterator<Item = Opcode> {
    let insts = function.layout.blocks().flat_map(|block| function.layout.block_insts(block));
    insts.map(|inst| function.dfg.insts[inst].opcode())
}

/// Whether a C library function of this name can return a second time.
fn returns_twice(name: &str) -> bool {
    name.contains("setjmp")
        || ["vfork", "getcontext", "swapcontext", "savectx"].contains(&name.trim_start_matches('_'))
}
