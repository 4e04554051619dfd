//! [`Summary`]: what the optimizer did.

use std::fmt;

use crate::profile::StaleProfile;

/// What an [`OptimizingModule`](super::OptimizingModule) did. It displays as a few lines of text.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// How many functions it compiled.
    pub functions: usize,
    /// How many of them the profile has counts for, even if those are zero.
    pub profiled: usize,
    /// How many it optimized: those that ran, and those that they call. The others are compiled as
    /// without a profile.
    pub optimized: usize,
    /// The functions that have changed since the profile was taken.
    pub stale: Vec<StaleProfile>,
    /// The [names](crate::profile::Profile::namesakes) under which the profile has added up local
    /// functions of this unit and of another with the same name.
    pub namesakes: Vec<String>,
    /// How many copies of functions it inlined.
    pub inlined_calls: usize,
    /// How many of those stand for an indirect call.
    pub promoted_calls: usize,
    /// How many branches some path now skips.
    pub threaded_jumps: usize,
    /// How many cases are tested before their jump table.
    pub tested_cases: usize,
    /// How many functions count as hot.
    pub hot: usize,
    /// How many functions are not expected to run.
    pub unlikely: usize,
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { functions, profiled, optimized, hot, unlikely, .. } = self;
        let stale = self.stale.len();
        writeln!(
            out,
            "functions: {functions} ({profiled} profiled, {optimized} optimized, {stale} stale)"
        )?;
        writeln!(out, "inlined calls: {} ({} indirect)", self.inlined_calls, self.promoted_calls)?;
        writeln!(out, "threaded jumps: {}", self.threaded_jumps)?;
        writeln!(out, "cases tested before their table: {}", self.tested_cases)?;
        write!(out, "placed: {hot} hot, {unlikely} unlikely")
    }
}
