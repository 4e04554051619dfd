//! The first stage: checks and numbers a function, and looks it up in the profile.

use std::sync::OnceLock;

use super::body::{Evidence, Measured, Prepared, State, put_function, take_function};
use super::passes::size;
use super::prelude::*;
use super::queue::Pending;
use super::shared::Shared;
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
            runs: false,
            state: State::Plain,
            plain_code: OnceLock::new(),
        };
        let Some(profile) = profile else { return Ok(prepared) };
        if !self.settings.guess_counts {
            prepared.size = size::of_function(&prepared.original);
        }
        prepared.evidence = match self.host.counts(&prepared, profile) {
            Err(stale) => Evidence::Stale(stale),
            Ok(None) => Evidence::NotInProfile,
            Ok(Some(counts)) if counts.is_all_zero() => Evidence::NeverRan,
            Ok(Some(counts)) => Evidence::Counted(Box::new(measure(&prepared.original, &counts))),
        };
        Ok(prepared)
    }
}

fn measure(function: &ir::Function, counts: &Counts) -> Measured {
    let flow = counts.infer(function);
    let indirect = calls_of(function).filter(|&call| callee(&function.dfg, call).is_none());
    let targets = indirect.map(|call| {
        let targets = counts.call_targets(call).into_iter();
        (call, targets.map(|(name, count)| (name.to_owned(), count)).collect())
    });
    Measured {
        seems_sampled: seems_sampled(function, counts, &flow),
        flow,
        targets: targets.collect(),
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
