//! The section manager, which decides which section an item goes in and which group that is in.
//!
//! A front end never sets a section's attributes for a function or data item. It says what the item
//! is, and the manager picks the name, flags and group. Items that end up with the same section
//! name and the same group share one section. A *raw* section is the exception: its caller gives
//! the header, and it is a new section even if another has the same name.
//!
//! Adding an item takes two calls, so that an item that fails its checks changes nothing:
//!
//! 1. `for_code`, `for_data` or `raw` chooses a [`Destination`], which is an existing section or a
//!    description of a new one.
//! 2. Once the builder has checked the item and copied it to the [`Store`], `commit` creates the
//!    section and its group if they are new, and gives the section those contents.
//!
//! Relocation and probe sections have no records here. Each is a property of the section that it
//! describes, and takes its group and link from that section, so a linker always keeps or drops
//! them together.

mod choice;
pub(crate) mod derived;
mod descriptors;
mod header;
mod llvm_types;
pub(crate) mod name;
mod store;

pub(crate) use choice::{DataTraits, SectionChoice, Wish};
pub(crate) use derived::ProbeDistance;
pub(crate) use descriptors::{Descriptor, Descriptors};
pub use header::{DataKind, SectionFlags, SectionType};
pub(crate) use header::{Header, Link};
pub(crate) use store::{Insertion, Mark, Piece, Referent, Referred, Store, StoredRelocation};

use crate::format::names;
use crate::format::target::RelocationFormat;
use crate::util::escape::Quoted;
use crate::util::hash::{Map, Set};
use crate::util::pages::Growth;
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
    /// A linker keeps every group with this signature. `--gc-sections` keeps or drops the members
    /// of each one together.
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

/// What the manager knows of one section. Its contents are in the [`Store`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct SectionRecord {
    pub size: u64,
    /// The number of relocations. If it is not 0, the file gets a relocation section for them.
    pub relocations: u32,
    /// The size of its encoded probes. If it is not 0, the file gets a probe section for them.
    pub probe_bytes: u32,
    pub group: Option<GroupIndex>,
    // These are the two fields of a `Name`. Stored separately they need no padding, and the record
    // fits in 32 bytes.
    stem: SymbolIndex,
    prefix: name::Prefix,
    /// An index into `SectionManager::headers`.
    header: u32,
    align_log2: u8,
    pub retained: bool,
    /// Whether the file gets a relocation section for its probes.
    pub has_probe_distances: bool,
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

/// The table of a hand-written `SHT_GROUP` section. It is written as given, and the manager does
/// not check that its members agree with it.
#[derive(Clone, Debug)]
pub(crate) struct RawGroup {
    pub key: GroupKey,
    /// Symbols or section handles, each of which stands for the section that defines it.
    pub members: Vec<SymbolIndex>,
}

/// The section that an item will go in. Choosing one does not create it: `commit` does that.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Destination {
    /// The section to append to, or `None` if a new one is needed.
    pub existing: Option<SectionIndex>,
    pub name: Name,
    pub header: Header,
    pub group: Option<GroupKey>,
    /// Whether this is a new raw section.
    pub raw: bool,
}

/// What an item adds to its [`Destination`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Addition {
    /// Where its contents end in the store.
    pub end: Mark,
    /// The size of the section once the item is in it.
    pub section_size: u64,
    pub align: u64,
    pub retain: bool,
    /// Whether a linker may shorten it.
    pub is_relaxable: bool,
    /// The function or data symbol that it defines.
    pub owner: Option<SymbolIndex>,
}

/// A header that any number of sections can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct SharedHeader {
    header: Header,
    /// Whether it belongs to raw sections, which accept items of any kind.
    is_raw: bool,
}

