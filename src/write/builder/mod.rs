//! The public builder: [`Object`], and the functions, data items and raw sections that it takes.

mod alignment;
mod contents;
mod counters;
mod data;
#[cfg(feature = "spec")]
mod finished;
mod function;
mod mapping;
mod probes;
mod relaxation;
mod relocations;
mod section;
mod staging;
#[cfg(feature = "gimli")]
mod unwind;
mod xcoff;

use std::io;

#[cfg(feature = "spec")]
pub(crate) use contents::Contents;
pub use contents::{Reference, Relocation, SectionRef};
pub use counters::Counters;
pub use data::Data;
pub use function::Function;
pub use section::Section;

use crate::format::probe::CfgHash;
use crate::format::probe::encode::TreeEncoder;
use crate::format::target::Target;
use crate::write::defaults;
use crate::write::error::{Cause, Error};
use crate::write::index::SymbolIndex;
use crate::write::model::{Model, SymbolLists};
use crate::write::options::{DescriptorPlacement, Options};
use crate::write::output::Output;
use crate::write::sections::{Descriptor, SectionManager};
use crate::write::symbols::{
    Binding, Definition, Entry, Place, Symbol, SymbolId, SymbolKind, SymbolTable, Visibility,
};
use crate::write::xcoff::support;
pub(crate) use staging::check_alignment;
use staging::{Stage, fits_32_bits};

/// A relocatable object under construction. It is ELF, or XCOFF if the target is AIX.
///
/// Get handles from [`symbol`](Self::symbol), add [`Function`]s, [`Data`] and raw [`Section`]s,
/// then [`write`](Self::write) it. Sections appear in the order they are first needed, as in
/// LLVM's output, and the same calls always give the same bytes.
#[derive(Debug)]
pub struct Object {
    target: Target,
    options: Options,
    pub(super) symbols: SymbolTable,
    pub(super) sections: SectionManager,
    lists: SymbolLists,
    mappings: mapping::Mappings,
    #[cfg(feature = "any-cranelift")]
    pub(crate) fallback_frames: super::dwarf::fallback::FallbackFrames,
    /// The whole file, if a spec has made it by other means.
    #[cfg(feature = "spec")]
    finished: Option<Vec<u8>>,
    // The remaining fields are scratch space, kept so that adding an item need not allocate.
    stage: Stage,
    encoder: TreeEncoder,
    counter_scratch: counters::Scratch,
    relaxation_scratch: relaxation::Scratch,
}

impl Object {
    /// An empty object with the default [`Options`].
    pub fn new(target: Target) -> Self {
        Self::with_options(target, Options::default())
    }

    /// An empty object.
    pub fn with_options(target: Target, options: Options) -> Self {
        let mut symbols = SymbolTable::new();
        let sections = SectionManager::new(&mut symbols);
        let (lists, mappings, stage, encoder, counter_scratch, relaxation_scratch) =
            Default::default();
        Self {
            target,
            options,
            symbols,
            sections,
            lists,
            mappings,
            #[cfg(feature = "any-cranelift")]
            fallback_frames: Default::default(),
            #[cfg(feature = "spec")]
            finished: None,
            stage,
            encoder,
            counter_scratch,
            relaxation_scratch,
        }
    }

    /// The target it is for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// Returns the handle of `name`, which is the same on every call.
    ///
    /// Each call looks the name up, so keep the handle if you will refer to it often. A name that
    /// ends up neither defined nor referred to is not written.
    ///
    /// ```
    /// use probelf::{Object, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let puts = object.symbol("puts")?;
    /// assert_eq!(object.symbol("puts")?, puts);
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the name contains a NUL.
    #[inline]
    pub fn symbol(&mut self, name: &str) -> Result<SymbolId, Error> {
        let index = self.symbols.intern(name).map_err(|cause| Error::new("symbol", name, cause))?;
        Ok(self.symbols.handle(index))
    }

    /// Returns a new handle that differs from every other, even from those with the same name. Use
    /// it for local symbols, whose names may repeat.
    ///
    /// ```
    /// use probelf::{Function, Object, Target};
    ///
    /// // AArch64 marks each run of data among code with a local symbol called `$d`.
    /// let mut object = Object::new(Target::AARCH64);
    /// for name in ["foo", "bar"] {
    ///     let mut function = Function::new(object.symbol(name)?);
    ///     function.code(&0xd65f_03c0_u32.to_le_bytes()).code(&[1, 2, 3, 4]);
    ///     function.label(4, object.distinct_symbol("$d")?);
    ///     object.add_function(&function)?;
    /// }
    /// assert_ne!(object.distinct_symbol("$d")?, object.symbol("$d")?);
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the name contains a NUL.
    pub fn distinct_symbol(&mut self, name: &str) -> Result<SymbolId, Error> {
        let index =
            self.symbols.add_distinct(name).map_err(|cause| Error::new("symbol", name, cause))?;
        Ok(self.symbols.handle(index))
    }

