//! Decides which symbol each record counts from.
//!
//! A record knows its symbol only by the hash of its name. Usually one record meets one symbol.
//! Otherwise the two lists are matched in order, a record only to a symbol that it fits, and a pair
//! is accepted only if every such matching agrees on it.

use std::ops::RangeInclusive;

use object::elf;

use super::Reason;
use super::code::{Candidate, Code};
use super::order::{Gaps, Order};
use super::scan::{Fate, Record};
use crate::read::ReadError;
use crate::read::elf::File;
use crate::util::hash::Map;

/// The positions of records, and of the symbols that they could belong to.
type Contest = (Vec<u32>, Vec<u32>);

struct Matcher<'a> {
    file: &'a File<'a>,
    code: &'a Code,
    records: &'a mut [Record],
    order: Order,
    /// For each record, the units that it can have come from. Empty if that is not known.
    units: Vec<RangeInclusive<u32>>,
    /// Only if the linker sorted the records.
    gaps: Option<Gaps>,
    /// The end of the code that GNU ld moved ahead of the rest, if the records were not moved with it.
    cold_end: Option<u64>,
}

/// Gives every open record its fate.
pub(super) fn settle(
    file: &File,
    sections: &[u32],
    code: &Code,
    records: &mut [Record],
) -> Result<(), ReadError> {
    let order = Order::of(file, sections)?;
    let mut matcher =
        Matcher { file, code, records, order, units: Vec::new(), gaps: None, cold_end: None };
    let homes = Homes::new(file)?;

    let mut open: Vec<_> = (0..matcher.records.len() as u32)
        .filter(|&at| matcher.record(at).fate == Fate::Open)
        .collect();
    open.sort_unstable_by_key(|&at| (matcher.record(at).owner, at));
    let mut contested = Vec::new();
    let mut rest = &open[..];
    while let Some(&first) = rest.first() {
        let owner = matcher.record(first).owner;
        let records;
        (records, rest) =
            rest.split_at(rest.iter().take_while(|&&at| matcher.record(at).owner == owner).count());
        let symbols = code.named(owner);
        match (records, symbols.len()) {
            (_, 0) => records.iter().for_each(|&at| matcher.discard(at, Reason::Dead)),
            (&[only], 1) => matcher.place_if_fits(only, symbols.start as u32),
            _ => contested.push((records, symbols)),
        }
    }
    if !contested.is_empty() {
        matcher.units = matcher.bound_units().unwrap_or_default();
        matcher.gaps = (order == Order::Sorted).then(|| Gaps::new(file, code)).transpose()?;
        matcher.cold_end = order.unsorted_cold_end(code, matcher.records);
    }
    for (records, symbols) in contested {
        for (records, symbols) in
            homes.partition(&matcher, records, symbols.map(|at| at as u32).collect())?
        {
            matcher.contest(&records, symbols)?;
        }
    }
    matcher.discard_folded();
    Ok(())
}

/// In a relocatable object, a probe section's link or group says where its code is.
struct Homes {
    group_of: Map<u32, u32>,
}

impl Homes {
    fn new(file: &File) -> Result<Self, ReadError> {
        let mut group_of = Map::default();
        for section in file.sections_of_type(elf::SHT_GROUP) {
            let section = section?;
            let members = file.group(&section)?.members();
            let is_unlinked = |index| {
                file.section(index).is_ok_and(|it| it.header.sh_link == 0 && it.holds_probes())
            };
            if file.group(&section)?.members().any(is_unlinked) {
                group_of.extend(members.map(|member| (member, section.index)));
            }
        }
        Ok(Self { group_of })
    }

    /// Splits one name's records and symbols into the sets that can belong together.
    fn partition(
        &self,
        matcher: &Matcher,
        records: &[u32],
        symbols: Vec<u32>,
    ) -> Result<Vec<Contest>, ReadError> {
        let mut sets: Map<u32, Contest> = Map::default();
        if matcher.file.is_relocatable() {
            for &at in records {
                let section = matcher.file.section(matcher.record(at).section)?;
                let home =
                    self.group_of.get(&section.index).copied().unwrap_or(section.header.sh_link);
                sets.entry(home).or_default().0.push(at);
            }
            for &at in &symbols {
                let section = matcher.symbol(at).section;
                let home = self.group_of.get(&section).copied().unwrap_or(section);
                let home = if sets.contains_key(&home) { home } else { 0 };
                sets.entry(home).or_default().1.push(at);
            }
        }
        // `ld -r` merges probe sections and keeps the link of only one.
        let is_sound = !sets.is_empty() && sets.values().all(|set| set.0.len() <= set.1.len());
        Ok(if is_sound { sets.into_values().collect() } else { vec![(records.to_vec(), symbols)] })
    }
}

