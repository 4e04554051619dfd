//! A record: the probes of one symbol. `scan` finds the records, `matching` decides their fates,
//! and `place` acts on those.

use super::Reason;
use super::sections::ProbeSection;
use crate::format::probe::Guid;

/// Consecutive trees of one probe section that are placed together.
#[derive(Clone, Copy, Debug)]
pub(super) struct Record {
    /// The hash of its symbol's name. It is meaningless for an absolute record.
    pub owner: Guid,
    /// The source function at the root of its first tree.
    pub root: Guid,
    /// Its position in the list of probe sections. It takes the bytes `start..end` of that section.
    pub section: u32,
    pub start: u32,
    pub end: u32,
    /// How many probes it has, not counting sentinels.
    pub probes: u32,
    /// The largest offset of a probe from the symbol; `u32::MAX` if one is negative or larger.
    pub extent: u32,
    pub fate: Fate,
    /// Meaningless unless it is placed.
    pub basis: Basis,
    /// Whether it has several trees, and none of their roots is named like the symbol. It could
    /// then really be the records of several symbols of one name, whose GUIDs happen to ascend.
    pub may_be_several: bool,
}

impl Record {
    pub fn bytes<'a>(&self, sections: &'a [ProbeSection]) -> &'a [u8] {
        &sections[self.section as usize].bytes[self.start as usize..self.end as usize]
    }
}

/// What has been decided about a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    /// Its offsets count from a symbol that `matching` has yet to choose.
    Open,
    /// Its offsets count from the symbol at this position in `Code::candidates`.
    Placed(u32),
    Discarded(Reason),
    /// It starts at an absolute address, and its deltas run on from tree to tree.
    Absolute,
}

/// What the placement of a record rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Basis {
    /// No other record fits its symbol, or it fits no other symbol.
    Sure,
    /// It may be another symbol's record, but then it has the same bytes as the right one.
    Interchangeable,
    /// Only the order of the file rules out another answer.
    Order,
}
