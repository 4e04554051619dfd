//! [`Summary`]: what the optimizer did.

use std::fmt;

use super::prelude::*;
use crate::profile::StaleProfile;
use crate::util::escape::{Escaped, Quoted};

/// What an [`OptimizingModule`](super::OptimizingModule) did. It displays as a few lines of text.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// How many functions it compiled.
    pub functions: usize,
    /// How many of them the profile has counts for, even if those are zero.
    pub profiled: usize,
    /// How many it optimized. Without guessing, those are the ones that ran and those that they call.
    pub optimized: usize,
    /// The functions that it would have optimized, but compiled as they came.
    pub left_alone: Vec<LeftAlone>,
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
    /// How many more [variants](super::Pass::Variants) it compiled than it kept.
    pub dropped_variants: usize,
    /// How many functions count as hot.
    pub hot: usize,
    /// How many functions are not expected to run.
    pub unlikely: usize,
    /// What [`dump_passes`](super::OptimizingModule::dump_passes) asked for, each function's in the
    /// order of its passes.
    pub snapshots: Vec<Snapshot>,
}

/// A function that no pass has changed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LeftAlone {
    /// The function.
    pub function: FuncId,
    /// Its name.
    pub name: String,
    /// Why.
    pub obstacle: Obstacle,
}

/// Why a function is compiled as it came.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Obstacle {
    /// Its treatment is [`LeaveAlone`](super::Treatment::LeaveAlone).
    #[error("the front end asked for that")]
    Asked,
    /// It calls `setjmp` or the like, switches stacks, or takes the address of a handler.
    #[error("control can arrive in it where no branch leads")]
    HiddenControlFlow,
    /// It has this, which the passes do not list as understood.
    #[error("it has {0}, which the passes do not understand")]
    NotUnderstood(String),
    /// Even with nothing inlined, its frame would more than double.
    #[error("its frame would grow too much")]
    FrameTooLarge,
    /// Cranelift could not compile the optimized function, and said this.
    #[error("its optimized form does not compile: {}", Escaped(.0))]
    Failed(String),
}

/// A function between two passes. It displays as a comment and then the function's text.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// The function.
    pub function: FuncId,
    /// What has just worked on it: `the front end`, `simplification`, or a [pass](super::Pass::name).
    pub after: &'static str,
    /// Its body.
    pub body: ir::Function,
}

impl Summary {
    pub(super) fn leave_alone(
        &mut self,
        declared: &ModuleDeclarations,
        function: FuncId,
        obstacle: Obstacle,
    ) {
        let name = declared.get_function_decl(function).linkage_name(function).into_owned();
        self.left_alone.push(LeftAlone { function, name, obstacle });
    }

    /// Moves in what the passes did to one function.
    pub(super) fn add(&mut self, function: &mut Self) {
        self.optimized += function.optimized;
        self.left_alone.append(&mut function.left_alone);
        self.inlined_calls += function.inlined_calls;
        self.promoted_calls += function.promoted_calls;
        self.threaded_jumps += function.threaded_jumps;
        self.tested_cases += function.tested_cases;
        self.dropped_variants += function.dropped_variants;
        self.snapshots.append(&mut function.snapshots);
    }
}

impl fmt::Display for LeftAlone {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "left {} alone: {}", Quoted(&self.name), self.obstacle)
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "; after {}\n{}", self.after, self.body)
    }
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
        writeln!(out, "variants compiled and dropped: {}", self.dropped_variants)?;
        write!(out, "placed: {hot} hot, {unlikely} unlikely")?;
        self.left_alone.iter().try_for_each(|function| write!(out, "\n{function}"))
    }
}
