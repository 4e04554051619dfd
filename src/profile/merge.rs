//! Adds up records that describe the same copy of a function.

use std::hash::Hash;

use super::function::{FunctionProfile, add};
use crate::util::hash::Map;

/// Merges the records that have the same heading and checksum. Each stays where its first was.
pub(super) fn records(records: Vec<FunctionProfile>) -> Vec<FunctionProfile> {
    by_place(records.into_iter().map(|record| (record.context.clone(), record)))
        .into_iter()
        .map(|(_, record)| record)
        .collect()
}

/// Merges the copies of one version of a function that are in the same `Place`, and likewise all
/// that is inlined into them.
fn by_place<Place: Clone + Eq + Hash>(
    copies: impl IntoIterator<Item = (Place, FunctionProfile)>,
) -> Vec<(Place, FunctionProfile)> {
    let mut merged = Map::<_, FunctionProfile>::default();
    for (place, mut copy) in copies {
        // A copy that is also counted elsewhere must stay apart from one that is not.
        let key = (place, copy.name.clone(), copy.cfg_hash, copy.is_duplicated_into_base());
        let Some(sum) = merged.get_mut(&key) else {
            merged.insert(key, copy);
            continue;
        };
        add(&mut sum.total, copy.total);
        add(&mut sum.head, copy.head);
        sum.attributes |= copy.attributes;
        sum.sites.append(&mut copy.sites);
        sum.inlinees.append(&mut copy.inlinees);
    }
    let mut merged = Vec::from_iter(merged.into_iter().map(|(key, sum)| (key.0, sum)));
    for (_, sum) in &mut merged {
        sum.sort_sites();
        sum.inlinees = by_place(std::mem::take(&mut sum.inlinees));
    }
    merged
}
