//! Mistakes in a spec. Building knows only the path of keys to one; its line is found afterwards,
//! so that a correct spec pays nothing for positions.

use std::borrow::Cow;
use std::fmt::{self, Write};

use super::{Format, locate};
use crate::util::escape::{Escaped, Quoted};

/// A mistake in a spec. It is shown as `line:column: key: message`, ready for a file name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct SpecError {
    line: usize,
    column: usize,
    key: String,
    message: String,
}

impl SpecError {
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

#[derive(Clone, Debug)]
pub(super) enum Step {
    Key(Cow<'static, str>),
    Index(usize),
}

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

/// A mistake whose path grows outwards as it is passed up.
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

    pub(super) fn under(mut self, key: &'static str) -> Self {
        self.path.insert(0, Step::Key(key.into()));
        self
    }

    /// Puts it under element `index` of the list `key`.
    pub(super) fn in_list(mut self, key: &'static str, index: usize) -> Self {
        self.path.insert(0, Step::Index(index));
        self.under(key)
    }

    pub(super) fn locate(self, text: &str, format: Format) -> SpecError {
        SpecError::at(text, locate::offset(text, format, &self.path), &self.path, self.message)
    }
}

/// The message for a word that is not among `known`, with the nearest that is.
pub(super) fn unknown<'k>(what: &str, word: &str, known: impl Iterator<Item = &'k str>) -> String {
    const LONGEST_COMPARED: usize = 200;
    let known: Vec<_> = known.collect();
    let plain = |word: &str| word.to_lowercase().replace('_', "-");
    let typed = plain(&word[..word.floor_char_boundary(LONGEST_COMPARED)]);
    let likeness = |candidate: &str| {
        let candidate = plain(&candidate[..candidate.floor_char_boundary(LONGEST_COMPARED)]);
        let edits = strsim::normalized_damerau_levenshtein(&typed, &candidate);
        // `PC32` is far from its full name in edits, but means it.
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
