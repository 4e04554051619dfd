//! The first stage: finds a function's counts, and simplifies it so that its size can be judged.

use std::collections::BTreeMap;
use std::mem;

use super::body::{Body, Prepared, Reason, Shared, State, Warm};
use super::codegen::control::ControlPlane;
use super::codegen::{Context, ir};
use super::module::{FuncId, ModuleResult};
use super::root::numbering::{callee, calls_of};
use super::root::optimize::passes::{guess, hazards, size};
use super::root::optimize::{BlockCounts, thread_jumps};
use super::root::sources::{Numbered, Sources};
use super::root::{Counts, Flow};
use super::{Pass, Pending};
use crate::profile::Profile;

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
        let none = Sources::default();
        let sources = self.own.map_or(&none, |own| &own.sources);
        let numbered = sources.take_marks(id, &mut context.func);
        if let Some(own) = self.own {
            own.check_symbols(id, &context.func, &numbered.marks)?;
        }

        let counts = profile.map(|profile| {
            Counts::of_declared(
                self.declarations,
                self.unit_name(),
                id,
                &numbered.numbering,
                profile,
            )
        });
        let counts = counts.transpose().map(Option::flatten);
        let is_in_profile = matches!(counts, Ok(Some(_)));
        let reason = match counts {
            Err(stale) => Reason::Stale(stale),
            Ok(Some(counts)) if counts.is_all_zero() => Reason::NeverRan,
            _ if hazards::has_hidden_control_flow(&context.func, self.declarations) => {
                Reason::HiddenControlFlow
            }
            Ok(None) => Reason::NotInProfile,
            Ok(Some(mut counts)) => {
                if let Some(source) = sources.get(id).filter(|_| numbered.was_marked) {
                    counts.set_counted_blocks(&source.blocks);
                }
                let warm = self.simplify_by_profile(context, id, &numbered, &counts)?;
                let (size, state) = (size::of_function(&warm.body.function), State::Warm(warm));
                return Ok(Prepared {
                    id,
                    wants_disassembly,
                    numbered,
                    size,
                    is_in_profile,
                    state,
                });
            }
        };
        let function = take_function(context);
        // With nothing to inline, the size only decides which function a thread takes first.
        let size = if profile.is_some() {
            size::of_function(&function)
        } else {
            function.dfg.num_insts() as u64
        };
        Ok(Prepared {
            id,
            wants_disassembly,
            numbered,
            size,
            is_in_profile,
            state: State::Plain(function, reason),
        })
    }

    /// Makes a plain function warm, taking it to be called `calls` times.
    pub fn prepare_by_guess(
        &self,
        context: &mut Context,
        mut prepared: Prepared,
        calls: u64,
    ) -> ModuleResult<Prepared> {
        let State::Plain(function, _) = prepared.state else { return Ok(prepared) };
        context.clear();
        context.func = function;
        let mut counts = BlockCounts::new(&mut context.func, &Flow::default());
        guess::from_calls(&context.func, &mut counts, calls);
        let warm = self.simplify(context, prepared.id, &prepared.numbered, counts)?;
        (prepared.size, prepared.state) =
            (size::of_function(&warm.body.function), State::Warm(warm));
        Ok(prepared)
    }

    fn simplify_by_profile(
        &self,
        context: &mut Context,
        id: FuncId,
        numbered: &Numbered,
        measured: &Counts,
    ) -> ModuleResult<Warm> {
        let flow = measured.infer(&context.func);
        let is_sampled = seems_sampled(&context.func, measured, &flow);
        let mut counts = BlockCounts::new(&mut context.func, &flow);
        if is_sampled {
            guess::fill_gaps(&context.func, &mut counts);
        }
        let mut warm = self.simplify(context, id, numbered, counts)?;
        let function = &warm.body.function;
        let indirect = calls_of(function).filter(|&call| callee(&function.dfg, call).is_none());
        warm.targets.extend(indirect.map(|call| {
            let targets = measured.call_targets(call).into_iter();
            (call, targets.map(|(name, count)| (name.to_owned(), count)).collect())
        }));
        Ok(warm)
    }

    fn simplify(
        &self,
        context: &mut Context,
        id: FuncId,
        numbered: &Numbered,
        mut counts: BlockCounts,
    ) -> ModuleResult<Warm> {
        context.optimize(&*self.targets.early, &mut ControlPlane::default())?;
        let mut function = take_function(context);
        if self.own.is_some_and(|own| own.config.is_profiled()) {
            numbered.marks.put_back(&mut function, id);
        }
        let threaded_jumps = if self.settings.runs(Pass::Threading) {
            thread_jumps(&mut function, &mut counts)
        } else {
            0
        };
        Ok(Warm { body: Body { function, counts }, targets: BTreeMap::new(), threaded_jumps })
    }
}

/// Whether inference had to change the counts by more than a tenth. A profile does not say how it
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

pub(super) fn take_function(context: &mut Context) -> ir::Function {
    mem::replace(&mut context.func, ir::Function::new())
}
