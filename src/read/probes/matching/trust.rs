//! Settles contests by the order of the records, where the file bears that order out.
//!
//! Take the example of the parent module: two records called `helper`, and two such symbols. If the
//! linker sorted the records by the addresses of their code, the first record belongs to the symbol
//! with the lower address. If it left them as they came, that record belongs to the symbol from
//! `a.c`, which is the one that `first` calls. Usually the two answers agree. But suppose that the
//! `helper` of `b.c` is cold, and that the linker has moved its code to the front:
//!
//! ```text
//! records   first  helper  second  helper
//! code      helper (b.c)  first  helper (a.c)  second
//! ```
//!
//! Going by address would now swap the two. The anchor `first` speaks against that reading: its
//! record comes before both of the others, and yet its code comes after one of theirs.
//!
//! So a file can be read in two ways. *By address*, the records are in the order of their code. *By
//! unit*, each unit's records are together, so that a record is among its symbol's escorts. Even a
//! linker that sorts records leaves some by unit, since `ld -r` joins probe sections, and joins the
//! sections of code that have one name. So neither reading is taken on trust. Each must agree with
//! the anchors, and where the code was rearranged, the other must not give another answer.

use std::ops::RangeInclusive;

use super::gaps::Gaps;
use super::in_order::{Outcome, Pairing};
use super::layout::Layout;
use super::line::Line;
use super::order::{Linker, Sorting};
use super::shuffle::{Direction, Tidiness};
use super::strangers::Orphans;
use super::units::{Escorts, Span, Units};
use super::{Contest, Matcher};
use crate::read::probes::code::Candidate;
use crate::read::probes::record::{Basis, Fate};
use crate::read::probes::{Descriptor, Reason};
use crate::util::hash::Map;

/// What a linked file as a whole shows.
pub(super) struct Evidence<'a> {
    layout: &'a Layout,
    gaps: &'a Gaps,
    orphans: &'a Orphans,
    line: Line,
    units: Units,
    /// For each record, the units that it can have come from. Empty if that is not known.
    bounds: Vec<RangeInclusive<u32>>,
    tidiness: Tidiness,
    anchors: usize,
}

/// What comes of reading a contest by unit.
enum ByUnit {
    /// Some symbol has no escorts.
    Unknown,
    /// The units' records are not together.
    Refuted,
    Paired(Pairing),
}

