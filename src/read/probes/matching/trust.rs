//! Tests an order against the anchors, and settles contests by the first order that passes.
//!
//! The usual order (see `order`) fails in many ways: a linker shuffles or reverses its sections,
//! moves cold code, or sorts only some compilers' records. Each of those moves anchors too, and so
//! shows in the file. A pairing that the anchors contradict is withdrawn.

use std::cell::OnceCell;
use std::ops::{Range, RangeInclusive};

use super::gaps::Gaps;
use super::in_order::Rules;
use super::line::Line;
use super::order::{Linker, Order};
use super::units::Direction;
use super::{Contest, Matcher};
use crate::read::probes::code::Candidate;
use crate::read::probes::scan::{Basis, Fate, Record};
use crate::util::hash::Map;

/// What to list a contest's symbols by, so that they are in the order of its records.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Key {
    SymbolTable,
    Address,
    /// The records of the functions that call each. A local function's callers are in its unit.
    Callers,
}

/// The anchors that call one function: the span of their records, and of their addresses.
struct Callers {
    records: RangeInclusive<u64>,
    addresses: RangeInclusive<u64>,
}

/// What the file as a whole shows. The costly parts are worked out only if a contest needs them.
struct Evidence {
    /// `None` if the records follow the units in neither direction.
    direction: Option<Direction>,
    /// The code that has not been moved away from its records.
    in_place: Range<u64>,
    line: Line,
    gaps: OnceCell<Gaps>,
    /// By the address of the function called.
    callers: OnceCell<Map<u64, Callers>>,
}

