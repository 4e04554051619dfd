//! Compiles functions and adds them to the object.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{self, ExternalName};
use cranelift_codegen::{CompiledCode, Context, FinalizedRelocTarget};
use cranelift_module::{FuncId, FuncOrDataId, ModuleReloc, ModuleRelocTarget, ModuleResult};
use indexmap::IndexMap;

use super::ObjectModule;
use super::error::{Problem, backend};
use super::marks::Marks;
use crate::write::sections::SectionChoice;
use crate::write::{Function, Relocation};

impl ObjectModule {
    /// Compiles the body in `context` and adds it to the object, with whichever of probes, counters
    /// and an unwind entry are turned on.
    pub(super) fn compile_function(
        &mut self,
        id: FuncId,
        context: &mut Context,
        control_plane: &mut ControlPlane,
    ) -> ModuleResult<()> {
        let mut function = self.start_function(id)?;
        let marks = self.instrument(id, context, &mut function)?;
        if self.config.probes {
            self.compile_with_probes(id, context, control_plane, &marks, &mut function)?;
        } else {
            context.compile(&*self.config.isa, control_plane)?;
        }
        let code = context.compiled_code().expect("it was just compiled");

        let relocations = relocations_of(code, &context.func, id)
            .map_err(|problem| self.items.blame(FuncOrDataId::Func(id), problem))?;
        let unwind_info = if self.config.unwind_info {
            code.create_unwind_info(&*self.config.isa)?
        } else {
            None
        };
        let alignment = code.buffer.alignment.into();
        self.add_function(id, function, alignment, code.code_buffer(), &relocations)?;
        if let Some(info) = unwind_info {
            self.unwind.add_function(id, &self.items.functions[id], info);
        }
        if let Some(source) = self.sources.get_mut(id) {
            source.is_compiled = true;
        }
        Ok(())
    }

    /// Prepares the body in `context` for profiling, and returns the marks from which its probes
    /// are made. `output` gets the checksum. If counters are on, `output` gets those too, and the
    /// body gets the code that increments them.
    fn instrument(
        &mut self,
        id: FuncId,
        context: &mut Context,
        output: &mut Function,
    ) -> ModuleResult<Marks> {
        if !self.config.is_profiled() {
            return Ok(Marks::default());
        }
        context.verify_if(&*self.config.isa)?;
        let (marks, hash) = self.take_marks(id, &mut context.func)?;
        output.cfg_hash(hash);
        if self.config.counters
            && let Some(counters) = self.counters_of(id)?
        {
            self.insert_increments(&mut context.func, &marks);
            output.counters(counters);
        }
        Ok(marks)
    }

    /// An empty function with the symbol, group and section of `id`.
    pub(super) fn start_function(&mut self, id: FuncId) -> ModuleResult<Function> {
        let symbol = self.items.definable(FuncOrDataId::Func(id))?;
        let mut function = self.spare_function.take().unwrap_or_else(|| Function::new(symbol));
        function.reset(symbol);
        if let Some(group) = self.items.functions[id].group {
            function.group(group);
        } else if !self.config.per_function_section {
            function.choose_section(SectionChoice::Common, "");
        }
        Ok(function)
    }

    /// Completes `function` with its code and relocations, and adds it to the object.
    pub(super) fn add_function(
        &mut self,
        id: FuncId,
        mut function: Function,
        alignment: u64,
        code: &[u8],
        relocations: &[ModuleReloc],
    ) -> ModuleResult<()> {
        let item = FuncOrDataId::Func(id);
        function.code(code).align(alignment.max(self.config.isa.symbol_alignment()));

        // A relocation to an offset in this same function gets a local label there. RISC-V needs
        // this: the relocation for the low half of an address must name a label on the instruction
        // that computes the high half.
        let mut labels = IndexMap::new();
        for relocation in relocations {
            function.relocation(match relocation.name {
                ModuleRelocTarget::FunctionOffset(target, offset) if target == id => {
                    if !labels.contains_key(&offset) {
                        let name = format!(".L{}_{offset}", id.as_u32());
                        labels.insert(offset, self.object.distinct_symbol(&name).map_err(backend)?);
                    }
                    let kind = self.relocation_type(item, relocation)?;
                    Relocation::new(relocation.offset, kind, labels[&offset], relocation.addend)
                }
                _ => self.relocation(item, relocation)?,
            });
        }
        for (offset, label) in labels {
            function.label(offset.into(), label);
        }

        let offset = self.object.add_function(&function).map_err(backend)?;
        self.spare_function = Some(function);
        self.items.set_defined(item, offset, code.len())
    }
}

/// The relocations of compiled code, in the form that `define_function_bytes` takes.
fn relocations_of(
    code: &CompiledCode,
    source: &ir::Function,
    id: FuncId,
) -> Result<Vec<ModuleReloc>, Problem> {
    let relocations = code.buffer.relocs().iter().map(|relocation| match &relocation.target {
        // A `%name` from CLIF text is not declared in any module, and `from_mach_reloc` would panic
        // on it.
        FinalizedRelocTarget::ExternalName(ExternalName::TestCase(name)) => {
            Err(Problem::UnknownReference(name.to_string()))
        }
        _ => Ok(ModuleReloc::from_mach_reloc(relocation, source, id)),
    });
    relocations.collect()
}
