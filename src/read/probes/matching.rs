//! Decides which symbol each record belongs to.
//!
//! A record (see `scan`) holds the probes of one function symbol, and names that symbol only by the
//! hash of its name. Usually a name has one record and one symbol, and they go together. But after
//! a link there can be:
//!
//! - a record with no symbol, if the linker dropped the code and kept the probes;
//! - several records and several symbols, if units have local functions of the same name;
//! - more records than symbols, if a weak function was defined twice and one copy lost;
//! - more symbols than records, if some of the functions were compiled without probes.
//!
//! Such a name is *contested*, and two facts help to settle it. First, records and symbols can be
//! listed in the same order (see `order`), so pairs cannot cross. Second, a record must *fit* its
//! symbol: its probes must lie within the symbol's size, and where we can tell which input object,
//! or *unit*, each came from, that must agree.
//!
//! We do not guess. A pair is accepted only if every matching that obeys these rules has it. For
//! example, take three symbols called `helper`, of 16, 64 and 64 bytes, and two records:
//!
//! - If the records' furthest probes are at offsets 40 and 50, neither fits the first symbol. They
//!   must belong to the second and the third, in that order.
//! - If they are at 10 and 50, the first record could belong to the first or second symbol, and the
//!   other to the second or third. Both are discarded as ambiguous.
//!
//! Throughout this file, a record is given by its position in the list of records, and a symbol by
//! its position in [`Code::candidates`].

use std::ops::RangeInclusive;

use object::elf;

use super::Reason;
use super::code::{Candidate, Code};
use super::order::{Gaps, Order};
use super::scan::{Fate, Record};
use crate::read::ReadError;
use crate::read::elf::File;
use crate::util::hash::Map;

/// Records of one name, and the symbols that they could belong to.
#[derive(Default)]
struct Contest {
    records: Vec<u32>,
    symbols: Vec<u32>,
}

struct Matcher<'a> {
    file: &'a File<'a>,
    code: &'a Code,
    records: &'a mut [Record],
    order: Order,
    /// For each record, the units that it can have come from. Empty if that is not known.
    units: Vec<RangeInclusive<u32>>,
    /// The code that no symbol covers. It is set only if the linker sorted the records.
    gaps: Option<Gaps>,
    /// Where the cold code that GNU ld moved to the front ends. It is set only if the records were
    /// not moved with that code, so that their order differs from the symbols'.
    cold_end: Option<u64>,
}

/// Places or discards every record whose fate is still [`Fate::Open`].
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

    // Settle the uncontested names first, since their places are evidence for the others.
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
        for Contest { records, symbols } in
            homes.partition(&matcher, records, symbols.map(|at| at as u32).collect())?
        {
            matcher.contest(&records, symbols)?;
        }
    }
    matcher.discard_folded();
    Ok(())
}

/// Narrows a contest in a relocatable object, where a probe section shows which code it describes.
///
/// A record and its symbol have the same *home*. That is the section of code that the probe section
/// links to or, if it has no link, the group that they share. Records with neither have home 0, and
/// compete for the symbols whose own home has no record.
struct Homes {
    /// The group of each section, for groups that hold a probe section with no link.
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