    /// Adds an undefined, absolute or common symbol, or an alias.
    ///
    /// ```
    /// use probelf::{Binding, Definition, Object, Symbol, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let hook = Symbol::new(object.symbol("hook")?).binding(Binding::Weak);
    /// object.add_symbol(hook, Definition::Undefined)?;
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the symbol is defined already, or its attributes do not suit the definition.
    pub fn add_symbol(
        &mut self,
        symbol: impl Into<Symbol>,
        definition: Definition,
    ) -> Result<(), Error> {
        let symbol = symbol.into();
        let index = self.symbols.resolve(symbol.id).map_err(Error::in_object)?;
        self.symbols[index] = self
            .defined_entry(index, symbol, definition)
            .map_err(|cause| Error::new("symbol", self.symbols.name(index), cause))?;
        if symbol.kind == Some(SymbolKind::NoType) {
            self.lists.untyped.insert(index);
        }
        Ok(())
    }

    /// Checks a call to `add_symbol`, and returns the table entry that the symbol should get.
    fn defined_entry(
        &self,
        index: SymbolIndex,
        symbol: Symbol,
        definition: Definition,
    ) -> Result<Entry, Cause> {
        self.check_undefined(index)?;
        // The name may already be a group's signature or a source function, and must stay so.
        let Entry { group, descriptor, .. } = self.symbols[index];
        let mut entry = Entry::UNCLAIMED;
        match definition {
            Definition::Undefined => entry.place = Place::Undefined,
            Definition::Absolute(value) => {
                let narrow = !self.target.is_64() && fits_32_bits(value as i64);
                entry.value = if narrow { u64::from(value as u32) } else { value };
                entry.place = Place::Absolute;
            }
            Definition::Common { align } => {
                (entry.place, entry.kind) = (Place::Common, defaults::sectionless_kind(true));
                entry.value = check_alignment(align)?;
            }
            Definition::Alias(original) => {
                let original = self.symbols.resolve(original)?;
                entry = self.symbols[self.symbols.written(original)];
                if !matches!(entry.place, Place::InSection | Place::Absolute) {
                    return Err(Cause::UndefinedSymbol { name: self.symbols.owned_name(original) });
                }
            }
        }
        entry.kind = symbol.kind.unwrap_or(entry.kind);
        let default_binding =
            if entry.kind == SymbolKind::File { Binding::Local } else { entry.binding };
        entry.binding = symbol.binding.unwrap_or(default_binding);
        entry.size = symbol.size.unwrap_or(entry.size);
        match (entry.binding, entry.place) {
            (Binding::Local, Place::Undefined) => {
                return Err(Cause::MustNotBeLocal { what: "an undefined symbol" });
            }
            (Binding::Local, Place::Common) => {
                return Err(Cause::MustNotBeLocal { what: "a common symbol" });
            }
            _ => {}
        }
        if self.target.is_xcoff() {
            support::check_symbol(entry.kind, symbol.other, entry.place == Place::Absolute)?;
        }
        self.check_fits("value", entry.value)?;
        self.check_fits("size", entry.size)?;
        Ok(Entry { group, descriptor, other: symbol.other, ..entry })
    }

    /// Changes the binding and visibility of a symbol that is already defined. This is for a front
    /// end that learns only after a definition that it is exported.
    ///
    /// ```
    /// use probelf::{Binding, Function, Object, Symbol, Target, Visibility};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let helper = object.symbol("helper")?;
    /// let mut function = Function::new(Symbol::new(helper).binding(Binding::Local));
    /// object.add_function(function.code(&[0xc3]))?;
    /// object.set_linkage(helper, Binding::Global, Visibility::Hidden)?;
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the symbol is not defined in this object.
    pub fn set_linkage(
        &mut self,
        symbol: SymbolId,
        binding: Binding,
        visibility: Visibility,
    ) -> Result<(), Error> {
        let index = self.symbols.resolve(symbol).map_err(Error::in_object)?;
        let index = self.symbols.written(index);
        let entry = &mut self.symbols[index];
        if !matches!(entry.place, Place::InSection | Place::Absolute) {
            let name = self.symbols.owned_name(index);
            return Err(Error::in_object(Cause::UndefinedSymbol { name }));
        }
        entry.binding = binding;
        entry.other = Symbol::new(symbol).other(entry.other).visibility(visibility).other;
        Ok(())
    }

    /// Adds the descriptor of a source function, which gives profilers its name and checksum.
    ///
    /// [`Function::cfg_hash`] adds a descriptor too, so you need this only for a function that
    /// exists only as inlined copies. Adding the same descriptor again does nothing.
    ///
    /// ```
    /// use probelf::{CfgHash, Object, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// object.add_descriptor("inlined", CfgHash(7))?;
    /// object.add_descriptor("inlined", CfgHash(7))?;
    /// assert!(object.add_descriptor("inlined", CfgHash(8)).is_err());
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the function has a descriptor with another hash.
    pub fn add_descriptor(&mut self, name: &str, hash: CfgHash) -> Result<(), Error> {
        self.add_descriptor_in(name, hash, self.options.descriptor_placement)
    }

