//! Finds where in the machine code each numbered block and call ends up.
//!
//! Cranelift reports the offset of a `sequence_point`, an instruction that emits nothing, together
//! with its debug tags. But the optimizer treats a sequence point as a fence, so leaving them in
//! throughout would make the code worse. The probe indices therefore travel in three stages:
//!
//! 1. During inlining, they are in debug tags: see `marks`.
//! 2. During optimization, they are in a table, [`Marks`], and our sequence points are gone. This
//!    works because the optimizer keeps the identity of blocks and calls.
//! 3. During lowering, new sequence points stand wherever we need an offset: see `placement`.

mod machine_code;
mod placement;

use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_module::{FuncId, ModuleResult};

use super::ObjectModule;
use super::error::backend;
use super::marks::{Frame, Marks, Site};
use super::numbering::callee;
use crate::format::probe::{Guid, Inlinee, Probe, ProbeKind};
use crate::format::target::Architecture;
use crate::write::{Function, Symbol, Visibility};
use placement::Markers;

impl ObjectModule {
    /// Compiles the function in `context`, and gives `output` its probes.
    pub(super) fn compile_with_probes(
        &mut self,
        id: FuncId,
        context: &mut Context,
        control_plane: &mut ControlPlane,
        marks: &Marks,
        output: &mut Function,
    ) -> ModuleResult<()> {
        context.optimize(&*self.config.isa, control_plane)?;

        let markers = Markers::insert(&mut context.func, marks);
        let compiled = context.compile(&*self.config.lowering_isa, control_plane);
        let compiled = compiled.map(drop).map_err(|error| error.inner);
        markers.remove(&mut context.func);
        compiled?;

        let code = context.compiled_code().expect("it was just compiled");
        let mut inlinees = Vec::new();
        for (offset, site) in markers.place(&context.func, code, self.config.target.architecture())
        {
            let kind = match site {
                Site::Block(_) => ProbeKind::Block,
                Site::Call(call) if callee(&context.func.dfg, call).is_some() => {
                    ProbeKind::DirectCall
                }
                Site::Call(_) => ProbeKind::IndirectCall,
            };
            for stack in marks.stacks_at(site) {
                inlinees.clear();
                for pair in stack.windows(2) {
                    let function = self.describe(pair[1].function)?;
                    inlinees.push(Inlinee { function, call_site: pair[0].index });
                }
                if let Some(&Frame { index, .. }) = stack.last() {
                    output.inlined_probe(Probe::new(kind, index, offset), &inlinees);
                }
            }
        }
        if self.config.target.architecture() == Architecture::X86_64 {
            for offset in markers.jump_table_ends(&context.func, code) {
                self.resynchronize(id, offset, output)?;
            }
        }
        Ok(())
    }

    /// Adds a label at `offset`, where the code goes on after a jump table.
    ///
    /// Cranelift puts jump tables among the code. llvm-profgen disassembles straight through them,
    /// so on x86 it loses the instruction boundaries and overlooks the probes that follow. But it
    /// starts afresh at each symbol. The label is hidden so that `perf` does not take it for a
    /// function.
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

    /// Makes sure that an inlined function has a descriptor, and returns its GUID.
    fn describe(&mut self, id: FuncId) -> ModuleResult<Guid> {
        if let Some(guid) = self.sources.get(id).and_then(|source| source.guid) {
            return Ok(guid);
        }
        let name = self.symbol_name(id).into_owned();
        let source = self.sources.get_mut(id).expect("only numbered functions leave marks");
        self.object.add_descriptor(&name, source.hash).map_err(backend)?;
        Ok(*source.guid.insert(Guid::of(name)))
    }
}

/// A copy of `isa` that does not optimize, for compiling a function that is optimized already.
/// `Context::compile` would otherwise optimize it again, this time with the sequence points in the
/// way.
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
