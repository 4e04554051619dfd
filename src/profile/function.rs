//! The counts of one function.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::format::probe::CfgHash;

/// By LLVM's convention, the index of a function's entry block.
const ENTRY: u32 = 1;

/// The counts of one copy of a function, or the sum of all its copies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionProfile {
    name: String,
    pub(super) cfg_hash: Option<CfgHash>,
    sites: BTreeMap<u32, Site>,
    pub(super) inlinees: Vec<(u32, FunctionProfile)>,
}

/// A block or a call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Site {
    count: u64,
    targets: BTreeMap<String, u64>,
}

impl Site {
    pub fn add_count(&mut self, count: u64) {
        self.count = self.count.saturating_add(count);
    }

    pub fn add_target(&mut self, name: &str, count: u64) {
        let total = self.targets.entry(name.to_owned()).or_default();
        *total = total.saturating_add(count);
    }
}

impl FunctionProfile {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.to_owned(), cfg_hash: None, sites: BTreeMap::new(), inlinees: Vec::new() }
    }

    /// The function's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The checksum that the function had when it was profiled.
    pub fn cfg_hash(&self) -> Option<CfgHash> {
        self.cfg_hash
    }

    /// How often a block or call was seen to run. `None` is unknown, not zero.
    pub fn count(&self, index: u32) -> Option<u64> {
        self.sites.get(&index).map(|site| site.count)
    }

    /// Every known count with its index, ascending by index.
    pub fn counts(&self) -> impl Iterator<Item = (u32, u64)> {
        self.sites.iter().map(|(&index, site)| (index, site.count))
    }

    /// The functions that a call reached and how often, the most frequent first.
    pub fn call_targets(&self, index: u32) -> Vec<(&str, u64)> {
        let targets = self.sites.get(&index).into_iter().flat_map(|site| &site.targets);
        let mut targets = Vec::from_iter(targets.map(|(name, &count)| (name.as_str(), count)));
        targets.sort_by_key(|&(_, count)| Reverse(count));
        targets
    }

    /// The functions inlined into this copy, each after the index of the call that it replaced.
    pub fn inlinees(&self) -> impl Iterator<Item = (u32, &FunctionProfile)> {
        self.inlinees.iter().map(|(call_site, inlinee)| (*call_site, inlinee))
    }

    pub(super) fn site(&mut self, index: u32) -> &mut Site {
        self.sites.entry(index).or_default()
    }

    /// This copy as it would read had nothing been inlined into it.
    pub(super) fn flattened(&self) -> Self {
        let (cfg_hash, sites) = (self.cfg_hash, self.sites.clone());
        let mut flat = Self { cfg_hash, sites, ..Self::new(&self.name) };
        for (call_site, inlinee) in self.inlinees() {
            if let Some(calls) = inlinee.count(ENTRY) {
                flat.site(call_site).add_count(calls);
                if calls > 0 {
                    flat.site(call_site).add_target(&inlinee.name, calls);
                }
            }
        }
        flat
    }

    /// Adds the counts of another flattened copy.
    pub(super) fn add(&mut self, mut other: Self) {
        if other.ran() && !self.ran() {
            *self = other;
        } else if other.ran() {
            self.sites.retain(|index, site| {
                let Some(more) = other.sites.remove(index) else { return false };
                site.add_count(more.count);
                more.targets.iter().for_each(|(name, &count)| site.add_target(name, count));
                true
            });
        }
    }

    fn ran(&self) -> bool {
        self.sites.values().any(|site| site.count > 0)
    }
}
