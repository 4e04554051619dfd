//! Takes apart one line of `perf script`, which prints only the fields that it is asked for:
//!
//! ```text
//! lua 30405 [001] 1752.079459: 250000 cpu-clock:  561e91032df0 l_alloc+0x1c (/bin/lua)
//! command, ID, CPU and time,   period and event,  address,     symbol,      and file
//!
//! 561e91032df0 0x561e91032d04/0x561e91032dd4/P/-/-/0  0x561e91019f9b/0x561e91032ce0/P/-/-/0
//! address,     and a branch stack
//!
//! PERF_RECORD_MMAP2 30405/30405: [0x561e90fd2000(0x74000) @ 0x5000 fe:00 102 244]: r-xp /bin/lua
//! ```

use bstr::ByteSlice;

use super::contents::Mapped;
use super::processes::Pid;
use super::samples::{Branch, Gap};
use super::symbols::Symbol;
use crate::profile::recording::lines::{decimal, hex, leading_hex, words};

/// The fields of a sample, or of one frame of its call chain.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Fields<'a> {
    /// The ID of the process or of the thread.
    pub id: Option<Pid>,
    /// Whether it has a time stamp, as only the first line of a sample can.
    pub has_time: bool,
    pub period: Option<u64>,
    pub event: Option<&'a [u8]>,
    pub address: Option<u64>,
    pub symbol: Option<Symbol<'a>>,
    pub file: Option<&'a [u8]>,
}

impl<'a> Fields<'a> {
    pub fn parse(line: &'a [u8]) -> Self {
        let (line, file) = split_off_file(line);
        // The time and the event end with a colon. A symbol's colons come in pairs.
        let ends_heading = |word: &&[u8]| word.ends_with(b":") && !word.ends_with(b"::");
        let heading_end = words(line).filter(ends_heading).last().map(|word| end_of(word, line));
        let rest = &line[heading_end.unwrap_or(0)..];

        // The address is the last of a run of numbers: an ID, a CPU or a period may come first.
        let is_numeric = |word: &&[u8]| is_number(word) || is_cpu(word);
        let run = words(rest).skip_while(|word| !is_number(word)).take_while(is_numeric);
        let address = run.filter(|word| is_number(word) && word.len() >= SHORTEST_ADDRESS).last();

        // A command's name may end in a number, and without a heading a period may follow the ID.
        let before = &line[..address.map_or(line.len(), |word| end_of(word, line) - word.len())];
        let mut ids = words(before).take_while(|word| !ends_heading(word)).filter_map(id);
        // The event follows the time, with at most the period between them.
        let mut heading = words(&line[..heading_end.unwrap_or(0)]);
        let has_time = heading.clone().any(is_time);
        if has_time {
            heading.find(|word| is_time(word));
        }
        let period = heading.clone().next().filter(|_| has_time).and_then(decimal);
        let event = if has_time { heading.find(ends_heading) } else { heading.last() };
        Self {
            id: if heading_end.is_some() { ids.last() } else { ids.next() },
            has_time,
            period,
            event: event.and_then(|word| word.strip_suffix(b":")),
            address: address.and_then(hex),
            symbol: address.and_then(|word| symbol(&line[end_of(word, line)..])),
            file,
        }
    }

    /// A frame starts with its address.
    pub fn of_frame(line: &'a [u8]) -> Self {
        let (line, file) = split_off_file(line.trim_ascii_start());
        let (address, rest) = line.split_at(line.find_byteset(b" \t").unwrap_or(line.len()));
        Self { address: hex(address), symbol: symbol(rest), file, ..Self::default() }
    }
}

/// In digits. Anything shorter is a symbol such as `f2`, since no code is in the first 256 bytes.
const SHORTEST_ADDRESS: usize = 3;

/// perf starts a frame with a tab, and an address in 16 columns.
pub(super) fn is_indented_as_frame(line: &[u8]) -> bool {
    let columns = line.strip_prefix(b"\t").and_then(|rest| rest.split_at_checked(16));
    columns.is_some_and(|(address, rest)| {
        hex(address.trim_ascii_start()).is_some() && matches!(rest, [] | [b' ', ..])
    })
}

