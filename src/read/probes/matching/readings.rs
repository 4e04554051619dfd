//! Pairs namesakes in the two orders that a linked file can have. `trust` then picks one, or none.
//!
//! Take the example of the parent module, with two records and two symbols called `helper`:
//!
//! - *By address*: if the linker sorted the records like their code, the first record belongs to
//!   the symbol with the lower address.
//! - *By input*: if it left each input's records together, a record belongs to the symbol whose
//!   escorts it lies among. The record beside `first` goes to the `helper` that `first` calls.
//!
//! Usually the two agree. But suppose that the `helper` of `b.c` is cold, and that the linker has
//! moved its code to the front:
//!
//! ```text
//! records   first  helper  second  helper
//! code      helper (b.c)  first  helper (a.c)  second
//! ```
//!
//! Going by address would now swap the two. The sure record `first` speaks against that: it comes
//! before both of the others, and yet its code comes after one of theirs.

use super::escorts::{Escorts, Span};
use super::evidence::Evidence;
use super::in_order::{Pairing, pairs};
use super::matcher::{Matcher, Namesakes};
use super::shuffle::Direction;
use crate::util::hash::Map;

pub(super) struct Readings<'a> {
    pub matcher: &'a Matcher<'a>,
    pub evidence: &'a Evidence<'a>,
    pub records: &'a [u32],
    /// In the order of their code.
    pub symbols: Vec<u32>,
    /// Those of each symbol that has any.
    pub escorts: Map<u32, Escorts>,
}

impl<'a> Readings<'a> {
    pub fn new(matcher: &'a Matcher, namesakes: &'a Namesakes, evidence: &'a Evidence) -> Self {
        let mut symbols = namesakes.symbols.clone();
        symbols.sort_by_key(|&at| matcher.symbol(at).address);
        let escorts = evidence.escorts.of(matcher, &namesakes.symbols);
        Self { matcher, evidence, records: &namesakes.records, symbols, escorts }
    }

    /// The reading by address, unless the addresses of the sure records refute it.
    pub fn by_address(&self) -> Option<Pairing> {
        let may_pair = |record, at: usize| self.may_share_input(record, self.symbols[at]);
        let pairing = self.matcher.pair_in_order(self.records, &self.symbols, may_pair)?;
        let placed = Vec::from_iter(self.addresses(&pairing));
        let are_separate =
            placed.array_windows().all(|&[a, b]| self.evidence.addresses.separates(a, b));
        are_separate.then_some(pairing)
    }

    /// The reading by input, unless a symbol has no escorts or the inputs' records are mingled.
    pub fn by_input(&self) -> Option<Pairing> {
        let (symbols, spans) = self.in_order_of_escorts()?;
        if !Span::are_apart(spans.iter().copied()) {
            return None;
        }
        // A record must lie clear of the escorts of the symbols before and after its own.
        self.matcher.pair_in_order(self.records, &symbols, |record, at| {
            spans[..at].last().is_none_or(|before| before.last < record.into())
                && spans.get(at + 1).is_none_or(|after| after.first > record.into())
                && self.may_share_input(record, symbols[at])
        })
    }

    /// If all symbols have escorts: the symbols in the order of those, and the records that each
    /// one's escorts span.
    pub fn in_order_of_escorts(&self) -> Option<(Vec<u32>, Vec<Span>)> {
        let mut all = Vec::from_iter(self.escorts.iter().map(|(&at, it)| (at, it.records)));
        all.sort_by_key(|(_, span)| span.first);
        (all.len() == self.symbols.len()).then(|| all.into_iter().unzip())
    }

    /// Each paired record with the address that it would get.
    pub fn addresses(&self, pairing: &Pairing) -> impl Iterator<Item = (u32, u64)> {
        pairs(self.records, pairing).map(|(record, at)| (record, self.matcher.symbol(at).address))
    }

    /// Whether each symbol's code, with that of its escorts, keeps clear of the others'.
    pub fn is_code_by_input(&self) -> bool {
        Span::are_apart(self.symbols.iter().map(|at| {
            let own = Span::of_unmoved(self.matcher.symbol(*at), self.evidence.layout);
            self.escorts.get(at).map_or(own, |escorts| escorts.addresses.and(own))
        }))
    }

    /// Whether the symbol table has these symbols in this order, as far as it lists them by input.
    pub fn are_listed_in_order(&self, symbols: &[u32], direction: Direction) -> bool {
        let symbols = symbols.iter().map(|&at| self.matcher.symbol(at));
        let listed = symbols.filter(|it| self.matcher.link.lists_with_its_input(it));
        match direction {
            Direction::Forward => listed.is_sorted_by_key(|it| it.symbol),
            Direction::Backward => listed.rev().is_sorted_by_key(|it| it.symbol),
        }
    }

    pub fn is_moved(&self, symbol: u32) -> bool {
        self.evidence.layout.is_moved(self.matcher.symbol(symbol))
    }

    fn may_share_input(&self, record: u32, symbol: u32) -> bool {
        self.evidence.may_share_input(record, self.matcher.symbol(symbol))
    }
}
