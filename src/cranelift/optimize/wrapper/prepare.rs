//! The first stage: finds a function's counts, and simplifies it so that its size can be judged.

use std::collections::BTreeMap;

use super::body::{Body, Evidence, Prepared, Shared, State, Warm};
use super::passes::BlockCounts;
use super::passes::hazards::{self, Facts};
use super::passes::{guess, size, understood};
use super::prelude::*;
use super::queue::Pending;
use super::steps::{Job, STEPS, take_function};
use super::{Obstacle, Summary, Treatment};
use crate::profile::Profile;
use cranelift::control_flow::{callee, calls_of};
use cranelift::sources::{Numbered, Sources};
use cranelift::{Counts, Flow};

impl Shared<'_> {
    pub fn prepare(
        &self,
        context: &mut Context,
        id: FuncId,
        Pending { function, wants_disassembly }: Pending,
        profile: Option<&Profile>,
    ) -> ModuleResult<Prepared> {
        context.clear();
        context.func = function;
        context.verify_if(&*self.targets.whole)?;
        let mut original = take_function(context);
        let none = Sources::default();
        let sources = self.own.map_or(&none, |own| &own.sources);
        let numbered = sources.take_marks(id, &mut original);
        if let Some(own) = self.own {
            own.sources.check_symbols(id, &original, &numbered.marks, &own.items)?;
        }

        let find = |it| {
            Counts::of_declared(self.declarations, self.unit_name(), id, &numbered.numbering, it)
        };
        let (evidence, state) = match profile.map_or(Ok(None), find) {
            Err(stale) => (Evidence::Stale(stale), State::Plain),
            Ok(None) => (Evidence::NotInProfile, State::Plain),
            Ok(Some(counts)) if counts.is_all_zero() => (Evidence::NeverRan, State::Plain),
            Ok(Some(mut counts)) => {
                if let Some(source) = sources.get(id).filter(|_| numbered.was_marked) {
                    counts.set_counted_blocks(&source.blocks);
                }
                (
                    Evidence::Counted,
                    self.warm_by_profile(context, id, &original, &numbered, &counts)?,
                )
            }
        };
        // With nothing to inline, the size only decides which function a thread takes first.
        let size = if profile.is_some() {
            size::of_function(&original)
        } else {
            original.dfg.num_insts() as u64
        };
        let mut prepared = Prepared {
            id,
            wants_disassembly,
            original,
            numbered,
            size,
            evidence,
            state: State::Plain,
        };
        prepared.set_state(state);
        Ok(prepared)
    }

    /// The state of a plain function once it is taken to be called `calls` times.
    pub fn warm_by_guess(
        &self,
        context: &mut Context,
        prepared: &Prepared,
        calls: u64,
    ) -> ModuleResult<State> {
        self.warm(context, prepared.id, &prepared.original, &prepared.numbered, |function| {
            let mut counts = BlockCounts::new(function, &Flow::default());
            guess::from_calls(function, &mut counts, calls);
            counts
        })
    }

    fn warm_by_profile(
        &self,
        context: &mut Context,
        id: FuncId,
        original: &ir::Function,
        numbered: &Numbered,
        measured: &Counts,
    ) -> ModuleResult<State> {
        let mut state = self.warm(context, id, original, numbered, |function| {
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
        id: FuncId,
        original: &ir::Function,
        numbered: &Numbered,
        count: impl FnOnce(&mut ir::Function) -> BlockCounts,
    ) -> ModuleResult<State> {
        if let Some(obstacle) = self.obstacle(id, original) {
            return Ok(State::LeftAlone(obstacle));
        }
        let (mut function, mut summary) = (original.clone(), Summary::default());
        let (body, marks) =
            (Body { counts: count(&mut function), function }, numbered.marks.clone());
        let job =
            Job { shared: *self, context, id, body, marks, expansion: None, summary: &mut summary };
        let (body, _) = job.run(STEPS[0])?;
        let facts = Facts::of(&body.function);
        Ok(State::Warm(Box::new(Warm { body, facts, targets: BTreeMap::new(), summary })))
    }

    fn obstacle(&self, id: FuncId, function: &ir::Function) -> Option<Obstacle> {
        if self.wishes.treatment(id) == Treatment::LeaveAlone {
            Some(Obstacle::Asked)
        } else if hazards::has_hidden_control_flow(function, self.declarations) {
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
