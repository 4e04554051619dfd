//! [`ObjectModule`]: implements Cranelift's `Module`, names functions, and finishes the object.

use std::borrow::Cow;
use std::collections::HashMap;

use super::branch_protection::BranchProtection;
use super::builder::ObjectBuilder;
use super::error::{Problem, backend};
use super::file_format::FileFormat;
use super::inlined::Inlined;
use super::items::{Item, Items};
use super::locations::Locations;
use super::marks;
use super::numbering::Numbering;
use super::other_formats::Recording;
use super::prelude::*;
use super::product::ObjectProduct;
use super::profile_names::{self, LocalNames};
use super::sources::{Numbered, Sources};
use super::unwind::UnwindTable;
use crate::write::{DataKind, Definition, Group, Object, Symbol, SymbolId, SymbolKind};

/// What data must have in common to share a section. `None` for a `used` item, which shares with no
/// other, since the linker would then keep that too.
type Sort = Option<(DataKind, Option<Group>)>;

type LastStep = Box<dyn FnOnce(&mut ObjectProduct) -> ModuleResult<()> + Send + Sync>;

/// A Cranelift [`Module`] that writes a relocatable object: ELF with pseudo probes, Mach-O or COFF.
pub struct ObjectModule {
    pub(super) config: ObjectBuilder,
    /// Each definition goes in at once. For other formats than ELF it only hands out symbols.
    pub(super) object: Object,
    /// For other formats than ELF, what the front end has done so far.
    pub(super) recording: Option<Recording>,
    pub(super) items: Items,
    pub(super) sources: Sources,
    /// The sort and the symbol of the latest item in each custom section.
    pub(super) custom_sections: HashMap<String, (Sort, SymbolId)>,
    pub(super) unwind: UnwindTable,
    pub(super) branch_protection: BranchProtection,
    /// `None` unless the front end wants inline stacks or source lines.
    pub(super) locations: Option<SecondaryMap<FuncId, Locations>>,
    /// Adds source lines to the product, if the front end has asked for them.
    pub(super) last_step: Option<LastStep>,
    /// Whether an `OptimizingModule` holds this module, and is collecting its functions.
    pub(super) is_wrapped: bool,
}

impl ObjectModule {
    /// An empty module.
    pub fn new(builder: ObjectBuilder) -> Self {
        let mut options = builder.options.clone();
        options.unit_name = Some(builder.unit_name().to_owned());
        Self {
            object: Object::with_options(builder.target, options),
            recording: (builder.format != FileFormat::Elf).then(Recording::default),
            unwind: UnwindTable::new(&*builder.isa),
            branch_protection: BranchProtection::new(&*builder.isa),
            config: builder,
            items: Items::default(),
            sources: Sources::default(),
            custom_sections: HashMap::new(),
            locations: None,
            last_step: None,
            is_wrapped: false,
        }
    }

    /// The kind of object file that the module writes.
    pub fn format(&self) -> FileFormat {
        self.config.format
    }

    /// Puts a function, with its probes and exception table, in the COMDAT group `signature`, which
    /// is usually the function's own name. A link keeps one of the groups that share a signature.
    /// On COFF the function becomes a comdat, and on Mach-O a weak definition.
    ///
    /// ```
    /// use probelf::cranelift::module::{Linkage, Module};
    /// # use probelf::cranelift::codegen::{isa, settings};
    /// # use probelf::cranelift::{ObjectBuilder, ObjectModule, module::default_libcall_names};
    /// # let flags = settings::Flags::new(settings::builder());
    /// # let isa = isa::lookup_by_name("x86_64-unknown-linux-gnu")?.finish(flags)?;
    /// # let builder = ObjectBuilder::new(isa, "a.c", default_libcall_names())?;
    /// # let mut module = ObjectModule::new(builder);
    ///
    /// let id = module.declare_function("shared", Linkage::Export, &module.make_signature())?;
    /// module.set_function_comdat(id, "shared")?;
    /// module.define_function_bytes(id, 1, &[0xc3], &[])?;
    ///
    /// let dump = probelf::groups::Dump::of_binary("a.o".as_ref(), &module.finish().emit()?)?;
    /// assert!(dump.to_string().contains("[shared]"));
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the function is defined already, or is local and the signature is its name.
    pub fn set_function_comdat(&mut self, function: FuncId, signature: &str) -> ModuleResult<()> {
        self.items.set_comdat(FuncOrDataId::Func(function), signature, &mut self.object)
    }

    /// Like [`set_function_comdat`](Self::set_function_comdat), for a data object.
    ///
    /// # Errors
    ///
    /// If the data is defined already, or is local and the signature is its name.
    pub fn set_data_comdat(&mut self, data: DataId, signature: &str) -> ModuleResult<()> {
        self.items.set_comdat(FuncOrDataId::Data(data), signature, &mut self.object)
    }

