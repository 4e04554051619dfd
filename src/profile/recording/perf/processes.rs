//! Follows where each process had the program in its memory, and when.
//!
//! perf gives the address in memory, and each process loads a PIE or a library somewhere else. It
//! also reports each `mmap`, `mprotect`, `fork` and `exec`, from which that place can be worked out.
//! It does not report `munmap`, so code is known to be gone only when something takes its place.
//!
//! For example, process 7 maps the code that is linked for 0x1000 at 0x5501000, and forks process 8.
//! A sample of either at 0x5501040 is then at 0x1040 in the program. Once 8 has called `exec`, its
//! samples at that address are of something else, while those of 7 still count.
//!
//! | A process maps, over the program's code | Then |
//! |---|---|
//! | the same code, as `mprotect` reports it | nothing changes |
//! | another file | the mapping splits, and the code on both sides stays |
//! | memory without a file | it has moved the code there, unless that was a library's and is gone |

use std::ops::Range;

use super::contents::Contents;
use crate::profile::recording::error::RecordingError;
use crate::profile::recording::program::Program;
use crate::util::hash::Map;
use crate::util::limits;

pub(super) type Pid = i64;
/// Anything that orders events: a time stamp, or a position in the file.
pub(super) type Time = u64;

/// perf gives the kernel's mappings, which every process shares, to this ID.
const KERNEL: Pid = -1;

/// A change to what a process has in memory.
#[derive(Clone)]
pub(super) enum Event {
    /// It mapped code at these addresses, or changed their protection.
    Map { addresses: Range<u64>, contents: Contents },
    /// It started as a copy of another process.
    Fork { parent: Pid },
    /// It replaced itself with another program.
    Exec,
}

/// A stretch of the program's code in the memory of one process.
#[derive(Clone)]
struct Mapping {
    addresses: Range<u64>,
    /// What to subtract to get the linker's addresses.
    bias: u64,
    lifetime: Range<Time>,
    /// Whether it is known never to be unloaded: it is an executable's, or has been moved before.
    is_permanent: bool,
}

impl Mapping {
    fn is_live(&self) -> bool {
        self.lifetime.end == Time::MAX
    }

    fn overlaps(&self, addresses: &Range<u64>) -> bool {
        self.addresses.start < addresses.end && addresses.start < self.addresses.end
    }

    fn covers(&self, addresses: &Range<u64>) -> bool {
        self.addresses.start <= addresses.start && addresses.end <= self.addresses.end
    }

    /// Whether anonymous memory that overlaps this code holds a copy of it. A library may instead
    /// have been unloaded, and a JIT compiler given its place. But code is moved whole or in huge
    /// pages, while other memory starts and ends anywhere.
    fn was_moved_to(&self, memory: &Range<u64>) -> bool {
        const HUGE_PAGE: u64 = 2 << 20;
        let Range { start, end } = self.addresses;
        let near = start.saturating_sub(HUGE_PAGE - 1)..end.saturating_add(HUGE_PAGE);
        let is_huge_page_edge = |edge: u64| edge.is_multiple_of(HUGE_PAGE) && near.contains(&edge);
        self.is_permanent
            || ((memory.start == start || is_huge_page_edge(memory.start))
                && (memory.end == end || is_huge_page_edge(memory.end)))
    }
}

/// Every mapping of the program that a process ever had, the oldest first.
#[derive(Default)]
struct Space(Vec<Mapping>);

impl Space {
    fn live(&self) -> impl Iterator<Item = &Mapping> {
        self.0.iter().filter(|mapping| mapping.is_live())
    }

    /// Takes `addresses` out of every mapping, and returns whether any had them.
    fn unmap(&mut self, addresses: &Range<u64>, time: Time) -> bool {
        let (mut remains, mut was_mapped) = (Vec::new(), false);
        for old in self.0.iter_mut().filter(|old| old.is_live() && old.overlaps(addresses)) {
            let sides = [old.addresses.start..addresses.start, addresses.end..old.addresses.end];
            for addresses in sides.into_iter().filter(|side| !side.is_empty()) {
                remains.push(Mapping { addresses, lifetime: time..Time::MAX, ..*old });
            }
            (old.lifetime.end, was_mapped) = (time, true);
        }
        self.0.append(&mut remains);
        was_mapped
    }

    fn translate(&self, address: u64, time: Time) -> Option<u64> {
        let holds = |it: &&Mapping| it.addresses.contains(&address) && it.lifetime.contains(&time);
        self.0.iter().rev().find(holds).map(|mapping| address.wrapping_sub(mapping.bias))
    }
}

#[derive(Default)]
struct Process {
    space: Space,
    /// The addresses of its last mapping, if that was anonymous.
    last_anonymous: Option<Range<u64>>,
}

pub(super) struct Processes<'a> {
    program: &'a Program<'a>,
    by_pid: Map<Pid, Process>,
    /// The last few mappings of any process, for samples that do not say which they are from.
    recent: Space,
    mappings: usize,
}

impl<'a> Processes<'a> {
    const RECENT: usize = 64;

    pub fn new(program: &'a Program<'a>) -> Self {
        Self { program, by_pid: Map::default(), recent: Space::default(), mappings: 0 }
    }

