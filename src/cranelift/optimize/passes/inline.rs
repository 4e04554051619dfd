//! Replaces a call with a copy of its callee.
//!
//! ```text
//! block0: v1 = call fn0(v0)          block0: jump block2
//!         store v1, v0          →    block2: v2 = bnot v0       the callee's blocks
//!                                            jump block1(v2)
//!                                    block1(v1): store v1, v0   the way back
//! ```
//!
//! Under a `try_call`, each call of the copy becomes a `try_call` with the same handlers.
//!
//! We do not use Cranelift's inliner. It leaves the callee's symbols untranslated, keeps `readonly`,
//! copies all that the callee declares, and takes quadratic time for the calls of one block.

use super::block_counts::scaled;
use super::copy::Copier;
use super::hazards::{self, Facts};
use super::prelude::*;
use super::{BlockCounts, Hazard, edit};
use crate::util::hash::Map;
use codegen::ir::UserStackMapEntry;
use cranelift::error::Problem;
use cranelift::inlined::{Inlined, StandIns, lost_locations};
use cranelift::references::declared_callee;

/// Replaces the direct `call` in `caller` with `body`, which is that of the function that it calls.
/// Unlike Cranelift's `Context::inline`, this refuses where the result would be wrong.
///
/// With `counts`, which are the caller's and then the callee's, the copy gets the callee's counts,
/// scaled to how often this call is made. The copy has the source location of the call.
///
/// If the module keeps inline stacks, and `caller` has been through its `set_numbering`, the copy
/// instead has stand-ins for that location, which tell where each instruction came from. Defining the
/// function replaces them.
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
/// The inner error is why the call was left as it is. The outer one is for a `body` that has no
/// block, and so is only a declaration.
pub fn inline_call(
    module: &(impl Module + ?Sized),
    caller: &mut ir::Function,
    call: Inst,
    body: &ir::Function,
    counts: Option<(&mut BlockCounts, &BlockCounts)>,
) -> ModuleResult<Result<(), Hazard>> {
    if body.layout.entry_block().is_none() {
        return Err(Problem::NotDefined.in_item("function", &body.name.to_string()));
    }
    let check = || {
        let id = declared_callee(caller, call).ok_or(Hazard::NotPlainCall)?;
        hazards::for_any_pass(caller, module.declarations())?;
        hazards::as_caller(caller)?;
        hazards::as_callee(id, body, module.declarations())?;
        hazards::for_any_pass(body, module.declarations())?;
        let facts = Facts::of(body);
        hazards::between(&Facts::of(caller), id, &facts)?;
        hazards::at_call(caller, call, body, &facts).map(|()| id)
    };
    let id = match check() {
        Ok(id) => id,
        Err(hazard) => return Ok(Err(hazard)),
    };
    let mut stand_ins = Inlined::of(caller).map(|_| StandIns::new(caller));
    let copy = inline_checked(caller, call, (id, body), stand_ins.as_mut());
    if let Some(stand_ins) = stand_ins {
        stand_ins.store(caller);
    }
    if let Some((counts, body_counts)) = counts {
        copy.count(counts, body, body_counts);
    }
    Ok(Ok(()))
}

/// An inlined copy of a function.
pub(crate) struct Copy {
    /// The block that had the call.
    pub origin: Block,
    /// Where the copy returns to. `None` after a tail call, where it returns from the caller.
    way_back: Option<Block>,
    /// Each block of the copy, and the callee's block that it is made from.
    blocks: Vec<(Block, Block)>,
    /// For each call of the callee, its copy.
    pub calls: Map<Inst, Inst>,
}

impl Copy {
    /// Gives the copy its share of the counts of `body`.
    pub fn count(&self, counts: &mut BlockCounts, body: &ir::Function, body_counts: &BlockCounts) {
        let (calls, all_calls) = (counts[self.origin], body_counts.entry(body));
        for &(block, source) in &self.blocks {
            counts[block] = scaled(body_counts[source], calls, all_calls);
        }
        if let Some(block) = self.way_back {
            counts[block] = calls;
        }
    }
}

