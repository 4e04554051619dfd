//! The ways to finish a function, and which functions try more than one.
//!
//! Cranelift's register allocator reacts to small changes in ways that no pass can foresee. So a
//! function that does much of the work is compiled in several variants, and the one whose machine
//! code runs the fewest instructions is kept.

use std::cmp::Reverse;

use super::body::{Coverage, Prepared, Warm};
use super::plan::{self, Outline};

/// One way to run the last passes.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Variant {
    /// How many registers spilling leaves to Cranelift. `None` leaves it all of the spilling.
    pub spare_registers: Option<usize>,
    pub lays_out: bool,
}

/// The best on average comes first, and then the one that most often beats it. The last leaves
/// registers and layout to Cranelift.
pub(super) const VARIANTS: [Variant; 5] = [
    Variant { spare_registers: Some(2), lays_out: true },
    Variant { spare_registers: Some(3), lays_out: true },
    Variant { spare_registers: None, lays_out: true },
    Variant { spare_registers: Some(1), lays_out: true },
    Variant { spare_registers: None, lays_out: false },
];

/// This many of them include one that does not spill, and so adds no slot to the frame.
pub(super) const UP_TO_NO_SPILLING: usize = 3;

/// A function gets one more variant for each fiftieth of the module's work that it does.
const PARTS_OF_WORK: f64 = 50.0;
/// The further variants together may have this much of the module's size, in percent, and this many
/// instructions in any module. The function that does the most gets a second one regardless.
const BUDGET_PERCENT: u64 = 15;
const SMALL_BUDGET: u64 = 128;

/// How many variants each function gets.
pub(super) fn allot(functions: &[Prepared], plan: &[Outline], coverage: Coverage) -> Vec<usize> {
    let work = |function, calls| work(function, calls, coverage);
    let works = Vec::from_iter(functions.iter().zip(plan).map(|(function, outline)| {
        let copies =
            plan::flatten(&outline.choices).map(|it| work(&functions[it.site.callee], it.count));
        work(function, outline.calls) + copies.sum::<f64>()
    }));
    let part = works.iter().sum::<f64>() / PARTS_OF_WORK;
    let mut busiest_first = Vec::from_iter((0..functions.len()).filter(|&it| works[it] > part));
    busiest_first.sort_by_key(|&it| Reverse(works[it] as u64));

    let size = functions.iter().map(|it| it.size).sum::<u64>();
    let mut budget = SMALL_BUDGET.max(size * BUDGET_PERCENT / 100);
    let mut allotted = vec![1; functions.len()];
    for (rank, position) in busiest_first.into_iter().enumerate() {
        let size = (functions[position].size + plan::growth(&plan[position].choices)).max(1);
        let wanted = ((works[position] / part) as u64).min(VARIANTS.len() as u64 - 1);
        let further = wanted.min(budget / size).max((rank == 0).into());
        budget = budget.saturating_sub(further * size);
        allotted[position] += further as usize;
    }
    allotted
}

/// How many blocks run in `calls` of the calls that a function's counts tell of.
fn work(function: &Prepared, calls: u64, coverage: Coverage) -> f64 {
    let Some(Warm { body, .. }) = function.warm().filter(|_| function.runs) else { return 0.0 };
    let all: f64 = match function.measured() {
        Some(measured) => measured.flow.blocks.values().map(|&it| it as f64).sum(),
        // Guesses add up to more than a profile's samples, but say less about what is hot.
        None if coverage != Coverage::Nothing => 0.0,
        None => body.function.layout.blocks().map(|block| body.counts[block] as f64).sum(),
    };
    let all_calls = body.counts.entry(&body.function);
    if calls < all_calls { all * calls as f64 / all_calls as f64 } else { all }
}
