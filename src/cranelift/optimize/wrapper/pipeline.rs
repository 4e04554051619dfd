//! Takes the functions from the front end's bodies to the inner module.
//!
//! | Stage | Threads | File |
//! |---|---|---|
//! | Find counts, simplify | all | `prepare`, `unsampled` |
//! | Decide what to inline | one | `candidates`, `plan` |
//! | Inline, lay out, generate code | all | `generate`, `expand`, `frames` |
//! | Order and define | one | `heat`, `define` |
//!
//! `steps` lists the passes of both parallel stages.
//!
//! In a parallel stage, what becomes of a function depends only on the stages before. So the number
//! of threads cannot change the result.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use super::body::{Evidence, Prepared, Setup, Shared, Source, State, Targets};
use super::generate::{Generated, Task, Work};
use super::plan::{self, Budget, Outline};
use super::prelude::*;
use super::queue::{Bytes, Queue};
use super::settings::Wishes;
use super::shallow::Shallow;
use super::{Callback, FinishError, Pass, Settings, Summary, candidates, define, heat, host};
use crate::profile::Profile;
use cranelift::error::catching;
use cranelift::functions::Heat;
use cranelift::{parallel, profile_names};

/// How many instructions any module may grow by. A percentage of a small one would allow nothing.
const SMALL_GROWTH: u64 = 128;

/// An added instruction must save at least one for every this many blocks that the whole program
/// runs.
const NEGLIGIBLE: f64 = 1e6;

pub(super) fn run<M: Module + 'static>(
    module: &mut M,
    Queue { bodies, bytes }: Queue,
    profile: Option<&Profile>,
    settings: &Settings,
    wishes: &Wishes,
    defined: Callback<M>,
) -> Result<Summary, FinishError> {
    let mut summary = Summary { functions: bodies.len(), ..Summary::default() };
    let Some((&first, _)) = bodies.first() else { return Ok(summary) };
    let blame = |module: &M, id, cause| FinishError::new(module.declarations(), id, cause);
    let targets = Targets::new(module.isa()).map_err(|cause| blame(module, first, cause))?;
    if profile.is_some()
        || settings.guess_counts
        || settings.define_as_bytes
        || wishes.has_always_inlined()
    {
        host::check_in_reach(module).map_err(|cause| blame(module, first, cause))?;
    }

    let setup = Setup { settings, wishes, targets };
    let shared = Shared::new(module, &setup);
    let mut prepared = shared.for_each(
        Vec::from_iter(bodies),
        |(id, pending)| (*id, pending.function.dfg.num_insts() as u64),
        |context, (id, pending)| shared.prepare(context, id, pending, profile),
    )?;
    shared.guess_unsampled(&mut prepared)?;
    shared.warm_for_wishes(&mut prepared)?;
    let own_prefix = profile_names::of_local_counters(shared.unit_name(), "");
    let namesakes = profile.into_iter().flat_map(Profile::namesakes);
    summary
        .namesakes
        .extend(namesakes.filter(|name| name.starts_with(&own_prefix)).map(String::from));
    let plan = plan_inlining(shared, &prepared, profile);
    let never_ran = summary.count_evidence(&prepared);
    for function in &prepared {
        remember_numbering(module, function).map_err(|cause| blame(module, function.id, cause))?;
    }

    let mut generated = generate_all(Shared::new(module, &setup), prepared, plan)?;
    let heats = if settings.runs(Pass::Order) {
        heat::arrange(&mut generated, &never_ran)
    } else {
        vec![Heat::Ordinary; generated.len()]
    };
    let (mut context, mut bytes) = (Context::new(), bytes.into_iter().peekable());
    for (position, (mut function, heat)) in (1..).zip(generated.into_iter().zip(heats)) {
        summary.add(&mut function.summary);
        summary.hot += usize::from(heat == Heat::Hot);
        summary.unlikely += usize::from(heat == Heat::Unlikely);
        let id = function.id;
        define::define(module, &mut context, function, heat, defined)
            .map_err(|cause| blame(module, id, cause))?;
        while let Some((id, Bytes { alignment, code, relocations, .. })) =
            bytes.next_if(|it| it.1.position == position)
        {
            module
                .define_function_bytes(id, alignment, &code, &relocations)
                .map_err(|cause| blame(module, id, cause))?;
        }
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
fn remember_numbering(
    module: &mut (impl Module + 'static),
    function: &Prepared,
) -> ModuleResult<()> {
    match host::own_mut(module) {
        Some(own) if own.config.counters || function.warm().is_some() => {
            own.remember(function.id, &function.numbered)
        }
        _ => Ok(()),
    }
}

/// Each task shares in the functions that it copies, so that those are freed after their last use.
fn generate_all(
    shared: Shared,
    functions: Vec<Prepared>,
    plan: Vec<Outline>,
) -> Result<Vec<Generated>, FinishError> {
    let shallow = Shallow::find(shared, &functions);
    let (mut tasks, mut all_sources) = (Vec::with_capacity(functions.len()), Vec::new());
    for (position, (function, outline)) in functions.into_iter().zip(plan).enumerate() {
        let runs = function.runs();
        let Prepared { id, wants_disassembly, original, numbered, size, state, .. } = function;
        let (hash, size) = (numbered.numbering.cfg_hash(), size + plan::growth(&outline.choices));
        let marks = numbered.marks;
        let (work, source) = match state {
            State::Plain => (Work::Plain(original, marks, None), None),
            State::LeftAlone(obstacle) => (Work::Plain(original, marks, Some(obstacle)), None),
            State::Warm(warm) => {
                let source =
                    Arc::new(Source { id, original, marks, warm, plain_frame: OnceLock::new() });
                (
                    Work::Optimize { position, outline, sources: Default::default(), runs },
                    Some(source),
                )
            }
        };
        tasks.push(Task { id, hash, wants_disassembly, size, work });
        all_sources.push(source);
    }
    for task in &mut tasks {
        if let Work::Optimize { position, outline, sources, .. } = &mut task.work {
            let used = plan::flatten(&outline.choices).map(|it| it.site.callee).chain([*position]);
            sources.extend(used.filter_map(|it| Some((it, all_sources[it].clone()?))));
        }
    }
    drop(all_sources);
    shared.for_each(
        tasks,
        |task| (task.id, task.size),
        |context, task| shared.generate(context, &shallow, task),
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
    fn count_evidence(&mut self, functions: &[Prepared]) -> HashSet<FuncId> {
        let mut never_ran = HashSet::new();
        for Prepared { id, evidence, .. } in functions {
            self.profiled +=
                usize::from(matches!(evidence, Evidence::Counted | Evidence::NeverRan));
            match evidence {
                Evidence::Stale(stale) => self.stale.push(stale.clone()),
                Evidence::NeverRan => _ = never_ran.insert(*id),
                Evidence::Counted | Evidence::Guessed | Evidence::NotInProfile => {}
            }
        }
        never_ran
    }
}
