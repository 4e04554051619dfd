//! Optimizes, by guessed counts, the functions that need it although the profile has none for them.

use std::collections::HashMap;

use super::body::{Evidence, Prepared, State};
use super::prelude::*;
use super::shared::Shared;
use super::{FinishError, Pass, Treatment};
use cranelift::control_flow::calls_of;
use cranelift::references::declared_callee;

/// How many levels of calls below a sampled function are followed.
const ROUNDS: usize = 3;
/// How often each function is taken to be called when there is nothing to go by.
const NOMINAL_CALLS: u64 = 1 << 16;

impl Shared<'_> {
    /// Warms the functions that must have run, since one that ran calls them.
    pub fn guess_unsampled(&self, functions: &mut [Prepared]) -> Result<(), FinishError> {
        for _ in 0..ROUNDS {
            let calls = calls_from_warm(functions);
            self.warm_some(functions, |function| {
                let Evidence::NotInProfile = function.evidence else { return None };
                let calls = calls.get(&function.id).copied();
                let calls = calls.or(self.settings.guess_counts.then_some(NOMINAL_CALLS))?;
                function.evidence = Evidence::Guessed;
                Some(calls)
            })?;
        }
        Ok(())
    }

    /// Warms the functions that are always inlined, and their callers.
    pub fn warm_for_wishes(&self, functions: &mut [Prepared]) -> Result<(), FinishError> {
        if !self.wishes.has_always_inlined() || !self.settings.runs(Pass::Inlining) {
            return Ok(());
        }
        self.warm_some(functions, |Prepared { id, original, .. }| {
            let callees = calls_of(original).filter_map(|call| declared_callee(original, call));
            let mut involved = callees.chain([*id]);
            involved
                .any(|it| self.wishes.treatment(it) == Treatment::AlwaysInline)
                .then_some(NOMINAL_CALLS)
        })
    }

    /// Warms each plain function for which `calls` says how often it is called.
    fn warm_some(
        &self,
        functions: &mut [Prepared],
        calls: impl Fn(&mut Prepared) -> Option<u64>,
    ) -> Result<(), FinishError> {
        let plain = functions.iter_mut().filter(|it| matches!(it.state, State::Plain));
        let chosen = plain.filter_map(|function| Some((calls(function)?, function))).collect();
        self.for_each(
            chosen,
            |(_, function)| (function.id, function.size),
            |context, (calls, function)| {
                self.warm_by_guess(context, function, calls).map(|it| function.set_state(it))
            },
        )?;
        Ok(())
    }
}

/// How often the functions with counts call each function, if they do at all.
fn calls_from_warm(functions: &[Prepared]) -> HashMap<FuncId, u64> {
    let mut totals = HashMap::<FuncId, u64>::new();
    for body in functions.iter().filter_map(Prepared::warm).map(|warm| &warm.body) {
        for call in calls_of(&body.function) {
            let count = body.function.layout.inst_block(call).map_or(0, |block| body.counts[block]);
            if let Some(callee) = declared_callee(&body.function, call).filter(|_| count > 0) {
                let total = totals.entry(callee).or_default();
                *total = total.saturating_add(count);
            }
        }
    }
    totals
}
