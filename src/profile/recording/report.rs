//! What a profiler says about the recordings and the program, besides the profile.

use std::fmt;

use crate::profile::{Share, Unit};
use crate::util::escape::Quoted;

/// What a recording holds, which decides how good its counts are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RecordingKind {
    /// How often each instruction ran, from callgrind. The counts are exact.
    Instructions,
    /// Stretches of code that ran from end to end, from branch stacks or llvm-profgen's counts.
    Ranges,
    /// Single addresses at which the program was interrupted. The counts are estimates.
    Addresses,
}

/// How much of one recording could be used. It displays as a sentence.
///
/// The numbers count instructions, ranges or addresses, according to `kind`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Coverage {
    /// What was counted.
    pub kind: RecordingKind,
    /// What one count in its profile stands for.
    pub unit: Unit,
    /// Those in functions that have probes. Only these make the profile.
    pub used: u64,
    /// Those in the kernel, in other programs or in other libraries.
    pub outside_program: u64,
    /// Those in the program, but in code that has no probes.
    pub without_probes: u64,
    /// Ranges that run backwards or out of their function, as after an interrupt.
    pub impossible: u64,
    /// The lines of a text file that were neither samples nor comments.
    pub skipped_lines: u64,
    /// The samples that were left out for being in another unit, as those of a second event are.
    /// They are not in the total.
    pub other_samples: u64,
    /// The samples that perf says it lost. They are not in the total either.
    pub lost: u64,
    /// How often the kernel paused the sampling, since that took too much time.
    pub throttled: u64,
}

impl Coverage {
    pub(super) fn new(kind: RecordingKind) -> Self {
        let (used, outside_program, without_probes, impossible, skipped_lines) = Default::default();
        let (other_samples, lost, throttled) = Default::default();
        let unit = match kind {
            RecordingKind::Instructions => Unit::Exact,
            RecordingKind::Ranges => Unit::BranchStacks,
            RecordingKind::Addresses => Unit::Timer,
        };
        Self {
            kind,
            unit,
            used,
            outside_program,
            without_probes,
            impossible,
            skipped_lines,
            other_samples,
            lost,
            throttled,
        }
    }

    /// All that the recording holds, used or not.
    pub fn total(&self) -> u64 {
        [self.outside_program, self.without_probes, self.impossible]
            .into_iter()
            .fold(self.used, u64::saturating_add)
    }

    /// Adds the numbers of another recording of the same run.
    pub fn add(&mut self, other: &Self) {
        self.used = self.used.saturating_add(other.used);
        self.outside_program = self.outside_program.saturating_add(other.outside_program);
        self.without_probes = self.without_probes.saturating_add(other.without_probes);
        self.impossible = self.impossible.saturating_add(other.impossible);
        self.skipped_lines = self.skipped_lines.saturating_add(other.skipped_lines);
        self.other_samples = self.other_samples.saturating_add(other.other_samples);
        self.lost = self.lost.saturating_add(other.lost);
        self.throttled = self.throttled.saturating_add(other.throttled);
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = match self.kind {
            RecordingKind::Instructions => "instructions",
            RecordingKind::Ranges => "ranges of code",
            RecordingKind::Addresses => "samples",
        };
        let total = self.total();
        let share = |part: u64| Share::new(part.into(), total.into());
        write!(f, "{total} {unit}, {} of them unused", share(total - self.used))?;
        let reasons = [
            (self.outside_program, "outside the program"),
            (self.without_probes, "in code without probes"),
            (self.impossible, "impossible"),
        ];
        let mut separator = ":";
        for (part, reason) in reasons.into_iter().filter(|reason| reason.0 > 0) {
            write!(f, "{separator} {} {reason}", share(part))?;
            separator = ",";
        }
        if self.skipped_lines > 0 {
            write!(f, "; skipped {} lines that are not samples", self.skipped_lines)?;
        }
        if self.other_samples > 0 {
            let (unit, others) = (&self.unit, self.other_samples);
            write!(f, "; used only the {unit}, and left out {others} samples in other units")?;
        }
        if self.lost > 0 {
            write!(f, "; perf lost {} more samples", self.lost)?;
        }
        if self.throttled > 0 {
            let plural = if self.throttled == 1 { "" } else { "s" };
            write!(f, "; the kernel throttled the sampling {} time{plural}", self.throttled)?;
        }
        Ok(())
    }
}

/// Something about the program that makes its profile less than whole. It displays as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Caveat {
    /// What is wrong.
    pub kind: CaveatKind,
    /// How many functions it applies to.
    pub functions: usize,
    /// The name of one of them, or its `#GUID`.
    pub example: String,
}

/// The kinds of [`Caveat`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum CaveatKind {
    /// Functions that ran have no descriptor and no symbol, so the profile cannot name them.
    Unnamed,
    /// Functions that ran have no descriptor, so their records have no checksum.
    NoChecksum,
    /// Different functions that ran have one name, so their counts are in one record.
    Namesakes,
    /// The probes of functions could not be placed, because several symbols have their name.
    Ambiguous,
    /// The probes of functions could not be placed, because their symbols have been stripped.
    NoSymbol,
    /// Functions have names that are not UTF-8. The profile spells them with U+FFFD, so no compiler
    /// will find them in it.
    NotUtf8,
}

impl fmt::Display for Caveat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.kind {
            CaveatKind::Unnamed => "left out functions that have no descriptor to name them",
            CaveatKind::NoChecksum => "wrote no checksum for functions that have no descriptor",
            CaveatKind::Namesakes => "added up different local functions that have one name",
            CaveatKind::Ambiguous => "left out functions whose probes fit several symbols",
            CaveatKind::NoSymbol => "left out functions whose symbols are not in the file",
            CaveatKind::NotUtf8 => "changed the names of functions that are not UTF-8",
        };
        write!(f, "{what}: {} in all, such as {}", self.functions, Quoted(&self.example))
    }
}
