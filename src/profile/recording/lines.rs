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
            _ if memchr::memchr(b'\r', &line).is_some() => {
                let mut parts = without_break(&line).split(|&byte| byte == b'\r');
                parts.try_for_each(&mut visit)
            }
            _ => visit(without_break(&line)),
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
///
/// Most of the time for a file of branch stacks is spent here, so it takes eight bytes at once.
#[inline(always)]
pub(super) fn leading_hex(text: &[u8]) -> Option<(u64, &[u8])> {
    let bytes = text.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..text.len()].copy_from_slice(text);
        padded
    });
    let bytes = u128::from_be_bytes(bytes);
    let ((high, first), (low, second)) = (eight_hex((bytes >> 64) as u64), eight_hex(bytes as u64));
    let length = if first == 8 { 8 + second } else { first };
    (length > 0).then(|| ((high << 32 | low) >> (64 - 4 * length), &text[length..]))
}

/// The value of eight bytes as hex digits, and how many at the start really are digits.
#[inline(always)]
fn eight_hex(bytes: u64) -> (u64, usize) {
    const EACH: u64 = u64::MAX / 0xff;
    // Sets the top bit of each 7-bit byte that is in the range.
    let within = |bytes: u64, first: u8, last: u8| {
        (bytes + EACH * u64::from(0x80 - first)) & !(bytes + EACH * u64::from(0x7f - last))
    };
    let ascii = bytes & (EACH * 0x7f);
    let is_digit = (within(ascii, b'0', b'9') | within(ascii | (EACH * 0x20), b'a', b'f')) & !bytes;
    let length = (!is_digit & (EACH * 0x80)).leading_zeros() / 8;

    // A letter has bit 6 set, and is worth 9 more than its low four bits. Then close up the gaps.
    let value = ((bytes & (EACH * 0xf)) + (bytes >> 6 & EACH) * 9) & (EACH * 0xf);
    let value = (value | value >> 4) & 0x00ff_00ff_00ff_00ff;
    let value = (value | value >> 8) & 0x0000_ffff_0000_ffff;
    ((value | value >> 16) & 0xffff_ffff, length as usize)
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
