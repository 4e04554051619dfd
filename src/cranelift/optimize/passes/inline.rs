//! Inlines calls with Cranelift's inliner, and puts right what that leaves wrong.
//!
//! - It copies the callee's symbols by their number in the callee's own table of names. In the
//!   caller that number means another symbol, or none.
//! - It keeps a load `readonly`, which promises that the memory stays the same while the function
//!   runs. That held for the callee, but the caller may write there between two calls.
//! - It gives the copied code no source location.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::mem;

use super::block_counts::scaled;
use super::codegen::inline::{Inline, InlineCommand};
use super::codegen::ir::{self, Block, ExternalName, GlobalValue, GlobalValueData, Inst};
use super::codegen::{CodegenResult, Context};
use super::module::{Module, ModuleResult};
use super::root::differences::{MemoryFlags, memory_flags, stored_flags};
use super::root::references::declared_callee;
use super::{BlockCounts, Hazard, edit, hazards};

/// Replaces the direct `call` in `caller` with `body`, which is that of the function that it calls.
/// Unlike Cranelift's `Context::inline`, this refuses where the result would be wrong.
///
/// With `counts`, which are the caller's and then the callee's, the copy gets the callee's counts,
/// scaled to how often this call is made. The copy has the source location of the call.
///
/// The module does not tell whether the callee is in a comdat group. Inline such a function only if
/// all its definitions do the same, as C++ demands.
///
/// ```
/// use probelf::cranelift::module::{Linkage, Module};
/// use probelf::cranelift::optimize::inline_call;
/// # use probelf::cranelift::codegen::{isa, settings};
/// # use probelf::cranelift::{ObjectBuilder, ObjectModule, module::default_libcall_names};
/// # let flags = settings::Flags::new(settings::builder());
/// # let isa = isa::lookup_by_name("x86_64-unknown-linux-gnu")?.finish(flags)?;
/// # let mut module = ObjectModule::new(ObjectBuilder::new(isa, "a.c", default_libcall_names())?);
///
/// let parse = |clif| cranelift_reader::parse_functions(clif).map(|mut all| all.remove(0));
/// let callee = parse("function %callee() { block0: return }")?;
/// let mut caller = parse("function %caller() { fn0 = u0:0() \n block0: call fn0() \n return }")?;
/// module.declare_function("callee", Linkage::Local, &callee.signature)?;
///
/// let call = caller.layout.entry_block().and_then(|it| caller.layout.first_inst(it)).unwrap();
/// assert_eq!(inline_call(&module, &mut caller, call, &callee, None)?, Ok(()));
/// assert!(!caller.to_string().contains("call fn0"));
/// # anyhow::Ok(())
/// ```
///
/// # Errors
///
/// The outer error is Cranelift's, if the result is too large for it. The inner one is why the call
/// was left as it is.
pub fn inline_call(
    module: &(impl Module + ?Sized),
    caller: &mut ir::Function,
    call: Inst,
    body: &ir::Function,
    counts: Option<(&mut BlockCounts, &BlockCounts)>,
) -> ModuleResult<Result<(), Hazard>> {
    let check = || {
        let id = declared_callee(caller, call).ok_or(Hazard::NotPlainCall)?;
        hazards::as_caller(caller, module.declarations())?;
        hazards::as_callee(id, body, module.declarations())?;
        hazards::at_call(caller, call, body)
    };
    if let Err(hazard) = check() {
        return Ok(Err(hazard));
    }
    let copies = inline_checked(caller, &BTreeMap::from([(call, body)]))?;
    if let Some((counts, callee_counts)) = counts {
        copies.iter().for_each(|copy| copy.count(caller, counts, body, callee_counts));
    }
    Ok(Ok(()))
}

/// An inlined copy of a function.
pub(crate) struct Copy {
    /// The call that it replaces, which is now a jump to the copy.
    pub call: Inst,
    /// The numbers of the blocks that were made for it: one for each of the callee's, in their
    /// order, and then those that the inliner needed besides.
    blocks: std::ops::Range<u32>,
    first_global: u32,
}

