//! A mistake in a spec, known by its path of keys.
//!
//! The model does not remember where its values were in the text, so that a correct spec spends no
//! time on positions. Say that the third probe of the first item has a bad offset. The code that
//! finds this makes a [`Fault`] at `offset`. Its callers put `probes[2]` and then `item[0]` in front.
//! At last `error` follows that path through the text, to a line and column.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, Expected, Unexpected};

use super::Format;
use crate::util::escape::Quoted;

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

/// A mistake that has a path of keys but no line yet. It is displayed as just its message.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub(crate) struct Fault(pub(super) Box<Details>);

#[derive(Clone, Debug)]
pub(super) struct Details {
    pub path: Vec<Step>,
    pub message: String,
    pub spot: Spot,
    is_sealed: bool,
}

/// What the error will point at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Spot {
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
        Self(Box::new(Details { path: Vec::new(), message, spot, is_sealed: false }))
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

    #[cold]
    fn after(mut self, step: Step) -> Self {
        if !self.0.is_sealed {
            self.0.path.insert(0, step);
        }
        self
    }

    /// Puts `key` in front of the path.
    pub(super) fn under(self, key: impl Into<Cow<'static, str>>) -> Self {
        self.after(Step::Key(key.into()))
    }

    /// Puts `[index]` in front of the path.
    pub(super) fn at_index(self, index: usize) -> Self {
        self.after(Step::Index(index))
    }

    /// Puts `key[index]` in front of the path.
    pub(super) fn in_list(self, key: &'static str, index: usize) -> Self {
        self.at_index(index).under(key)
    }

    /// Puts `item[index]` in front of the path, and seals it.
    pub(super) fn in_item(self, index: usize) -> Self {
        self.in_list("item", index).sealed(true)
    }

    /// Calls the key that the path starts with `new`, if it is `old`.
    pub(super) fn renaming(mut self, old: &str, new: &'static str) -> Self {
        if self.first_key() == Some(old) {
            self.0.path[0] = Step::Key(new.into());
        }
        self
    }

    /// Nothing is put in front of a sealed path. So a mistake that comes to light while some other
    /// part of the spec is being read is not blamed on that part.
    pub(super) fn sealed(mut self, is_sealed: bool) -> Self {
        self.0.is_sealed = is_sealed;
        self
    }

    /// The key that the path starts with.
    pub(super) fn first_key(&self) -> Option<&str> {
        self.0.path.first()?.key()
    }

    /// The key that the path ends with.
    pub(super) fn last_key(&self) -> Option<&str> {
        self.0.path.last()?.key()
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
