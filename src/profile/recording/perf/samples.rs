//! Counts perf's samples.
//!
//! A *branch stack* is the CPU's list of the last branches that it took, the latest first. Between
//! the target of one branch and the source of the next, every instruction ran once. So the stack
//! `0x48->0x10, 0x14->0x40` says that the code from 0x40 to 0x48 ran, and that 0x14 called 0x40 if a
//! function starts there.
//!
//! One recording can hold branch stacks and the plain samples of several events. Their counts do
//! not mean the same, so each sort is counted apart, and the best one makes the profile.

use super::events::{CYCLES, TIMER};
use crate::profile::Unit;
use crate::profile::function::add;
use crate::profile::recording::program::Program;
use crate::profile::recording::report::RecordingKind;
use crate::profile::recording::tally::Recorder;
use crate::util::hash::Map;

/// A taken branch, from one address to another.
pub(super) type Branch = (u64, u64);

/// Stands for any address outside the program.
pub(super) const OUTSIDE: u64 = u64::MAX;

/// A gap in the samples that perf reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Gap {
    /// perf's buffer was full for this many records.
    Overflow(u64),
    /// The hardware dropped this many.
    Dropped(u64),
    /// perf's own count of an event's overflows, at the end of the recording.
    OverflowTotal(u64),
    /// The kernel stopped sampling for a while, since that took too much time.
    Throttle,
}

pub(super) struct Samples<'a> {
    program: &'a Program<'a>,
    /// By the name of their event.
    plain: Map<Vec<u8>, Recorder<'a>>,
    stacks: Recorder<'a>,
    plain_samples: u64,
    stack_samples: u64,
    overflows: u64,
    overflow_totals: u64,
    dropped: u64,
    throttles: u64,
}

impl<'a> Samples<'a> {
    /// Each may take memory for every block, so the samples of further events are only counted.
    const EVENTS: usize = 32;

    pub fn new(program: &'a Program<'a>) -> Self {
        let timer = Recorder::new(program, RecordingKind::Addresses);
        Self {
            program,
            plain: Map::from_iter([(TIMER.to_vec(), timer)]),
            stacks: Recorder::new(program, RecordingKind::Ranges),
            plain_samples: 0,
            stack_samples: 0,
            overflows: 0,
            overflow_totals: 0,
            dropped: 0,
            throttles: 0,
        }
    }

    /// `address` is the linker's, and `event` a name from `events`. `period` is how many times that
    /// happened since its last sample.
    pub fn add_address(&mut self, address: u64, event: &[u8], period: Option<u64>, repeats: u64) {
        add(&mut self.plain_samples, repeats);
        if !self.plain.contains_key(event) && self.plain.len() < Self::EVENTS {
            let mut recorder = Recorder::new(self.program, RecordingKind::Addresses);
            recorder.coverage.unit = Unit::Event(event.escape_ascii().to_string());
            self.plain.insert(event.to_vec(), recorder);
        }
        if let Some(recorder) = self.plain.get_mut(event) {
            recorder.sample(address, period, repeats);
        }
    }

    /// `translate` gives the linker's address for one of the stack's, if it is in the program.
    pub fn add_stack(
        &mut self,
        stack: &[Branch],
        translate: impl Fn(u64) -> Option<u64>,
        repeats: u64,
    ) {
        add(&mut self.stack_samples, repeats);
        let stack =
            Vec::from_iter(stack.iter().map(|&(from, to)| (translate(from), translate(to))));
        // The newest branch comes first. What ran before the oldest is unknown.
        for &[(end, _), (_, start)] in stack.array_windows() {
            match start.zip(end) {
                Some((start, end)) => self.stacks.run_between_branches(start, end, repeats),
                None => self.stacks.outside_program(repeats),
            }
        }
        for (from, to) in stack.into_iter().filter_map(|(from, to)| from.zip(to)) {
            self.stacks.branch(from, to, repeats);
        }
    }

    pub fn add_gap(&mut self, gap: Gap) {
        match gap {
            Gap::Overflow(count) => add(&mut self.overflows, count),
            Gap::OverflowTotal(count) => add(&mut self.overflow_totals, count),
            Gap::Dropped(count) => add(&mut self.dropped, count),
            Gap::Throttle => self.throttles += 1,
        }
    }

    /// Branch stacks say the most. After them come the events that follow time.
    pub fn finish(self) -> Recorder<'a> {
        let rank = |recorder: &Recorder, merit: u8| {
            let coverage = &recorder.coverage;
            (coverage.used > 0, coverage.total() > 0, merit, coverage.used)
        };
        let mut best = (rank(&self.stacks, 3), self.stack_samples, self.stacks);
        for (name, recorder) in self.plain {
            let merit = 2 * u8::from(name == TIMER) + u8::from(name == CYCLES);
            let rank = rank(&recorder, merit);
            if rank > best.0 || best.2.coverage.total() == 0 {
                best = (rank, recorder.coverage.total(), recorder);
            }
        }
        let (_, samples, mut recorder) = best;
        let coverage = &mut recorder.coverage;
        coverage.other_samples = self.plain_samples.saturating_add(self.stack_samples) - samples;
        coverage.lost = self.overflows.max(self.overflow_totals).saturating_add(self.dropped);
        coverage.throttled = self.throttles;
        recorder
    }
}
