//! Counts what a recording says ran, in memory that depends only on the size of the program.

use std::num::NonZeroU64;
use std::ops::Range;

use super::program::Program;
use super::report::{Coverage, RecordingKind};
use crate::profile::function::add;
use crate::util::hash::Map;

/// Counts by position among the program's points.
#[derive(Default)]
pub(super) struct Tally {
    /// How much more often each point ran than the one before it. A range then takes two updates,
    /// however many points it covers. Empty until it is needed.
    steps: Vec<i128>,
    /// The plain samples in each block, at the block's first point. Empty until it is needed.
    samples: Vec<u64>,
    /// Likewise the periods of the samples that give one, which are not in `samples`.
    periods: Vec<u64>,
    /// How many samples gave a period.
    with_period: u64,
    /// How often the call at a point reached a function, by the positions of the two.
    calls: Map<(usize, usize), u64>,
}

/// The count that one plain sample gives a block of one byte. The scale means nothing, but must be
/// large enough for one sample in a long block to count.
const SAMPLE_WEIGHT: u128 = 1024;

impl Tally {
    pub fn merge(&mut self, other: Self) {
        self.steps.resize(self.steps.len().max(other.steps.len()), 0);
        self.samples.resize(self.samples.len().max(other.samples.len()), 0);
        self.periods.resize(self.samples.len(), 0);
        self.periods.iter_mut().zip(other.periods).for_each(|(sum, more)| add(sum, more));
        add(&mut self.with_period, other.with_period);
        self.steps.iter_mut().zip(other.steps).for_each(|(step, more)| *step += more);
        self.samples.iter_mut().zip(other.samples).for_each(|(count, more)| add(count, more));
        for (call, count) in other.calls {
            add(self.calls.entry(call).or_default(), count);
        }
    }

    /// Each call's point, its callee's position among the functions, and its count. Sorted.
    pub fn calls(&self) -> Vec<(usize, usize, u64)> {
        let call = |(&(point, callee), &count)| (point, callee, count);
        let mut calls = Vec::from_iter(self.calls.iter().map(call));
        calls.sort_unstable();
        calls
    }

    /// That of the samples that gave one. The counts are as if every sample had it.
    pub fn mean_period(&self) -> Option<NonZeroU64> {
        let mean = self.all_periods().checked_div(self.with_period.into())?;
        NonZeroU64::new(mean.try_into().unwrap_or(u64::MAX))
    }

    fn all_periods(&self) -> u128 {
        self.periods.iter().copied().map(u128::from).sum()
    }

    /// How often each point ran.
    pub fn counts(&self, program: &Program) -> Vec<u64> {
        let mut counts = vec![0; program.points.len()];
        let mut level = 0;
        for (count, step) in counts.iter_mut().zip(&self.steps) {
            level += step;
            *count = level.clamp(0, u64::MAX.into()) as u64;
        }
        // A block collects samples in proportion to both how often it runs and how long it is.
        let all_periods = self.all_periods().max(1);
        let sampled = self.samples.iter().zip(&self.periods).enumerate();
        for (first, (&samples, &periods)) in sampled.filter(|entry| entry.1 != (&0, &0)) {
            let Some(block) = block_at(program, program.points[first].address) else { continue };
            // A sample weighs as much as its period, and one with the mean period as one with none.
            let by_period = (u128::from(periods) * SAMPLE_WEIGHT)
                .saturating_mul(self.with_period.into())
                .div_ceil(all_periods);
            let weight = by_period.saturating_add(u128::from(samples) * SAMPLE_WEIGHT);
            let estimate = weight.div_ceil(block.size.max(1).into());
            let estimate = estimate.try_into().unwrap_or(u64::MAX);
            counts[block.points].iter_mut().for_each(|count| add(count, estimate));
        }
        counts
    }
}

/// The code from one block probe up to the next in the same function. The first block of a
/// function also has the prologue.
struct Block {
    points: Range<usize>,
    size: u64,
}

