//! Optimizes, by guessed counts, functions that must have run although the profile lacks them.

use std::collections::HashMap;

use super::FinishError;
use super::body::{Prepared, Reason, Shared, State};
use super::module::FuncId;
use super::root::numbering::calls_of;
use super::root::references::declared_callee;

/// How many levels of calls below a sampled function are followed.
const ROUNDS: usize = 3;
/// How often each function is taken to be called when there is nothing to go by.
const NOMINAL_CALLS: u64 = 1 << 16;

impl Shared<'_> {
    pub fn guess_unsampled(
        &self,
        mut functions: Vec<Prepared>,
    ) -> Result<Vec<Prepared>, FinishError> {
        for _ in 0..ROUNDS {
            let calls = calls_from_warm(&functions);
            let guess = |function: &Prepared| match function.state {
                State::Plain(_, Reason::NotInProfile) => calls
                    .get(&function.id)
                    .copied()
                    .or(self.settings.guess_counts.then_some(NOMINAL_CALLS)),
                _ => None,
            };
            if functions.iter().all(|function| guess(function).is_none()) {
                break;
            }
            functions = self.for_each(
                functions,
                |it| (it.id, it.size),
                |context, function| match guess(&function) {
                    Some(calls) => self.prepare_by_guess(context, function, calls),
                    None => Ok(function),
                },
            )?;
        }
        Ok(functions)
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
