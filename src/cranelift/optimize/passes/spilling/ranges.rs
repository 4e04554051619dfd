//! [`Ranges`]: the parts of a function in which something is live.

use std::ops::Range;

/// Ranges of positions that do not overlap, the last first.
#[derive(Clone, Default)]
pub(super) struct Ranges(Vec<Range<u32>>);

impl Ranges {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Adds a range that lies before all others.
    pub fn prepend(&mut self, range: Range<u32>) {
        match self.0.last_mut() {
            Some(first) if first.start == range.end => first.start = range.start,
            _ => self.0.push(range),
        }
    }

    /// The time follows the length of `other`.
    pub fn overlap(&self, other: &Self) -> bool {
        other
            .0
            .iter()
            .any(|range| self.0.get(self.after(range)).is_some_and(|it| it.end > range.start))
    }

    /// Takes in ranges that do not overlap these.
    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|range| self.0.insert(self.after(range), range.clone()));
    }

    /// How many lie wholly after `range`.
    fn after(&self, range: &Range<u32>) -> usize {
        self.0.partition_point(|it| it.start >= range.end)
    }
}
