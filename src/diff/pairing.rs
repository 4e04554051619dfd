//! Pairs the items of two lists by a series of ever looser keys.

use std::hash::Hash;

use crate::index::Map;

pub(super) const EXPECTED: usize = 0;
pub(super) const ACTUAL: usize = 1;

/// Items are positions in their lists. Arrays hold [`EXPECTED`], then [`ACTUAL`].
pub(super) struct Pairing {
    partners: [Vec<Option<usize>>; 2],
    /// Ascending.
    unpaired: [Vec<usize>; 2],
}

impl Pairing {
    pub fn new(lengths: [usize; 2]) -> Self {
        Self {
            partners: lengths.map(|length| vec![None; length]),
            unpaired: lengths.map(|length| (0..length).collect()),
        }
    }

    /// The item on the other side that `item` of `side` is paired with.
    pub fn partner(&self, side: usize, item: usize) -> Option<usize> {
        self.partners[side][item]
    }

    /// In the order of the expected side.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        self.partners[EXPECTED]
            .iter()
            .enumerate()
            .filter_map(|(item, &partner)| Some((item, partner?)))
    }

    pub fn unpaired(&self, side: usize) -> &[usize] {
        &self.unpaired[side]
    }

    pub fn join(&mut self, pairs: impl IntoIterator<Item = (usize, usize)>) {
        for (expected, actual) in pairs {
            self.partners[EXPECTED][expected] = Some(actual);
            self.partners[ACTUAL][actual] = Some(expected);
        }
        for (unpaired, partners) in self.unpaired.iter_mut().zip(&self.partners) {
            unpaired.retain(|&item| partners[item].is_none());
        }
    }

    /// Pairs the unpaired items whose `key(side, item)` is the same: the first with the first, the
    /// second with the second. It takes linear time however many share a key.
    pub fn join_by<K: Hash + Eq>(&mut self, key: impl Fn(usize, usize) -> Option<K>) {
        let [expected, actual] = &self.unpaired;
        if expected.is_empty() || actual.is_empty() {
            return;
        }
        // A chain through `actual` for each key.
        let mut first = Map::with_capacity_and_hasher(actual.len(), Default::default());
        let mut next = vec![None; actual.len()];
        for (at, &item) in actual.iter().enumerate().rev() {
            next[at] = key(ACTUAL, item).and_then(|key| first.insert(key, Some(at))?);
        }
        let take_partner = |&item: &usize| {
            let first = first.get_mut(&key(EXPECTED, item)?)?;
            let at = (*first)?;
            *first = next[at];
            Some((item, actual[at]))
        };
        let pairs: Vec<_> = expected.iter().filter_map(take_partner).collect();
        self.join(pairs);
    }
}
