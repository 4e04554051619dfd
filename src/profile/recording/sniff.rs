//! Tells the kinds of recording apart by their first bytes.

use std::io::{Cursor, Read};

use bstr::ByteSlice;
use encoding_rs_io::DecodeReaderBytesBuilder;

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

/// Turns UTF-16 into UTF-8, and drops a byte-order mark. Other bytes pass as they are.
pub(super) fn as_text(reader: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader)
}

/// `perf script` prints whichever fields it is asked for, so it is what remains.
pub(super) fn text_format(start: &[u8]) -> Result<TextFormat, RecordingError> {
    let lines = start.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii);
    let significant = lines.clone().filter(|line| !line.is_empty() && !line.starts_with(b"#"));
    let is_callgrind = |line: &[u8]| line == b"# callgrind format" || line.starts_with(b"events:");
    if raw::recognize(start).is_some() || is_text_profile(significant.clone()) {
        Err(RecordingError::new(
            RecordingErrorKind::Profile,
            "it is a profile already, not a recording",
        ))
    } else if start.contains(&0) {
        Err(unrecognized(match start {
            _ if is_elf(start) => "it is an ELF file",
            [0x1f, 0x8b, ..] | [0xfd, b'7', b'z', ..] | [0x28, 0xb5, 0x2f, ..] => {
                "it is compressed"
            }
            _ => "it is some other binary file",
        }))
    } else if lines.clone().any(is_callgrind) {
        Ok(TextFormat::Callgrind)
    } else if significant.take(8).any(unsymbolized::is_entry) {
        Ok(TextFormat::Unsymbolized)
    } else {
        Ok(TextFormat::PerfScript)
    }
}

/// A sample profile starts with `name:total:head`. One of counters starts with a flag, or with a
/// name and then numbers.
fn is_text_profile<'a>(mut lines: impl Iterator<Item = &'a [u8]>) -> bool {
    let Some(first) = lines.next() else { return false };
    let is_number = |text: &[u8]| lines::decimal(text).is_some();
    let is_heading = first.rsplit_str(":").take_while(|part| is_number(part)).count() >= 2;
    let is_name =
        lines::words(first).count() == 1 && lines::hex(first).is_none() && !first.starts_with(b"[");
    let mut next = lines.take(3).peekable();
    let has_indices =
        next.peek().is_some_and(|line| line.contains_str(": ") && !line.contains_str("PERF_"));
    first.starts_with(b":")
        || (is_heading && has_indices)
        || (is_name && next.filter(|line| is_number(line)).count() == 3)
}

pub(super) fn unrecognized(why: &str) -> RecordingError {
    let kinds = "a callgrind file, perf.data, the output of `perf script`, or llvm-profgen's unsymbolized counts";
    RecordingError::new(
        RecordingErrorKind::Unrecognized,
        format_args!("not a recording: {why}; expected {kinds}"),
    )
}
