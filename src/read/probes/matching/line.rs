//! Tells whether records at given addresses would be in order with the anchors.
//!
//! Say that records 0, 2 and 4 are anchors, whose code is at 0x10, 0x30 and 0x50. If the records are
//! sorted by address, record 1 can belong to a symbol at 0x20, but not to one at 0x40.

use crate::read::probes::record::Record;

/// The addresses of the anchors, summed up for each position in the list of records.
///
/// The anchors need not ascend one by one, since clang writes the records of one section of code in
/// any order. But they do ascend from section to section. So between the records of two sections
/// there is a *cut*: a position where all anchors before it have lower addresses than all after it.
pub(super) struct Line {
    /// For each position, the highest address before it and the lowest at or after it, among the
    /// anchors of the same probe section.
    bounds: Vec<(u64, u64)>,
    lowest_after: Vec<u64>,
    cuts: Vec<u32>,
}

impl Line {
    pub fn new(records: &[Record], address: impl Fn(&Record) -> Option<u64>) -> Self {
        let mut bounds = Vec::with_capacity(records.len());
        let mut lowest_after = Vec::with_capacity(records.len());
        for records in records.chunk_by(|a, b| a.section == b.section) {
            let (start, mut highest, mut lowest) = (bounds.len(), 0, u64::MAX);
            for record in records {
                bounds.push((highest, 0));
                highest = address(record).unwrap_or(0).max(highest);
            }
            for (bound, record) in bounds[start..].iter_mut().zip(records).rev() {
                lowest = address(record).unwrap_or(u64::MAX).min(lowest);
                bound.1 = lowest;
            }
            lowest_after.extend(bounds[start + 1..].iter().map(|it| it.1).chain([u64::MAX]));
        }
        let cuts = (0..).zip(&bounds).filter(|(_, it)| it.0 <= it.1).map(|(at, _)| at).collect();
        Self { bounds, lowest_after, cuts }
    }

    /// The highest address among the anchors before a record, and the lowest among those after it.
    pub fn room(&self, record: u32) -> (u64, u64) {
        (self.bounds[record as usize].0, self.lowest_after[record as usize])
    }

    /// Whether a record at this address is in order with every anchor.
    pub fn admits(&self, (record, address): (u32, u64)) -> bool {
        let (highest, lowest) = self.room(record);
        (highest..=lowest).contains(&address)
    }

    /// Whether a cut can lie between two records at these addresses, as it must between functions
    /// of one name.
    pub fn separates(&self, first: (u32, u64), second: (u32, u64)) -> bool {
        let after = |record| self.cuts.partition_point(|&cut| cut <= record);
        let between = &self.cuts[after(first.0)..after(second.0)];
        // Both bounds rise from cut to cut, so the first that clears `first` is the best for
        // `second`.
        let best = between.partition_point(|&cut| self.bounds[cut as usize].1 < first.1);
        first.1 <= second.1
            && between.get(best).is_some_and(|&cut| self.bounds[cut as usize].0 <= second.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::probe::Guid;
    use crate::read::probes::record::{Basis, Fate};

    /// The line of these addresses, where 0 stands for a record that is no anchor.
    fn line(addresses: &[u64]) -> Line {
        let record = |&address| Record {
            owner: Guid(address),
            section: 1,
            start: 0,
            end: 0,
            probes: 0,
            extent: 0,
            fate: Fate::Open,
            basis: Basis::Certain,
            may_be_several: false,
        };
        let records: Vec<_> = addresses.iter().map(record).collect();
        Line::new(&records, |record| Some(record.owner.0).filter(|&address| address != 0))
    }

    #[test]
    fn disorder_within_a_section_leaves_the_cut_between_two() {
        let line = line(&[0, 20, 10, 50, 0, 40]);
        assert!(line.separates((0, 30), (4, 60)));
        assert!(!line.admits((0, 30)));
    }

    #[test]
    fn anchors_that_cross_leave_no_cut() {
        assert!(!line(&[50, 0, 0, 10]).separates((1, 20), (2, 60)));
        assert!(line(&[10, 0, 0, 50]).separates((1, 20), (2, 40)));
    }
}
