//! Reads TOML and JSON into serde types, without holding a whole spec.
//!
//! A spec can be hundreds of megabytes long, but only its lists make it so. A list can therefore
//! stay in the text, as a [`Source`], until its elements are wanted one at a time. Take this spec:
//!
//! ```json
//! {"target": "arm", "item": [{"kind": "data", "name": "a", "size": 1}, {"kind": 7}]}
//! ```
//!
//! [`Source::node`] gives a table of two keys: the string `arm`, and the unread list `[{"kind"...]`.
//! [`Source::each`] on that list hands over the first item, and then fails with a fault whose path
//! is `[1].kind`. Nodes know where they start, so following that path later finds line and column.

mod json;
mod node;
mod toml;
mod toml_events;

use serde::Deserialize;

use super::Format;
use super::fault::Fault;
pub(crate) use node::{Keyed, LIST, Node, Value};

/// How many tables and lists may enclose a value. No spec needs ten.
const DEEPEST: usize = 32;

/// A part of a spec's text that has not been read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source<'a> {
    pub syntax: Syntax,
    pub text: &'a str,
}

/// What the text of a [`Source`] starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(variant_identifier)]
pub(crate) enum Syntax {
    Json,
    /// A whole TOML file.
    TomlDocument,
    /// A value such as may follow `=`.
    TomlInline,
    /// A heading such as `[[item]]`.
    TomlHeadings,
}

impl<'a> Source<'a> {
    pub fn document(text: &'a str, format: Format) -> Self {
        let syntax = if format == Format::Json { Syntax::Json } else { Syntax::TomlDocument };
        Self { syntax, text }
    }

    /// Reads a document, or one of the [`elements`](Self::elements) of a list.
    pub fn node(self) -> Result<Node<'a>, Fault> {
        match self.syntax {
            Syntax::Json => json::node(self.text),
            Syntax::TomlDocument => toml::document(self.text),
            Syntax::TomlInline => toml::inline_value(self.text),
            Syntax::TomlHeadings => toml::first_with_heading(self.text),
        }
    }

    /// Hands over each element of a list. A fault gets the element's index.
    pub fn each<T: Deserialize<'a>>(
        self,
        take: &mut dyn FnMut(usize, T) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut positions = 0..;
        let mut take = |element: Result<Keyed<T>, Fault>| {
            let position = positions.next().unwrap_or(0);
            element.and_then(|it| take(position, it.0)).map_err(|fault| fault.at_index(position))
        };
        match self.syntax {
            Syntax::Json => json::each(self.text, take),
            _ => self.each_node(&mut |node| take(Keyed::deserialize(node))),
        }
    }

    /// Hands over each element of a list, whatever its type.
    pub fn each_node(self, take: &mut Take<'_, 'a>) -> Result<(), Fault> {
        match self.syntax {
            Syntax::Json => json::each_text(self.text, |text| take(json::node(text)?)),
            Syntax::TomlHeadings => toml::each_with_heading(self.text, take),
            Syntax::TomlInline | Syntax::TomlDocument => toml::each_inline(self.text, take),
        }
    }

    /// Where each element of a list starts, so that it can be read by itself.
    pub fn elements(self) -> Result<Vec<Self>, Fault> {
        let mut elements = Vec::new();
        let mut push = |text| {
            elements.push(Self { text, ..self });
            Ok(())
        };
        match self.syntax {
            Syntax::Json => json::each_text(self.text, push)?,
            _ => self.each_node(&mut |node| push(node.text))?,
        }
        Ok(elements)
    }
}

type Take<'t, 'a> = dyn FnMut(Node<'a>) -> Result<(), Fault> + 't;

/// How many more keys a table may have, with those of the tables in it. The limit keeps a node
/// small, and each search in it short.
struct KeyBudget(usize);

impl KeyBudget {
    /// A spec has too few different keys to come near this.
    const MOST: usize = 512;

    fn new() -> Self {
        Self(Self::MOST)
    }

    /// Counts the key that `at` starts with.
    fn spend(&mut self, format: Format, at: &str) -> Result<(), Fault> {
        self.0 = self.0.checked_sub(1).ok_or_else(|| Self::exceeded(format, at))?;
        Ok(())
    }

    fn exceeded(format: Format, at: &str) -> Fault {
        let cause =
            format!("the tables here have over {} keys, and no spec has so many", Self::MOST);
        Fault::in_syntax(format, at, cause)
    }
}

fn too_deep(format: Format, at: &str) -> Fault {
    Fault::in_syntax(format, at, format_args!("values are nested over {DEEPEST} deep"))
}

#[cfg(test)]
mod tests;
