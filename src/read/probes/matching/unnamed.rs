//! Decides whether a record that found no symbol lost its code, or only its name.
//!
//! After `strip -x`, the local `helper` has no symbol, but its code is still there as a gap. Its
//! record is then reported as unnamed and not as dead, since a profile will lack live code. Either
//! way it is not placed.

use super::gaps::{Gap, Gaps};
use super::link::Sorting;
use super::matcher::Matcher;
use crate::read::probes::Reason;
use crate::read::probes::record::{Fate, Record};
use crate::util::hash::Set;

impl Matcher<'_> {
    /// Changes the reason of the records without a symbol whose code may well be in the file.
    pub(super) fn tell_unnamed_from_dead(&mut self, gaps: &Gaps) {
        let is_dead = |record: &Record| record.fate == Fate::Discarded(Reason::Dead);
        if self.file.is_relocatable() {
            for record in self.records.iter_mut() {
                if is_dead(record) && self.sections[record.section as usize].link != 0 {
                    record.fate = Fate::Discarded(Reason::Unnamed);
                }
            }
            return;
        }
        // Once the local symbols are gone, a local function's record can also lose to a global one.
        let has_locals = self.code.has_private;
        let code = self.code;
        let may_be_local = |record: &Record| {
            record.fate == Fate::Discarded(Reason::Duplicate)
                && !has_locals
                && !code.candidates[code.named(record.owner)].iter().any(|it| it.is_weak)
        };
        if !self.records.iter().any(|record| is_dead(record) || may_be_local(record)) {
            return;
        }

        // A linker that sorts records drops those of dead code, so there any gap will do. Otherwise
        // a gap must border on code with probes, since system libraries have unnamed code too. And
        // such gaps must add up to more than the losing weak copies account for.
        let is_sorted = self.link.sorting == Sorting::All;
        let gaps: Vec<_> = gaps.iter().filter(|gap| is_sorted || gap.size() >= 16).collect();
        let mut unprobed_edges: Set<_> =
            gaps.iter().flat_map(|gap| [gap.addresses.start, gap.addresses.end]).collect();
        let placed = self.records.iter().filter_map(|record| match record.fate {
            Fate::Placed(symbol) => Some(self.symbol(symbol)),
            _ => None,
        });
        for symbol in placed {
            unprobed_edges.swap_remove(&symbol.address);
            unprobed_edges.swap_remove(&symbol.end());
        }
        let is_beside_probes = |gap: &Gap| {
            let edges = [gap.addresses.start, gap.addresses.end];
            !gap.follows_unsized && edges.iter().any(|edge| !unprobed_edges.contains(edge))
        };
        let sizes = gaps
            .iter()
            .copied()
            .filter(|gap| is_sorted || !has_locals || is_beside_probes(gap))
            .map(Gap::size);
        let losers = self.records.iter().filter(|record| {
            matches!(record.fate, Fate::Discarded(Reason::Duplicate | Reason::Ambiguous))
        });
        // A function's last block and its padding lie beyond its last probe.
        let of_losers: u64 = losers.map(|record| u64::from(record.extent) + 48).sum();
        let is_explained = sizes.clone().fold(0, u64::saturating_add) <= of_losers;
        if is_explained && has_locals && !is_sorted {
            return;
        }
        let longest = gaps.iter().map(|gap| gap.size()).max();
        for record in self.records.iter_mut() {
            if (is_dead(record) || (may_be_local(record) && !is_explained))
                && longest >= Some(record.extent.into())
            {
                record.fate = Fate::Discarded(Reason::Unnamed);
            }
        }
    }
}