/// Inlines a call that has no hazard. It moves the rest of the call's block, so of several calls in
/// one block, inline the last first. With `stand_ins`, the copy's locations tell its origin.
pub(crate) fn inline_checked(
    caller: &mut ir::Function,
    call: Inst,
    (callee, body): (FuncId, &ir::Function),
    mut stand_ins: Option<&mut StandIns>,
) -> Copy {
    let call_location = caller.srcloc(call);
    let origin = caller.layout.inst_block(call).expect("the call is in the function");
    let arguments = caller.dfg.inst_args(call).to_vec();
    let table = caller.dfg.insts[call].exception_table();
    let way_back = match table {
        Some(table) => Some(normal_return_as_block(caller, origin, table)),
        None if caller.dfg.insts[call].opcode().is_return() => None,
        None => Some(edit::split_after_call(caller, call)),
    };
    let mut inliner = Inliner {
        handlers: table.map(|table| caller.dfg.exception_tables[table].items().collect()),
        tags: caller.debug_tags.get(call).to_vec(),
        stack_map: caller.dfg.user_stack_map_entries(call).unwrap_or_default().to_vec(),
        location: call_location,
        last_block: origin,
        copy: Copy { origin, way_back, blocks: Vec::new(), calls: Map::default() },
        copier: Copier::new(caller, body, &arguments),
    };
    let within = stand_ins.as_ref().and_then(|_| Inlined::of(body)).unwrap_or_default();
    let mut lost = Map::default();
    while let Some((source, block)) = inliner.copier.pending.pop_first() {
        inliner.start_block(block, source);
        if stand_ins.is_some() {
            lost.extend(lost_locations(body, source));
        }
        for inst in body.layout.block_insts(source) {
            if let Some(stand_ins) = &mut stand_ins {
                let own = lost.get(&inst).copied().unwrap_or(body.srcloc(inst));
                inliner.location = stand_ins.of_copy((callee, &within), own, call_location);
            }
            inliner.add(inst, source);
        }
    }
    let copy = inliner.copy;
    edit::cursor_like(caller, call).at_inst(call).ins().jump(copy.blocks[0].0, &[]);
    caller.debug_tags.set(call, []);
    caller.layout.remove_inst(call);
    copy
}

/// Adds a block that takes the results of the `try_call` that ends `origin`, and goes on as that
/// would have.
fn normal_return_as_block(
    function: &mut ir::Function,
    origin: Block,
    table: ir::ExceptionTable,
) -> Block {
    let table = &function.dfg.exception_tables[table];
    let (signature, (target, args)) =
        (table.signature(), edit::destination(function, *table.normal_return()));
    let block = edit::block_after(function, origin);
    let results = add_results_as_parameters(function, block, signature);
    let args = Vec::from_iter(args.into_iter().map(|arg| match arg {
        BlockArg::TryCallRet(position) => results[position as usize].into(),
        other => other,
    }));
    let call = edit::terminator(function, origin);
    edit::cursor_like(function, call).at_bottom(block).ins().jump(target, &args);
    block
}

fn add_results_as_parameters(
    function: &mut ir::Function,
    block: Block,
    of: ir::SigRef,
) -> Vec<ir::Value> {
    let types = Vec::from_iter(function.dfg.signatures[of].returns.iter().map(|it| it.value_type));
    types.into_iter().map(|kind| function.dfg.append_block_param(block, kind)).collect()
}

/// A copy in the making, and what its instructions inherit from the call that it replaces.
struct Inliner<'a> {
    copier: Copier<'a>,
    copy: Copy,
    /// The block that instructions are being added to.
    last_block: Block,
    /// `None` unless it is a `try_call`.
    handlers: Option<Vec<ExceptionTableItem>>,
    tags: Vec<DebugTag>,
    stack_map: Vec<UserStackMapEntry>,
    /// That of the instructions that are being added.
    location: SourceLoc,
}

