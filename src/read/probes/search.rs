//! Searches a list that is sorted by GUID.
//!
//! A binary search of a large list misses the cache at nearly every step. But GUIDs are hashes, and so
//! are spread evenly: the value itself tells roughly where it stands.

use crate::format::probe::Guid;

/// The position of the first item whose GUID is not below `wanted`. However the GUIDs are spread,
/// this takes logarithmic time.
#[inline]
pub(super) fn first_from<T>(items: &[T], wanted: Guid, guid: impl Fn(&T) -> Guid) -> usize {
    const GUESSES: usize = 3;
    let Some(last) = items.len().checked_sub(1) else { return 0 };
    let items_within = |span: u64| ((u128::from(span) * items.len() as u128) >> 64) as usize;
    let mut at = items_within(wanted.0);
    // Each guess is off by about the square root of the error of the one before.
    for _ in 1..GUESSES {
        let found = guid(&items[at]);
        let distance = items_within(found.0.abs_diff(wanted.0));
        at = if found < wanted { last.min(at + distance) } else { at.saturating_sub(distance) };
    }
    let is_below = |item: &T| guid(item) < wanted;
    let (mut start, mut end, mut step) = (at, at, 1);
    while start > 0 && !is_below(&items[start - 1]) {
        (start, end, step) = (start.saturating_sub(step), start, 2 * step);
    }
    while end <= last && is_below(&items[end]) {
        (start, end, step) = (end, items.len().min(end + step), 2 * step);
    }
    start + items[start..end].partition_point(is_below)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_binary_search_however_the_guids_are_spread() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..200 {
            for range in [0..=u64::MAX, 0..=20, u64::MAX - 20..=u64::MAX, 1 << 63..=1 << 63] {
                let mut guids = Vec::from_iter((0..length).map(|_| random.u64(range.clone())));
                guids.sort_unstable();
                let near = guids.iter().flat_map(|it| [*it, it.wrapping_add(1)]);
                for wanted in near.chain([0, u64::MAX, random.u64(..)]) {
                    let expected = guids.partition_point(|&it| it < wanted);
                    assert_eq!(first_from(&guids, Guid(wanted), |&it| Guid(it)), expected);
                }
            }
        }
    }
}
