//! Finds the cheapest places to store the variables that get evicted.
//!
//! A new value is stored either as soon as it is written, or wherever it is then evicted, whichever
//! runs less often. One that was loaded is in its slot already.

use super::plan::{Origin, Plan, Step, What};
use super::prelude::*;
use super::variables::is_recomputed;

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Open,
    AtEvictions,
    /// Its evictions were too dear for some write that reaches it.
    AtWrites,
}

/// For each step, whether its stay is stored there.
pub(super) fn place(dfg: &ir::DataFlowGraph, plan: &Plan) -> Vec<bool> {
    let (mut writes, mut evictions) = (Vec::new(), vec![0.0; plan.stays.len()]);
    for (position, &Step { weight, stay, what, .. }) in plan.steps.iter().enumerate() {
        match (what, plan.stays[stay].origin) {
            (_, Origin::Loaded) => {}
            (What::Begins | What::IsEvicted, _)
                if is_recomputed(dfg, plan.stays[stay].variable) => {}
            (What::Begins, _) => writes.push((weight, position, stay)),
            (What::IsEvicted, _) => evictions[stay] += weight,
            _ => {}
        }
    }
    writes.sort_by(|a, b| b.0.total_cmp(&a.0));

    let mut stores = vec![false; plan.steps.len()];
    let (mut verdicts, mut reached) = (vec![Verdict::Open; plan.stays.len()], Vec::new());
    for (weight, write, first) in writes {
        reached.splice(.., [first]);
        verdicts[first] = Verdict::AtEvictions;
        let (mut cost, mut done) = (0.0, 0);
        while let Some(&stay) = reached.get(done) {
            cost += evictions[stay];
            for &next in &plan.stays[stay].onward {
                match verdicts[next] {
                    Verdict::Open => {
                        verdicts[next] = Verdict::AtEvictions;
                        reached.push(next);
                    }
                    Verdict::AtEvictions => {}
                    Verdict::AtWrites => cost = f32::INFINITY,
                }
            }
            done += 1;
        }
        if cost >= weight {
            stores[write] = true;
            reached.iter().for_each(|&stay| verdicts[stay] = Verdict::AtWrites);
        }
    }
    for (is_stored, step) in stores.iter_mut().zip(&plan.steps) {
        *is_stored |= step.what == What::IsEvicted && verdicts[step.stay] == Verdict::AtEvictions;
    }
    stores
}
