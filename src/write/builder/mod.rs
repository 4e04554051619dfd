//! The public builder: [`Object`], and the functions, data items and raw sections that it takes.
//!
//! Take a comdat function `foo` that has one relocation and one probe. `Object::add_function` hands
//! it to the [`Builder`], where:
//!
//! 1. `function` asks the section manager for a place, and gets a new `.text.foo` in the group `foo`.
//! 2. `probes`, `staging` and `relocations` check the probe, the code and the relocation, and copy
//!    them to the end of the store. After a mistake, the store is cut back and nothing has changed.
//! 3. `staging` commits: the section and its group now exist, and the symbol `foo` is defined.
//!
//! The sections `.rela.text.foo` and `.pseudo_probe` follow from that when the file is written.
//! Unwind entries and distances between symbols may need later items, and also wait until then.

mod alignment;
mod assembler;
mod bounds;
mod contents;
mod counters;
mod data;
mod distances;
mod frames;
mod function;
mod internal;
mod mapping;
mod object;
mod probes;
mod relaxation;
mod relocations;
mod request;
mod section;
mod staging;
mod unwind;
mod xcoff;

pub use assembler::Assembler;
pub(crate) use contents::Contents;
pub use contents::{Reference, Relocation, SectionRef};
pub use counters::Counters;
pub use data::Data;
pub use frames::Unwind;
pub use function::Function;
pub(crate) use internal::Finisher;
use internal::InsertedPairs;
pub use object::Object;
pub use section::Section;

use crate::format::names;
use crate::format::probe::CfgHash;
use crate::format::probe::encode::TreeEncoder;
use crate::format::properties::{self, Property};
use crate::format::target::Target;
use crate::util::hash::Map;
use crate::write::defaults;
use crate::write::error::{Cause, Error};
use crate::write::index::SymbolIndex;
use crate::write::model::{Model, SymbolLists};
use crate::write::options::{DescriptorPlacement, Options};
use crate::write::sections::{Descriptor, SectionFlags, SectionManager};
use crate::write::symbols::{
    Binding, Definition, Entry, Place, Symbol, SymbolId, SymbolKind, SymbolTable, Visibility,
};
use crate::write::xcoff::support;
pub(crate) use bounds::check_alignment;
use bounds::fits_32_bits;
use staging::Stage;

/// What an [`Object`] holds. Each kind of item has the methods that add it in its own file.
#[derive(Debug)]
pub(super) struct Builder {
    pub target: Target,
    options: Options,
    pub symbols: SymbolTable,
    pub sections: SectionManager,
    lists: SymbolLists,
    mappings: mapping::Mappings,
    /// What `complete` has left to do.
    distances: Vec<distances::OpenDistance>,
    frames: Vec<frames::OpenFrame>,
    /// The word that holds the address of each personality function.
    personality_pointers: Map<SymbolIndex, SymbolId>,
    unit_hash: Option<u64>,
    // The remaining fields are scratch space, kept so that adding an item need not allocate.
    stage: Stage,
    encoder: TreeEncoder,
    counter_scratch: counters::Scratch,
    relaxation_scratch: relaxation::Scratch,
}

impl Builder {
    fn new(target: Target, options: Options) -> Self {
        let mut symbols = SymbolTable::new();
        let sections = SectionManager::new(&mut symbols);
        let (lists, mappings, stage, encoder, counter_scratch, relaxation_scratch) =
            Default::default();
        let (distances, frames, personality_pointers, unit_hash) = Default::default();
        Self {
            target,
            options,
            symbols,
            sections,
            lists,
            mappings,
            distances,
            frames,
            personality_pointers,
            unit_hash,
            stage,
            encoder,
            counter_scratch,
            relaxation_scratch,
        }
    }

    fn add_symbol(&mut self, symbol: Symbol, definition: Definition) -> Result<(), Error> {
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

    fn set_linkage(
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

    fn add_descriptor(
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

    fn add_properties(&mut self, properties: &[Property]) -> Result<(), Error> {
        let mut section = Section::new(names::GNU_PROPERTY);
        let note = properties::note(self.target, properties)
            .map_err(|property| section.blame(Cause::ForeignProperty { property }))?;
        if !note.is_empty() {
            section.flags(SectionFlags::ALLOC).align(self.target.pointer_size() as u64);
            if properties::is_marked_as_data(self.target) && self.options.mapping_symbols {
                let label =
                    self.symbols.add_distinct("$d").map_err(|cause| section.blame(cause))?;
                section.label(0, self.symbols.handle(label));
            }
            self.add_section(section.bytes(&note))?;
        }
        Ok(())
    }

    fn is_complete(&self) -> bool {
        self.frames.is_empty() && self.distances.is_empty()
    }

    /// Does what has to wait for all items. After an error the object cannot be written.
    fn complete(&mut self) -> Result<InsertedPairs, Error> {
        self.add_open_frames()?;
        self.fill_distances().map(InsertedPairs)
    }

    fn model(&self) -> Result<Model<'_>, Error> {
        let Self { target, options, symbols, sections, lists, .. } = self;
        sections.descriptors.check_none_missing(symbols)?;
        Ok(Model { target: *target, options, symbols, sections, lists })
    }
}