    /// Writes a numbering into the body of the function `id`, so that it survives inlining.
    ///
    /// Call this on callers and callees before inlining them yourself, or to use a
    /// [custom](Numbering::custom) numbering. Otherwise defining the function numbers it. A local
    /// function that is inlined at every call need not be defined. Without probes, counters,
    /// source lines or inline stacks, the body stays as it is.
    ///
    /// # Errors
    ///
    /// If the numbering is not one of this body, or the function was given another before.
    pub fn set_numbering(
        &mut self,
        id: FuncId,
        function: &mut ir::Function,
        numbering: &Numbering,
    ) -> ModuleResult<()> {
        self.items.function(id)?;
        let source = numbering.check(function).and_then(|()| self.sources.number(id, numbering));
        let source = source.map_err(|problem| self.items.blame(FuncOrDataId::Func(id), problem))?;
        source.set_marked(function);
        if self.config.is_profiled() {
            marks::write(function, id, numbering);
        }
        // The table tells `inline_call` to record origins.
        if self.locations.is_some() {
            Inlined::of(function).unwrap_or_default().store(function);
        }
        Ok(())
    }

    /// Records the numbering of a function that was numbered only when it was defined.
    pub(super) fn remember(&mut self, id: FuncId, numbered: &Numbered) -> ModuleResult<()> {
        if !numbered.was_marked {
            let source = self.sources.number(id, &numbered.numbering);
            source.map_err(|problem| self.items.blame(FuncOrDataId::Func(id), problem))?;
        }
        Ok(())
    }

    /// Ends the module. This cannot fail: a problem with the module as a whole, such as a function
    /// that was never defined, is reported when the product is written.
    ///
    /// ```
    /// use probelf::cranelift::module::{Linkage, Module};
    /// # use probelf::cranelift::codegen::{isa, settings};
    /// # use probelf::cranelift::{ObjectBuilder, ObjectModule, module::default_libcall_names};
    /// # let flags = settings::Flags::new(settings::builder());
    /// # let isa = isa::lookup_by_name("x86_64-unknown-linux-gnu")?.finish(flags)?;
    /// # let builder = ObjectBuilder::new(isa, "a.c", default_libcall_names())?;
    ///
    /// let mut module = ObjectModule::new(builder);
    /// let id = module.declare_function("nothing", Linkage::Export, &module.make_signature())?;
    /// module.define_function_bytes(id, 1, &[0xc3], &[])?;
    /// assert!(module.finish().emit()?.starts_with(b"\x7fELF"));
    /// # anyhow::Ok(())
    /// ```
    pub fn finish(mut self) -> ObjectProduct {
        let outcome = if self.recording.is_some() {
            self.items.check_defined()
        } else {
            self.finish_object()
        };
        let Self { config, object, items, unwind, recording, locations, last_step, .. } = self;
        let debug_sections = Vec::new();
        let mut product = ObjectProduct {
            config,
            object,
            items,
            outcome,
            unwind,
            debug_sections,
            locations,
            recording,
        };
        if let Some(step) = last_step.filter(|_| product.outcome.is_ok()) {
            product.outcome = step(&mut product);
        }
        product
    }

    fn finish_object(&mut self) -> ModuleResult<()> {
        let file = self.object.distinct_symbol(&self.config.name).map_err(backend)?;
        let file = Symbol::new(file).kind(SymbolKind::File);
        self.object.add_symbol(file, Definition::Absolute(0)).map_err(backend)?;
        self.items.finish(&mut self.object)?;
        self.finish_counters()?;
        self.object.add_properties(&self.branch_protection.properties()).map_err(backend)?;
        self.unwind.prepare_for_elf(&self.items, &mut self.object)
    }

    fn record_declaration(&mut self, item: FuncOrDataId) {
        if let Some(recording) = &mut self.recording {
            recording.declare(item);
        }
    }

