//! Counts perf's samples, once their addresses are the linker's.
//!
//! A *branch stack* is the CPU's list of the last branches that it took, the latest first. Between
//! the target of one branch and the source of the next, every instruction ran once.

use crate::profile::recording::program::Program;
use crate::profile::recording::report::RecordingKind;
use crate::profile::recording::tally::Recorder;
use crate::util::hash::Map;

/// A taken branch, from one address to another.
pub(super) type Branch = (u64, u64);

/// The same few addresses come again and again, so they are counted before they are looked up.
pub(super) struct Samples<'a> {
    /// A recording with branch stacks has some samples without one. Those are not used.
    plain: Recorder<'a>,
    stacks: Recorder<'a>,
    addresses: Map<u64, u64>,
    /// By the start of a range, the branch that ends it, and that branch's target.
    ranges: Map<[u64; 3], u64>,
}

/// Stands for any address outside the program.
pub(super) const OUTSIDE: u64 = u64::MAX;
/// Stands for the start of the range before a stack's oldest branch.
const UNKNOWN: u64 = u64::MAX - 1;

impl<'a> Samples<'a> {
    /// How many distinct addresses or ranges wait to be looked up.
    const BATCH: usize = 1 << 15;

    pub fn new(program: &'a Program<'a>) -> Self {
        let [plain, stacks] = [RecordingKind::Addresses, RecordingKind::Ranges]
            .map(|kind| Recorder::new(program, kind));
        Self { plain, stacks, addresses: Map::default(), ranges: Map::default() }
    }

    pub fn add_address(&mut self, address: u64) {
        *self.addresses.entry(address).or_default() += 1;
        if self.addresses.len() >= Self::BATCH {
            self.flush();
        }
    }

    pub fn add_stack(&mut self, stack: &[Branch]) {
        let starts = stack.iter().skip(1).map(|older| older.1).chain([UNKNOWN]);
        for (&(from, to), start) in stack.iter().zip(starts) {
            *self.ranges.entry([start, from, to]).or_default() += 1;
        }
        if self.ranges.len() >= Self::BATCH {
            self.flush();
        }
    }

    fn flush(&mut self) {
        self.addresses.drain(..).for_each(|(address, count)| self.plain.sample(address, count));
        let (stacks, program) = (&mut self.stacks, self.plain.program);
        for ([start, from, to], count) in self.ranges.drain(..) {
            stacks.branch(from, to, count);
            match (start, from) {
                (UNKNOWN, _) => {}
                (OUTSIDE, _) | (_, OUTSIDE) => stacks.outside_program(count),
                // Code does not run on from one function into the next.
                _ if program.function_at(start) != program.function_at(from) => {
                    stacks.impossible(count)
                }
                _ => stacks.range(start, from, count),
            }
        }
    }

    pub fn finish(mut self) -> Recorder<'a> {
        self.flush();
        if self.stacks.coverage.total() > 0 { self.stacks } else { self.plain }
    }
}
