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

use super::gaps::Gaps;
use super::{Matcher, WIDEST_SEARCH};
use crate::read::probes::Reason;
use crate::read::probes::scan::Basis;

/// What may be assumed when there are more records than symbols.
pub(super) struct Rules<'a> {
    /// The code that no symbol covers, if the records are in the order of their code.
    pub gaps: Option<&'a Gaps>,
    /// Whether the first record is that of the first definition in link order.
    pub first_weak_wins: bool,
}

impl Matcher<'_> {
    /// Places or discards each of `records`. Returns false if no matching keeps the order.
    pub(super) fn pair_in_order(
        &mut self,
        records: &[u32],
        symbols: &[u32],
        rules: &Rules,
    ) -> bool {
        if records.len() > symbols.len() {
            return self.choose_records(records, symbols, rules);
        }
        let fits = |record: usize, symbol: usize| self.fits(records[record], symbols[symbol]);
        let Some(windows) = embed(records.len(), symbols.len(), fits) else { return false };
        for (&record, window) in records.iter().zip(windows) {
            match window.start() == window.end() {
                true => self.place(record, symbols[*window.start()], Basis::Order),
                false => self.discard(record, Reason::Ambiguous),
            }
        }
        true
    }

    /// Settles a contest with more records than symbols, by choosing a record for each symbol.
    ///
    /// The records left over are duplicates. If a symbol has several possible records, that does no
    /// harm when their bytes are equal. Otherwise, unless a rule prefers one, they are ambiguous.
    fn choose_records(&mut self, records: &[u32], symbols: &[u32], rules: &Rules) -> bool {
        let bytes: Vec<_> = records.iter().map(|&at| self.bytes(at)).collect();
        // For each record, the last one in the run of identical records that starts with it.
        let mut same_until: Vec<_> = (0..records.len()).collect();
        for at in (1..records.len()).rev().filter(|&at| bytes[at - 1] == bytes[at]) {
            same_until[at - 1] = same_until[at];
        }

        let leaves_room = self.leave_room_for_the_rest(records, symbols, rules.gaps);
        let fits = |symbol: usize, record: usize| {
            leaves_room[record] && self.fits(records[record], symbols[symbol])
        };
        let Some(windows) = embed(symbols.len(), records.len(), fits) else { return false };
        let choose = |symbol: usize, window: &RangeInclusive<usize>| {
            let (first, last) = (*window.start(), *window.end());
            // Take the first if all are identical, or if the only symbol is weak: among weak
            // definitions, the linker keeps the first.
            let is_lone_weak = symbols.len() == 1 && self.symbol(symbols[0]).is_weak;
            if same_until[first] >= last || (is_lone_weak && rules.first_weak_wins) {
                return Some(first);
            } else if symbols.len() > 1 && last - first > WIDEST_SEARCH {
                return None;
            }
            // For a lone symbol, prefer the one record that is certainly from its unit. Failing
            // that, the records that fit must all be identical.
            let mut rivals = window.clone().filter(|&record| fits(symbol, record));
            let unit = self.order.unit(self.symbol(symbols[symbol])).map(|unit| unit..=unit);
            let mut in_unit = rivals.clone().filter(|&at| {
                unit.is_some() && self.units.get(records[at] as usize) == unit.as_ref()
            });
            match (in_unit.next(), in_unit.next()) {
                (Some(only), None) if symbols.len() == 1 => Some(only),
                _ => rivals.all(|record| bytes[record] == bytes[first]).then_some(first),
            }
        };
        let choices: Vec<_> =
            windows.iter().enumerate().map(|(symbol, window)| choose(symbol, window)).collect();

        // Start with every record a duplicate, then mark the ambiguous ones, then the chosen ones.
        // Windows can overlap, and `marked_until` avoids going over a record twice.
        records.iter().for_each(|&record| self.discard(record, Reason::Duplicate));
        let mut marked_until = 0;
        for (window, _) in windows.iter().zip(&choices).filter(|pair| pair.1.is_none()) {
            for &record in &records[marked_until.max(*window.start())..window.end() + 1] {
                self.discard(record, Reason::Ambiguous);
            }
            marked_until = window.end() + 1;
        }
        for (&symbol, choice) in symbols.iter().zip(choices) {
            choice.into_iter().for_each(|at| self.place(records[at], symbol, Basis::Order));
        }
        true
    }

    /// Says for each record whether it can be the winner, when several compete for one symbol and
    /// the linker has sorted them by address. In any other case, all can.
    ///
    /// A losing weak copy keeps its code but not its symbol, so its record must fit a gap between
    /// symbols. The records before the winner need a gap below the symbol's address, and those
    /// after it need a gap above.
    fn leave_room_for_the_rest(
        &self,
        records: &[u32],
        symbols: &[u32],
        gaps: Option<&Gaps>,
    ) -> Vec<bool> {
        let mut possible = vec![true; records.len()];
        if let (Some(gaps), &[symbol]) = (gaps, symbols) {
            let (before, after) = gaps.around(self.symbol(symbol).address);
            let exceeds =
                |gap: u64| move |&at: &u32| u64::from(self.record(at).extent.max(1)) > gap;
            // A record too large for any gap below cannot come before the winner, and one too large
            // for any gap above cannot come after it. So the winner is in `first..=last`.
            let last = records.iter().position(exceeds(before)).unwrap_or(records.len());
            let first = records.iter().rposition(exceeds(after)).unwrap_or(0);
            // If that leaves no record that fits, some records were not sorted after all, and the
            // gaps prove nothing.
            if (first..=last)
                .take_while(|&at| at < records.len())
                .any(|at| self.fits(records[at], symbol))
            {
                possible = (0..records.len()).map(|at| (first..=last).contains(&at)).collect();
            }
        }
        possible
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
