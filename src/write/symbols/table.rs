//! The table of all names in an object.
//!
//! A name is *interned*: it is stored once, and one [`Entry`] holds everything known about it.
//! Local symbols may share a name, so the table can also hold *distinct* entries, which reuse an
//! interned name's text but cannot be found by name.

use std::ops::{Index, IndexMut};
use std::sync::atomic::{AtomicU32, Ordering};

use indexmap::IndexMap;
use indexmap::map::RawEntryApiV1;
use indexmap::map::raw_entry_v1::RawEntryMut;
use twox_hash::XxHash3_64;

use super::{Binding, SymbolId, SymbolKind};
use crate::util::limits;
use crate::write::defaults;
use crate::write::error::Cause;
use crate::write::index::{DescriptorIndex, GroupIndex, SectionIndex, SymbolIndex};

#[derive(Clone, Debug)]
pub(crate) struct SymbolTable {
    /// A number unique to this table. Every handle carries it, so that a handle from another object
    /// can be refused. It never reaches the output.
    identity: u32,
    /// The text of all names, back to back.
    text: Vec<u8>,
    /// A key is hashed by the text that it points to, which the map cannot see. We therefore
    /// compute the hashes ourselves and use the raw entry API, and the map has no hasher.
    entries: IndexMap<Key, Entry, ()>,
}

/// Where a name is in `SymbolTable::text`.
///
/// A distinct entry has no text of its own. Its `end` is [`Key::DISTINCT`], and its `start` is the
/// position of the interned entry with its name. That is how a look-up tells the two apart.
#[derive(Clone, Copy, Debug, Default)]
struct Key {
    start: u32,
    end: u32,
}

impl Key {
    const DISTINCT: u32 = u32::MAX;

    /// `None` for a distinct entry.
    #[inline]
    fn text(self, all: &[u8]) -> Option<&[u8]> {
        all.get(self.start as usize..self.end as usize)
    }
}

/// Everything known about one name. The same name can serve at once as a symbol, a group's
/// signature, a source function, and the stem of a section name.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub value: u64,
    pub size: u64,
    /// The section that defines the symbol.
    pub section: Option<SectionIndex>,
    /// The group that has this signature.
    pub group: Option<GroupIndex>,
    /// The descriptor of the source function with this name.
    pub descriptor: Option<DescriptorIndex>,
    pub place: Place,
    pub binding: Binding,
    pub kind: SymbolKind,
    pub other: u8,
}

/// Whether an entry is defined, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// The name has been neither defined nor declared. It becomes an undefined symbol if something
    /// refers to it.
    Unclaimed,
    /// The symbol was explicitly declared as undefined, so it is written in any case.
    Undefined,
    Absolute,
    Common,
    InSection,
    /// The entry backs a `SectionId`. It is not written as a symbol.
    SectionHandle,
    /// The symbol was defined under another name, and `value` is the position of that name's entry.
    /// Code refers to its counters before the hash in their final name is known.
    Renamed,
}

impl Entry {
    pub const UNCLAIMED: Self = Self {
        value: 0,
        size: 0,
        section: None,
        group: None,
        descriptor: None,
        place: Place::Unclaimed,
        binding: defaults::SECTIONLESS_BINDING,
        kind: defaults::sectionless_kind(false),
        other: 0,
    };
}

impl SymbolTable {
    pub fn new() -> Self {
        static TABLES_MADE: AtomicU32 = AtomicU32::new(0);
        let identity = TABLES_MADE.fetch_add(1, Ordering::Relaxed);
        Self { identity, text: Vec::new(), entries: IndexMap::with_hasher(()) }
    }

    /// Returns the interned entry of `name`, and adds it if the name is new.
    #[inline]
    pub fn intern(&mut self, name: &str) -> Result<SymbolIndex, Cause> {
        let (bytes, hash) = (name.as_bytes(), XxHash3_64::oneshot(name.as_bytes()));
        let room = self.check_room(name.len());
        let text = &mut self.text;
        match self.entries.raw_entry_mut_v1().from_hash(hash, |key| key.text(text) == Some(bytes)) {
            RawEntryMut::Occupied(entry) => Ok(SymbolIndex::new(entry.index())),
            RawEntryMut::Vacant(entry) => {
                room?;
                if memchr::memchr(0, bytes).is_some() {
                    return Err(Cause::NulInName { name: name.to_owned() });
                }
                let key = Key { start: text.len() as u32, end: (text.len() + name.len()) as u32 };
                text.extend_from_slice(bytes);
                let index = SymbolIndex::new(entry.index());
                entry.insert_hashed_nocheck(hash, key, Entry::UNCLAIMED);
                Ok(index)
            }
        }
    }