/// Inlines each of these calls, which must have no hazard. Returns the copies in layout order.
pub(crate) fn inline_checked(
    caller: &mut ir::Function,
    bodies: &BTreeMap<Inst, &ir::Function>,
) -> CodegenResult<Vec<Copy>> {
    let mut chooser = Chooser { bodies, copies: Vec::new() };
    let mut context = Context::for_function(mem::replace(caller, ir::Function::new()));
    let outcome = context.inline(&mut chooser);
    *caller = context.func;
    outcome?;

    let mut end = caller.dfg.num_blocks() as u32;
    for copy in chooser.copies.iter_mut().rev() {
        copy.blocks.end = mem::replace(&mut end, copy.blocks.start);
        copy.translate_symbols(caller, bodies[&copy.call]);
        copy.adopt_instructions(caller);
    }
    Ok(chooser.copies)
}

struct Chooser<'a> {
    bodies: &'a BTreeMap<Inst, &'a ir::Function>,
    copies: Vec<Copy>,
}

impl Inline for Chooser<'_> {
    fn inline(
        &mut self,
        caller: &ir::Function,
        call: Inst,
        _: ir::Opcode,
        _: ir::FuncRef,
        _: &[ir::Value],
    ) -> InlineCommand<'_> {
        let Some(body) = self.bodies.get(&call) else { return InlineCommand::KeepCall };
        let first_block = caller.dfg.num_blocks() as u32;
        let first_global = caller.global_values.len() as u32;
        self.copies.push(Copy { call, blocks: first_block..first_block, first_global });
        InlineCommand::Inline { callee: Cow::Borrowed(body), visit_callee: false }
    }
}

impl Copy {
    fn translate_symbols(&self, caller: &mut ir::Function, body: &ir::Function) {
        for (global, data) in &body.global_values {
            let mut data = data.clone();
            if let GlobalValueData::Symbol { name: ExternalName::User(name), .. } = &mut data {
                let meant = body.params.user_named_funcs()[*name].clone();
                *name = caller.declare_imported_user_function(meant);
                caller.global_values[GlobalValue::from_u32(self.first_global + global.as_u32())] =
                    data;
            }
        }
    }

    /// Gives the copied instructions the location of the call, and makes their loads ordinary.
    fn adopt_instructions(&self, caller: &mut ir::Function) {
        let location = caller.srcloc(self.call);
        for block in self.blocks.clone().map(Block::from_u32) {
            let mut next = caller.layout.first_inst(block);
            while let Some(inst) = next {
                next = caller.layout.next_inst(inst);
                if !location.is_default() && caller.srcloc(inst).is_default() {
                    caller.set_srcloc(inst, location);
                }
                forget_readonly(&mut caller.dfg, inst);
            }
        }
    }

    /// Gives the copy its share of the counts of `body`.
    pub fn count(
        &self,
        caller: &ir::Function,
        counts: &mut BlockCounts,
        body: &ir::Function,
        body_counts: &BlockCounts,
    ) {
        let calls = caller.layout.inst_block(self.call).map_or(0, |block| counts[block]);
        let all_calls = body_counts.entry(body);
        for (number, block) in (0..).zip(self.blocks.clone().map(Block::from_u32)) {
            counts[block] = if (number as usize) < body.dfg.num_blocks() {
                scaled(body_counts[Block::from_u32(number)], calls, all_calls)
            } else {
                // Under a `try_call`, each copied call ends its block, and the rest comes next.
                let before = caller.layout.prev_block(block);
                let is_rest = |before: &Block| {
                    let table =
                        caller.dfg.insts[edit::terminator(caller, *before)].exception_table();
                    let rest = table.map(|it| caller.dfg.exception_tables[it].normal_return());
                    rest.is_some_and(|rest| rest.block(&caller.dfg.value_lists) == block)
                };
                before.filter(is_rest).map_or(calls, |before| counts[before])
            };
        }
    }
}

fn forget_readonly(dfg: &mut ir::DataFlowGraph, inst: Inst) {
    let Some(old) = memory_flags(dfg, inst).filter(|it| it.readonly()) else { return };
    let mut new = MemoryFlags::new().with_trap_code(old.trap_code());
    if old.aligned() {
        new.set_aligned();
    }
    old.explicit_endianness().into_iter().for_each(|order| new.set_endianness(order));
    let new = stored_flags(dfg, new);
    if let ir::InstructionData::Load { flags, .. }
    | ir::InstructionData::LoadNoOffset { flags, .. } = &mut dfg.insts[inst]
    {
        *flags = new;
    }
}