/// The text before the file, and the file. The instruction, which perf can add, is dropped.
fn split_off_file(line: &[u8]) -> (&[u8], Option<&[u8]>) {
    let first_of =
        |marks: [&str; 2], text: &[u8]| marks.iter().filter_map(|it| text.find(it)).min();
    let line = &line[..first_of([" ilen: ", " insn: "], line).unwrap_or(line.len())];
    match line.strip_suffix(b")").and_then(|rest| first_of([" (/", " (["], rest)) {
        Some(start) => (&line[..start], Some(&line[start + 2..line.len() - 1])),
        None => (line, None),
    }
}

/// Reads `NAME+0xOFFSET`.
fn symbol(text: &[u8]) -> Option<Symbol<'_>> {
    let (name, offset) = text.trim_ascii().rsplit_once_str("+0x")?;
    Some((name, hex(offset)?))
}

/// Where a `word` that was sliced from `line` ends in it.
fn end_of(word: &[u8], line: &[u8]) -> usize {
    word.as_ptr().addr() - line.as_ptr().addr() + word.len()
}

/// Names such as `add` and `dd` are hex too, but have no digit.
fn is_number(word: &[u8]) -> bool {
    hex(word).is_some() && word.iter().any(u8::is_ascii_digit)
}

fn is_time(word: &[u8]) -> bool {
    let parts = word.strip_suffix(b":").and_then(|time| time.split_once_str("."));
    parts.is_some_and(|(seconds, fraction)| decimal(seconds).and(decimal(fraction)).is_some())
}

fn is_cpu(word: &[u8]) -> bool {
    word.starts_with(b"[0") && word.ends_with(b"]")
}

/// `PID`, or the same from `PID/TID`.
fn id(word: &[u8]) -> Option<Pid> {
    word.split_str("/").next()?.to_str().ok()?.parse().ok()
}

/// The text before the line's first branch, and its branches.
pub(super) fn branch_stack(line: &[u8]) -> (&[u8], Vec<Branch>) {
    let starts_word = |&at: &usize| matches!(line[..at], [] | [.., b' ' | b'\t']);
    let starts = line.find_iter("0x").filter(starts_word);
    let mut branches = starts.filter_map(|at| Some((at, branch(&line[at + 2..])?))).peekable();
    let before = branches.peek().map_or(line, |&(at, _)| &line[..at]);
    (before, branches.map(|(_, branch)| branch).collect())
}

/// Reads `FROM/0xTO`. With the `dso` field, the file follows each address in parentheses.
fn branch(text: &[u8]) -> Option<Branch> {
    let (from, mut rest) = leading_hex(text)?;
    if rest.starts_with(b"(") {
        const LONGEST_PATH: usize = 4096;
        rest = &rest[rest[..rest.len().min(LONGEST_PATH)].find(")/0x")? + 1..];
    }
    let (to, _) = leading_hex(rest.strip_prefix(b"/0x")?)?;
    Some((from, to))
}

/// A line that reports something other than a sample.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Report<'a> {
    Map {
        pid: Pid,
        mapped: Mapped<'a>,
    },
    Gap(Gap),
    Fork {
        pid: Pid,
        parent: Pid,
    },
    Exec {
        pid: Pid,
    },
    /// One that does not change where code is.
    Other,
}

