//! Pairs records with symbols, given both in the same order.
//!
//! A pair is accepted only if every matching in which no pairs cross has it. For example, take
//! three symbols called `helper`, of 16, 64 and 64 bytes, and two records:
//!
//! - If the records' furthest probes are at offsets 40 and 50, neither fits the first symbol. They
//!   must belong to the second and the third, in that order.
//! - If they are at 10 and 50, the first record could belong to the first or second symbol, and the
//!   other to the second or third. Both are discarded as ambiguous.

use std::ops::RangeInclusive;

use super::matcher::{Matcher, WIDEST_SEARCH};

/// What an order makes of each of the records of one name.
pub(super) type Pairing = Vec<Outcome>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Paired(u32),
    /// The symbols belong to other records.
    Spare,
    Undecided,
}

/// Each of `records` that is paired, with its symbol.
pub(super) fn pairs(records: &[u32], pairing: &Pairing) -> impl Iterator<Item = (u32, u32)> {
    records.iter().zip(pairing).filter_map(|(&record, outcome)| match *outcome {
        Outcome::Paired(symbol) => Some((record, symbol)),
        _ => None,
    })
}

impl Matcher<'_> {
    /// Pairs records with symbols that they fit and that `allows` them, which is given a record and
    /// a position in `symbols`. Returns `None` if no matching keeps the order.
    pub(super) fn pair_in_order(
        &self,
        records: &[u32],
        symbols: &[u32],
        allows: impl Fn(u32, usize) -> bool,
    ) -> Option<Pairing> {
        let fits = |record: usize, symbol: usize| {
            allows(records[record], symbol) && self.fits(records[record], symbols[symbol])
        };
        if records.len() <= symbols.len() {
            let outcome = |window: RangeInclusive<usize>| match window.start() == window.end() {
                true => Outcome::Paired(symbols[*window.start()]),
                false => Outcome::Undecided,
            };
            return Some(
                embed(records.len(), symbols.len(), fits)?.into_iter().map(outcome).collect(),
            );
        }

        // Each symbol chooses a record. Several possible ones do no harm if their bytes are equal.
        let windows = embed(symbols.len(), records.len(), |symbol, record| fits(record, symbol))?;
        let (mut pairing, mut marked_until) = (vec![Outcome::Spare; records.len()], 0);
        for (symbol, window) in windows.iter().enumerate() {
            let (first, last) = (*window.start(), *window.end());
            let is_twin = |at: usize| self.bytes(records[at]) == self.bytes(records[first]);
            let can_search = symbols.len() == 1 || last - first <= WIDEST_SEARCH;
            if can_search && window.clone().filter(|&at| fits(at, symbol)).all(is_twin) {
                pairing[first] = Outcome::Paired(symbols[symbol]);
            } else {
                // Windows can overlap, and `marked_until` avoids going over a record twice.
                pairing[marked_until.max(first)..last + 1].fill(Outcome::Undecided);
                marked_until = last + 1;
            }
        }
        Some(pairing)
    }
}

/// Considers every way to pair each of `few` items with a different one of `many`, keeping both in
/// order and using only pairs that pass `fits`. Returns each item's *window*, which runs from its
/// earliest to its latest possible partner, or `None` if there is no way.
///
/// Pairing greedily from the front gives the earliest partners, and from the back the latest. If an
/// item's window has one position, every pairing agrees on its partner.
fn embed(
    few: usize,
    many: usize,
    fits: impl Fn(usize, usize) -> bool,
) -> Option<Vec<RangeInclusive<usize>>> {
    let (mut forwards, mut backwards) = (0..many, (0..many).rev());
    let firsts =
        (0..few).map(|one| forwards.find(|&other| fits(one, other))).collect::<Option<Vec<_>>>()?;
    let lasts = (0..few)
        .rev()
        .map(|one| backwards.find(|&other| fits(one, other)))
        .collect::<Option<Vec<_>>>()?;
    Some(
        firsts.into_iter().zip(lasts.into_iter().rev()).map(|(first, last)| first..=last).collect(),
    )
}
