//! Counts what a recording says ran, in memory that depends only on the size of the program.
//!
//! Counts are kept for *points*, the addresses that have probes. Say those are 0x10, 0x14, 0x20 and
//! 0x30, and the code from 0x12 to 0x28 ran 5 times. That is noted as a step of +5 at 0x14 and one
//! of -5 at 0x30, however many points lie between. The running sum of the steps is 0, 5, 5, 0.

use std::num::NonZeroU64;
use std::ops::Range;

use super::program::Program;
use super::report::{Coverage, RecordingKind};
use crate::profile::function::add;
use crate::util::hash::Map;

#[derive(Default)]
pub(super) struct Tally {
    /// How much more often each point ran than the one before it. Empty until it is needed.
    steps: Vec<i128>,
    /// The plain samples, by the addresses of their block.
    blocks: Map<Range<u64>, BlockSamples>,
    /// How many samples gave a period.
    with_period: u64,
    /// How often control went from a point to the start of a function, by the addresses of the two.
    pub calls: Map<(u64, u64), u64>,
}

#[derive(Default)]
struct BlockSamples {
    /// The sum over the samples that give a period.
    periods: u64,
    /// The number of the others.
    without_period: u64,
}

/// The count that one plain sample gives a block of one byte. The scale means nothing, but must be
/// large enough for one sample in a long block to count.
const SAMPLE_WEIGHT: u128 = 1024;

impl Tally {
    pub fn merge(&mut self, other: Self) {
        self.steps.resize(self.steps.len().max(other.steps.len()), 0);
        self.steps.iter_mut().zip(other.steps).for_each(|(step, more)| *step += more);
        for (block, more) in other.blocks {
            let samples = self.blocks.entry(block).or_default();
            add(&mut samples.periods, more.periods);
            add(&mut samples.without_period, more.without_period);
        }
        add(&mut self.with_period, other.with_period);
        for (call, count) in other.calls {
            add(self.calls.entry(call).or_default(), count);
        }
    }

    /// That of the samples that gave one. The counts are as if every sample had it.
    pub fn mean_period(&self) -> Option<NonZeroU64> {
        let mean = self.all_periods().checked_div(self.with_period.into())?;
        NonZeroU64::new(mean.try_into().unwrap_or(u64::MAX))
    }

    fn all_periods(&self) -> u128 {
        self.blocks.values().map(|samples| u128::from(samples.periods)).sum()
    }

    /// How often each point ran.
    pub fn counts(&self, program: &Program) -> Vec<u64> {
        let mut counts = vec![0; program.points.len()];
        let mut level = 0;
        for (count, step) in counts.iter_mut().zip(&self.steps) {
            level += step;
            *count = level.clamp(0, u64::MAX.into()) as u64;
        }
        let all_periods = self.all_periods().max(1);
        for (block, samples) in &self.blocks {
            // A sample weighs as much as its period, and one with the mean period as one with none.
            let weight = (u128::from(samples.periods) * SAMPLE_WEIGHT)
                .saturating_mul(self.with_period.into())
                .div_ceil(all_periods)
                .saturating_add(u128::from(samples.without_period) * SAMPLE_WEIGHT);
            // A block collects samples in proportion to both how often it runs and how long it is.
            let estimate = weight.div_ceil((block.end - block.start).into());
            let estimate = estimate.try_into().unwrap_or(u64::MAX);
            let points = program.first_point_from(block.start)..program.first_point_from(block.end);
            counts[points].iter_mut().for_each(|count| add(count, estimate));
        }
        counts
    }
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
        let has_probes = self.program.function_at(address).is_some_and(|it| it.has_probes);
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
            Some(function) => end < function.addresses.end,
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

    /// Control went from `from` to `to`. Only calls matter: from a probe to a function's start.
    pub fn branch(&mut self, from: u64, to: u64, count: u64) {
        if count > 0 && self.program.starts_function(to) && self.program.has_probe_at(from) {
            add(self.tally.calls.entry((from, to)).or_default(), count);
        }
    }

    /// The program was interrupted at `address`, `count` times.
    pub fn sample(&mut self, address: u64, period: Option<u64>, count: u64) {
        if self.cover(address, count)
            && let Some(block) = self.program.block_at(address)
        {
            let samples = self.tally.blocks.entry(block).or_default();
            match period.filter(|&period| period > 0) {
                Some(period) => {
                    add(&mut samples.periods, period.saturating_mul(count));
                    add(&mut self.tally.with_period, count);
                }
                None => add(&mut samples.without_period, count),
            }
        }
    }
}
