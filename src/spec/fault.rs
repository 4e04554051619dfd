//! Reports mistakes in a spec.
//!
//! The model does not remember where its values were in the text, so that a correct spec spends no
//! time on positions. A mistake starts as a [`Fault`], which has a path of keys. [`Fault::locate`]
//! reads the text again along that path, and makes the public [`SpecError`].

use std::borrow::Cow;
use std::fmt::{self, Write};

use serde::de::{self, Expected, Unexpected};

use super::Format;
use super::syntax::{Node, Source};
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
        let (line, column) = (
            memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1,
            before[line_start..].chars().count() + 1,
        );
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

impl Step {
    fn key(&self) -> Option<&str> {
        match self {
            Self::Key(key) => Some(key),
            Self::Index(_) => None,
        }
    }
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
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub(crate) struct Fault(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    path: Vec<Step>,
    message: String,
    spot: Spot,
}

/// What the error will point at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Spot {
    /// The key or element that ends the path.
    Key,
    /// In TOML, the value of that key.
    Value,
    /// The byte of the text that has this address. The mistake is in the syntax, and belongs to no
    /// key.
    Address(usize),
}

impl Fault {
    #[cold]
    fn pointing_at(spot: Spot, message: String) -> Self {
        Self(Box::new(Details { path: Vec::new(), message, spot }))
    }

    pub(super) fn new(message: impl ToString) -> Self {
        Self::pointing_at(Spot::Key, message.to_string())
    }

    pub(super) fn at(key: &'static str, message: impl ToString) -> Self {
        Self::new(message).under(key)
    }

    pub(super) fn missing(key: &str) -> Self {
        Self::new(format!("missing key `{key}`"))
    }

    /// A value that is wrong in itself, whatever the rest of the spec says.
    pub(super) fn in_value(message: String) -> Self {
        Self::pointing_at(Spot::Value, message)
    }

    /// A mistake at the start of `at`, which must be a slice of the spec's text.
    pub(super) fn in_syntax(format: Format, at: &str, cause: impl fmt::Display) -> Self {
        let format = if format == Format::Json { "JSON" } else { "TOML" };
        Self::pointing_at(Spot::Address(at.as_ptr().addr()), format!("invalid {format}: {cause}"))
    }

    pub(super) fn message(&self) -> &str {
        &self.0.message
    }

    /// Puts `key` in front of the path.
    #[cold]
    pub(super) fn under(mut self, key: impl Into<Cow<'static, str>>) -> Self {
        self.0.path.insert(0, Step::Key(key.into()));
        self
    }

    /// Puts `[index]` in front of the path.
    #[cold]
    pub(super) fn at_index(mut self, index: usize) -> Self {
        self.0.path.insert(0, Step::Index(index));
        self
    }

    /// Puts `key[index]` in front of the path.
    pub(super) fn in_list(self, key: &'static str, index: usize) -> Self {
        self.at_index(index).under(key)
    }

    /// The key that the path starts with.
    pub(super) fn first_key(&self) -> Option<&str> {
        self.0.path.first()?.key()
    }

    /// The key that the path ends with.
    pub(super) fn last_key(&self) -> Option<&str> {
        self.0.path.last()?.key()
    }

    pub(super) fn locate(self, text: &str, format: Format) -> SpecError {
        let Details { path, message, spot } = *self.0;
        let offset = |address: usize| address - text.as_ptr().addr();
        if let Spot::Address(address) = spot {
            return SpecError::at(text, offset(address), &[], message);
        }
        let to_value = spot == Spot::Value && format == Format::Toml;
        let root = Source::document(text, format).node().ok();
        let found = root.and_then(|root| follow(&root, &path, to_value)).unwrap_or(text);
        SpecError::at(text, offset(found.as_ptr().addr()), &path, message)
    }
}

/// The text at the end of `path`. If the spec has only the start of the path, the last step that it
/// does have is used.
fn follow<'a>(node: &Node<'a>, path: &[Step], to_value: bool) -> Option<&'a str> {
    match path.split_first() {
        None => to_value.then_some(node.text),
        Some((Step::Key(key), rest)) => {
            node.entry(key).map(|entry| follow(&entry.node, rest, to_value).unwrap_or(entry.text))
        }
        Some((&Step::Index(index), rest)) => {
            node.element(index).map(|it| follow(&it, rest, to_value).unwrap_or(it.text))
        }
    }
}

/// Puts serde's complaints in the words of the manual.
impl de::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::in_value(message.to_string())
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Bool(_) => Unexpected::Other("boolean"),
            Unexpected::Signed(_) => Unexpected::Other("integer"),
            Unexpected::Str(_) => Unexpected::Other("string"),
            Unexpected::Seq => Unexpected::Other("list"),
            Unexpected::Map => Unexpected::Other("table"),
            other => other,
        };
        Self::in_value(format!("invalid type: {found}, expected {expected}"))
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        Self::in_value(unknown("value", word, known.iter().copied()))
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self::new(unknown("key", key, known.iter().copied()))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::missing(key)
    }

    /// JSON's syntax allows a repeated key, but a spec does not.
    fn duplicate_field(key: &'static str) -> Self {
        Self::new(format!("duplicate key `{key}`"))
    }
}

/// The message for a word that is not among `known`. It suggests the most similar known word, or if
/// none is close, lists them all provided that there are not too many.
pub(super) fn unknown<'k>(what: &str, word: &str, known: impl Iterator<Item = &'k str>) -> String {
    const LONGEST_COMPARED: usize = 200;
    /// Comparing names is slow, so of a great many only the first are considered.
    const MOST_BYTES: usize = 1 << 18;
    let mut bytes = 0;
    let is_affordable = |candidate: &&str| {
        bytes += candidate.len().clamp(1, LONGEST_COMPARED);
        bytes <= MOST_BYTES
    };
    let known: Vec<_> = known.take_while(is_affordable).collect();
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
