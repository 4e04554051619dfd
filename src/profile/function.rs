//! The counts of one function.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::num::NonZeroU64;

use crate::format::probe::CfgHash;

/// By LLVM's convention, the index of a function's entry block.
pub(super) const ENTRY: u32 = 1;

/// The counts of one copy of a function, or the sum of all its copies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionProfile {
    pub(super) name: Box<str>,
    pub(super) cfg_hash: Option<CfgHash>,
    pub(super) total: u64,
    /// How often it was entered, as the heading of an outermost record says.
    pub(super) head: u64,
    /// Sorted by location.
    pub(super) sites: Vec<Site>,
    /// Each after the call that it replaced.
    pub(super) inlinees: Vec<(Location, FunctionProfile)>,
    /// The calling context that heads its record, such as `[main:3 @ leaf]`.
    pub(super) context: Option<Box<str>>,
    /// The bits of its `!Attributes` line.
    pub(super) attributes: u32,
}

/// Which block or call a count belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Location {
    pub index: u32,
    /// Tells apart the copies that a compiler made of one block. Their counts add up.
    pub discriminator: u32,
}

impl From<u32> for Location {
    fn from(index: u32) -> Self {
        Self { index, discriminator: 0 }
    }
}

/// A block or a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Site {
    pub location: Location,
    pub count: u64,
    /// The functions that a call reached, and how often. Sorted by name.
    pub targets: Vec<(Box<str>, u64)>,
}

impl Site {
    pub fn new(location: impl Into<Location>, count: u64) -> Self {
        Self { location: location.into(), count, targets: Vec::new() }
    }

    /// The most frequent first, as profiles list them.
    pub fn ranked_targets(&self) -> Vec<(&str, u64)> {
        ranked(self.targets.iter().map(|(name, count)| (&**name, *count)))
    }
}

fn ranked<'a>(by_name: impl IntoIterator<Item = (&'a str, u64)>) -> Vec<(&'a str, u64)> {
    let mut targets = Vec::from_iter(by_name);
    targets.sort_by_key(|&(_, count)| Reverse(count));
    targets
}

/// Adds without overflow. A count that large is wrong anyway, and still means "very hot".
pub(super) fn add(total: &mut u64, count: u64) {
    *total = total.saturating_add(count);
}

impl FunctionProfile {
    /// The attribute of an inlined copy whose counts are also in the function's outermost record.
    const DUPLICATED_INTO_BASE: u32 = 0x4;

    pub(super) fn new(name: &str) -> Self {
        let (cfg_hash, total, head, sites, inlinees, context, attributes) = Default::default();
        Self { name: name.into(), cfg_hash, total, head, sites, inlinees, context, attributes }
    }

    /// The function's name. In a profile written with `--use-md5`, that is its GUID in decimal.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The checksum that the function had when it was profiled.
    pub fn cfg_hash(&self) -> Option<CfgHash> {
        self.cfg_hash
    }

    /// The sum of its counts and those of its [`inlinees`](Self::inlinees): a measure of its heat.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// How often a block or call was seen to run. `None` is unknown, not zero.
    pub fn count(&self, index: u32) -> Option<u64> {
        self.copies_of(index).iter().map(|site| site.count).reduce(u64::saturating_add)
    }

    /// Every known count with its index, ascending by index.
    pub fn counts(&self) -> impl Iterator<Item = (u32, u64)> {
        let by_index = self.sites.chunk_by(|a, b| a.location.index == b.location.index);
        by_index.map(|copies| {
            let count = copies.iter().fold(0, |sum, site| site.count.saturating_add(sum));
            (copies[0].location.index, count)
        })
    }

    /// The functions that a call reached and how often, the most frequent first.
    pub fn call_targets(&self, index: u32) -> Vec<(&str, u64)> {
        let mut targets = BTreeMap::new();
        for (name, count) in self.copies_of(index).iter().flat_map(|site| &site.targets) {
            add(targets.entry(&**name).or_default(), *count);
        }
        ranked(targets)
    }

    /// The functions inlined into this copy, each after the index of the call that it replaced.
    pub fn inlinees(&self) -> impl Iterator<Item = (u32, &FunctionProfile)> {
        self.inlinees.iter().map(|(call_site, inlinee)| (call_site.index, inlinee))
    }

    fn copies_of(&self, index: u32) -> &[Site] {
        let rest = &self.sites[self.sites.partition_point(|site| site.location.index < index)..];
        &rest[..rest.partition_point(|site| site.location.index == index)]
    }

    pub(super) fn is_duplicated_into_base(&self) -> bool {
        self.attributes & Self::DUPLICATED_INTO_BASE != 0
    }

    /// Sorts the sites and their targets, and adds up those that repeat. Whoever pushes sites calls
    /// this afterwards, which is quicker than keeping them in order all along.
    pub(super) fn sort_sites(&mut self) {
        self.sites.sort_by_key(|site| site.location);
        self.sites.dedup_by(|repeat, first| {
            let is_repeat = repeat.location == first.location;
            if is_repeat {
                add(&mut first.count, repeat.count);
                first.targets.append(&mut repeat.targets);
            }
            is_repeat
        });
        self.sites.shrink_to_fit();
        for site in &mut self.sites {
            site.targets.sort();
            site.targets.dedup_by(|repeat, first| {
                let is_repeat = repeat.0 == first.0;
                add(&mut first.1, if is_repeat { repeat.1 } else { 0 });
                is_repeat
            });
        }
    }

    /// Sets the total from the counts, given that the inlinees have theirs.
    pub(super) fn sum_up(&mut self) {
        let own = self.sites.iter().map(|site| site.count);
        let inlined = self.inlinees.iter().map(|(_, inlinee)| inlinee.total);
        self.total = own.chain(inlined).fold(0, u64::saturating_add);
    }

    /// Multiplies every count by `numerator / denominator`. None becomes 0 that was not.
    pub(super) fn scale(&mut self, numerator: NonZeroU64, denominator: NonZeroU64) {
        let scale = |count: &mut u64| {
            let product = u128::from(*count) * u128::from(numerator.get());
            *count = product.div_ceil(denominator.get().into()).try_into().unwrap_or(u64::MAX);
        };
        scale(&mut self.head);
        for site in &mut self.sites {
            scale(&mut site.count);
            site.targets.iter_mut().for_each(|(_, count)| scale(count));
        }
        self.inlinees.iter_mut().for_each(|(_, inlinee)| inlinee.scale(numerator, denominator));
        self.sum_up();
    }

    /// The call that this inlined copy would have been, if its entry count is known.
    pub(super) fn as_call(&self, location: Location) -> Option<Site> {
        let mut call = Site::new(location, self.count(ENTRY)?);
        call.targets.extend((call.count > 0).then(|| (self.name.clone(), call.count)));
        Some(call)
    }
}