impl Matcher<'_> {
    fn record(&self, at: u32) -> &Record {
        &self.records[at as usize]
    }

    fn symbol(&self, at: u32) -> &Candidate {
        &self.code.candidates[at as usize]
    }

    fn discard(&mut self, record: u32, reason: Reason) {
        self.records[record as usize].fate = Fate::Discarded(reason);
    }

    fn place_if_fits(&mut self, record: u32, symbol: u32) {
        let fits = self.fits(record, symbol);
        self.records[record as usize].fate =
            if fits { Fate::Placed(symbol) } else { Fate::Discarded(Reason::Misfit) };
    }

    fn unit(&self, symbol: u32) -> Option<u32> {
        let Order::SymbolTable { lists_hidden_by_unit } = self.order else { return None };
        let symbol = self.symbol(symbol);
        symbol.unit.filter(|_| lists_hidden_by_unit || !symbol.is_hidden).map(Into::into)
    }

    fn fits(&self, record: u32, symbol: u32) -> bool {
        let units = self.units.get(record as usize).zip(self.unit(symbol));
        self.symbol(symbol).reaches(self.record(record).extent.into())
            && units.is_none_or(|(units, unit)| units.contains(&unit))
    }

    /// A record comes from no earlier unit than the placed ones before it, and no later unit than
    /// those after it. `None` if the placed ones themselves are out of order.
    fn bound_units(&self) -> Option<Vec<RangeInclusive<u32>>> {
        let unit = |record: &Record| match record.fate {
            Fate::Placed(symbol) => self.unit(symbol),
            _ => None,
        };
        if !self.records.iter().filter_map(unit).is_sorted() {
            return None;
        }
        let latest = |bound: &mut u32, record| {
            *bound = unit(record).unwrap_or(*bound);
            Some(*bound)
        };
        let highs: Vec<_> = self.records.iter().rev().scan(u32::MAX, latest).collect();
        Some(
            self.records
                .iter()
                .scan(0, latest)
                .zip(highs.into_iter().rev())
                .map(|(low, high)| low..=high)
                .collect(),
        )
    }

    fn contest(&mut self, records: &[u32], mut symbols: Vec<u32>) -> Result<(), ReadError> {
        if !matches!(self.order, Order::SymbolTable { .. })
            || symbols.iter().any(|&at| self.symbol(at).unit.is_none())
        {
            symbols.sort_by_key(|&at| self.symbol(at).place());
        }
        if self.order == Order::Sorted && symbols.len() > records.len() {
            // lld keeps a folded function's symbol and drops its probes.
            symbols.dedup_by_key(|at| self.symbol(*at).place());
        }
        let is_cold = |&at: &u32| Some(self.symbol(at).address) < self.cold_end;
        let order_misleads = symbols.iter().any(is_cold) && !symbols.iter().all(is_cold);
        let count_misleads = records.len() < symbols.len()
            && records.iter().any(|&at| self.record(at).may_be_several);
        if order_misleads || count_misleads {
            records.iter().for_each(|&record| self.discard(record, self.doubt(record, &symbols)));
            return Ok(());
        } else if records.len() > symbols.len() {
            return self.choose_records(records, &symbols);
        }
        let windows = embed(records.len(), symbols.len(), |record, symbol| {
            self.fits(records[record], symbols[symbol])
        });
        for (position, &record) in records.iter().enumerate() {
            match windows.as_ref().map(|windows| &windows[position]) {
                Some(window) if window.start() == window.end() => {
                    self.place_if_fits(record, symbols[*window.start()])
                }
                _ => self.discard(record, self.doubt(record, &symbols)),
            }
        }
        Ok(())
    }

    /// Some copies are gone. Each symbol needs its record, but equal records are as good as one.
    fn choose_records(&mut self, records: &[u32], symbols: &[u32]) -> Result<(), ReadError> {
        let bytes = |&at: &u32| {
            let Record { section, start, end, .. } = *self.record(at);
            Ok(&self.file.data(&self.file.section(section)?)?[start as usize..end as usize])
        };
        let bytes: Vec<_> = records.iter().map(bytes).collect::<Result<_, ReadError>>()?;
        let mut same_until: Vec<_> = (0..records.len()).collect();
        for at in (1..records.len()).rev().filter(|&at| bytes[at - 1] == bytes[at]) {
            same_until[at - 1] = same_until[at];
        }

        let leaves_room = self.leave_room_for_the_rest(records, symbols);
        let fits = |symbol: usize, record: usize| {
            leaves_room[record] && self.fits(records[record], symbols[symbol])
        };
        let Some(windows) = embed(symbols.len(), records.len(), fits) else {
            records.iter().for_each(|&record| self.discard(record, self.doubt(record, symbols)));
            return Ok(());
        };
        let choose = |symbol: usize, window: &RangeInclusive<usize>| {
            let (first, last) = (*window.start(), *window.end());
            // Of weak definitions, the first in the link wins.
            if same_until[first] >= last || (symbols.len() == 1 && self.symbol(symbols[0]).is_weak)
            {
                return Some(first);
            } else if symbols.len() > 1 && last - first > WIDEST_SEARCH {
                return None;
            }
            let mut rivals = window.clone().filter(|&record| fits(symbol, record));
            let unit = self.unit(symbols[symbol]).map(|unit| unit..=unit);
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

        records.iter().for_each(|&record| self.discard(record, Reason::Duplicate));
        let mut marked_until = 0;
        for (window, _) in windows.iter().zip(&choices).filter(|pair| pair.1.is_none()) {
            for &record in &records[marked_until.max(*window.start())..window.end() + 1] {
                self.discard(record, Reason::Ambiguous);
            }
            marked_until = window.end() + 1;
        }
        for (&symbol, choice) in symbols.iter().zip(choices) {
            choice.into_iter().for_each(|at| self.place_if_fits(records[at], symbol));
        }
        Ok(())
    }

    /// Sorted records are those of code that is still there, a losing copy's without its symbol. So
    /// a record can be the one symbol's only if the copies before and after it have somewhere to be.
    fn leave_room_for_the_rest(&self, records: &[u32], symbols: &[u32]) -> Vec<bool> {
        let mut possible = vec![true; records.len()];
        if let (Some(gaps), &[symbol]) = (&self.gaps, symbols) {
            let (before, after) = gaps.around(self.symbol(symbol).address);
            let exceeds = |gap: u64| move |&at: &u32| u64::from(self.record(at).extent) > gap;
            let last = records.iter().position(exceeds(before)).unwrap_or(records.len());
            let first = records.iter().rposition(exceeds(after)).unwrap_or(0);
            // With no answer at all, the premise is wrong: some records were not sorted.
            if (first..=last)
                .take_while(|&at| at < records.len())
                .any(|at| self.fits(records[at], symbol))
            {
                possible = (0..records.len()).map(|at| (first..=last).contains(&at)).collect();
            }
        }
        possible
    }

    fn doubt(&self, record: u32, symbols: &[u32]) -> Reason {
        let fits_none = symbols.len() <= WIDEST_SEARCH
            && !symbols.iter().any(|&symbol| self.fits(record, symbol));
        if fits_none { Reason::Misfit } else { Reason::Ambiguous }
    }

    /// gold and mold keep the symbols and probes of every function that they fold into one.
    fn discard_folded(&mut self) {
        let mut placed = Vec::new();
        for (at, record) in self.records.iter().enumerate() {
            if let Fate::Placed(symbol) = record.fate
                && self.symbol(symbol).size > 0
            {
                placed.push((at as u32, symbol));
            }
        }
        placed.sort_unstable_by_key(|&(record, symbol)| (self.symbol(symbol).place(), record));
        for pair in placed.windows(2) {
            if self.symbol(pair[0].1).place() == self.symbol(pair[1].1).place() {
                self.discard(pair[1].0, Reason::Folded);
            }
        }
    }
}

/// Looking through more namesakes than this for each one would take quadratic time.
const WIDEST_SEARCH: usize = 256;

/// For each of `few` things, the first and last of `many` that it can be paired with, when all are
/// paired in order. `None` if they cannot all be.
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