impl<'a> Report<'a> {
    /// `text` is what follows `PERF_RECORD_`. `None` if it is malformed.
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        if text.starts_with(b"MMAP") {
            Self::map(text)
        } else if let Some(ids) = text.strip_prefix(b"FORK(") {
            // `FORK(pid:tid):(parent's pid:tid)`
            let pid = |ids: &[u8]| id(ids.split_str(":").next()?);
            let (pid, parent) = (pid(ids)?, pid(ids.split_once_str(":(")?.1)?);
            Some(if pid == parent { Self::Other } else { Self::Fork { pid, parent } })
        } else if text.starts_with(b"COMM exec") {
            Some(Self::Exec { pid: id(text.rsplit_str(":").next()?)? })
        } else if text.starts_with(b"LOST") {
            // `LOST lost 9`, or `LOST_SAMPLES: id:1: lost samples :9`
            let count = decimal(words(text).last()?.rsplit_str(":").next()?)?;
            let gap = if text.starts_with(b"LOST_SAMPLES") { Gap::Dropped } else { Gap::Overflow };
            Some(Self::Gap(gap(count)))
        } else if text.starts_with(b"THROTTLE") {
            Some(Self::Gap(Gap::Throttle))
        } else {
            Some(Self::Other)
        }
    }

    fn map(text: &'a [u8]) -> Option<Self> {
        let (ids, rest) = text.split_once_str(": [")?;
        let (start, rest) = rest.split_once_str("(")?;
        let (length, rest) = rest.split_once_str(") @ ")?;
        let (details, rest) = rest.split_once_str("]: ")?;
        let (protection, path) = rest.trim_ascii_start().split_once_str(" ")?;
        // perf gives the kernel's own mapping no protection.
        let pid = id(words(ids).last()?)?;
        if !protection.contains(&b'x') && pid != -1 {
            return Some(Self::Other);
        }
        let mut details = words(details);
        let (start, offset) = (hex(start)?, details.next().and_then(hex)?);
        let build_id = details.next().and_then(|word| word.strip_prefix(b"<")?.strip_suffix(b">"));
        let mapped = Mapped {
            addresses: start..start.saturating_add(hex(length)?),
            offset,
            build_id: build_id
                .and_then(|id| const_hex::decode(id).ok())
                .filter(|id| !id.is_empty()),
            path: path.trim_ascii(),
        };
        Some(Self::Map { pid, mapped })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_address_is_found_among_any_fields() {
        for (line, id) in [
            ("    401abc", None),
            ("0x401abc", None),
            ("  77 401abc", Some(77)),
            ("77/78  401abc add", Some(77)),
            ("cc1 77 [001] 401abc f", Some(77)),
            ("dd 77 [003] 12.5:  250000 cpu-clock:u:  401abc main+0x1c (/bin/dd)", Some(77)),
            ("worker 2 77 12.5: 1000 401abc", Some(77)),
            ("77 1.5: 401abc f+0x1 (/a) ilen: 3 insn: 48 39 c1", Some(77)),
            ("cycles: 401abc std::map<a, b>::at(int) const+0x4 (/a (old)/b)", None),
        ] {
            let fields = Fields::parse(line.as_bytes());
            assert_eq!((fields.id, fields.address), (id, Some(0x401abc)), "{line}");
        }
    }

    #[test]
    fn a_symbol_and_a_file_follow_the_address() {
        let fields = Fields::of_frame(b"\t 40dca f<a, b>+0x12 (/my (own) folder/lua)");
        assert_eq!(fields.symbol, Some((&b"f<a, b>"[..], 0x12)));
        assert_eq!(fields.file, Some(&b"/my (own) folder/lua"[..]));
    }

    #[test]
    fn branches_are_read_with_or_without_their_files() {
        let line = b"7 40 max+0x4 0x10/0x20/P/-/-/0  0x30(/a/0x1)/0x40(/b)/M/-/-/3/COND/- ";
        let (before, stack) = branch_stack(line);
        assert_eq!(before, b"7 40 max+0x4 ");
        assert_eq!(stack, [(0x10, 0x20), (0x30, 0x40)]);
    }

    #[test]
    fn reports_give_their_processes() {
        let map = Report::parse(b"MMAP2 7/8: [0x1000(0x2000) @ 0x3000 <00ff>]: r-xp /a b");
        let build_id = Some(vec![0, 0xff]);
        let mapped = Mapped { addresses: 0x1000..0x3000, offset: 0x3000, build_id, path: b"/a b" };
        assert_eq!(map, Some(Report::Map { pid: 7, mapped }));
        assert_eq!(Report::parse(b"FORK(9:9):(7:8)"), Some(Report::Fork { pid: 9, parent: 7 }));
        assert_eq!(Report::parse(b"FORK(7:9):(7:8)"), Some(Report::Other));
        assert_eq!(Report::parse(b"COMM exec: a:b:7/7"), Some(Report::Exec { pid: 7 }));
        assert_eq!(Report::parse(b"MMAP2 7/8: [0x1000(0x2000) @"), None);
    }
}
