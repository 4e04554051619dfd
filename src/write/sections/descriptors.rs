//! The probe descriptors of an object, and the GUIDs that need one.
//!
//! A descriptor is *explicit* if it was added by a call of its own, and *implied* if it comes from
//! a function's CFG hash. The difference decides where its section goes in the file.

use std::hash::BuildHasherDefault;

use crate::format::probe::{CfgHash, Guid};
use crate::util::hash::{GuidHasher, Set};
use crate::write::error::{Cause, Error};
use crate::write::index::{DescriptorIndex, SymbolIndex};
use crate::write::options::DescriptorPlacement;
use crate::write::symbols::SymbolTable;

#[derive(Clone, Debug, Default)]
pub(crate) struct Descriptors {
    all: Vec<Descriptor>,
    /// The explicit descriptors, each with the number of sections that existed when it was added,
    /// which fixes its place in the file. Implied ones go after the last function or data item.
    pub explicit: Vec<(u32, DescriptorIndex)>,
    /// The functions that have probes and so need a descriptor by the time the object is written.
    /// Each maps to the first symbol that holds its probes, which an error will name.
    wanted: indexmap::IndexMap<Guid, SymbolIndex, BuildHasherDefault<GuidHasher>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Descriptor {
    pub guid: Guid,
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

    #[cfg(feature = "spec")]
    pub fn wanted_count(&self) -> usize {
        self.wanted.len()
    }

    /// The GUID of `name`. It is taken from the name's descriptor if there is one, which saves
    /// computing an MD5.
    #[inline]
    pub fn guid(&self, name: SymbolIndex, symbols: &SymbolTable) -> Guid {
        match symbols[name].descriptor {
            Some(index) => self.get(index).guid,
            None => Guid::of(symbols.name(name)),
        }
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
    #[inline]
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

    /// Notes that the symbol `probed_in` holds probes of the function `guid`.
    #[inline]
    pub fn want(&mut self, guid: Guid, probed_in: SymbolIndex) {
        self.wanted.entry(guid).or_insert(probed_in);
    }

    /// Returns an error for the first function that has probes but no descriptor.
    pub fn check_none_missing(&self, symbols: &SymbolTable) -> Result<(), Error> {
        let mut found = Set::default();
        for descriptor in &self.all {
            if found.len() == self.wanted.len() {
                break;
            }
            if self.wanted.contains_key(&descriptor.guid) {
                found.insert(descriptor.guid);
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
