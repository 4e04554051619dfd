//! The numbers that stand for names and for copies of groups in a link.

use crate::util::escape::Quoted;
use crate::util::hash::Set;

/// A position in the list of all objects' groups.
pub(super) type CopyId = u32;

/// The number of a symbol's name or of a signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct NameId(u32);

impl NameId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, Default)]
pub(super) struct Names(Set<Box<[u8]>>);

impl Names {
    pub fn number(&mut self, name: &[u8]) -> NameId {
        self.find(name).unwrap_or_else(|| NameId(self.0.insert_full(name.into()).0 as u32))
    }

    pub fn find(&self, name: &[u8]) -> Option<NameId> {
        self.0.get_index_of(name).map(|index| NameId(index as u32))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn quoted(&self, id: NameId) -> Quoted<&[u8]> {
        Quoted(&self.0[id.index()])
    }
}
