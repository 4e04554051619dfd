//! Tells whether records at given addresses would be in order with the sure records.
//!
//! Say that records 0, 2 and 4 are sure, and that their code is at 0x10, 0x30 and 0x50. If the
//! records are sorted by address, record 1 can belong to a symbol at 0x20, but not to one at 0x40.

use super::layout::Layout;
use super::link::Sorting;
use super::matcher::Matcher;

/// The addresses of the sure records, summed up for each position in the list of records. Each
/// probe section counts by itself.
pub(super) struct SureAddresses {
    /// For each record, the highest address before it and the lowest after it.
    rooms: Vec<(u64, u64)>,
    cuts: Vec<Cut>,
}

/// A place between two records where all addresses before it are lower than all after it.
///
/// The addresses need not ascend one by one, since clang writes the records of one section of code
/// in any order. But they do ascend from section to section, so there is a cut between every two.
struct Cut {
    next_record: u32,
    highest_before: u64,
    lowest_after: u64,
}

impl SureAddresses {
    /// Moved code counts only if its records were moved too.
    pub fn of(matcher: &Matcher, layout: &Layout) -> Self {
        let is_sorted = matcher.link.sorting == Sorting::All;
        Self::new(&Vec::from_iter(matcher.records.iter().map(|record| {
            let symbol = matcher.sure_symbol(record).filter(|it| is_sorted || !layout.is_moved(it));
            (record.section, symbol.map(|it| it.address))
        })))
    }

    /// Takes the section of each record, and its address if it counts.
    fn new(records: &[(u32, Option<u64>)]) -> Self {
        let mut rooms = Vec::with_capacity(records.len());
        for section in records.chunk_by(|a, b| a.0 == b.0) {
            let (start, mut highest, mut lowest) = (rooms.len(), 0, u64::MAX);
            for (_, address) in section {
                rooms.push((highest, u64::MAX));
                highest = address.unwrap_or(0).max(highest);
            }
            for (room, (_, address)) in rooms[start..].iter_mut().zip(section).rev() {
                room.1 = lowest;
                lowest = address.unwrap_or(u64::MAX).min(lowest);
            }
        }
        let mut cuts = Vec::new();
        for (at, &(highest_before, lowest)) in rooms.iter().enumerate() {
            let lowest_after = records[at].1.unwrap_or(u64::MAX).min(lowest);
            if highest_before <= lowest_after {
                cuts.push(Cut { next_record: at as u32, highest_before, lowest_after });
            }
        }
        Self { rooms, cuts }
    }

    /// The highest address among the sure records before a record, and the lowest after it.
    pub fn room(&self, record: u32) -> (u64, u64) {
        self.rooms[record as usize]
    }

    /// Whether a record at this address is in order with every sure record.
    pub fn admits(&self, (record, address): (u32, u64)) -> bool {
        let (highest, lowest) = self.room(record);
        (highest..=lowest).contains(&address)
    }

    /// Whether a [`Cut`] can lie between two records at these addresses, as it must between
    /// functions of one name.
    pub fn separates(&self, first: (u32, u64), second: (u32, u64)) -> bool {
        let after = |record| self.cuts.partition_point(|cut| cut.next_record <= record);
        let between = &self.cuts[after(first.0)..after(second.0)];
        // Both bounds rise from cut to cut, so the first that clears `first` is the best for
        // `second`.
        let best = between.get(between.partition_point(|cut| cut.lowest_after < first.1));
        first.1 <= second.1 && best.is_some_and(|cut| cut.highest_before <= second.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 0 stands for a record that is not sure.
    fn sure(addresses: &[u64]) -> SureAddresses {
        let record = |&address: &u64| (1, (address != 0).then_some(address));
        SureAddresses::new(&Vec::from_iter(addresses.iter().map(record)))
    }

    #[test]
    fn disorder_within_a_section_leaves_the_cut_between_two() {
        let addresses = sure(&[0, 20, 10, 50, 0, 40]);
        assert!(addresses.separates((0, 30), (4, 60)));
        assert!(!addresses.admits((0, 30)));
    }

    #[test]
    fn sure_records_that_cross_leave_no_cut() {
        assert!(!sure(&[50, 0, 0, 10]).separates((1, 20), (2, 60)));
        assert!(sure(&[10, 0, 0, 50]).separates((1, 20), (2, 40)));
    }
}
