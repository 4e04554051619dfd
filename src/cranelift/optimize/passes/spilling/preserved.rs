//! Picks the variables that stay in registers across calls.
//!
//! Each keeps one preserved register for all its life, so that Cranelift can find it one too.

use super::BlockCounts;
use super::demand::{Crossing, Demand};
use super::prelude::*;
use super::ranges::Ranges;
use super::variables::{Action, Variable, Variables, is_recomputed};

/// The instructions with which a function saves and restores a preserved register.
const SAVE_AND_RESTORE: f32 = 2.0;

/// How often a variable gets a new value.
#[derive(Clone, Copy, Default)]
struct Writes {
    all: f32,
    /// Those that arrive in another register, and would have to be moved.
    received: f32,
}

#[derive(Clone, Default)]
struct Register {
    holders: Vec<Variable>,
    taken: Ranges,
    saving: f32,
}

pub(super) fn choose(
    function: &ir::Function,
    counts: &BlockCounts,
    variables: &Variables,
    demand: &Demand,
    registers: usize,
) -> EntitySet<Variable> {
    let writes = count_writes(counts, variables);
    let saving = |&Crossing { variable, times, loads }| {
        let Writes { all, received } = writes[variable];
        let stores = if is_recomputed(&function.dfg, variable) { 0.0 } else { all.min(times) };
        (loads + stores - received, variable)
    };
    let mut savings = Vec::from_iter(demand.crossings.values().map(saving).filter(|it| it.0 > 0.0));
    savings.sort_by(|a, b| b.0.total_cmp(&a.0));

    let mut registers = vec![Register::default(); registers];
    for (saving, variable) in savings {
        let ranges = &variables.ranges[variable];
        if let Some(register) = registers.iter_mut().find(|it| !it.taken.overlap(ranges)) {
            register.holders.push(variable);
            register.taken.add(ranges);
            register.saving += saving;
        }
    }
    let cost = SAVE_AND_RESTORE * counts.entry(function) as f32;
    let mut preserved = EntitySet::new();
    preserved.extend(registers.into_iter().filter(|it| it.saving > cost).flat_map(|it| it.holders));
    preserved
}

fn count_writes(counts: &BlockCounts, variables: &Variables) -> SecondaryMap<Variable, Writes> {
    let mut writes = SecondaryMap::<Variable, Writes>::new();
    for &block in &variables.shape.blocks {
        for event in &variables.events[variables.span(block)] {
            if let Action::Write(value) | Action::Copy { to: value, .. } | Action::Receive(value) =
                event.action
            {
                let writes = &mut writes[variables.of(value)];
                writes.all += counts[block] as f32;
                if let Action::Receive(_) = event.action {
                    writes.received += counts[block] as f32;
                }
            }
        }
    }
    writes
}
