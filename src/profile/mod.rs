//! Reads the text profiles that LLVM's tools write, so that a compiler can use them.
//!
//! | Kind | Written by | A count's index is |
//! |---|---|---|
//! | [`ProfileKind::Samples`] | `llvm-profgen --format=text` | that of its probe |
//! | [`ProfileKind::Counters`] | `llvm-profdata merge --text` | its counter's position, from 1 |
//!
//! ```
//! use probelf::CfgHash;
//! use probelf::profile::Profile;
//!
//! let profile = Profile::parse("main:107:1\n 1: 1\n 2: 100\n 4: 6 report:6\n !CFGChecksum: 42\n")?;
//! let main = profile.function("main", CfgHash(42))?.unwrap();
//! assert_eq!(main.count(2), Some(100));
//! assert_eq!(main.count(3), None); // No probe: unknown, which is not zero.
//! assert_eq!(main.call_targets(4), [("report", 6)]);
//! assert!(profile.function("main", CfgHash(43)).is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod counters;
mod function;
mod lines;
mod samples;

use std::collections::BTreeMap;

pub use function::FunctionProfile;
pub use lines::ParseError;

use crate::format::probe::CfgHash;
use crate::util::escape::Quoted;

/// How a profile was collected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProfileKind {
    /// By mapping executed addresses to pseudo probes.
    Samples,
    /// By counters that the program increments.
    Counters,
}

/// The counts of a program's functions.
#[derive(Clone, Debug)]
pub struct Profile {
    kind: ProfileKind,
    records: Vec<FunctionProfile>,
    /// The sum of the copies of each version of each function.
    totals: BTreeMap<String, BTreeMap<Option<u64>, FunctionProfile>>,
}

impl Profile {
    /// Reads a profile of either kind from UTF-8 text.
    ///
    /// # Errors
    ///
    /// If it is not such a profile, or nests inlined calls deeper than
    /// [`limits::INLINE_DEPTH`](crate::limits::INLINE_DEPTH).
    pub fn parse(text: impl AsRef<[u8]>) -> Result<Self, ParseError> {
        let text = lines::decode(text.as_ref())?;
        let (kind, records) = if counters::recognizes(text) {
            (ProfileKind::Counters, counters::parse(text)?)
        } else {
            (ProfileKind::Samples, samples::parse(text)?)
        };

        let mut totals = BTreeMap::<_, BTreeMap<_, FunctionProfile>>::new();
        let mut copies = Vec::from_iter(&records);
        while let Some(copy) = copies.pop() {
            copies.extend(copy.inlinees().map(|(_, inlinee)| inlinee));
            let versions = totals.entry(copy.name().to_owned()).or_default();
            versions
                .entry(copy.cfg_hash().map(|hash| hash.0))
                .and_modify(|total| total.add(copy.flattened()))
                .or_insert_with(|| copy.flattened());
        }
        Ok(Self { kind, records, totals })
    }

    /// How it was collected.
    pub fn kind(&self) -> ProfileKind {
        self.kind
    }

    /// The outermost records as the text has them, each with the functions inlined into it.
    pub fn records(&self) -> &[FunctionProfile] {
        &self.records
    }

    /// The counts of a source function, summed over all its copies, inlined or not. `None` if the
    /// profile does not mention it.
    ///
    /// A call that was inlined counts as a call. A count is unknown if any copy that ran lacks it.
    ///
    /// # Errors
    ///
    /// If no copy has the checksum `hash`, so that the indices would mean other blocks.
    pub fn function(
        &self,
        name: &str,
        hash: CfgHash,
    ) -> Result<Option<&FunctionProfile>, StaleProfile> {
        let Some(versions) = self.totals.get(name) else { return Ok(None) };
        versions.get(&Some(hash.0)).map(Some).ok_or_else(|| StaleProfile {
            function: name.to_owned(),
            expected: hash,
            found: versions.values().find_map(FunctionProfile::cfg_hash),
        })
    }
}

/// A profile that describes another version of a function.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("function {}: {}", Quoted(.function), match .found {
    Some(found) => format!("its profile is stale: the CFG checksum was {found} and is now {expected}"),
    None => "its profile has no CFG checksum; it is cut short, or not made from pseudo probes".into(),
})]
#[non_exhaustive]
pub struct StaleProfile {
    /// The function's name.
    pub function: String,
    /// The checksum of the function as it is now.
    pub expected: CfgHash,
    /// The checksum in the profile.
    pub found: Option<CfgHash>,
}