    /// Splits one name's records and symbols into a contest for each home. In a linked file, they
    /// all stay in one contest.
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
                sets.entry(home).or_default().records.push(at);
            }
            for &at in &symbols {
                let section = matcher.symbol(at).section;
                let home = self.group_of.get(&section).copied().unwrap_or(section);
                let home = if sets.contains_key(&home) { home } else { 0 };
                sets.entry(home).or_default().symbols.push(at);
            }
        }
        // `ld -r` merges probe sections and keeps only one of their links. A home with more records
        // than symbols is a sign of that, and then the homes are not trusted.
        let is_sound =
            !sets.is_empty() && sets.values().all(|set| set.records.len() <= set.symbols.len());
        Ok(if is_sound {
            sets.into_values().collect()
        } else {
            vec![Contest { records: records.to_vec(), symbols }]
        })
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

    /// The unit that a symbol came from, if the symbol table shows that reliably.
    fn unit(&self, symbol: u32) -> Option<u32> {
        let Order::SymbolTable { lists_hidden_by_unit } = self.order else { return None };
        let symbol = self.symbol(symbol);
        symbol.unit.filter(|_| lists_hidden_by_unit || !symbol.is_hidden).map(Into::into)
    }

    /// Whether the record's probes lie within the symbol, and the two can be from the same unit.
    fn fits(&self, record: u32, symbol: u32) -> bool {
        let units = self.units.get(record as usize).zip(self.unit(symbol));
        self.symbol(symbol).reaches(self.record(record).extent.into())
            && units.is_none_or(|(units, unit)| units.contains(&unit))
    }

    /// Works out, for each record, the range of units that it can have come from.
    ///
    /// Records are in link order, so one that lies between placed records of units 3 and 5 is from
    /// unit 3, 4 or 5. Returns `None` if the placed records are not in that order after all.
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

    /// Places or discards each of `records`, which compete for `symbols`.
    fn contest(&mut self, records: &[u32], mut symbols: Vec<u32>) -> Result<(), ReadError> {
        // Put the symbols in the order of the records. They arrive in symbol table order, which is
        // right only if they all have a known unit. Otherwise go by address.
        if !matches!(self.order, Order::SymbolTable { .. })
            || symbols.iter().any(|&at| self.symbol(at).unit.is_none())
        {
            symbols.sort_by_key(|&at| self.symbol(at).place());
        }
        if self.order == Order::Sorted && symbols.len() > records.len() {
            // lld keeps a folded function's symbol and drops its probes.
            symbols.dedup_by_key(|at| self.symbol(*at).place());
        }
        // Matching in order would go wrong if only some of the symbols were moved to the front, or
        // if what looks like one record may be the records of several symbols.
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

    /// Settles a contest with more records than symbols, by choosing a record for each symbol.
    ///
    /// The records left over are duplicates. If a symbol has several possible records, that does no
    /// harm when their bytes are equal. Otherwise, unless a rule prefers one, they are ambiguous.
    fn choose_records(&mut self, records: &[u32], symbols: &[u32]) -> Result<(), ReadError> {
        let bytes = |&at: &u32| {
            let Record { section, start, end, .. } = *self.record(at);
            Ok(&self.file.data(&self.file.section(section)?)?[start as usize..end as usize])
        };
        let bytes: Vec<_> = records.iter().map(bytes).collect::<Result<_, ReadError>>()?;
        // For each record, the last one in the run of identical records that starts with it.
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
            // Take the first if all are identical, or if the only symbol is weak: among weak
            // definitions, the linker keeps the first.
            if same_until[first] >= last || (symbols.len() == 1 && self.symbol(symbols[0]).is_weak)
            {
                return Some(first);
            } else if symbols.len() > 1 && last - first > WIDEST_SEARCH {
                return None;
            }
            // For a lone symbol, prefer the one record that is certainly from its unit. Failing
            // that, the records that fit must all be identical.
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
            choice.into_iter().for_each(|at| self.place_if_fits(records[at], symbol));
        }
        Ok(())
    }

    /// Says for each record whether it can be the winner, when several compete for one symbol and
    /// the linker has sorted them by address. In any other case, all can.
    ///
    /// A losing weak copy keeps its code but not its symbol, so its record must fit a gap between
    /// symbols. The records before the winner need a gap below the symbol's address, and those
    /// after it need a gap above.
    fn leave_room_for_the_rest(&self, records: &[u32], symbols: &[u32]) -> Vec<bool> {
        let mut possible = vec![true; records.len()];
        if let (Some(gaps), &[symbol]) = (&self.gaps, symbols) {
            let (before, after) = gaps.around(self.symbol(symbol).address);
            let exceeds = |gap: u64| move |&at: &u32| u64::from(self.record(at).extent) > gap;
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

    /// The reason to give for a record that could not be placed among `symbols`.
    fn doubt(&self, record: u32, symbols: &[u32]) -> Reason {
        let fits_none = symbols.len() <= WIDEST_SEARCH
            && !symbols.iter().any(|&symbol| self.fits(record, symbol));
        if fits_none { Reason::Misfit } else { Reason::Ambiguous }
    }

    /// Keeps only the first of the records that were placed at one address. When gold and mold fold
    /// identical functions into one, they keep the symbols and probes of them all.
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

/// The most records or symbols of one name that are searched for each of the other kind. Without a
/// limit, a much-used name would take quadratic time.
const WIDEST_SEARCH: usize = 256;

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
