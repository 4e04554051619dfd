//! Sums each function over all its copies, inlined or not, as a compiler asks for it.

use std::collections::BTreeMap;

use super::function::{FunctionProfile, Location};
use crate::format::probe::{CfgHash, Guid};

/// A function's GUID and its checksum. One name can have several versions, as same-named local
/// functions do.
type Version = (Guid, Option<u64>);

#[derive(Clone, Debug)]
pub(super) struct Totals(BTreeMap<Version, FunctionProfile>);

/// The GUID that a profile's name stands for. With `--use-md5`, LLVM's tools write each name as its
/// GUID in decimal. No compiler's function has such a name.
pub(crate) fn guid_of_name(name: &str) -> Guid {
    name.parse().map_or_else(|_| Guid::of(name), Guid)
}

impl Totals {
    pub fn of(records: &[FunctionProfile]) -> Self {
        let mut copies = BTreeMap::<Version, Vec<_>>::new();
        let mut pending = Vec::from_iter(records);
        while let Some(copy) = pending.pop() {
            // Such a copy, with all that is inlined into it, is in the function's own record too.
            let inlinees = copy.inlinees().map(|(_, inlinee)| inlinee);
            pending.extend(inlinees.filter(|inlinee| !inlinee.is_duplicated_into_base()));
            let version = (guid_of_name(copy.name()), copy.cfg_hash().map(|hash| hash.0));
            copies.entry(version).or_default().push(copy);
        }
        Self(copies.into_iter().map(|(version, copies)| (version, sum(&copies))).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &FunctionProfile> {
        self.0.values()
    }

    /// Every version of the function with this name.
    pub fn versions(&self, name: &str) -> impl Iterator<Item = &FunctionProfile> {
        let guid = guid_of_name(name);
        self.0.range((guid, None)..=(guid, Some(u64::MAX))).map(|(_, total)| total)
    }

    pub fn get(&self, name: &str, hash: CfgHash) -> Option<&FunctionProfile> {
        self.0.get(&(guid_of_name(name), Some(hash.0)))
    }
}

/// A count is known only if every copy that ran has it. A copy that never ran adds nothing,
/// whichever probes it has lost.
fn sum(copies: &[&FunctionProfile]) -> FunctionProfile {
    let mut flat = Vec::from_iter(copies.iter().map(|copy| flattened(copy)));
    let mut total = FunctionProfile::new(copies[0].name());
    total.cfg_hash = copies[0].cfg_hash;
    if flat.iter().any(|copy| copy.total > 0) {
        flat.retain(|copy| copy.total > 0);
    } else {
        flat.truncate(1);
    }
    let mut known_in = BTreeMap::<_, usize>::new();
    for copy in &mut flat {
        copy.sites.iter().for_each(|site| *known_in.entry(site.location).or_default() += 1);
        total.sites.append(&mut copy.sites);
    }
    total.sort_sites();
    // Heat counts in full, even where it leaves a count unknown.
    total.sum_up();
    total.sites.retain(|site| known_in[&site.location] == flat.len());
    total
}

/// A copy as it would read had nothing been inlined into it or duplicated within it.
fn flattened(copy: &FunctionProfile) -> FunctionProfile {
    let mut flat = FunctionProfile::new("");
    let calls = copy.inlinees.iter().filter_map(|(location, inlinee)| inlinee.as_call(*location));
    flat.sites.extend(copy.sites.iter().cloned().chain(calls));
    flat.sites.iter_mut().for_each(|site| site.location = Location::from(site.location.index));
    flat.sort_sites();
    flat.sum_up();
    flat
}
