//! The first stage: finds a function's counts, and simplifies it so that its size can be judged.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use super::body::{Body, Evidence, Prepared, State, Warm, put_function, take_function};
use super::passes::hazards::{self, Facts};
use super::passes::{BlockCounts, guess, size, understood};
use super::prelude::*;
use super::queue::Pending;
use super::shared::Shared;
use super::steps::{Job, STEPS};
use super::{Obstacle, Summary, Treatment};
use crate::profile::Profile;
use cranelift::control_flow::{callee, calls_of};
use cranelift::counts::{Counts, Flow};

impl Shared<'_> {
    pub fn prepare(
        &self,
        context: &mut Context,
        id: FuncId,
        Pending { function, wants_disassembly }: Pending,
        profile: Option<&Profile>,
    ) -> ModuleResult<Prepared> {
        put_function(context, function, false);
        context.verify_if(self.host.isa)?;
        let mut original = take_function(context);
        let mut prepared = Prepared {
            id,
            wants_disassembly,
            numbered: self.host.number(id, &mut original)?,
            // With nothing to inline, the size only decides which function a thread takes first.
            size: original.dfg.num_insts() as u64,
            original,
            evidence: Evidence::NotInProfile,
            state: State::Plain,
            plain_code: OnceLock::new(),
        };
        let Some(profile) = profile else { return Ok(prepared) };
        prepared.size = size::of_function(&prepared.original);
        prepared.evidence = match self.host.counts(&prepared, profile) {
            Err(stale) => Evidence::Stale(stale),
            Ok(None) => Evidence::NotInProfile,
            Ok(Some(counts)) if counts.is_all_zero() => Evidence::NeverRan,
            Ok(Some(counts)) => {
                let state = self.warm_by_profile(context, &prepared, &counts)?;
                prepared.set_state(state);
                Evidence::Counted
            }
        };
        Ok(prepared)
    }

    /// The state of a plain function once it is taken to be called `calls` times.
    pub fn warm_by_guess(
        &self,
        context: &mut Context,
        prepared: &Prepared,
        calls: u64,
    ) -> ModuleResult<State> {
        self.warm(context, prepared, |function| {
            let mut counts = BlockCounts::new(function, &Flow::default());
            guess::from_calls(function, &mut counts, calls);
            counts
        })
    }

    fn warm_by_profile(
        &self,
        context: &mut Context,
        prepared: &Prepared,
        measured: &Counts,
    ) -> ModuleResult<State> {
        let mut state = self.warm(context, prepared, |function| {
            let flow = measured.infer(function);
            let is_sampled = seems_sampled(function, measured, &flow);
            let mut counts = BlockCounts::new(function, &flow);
            if is_sampled {
                guess::fill_gaps(function, &mut counts);
            }
            counts
        })?;
        if let State::Warm(warm) = &mut state {
            let function = &warm.body.function;
            let indirect = calls_of(function).filter(|&call| callee(&function.dfg, call).is_none());
            warm.targets.extend(indirect.map(|call| {
                let targets = measured.call_targets(call).into_iter();
                (call, targets.map(|(name, count)| (name.to_owned(), count)).collect())
            }));
        }
        Ok(state)
    }

    /// Every function that any pass sees comes through here.
    fn warm(
        &self,
        context: &mut Context,
        &Prepared { id, ref original, ref numbered, .. }: &Prepared,
        count: impl FnOnce(&mut ir::Function) -> BlockCounts,
    ) -> ModuleResult<State> {
        if let Some(obstacle) = self.obstacle(id, original) {
            return Ok(State::LeftAlone(obstacle));
        }
        let (mut function, mut summary) = (original.clone(), Summary::default());
        let (body, marks) =
            (Body { counts: count(&mut function), function }, numbered.marks.clone());
        let job =
            Job { shared: self, context, id, body, marks, expansion: None, summary: &mut summary };
        let (body, _) = job.run(STEPS[0])?;
        let facts = Facts::of(&body.function);
        Ok(State::Warm(Box::new(Warm { body, facts, targets: BTreeMap::new(), summary })))
    }

    fn obstacle(&self, id: FuncId, function: &ir::Function) -> Option<Obstacle> {
        if self.wishes.treatment(id) == Treatment::LeaveAlone {
            Some(Obstacle::Asked)
        } else if hazards::has_hidden_control_flow(function, self.host.declarations) {
            Some(Obstacle::HiddenControlFlow)
        } else {
            understood::check(function).err().map(Obstacle::NotUnderstood)
        }
    }
}

/// Whether inference had to change the counts by more than a tenth. Not every profile says how it
/// was taken, but exact counts need next to no correction.
fn seems_sampled(function: &ir::Function, measured: &Counts, flow: &Flow) -> bool {
    let pairs = function
        .layout
        .blocks()
        .filter_map(|block| Some((measured.block(block)?, flow.block(block))));
    let (total, change) = pairs.fold((0, 0), |(total, change): (u128, u128), (before, after)| {
        (total + u128::from(before), change + u128::from(before.abs_diff(after)))
    });
    change * 10 > total
}
