//! What both profile formats are made of: numbered lines, comments and decimal numbers.

use std::str::FromStr;

use crate::util::escape::Quoted;

/// Text that is not a profile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct ParseError {
    line: usize,
    cause: String,
}

impl ParseError {
    /// The line at fault, counted from 1.
    pub fn line(&self) -> usize {
        self.line
    }
}

pub(super) fn decode(bytes: &[u8]) -> Result<&str, ParseError> {
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let text = valid.split('\0').next().unwrap_or_default();
    if text.len() < bytes.len() {
        let cause = "this is not UTF-8 text; write the profile with `llvm-profgen --format=text` \
                     or `llvm-profdata merge --text`";
        return Err(ParseError { line: 1 + text.matches('\n').count(), cause: cause.to_owned() });
    }
    Ok(text.trim_start_matches('\u{feff}'))
}

/// A line that is neither blank nor a comment.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    number: usize,
    pub indent: usize,
    /// Without the space around it.
    pub text: &'a str,
}

pub(super) fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let lines = text.lines().zip(1..).map(|(line, number)| {
        let indent = line.len() - line.trim_ascii_start().len();
        Line { number, indent, text: line.trim_ascii() }
    });
    lines.filter(|line| !line.text.is_empty() && !line.text.starts_with('#'))
}

pub(super) fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

impl Line<'_> {
    pub fn error(&self, cause: impl Into<String>) -> ParseError {
        ParseError { line: self.number, cause: cause.into() }
    }

    /// The error for finding the text `found` in place of `what`.
    pub fn expected(&self, what: &str, found: &str) -> ParseError {
        const LONGEST_SHOWN: usize = 60;
        let shown = &found[..found.floor_char_boundary(LONGEST_SHOWN)];
        let more = if shown.len() < found.len() { "..." } else { "" };
        self.error(format!("expected {what}, found {}{more}", Quoted(shown)))
    }

    pub fn number<T: FromStr>(&self, what: &str, text: &str) -> Result<T, ParseError> {
        let bits = 8 * size_of::<T>();
        text.parse().map_err(|_| self.expected(&format!("{what} (unsigned, {bits} bits)"), text))
    }
}
