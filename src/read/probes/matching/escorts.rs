//! Finds the *escorts* of a local symbol: the sure records that come from the same input.
//!
//! Two things show that. Only its own input can call a local function, so `first` escorts the
//! `helper` that it calls. And the symbol table lists each input's locals after a file symbol such
//! as `a.c`, so those escort each other.

use super::layout::Layout;
use super::matcher::Matcher;
use crate::read::probes::code::Candidate;
use crate::util::hash::{Map, Set};

/// The lowest and the highest of some numbers.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub first: u64,
    pub last: u64,
}

/// Where the escorts of one symbol are.
#[derive(Clone, Copy)]
pub(super) struct Escorts {
    pub records: Span,
    /// The addresses of those that were not moved.
    pub addresses: Span,
}

pub(super) struct AllEscorts {
    /// By the number of the input.
    listed: Map<u32, Escorts>,
    /// By the address of the function that they call.
    callers: Map<u64, Escorts>,
}

impl Span {
    const EMPTY: Self = Self { first: u64::MAX, last: 0 };

    /// The symbol's address, unless it was moved away from its input.
    pub fn of_unmoved(symbol: &Candidate, layout: &Layout) -> Self {
        if layout.is_moved(symbol) { Self::EMPTY } else { Self::of(symbol.address) }
    }

    fn of(number: u64) -> Self {
        Self { first: number, last: number }
    }

    pub fn and(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    pub fn are_apart(spans: impl Iterator<Item = Self>) -> bool {
        let mut spans: Vec<_> = spans.filter(|it| it.first <= it.last).collect();
        spans.sort_unstable_by_key(|span| span.first);
        spans.array_windows().all(|[a, b]| a.last < b.first)
    }
}

impl Escorts {
    fn and(self, other: Self) -> Self {
        Self {
            records: self.records.and(other.records),
            addresses: self.addresses.and(other.addresses),
        }
    }
}

impl AllEscorts {
    pub fn new(matcher: &Matcher, layout: &Layout) -> Self {
        let mut all = Self { listed: Map::default(), callers: Map::default() };
        for (at, function) in layout.functions.iter().enumerate() {
            // `strangers` may have withdrawn the record since the layout was made.
            let is_still_sure = |&at: &u32| matcher.sure_symbol(matcher.record(at)).is_some();
            let Some(record) = function.sure_record.filter(is_still_sure) else { continue };
            let addresses = Span::of_unmoved(&function.symbol, layout);
            let own = Escorts { records: Span::of(record.into()), addresses };
            let add_own = |others: &mut Escorts| *others = others.and(own);
            let input = matcher.link.input(&function.symbol);
            if let Some(input) = input {
                all.listed.entry(input).and_modify(add_own).or_insert(own);
            }
            for call in layout.uses_by(at).filter(|it| it.is_call) {
                let callee = &layout.functions[call.used].symbol;
                if callee.is_private() && (input.is_none() || input == matcher.link.input(callee)) {
                    all.callers.entry(callee.address).and_modify(add_own).or_insert(own);
                }
            }
        }
        all
    }

    /// The escorts of each of these namesakes that has any.
    pub fn of(&self, matcher: &Matcher, symbols: &[u32]) -> Map<u32, Escorts> {
        let input = |at: u32| matcher.link.input(matcher.symbol(at));
        // Namesakes seem to share an input if some inputs have no file symbol.
        let mut seen = Set::default();
        let are_inputs_true = symbols.iter().filter_map(|&at| input(at)).all(|it| seen.insert(it));
        let escorts = |&at: &u32| {
            let listed = input(at).filter(|_| are_inputs_true).and_then(|it| self.listed.get(&it));
            let callers = self.callers.get(&matcher.symbol(at).address);
            Some((at, listed.into_iter().chain(callers).copied().reduce(Escorts::and)?))
        };
        symbols.iter().filter_map(escorts).collect()
    }
}
