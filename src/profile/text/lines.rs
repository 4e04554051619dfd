//! What both profile formats are made of: numbered lines, comments and decimal numbers.

use std::borrow::Cow;
use std::fmt::Display;
use std::str::FromStr;

use crate::profile::error::ParseError;
use crate::util::excerpt::Excerpt;
use crate::util::text;

pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, ParseError> {
    let not_text = |before: &str| {
        let cause = "this is not UTF-8 text; write the profile with `llvm-profgen --format=text` \
                     or `llvm-profdata merge --text`";
        ParseError::on_line(1 + before.matches('\n').count(), cause)
    };
    let text = text::decode(bytes).map_err(|before| not_text(&before))?;
    match text.split_once('\0') {
        Some((before, _)) => Err(not_text(before)),
        None if text.contains('\n') => Ok(text),
        // Its lines may end with carriage returns alone.
        None => Ok(text.replace('\r', "\n").into()),
    }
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
    pub fn error(&self, cause: impl Display) -> ParseError {
        ParseError::on_line(self.number, cause)
    }

    /// The error for finding the text `found` in place of `what`.
    pub fn expected(&self, what: &str, found: &str) -> ParseError {
        self.error(format_args!("expected {what}, found {}", Excerpt(found)))
    }

    pub fn number<T: FromStr>(&self, what: &str, text: &str) -> Result<T, ParseError> {
        let bits = 8 * size_of::<T>();
        text.parse().map_err(|_| self.expected(&format!("{what} (unsigned, {bits} bits)"), text))
    }
}
