//! Decides which symbol each record belongs to.
//!
//! A record (see `scan`) holds the probes of one function symbol, and names that symbol only by the
//! hash of its name. Usually a name has one record and one symbol, and they go together. But after
//! a link there can be:
//!
//! - a record with no symbol, if the linker dropped the code, or if only the symbol was removed;
//! - several records and several symbols, if units have local functions of the same name;
//! - more records than symbols, if a weak function was defined twice and one copy lost;
//! - more symbols than records, if some of the functions were compiled without probes.
//!
//! A name with several records or symbols is *contested*. We do not guess, but go from the
//! strongest evidence to the weakest, and call ambiguous what is left:
//!
//! 1. `contents`: a record must *fit* its symbol. Its probes must lie within the symbol's size, and
//!    its call probes on call instructions. That holds in any order.
//! 2. `in_order`: records and symbols can often be listed in the same order, so that pairs cannot
//!    cross. The records placed so far are *anchors*, and `trust` tests that order against them.
//!
//! `orphans` deals with the records whose own symbol is gone.
//!
//! Throughout this module, a record is given by its position in the list of records, and a symbol
//! by its position in [`Code::candidates`]. An input object of the link is called a *unit*.

mod calls;
mod contents;
mod gaps;
mod homes;
mod in_order;
mod line;
mod order;
mod orphans;
mod trust;
mod units;

use std::ops::RangeInclusive;

use super::Reason;
use super::code::{Candidate, Code};
use super::scan::{Basis, Fate, Record};
use super::wire::Wire;
use crate::read::ReadError;
use crate::read::elf::File;
use crate::util::hash::{Map, Set};
use calls::Text;
use homes::Homes;
use order::Order;

/// The most records or symbols of one name that are searched for each of the other kind. Without a
/// limit, a much-used name would take quadratic time.
const WIDEST_SEARCH: usize = 256;

/// Records of one name, and the symbols that they could belong to.
#[derive(Default)]
struct Contest {
    records: Vec<u32>,
    symbols: Vec<u32>,
}

struct Matcher<'a> {
    file: &'a File<'a>,
    wire: &'a Wire<'a>,
    code: &'a Code,
    text: Text<'a>,
    records: &'a mut [Record],
    order: Order,
    /// For each record, the units that it can have come from. Empty if that is not known.
    units: Vec<RangeInclusive<u32>>,
    /// The offsets of some call probes, for each record whose calls are used as evidence.
    calls: Map<u32, Vec<u32>>,
}

/// Places or discards every record whose fate is still [`Fate::Open`].
pub(super) fn settle(
    file: &File,
    wire: &Wire,
    code: &Code,
    records: &mut [Record],
) -> Result<(), ReadError> {
    let (order, text) = (Order::of(file, wire)?, Text::of(file)?);
    let (units, calls) = Default::default();
    let mut matcher = Matcher { file, wire, code, text, records, order, units, calls };

    // Settle the uncontested names first, since their places are evidence for the others.
    let mut contests = matcher.settle_uncontested()?;
    matcher.doubt_strangers();
    if !contests.is_empty() {
        matcher.drop_aliases(&mut contests);
        let trusts_calls = matcher.anchors_have_calls() != Some(false);
        contests.retain(|contest| !matcher.settle_by_contents(contest, trusts_calls));
    }
    if !contests.is_empty() {
        matcher.settle_by_order(&contests);
    }
    matcher.discard_folded();
    matcher.tell_unnamed_from_dead()
}

impl<'a> Matcher<'a> {
    fn record(&self, at: u32) -> &Record {
        &self.records[at as usize]
    }

