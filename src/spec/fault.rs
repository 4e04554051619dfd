//! Reports mistakes in a spec.
//!
//! The parsed spec does not remember where its values were in the text, so that a correct spec
//! spends no time on positions. A mistake starts as a [`Fault`], which has only a path of keys.
//! [`Fault::locate`] then finds that path in the text, and makes the public [`SpecError`].

use std::borrow::Cow;
use std::fmt::{self, Write};

use super::{Format, locate};
use crate::util::escape::{Escaped, Quoted};

/// A mistake in a spec. It is displayed as `line:column: key: message`, so that the caller can put
/// a file name and a colon in front.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct SpecError {
    line: usize,
    column: usize,
    key: String,
    message: String,
}

impl SpecError {
    /// An error at the byte `offset` of `text`.
    pub(super) fn at(text: &str, offset: usize, path: &[Step], message: String) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let (line, column) =
            (before.matches('\n').count() + 1, before[line_start..].chars().count() + 1);
        Self { line, column, key: spell(path), message }
    }

    /// The line, from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    /// The column in characters, from 1.
    pub fn column(&self) -> usize {
        self.column
    }

    /// The path to the key, such as `item[0].probes[2].offset`. Empty for a mistake in the syntax.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for SpecError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.key.is_empty() { "" } else { ": " };
        write!(
            f,
            "{}:{}: {}{separator}{}",
            self.line,
            self.column,
            Escaped(&self.key),
            Escaped(&self.message)
        )
    }
}

/// One step of the path to a value: a key of a table, or an index into a list.
#[derive(Clone, Debug)]
pub(super) enum Step {
    Key(Cow<'static, str>),
    Index(usize),
}

/// Formats a path as in `item[0].probes[2].offset`.
fn spell(path: &[Step]) -> String {
    let mut spelled = String::new();
    for step in path {
        let _ = match step {
            Step::Key(key) if spelled.is_empty() => write!(spelled, "{key}"),
            Step::Key(key) => write!(spelled, ".{key}"),
            Step::Index(index) => write!(spelled, "[{index}]"),
        };
    }
    spelled
}

/// A mistake that has a path of keys but no line yet. The code that finds it gives the innermost
/// key, and each caller puts its own part of the path in front.
#[derive(Debug)]
pub(crate) struct Fault {
    path: Vec<Step>,
    pub message: String,
}

impl Fault {
    pub(super) fn new(message: impl ToString) -> Self {
        Self { path: Vec::new(), message: message.to_string() }
    }

    pub(super) fn at(key: &'static str, message: impl ToString) -> Self {
        Self::new(message).under(key)
    }

    /// Puts `key` in front of the path.
    pub(super) fn under(mut self, key: &'static str) -> Self {
        self.path.insert(0, Step::Key(key.into()));
        self
    }

    /// Puts `key[index]` in front of the path.
    pub(super) fn in_list(mut self, key: &'static str, index: usize) -> Self {
        self.path.insert(0, Step::Index(index));
        self.under(key)
    }

    pub(super) fn locate(self, text: &str, format: Format) -> SpecError {
        SpecError::at(text, locate::offset(text, format, &self.path), &self.path, self.message)
    }
}

/// The message for a word that is not among `known`. It suggests the most similar known word, or if
/// none is close, lists them all provided that there are not too many.
pub(super) fn unknown<'k>(what: &str, word: &str, known: impl Iterator<Item = &'k str>) -> String {
    const LONGEST_COMPARED: usize = 200;
    let known: Vec<_> = known.collect();
    let plain = |word: &str| word.to_lowercase().replace('_', "-");
    let typed = plain(&word[..word.floor_char_boundary(LONGEST_COMPARED)]);
    let likeness = |candidate: &str| {
        let candidate = plain(&candidate[..candidate.floor_char_boundary(LONGEST_COMPARED)]);
        let edits = strsim::normalized_damerau_levenshtein(&typed, &candidate);
        // Favour a partial match. `PC32` is many edits from `R_X86_64_PC32`, but clearly means it.
        let is_part =
            typed.len() > 2 && (candidate.contains(&typed) || typed.starts_with(&candidate));
        if is_part { 0.6 + 0.4 * edits } else { edits }
    };
    let scored = known.iter().rev().map(|&candidate| (likeness(candidate), candidate));
    let advice = match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, nearest)) if score >= 0.5 => format!("; did you mean {}?", Quoted(nearest)),
        Some(_) if known.len() <= 40 => format!("; expected one of {}", known.join(", ")),
        _ => String::new(),
    };
    format!("unknown {what} {}{advice}", Quoted(word))
}
