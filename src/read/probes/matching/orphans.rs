//! Deals with records whose own symbol is gone.
//!
//! Such a record may find no symbol at all, because its code is dead or because only the symbol was
//! removed. Or it may find a *stranger*: a function of the same name, from a unit without probes.

use super::Matcher;
use super::gaps::{Gap, Gaps};
use super::order::{Linker, Order};
use crate::read::ReadError;
use crate::read::probes::Reason;
use crate::read::probes::code::Candidate;
use crate::read::probes::scan::{Fate, Record};
use crate::util::hash::{Map, Set};

/// How many functions on each side of a local one are searched for a call to it.
const NEIGHBOURS: usize = 4;

impl Matcher<'_> {
    fn has_fate(&self, reason: Reason) -> bool {
        self.records.iter().any(|record| record.fate == Fate::Discarded(reason))
    }

    /// Withdraws the uncontested records that seem to have found a stranger.
    ///
    /// Only a linker that keeps the records of dead code can cause that. A stranger is local, and
    /// no other function of its unit has probes. So few symbols need a closer look.
    pub(super) fn doubt_strangers(&mut self) {
        if self.file.is_relocatable() || self.order == Order::Sorted {
            return;
        }
        let has_dead = self.has_fate(Reason::Dead);
        let units = self.code.candidates.iter().filter_map(|it| it.unit).max();
        let mut anchors_in = vec![0_u32; units.map_or(0, |last| last.get() as usize + 1)];
        for unit in self.anchors().filter_map(|(_, symbol)| symbol.unit) {
            anchors_in[unit.get() as usize] += 1;
        }
        let is_suspect = |symbol: &Candidate| {
            symbol.is_local
                && !symbol.is_hidden
                && symbol.unit.map_or(has_dead, |unit| anchors_in[unit.get() as usize] == 1)
        };
        let suspects: Map<_, _> = self.anchors().filter(|it| is_suspect(it.1)).collect();
        if suspects.is_empty() {
            return;
        }

        let is_sure = |record: u32| !suspects.contains_key(&record);
        let trusts_calls = self.sample_has_calls(self.anchors().filter(|it| is_sure(it.0)));
        let trusts_calls = trusts_calls.unwrap_or(has_dead);
        let units = self.direction(is_sure).map(|direction| self.bound_units(direction, is_sure));
        let neighbours = if has_dead { self.functions_by_address() } else { Vec::new() };
        let mut doubted = suspects.clone();
        doubted.retain(|&record, symbol| {
            let units = units.as_ref().zip(self.order.unit(symbol));
            units.is_some_and(|(units, unit)| !units[record as usize].contains(&unit))
                || (trusts_calls && !self.text.has_calls(symbol, &self.first_calls(record)))
                || self.is_called_without_probes(symbol, &neighbours)
        });
        doubted.into_keys().for_each(|record| self.discard(record, Reason::Ambiguous));
    }

    /// Every function that has a size, with whether any record has its name.
    fn functions_by_address(&self) -> Vec<(Candidate, bool)> {
        let probed: Set<_> = self.records.iter().map(|record| record.owner).collect();
        let sized = self.code.candidates.iter().filter(|it| it.size > 0);
        let mut functions: Vec<_> = sized.map(|it| (*it, probed.contains(&it.guid))).collect();
        // Of several names for one function, keep one that has a record.
        functions.sort_unstable_by_key(|&(it, is_probed)| (it.address, !is_probed));
        functions.dedup_by_key(|it| it.0.address);
        functions
    }

    /// Whether a nearby function without probes calls this local one. The two are then from one
    /// unit, and a compiler gives probes to all of a unit's functions or to none.
    fn is_called_without_probes(
        &self,
        symbol: &Candidate,
        functions: &[(Candidate, bool)],
    ) -> bool {
        let at = functions.partition_point(|it| it.0.address < symbol.address);
        let mut near = at.saturating_sub(NEIGHBOURS)..functions.len().min(at + NEIGHBOURS + 1);
        // mold makes global symbols local too, and any unit can call those.
        let may_be_global = self.order == Order::SymbolTable(Linker::MoldOrLld);
        near.any(|at| {
            let (caller, is_probed) = functions[at];
            let is_other_unit = caller.unit.is_some() && caller.unit != symbol.unit;
            let next = functions.get(at + 1).map_or(u64::MAX, |it| it.0.address);
            let size = (self.text.at(caller.address).len() as u64).min(caller.size.into());
            let mut code = caller.address..caller.address.saturating_add(size).min(next);
            !is_probed
                && !is_other_unit
                && !(may_be_global && (symbol.unit.is_none() || caller.symbol < symbol.symbol))
                && code.any(|at| self.text.target_of_call(at) == Some(symbol.address))
        })
    }

    /// Changes the reason of the records without a symbol whose code may well be in the file.
    pub(super) fn tell_unnamed_from_dead(&mut self) -> Result<(), ReadError> {
        let is_dead = |record: &Record| record.fate == Fate::Discarded(Reason::Dead);
        if self.file.is_relocatable() {
            for record in self.records.iter_mut().filter(|record| is_dead(record)) {
                if self.file.section(record.section)?.header.sh_link != 0 {
                    record.fate = Fate::Discarded(Reason::Unnamed);
                }
            }
            return Ok(());
        }
        // Once the local symbols are gone, a local function's record can also lose to a global one.
        let has_locals = self.code.candidates.iter().any(|it| it.is_local && !it.is_hidden);
        let code = self.code;
        let may_be_local = |record: &Record| {
            record.fate == Fate::Discarded(Reason::Duplicate)
                && !has_locals
                && !code.candidates[code.named(record.owner)].iter().any(|it| it.is_weak)
        };
        if !self.records.iter().any(|record| is_dead(record) || may_be_local(record)) {
            return Ok(());
        }

        // A linker that sorts records drops those of dead code, so there any gap will do. Otherwise
        // a gap must border on code with probes, since system libraries have unnamed code too. And
        // such gaps must add up to more than the losing weak copies account for.
        let is_sorted = self.order == Order::Sorted;
        let gaps = Gaps::new(&self.text, self.code, if is_sorted { 1 } else { 16 });
        let mut unprobed_edges: Set<_> =
            gaps.iter().flat_map(|gap| [gap.addresses.start, gap.addresses.end]).collect();
        let placed = self.records.iter().filter_map(|record| match record.fate {
            Fate::Placed(symbol) => Some(self.symbol(symbol)),
            _ => None,
        });
        for symbol in placed {
            unprobed_edges.swap_remove(&symbol.address);
            unprobed_edges.swap_remove(&symbol.address.wrapping_add(symbol.size.into()));
        }
        let is_beside_probes = |gap: &Gap| {
            let edges = [gap.addresses.start, gap.addresses.end];
            !gap.follows_unsized && edges.iter().any(|edge| !unprobed_edges.contains(edge))
        };
        let sizes = gaps
            .iter()
            .filter(|gap| is_sorted || !has_locals || is_beside_probes(gap))
            .map(Gap::size);
        let losers = self.records.iter().filter(|record| {
            matches!(record.fate, Fate::Discarded(Reason::Duplicate | Reason::Ambiguous))
        });
        // A function's last block and its padding lie beyond its last probe.
        let of_losers: u64 = losers.map(|record| u64::from(record.extent) + 48).sum();
        let is_explained = sizes.clone().fold(0, u64::saturating_add) <= of_losers;
        if is_explained && has_locals && !is_sorted {
            return Ok(());
        }
        let longest = gaps.iter().map(Gap::size).max();
        for record in self.records.iter_mut() {
            if (is_dead(record) || (may_be_local(record) && !is_explained))
                && longest >= Some(record.extent.into())
            {
                record.fate = Fate::Discarded(Reason::Unnamed);
            }
        }
        Ok(())
    }
}