    fn symbol(&self, at: u32) -> &'a Candidate {
        &self.code.candidates[at as usize]
    }

    fn bytes(&self, record: u32) -> &'a [u8] {
        self.wire.of_record(self.record(record))
    }

    fn place(&mut self, record: u32, symbol: u32, basis: Basis) {
        let record = &mut self.records[record as usize];
        (record.fate, record.basis) = (Fate::Placed(symbol), basis);
    }

    fn discard(&mut self, record: u32, reason: Reason) {
        self.records[record as usize].fate = Fate::Discarded(reason);
    }

    /// The record's symbol, if the record is an anchor.
    fn anchor(&self, record: &Record) -> Option<&'a Candidate> {
        match (record.fate, record.basis) {
            (Fate::Placed(symbol), Basis::Certain) => Some(self.symbol(symbol)),
            _ => None,
        }
    }

    /// Every anchor, with its symbol.
    fn anchors(&self) -> impl Iterator<Item = (u32, &'a Candidate)> + Clone {
        (0..).zip(&*self.records).filter_map(|(at, record)| Some((at, self.anchor(record)?)))
    }

    /// Whether the record's probes suit the symbol's code, and the two can be from the same unit.
    fn fits(&self, record: u32, symbol: u32) -> bool {
        let symbol = self.symbol(symbol);
        let units = self.units.get(record as usize).zip(self.order.unit(symbol));
        symbol.reaches(self.record(record).extent.into())
            && units.is_none_or(|(units, unit)| units.contains(&unit))
            && self.calls.get(&record).is_none_or(|calls| self.text.has_calls(symbol, calls))
    }

    /// The reason to give for a record that could not be placed among `symbols`.
    fn doubt(&self, record: u32, symbols: &[u32]) -> Reason {
        let reaches = |&at: &u32| self.symbol(at).reaches(self.record(record).extent.into());
        let fits_none = symbols.len() <= WIDEST_SEARCH && !symbols.iter().any(reaches);
        if fits_none { Reason::Misfit } else { Reason::Ambiguous }
    }

    /// Settles each name that has no symbol, or one symbol and one record. Returns the others.
    fn settle_uncontested(&mut self) -> Result<Vec<Contest>, ReadError> {
        let homes = Homes::new(self.file)?;
        // The keys are copied, so that sorting need not fetch them from all over a large list.
        let mut open = Vec::with_capacity(self.records.len());
        let unsettled = (0..).zip(&*self.records).filter(|(_, record)| record.fate == Fate::Open);
        open.extend(unsettled.map(|(at, record)| (record.owner, at)));
        open.sort_unstable();
        let (mut contests, mut records) = (Vec::new(), Vec::new());
        for namesakes in open.chunk_by(|a, b| a.0 == b.0) {
            records.clear();
            records.extend(namesakes.iter().map(|it| it.1));
            let (owner, records) = (namesakes[0].0, &records[..]);
            let symbols = self.code.named(owner);
            match (records, symbols.len(), symbols.start as u32) {
                (_, 0, _) => records.iter().for_each(|&at| self.discard(at, Reason::Dead)),
                (&[only], 1, symbol) if self.fits(only, symbol) => {
                    self.place(only, symbol, Basis::Certain)
                }
                (&[only], 1, _) => self.discard(only, Reason::Misfit),
                _ => {
                    let symbols = symbols.map(|at| at as u32).collect();
                    contests.extend(homes.partition(self, records, symbols)?);
                }
            }
        }
        Ok(contests)
    }

    /// Where a contest has more symbols than records, leaves out those that are only further names
    /// for some code. Symbol versions make such names, and so does lld when it folds functions.
    fn drop_aliases(&self, contests: &mut [Contest]) {
        let mut taken: Option<Set<_>> = None;
        for Contest { records, symbols } in contests {
            if symbols.len() > records.len() {
                let mut seen = Set::default();
                symbols.sort_by_key(|&at| self.symbol(at).is_versioned);
                symbols.retain(|&at| seen.insert(self.symbol(at).place()));
                symbols.sort_unstable();
            }
            // `api@V0` is often an alias of `old_api`, which has a record of its own. Some linkers
            // leave the version out of the symbol table, so any exported symbol may be one.
            let may_be_alias = |at: u32| self.symbol(at).is_versioned || !self.symbol(at).is_local;
            if symbols.len() > records.len() && symbols.iter().any(|&at| may_be_alias(at)) {
                let taken =
                    taken.get_or_insert_with(|| self.anchors().map(|it| it.1.place()).collect());
                let mut rest = symbols.clone();
                rest.retain(|&at| !may_be_alias(at) || !taken.contains(&self.symbol(at).place()));
                if rest.len() >= records.len() {
                    *symbols = rest;
                }
            }
        }
    }

    /// Keeps only the first of the records that were placed at one address. When gold and mold fold
    /// identical functions into one, they keep the symbols and probes of them all.
    fn discard_folded(&mut self) {
        let mut placed = Vec::with_capacity(self.records.len());
        for (at, record) in self.records.iter().enumerate() {
            if let Fate::Placed(symbol) = record.fate
                && self.symbol(symbol).size > 0
            {
                let (section, address) = self.symbol(symbol).place();
                placed.push((section, address, at as u32));
            }
        }
        placed.sort_unstable();
        for &[first, second] in placed.array_windows() {
            if (first.0, first.1) == (second.0, second.1) {
                self.discard(second.2, Reason::Folded);
            }
        }
    }
}