impl Matcher<'_> {
    /// Places or discards the records of `contests` that are still open.
    pub(super) fn settle_by_order(&mut self, contests: &[Contest]) {
        let evidence = self.gather();
        for contest in contests {
            let Contest { records, symbols } = contest;
            let before: Vec<_> = records.iter().map(|&at| *self.record(at)).collect();
            let restore = |matcher: &mut Self, all: bool| {
                for (&at, &old) in records.iter().zip(&before) {
                    if all || old.fate != Fate::Open {
                        matcher.records[at as usize] = old;
                    }
                }
            };
            let is_settled = self.keys(contest, &evidence).into_iter().any(|key| {
                let holds = self.try_key(key, contest, contests, &evidence);
                restore(self, !holds);
                holds
            });
            // Without an order, the units or equal bytes may still settle some.
            let basis = if self.units.is_empty() { Basis::Interchangeable } else { Basis::Order };
            if is_settled || (self.can_search(contest) && self.eliminate(contest, basis)) {
                continue;
            }
            for &record in records {
                if self.record(record).fate == Fate::Open {
                    self.discard(record, self.doubt(record, symbols));
                }
            }
        }
    }

    fn gather(&mut self) -> Evidence {
        if self.order == Order::Sorted && self.descends_across_units() {
            self.order = Order::PartlySorted;
        }

        let direction = self.direction(|_| true);
        if let Some(direction) = direction {
            self.units = self.bound_units(direction, |_| true);
        }
        // gold never moves records, even if something has upset the units.
        let is_gold = self.order == Order::SymbolTable(Linker::Gold);
        let direction = direction.or(is_gold.then_some(Direction::Forward));
        // GNU ld and gold put cold and start-up code ahead of the ordinary code, which begins with
        // the C runtime's. If the records were moved along with it, all cold anchors come first.
        let mut in_place = self.text.main_section();
        in_place.start = self.runtime_start().unwrap_or(0).max(in_place.start);
        let is_ordinary = self.anchors().map(|(_, symbol)| symbol.address >= in_place.start);
        if self.file.is_relocatable() || (self.order == Order::Sorted && is_ordinary.is_sorted()) {
            in_place = 0..u64::MAX;
        }
        let address = |record: &Record| {
            Some(self.anchor(record)?.address).filter(|address| in_place.contains(address))
        };
        let (line, (gaps, callers)) = (Line::new(self.records, address), Default::default());
        Evidence { direction, in_place, line, gaps, callers }
    }

    /// Sorted records can be out of order within a unit, but not from one unit to the next, unless
    /// some escaped the sorting. `ld -r` causes that.
    fn descends_across_units(&self) -> bool {
        let in_units = self.anchors().filter(|it| !it.1.is_hidden && it.1.unit.is_some());
        let descends = |((a, first), (b, second)): ((u32, &Candidate), (u32, &Candidate))| {
            self.record(a).section == self.record(b).section
                && first.unit != second.unit
                && first.address > second.address
        };
        in_units.clone().zip(in_units.skip(1)).any(descends)
    }

    /// The keys worth trying for a contest, best first.
    fn keys(&self, contest: &Contest, evidence: &Evidence) -> Vec<Key> {
        let Contest { records, symbols } = contest;
        let section = |&record: &u32| self.record(record).section;
        let is_in_one_section = records.iter().all(|at| section(at) == section(&records[0]));
        let is_listed = |&at: &u32| self.order.lists_in_link_order(self.symbol(at));
        match (self.order, evidence.direction) {
            _ if self.count_misleads(contest) => vec![],
            _ if self.file.is_relocatable() => vec![Key::Address],
            _ if !is_in_one_section => vec![],
            (Order::SymbolTable(_), None) => vec![],
            (Order::SymbolTable(_), _) if symbols.len() == 1 || symbols.iter().all(is_listed) => {
                vec![Key::SymbolTable]
            }
            (_, Some(Direction::Backward)) => vec![],
            (Order::PartlySorted, _) => vec![Key::Callers, Key::Address],
            (Order::Sorted, _) if evidence.in_place.start == 0 => vec![Key::Address],
            _ => vec![Key::Address, Key::Callers],
        }
    }

    /// Pairs a contest's records with its symbols in the order of `key`. Returns whether the file
    /// bears that out. If not, the records' fates are meaningless.
    fn try_key(
        &mut self,
        key: Key,
        contest: &Contest,
        all: &[Contest],
        evidence: &Evidence,
    ) -> bool {
        let (mut records, mut symbols) = (contest.records.clone(), contest.symbols.clone());
        let is_sorted = matches!(self.order, Order::Sorted | Order::PartlySorted);
        let is_in_place = |&at: &u32| evidence.in_place.contains(&self.symbol(at).address);
        let has_moved = !symbols.iter().all(is_in_place) && (symbols.len() > 1 || is_sorted);
        match key {
            Key::SymbolTable if evidence.direction == Some(Direction::Backward) => {
                records.reverse()
            }
            Key::SymbolTable => {}
            Key::Address if has_moved => return false,
            Key::Address => symbols.sort_by_key(|&at| self.symbol(at).place()),
            // The sorted records of moved code are no longer beside those of their callers.
            Key::Callers if has_moved && is_sorted => return false,
            Key::Callers => {
                let callers = evidence.callers.get_or_init(|| self.find_callers(all));
                let of = |at: u32| {
                    let symbol = self.symbol(at);
                    callers.get(&symbol.address).filter(|_| symbol.is_local && !symbol.is_hidden)
                };
                if symbols.len() < 2 || symbols.iter().any(|&at| of(at).is_none()) {
                    return false;
                }
                symbols.sort_by_key(|&at| of(at).map(|callers| *callers.records.start()));
            }
        }
        let mut rules = Rules { gaps: None, first_weak_wins: self.order != Order::PartlySorted };
        if self.order == Order::Sorted && records.len() > symbols.len() {
            let gaps = evidence.gaps.get_or_init(|| Gaps::new(&self.text, self.code, 1));
            // A loser that was moved ahead as cold code has the first of the sorted records.
            let moved = self.runtime_start().map_or(0, |start| gaps.around(start).0);
            rules.first_weak_wins = moved == 0 || moved < self.record(records[0]).extent.into();
            rules.gaps = Some(gaps);
        }
        if !self.pair_in_order(&records, &symbols, &rules) {
            return false;
        }

        let placed = |&record: &u32| match self.record(record).fate {
            Fate::Placed(symbol) => Some((record, self.symbol(symbol).address)),
            _ => None,
        };
        let pairs: Vec<_> = records.iter().filter_map(placed).collect();
        let are_separate = || pairs.windows(2).all(|it| evidence.line.separates(it[0], it[1]));
        let agrees_with_callers = || {
            let callers = evidence.callers.get_or_init(|| self.find_callers(all));
            self.agrees_with_callers(&pairs, callers)
        };
        match (key, self.order) {
            _ if self.file.is_relocatable() => true,
            // Without units, `direction` had little to go by.
            (Key::SymbolTable, Order::SymbolTable(linker))
                if pairs.len() > 1 && self.symbol(symbols[0]).unit.is_none() =>
            {
                (linker == Linker::Gold || are_separate()) && agrees_with_callers()
            }
            (Key::SymbolTable, _) => true,
            (Key::Address, Order::PartlySorted) => pairs.iter().all(|&it| evidence.line.admits(it)),
            (Key::Address, _) => are_separate(),
            (Key::Callers, _) => agrees_with_callers(),
        }
    }

    /// Finds the anchors that call each symbol of `contests` directly.
    fn find_callers(&self, contests: &[Contest]) -> Map<u64, Callers> {
        let symbols = contests.iter().flat_map(|contest| &contest.symbols);
        let mut found: Map<u64, Option<Callers>> =
            symbols.map(|&at| (self.symbol(at).address, None)).collect();
        for (record, caller) in self.anchors() {
            for offset in self.call_offsets(record) {
                let target = self.text.target_of_call(caller.address.wrapping_add(offset.into()));
                let Some(callers) = target.and_then(|it| found.get_mut(&it)) else { continue };
                let (record, address) = (record.into(), caller.address);
                let first = Callers { records: record..=record, addresses: address..=address };
                let Callers { records, addresses } = callers.get_or_insert(first);
                (*records, *addresses) = (widened(records, record), widened(addresses, address));
            }
        }
        found.into_iter().filter_map(|(address, callers)| Some((address, callers?))).collect()
    }

    /// Whether each placed record, with the records of its symbol's callers, keeps clear of the
    /// others with theirs, as the records of different units do. `pairs` gives each record's
    /// address.
    fn agrees_with_callers(&self, pairs: &[(u32, u64)], callers: &Map<u64, Callers>) -> bool {
        let spans = |span: fn(&Callers, (u32, u64)) -> RangeInclusive<u64>| {
            let mut spans: Vec<_> =
                pairs.iter().filter_map(|&it| Some(span(callers.get(&it.1)?, it))).collect();
            spans.sort_unstable_by_key(|span| *span.start());
            spans.windows(2).all(|pair| pair[0].end() < pair[1].start())
        };
        // Sorted records stay together by unit only if the code did.
        let is_sorted = matches!(self.order, Order::Sorted | Order::PartlySorted);
        spans(|callers, pair| widened(&callers.records, pair.0.into()))
            && (!is_sorted || spans(|callers, pair| widened(&callers.addresses, pair.1)))
    }
}

fn widened(range: &RangeInclusive<u64>, value: u64) -> RangeInclusive<u64> {
    value.min(*range.start())..=value.max(*range.end())
}