    /// What relocations call a function.
    pub(super) fn symbol_name(&self, id: FuncId) -> Cow<'_, str> {
        let declaration = self.items.declarations.get_function_decl(id);
        match declaration.name {
            None if !self.config.is_profiled() => declaration.linkage_name(id),
            _ if self.config.local_names == LocalNames::Unique => self.source_name(id),
            _ => self.name_of(id, LocalNames::Plain),
        }
    }

    /// What a function's probes call it.
    pub(super) fn source_name(&self, id: FuncId) -> Cow<'_, str> {
        let is_local = self.items.is_local(id);
        self.name_of(id, if is_local { self.config.local_names } else { LocalNames::Plain })
    }

    pub(super) fn name_of(&self, id: FuncId, naming: LocalNames) -> Cow<'_, str> {
        profile_names::of_function(&self.items.declarations, id, self.config.unit_name(), naming)
    }

    /// Updates a function's symbol after a declaration, since with `unique_local_names` its name
    /// depends on its linkage. `plain` is the symbol of the name as declared. See `items` for why a
    /// function may end up with both names.
    fn rename(&mut self, id: FuncId, plain: SymbolId) -> ModuleResult<()> {
        let name = self.symbol_name(id).into_owned();
        let symbol = self.object.symbol(&name).map_err(backend)?;
        let is_local = self.items.linkage(FuncOrDataId::Func(id)) == Linkage::Local;
        let item = &mut self.items.functions[id];
        if item.symbol != symbol {
            let former = std::mem::replace(&mut item.symbol, symbol);
            item.other_name = item.referenced.then_some(former);
        } else if symbol != plain && !is_local {
            // It was defined as local and then exported, so the plain name must be an alias.
            item.other_name = Some(plain);
        }
        Ok(())
    }
}

impl Module for ObjectModule {
    fn isa(&self) -> &dyn TargetIsa {
        &*self.config.isa
    }

    fn declarations(&self) -> &ModuleDeclarations {
        &self.items.declarations
    }

    fn declare_function(
        &mut self,
        name: &str,
        linkage: Linkage,
        signature: &ir::Signature,
    ) -> ModuleResult<FuncId> {
        self.answer(signature)?;
        // Symbols are written in the order of their first mention, and of two at one address,
        // llvm-symbolizer shows the later.
        if linkage == Linkage::Local && self.config.probes && !name.contains('\0') {
            let suffix = self.config.local_names.suffix(self.config.unit_name());
            self.object.symbol(&format!("{name}{suffix}")).map_err(backend)?;
        }
        let symbol = self.object.symbol(name).map_err(backend)?;
        let (id, _) = self.items.declarations.declare_function(name, linkage, signature)?;
        if !self.items.functions.is_valid(id) {
            self.items.functions.push(Item::new(symbol));
            self.record_declaration(FuncOrDataId::Func(id));
        }
        if self.config.local_names == LocalNames::Unique {
            self.rename(id, symbol)?;
        }
        Ok(id)
    }

    fn declare_anonymous_function(&mut self, signature: &ir::Signature) -> ModuleResult<FuncId> {
        let id = self.items.declarations.declare_anonymous_function(signature)?;
        let name = self.symbol_name(id).into_owned();
        let symbol = self.object.distinct_symbol(&name).map_err(backend)?;
        self.record_declaration(FuncOrDataId::Func(id));
        Ok(self.items.functions.push(Item::new(symbol)))
    }

    fn declare_data(
        &mut self,
        name: &str,
        linkage: Linkage,
        writable: bool,
        tls: bool,
    ) -> ModuleResult<DataId> {
        let symbol = self.object.symbol(name).map_err(backend)?;
        // Cranelift would panic on merging a thread-local declaration with an ordinary one.
        if let Some(earlier @ FuncOrDataId::Data(id)) = self.get_name(name)
            && self.items.declarations.get_data_decl(id).tls != tls
        {
            return Err(self.items.blame(earlier, Problem::ThreadLocalMismatch));
        }
        let (id, _) = self.items.declarations.declare_data(name, linkage, writable, tls)?;
        if !self.items.data.is_valid(id) {
            self.items.data.push(Item::new(symbol));
            self.record_declaration(FuncOrDataId::Data(id));
        }
        Ok(id)
    }

    fn declare_anonymous_data(&mut self, writable: bool, tls: bool) -> ModuleResult<DataId> {
        let id = self.items.declarations.declare_anonymous_data(writable, tls)?;
        let name = self.items.name(FuncOrDataId::Data(id));
        let symbol = self.object.distinct_symbol(&name).map_err(backend)?;
        self.record_declaration(FuncOrDataId::Data(id));
        Ok(self.items.data.push(Item::new(symbol)))
    }

    fn define_function_with_control_plane(
        &mut self,
        id: FuncId,
        context: &mut Context,
        control_plane: &mut ControlPlane,
    ) -> ModuleResult<()> {
        self.compile_function(id, context, control_plane)
    }

    fn define_function_bytes(
        &mut self,
        id: FuncId,
        alignment: u64,
        bytes: &[u8],
        relocations: &[ModuleReloc],
    ) -> ModuleResult<()> {
        let function = self.start_function(id)?;
        self.add_function(id, function, alignment, bytes, relocations)
    }

    fn define_data(&mut self, id: DataId, description: &DataDescription) -> ModuleResult<()> {
        self.add_data(id, description)
    }
}
