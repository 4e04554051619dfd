//! Finds where in the machine code each numbered block and call ends up.
//!
//! Cranelift reports the offset of a `sequence_point`, an instruction that emits nothing, together
//! with its debug tags. But to the optimizer a sequence point is a fence. So there are three stages:
//!
//! 1. Through the inliner, each block's and call's number travels in debug tags: see [`marks`].
//! 2. Through the optimizer, which keeps the identity of blocks and calls, it waits in a table.
//! 3. Through lowering, sequence points stand where offsets are wanted: see [`placement`].

mod call_start;
mod marks;
mod placement;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, ir};
use cranelift_module::{FuncId, FuncOrDataId, ModuleResult};

use super::error::{Problem, backend};
use super::{Numbering, ObjectModule};
use crate::{Architecture, CfgHash, Function, Guid, Inlinee, Probe, Symbol, Visibility};
use marks::{Frame, Marks};
use placement::Markers;

/// The functions that have been numbered in this module.
#[derive(Default)]
pub(super) struct Sources(SecondaryMap<FuncId, Option<Source>>);

#[derive(Clone)]
struct Source {
    hash: CfgHash,
    /// Known once it has been inlined somewhere, and has a descriptor for that reason.
    guid: Option<Guid>,
}

impl ObjectModule {
    /// Writes a numbering into the body of the function `id`, so that it survives inlining.
    ///
    /// Call this on callers and callees before `Context::inline`, or to use a
    /// [custom](Numbering::custom) numbering. Otherwise defining the function numbers it. A local
    /// function that is inlined at every call need not be defined. With probes off, the body stays
    /// as it is.
    ///
    /// # Errors
    ///
    /// If the numbering is not one of this body, or the function was given another checksum before.
    pub fn set_numbering(
        &mut self,
        id: FuncId,
        function: &mut ir::Function,
        numbering: &Numbering,
    ) -> ModuleResult<()> {
        self.items.function(id)?;
        let blame = |problem| self.items.blame(FuncOrDataId::Func(id), problem);
        numbering.check(function).map_err(blame)?;
        let hash = numbering.cfg_hash();
        let source = self.sources.0[id].get_or_insert(Source { hash, guid: None });
        if source.hash != hash {
            let why = format!("has checksum {hash}, but an earlier one had {}", source.hash);
            return Err(blame(Problem::BadNumbering(why)));
        }
        if self.config.probes {
            marks::write(function, id, numbering);
        }
        Ok(())
    }

    /// Compiles the function in `context`, and gives `output` its checksum and probes.
    pub(super) fn compile_with_probes(
        &mut self,
        id: FuncId,
        context: &mut Context,
        control_plane: &mut ControlPlane,
        output: &mut Function,
    ) -> ModuleResult<()> {
        context.verify_if(&*self.config.isa)?;
        let marks = self.take_marks(id, &mut context.func, output);
        context.optimize(&*self.config.isa, control_plane)?;

        let markers = Markers::insert(&mut context.func, &marks);
        let compiled = context.compile(&*self.config.lowering_isa, control_plane).map(drop);
        let compiled = compiled.map_err(|error| error.inner);
        markers.remove(&mut context.func);
        compiled?;

        let code = context.compiled_code().expect("it was just compiled");
        let mut inlinees = Vec::new();
        for placed in markers.place(&context.func, code, self.config.target.architecture()) {
            for stack in marks.stacks_at(placed.site) {
                inlinees.clear();
                for pair in stack.windows(2) {
                    let function = self.describe(pair[1].function)?;
                    inlinees.push(Inlinee { function, call_site: pair[0].index });
                }
                if let Some(&Frame { index, .. }) = stack.last() {
                    output.inlined_probe(Probe::new(placed.kind, index, placed.offset), &inlinees);
                }
            }
        }
        if self.config.target.architecture() == Architecture::X86_64 {
            for offset in markers.after_jump_tables(&context.func, code) {
                self.resynchronize(id, offset, output)?;
            }
        }
        Ok(())
    }

    /// Cranelift puts jump tables among the code. llvm-profgen disassembles straight through them,
    /// and on x86 comes out of step and overlooks the probes that follow; but it starts afresh at
    /// each symbol. The label is hidden so that `perf` does not take it for a function.
    fn resynchronize(
        &mut self,
        id: FuncId,
        offset: u32,
        output: &mut Function,
    ) -> ModuleResult<()> {
        let name = format!("{}.after_table.{offset}", self.symbol_name(id));
        let label = self.object.distinct_symbol(&name).map_err(backend)?;
        output.label(offset.into(), Symbol::new(label).visibility(Visibility::Hidden));
        Ok(())
    }

    /// The numbers that the function carries, or new ones if it has none of its own.
    fn take_marks(&self, id: FuncId, function: &mut ir::Function, output: &mut Function) -> Marks {
        let marks = Marks::take(function, id, |frame| self.sources.0[frame].is_some());
        if let Some(source) = self.sources.0[id].as_ref().filter(|_| !marks.is_empty()) {
            output.cfg_hash(source.hash);
            return marks;
        }
        let numbering = Numbering::of(function);
        output.cfg_hash(numbering.cfg_hash());
        Marks::of(id, &numbering)
    }

    /// Makes sure that an inlined function has a descriptor, and returns its GUID.
    fn describe(&mut self, id: FuncId) -> ModuleResult<Guid> {
        let source = self.sources.0[id].as_ref().expect("only numbered functions leave marks");
        if let Some(guid) = source.guid {
            return Ok(guid);
        }
        let (name, hash) = (self.symbol_name(id).into_owned(), source.hash);
        self.object.add_descriptor(&name, hash).map_err(backend)?;
        let guid = Guid::of(&name);
        self.sources.0[id] = Some(Source { hash, guid: Some(guid) });
        Ok(guid)
    }
}

/// The same machine, for a function that is optimized already. `Context::compile` would otherwise
/// optimize it again, this time with the sequence points in the way.
pub(super) fn without_optimization(isa: &dyn TargetIsa) -> ModuleResult<OwnedTargetIsa> {
    let mut flags = settings::builder();
    for flag in isa.flags().iter() {
        flags.set(flag.name, &flag.value_string())?;
    }
    flags.set("opt_level", "none")?;
    flags.set("enable_nan_canonicalization", "false")?;
    flags.set("enable_verifier", "false")?;
    Ok(isa::Builder::from_target_isa(isa).finish(settings::Flags::new(flags))?)
}
