//! Carries out the plan for one function.
//!
//! A callee is copied first, and then the calls that nest in it are inlined into the copy. So each
//! instruction is copied once, and each hazard is judged at the call as it really is by then.

use std::cmp::Reverse;
use std::sync::Arc;

use super::body::{Body, Prepared, Warm};
use super::frames::PlainStack;
use super::passes::block_counts::scaled;
use super::passes::{hazards, inline, promote};
use super::plan::Choice;
use super::prelude::*;
use super::summary::Summary;
use crate::util::hash::Map;
use cranelift::inlined::StandIns;

/// The functions that are inlined into one function, by their positions in the plan.
pub(super) type Callees = Map<usize, Arc<Prepared>>;

pub(super) struct Expansion<'a> {
    pub callees: &'a Callees,
    pub choices: &'a [Choice],
    pub stack: PlainStack<'a>,
}

/// The copy that calls are being inlined into.
struct Within<'a> {
    /// For each call of its source, the copy's. `None` for the function itself.
    calls: Option<&'a Map<Inst, Inst>>,
    /// How many calls it stands for, and how many its source's counts tell of.
    share: (u64, u64),
}

impl Expansion<'_> {
    pub fn carry_out(&mut self, body: &mut Body, keeps_stacks: bool, summary: &mut Summary) {
        let needs_stand_ins = keeps_stacks && !self.choices.is_empty();
        let mut stand_ins = needs_stand_ins.then(|| StandIns::new(&mut body.function));
        let itself = Within { calls: None, share: (1, 1) };
        self.inline(body, self.choices, &itself, &mut stand_ins, summary);
        if let Some(stand_ins) = stand_ins {
            stand_ins.store(&mut body.function);
        }
    }

    fn inline(
        &mut self,
        body: &mut Body,
        choices: &[Choice],
        within: &Within,
        stand_ins: &mut Option<StandIns>,
        summary: &mut Summary,
    ) {
        let mut choices = Vec::from_iter(choices);
        choices.sort_by_key(|choice| Reverse(choice.site.position));
        for Choice { site, nested, .. } in choices {
            let (source, Body { function, counts }) = (&*self.callees[&site.callee], &mut *body);
            let Warm { body: callee, facts, .. } = source.planned();
            let Some(&planned) = within.calls.map_or(Some(&site.call), |it| it.get(&site.call))
            else {
                continue;
            };
            // The plan has judged this call only within its own function.
            if hazards::at_call(function, planned, &callee.function, facts).is_err()
                || facts.uses_thread_locals && within.calls.is_some()
            {
                continue;
            }
            let call = match &site.guard {
                None => planned,
                Some(address) => {
                    let target = address.import(function, source.id, &callee.function.signature);
                    let count = scaled(site.count, within.share.0, within.share.1);
                    let direct = promote::promote_checked(function, counts, planned, target, count);
                    summary.promoted_calls += 1;
                    direct.expect("it is an indirect call with this signature")
                }
            };
            let copy = inline::inline_checked(
                function,
                call,
                (source.id, &callee.function),
                stand_ins.as_mut(),
            );
            copy.count(counts, &callee.function, &callee.counts);
            self.stack.add_copy(planned, site.guard.is_some(), source, &copy.calls);
            summary.inlined_calls += 1;
            let share = (counts[copy.origin], callee.counts.entry(&callee.function));
            self.inline(
                body,
                nested,
                &Within { calls: Some(&copy.calls), share },
                stand_ins,
                summary,
            );
        }
    }
}
