//! The probe descriptors of an object, and the GUIDs that need one.
//!
//! A descriptor is *explicit* if it was added by a call of its own, and *implied* if it comes from
//! a function's CFG hash. The difference decides where its section goes in the file.
//!
//! Names are much quicker to hash many at a time. So a descriptor waits for its GUID until a batch
//! is full, and its function's probes start with a *blank* where that GUID belongs. Writing does not
//! change the object, so it hashes the last few names itself: see [`Guids`].

use std::array;
use std::hash::BuildHasherDefault;
use std::ops::Range;

use crate::format::ByteOrder;
use crate::format::probe::guids::{self, LANES};
use crate::format::probe::{CfgHash, Guid};
use crate::util::hash::{GuidHasher, Set};
use crate::util::pages::Growth;
use crate::write::error::{Cause, Error};
use crate::write::index::{DescriptorIndex, SymbolIndex};
use crate::write::options::DescriptorPlacement;
use crate::write::symbols::SymbolTable;

#[derive(Clone, Debug, Default)]
pub(crate) struct Descriptors {
    all: Vec<Descriptor>,
    /// The GUID of each descriptor, except for those of the batch that is not full yet.
    guids: Vec<Guid>,
    /// The blanks of that batch, in ascending order.
    blanks: Vec<Blank>,
    /// The explicit descriptors, each with the number of sections that existed when it was added,
    /// which fixes its place in the file. Implied ones go after the last function or data item.
    pub explicit: Vec<(u32, DescriptorIndex)>,
    /// The functions that have probes and so need a descriptor by the time the object is written.
    /// Each maps to the first symbol that holds its probes, which an error will name.
    wanted: indexmap::IndexMap<Guid, SymbolIndex, BuildHasherDefault<GuidHasher>>,
}

/// Eight bytes of `Store::probes` that wait for a descriptor's GUID.
#[derive(Clone, Copy, Debug)]
struct Blank {
    start: usize,
    descriptor: DescriptorIndex,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Descriptor {
    pub hash: CfgHash,
    /// The source function's name. This is always the interned entry, never a distinct one.
    pub name: SymbolIndex,
    pub placement: DescriptorPlacement,
    pub explicit: bool,
}

impl Descriptors {
    #[inline]
    pub fn get(&self, index: DescriptorIndex) -> &Descriptor {
        &self.all[index.get()]
    }

    pub fn iter(&self) -> impl Iterator<Item = (DescriptorIndex, &Descriptor)> {
        self.all.iter().enumerate().map(|(at, descriptor)| (DescriptorIndex::new(at), descriptor))
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// The GUID of `name`. It is taken from the name's descriptor if that has one, which saves
    /// computing an MD5.
    pub fn guid(&self, name: SymbolIndex, symbols: &SymbolTable) -> Guid {
        let known = symbols[name].descriptor.and_then(|index| self.guids.get(index.get()));
        known.copied().unwrap_or_else(|| Guid::of(symbols.name(name)))
    }

    /// Refuses `new` if it contradicts a descriptor that the function already has.
    #[inline]
    pub fn check(&self, new: &Descriptor, symbols: &SymbolTable) -> Result<(), Cause> {
        let Some(old) = symbols[new.name].descriptor.map(|index| self.get(index)) else {
            return Ok(());
        };
        if old.hash != new.hash {
            let name = symbols.owned_name(new.name);
            return Err(Cause::ConflictingDescriptors { name, first: old.hash, second: new.hash });
        }
        if old.explicit && new.explicit && old.placement != new.placement {
            return Err(Cause::ConflictingDescriptorPlacement);
        }
        Ok(())
    }

    /// Adds a descriptor that has passed `check`. If the function already has one, nothing changes,
    /// except that an explicit descriptor replaces an implied one.
    #[inline(always)]
    pub fn add(&mut self, new: Descriptor, sections_before: usize, symbols: &mut SymbolTable) {
        let index = match symbols[new.name].descriptor {
            Some(index) if self.get(index).explicit || !new.explicit => return,
            Some(index) => {
                self.all[index.get()] = new;
                index
            }
            None => {
                self.all.push(new);
                DescriptorIndex::new(self.all.len() - 1)
            }
        };
        symbols[new.name].descriptor = Some(index);
        if new.explicit {
            self.explicit.push((sections_before as u32, index));
        }
    }

    /// Notes that the probes have a blank at `start` for the descriptor that was just added.
    #[inline]
    pub fn add_blank(&mut self, start: usize) {
        self.blanks.push(Blank { start, descriptor: DescriptorIndex::new(self.all.len() - 1) });
    }

    /// Hashes the names of the batch if it is full, and fills in its blanks in `probes`. This must
    /// follow every `add`.
    #[inline]
    pub fn hash_full_batch(&mut self, symbols: &SymbolTable, order: ByteOrder, probes: &mut [u8]) {
        if self.all.len() == self.guids.len() + LANES {
            self.hash_batch(symbols, order, probes);
        }
    }

    #[inline(never)]
    fn hash_batch(&mut self, symbols: &SymbolTable, order: ByteOrder, probes: &mut [u8]) {
        let batch = &self.all[self.guids.len()..][..LANES];
        self.guids.extend(guids::of_all(&array::from_fn(|lane| symbols.name(batch[lane].name))));
        for Blank { start, descriptor } in self.blanks.drain(..) {
            let guid = self.guids[descriptor.get()];
            probes[start..start + 8].copy_from_slice(&order.u64_bytes(guid.0));
        }
    }

    /// The GUIDs of all descriptors.
    pub fn guids(&self, symbols: &SymbolTable) -> Guids<'_> {
        let last = self.all[self.guids.len()..].iter().map(|it| Guid::of(symbols.name(it.name)));
        Guids { batched: &self.guids, last: last.collect(), blanks: &self.blanks }
    }

