//! Compiles functions and adds them to the object.

use indexmap::IndexMap;

use super::error::{Problem, backend};
use super::locations::Locations;
use super::marks::Marks;
use super::object_module::ObjectModule;
use super::prelude::*;
use super::probes::ProbeSites;
use super::sources::Numbered;
use crate::format::probe::CfgHash;
use crate::write::sections::SectionChoice;
use crate::write::{Function, Relocation};
use differences::{RelocationTarget, alignment};

/// How much a function is expected to run. Linkers put the code of each kind together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Heat {
    Hot,
    Ordinary,
    Unlikely,
}

/// A function's machine code, and all else that the object needs of it.
pub(super) struct Compiled {
    hash: CfgHash,
    alignment: u64,
    code: Vec<u8>,
    relocations: Vec<ModuleReloc>,
    probes: ProbeSites,
    locations: Locations,
    unwind_info: Option<UnwindInfo>,
    breaks_branch_protection: bool,
}

impl ObjectModule {
    /// Compiles the body in `context` and adds it to the object, with whichever of probes, counters
    /// and an unwind entry are turned on.
    pub(super) fn compile_function(
        &mut self,
        id: FuncId,
        context: &mut Context,
        control_plane: &mut ControlPlane,
    ) -> ModuleResult<()> {
        self.check_definable(id)?;
        let numbered = self.number(id, context)?;
        // An unmarked function gives no probes where it is inlined, so only counters look it up.
        if let Some(numbered) = numbered.as_ref().filter(|_| self.config.counters) {
            self.remember(id, numbered)?;
        }
        let compiled = self.compile_numbered(id, context, control_plane, numbered)?;
        self.add_compiled(id, compiled, Heat::Ordinary)
    }

    /// Numbers the body in `context`, if the module has probes or counters.
    pub(super) fn number(
        &self,
        id: FuncId,
        context: &mut Context,
    ) -> ModuleResult<Option<Numbered>> {
        if !self.config.is_profiled() {
            return Ok(None);
        }
        context.verify_if(&*self.config.isa)?;
        Ok(Some(self.sources.take_marks(id, &mut context.func)))
    }

    /// Compiles the body in `context`, with what [`number`](Self::number) gave for it.
    pub(super) fn compile_numbered(
        &self,
        id: FuncId,
        context: &mut Context,
        control_plane: &mut ControlPlane,
        numbered: Option<Numbered>,
    ) -> ModuleResult<Compiled> {
        let (marks, hash) = match numbered {
            Some(Numbered { marks, numbering, .. }) => (marks, numbering.cfg_hash()),
            None => (Marks::take(&mut context.func, id, |_| true), CfgHash(0)),
        };
        self.sources.check_symbols(id, &context.func, &marks, &self.items)?;
        let generate = |context: &mut _| self.generate_code(context, control_plane, &marks);
        let (probes, locations) = self.with_locations(context, true, generate)?;
        let code = context.compiled_code().expect("it was just compiled");
        self.extract(id, hash, &context.func, code, probes, locations)
    }

    /// Runs `compile`, and [finds the code's locations](Locations::find) if the module keeps them.
    pub(super) fn with_locations<T>(
        &self,
        context: &mut Context,
        is_shown: bool,
        mut compile: impl FnMut(&mut Context) -> ModuleResult<T>,
    ) -> ModuleResult<(T, Locations)> {
        match self.locations {
            Some(_) => Locations::find(context, is_shown, compile),
            None => Ok((compile(context)?, Locations::default())),
        }
    }

    /// Takes from Cranelift's results what the object needs.
    pub(super) fn extract(
        &self,
        id: FuncId,
        hash: CfgHash,
        source: &ir::Function,
        code: &CompiledCode,
        probes: ProbeSites,
        locations: Locations,
    ) -> ModuleResult<Compiled> {
        let relocations = relocations_of(code, source, id)
            .map_err(|problem| self.items.blame(FuncOrDataId::Func(id), problem))?;
        let unwind_info = if self.config.unwind_info {
            code.create_unwind_info(&*self.config.isa)?
        } else {
            None
        };
        Ok(Compiled {
            hash,
            alignment: alignment(code),
            code: code.code_buffer().to_vec(),
            relocations,
            probes,
            locations,
            unwind_info,
            breaks_branch_protection: self.branch_protection.is_broken_by(source),
        })
    }

