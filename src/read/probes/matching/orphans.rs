//! Tells whether a linked file may have *orphans*: records whose own symbol is gone.
//!
//! There are two ways to get one. `--gc-sections` drops a function, and the linker keeps its
//! record. Or a weak function loses to another, and keeps its record and its code, which is then a
//! gap.
//!
//! Most orphans are harmless and easy to see: no symbol has their name, or their name has more
//! records than symbols. What matters is whether there may be others, which have found a stranger.
//! A file with three gaps and only two such records, for example, has one gap unexplained.

use std::ops::Range;

use super::gaps::{Gap, Gaps};
use super::link::Sorting;
use super::matcher::{Matcher, Namesakes};
use crate::format::probe::Guid;
use crate::read::probes::Reason;
use crate::read::probes::code::{Candidate, Collection};
use crate::read::probes::record::Fate;
use crate::util::hash::Set;

pub(super) struct Orphans {
    pub dead: DeadRecords,
    /// The gaps of which any may be the code of a record that seems to have a symbol; ascending.
    pub unexplained: Vec<Range<u64>>,
}

/// Whether the file has records of code that was dropped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DeadRecords {
    None,
    /// Code may have been dropped without its records.
    Possible,
    /// Code was dropped, and the linker keeps the records of such code.
    Expected,
}

/// How many records have no symbol of their name.
pub(super) fn without_symbol(matcher: &Matcher) -> usize {
    matcher.records.iter().filter(|it| it.fate == Fate::Discarded(Reason::Dead)).count()
}

/// How many records are beyond the number of symbols of their name.
pub(super) fn spare(shared: &[Namesakes]) -> usize {
    shared.iter().map(|it| it.records.len().saturating_sub(it.symbols.len())).sum()
}

impl Orphans {
    pub fn look_for(matcher: &Matcher, shared: &[Namesakes], gaps: &Gaps) -> Self {
        /// More gaps than this show a library whose local symbols were removed.
        const FEW_GAPS: usize = 8;
        let Matcher { code, text, link, .. } = matcher;
        let (dead, spare) = (without_symbol(matcher), spare(shared));

        // A gap after a symbol without a size is that symbol's code, and a debug file has no code.
        let is_code = |gap: &&Gap| !gap.follows_unsized && !text.at(gap.addresses.start).is_empty();
        let mut gaps: Vec<_> = gaps.iter().filter(is_code).map(|it| it.addresses.clone()).collect();
        let has_lost_code = dead + spare > 0 && gaps.is_empty();
        if gaps.len() > FEW_GAPS {
            let edges: Set<_> =
                matcher.sure_records().flat_map(|(_, it)| [it.address, it.end()]).collect();
            gaps.retain(|gap| edges.contains(&gap.start) || edges.contains(&gap.end));
        }
        // `-x` removes the symbols of the C runtime's code, which follows `_start`.
        if code.collection != Collection::Unknown && code.address_of("frame_dummy").is_none() {
            let start = code.candidates[code.named(Guid::of("_start"))].first();
            gaps.retain(|gap| Some(gap.start) != start.map(Candidate::end));
        }
        if gaps.len() <= spare + if code.collection == Collection::Done { 0 } else { dead } {
            gaps.clear();
        }
        let dead = match (code.collection, link.sorting) {
            _ if has_lost_code => DeadRecords::Expected,
            (Collection::NotDone, _) => DeadRecords::None,
            _ if dead > 0 => DeadRecords::Expected,
            (Collection::Unknown, Sorting::All) => DeadRecords::None,
            // `-r` of GNU ld joins the records of many sections, which then stay or go together.
            (Collection::Unknown, _) | (Collection::Done, Sorting::All) => DeadRecords::Possible,
            (Collection::Done, _) => DeadRecords::Expected,
        };
        Self { dead, unexplained: gaps }
    }

    pub fn are_possible(&self) -> bool {
        self.dead != DeadRecords::None || !self.unexplained.is_empty()
    }

    /// Whether code was dropped, so that a record without a symbol need have no gap.
    pub fn may_lack_gaps(&self) -> bool {
        self.dead == DeadRecords::Expected
    }

    /// Whether an unexplained gap touches these addresses.
    pub fn has_gap_at(&self, addresses: Range<u64>) -> bool {
        let first = self.unexplained.partition_point(|gap| gap.end < addresses.start);
        self.unexplained.get(first).is_some_and(|gap| gap.start <= addresses.end)
    }
}
