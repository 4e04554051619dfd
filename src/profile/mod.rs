//! Profiles: how often each block and call of a program ran.
//!
//! | Kind | Comes from | A count's index is |
//! |---|---|---|
//! | [`ProfileKind::Samples`] | `probelf profile`, or `llvm-profgen --format=text` | that of its probe |
//! | [`ProfileKind::Counters`] | a `.profraw` file, or `llvm-profdata merge --text` | its counter's position, from 1 |
//!
//! With the `recordings` feature, `Profiler` makes a profile from a run under perf or callgrind.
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

mod error;
mod function;
mod instrumentation;
mod merge;
mod raw;
#[cfg(feature = "recordings")]
mod recording;
mod share;
mod text;
mod totals;
mod unit;

use std::collections::BTreeSet;
use std::io;
use std::num::NonZeroU64;
use std::sync::OnceLock;

pub use error::{MergeError, ParseError, StaleProfile};
pub use function::FunctionProfile;
use instrumentation::Instrumentation;
use merge::Records;
#[cfg(feature = "recordings")]
pub use recording::{
    CallgrindCounts, Caveat, CaveatKind, Coverage, Profiler, RecordingError, RecordingErrorKind,
    RecordingKind,
};
pub use share::Share;
pub use text::{Omission, OmissionKind};
use totals::Totals;
#[cfg(feature = "any-cranelift")]
pub(crate) use totals::guid_of_name;
pub use unit::Unit;

use crate::format::counters::CONTEXT_SENSITIVE;
use crate::format::probe::CfgHash;

/// How a profile was collected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProfileKind {
    /// By mapping executed addresses to pseudo probes.
    Samples,
    /// By counters that the program increments.
    Counters,
}

/// The counts of a program's functions. It has at least one.
#[derive(Clone, Debug)]
pub struct Profile {
    kind: ProfileKind,
    unit: Option<Unit>,
    period: Option<NonZeroU64>,
    records: Records,
    instrumentation: Instrumentation,
    /// Whether the counters came with value profiles or coverage bitmaps, which are not kept.
    has_unread_data: bool,
    /// See [`Self::namesakes`].
    namesakes: BTreeSet<String>,
    /// Worked out on first use, since a profile that is only written needs none.
    totals: OnceLock<Totals>,
    suffixes: OnceLock<BTreeSet<String>>,
}

impl Profile {
    fn new(kind: ProfileKind, records: Vec<FunctionProfile>) -> Self {
        let (instrumentation, has_unread_data, namesakes, totals, suffixes) = Default::default();
        let (unit, period, records) = (None, None, Records::new(records));
        Self {
            kind,
            unit,
            period,
            records,
            instrumentation,
            has_unread_data,
            namesakes,
            totals,
            suffixes,
        }
    }

    /// Reads the text of either kind of profile, or a `.profraw` file of raw version 10.
    ///
    /// # Errors
    ///
    /// If it is not such a profile, has no function in it, or nests inlined calls deeper than
    /// [`limits::INLINE_DEPTH`](crate::limits::INLINE_DEPTH).
    pub fn parse(bytes: impl AsRef<[u8]>) -> Result<Self, ParseError> {
        let bytes = bytes.as_ref();
        let profile =
            if raw::recognize(bytes).is_some() { raw::parse(bytes)? } else { text::parse(bytes)? };
        if profile.records().is_empty() {
            let cause = "the profile is empty; the run may have been killed before it was written";
            return Err(ParseError::of_whole_file(cause));
        }
        Ok(profile)
    }

    /// Writes the text that llvm-profdata and `clang -fprofile-sample-use` read, and returns what
    /// had to be left out for them to accept it.
    ///
    /// ```
    /// use probelf::profile::Profile;
    ///
    /// let mut profile = Profile::parse("main:3:1\n 1: 1\n 2: 2\n !CFGChecksum: 42\n")?;
    /// profile.merge(profile.clone())?;
    ///
    /// let mut text = Vec::new();
    /// assert!(profile.write(&mut text)?.is_empty());
    /// assert_eq!(text, b"main:6:2\n 1: 2\n 2: 4\n !CFGChecksum: 42\n");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If writing fails, or if every function would have to be left out.
    pub fn write(&self, mut out: impl io::Write) -> io::Result<Vec<Omission>> {
        text::write(self, &mut out)
    }

