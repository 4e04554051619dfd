//! Follows where each process had the program loaded, and when.
//!
//! perf gives the address in memory, and each process loads a PIE or a library somewhere else. It
//! also reports each `mmap`, `fork` and `exec`, from which that place can be worked out.

use std::ops::Range;

use crate::profile::recording::error::{RecordingError, RecordingErrorKind};
use crate::read::elf::image::Image;
use crate::util::hash::Map;
use crate::util::limits;

pub(super) type Pid = i64;
/// Anything that orders events: a time stamp, or a position in the file.
pub(super) type Time = u64;

/// A change to what a process has in memory.
#[derive(Clone)]
pub(super) enum Event {
    /// It mapped code at these addresses. If that is the program's, `bias` is what to subtract to
    /// get the linker's addresses.
    Map { addresses: Range<u64>, bias: Option<u64> },
    /// It started as a copy of another process.
    Fork { parent: Pid },
    /// It replaced itself with another program.
    Exec,
}

/// The program's code in the memory of one process.
#[derive(Clone)]
pub(super) struct Mapping {
    addresses: Range<u64>,
    bias: u64,
    lifetime: Range<Time>,
}

impl Mapping {
    /// The linker's address for one in memory.
    #[inline]
    pub fn translate(&self, address: u64) -> Option<u64> {
        self.addresses.contains(&address).then(|| address.wrapping_sub(self.bias))
    }
}

#[derive(Default)]
pub(super) struct Processes {
    by_pid: Map<Pid, Vec<Mapping>>,
    /// The last few mappings of any process, for samples that do not say which they are from.
    recent: Vec<Mapping>,
    mappings: usize,
}

impl Processes {
    const RECENT: usize = 64;

    /// Events must come in the order of their times.
    pub fn apply(&mut self, pid: Pid, time: Time, event: Event) -> Result<(), RecordingError> {
        let lifetime = time..Time::MAX;
        let (ended, new) = match event {
            Event::Map { addresses, bias } => {
                let new = bias.map(|bias| Mapping { addresses: addresses.clone(), bias, lifetime });
                self.recent.extend(new.clone());
                self.recent.drain(..self.recent.len().saturating_sub(Self::RECENT));
                (addresses, Vec::from_iter(new))
            }
            Event::Fork { parent } => {
                let inherited = self.by_pid.get(&parent).into_iter().flatten();
                let inherited = inherited.filter(|mapping| mapping.lifetime.contains(&time));
                let copy =
                    |mapping: &Mapping| Mapping { lifetime: lifetime.clone(), ..mapping.clone() };
                (0..u64::MAX, inherited.map(copy).collect())
            }
            Event::Exec => (0..u64::MAX, Vec::new()),
        };
        self.mappings += new.len();
        let own = self.by_pid.entry(pid).or_default();
        for old in own
            .iter_mut()
            .filter(|old| old.addresses.start < ended.end && ended.start < old.addresses.end)
        {
            old.lifetime.end = old.lifetime.end.min(time);
        }
        own.extend(new);
        if own.len() > limits::LOADS_PER_PROCESS {
            return Err(too_many(limits::LOADS_PER_PROCESS, "loads of the program in one process"));
        } else if self.mappings.max(self.by_pid.len()) > limits::PROCESS_EVENTS {
            return Err(too_many(limits::PROCESS_EVENTS, "processes or mappings"));
        }
        Ok(())
    }

    /// Whether any event has come, without which there is nothing to translate by.
    pub fn is_empty(&self) -> bool {
        self.by_pid.is_empty()
    }

    /// The program's mappings in a process at some time, the latest first.
    ///
    /// `perf script` by default prints a thread's ID, not its process's, and leaves out forks. So
    /// an ID that no event has mentioned is given the recent mappings of all processes.
    pub fn mappings(&self, pid: Option<Pid>, time: Time) -> impl Iterator<Item = &Mapping> + Clone {
        let mappings = pid.and_then(|pid| self.by_pid.get(&pid)).unwrap_or(&self.recent);
        mappings.iter().rev().filter(move |mapping| mapping.lifetime.contains(&time))
    }
}

pub(super) fn too_many(limit: usize, what: &str) -> RecordingError {
    let cause = format_args!("it has more than {limit} {what}");
    RecordingError::new(RecordingErrorKind::LimitExceeded, cause)
}

/// The bias of a mapping of the program that starts at `offset` in its file. `None` if the program
/// has no code there, as another build of it might.
pub(super) fn bias(image: &Image, addresses: &Range<u64>, offset: u64) -> Option<u64> {
    let length = addresses.end - addresses.start;
    let linked = image.code.iter().find_map(|segment| {
        let Range { start, end } = segment.addresses;
        let Some(stored) = segment.offset else {
            // A debug file has no true offsets. But a loader maps a whole segment, in whole pages.
            let pages = |size: u64| (start / size * size, end.div_ceil(size).saturating_mul(size));
            let fit = [4 << 10, 16 << 10, 64 << 10]
                .map(pages)
                .into_iter()
                .find(|it| it.1 - it.0 == length);
            return fit.map(|(first_page, _)| first_page);
        };
        let overlaps =
            offset < stored.saturating_add(end - start) && stored < offset.saturating_add(length);
        overlaps.then(|| start.wrapping_sub(stored).wrapping_add(offset))
    })?;
    Some(addresses.start.wrapping_sub(linked))
}
