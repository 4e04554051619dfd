//! The second stage: gives each function that is to be optimized its counts, and simplifies it so
//! that its size can be judged.
//!
//! Exact counts tell of one input, and another may take the paths that this one did not. So those
//! paths get a little of a guess. Samples miss short blocks and small functions, and gather after
//! mispredicted branches, so much more of a guess is mixed into them. All else is guessed.

use std::collections::HashMap;

use super::body::{Body, Coverage, Evidence, Prepared, State, Warm};
use super::passes::guess::Guess;
use super::passes::hazards::{self, Facts};
use super::passes::{BlockCounts, size, understood};
use super::prelude::*;
use super::shared::Shared;
use super::steps::{EARLY_STEPS, FIRST_STEPS, Job};
use super::{FinishError, Obstacle, Pass, Summary, Treatment, frames};
use cranelift::control_flow::calls_of;
use cranelift::counts::Flow;
use cranelift::references::declared_callee;

/// How many levels of calls below a function with counts are followed.
const ROUNDS: usize = 3;
/// How often each function is taken to be called when there is nothing to go by.
const NOMINAL_CALLS: f64 = 65536.0;
/// What a sample counts for, so that a guess can add fractions of one.
const SAMPLE: u64 = 1 << 16;
/// Each function gets a guess that is worth this part of all samples. The hot ones still stand out,
/// and the others get about what they would without a profile.
const GUESS_OF_ALL_SAMPLES: f64 = 1.0 / 64.0;
/// On top of that, its guess is worth this many times its own samples, which then mislead little.
const GUESS_OF_OWN_SAMPLES: f64 = 3.0;
/// An exact count is raised to this part of what a guess would give its block.
const GUESS_OF_EXACT_COUNTS: f64 = 1.0 / 32.0;
/// How many blocks a call of a function runs, roughly.
const BLOCKS_PER_CALL: f64 = 30.0;
/// A function that is guessed to run more blocks than this is assumed to get that many fewer calls.
/// Nested loops alone do not make it hot.
const MOST_BLOCKS_PER_CALL: f64 = 100.0;

impl Coverage {
    /// How often a function is taken to be called if the profile does not tell.
    fn usual_calls(self, functions: &[Prepared]) -> f64 {
        let flows = functions.iter().filter_map(Prepared::measured).map(|it| &it.flow);
        let measured: f64 = flows.flat_map(|it| it.blocks.values()).map(|&it| it as f64).sum();
        let guessed = match self {
            Self::Nothing => return NOMINAL_CALLS,
            Self::Sampled => measured * SAMPLE as f64 * GUESS_OF_ALL_SAMPLES,
            Self::Exact => measured / functions.len() as f64,
        };
        guessed / BLOCKS_PER_CALL
    }

    /// What one of the profile's counts becomes.
    pub fn unit(self) -> u64 {
        if self == Self::Sampled { SAMPLE } else { 1 }
    }
}

/// Where a function's counts come from.
#[derive(Clone, Copy)]
enum Source {
    Exact,
    /// A guess, added to its samples if it has any. It is for the calls that its callers are `known`
    /// to make, and for those that any function is `assumed` to get.
    Guess {
        known: f64,
        assumed: f64,
    },
}

impl Source {
    fn assuming(calls: f64) -> Self {
        Self::Guess { known: 0.0, assumed: calls }
    }
}