    /// Adds the counts of another profile. Records of one function with different checksums stay
    /// apart. Samples with another [period](Self::period) are converted to this one's.
    ///
    /// Merging any number of profiles in turn takes time in proportion to their total size.
    ///
    /// # Errors
    ///
    /// If one has samples and the other counters, their counters were placed in different ways, or
    /// they state different [units](Self::unit).
    pub fn merge(&mut self, other: Self) -> Result<(), MergeError> {
        let have_units = self.unit.is_some() && other.unit.is_some();
        let [existing, added] =
            [&*self, &other].map(|profile| match (profile.kind, &profile.unit) {
                (ProfileKind::Samples, Some(unit)) if have_units => unit.to_string(),
                (ProfileKind::Samples, _) => "samples".into(),
                (ProfileKind::Counters, _) => profile.instrumentation.description().into(),
            });
        if existing != added {
            return Err(MergeError { existing, added });
        }
        self.unit = self.unit.take().or(other.unit);
        let mut records = other.records.into_list();
        if let Some((own, theirs)) = self.period.zip(other.period).filter(|it| it.0 != it.1) {
            records.iter_mut().for_each(|record| record.scale(theirs, own));
        }
        self.period = self.period.or(other.period);
        self.records.add(records);
        self.instrumentation = self.instrumentation.union(other.instrumentation);
        self.has_unread_data |= other.has_unread_data;
        self.namesakes.extend(other.namesakes);
        self.totals.take();
        self.suffixes.take();
        Ok(())
    }

    /// How it was collected.
    pub fn kind(&self) -> ProfileKind {
        self.kind
    }

    /// What its counts stand for, if it says. probelf states that in a comment of each profile that
    /// it makes from recordings. LLVM's tools neither read nor keep the comment.
    pub fn unit(&self) -> Option<&Unit> {
        self.unit.as_ref()
    }

    /// In a profile of plain samples, how many events each sample stands for: nanoseconds, for a
    /// timer. If the text of a timer's samples leaves that out, it is perf's default.
    pub fn period(&self) -> Option<NonZeroU64> {
        self.period
    }

    /// The outermost records as the file has them, each with the functions inlined into it.
    pub fn records(&self) -> &[FunctionProfile] {
        self.records.merged()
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
        let totals = self.totals();
        // In the records of counters, LLVM keeps one bit of the checksum for a flag.
        let recorded = CfgHash(hash.0 & !CONTEXT_SENSITIVE);
        let in_counters =
            || totals.get(name, recorded).filter(|_| self.kind == ProfileKind::Counters);
        match totals.get(name, hash).or_else(in_counters) {
            None if totals.versions(name).next().is_some() => Err(StaleProfile {
                function: name.to_owned(),
                expected: hash,
                found: totals.versions(name).find_map(FunctionProfile::cfg_hash),
            }),
            found => Ok(found),
        }
    }

    /// Every source function, summed as by [`function`](Self::function), in a fixed but
    /// meaningless order.
    pub fn functions(&self) -> impl Iterator<Item = &FunctionProfile> {
        self.totals().iter()
    }

    /// The names under which a `.profraw` file has the counters of several functions with one
    /// checksum, so that they can only be added up. That happens to local functions when two units
    /// of a program were given the same name.
    pub fn namesakes(&self) -> impl Iterator<Item = &str> {
        self.namesakes.iter().map(String::as_str)
    }

    /// Whether some function's name is `suffix` from its last dot on. The number in one of clang's
    /// unique names does not count.
    #[allow(dead_code, reason = "only the Cranelift features need it")]
    pub(crate) fn has_suffix(&self, suffix: &str) -> bool {
        let of = |function: &FunctionProfile| {
            let (stem, last) = function.name().rsplit_once('.')?;
            (!stem.ends_with(".__uniq")).then(|| format!(".{last}"))
        };
        self.suffixes.get_or_init(|| self.functions().filter_map(of).collect()).contains(suffix)
    }

    fn totals(&self) -> &Totals {
        self.totals.get_or_init(|| Totals::of(self.records()))
    }
}
