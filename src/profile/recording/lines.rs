//! Reads a text recording one line at a time, so that its size does not matter.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Read};

use super::error::{RecordingError, RecordingErrorKind};
use crate::util::excerpt::Excerpt;
use crate::util::limits;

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
            limits::RECORDING_LINE => Err(RecordingError::new(
                RecordingErrorKind::LimitExceeded,
                format_args!("a line must be under {} bytes", limits::RECORDING_LINE),
            )),
            // A file may end its lines with carriage returns alone.
            _ => bstr::ByteSlice::split_str(line.trim_ascii_end(), "\r").try_for_each(&mut visit),
        };
        outcome.map_err(|error| error.at(format_args!("line {number}")))?;
    }
    Ok(())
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
/// Most of the time for a file of branch stacks is spent here.
#[inline]
pub(super) fn leading_hex(text: &[u8]) -> Option<(u64, &[u8])> {
    const NOT_A_DIGIT: u8 = 16;
    const DIGITS: [u8; 256] = {
        let (mut digits, mut byte) = ([NOT_A_DIGIT; 256], 0);
        while byte < 256 {
            if let Some(digit) = (byte as u8 as char).to_digit(16) {
                digits[byte] = digit as u8;
            }
            byte += 1;
        }
        digits
    };
    let digits = text.iter().take(16).map(|&byte| DIGITS[usize::from(byte)]);
    let digits = digits.take_while(|&digit| digit != NOT_A_DIGIT);
    let (value, length) =
        digits.fold((0, 0), |(value, length), digit| (value << 4 | u64::from(digit), length + 1));
    (length > 0).then(|| (value, &text[length..]))
}
