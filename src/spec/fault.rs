//! Reports mistakes in a spec.
//!
//! The model does not remember where its values were in the text, so that a correct spec spends no
//! time on positions. A mistake starts as a [`Fault`], which has a path of keys, and the mark of the
//! nearest list element that encloses it. [`Fault::locate`] reads from that mark along the rest of
//! the path, and makes the public [`SpecError`].

use std::borrow::Cow;
use std::fmt::{self, Write};

use super::Format;
use super::syntax::{Mark, Reader, Source, Value};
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
#[derive(Clone, Debug)]
pub(crate) struct Fault(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    path: Vec<Step>,
    message: String,
    spot: Spot,
    /// A value on the path whose mark is known, with the number of steps that follow it.
    anchor: Option<(Mark, usize)>,
}

/// What the error will point at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Spot {
    /// The key or element that ends the path.
    Key,
    /// In TOML, the value of that key.
    Value,
    /// This offset. The mistake is in the syntax, and belongs to no key.
    Offset(usize),
}

impl Fault {
    #[cold]
    fn pointing_at(spot: Spot, message: String) -> Self {
        Self(Box::new(Details { path: Vec::new(), message, spot, anchor: None }))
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

    pub(super) fn in_syntax(format: Format, offset: usize, cause: impl fmt::Display) -> Self {
        let format = if format == Format::Json { "JSON" } else { "TOML" };
        Self::pointing_at(Spot::Offset(offset), format!("invalid {format}: {cause}"))
    }

    pub(super) fn message(&self) -> &str {
        &self.0.message
    }

    pub(super) fn is_in_syntax(&self) -> bool {
        matches!(self.0.spot, Spot::Offset(_))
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

    /// Notes that the path so far starts from the value at `mark`, unless a nearer one is known.
    pub(super) fn anchored_at(mut self, mark: Option<Mark>) -> Self {
        self.0.anchor = self.0.anchor.or(mark.map(|mark| (mark, self.0.path.len())));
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

    pub(super) fn locate(self, source: Source) -> SpecError {
        let Details { path, message, spot, anchor } = *self.0;
        if let Spot::Offset(offset) = spot {
            return SpecError::at(source.text, offset, &[], message);
        }
        let (mark, steps) = anchor.unwrap_or((Mark::ROOT, path.len()));
        let to_value = spot == Spot::Value && source.format == Format::Toml;
        let mut found = mark.offset;
        // If the text has only the start of the path, the last step that it does have is used.
        _ = follow(&mut source.reader(mark), &path[path.len() - steps..], to_value, &mut found);
        SpecError::at(source.text, found, &path, message)
    }
}

/// Follows `path` from the value that is due, and sets `found` to the offset of each step. Returns
/// whether it reached the end.
fn follow(
    reader: &mut Reader,
    path: &[Step],
    to_value: bool,
    found: &mut usize,
) -> Result<bool, Fault> {
    let value = reader.value()?;
    let Some((step, rest)) = path.split_first() else {
        *found = if to_value { reader.mark().offset } else { *found };
        return Ok(true);
    };
    let mut position = 0;
    loop {
        let is_next = match (&value, step) {
            (Value::Table, Step::Key(wanted)) => reader.key()?.map(|key| key == *wanted),
            (Value::List, &Step::Index(wanted)) => {
                reader.has_element()?.then_some(position == wanted)
            }
            _ => return reader.skip(&value).map(|()| false),
        };
        position += 1;
        match is_next {
            None => return Ok(false),
            Some(false) => reader.value().and_then(|other| reader.skip(&other))?,
            Some(true) if matches!(step, Step::Index(_)) => {
                let element = reader.value().map(|_| reader.mark())?;
                *found = element.offset;
                return follow(&mut reader.source().reader(element), rest, to_value, found)
                    .map(|_| true);
            }
            // A dotted key comes once for each of its fields, so a miss is not the end.
            Some(true) => {
                *found = reader.key_offset();
                if follow(reader, rest, to_value, found)? {
                    return Ok(true);
                }
            }
        }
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
