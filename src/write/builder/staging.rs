//! Adds an item to an object completely or not at all.
//!
//! One item can touch several sections and define several symbols: a function may have labels,
//! attached sections and counters. An error in any part must leave the object as it was, so an item
//! is added in two phases, which [`Builder::transact`] runs:
//!
//! 1. *Staging* checks the item while it copies the item's bytes, relocations and probes to the end
//!    of the store. It does not yet change any section or define any symbol. It only records those
//!    changes in the [`Stage`]. Every method called `stage_*` belongs to this phase.
//! 2. *Committing* applies the recorded changes, and cannot fail.
//!
//! If staging fails, the store is truncated to its old length and the recorded changes are dropped.
//! Names that were interned along the way remain, but an unused name is never written.

use super::Builder;
use super::bounds::{check_alignment, section_too_large};
use super::contents::{Contents, Placement};
use super::mapping::Mapping;
use super::request::Request;
use crate::write::defaults;
use crate::write::error::Cause;
use crate::write::index::SymbolIndex;
use crate::write::sections::{
    Addition, Destination, GroupKey, Header, ProbeDistance, RawGroup, SectionFlags, SectionType,
    StoredRelocation, Wish,
};
use crate::write::symbols::{Binding, Place, SectionId, Symbol, SymbolId, SymbolKind};

/// The changes that the current item will make when it is committed. The vectors are reused from
/// one item to the next.
#[derive(Debug, Default)]
pub(super) struct Stage {
    /// What is added to which section, in the order that the contents were copied to the store.
    additions: Vec<(Destination, Addition)>,
    definitions: Vec<StagedSymbol>,
    /// Hand-written group tables, each with the index in `additions` of its section.
    raw_groups: Vec<(usize, RawGroup)>,
    /// The mapping in force at the end of a section of ARM or AArch64 code, with the index in
    /// `additions` of that section.
    mappings: Vec<(usize, Mapping)>,
    /// The deltas that the linker must compute in the probes of the current function.
    pub probe_distances: Vec<ProbeDistance>,
}

/// A symbol that the current item defines.
#[derive(Clone, Copy, Debug)]
struct StagedSymbol {
    index: SymbolIndex,
    /// The index in `Stage::additions` of the contents that the symbol points into.
    addition: usize,
    place: Place,
    value: u64,
    size: u64,
    binding: Binding,
    kind: SymbolKind,
    other: u8,
}

impl Builder {
    /// Runs `stage`, and commits what it staged if it succeeds.
    #[inline]
    pub(super) fn transact<T>(
        &mut self,
        stage: impl FnOnce(&mut Self) -> Result<T, Cause>,
    ) -> Result<T, Cause> {
        let checkpoint = self.sections.store.checkpoint();
        let result = stage(self).and_then(|staged| self.check_defined_once().map(|()| staged));
        match result {
            Ok(_) => self.commit(),
            Err(_) => {
                self.sections.store.roll_back(checkpoint);
                self.stage.probe_distances.clear();
                let end = self.sections.store.mark().bytes;
                self.distances.truncate(self.distances.partition_point(|it| it.stored_at < end));
            }
        }
        self.stage.additions.clear();
        self.stage.definitions.clear();
        self.stage.raw_groups.clear();
        self.stage.mappings.clear();
        result
    }

    /// Refuses an item that defines one symbol twice. `check_undefined` cannot see that, because
    /// staged definitions are not in the symbol table yet.
    #[inline(always)]
    fn check_defined_once(&mut self) -> Result<(), Cause> {
        let definitions = &mut self.stage.definitions;
        if definitions.len() > 1 {
            definitions.sort_unstable_by_key(|symbol| symbol.index);
            if let Some(pair) = definitions.windows(2).find(|pair| pair[0].index == pair[1].index) {
                let name = self.symbols.owned_name(pair[0].index);
                return Err(Cause::DuplicateDefinition { name });
            }
            // `commit` expects the definitions in the order of their additions.
            definitions.sort_unstable_by_key(|symbol| symbol.addition);
        }
        Ok(())
    }