    /// The interned entry of `name`, if there is one.
    pub fn find(&self, name: &[u8]) -> Option<SymbolIndex> {
        let is_match = |key: &Key| key.text(&self.text) == Some(name);
        let entries = self.entries.raw_entry_v1();
        entries.index_from_hash(XxHash3_64::oneshot(name), is_match).map(SymbolIndex::new)
    }

    /// Adds a distinct entry called `name`. Looking up the name never finds it.
    pub fn add_distinct(&mut self, name: &str) -> Result<SymbolIndex, Cause> {
        let interned = self.intern(name)?;
        self.check_room(0)?;
        let key = Key { start: interned.get() as u32, end: Key::DISTINCT };
        let index = SymbolIndex::new(self.entries.len());
        // The hash comes from the entry's position and not from its name. Otherwise thousands of
        // mapping symbols called `$x` would all collide.
        let hash = XxHash3_64::oneshot_with_seed(index.get() as u64, &[0]);
        if let RawEntryMut::Vacant(entry) =
            self.entries.raw_entry_mut_v1().from_hash(hash, |_| false)
        {
            entry.insert_hashed_nocheck(hash, key, Entry::UNCLAIMED);
        }
        Ok(index)
    }

    /// The interned entry with the same name as `index`. That is `index` itself, unless it is a
    /// distinct entry.
    pub fn interned(&self, index: SymbolIndex) -> SymbolIndex {
        let key = self.entries.keys()[index.get()];
        if key.end == Key::DISTINCT { SymbolIndex::new(key.start as usize) } else { index }
    }

    #[inline]
    fn check_room(&self, name_size: usize) -> Result<(), Cause> {
        if self.entries.len() >= limits::ITEMS {
            return Err(Cause::LimitExceeded { limit: limits::ITEMS as u64, unit: "names" });
        }
        if (self.text.len() + name_size) as u64 > limits::CONTENTS {
            return Err(Cause::LimitExceeded { limit: limits::CONTENTS, unit: "bytes of names" });
        }
        Ok(())
    }

    /// The entry that is written for `index`. That is `index` itself, unless it was renamed.
    pub fn written(&self, index: SymbolIndex) -> SymbolIndex {
        match self[index] {
            Entry { place: Place::Renamed, value, .. } => SymbolIndex::new(value as usize),
            _ => index,
        }
    }

    pub fn handle(&self, index: SymbolIndex) -> SymbolId {
        SymbolId { table: self.identity, index }
    }

    /// The symbol at a [`position`](SymbolId::position), with its entry and name.
    #[cfg(feature = "gimli")]
    pub fn at_position(&self, position: usize) -> Option<(SymbolId, &Entry, &[u8])> {
        let index = (position < self.len()).then(|| SymbolIndex::new(position))?;
        Some((self.handle(index), &self[index], self.name(index)))
    }

    /// The entry behind a handle. It is an error if the handle came from another table.
    #[inline]
    pub fn resolve(&self, id: SymbolId) -> Result<SymbolIndex, Cause> {
        if id.table == self.identity { Ok(id.index) } else { Err(Cause::ForeignHandle) }
    }

    #[inline]
    pub fn name(&self, index: SymbolIndex) -> &[u8] {
        let text = |index: SymbolIndex| self.entries.keys()[index.get()].text(&self.text);
        text(index).or_else(|| text(self.interned(index))).unwrap_or_default()
    }

    /// The name, for an error.
    pub fn owned_name(&self, index: SymbolIndex) -> String {
        String::from_utf8_lossy(self.name(index)).into_owned()
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (SymbolIndex, &Entry)> {
        self.entries.values().enumerate().map(|(at, entry)| (SymbolIndex::new(at), entry))
    }
}

impl Index<SymbolIndex> for SymbolTable {
    type Output = Entry;

    #[inline]
    fn index(&self, index: SymbolIndex) -> &Entry {
        &self.entries[index.get()]
    }
}

impl IndexMut<SymbolIndex> for SymbolTable {
    #[inline]
    fn index_mut(&mut self, index: SymbolIndex) -> &mut Entry {
        &mut self.entries[index.get()]
    }
}