    /// Compiles the body in `context`, whose marks these are. It changes nothing in the module, so
    /// any thread can do it.
    pub(super) fn generate_code(
        &self,
        context: &mut Context,
        control_plane: &mut ControlPlane,
        marks: &Marks,
    ) -> ModuleResult<ProbeSites> {
        self.instrument(&mut context.func, marks)?;
        if !self.config.probes {
            self.distance_exported_items(&mut context.func);
            context.compile(&*self.config.isa, control_plane)?;
            return Ok(ProbeSites::default());
        }
        context.optimize(&*self.config.isa, control_plane)?;
        self.lower(context, control_plane, marks)
    }

    /// The end of [`generate_code`](Self::generate_code), for a function that is optimized already.
    pub(super) fn lower(
        &self,
        context: &mut Context,
        control_plane: &mut ControlPlane,
        marks: &Marks,
    ) -> ModuleResult<ProbeSites> {
        self.distance_exported_items(&mut context.func);
        if self.config.probes {
            return self.lower_with_probes(context, control_plane, marks);
        }
        context.compile(&*self.config.lowering_isa, control_plane)?;
        Ok(ProbeSites::default())
    }

    /// Adds a compiled function to the object.
    pub(super) fn add_compiled(
        &mut self,
        id: FuncId,
        compiled: Compiled,
        heat: Heat,
    ) -> ModuleResult<()> {
        let Compiled { hash, alignment, code, relocations, probes, unwind_info, .. } = compiled;
        let mut function = self.start_function(id)?;
        self.place_by_heat(id, heat, &mut function);
        if self.config.is_profiled() {
            function.cfg_hash(hash);
        }
        if self.config.probes {
            self.set_identity(id, code.len(), &mut function)?;
        }
        if compiled.breaks_branch_protection {
            self.branch_protection.give_up_landing_pads();
        }
        if self.config.counters
            && let Some(counters) = self.counters_of(id)?
        {
            function.counters(counters);
        }
        self.add_probes(id, &probes, &code, &mut function)?;
        self.add_function(id, function, alignment, &code, &relocations)?;
        if let Some(info) = unwind_info {
            self.unwind.add_function(id, info);
        }
        if let Some(all) = &mut self.locations {
            all[id] = compiled.locations;
        }
        if let Some(source) = self.sources.get_mut(id) {
            source.is_compiled = true;
        }
        Ok(())
    }

    fn place_by_heat(&self, id: FuncId, heat: Heat, function: &mut Function) {
        let choice = match heat {
            Heat::Hot => SectionChoice::Hot,
            Heat::Ordinary => return,
            Heat::Unlikely => SectionChoice::Unlikely,
        };
        let has_own_section =
            self.config.per_function_section || self.items.functions[id].group.is_some();
        let name = if has_own_section { self.symbol_name(id) } else { "".into() };
        function.choose_section(choice, &name);
    }

    /// An empty function with the symbol, group and section of `id`.
    pub(super) fn start_function(&self, id: FuncId) -> ModuleResult<Function> {
        let mut function = Function::new(self.items.definable(FuncOrDataId::Func(id))?);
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
        if let Some(recording) = &mut self.recording {
            return recording.define_function(&mut self.items, id, alignment, code, relocations);
        }
        function.code(code).align(alignment.max(self.config.isa.symbol_alignment()));

        // A relocation to an offset in this same function gets a local label there. RISC-V needs
        // this: the relocation for the low half of an address must name a label on the instruction
        // that computes the high half.
        let mut labels = IndexMap::new();
        for relocation in relocations {
            if self.replace_literal(item, relocation, &mut function)? {
                continue;
            }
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
        self.branch_protection.add_function(code);
        self.items.set_defined(item, offset, code.len())
    }
}

/// The relocations of compiled code, in the form that `define_function_bytes` takes.
pub(super) fn relocations_of(
    code: &CompiledCode,
    source: &ir::Function,
    id: FuncId,
) -> Result<Vec<ModuleReloc>, Problem> {
    let relocations = code.buffer.relocs().iter().map(|relocation| match &relocation.target {
        // A `%name` from CLIF text is not declared in any module, and `from_mach_reloc` would panic
        // on it.
        RelocationTarget::ExternalName(ExternalName::TestCase(name)) => {
            Err(Problem::UnknownReference(name.to_string()))
        }
        _ => Ok(ModuleReloc::from_mach_reloc(relocation, source, id)),
    });
    relocations.collect()
}