    /// Like `add_descriptor`, but overrides the placement that the options give.
    pub(crate) fn add_descriptor_in(
        &mut self,
        name: &str,
        hash: CfgHash,
        placement: DescriptorPlacement,
    ) -> Result<(), Error> {
        let blame = |cause| Error::new("descriptor", name, cause);
        if name.is_empty() {
            return Err(blame(Cause::EmptyName));
        } else if self.target.is_xcoff() {
            return support::refuse("pseudo probes or their descriptors").map_err(blame);
        }
        let name = self.symbols.intern(name).map_err(blame)?;
        let sections_before = self.sections.len();
        let SectionManager { descriptors, store, .. } = &mut self.sections;
        let descriptor = Descriptor { hash, name, placement, explicit: true };
        descriptors.check(&descriptor, &self.symbols).map_err(blame)?;
        descriptors.add(descriptor, sections_before, &mut self.symbols);
        descriptors.hash_full_batch(&self.symbols, self.target.byte_order(), &mut store.probes);
        Ok(())
    }

    /// Gives the object a `.llvm_addrsig` section, which tells a linker's `--icf=safe` that the
    /// addresses of these symbols matter and that no others do.
    ///
    /// An empty list is not the same as no list: it declares that no address matters.
    ///
    /// ```
    /// use probelf::{Function, Object, Reference, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let callback = object.symbol("callback")?;
    /// object.add_function(Function::new(callback).code(&[0xc3]))?;
    /// // The program compares pointers to `callback`, so it must keep an address of its own.
    /// object.set_address_significant([Reference::Symbol(callback)])?;
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a handle is from another object.
    pub fn set_address_significant(
        &mut self,
        symbols: impl IntoIterator<Item = Reference>,
    ) -> Result<(), Error> {
        let referents = symbols.into_iter().map(|reference| self.referent(reference));
        let referents = referents.collect::<Result<_, _>>().map_err(Error::in_object)?;
        self.lists.address_significant = Some(referents);
        Ok(())
    }

    /// Writes a section's symbol even if nothing refers to it, as some assemblers do.
    #[cfg(feature = "spec")]
    pub(crate) fn keep_section_symbol(&mut self, section: SectionRef) -> Result<(), Error> {
        let referent = self.referent(section.into()).map_err(Error::in_object)?;
        self.lists.kept.push(referent);
        Ok(())
    }

    /// Streams the object to `writer`. The output is buffered here, so there is no need to wrap a
    /// file in a `BufWriter`.
    ///
    /// ```
    /// use probelf::{Object, Target};
    ///
    /// let object = Object::new(Target::X86_64);
    /// let mut file = Vec::new();
    /// object.write(&mut file)?;
    /// assert_eq!(file, object.to_bytes()?);
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If writing fails, or if a section or descriptor that the object needs was never added. The
    /// latter is found before any byte is written.
    pub fn write(&self, writer: impl io::Write) -> Result<(), Error> {
        #[cfg(feature = "spec")]
        if let Some(bytes) = self.finished_bytes()? {
            let mut writer = writer;
            return Ok(writer.write_all(bytes).and_then(|()| writer.flush())?);
        }
        #[cfg(feature = "any-cranelift")]
        if let Some(copy) = self.with_fallback_frames()? {
            return copy.write(writer);
        }
        Ok(self.layout()?.stream(writer)?)
    }

    /// The object's bytes.
    ///
    /// # Errors
    ///
    /// If a section or descriptor that the object needs was never added.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        #[cfg(feature = "spec")]
        if let Some(bytes) = self.finished_bytes()? {
            return Ok(bytes.to_vec());
        }
        #[cfg(feature = "any-cranelift")]
        if let Some(copy) = self.with_fallback_frames()? {
            return copy.into_bytes();
        }
        Ok(self.layout()?.into_bytes(None)?)
    }

    /// Gives the same bytes as [`to_bytes`](Self::to_bytes), but is faster, because it can usually
    /// build the file in the memory that already holds the code and data.
    ///
    /// ```
    /// use probelf::{Function, Object, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let mut function = Function::new(object.symbol("foo")?);
    /// object.add_function(function.code(&[0xc3]))?;
    /// assert!(object.into_bytes()?.starts_with(b"\x7fELF"));
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a section or descriptor that the object needs was never added.
    pub fn into_bytes(mut self) -> Result<Vec<u8>, Error> {
        #[cfg(feature = "spec")]
        if self.finished_bytes()?.is_some() {
            return Ok(self.finished.unwrap_or_default());
        }
        #[cfg(feature = "any-cranelift")]
        self.add_fallback_frames()?;
        if self.target.is_xcoff() {
            return self.to_bytes();
        }
        match self.sections.take_ordered_contents() {
            Some(contents) => Ok(self.layout()?.into_bytes(Some(contents))?),
            None => self.to_bytes(),
        }
    }

    /// Runs the checks that need the whole object, and fixes the layout of the file.
    pub(crate) fn layout(&self) -> Result<Output<'_>, Error> {
        Output::new(self.model()?)
    }

    fn model(&self) -> Result<Model<'_>, Error> {
        let Self { target, options, symbols, sections, lists, .. } = self;
        sections.descriptors.check_none_missing(symbols)?;
        Ok(Model { target: *target, options, symbols, sections, lists })
    }
}
