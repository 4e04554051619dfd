//! Decodes bytes that are given as words of hex digits, with white space and comments between.

use super::fault::{Fault, unknown};
use crate::format::target::instructions::Instruction;
use crate::util::escape::Quoted;
use crate::util::limits;
use crate::write::Cause;

/// The instructions that a string can name instead of holding hex.
const INSTRUCTIONS: [(&str, Instruction); 3] =
    [("nop", Instruction::Nop), ("ret", Instruction::Return), ("trap", Instruction::Trap)];

/// The instruction that `text` names, if it is just such a name.
pub(super) fn instruction(text: &str) -> Option<Instruction> {
    INSTRUCTIONS.iter().find(|known| known.0 == text.trim()).map(|known| known.1)
}

pub(super) fn too_long() -> Cause {
    Cause::LimitExceeded { limit: limits::CONTENTS, unit: "bytes of contents" }
}

/// The number of bytes in `text`, if it is valid.
fn count(text: &str) -> usize {
    words(text).map(|word| word.trim_start_matches("0x").len() / 2).sum()
}

/// Appends the bytes of `text` to `out`.
pub(super) fn decode(text: &str, out: &mut Vec<u8>) -> Result<(), Fault> {
    // The fast path is for one unbroken string of digits, which is how `lift` writes JSON.
    const LONGEST_TRIED: usize = 1 << 16;
    if text.len() < LONGEST_TRIED && !text.starts_with("0x") && append(text, out) {
        return Ok(());
    }
    let fits = |count: usize| (out.len() + count) as u64 <= limits::CONTENTS;
    if !fits(text.len() / 2) && !fits(count(text)) {
        return Err(Fault::new(too_long()));
    }
    for word in words(text) {
        let digits = word.strip_prefix("0x").unwrap_or(word);
        // `0x1234` looks like a number, whose byte order would be unclear, so `0x` is allowed
        // only before a single byte.
        if (digits.len() < word.len() && digits.len() != 2)
            || digits == "0x"
            || !append(digits, out)
        {
            return Err(Fault::in_value(explain(word, digits)));
        }
    }
    Ok(())
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('#').next().unwrap_or(line).split_whitespace())
}

/// Returns false, and appends nothing, unless `digits` is whole bytes of hex.
fn append(digits: &str, out: &mut Vec<u8>) -> bool {
    let start = out.len();
    out.resize(start + digits.len() / 2, 0);
    let is_hex = const_hex::decode_to_slice(digits, &mut out[start..]).is_ok();
    if !is_hex {
        out.truncate(start);
    }
    is_hex
}

#[cold]
fn explain(word: &str, digits: &str) -> String {
    let end = word.floor_char_boundary(40);
    let shown = format!("{}{}", Quoted(&word[..end]), if end < word.len() { "..." } else { "" });
    if digits.len() < word.len() && digits.len() != 2 {
        format!("{shown} must be one byte, or have no 0x")
    } else if digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        format!("{shown} has an odd number of hex digits")
    } else if instruction(word).is_some() {
        format!("{shown} must be a string by itself, as in [\"90\", \"{word}\"]")
    } else if ["call", "jump", "return"].contains(&word) {
        format!("{shown} is not hex; it is a piece of its own, as in [{{ {word} = ... }}]")
    } else if end == word.len() && word.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        let known = INSTRUCTIONS.iter().map(|known| known.0);
        unknown("instruction or hex", word, known)
    } else {
        format!("{shown} is not hex")
    }
}
