//! Tells the kinds of recording apart by their first bytes.

use std::io::{Cursor, Read};

use bstr::ByteSlice;

use super::error::{RecordingError, RecordingErrorKind};
use super::{lines, unsymbolized};
use crate::profile::raw;
use crate::read::elf::is_elf;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TextFormat {
    Callgrind,
    Unsymbolized,
    PerfScript,
}

/// Reads `size` bytes, or all there are, and returns them with a reader of the whole.
pub(super) fn peek(
    mut reader: impl Read,
    size: u64,
) -> Result<(Vec<u8>, impl Read), RecordingError> {
    let mut start = Vec::new();
    reader.by_ref().take(size).read_to_end(&mut start).map_err(RecordingError::io)?;
    Ok((start.clone(), Cursor::new(start).chain(reader)))
}

/// `perf script` prints whichever fields it is asked for, so it is what remains.
pub(super) fn text_format(start: &[u8]) -> Result<TextFormat, RecordingError> {
    let all = start.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii);
    let significant = all.clone().filter(|line| !line.is_empty() && !line.starts_with(b"#"));
    let first = Vec::from_iter(significant.take(8));
    let is_callgrind = |line: &[u8]| line == b"# callgrind format" || line.starts_with(b"events:");
    if raw::recognize(start).is_some() || is_sample_profile(&first) || is_counter_profile(&first) {
        let cause = "it is a profile already, not a recording";
        Err(RecordingError::new(RecordingErrorKind::Profile, cause))
    } else if start.contains(&0) {
        Err(RecordingError::unrecognized(describe_binary(start)))
    } else if all.clone().any(is_callgrind) {
        Ok(TextFormat::Callgrind)
    } else if first.into_iter().any(unsymbolized::is_entry) {
        Ok(TextFormat::Unsymbolized)
    } else {
        Ok(TextFormat::PerfScript)
    }
}

fn describe_binary(start: &[u8]) -> &'static str {
    match start {
        _ if is_elf(start) => "it is an ELF file",
        // gzip, xz and zstd.
        [0x1f, 0x8b, ..] | [0xfd, b'7', b'z', ..] | [0x28, 0xb5, 0x2f, ..] => "it is compressed",
        _ => "it is some other binary file",
    }
}

fn is_number(text: &[u8]) -> bool {
    lines::decimal(text).is_some()
}

/// It starts with `NAME:TOTAL:HEAD`, and then `INDEX: ...`.
fn is_sample_profile(first_lines: &[&[u8]]) -> bool {
    let [heading, body, ..] = first_lines else { return false };
    let index = body.split(|byte| b".:".contains(byte)).next();
    heading.rsplit_str(":").take_while(|part| is_number(part)).count() >= 2
        && index.is_some_and(is_number)
        && body.contains_str(": ")
}

/// It starts with a flag such as `:ir`, or with a name, a checksum, a size and a count.
fn is_counter_profile(first_lines: &[&[u8]]) -> bool {
    match first_lines {
        [[b':', flag @ ..], ..] => flag.iter().all(|&it| it.is_ascii_alphabetic() || it == b'_'),
        [name, hash, size, count, ..] => {
            // Addresses may be all decimal digits too, but none is this small.
            let is_size = lines::decimal(size).is_some_and(|size| size < 1000);
            !is_number(name)
                && !name.starts_with(b"[")
                && is_number(hash)
                && is_size
                && is_number(count)
        }
        _ => false,
    }
}
