//! Counts perf's samples, once their addresses are the linker's.
//!
//! A *branch stack* is the CPU's list of the last branches that it took, the latest first. Between
//! the target of one branch and the source of the next, every instruction ran once.

use crate::profile::recording::program::Program;
use crate::profile::recording::report::RecordingKind;
use crate::profile::recording::tally::Recorder;

/// A taken branch, from one address to another.
pub(super) type Branch = (u64, u64);

pub(super) struct Samples<'a> {
    /// A recording with branch stacks has some samples without one. Those are not used.
    plain: Recorder<'a>,
    stacks: Recorder<'a>,
}

/// Stands for any address outside the program.
pub(super) const OUTSIDE: u64 = u64::MAX;

impl<'a> Samples<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let [plain, stacks] = [RecordingKind::Addresses, RecordingKind::Ranges]
            .map(|kind| Recorder::new(program, kind));
        Self { plain, stacks }
    }

    pub fn add_address(&mut self, address: u64) {
        self.plain.sample(address, 1);
    }

    pub fn add_stack(&mut self, stack: &[Branch]) {
        for (&(from, to), &(_, start)) in stack.iter().zip(stack.iter().skip(1)) {
            if start == OUTSIDE || from == OUTSIDE {
                self.stacks.outside_program(1);
                self.stacks.branch(from, to, 1);
            } else {
                self.stacks.range_and_branch(start, from, to);
            }
        }
        // What ran before the oldest branch is unknown.
        if let Some(&(from, to)) = stack.last() {
            self.stacks.branch(from, to, 1);
        }
    }

    pub fn finish(self) -> Recorder<'a> {
        if self.stacks.coverage.total() > 0 { self.stacks } else { self.plain }
    }
}