    /// Notes that the symbol `probed_in` holds probes of the function `guid`.
    #[inline]
    pub fn want(&mut self, guid: Guid, probed_in: SymbolIndex) {
        // The same few functions are inlined over and over, and a look-up is quicker than `entry`.
        if !self.wanted.contains_key(&guid) {
            self.wanted.insert(guid, probed_in);
        }
    }

    pub fn supply(&mut self, growth: Growth) {
        growth.supply(&mut self.all);
        growth.supply(&mut self.guids);
    }

    /// Returns an error for the first function that has probes but no descriptor.
    pub fn check_none_missing(&self, symbols: &SymbolTable) -> Result<(), Error> {
        let (guids, mut found) = (self.guids(symbols), Set::default());
        // Inlined functions are often described last, so we start from the end.
        for &guid in guids.last.iter().chain(guids.batched.iter().rev()) {
            if found.len() == self.wanted.len() {
                break;
            }
            if self.wanted.contains_key(&guid) {
                found.insert(guid);
            }
        }
        let Some((&guid, &probed_in)) = self.wanted.iter().find(|entry| !found.contains(entry.0))
        else {
            return Ok(());
        };
        // A probe has only the GUID, so look for a name with that hash to put in the message.
        let named = symbols.iter().find(|&(index, _)| Guid::of(symbols.name(index)) == guid);
        let name = named.map(|(index, _)| symbols.owned_name(index));
        Err(Error::new(
            "function",
            symbols.name(probed_in),
            Cause::MissingDescriptor { guid, name },
        ))
    }
}

/// What a writer needs in order to treat every descriptor as hashed.
pub(crate) struct Guids<'a> {
    batched: &'a [Guid],
    /// Those of the batch that is not full.
    last: Vec<Guid>,
    blanks: &'a [Blank],
}

impl Guids<'_> {
    #[inline]
    pub fn get(&self, index: DescriptorIndex) -> Guid {
        match self.batched.get(index.get()) {
            Some(&guid) => guid,
            None => self.last[index.get() - self.batched.len()],
        }
    }

    /// Passes a range of `probes` to `write` in parts, with a GUID in the place of each blank.
    #[inline]
    pub fn write_probes(
        &self,
        probes: &[u8],
        range: Range<usize>,
        order: ByteOrder,
        mut write: impl FnMut(&[u8]),
    ) {
        let mut written = range.start;
        let earlier = self.blanks.iter().take_while(|blank| blank.start < range.end);
        for blank in earlier.filter(|blank| blank.start >= range.start) {
            write(&probes[written..blank.start]);
            write(&order.u64_bytes(self.get(blank.descriptor).0));
            written = blank.start + 8;
        }
        write(&probes[written..range.end]);
    }
}
