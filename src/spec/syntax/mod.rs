//! Reads TOML and JSON as one stream of values, keys and list elements.
//!
//! A spec can be hundreds of megabytes long, so no tree is built of it. The caller pulls one value
//! at a time from a [`Reader`]. It can also keep the [`Mark`] of a table or list, and later start a
//! new reader there. That is how a long list is read without being held, and how the place of a
//! mistake is found without reading the whole text again.

mod json;
mod toml;
mod toml_definitions;
mod toml_events;

use std::borrow::Cow;
use std::thread;

use super::Format;
use super::fault::Fault;
use json::JsonReader;
use toml::TomlReader;

/// How many tables and lists may enclose a value. No spec needs ten.
const DEEPEST: usize = 64;

/// The text of a spec.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source<'a> {
    pub text: &'a str,
    pub format: Format,
    /// Whether a second thread may parse the items.
    pub reads_ahead: bool,
}

/// Where a value starts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark {
    /// In bytes, from the start of the text.
    pub offset: usize,
    opening: Opening,
}

/// What starts the value at a [`Mark`]. A depth counts the keys of a TOML heading that lead to the
/// value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Opening {
    /// Nothing: it is the whole spec.
    Root,
    /// Its own first character.
    Inline,
    /// The first of the headings that make it up.
    Headings { depth: u8 },
    /// The heading of one element of a list, such as `[[item]]`.
    Element { depth: u8 },
}

impl Mark {
    pub const ROOT: Self = Self { offset: 0, opening: Opening::Root };

    /// Whether the value is written with TOML's headings, which no plain key can follow.
    pub fn is_heading(self) -> bool {
        !matches!(self.opening, Opening::Root | Opening::Inline)
    }
}

/// A scalar, or the start of a list or table whose contents the caller must read or skip.
pub(crate) enum Value<'a> {
    /// JSON's `null`, which stands for an absent key.
    Null,
    Bool(bool),
    Integer(i128),
    /// It borrows from the spec unless it has escapes.
    Text(Cow<'a, str>),
    /// A scalar that no key takes, described for a message.
    Other(String),
    List,
    Table,
}

impl Value<'_> {
    /// The fault of finding this value where `expected` belongs.
    #[cold]
    pub fn instead_of(&self, expected: &str) -> Fault {
        let found = match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Integer(_) => "integer",
            Self::Text(_) => "string",
            Self::Other(what) => what,
            Self::List => "list",
            Self::Table => "table",
        };
        Fault::in_value(format!("invalid type: {found}, expected {expected}"))
    }
}

pub(crate) struct Reader<'a> {
    source: Source<'a>,
    syntax: Syntax<'a>,
}

enum Syntax<'a> {
    Json(JsonReader<'a>),
    Toml(Box<TomlReader<'a>>),
}

/// Evaluates `$body` with `$inner` bound to the reader of whichever format is being read.
macro_rules! either {
    ($reader:expr, $inner:ident => $body:expr) => {
        match $reader {
            Syntax::Json($inner) => $body,
            Syntax::Toml($inner) => $body,
        }
    };
}

impl<'a> Source<'a> {
    /// A reader whose first value is the one at `mark`.
    pub fn reader(self, mark: Mark) -> Reader<'a> {
        let syntax = match self.format {
            Format::Json => Syntax::Json(JsonReader::new(self.text, mark)),
            Format::Toml => Syntax::Toml(Box::new(TomlReader::new(self.text, mark))),
        };
        Reader { source: self, syntax }
    }

    /// Gives `read` such a reader. If the text is TOML, a second thread finds its events.
    pub fn with_events_ahead<R>(self, mark: Mark, read: impl FnOnce(Reader<'a>) -> R) -> R {
        thread::scope(|scope| {
            let mut reader = self.reader(mark);
            if let Syntax::Toml(toml) = &mut reader.syntax {
                toml.events.parse_ahead(scope);
            }
            read(reader)
        })
    }
}

impl<'a> Reader<'a> {
    pub fn source(&self) -> Source<'a> {
        self.source
    }

    /// The value that is due: the first one, or that of the latest key or element.
    #[inline(always)]
    pub fn value(&mut self) -> Result<Value<'a>, Fault> {
        either!(&mut self.syntax, inner => inner.value())
    }

    /// The next key of the open table, or `None` at its end.
    #[inline(always)]
    pub fn key(&mut self) -> Result<Option<Cow<'a, str>>, Fault> {
        either!(&mut self.syntax, inner => inner.key())
    }

    /// Whether the open list has another element.
    #[inline(always)]
    pub fn has_element(&mut self) -> Result<bool, Fault> {
        either!(&mut self.syntax, inner => inner.has_element())
    }

    /// Where the latest value starts.
    #[inline]
    pub fn mark(&self) -> Mark {
        either!(&self.syntax, inner => inner.mark)
    }

    /// Where the latest key starts.
    pub fn key_offset(&self) -> usize {
        either!(&self.syntax, inner => inner.key_offset())
    }

    /// Refuses any text after the whole spec has been read.
    pub fn finish(&mut self) -> Result<(), Fault> {
        match &mut self.syntax {
            Syntax::Json(json) => json.finish(),
            Syntax::Toml(_) => Ok(()),
        }
    }

    /// Whether the value that this reader started at, and has now read, is certainly the last one
    /// of the whole spec.
    pub fn has_read_last_value(&self) -> bool {
        either!(&self.syntax, inner => inner.has_read_last_value())
    }

    /// Reads past the contents of `value`, if it is a list or a table.
    pub fn skip(&mut self, value: &Value) -> Result<(), Fault> {
        if let (Value::List | Value::Table, Syntax::Toml(toml)) = (value, &mut self.syntax)
            && toml.is_in_sections()
        {
            return toml.skip_sections();
        }
        self.skip_within(value, DEEPEST)
    }

    fn skip_within(&mut self, value: &Value, depth: usize) -> Result<(), Fault> {
        while match value {
            Value::List => self.has_element()?,
            Value::Table => self.key()?.is_some(),
            _ => false,
        } {
            let inner = self.value()?;
            let too_deep = || too_deep(self.source().format, self.mark().offset);
            let depth = depth.checked_sub(1).ok_or_else(too_deep)?;
            self.skip_within(&inner, depth)?;
        }
        Ok(())
    }
}

/// Whether `text` has a character that cannot stand for itself in a string of either format.
#[inline]
pub(crate) fn needs_escapes(text: &str) -> bool {
    // Looking at every byte, with no early exit, lets the compiler use vector instructions.
    let is_special = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\') | (byte == 0x7f);
    let any_in =
        |block: &[u8]| block.iter().fold(0, |any, &byte| any | u8::from(is_special(byte))) != 0;
    match text.as_bytes().last_chunk::<16>() {
        Some(last) => {
            any_in(last) || text.as_bytes().as_chunks::<16>().0.iter().any(|it| any_in(it))
        }
        None => any_in(text.as_bytes()),
    }
}

fn too_deep(format: Format, offset: usize) -> Fault {
    Fault::in_syntax(format, offset, format_args!("values are nested over {DEEPEST} deep"))
}

#[cfg(test)]
mod tests;
