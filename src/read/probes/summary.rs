//! Counts of what was decoded and what was not.

use std::fmt;

use crate::format::probe::Guid;

/// Counts for one file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The probes decoded. Sentinels and discarded probes are not among them.
    pub probes: u64,
    /// The function symbols that they are in.
    pub symbols: u64,
    /// How many of those symbols got their probes by the order of the file alone. See
    /// [`DecodedProbe::is_placed_by_order`](super::DecodedProbe::is_placed_by_order).
    pub placed_by_order: u64,
    /// The distinct descriptors.
    pub descriptors: u64,
    /// The size of all probe sections, once decompressed.
    pub probe_bytes: u64,
    /// The size of all descriptor sections, once decompressed.
    pub descriptor_bytes: u64,
    /// The source functions of decoded probes that have no descriptor, and so no name; ascending.
    pub undescribed: Vec<Guid>,
    /// What was set aside, in file order.
    pub discarded: Vec<Discarded>,
}

/// The probes of one function that were set aside, with all of its inlinees'.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Discarded {
    /// The source function at the root of the first of its trees.
    pub function: Guid,
    /// Why.
    pub reason: Reason,
    /// How many probes.
    pub probes: u64,
    /// How many bytes they take.
    pub bytes: u64,
}

/// Why probes were set aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// Neither the function's symbol nor its code is in the file: the linker dropped the code and
    /// kept its probes.
    Dead,
    /// Another copy of the function has the symbol, as when one weak definition wins over another.
    Duplicate,
    /// The code was folded into an identical function, whose own probes are used.
    Folded,
    /// The probes do not fit within any symbol of the function's name.
    Misfit,
    /// The file does not settle which function they belong to, as among several of one name.
    Ambiguous,
    /// The function's symbol is not in the file, but its code may well be, as after `strip -x`.
    Unnamed,
}

/// One lower-case word.
impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Dead => "dead",
            Self::Duplicate => "duplicate",
            Self::Folded => "folded",
            Self::Misfit => "misfit",
            Self::Ambiguous => "ambiguous",
            Self::Unnamed => "unnamed",
        })
    }
}
