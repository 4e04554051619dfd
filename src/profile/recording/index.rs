//! Finds an address among sorted ones in a step or two. A recording asks millions of times, and a
//! binary search of a large program would take most of the time.

use std::ops::Range;

/// Divides the addresses' span into about as many equal buckets as there are addresses.
pub(super) struct AddressIndex {
    lowest: u64,
    /// A bucket covers `1 << shift` bytes.
    shift: u32,
    /// The position of the first address in or after each bucket, and then the number of addresses.
    starts: Vec<usize>,
}

impl AddressIndex {
    pub fn new<T>(items: &[T], address: impl Fn(&T) -> u64) -> Self {
        let [lowest, highest] = [items.first(), items.last()].map(|it| it.map_or(0, &address));
        let spacing = (highest - lowest) / items.len().max(1) as u64;
        let shift = spacing.checked_ilog2().unwrap_or(0);
        let mut starts = Vec::new();
        for (position, item) in items.iter().enumerate() {
            starts.resize(((address(item) - lowest) >> shift) as usize + 1, position);
        }
        starts.push(items.len());
        starts.shrink_to_fit();
        Self { lowest, shift, starts }
    }

    /// The positions to search: all before them are below `address`, and all after them above it.
    pub fn near(&self, address: u64) -> Range<usize> {
        let Some(last) = self.starts.len().checked_sub(2) else { return 0..0 };
        let bucket = (address.saturating_sub(self.lowest) >> self.shift).min(last as u64) as usize;
        self.starts[bucket]..self.starts[bucket + 1]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_narrows_a_search_without_changing_its_answer() {
        for items in [&[][..], &[7], &[3, 3, 4, 90, 91, 200], &[0, 100, u64::MAX]] {
            let index = AddressIndex::new(items, |&it| it);
            for address in (0..300).chain([u64::MAX]) {
                let near = index.near(address);
                assert!(items[..near.start].iter().all(|&it| it < address));
                assert!(items[near.end..].iter().all(|&it| it > address));
            }
        }
    }
}
