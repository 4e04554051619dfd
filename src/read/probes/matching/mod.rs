//! Decides which symbol each record belongs to.
//!
//! # An example
//!
//! Two objects each have a local function `helper`, and a global function that calls it:
//!
//! ```text
//! a.c:  int first(void) { return helper(); }    static int helper(void) { ... }
//! b.c:  int second(void) { return helper(); }   static int helper(void) { ... }
//! ```
//!
//! An input object is called a *unit*. Each function's probes form a *record* (see `scan`), which
//! gives only the hash of the symbol's name and offsets from that symbol. After the link, we have:
//!
//! ```text
//! record  name    last probe at      symbol  name    address  size
//! 0       first   4                  0       helper  0x1010   16
//! 1       helper  8                  1       helper  0x1030   48
//! 2       second  4                  2       first   0x1000   16
//! 3       helper  12                 3       second  0x1020   16
//! ```
//!
//! Records 0 and 2 each have one symbol, and are placed at once. They are now *anchors*: evidence
//! for the others. The name `helper` is a *contest* between records 1 and 3 for two *namesakes*.
//!
//! 1. `contents` asks what *fits*. If record 3 had a probe at offset 40, it would fit only symbol 1,
//!    and record 1 would get the other. That holds in any order. But here both fit both.
//! 2. `trust` asks whether the order can be believed. `first` calls symbol 0, so the two are from one
//!    unit, and record 0 is an *escort* of that symbol. Record 2 escorts symbol 1. Records, code and
//!    symbols all have `a.c` before `b.c`, so `in_order` pairs record 1 with symbol 0, and 3 with 1.
//!    If the linker is one that can shuffle records, `shuffle` must first rule that out. In a file
//!    this small it cannot, and both records are set aside as ambiguous.
//!
//! Now compile `b.c` without probes, and let gold drop `a.c`'s `helper` as unused. Record 1 stays,
//! as an *orphan*: its own symbol is gone. The one `helper` that is left is a *stranger*: it has a
//! record's name but no record. `strangers` keeps the two apart, since `second` has no probes and
//! calls it. A weak function that loses to another leaves an orphan too, and its code is then a
//! *gap*: code that no symbol covers.
//!
//! Throughout this module, a record is given by its position in the list of records, and a symbol
//! by its position in [`Code::candidates`].

mod calls;
mod contents;
mod gaps;
mod homes;
mod in_order;
mod layout;
mod line;
mod order;
mod shuffle;
mod strangers;
mod trust;
mod units;
mod unnamed;

use super::code::{Candidate, Code};
use super::record::{Basis, Fate, Record};
use super::wire::Wire;
use super::{Descriptor, Reason};
use crate::read::ReadError;
use crate::read::elf::File;
use crate::util::hash::{Map, Set};
use calls::Text;
use gaps::Gaps;
use homes::Homes;
use layout::Layout;
use order::Order;
use strangers::Company;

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
    /// The offsets of some call probes, for each record whose calls are used as evidence.
    calls: Map<u32, Vec<u32>>,
}

/// Places or discards every record whose fate is still [`Fate::Open`].
pub(super) fn settle(
    file: &File,
    wire: &Wire,
    code: &Code,
    descriptors: &[Descriptor],
    records: &mut [Record],
) -> Result<(), ReadError> {
    let (order, text) = (Order::of(file, wire)?, Text::of(file)?);
    let gaps = Gaps::new(&text, code);
    let mut matcher = Matcher { file, wire, code, text, records, order, calls: Map::default() };

    // Settle the uncontested names first, since their places are evidence for the others.
    let mut contests = matcher.settle_uncontested()?;
    matcher.drop_aliases(&mut contests);
    if file.is_relocatable() {
        matcher.doubt_strangers_in_object(&contests)?;
        for contest in &contests {
            if !matcher.settle_by_contents(contest, false) {
                matcher.settle_by_order(contest, None);
            }
        }
    } else {
        matcher.settle_linked(contests, &gaps, descriptors);
    }
    matcher.discard_folded();
    matcher.tell_unnamed_from_dead(&gaps)
}

impl<'a> Matcher<'a> {
    fn settle_linked(&mut self, contests: Vec<Contest>, gaps: &Gaps, descriptors: &[Descriptor]) {
        let orphans = self.look_for_orphans(&contests, gaps);
        if contests.is_empty() && !orphans.are_possible() {
            return;
        }
        // A folded function has the address of another, which is no evidence.
        self.discard_folded();
        let layout = Layout::new(self);
        let company = Company::new(self, &layout, &orphans);
        if orphans.are_possible() {
            self.doubt_strangers(&company, &orphans);
        }
        if contests.is_empty() {
            return;
        }
        let trusts_calls = self.anchors_have_calls() != Some(false);
        let evidence = self.gather(&layout, gaps, &orphans, descriptors);
        for mut contest in contests {
            let dropped = self.drop_strangers(&mut contest, &company, &orphans);
            if !contest.symbols.is_empty() && !self.settle_by_contents(&contest, trusts_calls) {
                self.settle_by_order(&contest, Some(&evidence));
            }
            // A record that is left over may belong to a symbol that was left out.
            for &record in contest.records.iter().filter(|_| !dropped.is_empty()) {
                if !matches!(self.record(record).fate, Fate::Placed(_)) {
                    self.discard(record, Reason::Ambiguous);
                }
            }
        }
    }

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

    fn is_anchor(&self, record: u32) -> bool {
        self.anchor(self.record(record)).is_some()
    }

    /// Every anchor, with its symbol.
    fn anchors(&self) -> impl Iterator<Item = (u32, &'a Candidate)> + Clone {
        (0..).zip(&*self.records).filter_map(|(at, record)| Some((at, self.anchor(record)?)))
    }

    /// Whether the record's probes suit the symbol's code.
    fn fits(&self, record: u32, symbol: u32) -> bool {
        let symbol = self.symbol(symbol);
        symbol.reaches(self.record(record).extent.into())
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
