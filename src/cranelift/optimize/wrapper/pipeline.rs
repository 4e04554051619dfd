//! Takes the functions from the front end's bodies to the inner module.
//!
//! | Stage | Threads | File |
//! |---|---|---|
//! | Find counts, simplify | all | `prepare`, `warm` |
//! | Decide what to inline, and what to compile several ways | one | `candidates`, `plan`, `variants` |
//! | Inline, run the passes, generate code | all | `generate`, `expand`, `frames`, `weighing` |
//! | Order and define | one | `heat`, `host` |
//!
//! `steps` lists the passes of both parallel stages.
//!
//! In a parallel stage, what becomes of a function depends only on the stages before. So the number
//! of threads cannot change the result.

use std::sync::Arc;

use super::body::{Coverage, Evidence, Prepared};
use super::generate::{Generated, Generator, Task};
use super::host::{self, Host};
use super::plan::{self, Budget, Outline};
use super::prelude::*;
use super::queue::{Bytes, Queue};
use super::settings::Wishes;
use super::shallow::Shallow;
use super::shared::Shared;
use super::{Callback, FinishError, Pass, Settings, Summary, candidates, heat, variants};
use crate::profile::Profile;
use cranelift::functions::Heat;
use cranelift::profile_names;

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
    // Guessing is only a default, so it gives way where the module cannot be optimized.
    let mut settings = settings.clone();
    if profile.is_some() || settings.define_as_bytes || wishes.has_always_inlined() {
        host::check_in_reach(module).map_err(|cause| blame(module, first, cause))?;
    } else if settings.guess_counts {
        settings.guess_counts = host::check_in_reach(module).is_ok();
    }
    let settings = &settings;

    let host = Host::of(module, settings, wishes).map_err(|cause| blame(module, first, cause))?;
    let shared = Shared { host, settings, wishes };
    let mut prepared = shared.for_each(
        Vec::from_iter(bodies),
        |(id, pending)| (*id, pending.function.dfg.num_insts() as u64),
        |context, (id, pending)| shared.prepare(context, id, pending, profile),
    )?;
    let coverage = Coverage::of(&prepared);
    shared.warm_all(&mut prepared, coverage)?;
    let own_prefix = profile_names::of_local_counters(shared.host.unit_name, "");
    let namesakes = profile.into_iter().flat_map(Profile::namesakes);
    summary
        .namesakes
        .extend(namesakes.filter(|name| name.starts_with(&own_prefix)).map(String::from));
    let plan = plan_inlining(&shared, &prepared, profile, coverage);
    for function in &prepared {
        match &function.evidence {
            Evidence::Counted(_) | Evidence::NeverRan => summary.profiled += 1,
            Evidence::Stale(stale) => summary.stale.push(stale.clone()),
            Evidence::NotInProfile => {}
        }
        host::remember_numbering(module, function)
            .map_err(|cause| blame(module, function.id, cause))?;
    }

    let host = Host::of(module, settings, wishes).map_err(|cause| blame(module, first, cause))?;
    let mut generated = generate_all(&Shared { host, settings, wishes }, prepared, plan, coverage)?;
    let heats = if settings.runs(Pass::Order) {
        heat::arrange(&mut generated)
    } else {
        vec![Heat::Ordinary; generated.len()]
    };
    let (mut context, mut bytes) = (Context::new(), bytes.into_iter().peekable());
    for (position, (mut function, heat)) in (1..).zip(generated.into_iter().zip(heats)) {
        summary.add(&mut function.summary);
        summary.hot += usize::from(heat == Heat::Hot);
        summary.unlikely += usize::from(heat == Heat::Unlikely);
        let id = function.id;
        host::define(module, &mut context, id, function.output, heat, defined)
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
    shared: &Shared,
    functions: &[Prepared],
    profile: Option<&Profile>,
    coverage: Coverage,
) -> Vec<Outline> {
    let nodes = candidates::list(shared, functions, coverage);
    let percent = u64::from(shared.settings.growth_percent);
    let growth = nodes.iter().map(|node| node.size).sum::<u64>() * percent / 100;
    let counts = profile.into_iter().flat_map(Profile::functions).flat_map(|it| it.counts());
    let budget = Budget {
        growth: if percent > 0 { growth.max(SMALL_GROWTH) } else { 0 },
        frame: shared.settings.frame_growth.into(),
        lowest_bar: counts.map(|(_, count)| count as f64).sum::<f64>() * coverage.unit() as f64
            / NEGLIGIBLE,
    };
    plan::make(&nodes, &budget)
}

fn generate_all(
    shared: &Shared,
    functions: Vec<Prepared>,
    plan: Vec<Outline>,
    coverage: Coverage,
) -> Result<Vec<Generated>, FinishError> {
    let shallow = &Shallow::find(shared, &functions);
    let allotted = variants::allot(&functions, &plan, coverage);
    let functions = Vec::from_iter(functions.into_iter().map(Arc::new));
    let tasks = functions.iter().cloned().zip(plan).zip(allotted);
    let tasks = Vec::from_iter(tasks.map(|((function, outline), variants)| {
        let copied = plan::flatten(&outline.choices).map(|choice| choice.site.callee);
        let callees = copied.map(|position| (position, functions[position].clone())).collect();
        Task { function, outline, callees, variants }
    }));
    drop(functions);
    shared.for_each(
        tasks,
        |task| {
            (
                task.function.id,
                (task.function.size + plan::growth(&task.outline.choices)) * task.variants as u64,
            )
        },
        |context, task| Generator { shared, shallow, context }.generate(&task),
    )
}
