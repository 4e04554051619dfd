//! Works out which anchors come from a symbol's unit, and which units a record can come from.

use std::ops::RangeInclusive;

use super::Matcher;
use super::layout::Layout;
use super::order::Linker;
use super::shuffle::Direction;
use crate::read::probes::code::Candidate;
use crate::util::hash::Map;

/// The lowest and the highest of some numbers.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub first: u64,
    pub last: u64,
}

/// The escorts of a symbol: the anchors that call it, or that follow the same file symbol.
#[derive(Clone, Copy)]
pub(super) struct Escorts {
    pub records: Span,
    /// The addresses of those that were not moved.
    pub addresses: Span,
}

pub(super) struct Units {
    by_unit: Map<u32, Escorts>,
    /// By the address of the function used.
    users: Map<u64, Escorts>,
}

impl Span {
    const EMPTY: Self = Self { first: u64::MAX, last: 0 };

    /// The symbol's address, unless it was moved away from its unit.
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

impl Units {
    pub fn new(matcher: &Matcher, layout: &Layout) -> Self {
        let (mut by_unit, mut users) =
            (Map::<u32, Escorts>::default(), Map::<u64, Escorts>::default());
        for (at, function) in layout.functions.iter().enumerate() {
            let Some(record) = function.anchor.filter(|&at| matcher.is_anchor(at)) else {
                continue;
            };
            let symbol = &function.symbol;
            let addresses = Span::of_unmoved(symbol, layout);
            let own = Escorts { records: Span::of(record.into()), addresses };
            let unit = matcher.order.unit(symbol);
            if let Some(unit) = unit {
                by_unit.entry(unit).and_modify(|it| *it = it.and(own)).or_insert(own);
            }
            for used in layout
                .uses_by(at)
                .filter(|it| it.is_call)
                .map(|it| &layout.functions[it.used].symbol)
            {
                if used.is_private() && (unit.is_none() || unit == matcher.order.unit(used)) {
                    users.entry(used.address).and_modify(|it| *it = it.and(own)).or_insert(own);
                }
            }
        }
        Self { by_unit, users }
    }

    /// The escorts of each symbol, if it has any.
    pub fn escorts(&self, matcher: &Matcher, symbols: &[&Candidate]) -> Vec<Option<Escorts>> {
        // Namesakes seem to share a unit if some units have no file symbol.
        let mut units: Vec<_> = symbols.iter().filter_map(|it| matcher.order.unit(it)).collect();
        units.sort_unstable();
        let has_true_units = units.array_windows().all(|[a, b]| a != b);
        let of = |symbol: &&Candidate| {
            let unit = matcher.order.unit(symbol).filter(|_| has_true_units);
            let found =
                [unit.and_then(|it| self.by_unit.get(&it)), self.users.get(&symbol.address)];
            found.into_iter().flatten().copied().reduce(Escorts::and)
        };
        symbols.iter().map(of).collect()
    }
}

impl Matcher<'_> {
    /// Works out, for each record of a file in link order, the units that it can have come from.
    /// Gives nothing if the anchors are not in the order of their units.
    ///
    /// A record that lies between anchors of units 3 and 5 is from unit 3, 4 or 5.
    pub(super) fn bound_units(&self, direction: Direction) -> Vec<RangeInclusive<u32>> {
        let mut bounds = vec![[None; 2]; self.records.len()];
        let positions = || 0..self.records.len() as u32;
        let mut sweep = |side: usize, positions: &mut dyn Iterator<Item = u32>| {
            let (mut section, mut latest) = (0, None);
            for at in positions {
                let record = self.record(at);
                let own = self.anchor(record).and_then(|it| self.order.unit(it));
                let previous = latest.filter(|_| section == record.section);
                (section, latest, bounds[at as usize][side]) =
                    (record.section, own.or(previous), previous);
            }
        };
        let first_side = usize::from(direction == Direction::Backward);
        sweep(first_side, &mut positions());
        sweep(1 - first_side, &mut positions().rev());
        let units: Vec<_> = bounds
            .into_iter()
            .map(|[low, high]| low.unwrap_or(0)..=high.unwrap_or(u32::MAX))
            .collect();
        let is_within = |(at, symbol)| {
            self.order.unit(symbol).is_none_or(|it| units[at as usize].contains(&it))
        };
        let holds = self.order.linker != Linker::Gnu && self.anchors().all(is_within);
        if holds { units } else { Vec::new() }
    }
}
