//! Compares the order of the records with that of the units in the symbol table, and from that
//! works out which units each record can have come from.

use std::ops::RangeInclusive;

use super::Matcher;
use super::order::{Linker, Order};
use crate::format::probe::Guid;

/// How the records of a file whose symbol table is in link order run, compared with that table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Forward,
    Backward,
}

impl Matcher<'_> {
    fn address_of(&self, name: &str) -> Option<u64> {
        self.code.candidates[self.code.named(Guid::of(name))].first().map(|it| it.address)
    }

    /// The address of the C runtime's code, which is the first in link order.
    pub(super) fn runtime_start(&self) -> Option<u64> {
        self.address_of("_start").or_else(|| self.address_of("deregister_tm_clones"))
    }

    /// Finds whether the records follow the symbol table, going by the anchors that pass `counts`.
    pub(super) fn direction(&self, counts: impl Fn(u32) -> bool) -> Option<Direction> {
        /// So many units in order are no accident of a shuffle.
        const CONVINCING: usize = 10;
        let Order::SymbolTable(linker) = self.order else { return None };
        let units = self.anchors().filter(|it| counts(it.0));
        let units =
            units.filter_map(|(at, it)| Some((self.record(at).section, self.order.unit(it)?)));
        let mut units: Vec<_> = units.collect();
        units.dedup();
        let steps = || units.windows(2).filter(|pair| pair[0].0 == pair[1].0);
        let (rises, falls) = (steps().filter(|it| it[0] < it[1]).count(), steps().count());
        let falls = falls - rises;
        if falls == 0 && (linker == Linker::Gold || rises >= CONVINCING) {
            return Some(Direction::Forward);
        }
        // A few anchors can be in order by chance. But what moves the records moves the code too.
        self.direction_of_code().filter(|direction| match direction {
            Direction::Forward => falls == 0,
            Direction::Backward => rises == 0 && linker != Linker::Gold,
        })
    }

    /// Whether the addresses of the ordinary code follow the units.
    fn direction_of_code(&self) -> Option<Direction> {
        let main = self.text.main_section();
        let mut symbols: Vec<_> = (self.code.candidates.iter())
            .filter(|it| main.contains(&it.address))
            .filter_map(|it| Some((it.address, self.order.unit(it)?)))
            .collect();
        if symbols.is_empty() {
            // Without units, all that can be told is whether the C runtime still comes first.
            let Some(runtime) = self.address_of("frame_dummy") else {
                return Some(Direction::Forward);
            };
            let is_first = self.runtime_start() <= Some(runtime)
                && self.anchors().all(|it| !(main.start..runtime).contains(&it.1.address));
            return is_first.then_some(Direction::Forward);
        }
        // Folded functions share the address of the first of them.
        symbols.sort_unstable();
        symbols.dedup_by_key(|symbol| symbol.0);
        let mut units = symbols.iter().map(|symbol| symbol.1);
        if units.clone().is_sorted() {
            Some(Direction::Forward)
        } else {
            units.by_ref().rev().is_sorted().then_some(Direction::Backward)
        }
    }

    /// Works out, for each record, the range of units that it can have come from.
    ///
    /// A record that lies between anchors of units 3 and 5 is from unit 3, 4 or 5. Only the anchors
    /// that pass `counts` are used.
    pub(super) fn bound_units(
        &self,
        direction: Direction,
        counts: impl Fn(u32) -> bool,
    ) -> Vec<RangeInclusive<u32>> {
        let mut bounds = vec![[None; 2]; self.records.len()];
        let positions = || 0..self.records.len() as u32;
        let mut sweep = |side: usize, positions: &mut dyn Iterator<Item = u32>| {
            let (mut section, mut latest) = (0, None);
            for at in positions {
                let record = self.record(at);
                let own = self.anchor(record).and_then(|it| self.order.unit(it));
                latest =
                    own.filter(|_| counts(at)).or(latest.filter(|_| section == record.section));
                (section, bounds[at as usize][side]) = (record.section, latest);
            }
        };
        let first_side = usize::from(direction == Direction::Backward);
        sweep(first_side, &mut positions());
        sweep(1 - first_side, &mut positions().rev());
        bounds.into_iter().map(|[low, high]| low.unwrap_or(0)..=high.unwrap_or(u32::MAX)).collect()
    }
}
