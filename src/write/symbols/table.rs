//! The table of all names in an object.
//!
//! A name is *interned*: it is stored once, and one [`Entry`] holds everything known about it.
//! Local symbols may share a name, so the table can also hold *distinct* entries, which reuse an
//! interned name's text but cannot be found by name.

use std::ops::{Index, IndexMut};
use std::sync::atomic::{AtomicU32, Ordering};

use hashbrown::{HashTable, hash_table};
use twox_hash::XxHash3_64;

use super::{Binding, SymbolId, SymbolKind};
use crate::util::{limits, pages};
use crate::write::error::Cause;
use crate::write::index::{DescriptorIndex, GroupIndex, SectionIndex, SymbolIndex};

#[derive(Clone, Debug)]
pub(crate) struct SymbolTable {
    /// A number unique to this table. Every handle carries it, so that a handle from another object
    /// can be refused. It never reaches the output.
    identity: u32,
    /// The text of all names, back to back.
    text: Vec<u8>,
    /// For each entry, where its name is in `text`.
    spans: Vec<Span>,
    entries: Vec<Entry>,
    /// For each distinct entry, the interned one with its name. It ends with the last distinct one.
    originals: Vec<Option<SymbolIndex>>,
    /// Finds an interned entry by its name.
    by_name: HashTable<Slot>,
}

#[derive(Clone, Copy, Debug)]
struct Span {
    start: u32,
    length: u32,
}

impl Span {
    #[inline]
    fn of(self, text: &[u8]) -> &[u8] {
        &text[self.start as usize..self.start as usize + self.length as usize]
    }
}

/// An interned entry. It keeps its name's hash, so that the table can grow without reading names.
#[derive(Clone, Copy, Debug)]
struct Slot {
    hash: NameHash,
    index: SymbolIndex,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct NameHash(u32);

impl NameHash {
    #[inline]
    fn of(name: &[u8]) -> Self {
        Self(XxHash3_64::oneshot(name) as u32)
    }

    /// `HashTable` uses both the lowest and the highest bits of a hash.
    #[inline]
    fn widened(self) -> u64 {
        u64::from(self.0) << 32 | u64::from(self.0)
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
        binding: Binding::Global,
        kind: SymbolKind::NoType,
        other: 0,
    };
}

impl SymbolTable {
    pub fn new() -> Self {
        static TABLES_MADE: AtomicU32 = AtomicU32::new(0);
        let identity = TABLES_MADE.fetch_add(1, Ordering::Relaxed);
        let (text, spans, entries, originals, by_name) = Default::default();
        Self { identity, text, spans, entries, originals, by_name }
    }

    /// Returns the interned entry of `name`, and adds it if the name is new.
    #[inline]
    pub fn intern(&mut self, name: &str) -> Result<SymbolIndex, Cause> {
        let (bytes, hash) = (name.as_bytes(), NameHash::of(name.as_bytes()));
        let room = self.check_room(name.len());
        let Self { text, spans, entries, by_name, .. } = self;
        let is_match = |slot: &Slot| slot.hash == hash && spans[slot.index.get()].of(text) == bytes;
        let vacancy = match by_name.entry(hash.widened(), is_match, |slot| slot.hash.widened()) {
            hash_table::Entry::Occupied(slot) => return Ok(slot.get().index),
            hash_table::Entry::Vacant(vacancy) => vacancy,
        };
        room?;
        if has_nul(bytes) {
            return Err(Cause::NulInName { name: name.to_owned() });
        }
        let index = SymbolIndex::new(entries.len());
        vacancy.insert(Slot { hash, index });
        spans.push(Span { start: text.len() as u32, length: name.len() as u32 });
        entries.push(Entry::UNCLAIMED);
        text.extend_from_slice(bytes);
        if let Some(growth) = pages::Growth::after(entries.len()) {
            growth.supply(text);
            growth.supply(entries);
        }
        Ok(index)
    }

    /// The interned entry of `name`, if there is one.
    pub fn find(&self, name: &[u8]) -> Option<SymbolIndex> {
        let is_match = |slot: &Slot| self.name(slot.index) == name;
        self.by_name.find(NameHash::of(name).widened(), is_match).map(|slot| slot.index)
    }

    /// Adds a distinct entry called `name`. Looking up the name never finds it.
    pub fn add_distinct(&mut self, name: &str) -> Result<SymbolIndex, Cause> {
        let interned = self.intern(name)?;
        self.check_room(0)?;
        let index = SymbolIndex::new(self.entries.len());
        self.originals.resize(index.get(), None);
        self.originals.push(Some(interned));
        self.spans.push(self.spans[interned.get()]);
        self.entries.push(Entry::UNCLAIMED);
        Ok(index)
    }

    /// The interned entry with the same name as `index`. That is `index` itself, unless it is a
    /// distinct entry.
    #[inline]
    pub fn interned(&self, index: SymbolIndex) -> SymbolIndex {
        self.originals.get(index.get()).copied().flatten().unwrap_or(index)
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
        self.spans[index.get()].of(&self.text)
    }

    #[inline]
    pub fn name_length(&self, index: SymbolIndex) -> usize {
        self.spans[index.get()].length as usize
    }

    /// The name, for an error.
    pub fn owned_name(&self, index: SymbolIndex) -> String {
        String::from_utf8_lossy(self.name(index)).into_owned()
    }

    pub fn hash_of_names(&self) -> u64 {
        XxHash3_64::oneshot(&self.text)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (SymbolIndex, &Entry)> {
        self.entries.iter().enumerate().map(|(at, entry)| (SymbolIndex::new(at), entry))
    }
}

/// Names are short, and so comparing 16 bytes at a time right here beats a call to `memchr`.
#[inline]
fn has_nul(name: &[u8]) -> bool {
    let in_chunk = |chunk: &[u8; 16]| chunk.iter().fold(false, |found, &byte| found | (byte == 0));
    match name.last_chunk() {
        Some(last) => in_chunk(last) || name.as_chunks().0.iter().any(in_chunk),
        None => name.contains(&0),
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
