//! The one place that knows what the inner module is, and so what it can do.
//!
//! probelf's module has probes, counters, comdat groups and sections for hot code, and the wrapper
//! works hand in hand with it. Any other module is used through the `Module` trait alone. The stages
//! read the module through a [`Host`], and change it through the functions below that.

use std::any::Any;

use super::Callback;
use super::body::{Code, Output, Prepared, put_function, take_function};
use super::prelude::*;
use super::settings::{Settings, Wishes};
use crate::profile::{Profile, StaleProfile};
use cranelift::counts::Counts;
use cranelift::error::{backend, catching};
use cranelift::flags::{self, EARLY_OPTIMIZATION, LAST_OPTIMIZATION, LOWERING_ONLY};
use cranelift::functions::{Heat, relocations_of};
use cranelift::locations::Locations;
use cranelift::marks::Marks;
use cranelift::object_module::ObjectModule;
use cranelift::probes::ProbeSites;
use cranelift::sources::{Numbered, Sources};
use cranelift::wrapping::{Answer, question};
use differences::alignment;

pub(super) struct Host<'a> {
    pub declarations: &'a ModuleDeclarations,
    /// The name by which the profile knows this unit's local functions.
    pub unit_name: &'a str,
    /// Whether the module is given machine code, rather than a function to compile.
    pub takes_code: bool,
    pub isa: &'a dyn TargetIsa,
    /// `isa`, for a round of optimization that another will follow.
    pub early_isa: OwnedTargetIsa,
    /// `isa`, for the last round that the wrapper runs.
    pub late_isa: OwnedTargetIsa,
    /// `isa`, for compiling what the passes have made, which has just been verified.
    final_isa: OwnedTargetIsa,
    /// Whether the front end gets to see each compiled function.
    shows_code: bool,
    own: Option<&'a ObjectModule>,
}

impl<'a> Host<'a> {
    pub fn of(
        module: &'a (impl Module + 'static),
        settings: &'a Settings,
        wishes: &Wishes,
    ) -> ModuleResult<Self> {
        let (own, isa) = (own(module), module.isa());
        let takes_code = own.is_some() || settings.define_as_bytes;
        // A module that generates the code will optimize once more.
        let (late, last) = if takes_code {
            (LAST_OPTIMIZATION, LOWERING_ONLY)
        } else {
            (EARLY_OPTIMIZATION, LAST_OPTIMIZATION)
        };
        Ok(Self {
            declarations: module.declarations(),
            unit_name: own.map_or(&settings.unit_name, |own| own.config.unit_name()),
            takes_code,
            isa,
            early_isa: flags::changed(isa, EARLY_OPTIMIZATION)?,
            late_isa: flags::changed(isa, late)?,
            final_isa: flags::changed(isa, last)?,
            shows_code: wishes.sees_code,
            own,
        })
    }

    /// Whether the module makes probes or counters of a function's marks.
    pub fn reads_marks(&self) -> bool {
        self.own.is_some_and(|own| own.config.is_profiled())
    }

    pub fn keeps_inline_stacks(&self) -> bool {
        self.own.is_some_and(|own| own.locations.is_some())
    }

    /// Whether code can refer to a function's body by a local name.
    pub fn has_body_labels(&self) -> bool {
        self.own.is_some()
    }

    pub fn is_in_group(&self, item: FuncOrDataId) -> bool {
        self.own.is_some_and(|own| own.items.get(item).is_ok_and(|it| it.group.is_some()))
    }

    /// Whether only code in the item's own group may refer to it. If the linker drops the group,
    /// nothing takes the place of a local symbol in it.
    pub fn is_private_to_group(&self, item: FuncOrDataId) -> bool {
        self.is_in_group(item)
            && self.own.is_some_and(|own| own.items.linkage(item) == Linkage::Local)
    }

    /// Takes the marks out of a function that the front end has built, or else numbers it.
    pub fn number(&self, id: FuncId, function: &mut ir::Function) -> ModuleResult<Numbered> {
        let Some(own) = self.own else { return Ok(Sources::default().take_marks(id, function)) };
        let numbered = own.sources.take_marks(id, function);
        own.sources.check_symbols(id, function, &numbered.marks, &own.items)?;
        Ok(numbered)
    }

    pub fn counts<'b>(
        &self,
        Prepared { id, numbered, .. }: &'b Prepared,
        profile: &'b Profile,
    ) -> Result<Option<Counts<'b>>, StaleProfile> {
        let Self { declarations, unit_name, .. } = self;
        let mut counts =
            Counts::of_declared(declarations, unit_name, *id, &numbered.numbering, profile)?;
        let source = self.own.and_then(|own| own.sources.get(*id)).filter(|_| numbered.was_marked);
        if let Some((counts, source)) = counts.as_mut().zip(source) {
            counts.set_counted_blocks(&source.blocks);
        }
        Ok(counts)
    }

    /// Adds the code that counts blocks, if the module has counters.
    pub fn instrument(&self, function: &mut ir::Function, marks: &Marks) -> ModuleResult<()> {
        self.own.map_or(Ok(()), |own| own.instrument(function, marks))
    }

    /// Compiles a function as the module would without the wrapper.
    pub fn compile_plainly(&self, context: &mut Context, of: &Prepared) -> ModuleResult<Code> {
        put_function(context, of.original.clone(), of.wants_disassembly);
        let control_plane = &mut ControlPlane::default();
        let found = match self.own {
            Some(own) => own.with_locations(context, self.shows_code, |context| {
                own.generate_code(context, control_plane, &of.numbered.marks)
            })?,
            None => context.compile(self.isa, control_plane).map(|_| Default::default())?,
        };
        Ok(take_code(context, of, found))
    }

    /// Compiles what the passes have made of a function, to the code that it will have in the module.
    pub fn compile_optimized(
        &self,
        context: &mut Context,
        of: &Prepared,
        function: ir::Function,
        marks: &Marks,
        wants_listing: bool,
    ) -> ModuleResult<Code> {
        put_function(context, function, of.wants_disassembly || wants_listing);
        context.verify_if(self.isa)?;
        let control_plane = &mut ControlPlane::default();
        let found = match self.own {
            Some(own) => own.with_locations(context, self.shows_code, |context| {
                own.lower(context, control_plane, marks)
            })?,
            None => context.compile(&*self.final_isa, control_plane).map(|_| Default::default())?,
        };
        Ok(take_code(context, of, found))
    }
}