    #[inline(always)]
    fn commit(&mut self) {
        let Self { stage, sections, symbols, mappings, .. } = self;
        let mut definitions = stage.definitions.iter().peekable();
        for (position, (destination, addition)) in stage.additions.iter().enumerate() {
            let section = sections.commit(destination, addition, symbols);
            while let Some(symbol) = definitions.next_if(|symbol| symbol.addition == position) {
                let entry = &mut symbols[symbol.index];
                (entry.place, entry.section) = (symbol.place, Some(section));
                (entry.value, entry.size) = (symbol.value, symbol.size);
                (entry.binding, entry.kind, entry.other) =
                    (symbol.binding, symbol.kind, symbol.other);
            }
            if let Some(&(_, last)) = stage.mappings.iter().find(|staged| staged.0 == position) {
                mappings.set_last(section, last);
            }
            if let Some(at) = stage.raw_groups.iter().position(|staged| staged.0 == position) {
                sections.raw_groups.insert(section, stage.raw_groups.swap_remove(at).1);
            }
        }
    }

    #[inline]
    pub(super) fn group_of(&self, contents: &Contents) -> Result<Option<GroupKey>, Cause> {
        contents.group.map(|group| group.resolve(&self.symbols)).transpose()
    }

    /// Checks an item's symbol and group, and returns what the section manager needs in order to
    /// choose its section.
    #[inline(always)]
    pub(super) fn wish<'a>(
        &self,
        placement: &'a Placement,
        contents: &Contents,
    ) -> Result<Wish<'a>, Cause> {
        let symbol = self.symbols.resolve(placement.symbol.id)?;
        if self.symbols.name_length(symbol) == 0 {
            return Err(Cause::EmptyName);
        }
        self.check_undefined(symbol)?;
        if self.target.is_xcoff() {
            self.check_xcoff_symbol(placement.symbol)?;
        }
        let group = self.group_of(contents)?;
        Ok(Wish { choice: placement.section, name: &placement.section_name, symbol, group })
    }

    /// Stages bytes, relocations and labels, and returns their offset in the section.
    #[inline(always)]
    pub(super) fn stage_contents(
        &mut self,
        destination: Destination,
        request: &Request,
    ) -> Result<u64, Cause> {
        let contents = request.contents;
        if self.target.is_xcoff() {
            self.check_xcoff_request(&destination, request)?;
        }
        let used = destination.existing.map_or(0, |index| self.sections.get(index).size);
        let align = check_alignment(contents.align.unwrap_or(request.default_align))?;
        let offset = match (used, request.offset) {
            (0, None) => 0,
            _ => self.stage_gap(&destination, request, used, align)?,
        };
        let section_size = offset.checked_add(contents.size()).ok_or_else(section_too_large)?;
        self.check_fits("section size", section_size)?;

        self.stage_bytes(&destination.header, contents, offset)?;

        let Request { retain, owner, .. } = *request;
        let end = self.sections.store.mark();
        let is_relaxable = self.may_relax(contents);
        let addition = Addition { end, section_size, align, retain, is_relaxable, owner };
        self.stage.additions.push((destination, addition));
        if let Some(usual) = Mapping::usual(self.target) {
            let wanted = request.mapping.unwrap_or(usual);
            let last = self.stage_mapping(&destination, contents, offset, wanted)?;
            self.stage.mappings.extend(last.map(|last| (self.stage.additions.len() - 1, last)));
        }
        if !contents.labels.is_empty() {
            self.stage_labels(contents, offset, &destination.header)?;
        }
        Ok(offset)
    }

    /// Copies the contents and their relocations to the store. `offset` is where they start in
    /// their section.
    #[inline(always)]
    fn stage_bytes(
        &mut self,
        header: &Header,
        contents: &Contents,
        offset: u64,
    ) -> Result<(), Cause> {
        let store = &mut self.sections.store;
        if header.kind == SectionType::NOBITS {
            let has_fields = !contents.relocations.is_empty() || !contents.distances.is_empty();
            if has_fields || contents.bytes.iter().any(|&byte| byte != 0) {
                return Err(Cause::ContentsInZeroFilled);
            }
            return store.check_room(0);
        }
        let relocation_bytes = contents.relocations.len() * size_of::<StoredRelocation>();
        store.check_room((contents.bytes.len() + relocation_bytes) as u64)?;
        let start = store.bytes.len();
        store.bytes.extend_from_slice(&contents.bytes);
        store.fill(0, contents.zeros)?;
        self.stage_relocations(header, contents, start, offset)?;
        if !contents.distances.is_empty() {
            self.stage_distances(contents, start, offset)?;
        }
        Ok(())
    }

    fn stage_labels(
        &mut self,
        contents: &Contents,
        base: u64,
        header: &Header,
    ) -> Result<(), Cause> {
        let kind = defaults::label_kind(header.flags.contains(SectionFlags::TLS));
        for (position, &(offset, symbol)) in contents.labels.iter().enumerate() {
            // A raw section may have labels past its end, such as anchors and end markers. In a
            // function or data item, such a label is a mistake.
            let is_raw = self.stage.additions.last().is_some_and(|staged| staged.0.raw);
            if offset > contents.size() && !is_raw {
                let name = self.symbols.owned_name(self.symbols.resolve(symbol.id)?);
                return Err(Cause::LabelOutside { position, name, offset, size: contents.size() });
            }
            self.stage_symbol(symbol, defaults::LABEL_BINDING, kind, base + offset, 0)?;
        }
        Ok(())
    }

    /// Stages the symbol of the function or data item whose contents were just staged.
    #[inline]
    pub(super) fn stage_item_symbol(
        &mut self,
        symbol: Symbol,
        kind: SymbolKind,
        value: u64,
        size: u64,
    ) -> Result<(), Cause> {
        let group = self.stage.additions.last().and_then(|staged| staged.0.group);
        let binding = defaults::item_binding(group.is_some_and(|key| key.comdat));
        self.stage_symbol(symbol, binding, kind, value, size)
    }

    /// Stages the definition of `symbol` in the contents that were staged last. `binding`, `kind`
    /// and `size` are defaults, which the symbol's own attributes override.
    #[inline(always)]
    pub(super) fn stage_symbol(
        &mut self,
        symbol: Symbol,
        binding: Binding,
        kind: SymbolKind,
        value: u64,
        size: u64,
    ) -> Result<(), Cause> {
        let index = self.symbols.resolve(symbol.id)?;
        self.check_undefined(index)?;
        let size = symbol.size.unwrap_or(size);
        self.check_fits("symbol value", value)?;
        self.check_fits("symbol size", size)?;
        self.stage.definitions.push(StagedSymbol {
            index,
            addition: self.stage.additions.len() - 1,
            place: Place::InSection,
            value,
            size,
            binding: symbol.binding.unwrap_or(binding),
            kind: symbol.kind.unwrap_or(kind),
            other: symbol.other,
        });
        Ok(())
    }

    /// Makes `id` refer to the section that was staged last. A section handle is a nameless entry
    /// in the symbol table, so it is staged like a symbol.
    pub(super) fn stage_section_handle(&mut self, id: SectionId) -> Result<(), Cause> {
        self.stage_symbol(Symbol::new(id.0), Binding::Local, SymbolKind::NoType, 0, 0).map_err(
            |cause| match cause {
                Cause::DuplicateDefinition { .. } => Cause::SectionHandleReused,
                other => other,
            },
        )?;
        if let Some(handle) = self.stage.definitions.last_mut() {
            handle.place = Place::SectionHandle;
        }
        Ok(())
    }

    /// Makes every reference to `old` mean `new`, which the contents staged last define.
    pub(super) fn stage_renaming(&mut self, old: SymbolId, new: SymbolIndex) -> Result<(), Cause> {
        self.stage_symbol(old.into(), Binding::Local, SymbolKind::NoType, new.get() as u64, 0)?;
        if let Some(old) = self.stage.definitions.last_mut() {
            old.place = Place::Renamed;
        }
        Ok(())
    }

    /// Makes the section that was staged last a hand-written group.
    pub(super) fn stage_raw_group(&mut self, table: RawGroup) {
        self.stage.raw_groups.push((self.stage.additions.len() - 1, table));
    }

    #[inline]
    pub(super) fn check_undefined(&self, symbol: SymbolIndex) -> Result<(), Cause> {
        match self.symbols[symbol].place {
            Place::Unclaimed | Place::Undefined => Ok(()),
            _ => Err(Cause::DuplicateDefinition { name: self.symbols.owned_name(symbol) }),
        }
    }
}
