//! Gathers what a linked file as a whole shows of its order. It is worked out once, and then
//! consulted for each set of namesakes.

use std::ops::RangeInclusive;

use super::addresses::SureAddresses;
use super::escorts::AllEscorts;
use super::gaps::Gaps;
use super::layout::Layout;
use super::link::{Link, Linker, Sorting};
use super::matcher::Matcher;
use super::orphans::Orphans;
use super::shuffle::{Direction, Orderliness};
use crate::read::probes::Descriptor;
use crate::read::probes::code::Candidate;
use crate::read::probes::record::Record;

pub(super) struct Evidence<'a> {
    pub link: Link,
    pub layout: &'a Layout,
    pub gaps: &'a Gaps,
    pub orphans: &'a Orphans,
    pub addresses: SureAddresses,
    pub escorts: AllEscorts,
    pub orderliness: Orderliness,
    /// How many records are sure.
    pub sure_records: usize,
    /// For each record, the inputs that it can have come from, if that is known.
    possible_inputs: Option<Vec<RangeInclusive<u32>>>,
}

impl<'a> Evidence<'a> {
    pub fn gather(
        matcher: &Matcher,
        layout: &'a Layout,
        gaps: &'a Gaps,
        orphans: &'a Orphans,
        descriptors: &[Descriptor],
    ) -> Self {
        let (link, orderliness) = (matcher.link, Orderliness::of(matcher, layout, descriptors));
        let is_in_link_order = link.sorting == Sorting::None
            && link.linker != Linker::Gnu
            && (!link.can_shuffle() || orderliness.suffices_with_escorts());
        Self {
            link,
            layout,
            gaps,
            orphans,
            addresses: SureAddresses::of(matcher, layout),
            escorts: AllEscorts::new(matcher, layout),
            orderliness,
            sure_records: matcher.sure_records().count(),
            possible_inputs: match is_in_link_order {
                true => possible_inputs(matcher, orderliness.direction),
                false => None,
            },
        }
    }

    /// Whether the record and the symbol can have come from the same input.
    pub fn may_share_input(&self, record: u32, symbol: &Candidate) -> bool {
        let known = self.possible_inputs.as_ref().zip(self.link.input(symbol));
        known.is_none_or(|(possible, input)| possible[record as usize].contains(&input))
    }
}

/// In link order, a record that lies between sure records of inputs 3 and 5 is from input 3, 4 or
/// 5. Returns `None` if the sure records themselves are not in the order of their inputs.
fn possible_inputs(matcher: &Matcher, direction: Direction) -> Option<Vec<RangeInclusive<u32>>> {
    let input_of = |record: &Record| matcher.link.input(matcher.sure_symbol(record)?);
    // For a scan that gives each record the latest input that was seen before it.
    let previous = |latest: &mut Option<u32>, record: &Record| {
        let previous = *latest;
        *latest = input_of(record).or(previous);
        Some(previous)
    };
    let mut possible = Vec::with_capacity(matcher.records.len());
    for records in matcher.records.chunk_by(|a, b| a.section == b.section) {
        let before = records.iter().scan(None, previous);
        let after = Vec::from_iter(records.iter().rev().scan(None, previous));
        possible.extend(before.zip(after.into_iter().rev()).map(|(before, after)| {
            let (low, high) = match direction {
                Direction::Forward => (before, after),
                Direction::Backward => (after, before),
            };
            low.unwrap_or(0)..=high.unwrap_or(u32::MAX)
        }));
    }
    let mut all = matcher.records.iter().zip(&possible);
    let holds = all.all(|(record, range)| input_of(record).is_none_or(|it| range.contains(&it)));
    holds.then_some(possible)
}