/// How much the object held just after a function or data item was added.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ItemEnd {
    pub sections: usize,
    pub explicit_descriptors: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct SectionManager {
    /// The sections in the order they were first needed, which is their order in the file.
    sections: Vec<SectionRecord>,
    /// Most sections have one of a few headers, so their records refer to this list.
    headers: Vec<SharedHeader>,
    pub groups: Vec<GroupKey>,
    pub raw_groups: Map<SectionIndex, RawGroup>,
    /// Finds an existing section by its name and group. A section that is named after its first
    /// item, such as `.text.foo`, is left out and found through the symbol `foo` instead. Most
    /// sections are of that kind, so this map stays small.
    by_name: Map<(Name, Option<GroupIndex>), SectionIndex>,
    pub store: Store,
    pub descriptors: Descriptors,
    /// The deltas of probes that the linker must compute, each with the section of its code.
    pub probe_distances: Vec<(SectionIndex, ProbeDistance)>,
    /// The sections that have code which a linker may shorten.
    pub relaxable: Set<SectionIndex>,
    /// Where the latest function or data item ended. The implied descriptors and `.note.GNU-stack`
    /// go at that point in the file.
    pub after_last_item: Option<ItemEnd>,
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
            probe_distances: Vec::new(),
            relaxable: Set::default(),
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
        &self.headers[section.header as usize].header
    }

    /// The formats that sections ask for themselves.
    pub fn relocation_formats(&self) -> impl Iterator<Item = RelocationFormat> {
        self.headers.iter().filter_map(|shared| shared.header.relocation_format)
    }

    /// Each section that is linked to the section of a symbol, with that symbol.
    pub fn links(&self) -> impl Iterator<Item = (SectionIndex, SymbolIndex)> {
        let linked = |header: &Header| match header.link {
            Link::SectionOf(symbol) => Some(symbol),
            Link::None | Link::SymbolTable => None,
        };
        // There are far fewer headers than sections, and in most objects none has a link.
        let any = self.headers.iter().any(|shared| linked(&shared.header).is_some());
        let candidates = self.iter().take(if any { self.len() } else { 0 });
        candidates.filter_map(move |(index, it)| Some((index, linked(self.header(it))?)))
    }

    pub fn len(&self) -> usize {
        self.sections.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (SectionIndex, &SectionRecord)> {
        self.sections.iter().enumerate().map(|(at, section)| (SectionIndex::new(at), section))
    }

    /// Chooses the existing section with this name and group, or else a new one with `header`.
    ///
    /// With `header_must_match`, it is an error if the existing section has a different header,
    /// unless it is a raw section.
    #[inline(always)]
    fn shared(
        &self,
        name: Name,
        header: Header,
        header_must_match: bool,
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
        let is_raw = || self.headers[self.get(index).header as usize].is_raw;
        if header_must_match && !is_raw() && existing.header != header {
            return Err(Cause::ConflictingSection { section: name.spelled(symbols) });
        }
        Ok(existing)
    }

    /// Chooses the section that a handle stands for. The item joins that section's group, and it is
    /// an error if it asks for another.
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

    /// Chooses a new raw section, even if another section has the same name.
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

    /// The first section of this name that is in no group, if there is one.
    pub fn ungrouped(&self, name: Name, symbols: &SymbolTable) -> Option<Destination> {
        self.find(name, None, symbols).map(|index| self.destination(index))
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

    /// Finds a section by name and group: first through the symbol that it may be named after, and
    /// then in `by_name`.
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

    /// The index of the group `key`, or `None` if there is no key or the group does not exist yet.
    ///
    /// It refuses an empty signature, and one that is asked for both as COMDAT and as not.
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
            None if symbols.name_length(key.signature) == 0 => Err(Cause::EmptySignature),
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
        // A raw, ungrouped `.text` takes the place of the initial one while that is still unused.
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
        if addition.is_relaxable {
            self.relaxable.insert(index);
        }
        index
    }

    /// Adds an empty section, and its group if that is new. `owner` is the symbol of its first
    /// item.
    #[inline(always)]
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

    /// Makes the record of an empty section.
    #[inline(always)]
    fn record(&mut self, destination: &Destination, group: Option<GroupIndex>) -> SectionRecord {
        let wanted = SharedHeader { header: destination.header, is_raw: destination.raw };
        let header = match self.headers.last() == Some(&wanted) {
            true => self.headers.len() - 1,
            false => self.share_header(wanted),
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
            has_probe_distances: false,
        }
    }

    /// The position of `wanted` in `headers`. Only the latest few are searched. That finds the
    /// common ones, and a duplicate in the list does no harm.
    #[inline(never)]
    fn share_header(&mut self, wanted: SharedHeader) -> usize {
        let mut recent = (0..self.headers.len()).rev().take(8);
        recent.find(|&position| self.headers[position] == wanted).unwrap_or_else(|| {
            self.headers.push(wanted);
            self.headers.len() - 1
        })
    }

    /// Adds pairs of relocations to items that are committed. Returns, in order, each pair's section
    /// and how many of that section's earlier relocations come before it.
    pub fn insert_relocations(&mut self, pairs: &[Insertion]) -> Vec<(SectionIndex, u32)> {
        if pairs.is_empty() {
            return Vec::new();
        }
        // For each piece, how many relocations of its section precede it.
        let mut counts = vec![0; self.sections.len()];
        let preceding = Vec::from_iter((0..self.store.piece_count()).map(|position| {
            let piece = self.store.piece(position);
            let count = &mut counts[piece.section.get()];
            std::mem::replace(count, *count + piece.relocations.len() as u32)
        }));
        let mut places = Vec::new();
        for it in pairs.iter().step_by(2) {
            let section = self.store.piece(it.piece).section;
            self.sections[section.get()].relocations += 2;
            let in_piece = it.before - self.store.start_of(it.piece).relocations;
            places.push((section, preceding[it.piece] + in_piece));
        }
        self.store.insert_relocations(pairs);
        places.sort_unstable();
        places
    }

    /// Takes the store's bytes, so that the file can be built in place around them.
    ///
    /// Returns `None` if that cannot work: if the bytes are not in section order, or if there is a
    /// hand-written group, whose table is not in the store.
    pub fn take_ordered_contents(&mut self) -> Option<Vec<u8>> {
        (self.raw_groups.is_empty() && self.store.is_in_section_order())
            .then(|| std::mem::take(&mut self.store.bytes))
    }

    /// Records that a function or data item has just been added. See `after_last_item`.
    #[inline(always)]
    pub fn end_item(&mut self) {
        self.after_last_item = Some(ItemEnd {
            sections: self.sections.len(),
            explicit_descriptors: self.descriptors.explicit.len(),
        });
        if let Some(growth) = Growth::after(self.store.piece_count()) {
            growth.supply(&mut self.sections);
            growth.supply(&mut self.groups);
            self.store.supply(growth);
            self.descriptors.supply(growth);
        }
    }
}