fn take_code(
    context: &mut Context,
    of: &Prepared,
    (probes, locations): (ProbeSites, Locations),
) -> Code {
    let hash = of.numbered.numbering.cfg_hash();
    let machine_code = context.take_compiled_code().expect("it was just compiled");
    Code { hash, function: take_function(context), machine_code, probes, locations }
}

/// The module, if it is probelf's.
fn own(module: &dyn Any) -> Option<&ObjectModule> {
    module.downcast_ref().or_else(|| module.downcast_ref::<Box<_>>().map(Box::as_ref))
}

fn own_mut(module: &mut dyn Any) -> Option<&mut ObjectModule> {
    if module.is::<ObjectModule>() {
        module.downcast_mut()
    } else {
        module.downcast_mut::<Box<_>>().map(Box::as_mut)
    }
}

/// While it is wrapped, probelf's module refuses bodies that would go round the wrapper.
pub(super) fn set_wrapped(module: &mut dyn Any, is_wrapped: bool) {
    if let Some(own) = own_mut(module) {
        own.is_wrapped = is_wrapped;
    }
}

/// Tells probelf's module of a function's numbering, which it needs for the function's counters
/// and to describe inlined copies.
pub(super) fn remember_numbering(module: &mut dyn Any, function: &Prepared) -> ModuleResult<()> {
    match own_mut(module) {
        Some(own) if own.config.counters || function.warm().is_some() => {
            own.remember(function.id, &function.numbered)
        }
        _ => Ok(()),
    }
}

/// Hands a function to the module, and then to `defined`.
pub(super) fn define<M: Module + 'static>(
    module: &mut M,
    context: &mut Context,
    id: FuncId,
    output: Output,
    heat: Heat,
    defined: Callback<M>,
) -> ModuleResult<()> {
    match output {
        Output::Body { function, wants_disassembly } => {
            put_function(context, function, wants_disassembly);
            catching(|| module.define_function(id, context))?;
            // Only a module that puts off compiling, as this wrapper does, leaves no code.
            context.compiled_code().map_or(Ok(()), |code| defined(module, id, &context.func, code))
        }
        Output::Code(Code { hash, function, machine_code: code, probes, locations }) => {
            if let Some(own) = own_mut(module) {
                let compiled = own.extract(id, hash, &function, &code, probes, locations)?;
                own.add_compiled(id, compiled, heat)?;
            } else {
                let name = module.declarations().get_function_decl(id).linkage_name(id);
                let relocations = relocations_of(&code, &function, id);
                let relocations = relocations.map_err(|it| it.in_item("function", &name))?;
                module.define_function_bytes(
                    id,
                    alignment(&code),
                    code.code_buffer(),
                    &relocations,
                )?;
            }
            defined(module, id, &function, &code)
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the optimizer cannot reach probelf's module behind a trait object or another wrapper, and would get its {0} wrong; put the `OptimizingModule` directly around the `ObjectModule`"
)]
struct OutOfReach(&'static str);

/// Fails if `module` only passes its work on to probelf's, which needs more than that.
pub(super) fn check_in_reach(module: &mut (impl Module + 'static)) -> ModuleResult<()> {
    if own(module).is_some() {
        return Ok(());
    }
    let declared = module.declarations();
    let functions = declared.get_functions().map(|(_, it)| &it.name);
    let name =
        functions.chain(declared.get_data_objects().map(|(_, it)| &it.name)).find_map(Clone::clone);
    // Nothing outside can refer to a module that has no names.
    let Some(name) = name else { return Ok(()) };
    match module.declare_function(&name, Linkage::Import, &question()) {
        Err(ModuleError::Backend(error)) => match error.downcast_ref() {
            Some(&Answer { needs_access_for: Some(what) }) => Err(backend(OutOfReach(what))),
            _ => Ok(()),
        },
        _ => Ok(()),
    }
}