impl Shared<'_> {
    pub fn warm_all(
        &self,
        functions: &mut [Prepared],
        coverage: Coverage,
    ) -> Result<(), FinishError> {
        let usual = coverage.usual_calls(functions);
        let extra =
            if coverage == Coverage::Sampled && self.settings.guess_counts { usual } else { 0.0 };
        self.warm_some(functions, |function| {
            function.runs = function.measured().is_some();
            let source =
                if coverage == Coverage::Exact { Source::Exact } else { Source::assuming(extra) };
            function.runs.then_some(source)
        })?;

        // A function must have run if one that ran calls it.
        for _ in 0..ROUNDS {
            let calls = calls_from_warm(functions);
            self.warm_some(functions, |function| {
                let is_unknown = !matches!(function.evidence, Evidence::NeverRan);
                let known = *calls.get(&function.id).filter(|_| is_unknown)?;
                function.runs = true;
                Some(Source::Guess { known, assumed: extra })
            })?;
        }

        if self.settings.guess_counts {
            self.warm_some(functions, |function| {
                // Another input may run what the profile shows idle. That is optimized, but does
                // not compete for inlining.
                function.runs = match function.evidence {
                    Evidence::NeverRan => false,
                    Evidence::NotInProfile => coverage != Coverage::Exact,
                    _ => true,
                };
                Some(Source::assuming(if function.runs { usual } else { NOMINAL_CALLS }))
            })?;
        }

        if self.wishes.has_always_inlined() && self.settings.runs(Pass::Inlining) {
            self.warm_some(functions, |Prepared { id, original, .. }| {
                let callees = calls_of(original).filter_map(|call| declared_callee(original, call));
                let mut involved = callees.chain([*id]);
                involved
                    .any(|it| self.wishes.treatment(it) == Treatment::AlwaysInline)
                    .then_some(Source::assuming(NOMINAL_CALLS))
            })?;
        }
        Ok(())
    }

    /// Warms each plain function for which `source` has one.
    fn warm_some(
        &self,
        functions: &mut [Prepared],
        source: impl Fn(&mut Prepared) -> Option<Source>,
    ) -> Result<(), FinishError> {
        let plain = functions.iter_mut().filter(|it| matches!(it.state, State::Plain));
        let chosen = plain.filter_map(|function| Some((source(function)?, function))).collect();
        let warm = |context: &mut Context, (source, function): (Source, &mut Prepared)| {
            function.state = match self.obstacle(function) {
                Some(obstacle) => State::LeftAlone(obstacle),
                None => State::Warm(Box::new(self.warm(context, function, source)?)),
            };
            function.size = size::of_function(
                function.warm().map_or(&function.original, |it| &it.body.function),
            );
            Ok(())
        };
        self.for_each(chosen, |(_, function)| (function.id, function.size), warm).map(drop)
    }

    /// Every function that any pass sees comes through here.
    fn warm(&self, context: &mut Context, of: &Prepared, source: Source) -> ModuleResult<Warm> {
        let (mut function, mut summary) = (of.original.clone(), Summary::default());
        let no_flow = Flow::default();
        let mut counts =
            BlockCounts::new(&mut function, of.measured().map_or(&no_flow, |it| &it.flow));
        if !matches!(source, Source::Exact) {
            // Any block may run. The guess itself waits until threading has shown the true paths.
            function.layout.blocks().for_each(|block| counts.rescale(block, SAMPLE));
        }
        let mut run = |steps, body, marks| {
            Job {
                shared: self,
                context,
                id: of.id,
                body,
                marks,
                expansion: None,
                summary: &mut summary,
            }
            .run(steps)
        };
        let (body, marks) = run(FIRST_STEPS, Body { function, counts }, of.numbered.marks.clone())?;
        let least_for_calls = frames::least_for_calls(self.host.isa, &body.function);
        let (mut body, _) = run(EARLY_STEPS, body, marks)?;

        let Body { function, counts } = &mut body;
        let mut exact_counts = None;
        if let Source::Guess { known, assumed } = source {
            let guess = Guess::of(function);
            let samples = function.layout.blocks().map(|block| counts[block] as f64).sum::<f64>();
            let own = of.measured().map_or(0.0, |_| GUESS_OF_OWN_SAMPLES * samples / guess.total());
            let assumed = assumed * (MOST_BLOCKS_PER_CALL / guess.total()).min(1.0);
            guess.add_to(counts, known + assumed + own);
        } else if self.settings.guess_counts {
            exact_counts = Some(counts.clone());
            Guess::of(function).raise(function, counts, GUESS_OF_EXACT_COUNTS);
        }
        Ok(Warm { facts: Facts::of(function), least_for_calls, body, exact_counts, summary })
    }

    fn obstacle(&self, Prepared { id, original, .. }: &Prepared) -> Option<Obstacle> {
        if self.wishes.treatment(*id) == Treatment::LeaveAlone {
            Some(Obstacle::Asked)
        } else if hazards::has_hidden_control_flow(original, self.host.declarations) {
            Some(Obstacle::HiddenControlFlow)
        } else {
            understood::check(original).err().map(Obstacle::NotUnderstood)
        }
    }
}

/// How often the functions with counts call each function, if they do at all.
fn calls_from_warm(functions: &[Prepared]) -> HashMap<FuncId, f64> {
    let mut totals = HashMap::<FuncId, f64>::new();
    for warm in functions.iter().filter_map(Prepared::warm) {
        let function = &warm.body.function;
        for call in calls_of(function).filter(|&call| warm.real_count(call) > 0) {
            if let Some(callee) = declared_callee(function, call) {
                *totals.entry(callee).or_default() += warm.real_count(call) as f64;
            }
        }
    }
    totals
}
