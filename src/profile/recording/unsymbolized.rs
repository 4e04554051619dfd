//! Reads the counts that `llvm-profgen --skip-symbolization` writes.
//!
//! ```text
//! 2               the number of ranges
//! 1130-113c:40    the first and last instruction of a range, in hex, and its count
//! 1140-1148:2
//! 1               the number of branches
//! 113c->1130:39   where a branch came from and went to, and its count
//! ```
//!
//! With calling contexts there are many such pairs of lists, each under a line in brackets. They
//! are added up.

use std::io::Read;

use bstr::ByteSlice;

use super::error::RecordingError;
use super::lines::{self, decimal, expected, hex};
use super::program::{PAGE, Program};
use super::report::RecordingKind;
use super::tally::Recorder;

#[derive(Clone, Copy, PartialEq, Eq)]
enum List {
    Ranges,
    Branches,
}

impl List {
    fn separator(self) -> &'static str {
        match self {
            Self::Ranges => "-",
            Self::Branches => "->",
        }
    }

    fn entry(self, line: &[u8]) -> Option<(u64, u64, u64)> {
        let (first, rest) = line.split_once_str(self.separator())?;
        let (second, count) = rest.split_once_str(":")?;
        Some((hex(first.trim_ascii())?, hex(second.trim_ascii())?, decimal(count.trim_ascii())?))
    }
}

pub(super) fn is_entry(line: &[u8]) -> bool {
    List::Ranges.entry(line).or_else(|| List::Branches.entry(line)).is_some()
}

/// The counts under one assumption about what the file's numbers count from.
struct Reading<'a> {
    base: u64,
    recorder: Recorder<'a>,
    /// How many ranges start, and branches end, exactly on a probe or at the start of a function.
    hits: u64,
}

impl Reading<'_> {
    fn add(&mut self, list: List, (first, second, count): (u64, u64, u64)) {
        let [first, second] = [first, second].map(|offset| offset.wrapping_add(self.base));
        let landing = match list {
            List::Ranges => first,
            List::Branches => second,
        };
        let program = self.recorder.program;
        self.hits += u64::from(program.starts_function(landing));
        self.hits += u64::from(program.has_probe_at(landing));
        match list {
            List::Ranges => self.recorder.range(first, second, count),
            List::Branches => self.recorder.branch(first, second, count),
        }
    }
}

/// llvm-profgen writes offsets from the page where the code starts, or with `--use-offset=0`,
/// addresses. The file does not say which, so it is read both ways, and the better fit is kept.
pub(super) fn read<'a>(
    program: &'a Program<'a>,
    text: &mut dyn Read,
) -> Result<Recorder<'a>, RecordingError> {
    let first_page = program.image.code.first().map_or(0, |it| it.addresses.start / PAGE * PAGE);
    let mut readings = [0, first_page].map(|base| Reading {
        base,
        recorder: Recorder { states_unit: false, ..Recorder::new(program, RecordingKind::Ranges) },
        hits: 0,
    });

    let (mut list, mut left) = (List::Branches, 0);
    lines::for_each(text, |line| {
        let line = line.trim_ascii();
        if line.is_empty() || line.starts_with(b"#") || (left == 0 && line.starts_with(b"[")) {
            return Ok(());
        } else if left == 0 {
            list = if list == List::Ranges { List::Branches } else { List::Ranges };
            let what = if list == List::Ranges { "ranges" } else { "branches" };
            left = decimal(line)
                .ok_or_else(|| expected(format_args!("the number of {what}"), line))?;
            return Ok(());
        }
        let form = || expected(format_args!("`FROM{}TO:COUNT`", list.separator()), line);
        let entry = list.entry(line).ok_or_else(form)?;
        readings.iter_mut().for_each(|reading| reading.add(list, entry));
        left -= 1;
        Ok(())
    })?;
    if left > 0 || list == List::Ranges {
        return Err(RecordingError::malformed("it is cut off before the end of its branches"));
    }
    let [addresses, offsets] = readings;
    let fit = |reading: &Reading| (reading.hits, reading.recorder.coverage.used);
    Ok(if fit(&offsets) > fit(&addresses) { offsets.recorder } else { addresses.recorder })
}
