//! The section manager: which section an item goes in, and which group that section is in.
//!
//! Relocation and probe sections are not kept here as sections of their own. Each is a property
//! of the section that it describes, and takes its group and link from there, so the two cannot
//! come apart.

mod choice;
pub(crate) mod derived;
mod descriptors;
mod header;
pub(crate) mod name;
mod store;

pub(crate) use choice::{DataTraits, SectionChoice, Wish};
pub(crate) use descriptors::{Descriptor, Descriptors};
pub use header::{DataKind, SectionFlags, SectionType};
pub(crate) use header::{Header, Link};
pub(crate) use store::{Mark, Piece, Referent, Store, StoredRelocation};

use crate::format::names;
use crate::util::escape::Quoted;
use crate::util::hash::Map;
use crate::write::defaults;
use crate::write::error::Cause;
use crate::write::index::{GroupIndex, SectionIndex, SymbolIndex};
use crate::write::symbols::{SectionId, SymbolId, SymbolTable};
use name::Name;

/// A section group, known by its signature.
///
/// The signature need not be defined: `object.symbol("any text")` will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Group {
    /// A linker keeps the first group with this signature and drops the others.
    Comdat(SymbolId),
    /// A linker keeps every copy, but collects the members as garbage only all together.
    Plain(SymbolId),
}

/// A [`Group`] whose handle has been checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct GroupKey {
    pub signature: SymbolIndex,
    pub comdat: bool,
}

