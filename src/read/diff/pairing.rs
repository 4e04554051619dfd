//! Pairs the items of two lists by a series of ever looser keys.

use std::hash::Hash;
use std::num::NonZeroUsize;

use crate::util::hash::Map;

pub(super) const EXPECTED: usize = 0;
pub(super) const ACTUAL: usize = 1;

/// A one-to-one pairing between some items of two lists. An item is a position in its list, and
/// each array is indexed by side: [`EXPECTED`] or [`ACTUAL`].
pub(super) struct Pairing {
    /// For each item, its partner's position plus one, so that the `Option` takes no extra space.
    partners: [Vec<Option<NonZeroUsize>>; 2],
    /// The items that have no partner, in ascending order.
    unpaired: [Vec<usize>; 2],
}

impl Pairing {
    /// Starts from the `obvious` pairs, which are usually nearly all.
    pub fn new(lengths: [usize; 2], obvious: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let partners = lengths.map(|length| vec![None; length]);
        let mut this = Self { partners, unpaired: Default::default() };
        this.join(obvious);
        this.unpaired = [EXPECTED, ACTUAL].map(|side| {
            (0..lengths[side]).filter(|&item| this.partner(side, item).is_none()).collect()
        });
        this
    }

    /// The item on the other side that `item` of `side` is paired with.
    pub fn partner(&self, side: usize, item: usize) -> Option<usize> {
        self.partners[side][item].map(|partner| partner.get() - 1)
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
            self.partners[EXPECTED][expected] = NonZeroUsize::new(actual + 1);
            self.partners[ACTUAL][actual] = NonZeroUsize::new(expected + 1);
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
        // Link the actual items of each key into a list: `first` holds its head, and `next` the
        // rest. Each expected item then takes the head of its key's list.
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