impl Inliner<'_> {
    fn start_block(&mut self, block: Block, source: Block) {
        let Copier { to, from, .. } = &mut self.copier;
        to.layout.insert_block_after(block, self.last_block);
        if from.layout.is_cold(source) {
            to.layout.set_cold(block);
        }
        self.copy.blocks.push((block, source));
        self.last_block = block;
    }

    /// Copies `inst`, which is in the callee's block `source`.
    fn add(&mut self, inst: Inst, source: Block) {
        let from = self.copier.from;
        let mut data = self.copier.instruction(inst);
        let way_back = self.copy.way_back.filter(|_| data.opcode().is_return());
        match (&mut data, way_back) {
            (InstructionData::Call { opcode, .. }, Some(_)) => *opcode = Opcode::Call,
            (InstructionData::CallIndirect { opcode, .. }, Some(_)) => {
                *opcode = Opcode::CallIndirect
            }
            (_, Some(way_back)) => {
                let results = data.arguments(&self.copier.to.dfg.value_lists).to_vec();
                return self.jump(way_back, &results);
            }
            (_, None) => {}
        }
        let onward = self.add_handlers(&mut data);
        let new = self.append(data, from.dfg.ctrl_typevar(inst));
        self.annotate(inst, new);
        let results = match onward {
            Some(onward) => {
                self.start_block(onward, source);
                self.copier.to.dfg.block_params(onward).to_vec()
            }
            None => self.copier.to.dfg.inst_results(new).to_vec(),
        };
        self.copier
            .values
            .extend(from.dfg.inst_results(inst).iter().copied().zip(results.iter().copied()));
        if let Some(way_back) = way_back {
            self.jump(way_back, &results);
        }
    }

    fn append(&mut self, data: InstructionData, kind: ir::Type) -> Inst {
        let to = &mut *self.copier.to;
        let inst = to.dfg.make_inst(data);
        to.dfg.make_inst_results(inst, kind);
        to.layout.append_inst(inst, self.last_block);
        if !self.location.is_default() {
            to.set_srcloc(inst, self.location);
        }
        inst
    }

    fn jump(&mut self, target: Block, values: &[ir::Value]) {
        let args = Vec::from_iter(values.iter().map(|&value| BlockArg::from(value)));
        let destination = self.copier.to.dfg.block_call(target, &args);
        self.append(
            InstructionData::Jump { opcode: Opcode::Jump, destination },
            ir::types::INVALID,
        );
    }

    /// Under a `try_call`, makes one of a plain call too. Returns the block that gets its results.
    fn add_handlers(&mut self, data: &mut InstructionData) -> Option<Block> {
        let (handlers, to) = (self.handlers.as_ref()?, &mut *self.copier.to);
        let (args, callee, signature) = match *data {
            InstructionData::Call { args, func_ref, .. } => {
                (args, Some(func_ref), to.dfg.ext_funcs[func_ref].signature)
            }
            InstructionData::CallIndirect { args, sig_ref, .. } => (args, None, sig_ref),
            _ => return None,
        };
        let onward = to.dfg.make_block();
        let count = add_results_as_parameters(to, onward, signature).len() as u32;
        let arm = to.dfg.block_call(onward, &Vec::from_iter((0..count).map(BlockArg::TryCallRet)));
        let table = ir::ExceptionTableData::new(signature, arm, handlers.iter().cloned());
        let table = table.deep_clone(&mut to.dfg.value_lists);
        let exception = to.dfg.exception_tables.push(table);
        *data = match callee {
            Some(func_ref) => {
                InstructionData::TryCall { opcode: Opcode::TryCall, args, func_ref, exception }
            }
            None => InstructionData::TryCallIndirect {
                opcode: Opcode::TryCallIndirect,
                args,
                exception,
            },
        };
        Some(onward)
    }

    /// Gives `new` the debug tags and stack map of the replaced call, and then those of `inst`.
    fn annotate(&mut self, inst: Inst, new: Inst) {
        let Self { copier, tags, stack_map, copy, .. } = self;
        let from = copier.from;
        if from.debug_tags.has(inst) {
            let own = from.debug_tags.get(inst).iter().map(|tag| match *tag {
                DebugTag::StackSlot(slot) => DebugTag::StackSlot(copier.map_stack_slot(slot)),
                DebugTag::User(number) => DebugTag::User(number),
            });
            let all = Vec::from_iter(tags.iter().cloned().chain(own));
            copier.to.debug_tags.set(new, all);
        }
        let opcode = copier.to.dfg.insts[new].opcode();
        if opcode.is_call() {
            copy.calls.insert(inst, new);
        }
        if opcode.is_safepoint() {
            let own = from.dfg.user_stack_map_entries(inst).unwrap_or_default().iter();
            let own =
                own.map(|it| UserStackMapEntry { slot: copier.map_stack_slot(it.slot), ..*it });
            for entry in Vec::from_iter(stack_map.iter().cloned().chain(own)) {
                copier.to.dfg.append_user_stack_map_entry(new, entry);
            }
        }
    }
}
