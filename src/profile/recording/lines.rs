//! Reads a text recording one line at a time, so that its size does not matter.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Read};

use bstr::ByteSlice;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::error::RecordingError;
use crate::util::excerpt::Excerpt;
use crate::util::limits;

/// Turns UTF-16 into UTF-8, and drops a byte-order mark. Other bytes pass as they are.
pub(super) fn as_text(reader: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader)
}

/// Gives `visit` each line without its line break, and puts the line's number on any error.
pub(super) fn for_each(
    text: &mut dyn Read,
    mut visit: impl FnMut(&[u8]) -> Result<(), RecordingError>,
) -> Result<(), RecordingError> {
    let (mut text, mut line) = (BufReader::with_capacity(1 << 16, text), Vec::new());
    for number in 1_u64.. {
        line.clear();
        let mut limited = text.by_ref().take(limits::RECORDING_LINE as u64);
        let outcome = match limited.read_until(b'\n', &mut line).map_err(RecordingError::io)? {
            0 => break,
            limits::RECORDING_LINE => Err(RecordingError::over_limit(format_args!(
                "a line must be under {} bytes",
                limits::RECORDING_LINE
            ))),
            // A file may end its lines with carriage returns alone.
            _ => without_break(&line).split_str("\r").try_for_each(&mut visit),
        };
        outcome.map_err(|error| error.at(format_args!("line {number}")))?;
    }
    Ok(())
}

fn without_break(mut line: &[u8]) -> &[u8] {
    while let [rest @ .., b'\r' | b'\n'] = line {
        line = rest;
    }
    line
}

/// The error for finding the text `found` in place of `what`.
pub(super) fn expected(what: impl Display, found: &[u8]) -> RecordingError {
    RecordingError::malformed(format_args!("expected {what}, found {}", Excerpt(found)))
}

pub(super) fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

pub(super) fn decimal(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok().filter(|digits| !digits.starts_with('+'))?.parse().ok()
}

/// A whole word of hex digits, with or without `0x`.
pub(super) fn hex(word: &[u8]) -> Option<u64> {
    let (value, rest) = leading_hex(word.strip_prefix(b"0x").unwrap_or(word))?;
    rest.is_empty().then_some(value)
}

/// The number that up to 16 hex digits at the start of `text` spell, and the text after them.
pub(super) fn leading_hex(text: &[u8]) -> Option<(u64, &[u8])> {
    let digits = text.iter().take(16).map_while(|&byte| char::from(byte).to_digit(16));
    let (value, length) =
        digits.fold((0, 0), |(value, length), digit| (value << 4 | u64::from(digit), length + 1));
    (length > 0).then(|| (value, &text[length..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hex_digits_end_at_any_other_byte() {
        for (position, byte) in (0..17).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let mut text = *b"fEdCbA9876543210a";
            text[position] = byte;
            let length = text.iter().take(16).take_while(|it| it.is_ascii_hexdigit()).count();
            let value = u64::from_str_radix(str::from_utf8(&text[..length]).unwrap(), 16).ok();
            assert_eq!(leading_hex(&text), value.map(|value| (value, &text[length..])));
            assert_eq!(hex(&text[..length]), value);
        }
    }
}