    /// Events must come in the order of their times.
    pub fn apply(&mut self, pid: Pid, time: Time, event: Event) -> Result<(), RecordingError> {
        // The last time of all marks the mappings that have not ended.
        let time = time.min(Time::MAX - 1);
        let before = self.by_pid.entry(pid).or_default().space.0.len();
        match event {
            Event::Map { addresses, contents } => self.map(pid, time, addresses, contents),
            Event::Fork { parent } => {
                let inherited = self.by_pid.get(&parent).into_iter().flat_map(|it| it.space.live());
                self.restart(pid, time, inherited.cloned().collect());
            }
            Event::Exec => self.restart(pid, time, Vec::new()),
        }
        let after = self.by_pid[&pid].space.0.len();
        self.mappings += after - before;
        if after > limits::LOADS_PER_PROCESS {
            let what = "loads of the program in one process";
            return Err(RecordingError::too_many(limits::LOADS_PER_PROCESS, what));
        } else if self.mappings.max(self.by_pid.len()) > limits::PROCESS_EVENTS {
            return Err(RecordingError::too_many(limits::PROCESS_EVENTS, "processes or mappings"));
        }
        Ok(())
    }

    /// For text that leaves out forks: a process that is first heard of when it maps `addresses`,
    /// and not as it starts a program, is a copy of an earlier one. It keeps that one's code.
    pub fn assume_fork(&mut self, pid: Pid, time: Time, addresses: &Range<u64>) {
        let Some(latest) = self.recent.0.last().filter(|_| !self.by_pid.contains_key(&pid)) else {
            return;
        };
        let inherited = self.recent.live().filter(|it| it.bias == latest.bias);
        let inherited = Vec::from_iter(inherited.cloned());
        if !inherited.iter().any(|mapping| mapping.overlaps(addresses)) {
            self.restart(pid, time, inherited);
        }
    }

    fn restart(&mut self, pid: Pid, time: Time, inherited: Vec<Mapping>) {
        let process = self.by_pid.entry(pid).or_default();
        process.last_anonymous = None;
        process.space.unmap(&(0..u64::MAX), time);
        let copy = |mapping| Mapping { lifetime: time..Time::MAX, ..mapping };
        process.space.0.extend(inherited.into_iter().map(copy));
    }

    fn map(&mut self, pid: Pid, time: Time, mut addresses: Range<u64>, contents: Contents) {
        let Process { space, last_anonymous } = &mut self.by_pid[&pid];
        let previous = last_anonymous.take();
        // Of a process that was running already, perf lists what is mapped now. Code that was moved
        // before then is anonymous memory that adjoins what is left of the file's mapping.
        let is_code =
            |address: u64, bias| self.program.image.has_code_at(address.wrapping_sub(bias));
        let bias = match contents {
            Contents::Program { bias } => {
                let is_same = |it: &Mapping| bias.is_none_or(|bias| bias == it.bias);
                if space.live().any(|it| it.covers(&addresses) && is_same(it)) {
                    return;
                } else if let Some(moved) = previous.filter(|it| it.end == addresses.start)
                    && bias.is_some_and(|bias| is_code(moved.end.wrapping_sub(1), bias))
                {
                    addresses.start = moved.start;
                }
                bias
            }
            Contents::Anonymous if space.0.iter().any(|it| it.overlaps(&addresses)) => {
                for old in space.0.iter_mut().filter(|it| it.is_live() && it.overlaps(&addresses)) {
                    old.is_permanent = old.was_moved_to(&addresses);
                    if !old.is_permanent {
                        old.lifetime.end = time;
                        self.recent.unmap(&old.addresses, time);
                    }
                }
                self.forget_old();
                return;
            }
            Contents::Anonymous => {
                *last_anonymous = Some(addresses.clone());
                let before = space.live().find(|it| it.addresses.end == addresses.start);
                before.map(|it| it.bias).filter(|&bias| is_code(addresses.start, bias))
            }
            Contents::Other => None,
        };
        if space.unmap(&addresses, time) {
            self.recent.unmap(&addresses, time);
        }
        if let Some(bias) = bias {
            let (lifetime, is_permanent) = (time..Time::MAX, self.program.is_executable);
            let new = Mapping { addresses, bias, lifetime, is_permanent };
            self.recent.0.extend((pid != KERNEL).then(|| new.clone()));
            space.0.push(new);
        }
        self.forget_old();
    }

    fn forget_old(&mut self) {
        self.recent.0.drain(..self.recent.0.len().saturating_sub(Self::RECENT));
    }

    /// Whether any event has come, without which there is nothing to translate by.
    pub fn is_empty(&self) -> bool {
        self.by_pid.is_empty()
    }

    /// Gives the linker's address for one that a process had in memory at some time.
    ///
    /// `perf script` by default prints a thread's ID, not its process's, and leaves out forks. So
    /// an ID that no event has mentioned is given the recent mappings of all processes.
    pub fn translator(&self, pid: Option<Pid>, time: Time) -> impl Fn(u64) -> Option<u64> {
        let space = |pid| self.by_pid.get(&pid).map(|process| &process.space);
        let own = pid.filter(|&pid| pid != KERNEL).and_then(space).unwrap_or(&self.recent);
        let kernel = space(KERNEL);
        move |address| own.translate(address, time).or_else(|| kernel?.translate(address, time))
    }
}