fn block_at(program: &Program, address: u64) -> Option<Block> {
    let Range { start, end } = program.functions[program.function_at(address)?].addresses;
    let own = program.first_point_from(start)..program.first_point_from(end);
    let points = program.points.get(own.clone()).filter(|points| !points.is_empty())?;
    let after = points.partition_point(|point| point.address <= address).max(1);
    let first = points[..after].iter().rposition(|point| point.has_block).unwrap_or(0);
    let next = points[after..].iter().position(|point| point.has_block).map(|at| after + at);
    let from = if first == 0 { start } else { points[first].address };
    let to = next.map_or(end, |next| points[next].address);
    let points = own.start + first..next.map_or(own.end, |next| own.start + next);
    Some(Block { points, size: to - from })
}

/// Builds the tally of one recording, and notes what it cannot use.
pub(super) struct Recorder<'a> {
    pub program: &'a Program<'a>,
    pub tally: Tally,
    pub coverage: Coverage,
    /// Whether the recording's format settles the unit in `coverage`.
    pub states_unit: bool,
}

impl<'a> Recorder<'a> {
    pub fn new(program: &'a Program<'a>, kind: RecordingKind) -> Self {
        Self { program, tally: Tally::default(), coverage: Coverage::new(kind), states_unit: true }
    }

    pub fn outside_program(&mut self, count: u64) {
        add(&mut self.coverage.outside_program, count);
    }

    pub fn impossible(&mut self, count: u64) {
        add(&mut self.coverage.impossible, count);
    }

    /// Notes `count` samples at `address`, and returns whether that is in code with probes.
    fn cover(&mut self, address: u64, count: u64) -> bool {
        let function = self.program.function_at(address).map(|at| &self.program.functions[at]);
        let has_probes = function.is_some_and(|function| function.has_probes);
        let share = match has_probes {
            true => &mut self.coverage.used,
            false if self.program.image.has_code_at(address) => &mut self.coverage.without_probes,
            false => &mut self.coverage.outside_program,
        };
        add(share, count);
        has_probes
    }

    /// The instructions from `first` to `last`, both included, ran `count` times.
    pub fn range(&mut self, first: u64, last: u64, count: u64) {
        if first > last {
            return self.impossible(count);
        }
        self.cover(first, count);
        self.step(first, last, count.into());
    }

    /// A branch went to `start`, and the next branch was taken at `end`.
    pub fn run_between_branches(&mut self, start: u64, end: u64, count: u64) {
        // Code does not run on from one function into the next. A PLT has no symbols.
        let is_possible = match self.program.function_at(start) {
            Some(at) => end < self.program.functions[at].addresses.end,
            None => self.program.function_at(end).is_none(),
        };
        if is_possible { self.range(start, end, count) } else { self.impossible(count) }
    }

    /// The instruction at `address` was counted `count` times too often.
    pub fn take_back(&mut self, address: u64, count: u64) {
        self.step(address, address, -i128::from(count));
    }

    fn step(&mut self, first: u64, last: u64, count: i128) {
        let (program, steps) = (self.program, &mut self.tally.steps);
        steps.resize(program.points.len() + 1, 0);
        steps[program.first_point_from(first)] += count;
        steps[program.first_point_from(last.saturating_add(1))] -= count;
    }

    /// Control went from `from` to `to`. Only calls matter: from a call probe to a function's
    /// start.
    pub fn branch(&mut self, from: u64, to: u64, count: u64) {
        let program = self.program;
        if let Some(call) = program.point_at(from).filter(|&at| program.points[at].has_call)
            && let Some(callee) = program.function_at(to)
            && program.functions[callee].addresses.start == to
            && count > 0
        {
            add(self.tally.calls.entry((call, callee)).or_default(), count);
        }
    }

    /// The program was interrupted at `address`, `count` times.
    pub fn sample(&mut self, address: u64, period: Option<u64>, count: u64) {
        if self.cover(address, count)
            && let Some(block) = block_at(self.program, address)
        {
            let (tally, at) = (&mut self.tally, block.points.start);
            tally.samples.resize(self.program.points.len(), 0);
            tally.periods.resize(self.program.points.len(), 0);
            match period.filter(|&period| period > 0) {
                Some(period) => {
                    add(&mut tally.periods[at], period.saturating_mul(count));
                    add(&mut tally.with_period, count);
                }
                None => add(&mut tally.samples[at], count),
            }
        }
    }
}