impl<'a> Matcher<'a> {
    pub(super) fn gather<'b>(
        &self,
        layout: &'b Layout,
        gaps: &'b Gaps,
        orphans: &'b Orphans,
        descriptors: &[Descriptor],
    ) -> Evidence<'b> {
        let mut tidiness = self.tidiness(layout, descriptors);
        if !self.can_shuffle() {
            tidiness.direction = Direction::Forward;
        }
        let is_in_link_order = self.order.sorting == Sorting::None
            && (!self.can_shuffle() || tidiness.suffices_with_escorts());
        let bounds =
            if is_in_link_order { self.bound_units(tidiness.direction) } else { Vec::new() };
        let (line, units, anchors) =
            (self.line(layout), Units::new(self, layout), self.anchors().count());
        Evidence { layout, gaps, orphans, line, units, bounds, tidiness, anchors }
    }

    /// The addresses of the anchors. Moved code counts only if its records were moved too.
    pub(super) fn line(&self, layout: &Layout) -> Line {
        let is_sorted = self.order.sorting == Sorting::All;
        Line::new(self.records, |record| {
            Some(self.anchor(record).filter(|it| is_sorted || !layout.is_moved(it))?.address)
        })
    }

    fn can_shuffle(&self) -> bool {
        matches!(self.order.linker, Linker::Lld | Linker::Mold)
    }

    /// Places or discards the records of a contest that are still open. An object has no evidence.
    pub(super) fn settle_by_order(&mut self, contest: &Contest, evidence: Option<&Evidence>) {
        let Contest { records, symbols } = contest;
        let section = |&record: &u32| self.record(record).section;
        let is_in_one_section = records.iter().all(|at| section(at) == section(&records[0]));
        let pairing = match (evidence, &symbols[..]) {
            _ if !is_in_one_section || self.count_misleads(contest) => None,
            (None, _) => self.pair_in_object(contest),
            (Some(evidence), &[symbol]) => self.choose_for_lone_symbol(records, symbol, evidence),
            (Some(evidence), _) if self.order.sorting == Sorting::All => {
                self.pair_sorted(contest, evidence)
            }
            (Some(evidence), _) => self.pair_unsorted(contest, evidence),
        };
        // What the contents have settled stands, and an order that differs from it is wrong.
        let agrees = |pairing: &Pairing| {
            records.iter().zip(pairing).all(|(&at, outcome)| {
                match (self.record(at).fate, outcome) {
                    (Fate::Placed(own), &Outcome::Paired(other)) => own == other,
                    (Fate::Placed(_), Outcome::Spare) => false,
                    _ => true,
                }
            })
        };
        let pairing = pairing.filter(agrees);
        // Without an order, equal bytes may still settle some.
        if pairing.is_none() && self.can_search(contest) {
            self.eliminate(contest, Basis::Interchangeable);
        }
        for (at, &record) in records.iter().enumerate() {
            match pairing.as_ref().map(|it| it[at]) {
                _ if self.record(record).fate != Fate::Open => {}
                Some(Outcome::Paired(symbol)) => self.place(record, symbol, Basis::Order),
                Some(Outcome::Spare) => self.discard(record, Reason::Duplicate),
                _ => self.discard(record, self.doubt(record, symbols)),
            }
        }
    }

    /// In an object, code and records keep their order as long as each are in one section.
    fn pair_in_object(&self, Contest { records, symbols }: &Contest) -> Option<Pairing> {
        let mut symbols = symbols.clone();
        symbols.sort_by_key(|&at| self.symbol(at).place());
        let (first, last) = (self.symbol(*symbols.first()?), self.symbol(*symbols.last()?));
        let holds = first.section == last.section && records.len() == symbols.len();
        self.pair_in_order(records, &symbols, |_, _| holds)
    }

    /// Reads a contest by address. Also says whether the symbol table has the same order.
    fn by_address(&self, contest: &Contest, evidence: &Evidence) -> Option<(Pairing, bool)> {
        let mut symbols = contest.symbols.clone();
        symbols.sort_by_key(|&at| self.symbol(at).address);
        let pairing = self.pair_in_order(&contest.records, &symbols, |record, at| {
            self.may_share_unit(record, symbols[at], evidence)
        })?;
        let pairs = self.pairs(contest, &pairing).map(|(record, it)| (record, it.address));
        let pairs: Vec<_> = pairs.collect();
        let are_separate = pairs.array_windows().all(|&[a, b]| evidence.line.separates(a, b));
        are_separate.then(|| (pairing, self.are_listed_in_order(&symbols, Direction::Forward)))
    }

    /// Reads a contest by unit.
    fn by_unit(&self, contest: &Contest, evidence: &Evidence) -> ByUnit {
        let Some(units) = self.escorted(contest, evidence) else { return ByUnit::Unknown };
        // A record must lie clear of the escorts of the symbols before and after its own.
        let is_clear = |record: u32, at: usize| {
            units[..at].last().is_none_or(|it| it.1.records.last < record.into())
                && units.get(at + 1).is_none_or(|it| it.1.records.first > record.into())
                && self.may_share_unit(record, units[at].0, evidence)
        };
        let symbols: Vec<_> = units.iter().map(|it| it.0).collect();
        let are_apart = Span::are_apart(units.iter().map(|it| it.1.records));
        let pairing = self.pair_in_order(&contest.records, &symbols, is_clear);
        pairing.filter(|_| are_apart).map_or(ByUnit::Refuted, ByUnit::Paired)
    }

    /// Each symbol with its escorts, if it has any.
    fn escorts(&self, contest: &Contest, evidence: &Evidence) -> Vec<(u32, Option<Escorts>)> {
        let symbols: Vec<_> = contest.symbols.iter().map(|&at| self.symbol(at)).collect();
        contest.symbols.iter().copied().zip(evidence.units.escorts(self, &symbols)).collect()
    }

    /// The symbols with their escorts, if all have some, in the order of the escorts' records.
    fn escorted(&self, contest: &Contest, evidence: &Evidence) -> Option<Vec<(u32, Escorts)>> {
        let units = self.escorts(contest, evidence).into_iter().map(|it| Some((it.0, it.1?)));
        let mut units: Vec<_> = units.collect::<Option<_>>()?;
        units.sort_by_key(|it| it.1.records.first);
        Some(units)
    }

    /// Pairs the records of a file in which all should be sorted.
    fn pair_sorted(&self, contest: &Contest, evidence: &Evidence) -> Option<Pairing> {
        /// With fewer, the anchors of rearranged code can be in order by chance.
        const ENOUGH_ANCHORS: usize = 10;
        let Evidence { layout, line, tidiness, .. } = evidence;
        let (pairing, is_listed_so) = self.by_address(contest, evidence)?;
        let is_exact = |(record, it): (u32, &Candidate)| line.admits((record, it.address));
        let are_exact = self.pairs(contest, &pairing).all(is_exact);
        let has_moved = contest.symbols.iter().any(|&at| layout.is_moved(self.symbol(at)));
        let holds = match (self.by_unit(contest, evidence), is_listed_so) {
            (ByUnit::Paired(other), true) if other == pairing => true,
            (ByUnit::Paired(other), false) if other == pairing => {
                self.is_code_by_unit(contest, evidence) || are_exact
            }
            (ByUnit::Paired(_), _) => is_listed_so && are_exact,
            (_, true) if are_exact => true,
            (_, true) if has_moved => self.were_moved_along(contest, &pairing, evidence),
            (_, true) => {
                tidiness.suffices_alone()
                    || (tidiness.is_perfect && self.is_code_by_unit(contest, evidence))
            }
            (_, false) => are_exact && evidence.anchors >= ENOUGH_ANCHORS,
        };
        holds.then_some(pairing)
    }

    /// Whether the records of the moved symbols were moved along with them. If one stayed with its
    /// unit, each record before it would seem to be that of the previous unit's symbol.
    fn were_moved_along(&self, contest: &Contest, pairing: &Pairing, evidence: &Evidence) -> bool {
        let is_moved = |address: u64| !evidence.layout.unmoved.contains(&address);
        let escorts: Map<_, _> = self.escorts(contest, evidence).into_iter().collect();
        contest.records.iter().zip(pairing).all(|(&record, outcome)| {
            let &Outcome::Paired(symbol) = outcome else { return true };
            let (address, (before, after)) =
                (self.symbol(symbol).address, evidence.line.room(record));
            match is_moved(address) {
                true => {
                    (before <= address || is_moved(before)) && (after >= address || is_moved(after))
                }
                false => {
                    before <= address
                        || escorts[&symbol].is_some_and(|it| it.records.last > record.into())
                }
            }
        })
    }

    /// Pairs the records of a file in which some or all are in link order.
    fn pair_unsorted(&self, contest: &Contest, evidence: &Evidence) -> Option<Pairing> {
        let Evidence { layout, tidiness, .. } = evidence;
        if !self.is_code_by_unit(contest, evidence) {
            return None;
        }
        let Some(units) = self.escorted(contest, evidence) else {
            // Without escorts, the code must be in link order, and so must all the records.
            let (pairing, is_listed_so) = self.by_address(contest, evidence)?;
            let holds = is_listed_so
                && self.order.sorting == Sorting::None
                && !contest.symbols.iter().any(|&at| layout.is_moved(self.symbol(at)))
                && (tidiness.suffices_alone() || (tidiness.is_perfect && !self.can_shuffle()));
            return holds.then_some(pairing);
        };
        let ByUnit::Paired(pairing) = self.by_unit(contest, evidence) else { return None };
        let symbols: Vec<_> = units.iter().map(|it| it.0).collect();
        // lld can shuffle the records alone, which only their own order shows.
        let follows_code = || self.by_address(contest, evidence).is_some_and(|it| it.0 == pairing);
        let is_lld_unsorted =
            (self.order.linker, self.order.sorting) == (Linker::Lld, Sorting::None);
        let holds = (!self.can_shuffle() || tidiness.suffices_with_escorts())
            && (!is_lld_unsorted || follows_code())
            && (self.order.sorting == Sorting::Some
                || self.are_listed_in_order(&symbols, tidiness.direction))
            && !self.may_be_rotated(contest, &pairing, &units, evidence);
        holds.then_some(pairing)
    }

    /// Whether each symbol's code, with that of its escorts, keeps clear of the others'.
    fn is_code_by_unit(&self, contest: &Contest, evidence: &Evidence) -> bool {
        let span = |(at, escorts): (u32, Option<Escorts>)| {
            let own = Span::of_unmoved(self.symbol(at), evidence.layout);
            escorts.map_or(own, |it| it.addresses.and(own))
        };
        Span::are_apart(self.escorts(contest, evidence).into_iter().map(span))
    }

    /// Whether the record of a moved symbol may have left its unit, so that every record that it
    /// passed seems to be of the next unit. Its address cannot show that.
    fn may_be_rotated(
        &self,
        contest: &Contest,
        pairing: &Pairing,
        units: &[(u32, Escorts)],
        evidence: &Evidence,
    ) -> bool {
        let pairs: Vec<_> = self.pairs(contest, pairing).collect();
        let is_moved = |at: usize| evidence.layout.is_moved(self.symbol(units[at].0));
        if pairs.len() < units.len() {
            return (0..units.len()).any(is_moved);
        }
        let leads = |at: usize| u64::from(pairs[at].0) < units[at].1.records.first;
        let trails = |at: usize| u64::from(pairs[at].0) > units[at].1.records.last;
        let is_exact = |at: usize| evidence.line.admits((pairs[at].0, pairs[at].1.address));
        let may_go_ahead = |at| self.order.sorting == Sorting::Some && is_moved(at) && leads(at);
        let opens_unit =
            |record: u32, at: usize| u64::from(record) + 1 == units[at].1.records.first;
        let may_go_behind = |at: usize| {
            let may_pass = trails(at) && (!is_exact(at) || opens_unit(pairs[at - 1].0, at));
            is_moved(at - 1) && trails(at - 1) && !is_moved(at) && may_pass
        };
        // Sorting takes it ahead, and `-r` of lld takes it behind the ordinary code's records.
        (1..units.len()).any(|at| may_go_ahead(at) || may_go_behind(at))
    }

    /// Chooses among several records for one symbol: that of a weak function's winning copy, or of
    /// the one local function that was not dropped.
    fn choose_for_lone_symbol(
        &self,
        records: &[u32],
        at: u32,
        evidence: &Evidence,
    ) -> Option<Pairing> {
        let Evidence { gaps, line, tidiness, .. } = evidence;
        let (symbol, (before, after)) = (self.symbol(at), gaps.around(self.symbol(at).address));
        // A loser keeps its code, so a record that is too large for every gap is not a loser's. If
        // the records are sorted, that gap must also be on the record's side of the winner.
        let is_sorted = self.order.sorting == Sorting::All;
        let exceeds = |gap: u64| move |&at: &u32| u64::from(self.record(at).extent.max(1)) > gap;
        let (before, after) =
            if is_sorted { (before, after) } else { (before.max(after), before.max(after)) };
        let last = records.iter().position(exceeds(before)).unwrap_or(records.len() - 1);
        let first = records.iter().rposition(exceeds(after)).unwrap_or(0);
        let is_possible = |record: u32, _| (records[first]..=records[last]).contains(&record);
        let by_gaps = self
            .pair_in_order(records, &[at], is_possible)
            .filter(|it| !evidence.orphans.may_lack_gaps() && it.contains(&Outcome::Paired(at)));

        // Of several weak definitions, the linker keeps the first. But an earlier record may be
        // that of a local function which was dropped, unless it alone is where the code is.
        let is_in_place = |&record: &u32| line.admits((record, symbol.address));
        let is_in_link_order = match self.order.linker {
            Linker::Gold => true,
            Linker::Gnu => is_in_place(&records[0]) && gaps.around(symbol.address).0 == 0,
            Linker::Lld | Linker::Mold => {
                is_in_place(&records[0])
                    && tidiness.direction == Direction::Forward
                    && tidiness.suffices_alone()
            }
        };
        let may_be_dead = evidence.orphans.may_lack_gaps()
            && (!is_in_place(&records[0]) || records[1..].iter().any(is_in_place));
        let first_wins = symbol.is_weak && is_in_link_order && !may_be_dead;
        let by_link_order = || {
            self.pair_in_order(records, &[at], |record, _| {
                if first_wins {
                    record == records[0]
                } else {
                    self.may_share_unit(record, at, evidence)
                }
            })
        };
        by_gaps.or_else(by_link_order)
    }

    fn may_share_unit(&self, record: u32, symbol: u32, evidence: &Evidence) -> bool {
        let known = evidence.bounds.get(record as usize).zip(self.order.unit(self.symbol(symbol)));
        known.is_none_or(|(units, unit)| units.contains(&unit))
    }

    /// Each paired record with its symbol, in the order of the records.
    fn pairs<'b>(
        &'b self,
        contest: &'b Contest,
        pairing: &'b Pairing,
    ) -> impl Iterator<Item = (u32, &'a Candidate)> + 'b {
        contest.records.iter().zip(pairing).filter_map(|(&record, outcome)| match *outcome {
            Outcome::Paired(symbol) => Some((record, self.symbol(symbol))),
            _ => None,
        })
    }

    /// Whether the symbol table has these symbols in this order, as far as it has any.
    fn are_listed_in_order(&self, symbols: &[u32], direction: Direction) -> bool {
        let listed = symbols
            .iter()
            .map(|&at| self.symbol(at))
            .filter(|it| self.order.lists_with_its_unit(it));
        match direction {
            Direction::Forward => listed.is_sorted_by_key(|it| it.symbol),
            Direction::Backward => listed.rev().is_sorted_by_key(|it| it.symbol),
        }
    }
}
