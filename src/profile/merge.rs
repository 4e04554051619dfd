//! Adds up records that describe the same copy of a function.

use std::hash::Hash;
use std::sync::OnceLock;

use super::function::{FunctionProfile, add};
use crate::util::hash::Map;

/// A profile's records, to which others can be added any number of times.
///
/// Merging takes time for all the records, however few are new. So it is put off until as much has
/// been added as there was, or until somebody looks.
#[derive(Clone, Debug)]
pub(super) struct Records {
    list: Vec<FunctionProfile>,
    /// The size of the list when it was last merged, and of what has been added since.
    merged_size: usize,
    added_size: usize,
    /// The merged list, if somebody has looked since the last addition.
    view: OnceLock<Vec<FunctionProfile>>,
}

impl Records {
    pub fn new(list: Vec<FunctionProfile>) -> Self {
        Self { list, merged_size: 0, added_size: 0, view: OnceLock::new() }
    }

    pub fn add(&mut self, mut more: Vec<FunctionProfile>) {
        self.view.take();
        self.added_size += more.iter().map(size).sum::<usize>();
        self.list.append(&mut more);
        if self.added_size >= self.merged_size {
            self.list = records(std::mem::take(&mut self.list));
            (self.merged_size, self.added_size) = (self.list.iter().map(size).sum(), 0);
        }
    }

    pub fn into_list(self) -> Vec<FunctionProfile> {
        self.list
    }

    pub fn merged(&self) -> &[FunctionProfile] {
        match self.added_size {
            0 => &self.list,
            _ => self.view.get_or_init(|| records(self.list.clone())),
        }
    }
}

/// A measure of the work that it takes to merge a record.
fn size(record: &FunctionProfile) -> usize {
    let sites = record.sites.iter().map(|site| 1 + site.targets.len());
    1 + sites.chain(record.inlinees.iter().map(|(_, inlinee)| size(inlinee))).sum::<usize>()
}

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
