//! Pairs the items of two lists by a series of ever looser keys.

use std::hash::Hash;

use crate::util::hash::Map;

pub(super) const EXPECTED: usize = 0;
pub(super) const ACTUAL: usize = 1;

/// A one-to-one pairing between some items of two lists. An item is a position in its list, and
/// each array is indexed by side: [`EXPECTED`] or [`ACTUAL`].
pub(super) struct Pairing {
    /// For each item, its partner's position.
    partners: [Vec<Option<usize>>; 2],
    /// The items that have no partner, in ascending order.
    unpaired: [Vec<usize>; 2],
}

impl Pairing {
    /// Two lists of these lengths, with nothing paired yet.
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

    /// Each pair as (expected, actual), in the order of the expected side.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        let items = 0..self.partners[EXPECTED].len();
        items.filter_map(|item| Some((item, self.partner(EXPECTED, item)?)))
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
        // The actual items of each key, with the first of them last, where `pop` takes it.
        let mut waiting = Map::<K, Vec<usize>>::default();
        for &item in actual.iter().rev() {
            if let Some(key) = key(ACTUAL, item) {
                waiting.entry(key).or_default().push(item);
            }
        }
        let take_partner =
            |&item: &usize| Some((item, waiting.get_mut(&key(EXPECTED, item)?)?.pop()?));
        let pairs: Vec<_> = expected.iter().filter_map(take_partner).collect();
        self.join(pairs);
    }
}
