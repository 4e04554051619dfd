//! The public error, which gives a fault its line and column.

use std::fmt::{self, Write};

use super::Format;
use super::fault::{Details, Fault, Spot, Step};
use super::syntax::{Node, Source};
use crate::util::escape::Escaped;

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

    /// Finds where in `text` the path of `fault` leads.
    pub(super) fn locate(fault: Fault, text: &str, format: Format) -> Self {
        let Details { path, message, spot, .. } = *fault.0;
        let offset = |address: usize| address - text.as_ptr().addr();
        if let Spot::Address(address) = spot {
            return Self::at(text, offset(address), &[], message);
        }
        let to_value = spot == Spot::Value && format == Format::Toml;
        let root = Source::document(text, format).node().ok();
        let found = root.and_then(|root| follow(&root, &path, to_value)).unwrap_or(text);
        Self::at(text, offset(found.as_ptr().addr()), &path, message)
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