impl Group {
    #[inline]
    pub(crate) fn resolve(self, symbols: &SymbolTable) -> Result<GroupKey, Cause> {
        let (Self::Comdat(signature) | Self::Plain(signature)) = self;
        Ok(GroupKey {
            signature: symbols.resolve(signature)?,
            comdat: matches!(self, Self::Comdat(_)),
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SectionRecord {
    pub size: u64,
    pub relocations: u32,
    pub probe_bytes: u32,
    pub group: Option<GroupIndex>,
    // The halves of the name are kept apart so that the record packs into 32 bytes.
    stem: SymbolIndex,
    prefix: name::Prefix,
    header: u32,
    align_log2: u8,
    pub retained: bool,
    pub relaxed: bool,
}

impl SectionRecord {
    #[inline]
    pub fn name(&self) -> Name {
        Name { prefix: self.prefix, stem: self.stem }
    }

    #[inline]
    pub fn align(&self) -> u64 {
        1 << self.align_log2
    }
}

/// A hand-written `SHT_GROUP` section, which the manager does not keep consistent.
#[derive(Debug)]
pub(crate) struct RawGroup {
    pub key: GroupKey,
    pub members: Vec<SymbolIndex>,
}

/// The section that an item will go in. Choosing one changes nothing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Destination {
    pub existing: Option<SectionIndex>,
    pub name: Name,
    pub header: Header,
    pub group: Option<GroupKey>,
    pub raw: bool,
}

/// What an item adds to its [`Destination`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Addition {
    /// Where its contents end in the store.
    pub end: Mark,
    pub section_size: u64,
    pub align: u64,
    pub retain: bool,
    pub relaxes: bool,
    /// The function or data symbol that it defines.
    pub owner: Option<SymbolIndex>,
}

#[derive(Debug)]
pub(crate) struct SectionManager {
    /// In order of first mention, which is their order in the file.
    sections: Vec<SectionRecord>,
    /// Each with whether it was given outright, in which case items join its section whatever they
    /// would have chosen.
    headers: Vec<(Header, bool)>,
    pub groups: Vec<GroupKey>,
    pub raw_groups: Map<SectionIndex, RawGroup>,
    /// Finds a section to share. One named after its first symbol is found through that symbol
    /// instead, which keeps this map small.
    by_name: Map<(Name, Option<GroupIndex>), SectionIndex>,
    pub store: Store,
    pub descriptors: Descriptors,
    /// How many sections and explicit descriptors there were after the last function or data item.
    pub after_last_item: Option<(usize, usize)>,
    /// Whether `.text` is still the empty one that every object starts with.
    text_is_implied: bool,
}

impl SectionManager {
    const TEXT: SectionIndex = SectionIndex::new(0);

    pub fn new(symbols: &mut SymbolTable) -> Self {
        let mut manager = Self {
            sections: Vec::new(),
            headers: Vec::new(),
            groups: Vec::new(),
            raw_groups: Map::default(),
            by_name: Map::default(),
            store: Store::default(),
            descriptors: Descriptors::default(),
            after_last_item: None,
            text_is_implied: true,
        };
        let name = Name::intern(names::TEXT, symbols).expect("an empty table has room");
        let text =
            Destination { existing: None, name, header: Header::TEXT, group: None, raw: true };
        manager.create(&text, None, symbols);
        manager.sections[Self::TEXT.get()].align_log2 = defaults::TEXT_ALIGNMENT.ilog2() as u8;
        manager
    }

    #[inline]
    pub fn get(&self, index: SectionIndex) -> &SectionRecord {
        &self.sections[index.get()]
    }

    #[inline]
    pub fn header(&self, section: &SectionRecord) -> &Header {
        &self.headers[section.header as usize].0
    }

    pub fn len(&self) -> usize {
        self.sections.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (SectionIndex, &SectionRecord)> {
        self.sections.iter().enumerate().map(|(at, section)| (SectionIndex::new(at), section))
    }

    /// The section with this name and group, made with `header` if there is none. An item that
    /// `insists` on its header does not join one that other items made with a different header.
    #[inline]
    fn shared(
        &self,
        name: Name,
        header: Header,
        insists: bool,
        group: Option<GroupKey>,
        symbols: &SymbolTable,
    ) -> Result<Destination, Cause> {
        let group_index = self.find_group(group, symbols)?;
        let new = Destination { existing: None, name, header, group, raw: false };
        if group.is_some() && group_index.is_none() {
            return Ok(new);
        }
        let Some(index) = self.find(name, group_index, symbols) else { return Ok(new) };
        let existing = self.destination(index);
        if insists && !self.headers[self.get(index).header as usize].1 && existing.header != header
        {
            return Err(Cause::ConflictingSection { section: name.spelled(symbols) });
        }
        Ok(existing)
    }

    /// Exactly this section. An item that names no group takes the section's.
    fn exact(
        &self,
        SectionId(handle): SectionId,
        group: Option<GroupKey>,
        symbols: &SymbolTable,
    ) -> Result<Destination, Cause> {
        let index = symbols[symbols.resolve(handle)?].section.ok_or(Cause::UndefinedSection)?;
        let existing = self.destination(index);
        if group.is_some() && group != existing.group {
            let owner = format!("section {}", Quoted(existing.name.spelled(symbols)));
            return Err(Cause::GroupMismatch { owner });
        }
        Ok(existing)
    }

    /// A section of its own, whatever else has the same name.
    pub fn raw(
        &self,
        name: Name,
        header: Header,
        group: Option<GroupKey>,
        symbols: &SymbolTable,
    ) -> Result<Destination, Cause> {
        self.find_group(group, symbols)?;
        Ok(Destination { existing: None, name, header, group, raw: true })
    }

    fn destination(&self, index: SectionIndex) -> Destination {
        let section = self.get(index);
        Destination {
            existing: Some(index),
            name: section.name(),
            header: *self.header(section),
            group: section.group.map(|group| self.groups[group.get()]),
            raw: false,
        }
    }

    fn find(
        &self,
        name: Name,
        group: Option<GroupIndex>,
        symbols: &SymbolTable,
    ) -> Option<SectionIndex> {
        let of_namesake = symbols[name.stem].section.filter(|&index| {
            let section = self.get(index);
            section.name() == name && section.group == group
        });
        of_namesake.or_else(|| self.by_name.get(&(name, group)).copied())
    }

    #[inline]
    fn find_group(
        &self,
        key: Option<GroupKey>,
        symbols: &SymbolTable,
    ) -> Result<Option<GroupIndex>, Cause> {
        let Some(key) = key else { return Ok(None) };
        match symbols[key.signature].group {
            Some(index) if self.groups[index.get()] != key => {
                Err(Cause::ConflictingGroup { signature: symbols.owned_name(key.signature) })
            }
            None if symbols.name(key.signature).is_empty() => Err(Cause::EmptySignature),
            found => Ok(found),
        }
    }

    /// Makes an item's contents part of their section, creating that and its group if need be.
    #[inline]
    pub fn commit(
        &mut self,
        destination: &Destination,
        addition: &Addition,
        symbols: &mut SymbolTable,
    ) -> SectionIndex {
        let replaces_text = destination.raw
            && self.text_is_implied
            && destination.group.is_none()
            && destination.name == self.get(Self::TEXT).name();
        let index = if replaces_text {
            self.sections[Self::TEXT.get()] = self.record(destination, None);
            Self::TEXT
        } else {
            destination
                .existing
                .unwrap_or_else(|| self.create(destination, addition.owner, symbols))
        };
        self.text_is_implied &= index != Self::TEXT;

        let start = self.store.seal(index, addition.end);
        let section = &mut self.sections[index.get()];
        section.size = addition.section_size;
        section.relocations += addition.end.relocations - start.relocations;
        section.probe_bytes += addition.end.probes - start.probes;
        section.align_log2 = section.align_log2.max(addition.align.trailing_zeros() as u8);
        section.retained |= addition.retain;
        section.relaxed |= addition.relaxes;
        index
    }

    #[inline]
    fn create(
        &mut self,
        destination: &Destination,
        owner: Option<SymbolIndex>,
        symbols: &mut SymbolTable,
    ) -> SectionIndex {
        let group = destination.group.map(|key| {
            *symbols[key.signature].group.get_or_insert_with(|| {
                self.groups.push(key);
                GroupIndex::new(self.groups.len() - 1)
            })
        });
        let index = SectionIndex::new(self.sections.len());
        if owner != Some(destination.name.stem) {
            self.by_name.entry((destination.name, group)).or_insert(index);
        }
        let record = self.record(destination, group);
        self.sections.push(record);
        index
    }

    #[inline]
    fn record(&mut self, destination: &Destination, group: Option<GroupIndex>) -> SectionRecord {
        // A handful of headers recur all the time, and a repeat in the list does no harm.
        let mut recent = self.headers.iter().enumerate().rev().take(8);
        let header =
            match recent.find(|(_, header)| **header == (destination.header, destination.raw)) {
                Some((position, _)) => position,
                None => {
                    self.headers.push((destination.header, destination.raw));
                    self.headers.len() - 1
                }
            };
        SectionRecord {
            size: 0,
            relocations: 0,
            probe_bytes: 0,
            group,
            stem: destination.name.stem,
            prefix: destination.name.prefix,
            header: header as u32,
            align_log2: 0,
            retained: destination.header.flags.contains(SectionFlags::RETAIN),
            relaxed: false,
        }
    }

    /// Gives up the store's bytes, if they are the sections' whole contents in the order of the file.
    pub fn take_ordered_contents(&mut self) -> Option<Vec<u8>> {
        (self.raw_groups.is_empty() && self.store.is_in_section_order())
            .then(|| std::mem::take(&mut self.store.bytes))
    }

    /// Notes that a function or data item ends here, for the implied sections to follow.
    #[inline]
    pub fn end_item(&mut self) {
        self.after_last_item = Some((self.sections.len(), self.descriptors.explicit.len()));
    }
}
