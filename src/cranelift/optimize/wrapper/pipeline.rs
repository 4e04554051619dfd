//! Takes the functions from the front end's bodies to the inner module.
//!
//! | Stage | Threads | File |
//! |---|---|---|
//! | Find counts, simplify | all | `prepare`, `unsampled` |
//! | Decide what to inline | one | `candidates`, `plan` |
//! | Inline, lay out, generate code | all | `expand`, `generate` |
//! | Order and define | one | `heat`, `define` |
//!
//! In a parallel stage, what becomes of a function depends only on the stages before. So the number
//! of threads cannot change the result.

use std::any::Any;
use std::collections::HashSet;

use super::body::{Prepared, Reason, Shared, State, Targets};
use super::codegen::Context;
use super::expand::Expander;
use super::generate::{Generated, Task, Work};
use super::module::{FuncId, Module, ModuleResult};
use super::plan::{self, Budget, Outline};
use super::root::ObjectModule;
use super::root::error::catching;
use super::root::functions::Heat;
use super::root::{parallel, profile_names};
use super::{Callback, FinishError, Pass, Pending, Settings, Summary, candidates, define, heat};
use crate::profile::Profile;

/// How many instructions any module may grow by. A percentage of a small one would allow nothing.
const SMALL_GROWTH: u64 = 128;

/// An added instruction must save at least one for every this many blocks that the whole program
/// runs.
const NEGLIGIBLE: f64 = 1e6;

pub(super) fn run<M: Module + 'static>(
    module: &mut M,
    functions: Vec<(FuncId, Pending)>,
    profile: Option<&Profile>,
    settings: &Settings,
    defined: Callback<M>,
) -> Result<Summary, FinishError> {
    let mut summary = Summary { functions: functions.len(), ..Summary::default() };
    let Some(&(first, _)) = functions.first() else { return Ok(summary) };
    let blame = |module: &M, id, cause| FinishError::new(module.declarations(), id, cause);
    let targets = Targets::new(module.isa()).map_err(|cause| blame(module, first, cause))?;

    let shared = Shared::new(module, settings, &targets);
    let prepared = shared.for_each(
        functions,
        |(id, pending)| (*id, pending.function.dfg.num_insts() as u64),
        |context, (id, pending)| shared.prepare(context, id, pending, profile),
    )?;
    let prepared = shared.guess_unsampled(prepared)?;
    let own_prefix = profile_names::of_local_counters(shared.unit_name(), "");
    let namesakes = profile.into_iter().flat_map(Profile::namesakes);
    summary
        .namesakes
        .extend(namesakes.filter(|name| name.starts_with(&own_prefix)).map(String::from));
    let plan = plan_inlining(shared, &prepared, profile);
    let never_ran = summary.count_states(&prepared);
    for function in &prepared {
        remember_numbering(module, function).map_err(|cause| blame(module, function.id, cause))?;
    }

    let generated = generate_all(Shared::new(module, settings, &targets), prepared, plan)?;
    let arranged = if settings.runs(Pass::Order) {
        heat::arrange(generated, &never_ran)
    } else {
        generated.into_iter().map(|function| (function, Heat::Ordinary)).collect()
    };
    let mut context = Context::new();
    for (function, heat) in arranged {
        summary.count_passes(&function.summary, heat);
        let id = function.id;
        define::define(module, &mut context, function, heat, defined)
            .map_err(|cause| blame(module, id, cause))?;
    }
    Ok(summary)
}

fn plan_inlining(
    shared: Shared,
    functions: &[Prepared],
    profile: Option<&Profile>,
) -> Vec<Outline> {
    let nodes = candidates::list(shared, functions);
    let percent = u64::from(shared.settings.growth_percent);
    let growth = nodes.iter().map(|node| node.size).sum::<u64>() * percent / 100;
    let counts = profile.into_iter().flat_map(Profile::functions).flat_map(|it| it.counts());
    let budget = Budget {
        growth: if percent > 0 { growth.max(SMALL_GROWTH) } else { 0 },
        frame: shared.settings.frame_growth.into(),
        lowest_bar: counts.map(|(_, count)| count as f64).sum::<f64>() / NEGLIGIBLE,
    };
    plan::make(&nodes, &budget)
}

/// Tells probelf's module of a function's numbering, which it needs for the function's counters
/// and to describe inlined copies.
fn remember_numbering(module: &mut dyn Any, function: &Prepared) -> ModuleResult<()> {
    match module.downcast_mut::<ObjectModule>() {
        Some(own) if own.config.counters || function.warm().is_some() => {
            own.remember(function.id, &function.numbered)
        }
        _ => Ok(()),
    }
}

fn generate_all(
    shared: Shared,
    functions: Vec<Prepared>,
    plan: Vec<Outline>,
) -> Result<Vec<Generated>, FinishError> {
    let (mut tasks, mut bodies) = (Vec::new(), Vec::new());
    for (position, (function, outline)) in functions.into_iter().zip(plan).enumerate() {
        let Prepared { id, wants_disassembly, numbered, size, state, .. } = function;
        let (hash, size) = (numbered.numbering.cfg_hash(), size + plan::growth(&outline.choices));
        let (work, body) = match state {
            State::Plain(function, _) => (Work::Plain(function, numbered.marks), None),
            State::Warm(warm) => (Work::Optimize(position, outline), Some((id, warm.body))),
        };
        tasks.push(Task { id, hash, wants_disassembly, size, work });
        bodies.push(body);
    }
    let expander = Expander { shared, bodies: &bodies };
    shared.for_each(
        tasks,
        |task| (task.id, task.size),
        |context, task| expander.generate(context, task),
    )
}

impl Shared<'_> {
    /// Does `work` for each function, on all threads. `describe` gives a function's id and size.
    pub fn for_each<T: Send, R: Send>(
        &self,
        functions: Vec<T>,
        describe: impl Fn(&T) -> (FuncId, u64) + Sync,
        work: impl Fn(&mut Context, T) -> ModuleResult<R> + Sync,
    ) -> Result<Vec<R>, FinishError> {
        let size = |function: &T| describe(function).1;
        let results = parallel::map(self.settings.threads, functions, size, |context, function| {
            let (id, _) = describe(&function);
            catching(|| work(context, function)).map_err(|cause| {
                *context = Context::new();
                FinishError::new(self.declarations, id, cause)
            })
        });
        results.into_iter().collect()
    }
}

impl Summary {
    /// Counts the functions by what the profile says of them, and returns those that never ran.
    fn count_states(&mut self, functions: &[Prepared]) -> HashSet<FuncId> {
        let mut never_ran = HashSet::new();
        for function in functions {
            self.profiled += usize::from(function.is_in_profile);
            match &function.state {
                State::Plain(_, Reason::Stale(stale)) => self.stale.push(stale.clone()),
                State::Plain(_, Reason::NeverRan) => _ = never_ran.insert(function.id),
                State::Plain(_, Reason::NotInProfile | Reason::HiddenControlFlow) => {}
                State::Warm(warm) => {
                    self.optimized += 1;
                    self.threaded_jumps += warm.threaded_jumps;
                }
            }
        }
        never_ran
    }

    fn count_passes(&mut self, function: &Self, heat: Heat) {
        self.inlined_calls += function.inlined_calls;
        self.promoted_calls += function.promoted_calls;
        self.threaded_jumps += function.threaded_jumps;
        self.tested_cases += function.tested_cases;
        self.hot += usize::from(heat == Heat::Hot);
        self.unlikely += usize::from(heat == Heat::Unlikely);
    }
}
