//! Presents TOML's events as the nested tables and lists that they mean.
//!
//! Inline values nest as JSON's do. Headings do not: each starts a *section* of the text, and names
//! the table that the section's keys belong to by its whole path. The sections of one table or list
//! need not be neighbours:
//!
//! ```toml
//! [[item]]
//! [[item.probes]]
//! [[item.relocations]]
//! [[item.probes]]
//! ```
//!
//! Here the reader gives both probes before the relocation. While it reads a value, it skips the
//! sections of other values, and notes the first with the table that it belongs to. That table goes
//! back there for its next key. Most specs have nothing to skip, and are read once. None is read
//! more than a few times, since a table has few keys and the caller stops at an unknown one.

use std::borrow::Cow;

use toml_parser::decoder::{ScalarKind, StringBuilder};

use super::toml_events::{Event, Events, Kind, fault};
use super::{DEEPEST, Mark, Opening, Value, needs_escapes, too_deep};
use crate::spec::Format;
use crate::spec::fault::Fault;

/// A table or list that is being read.
enum Frame<'a> {
    Inline,
    /// The table that the `a` of `a.b = 1` makes. It has the one key.
    Dotted {
        is_read: bool,
    },
    /// A table that is made of sections. The first `depth` keys of the reader's path lead to it.
    Sections {
        depth: usize,
        is_element: bool,
        /// Its keys that headings have given so far.
        done: Vec<Cow<'a, str>>,
        /// The offset of its first section that was skipped.
        skipped: Option<usize>,
    },
    /// A list whose elements have headings. The reader's whole path leads to it.
    Elements,
}

struct Heading {
    offset: usize,
    is_list: bool,
}

pub(crate) struct TomlReader<'a> {
    pub(super) events: Events<'a>,
    frames: Vec<Frame<'a>>,
    /// The keys that lead to the innermost frame that is made of sections.
    path: Vec<Cow<'a, str>>,
    /// The heading that has been read, if its section has not been entered, and its keys.
    heading: Option<Heading>,
    heading_keys: Vec<Cow<'a, str>>,
    /// How the value that is due starts.
    due: Opening,
    /// Whether the latest key has a dot after it.
    is_dotted: bool,
    pub(super) mark: Mark,
    key_offset: usize,
    /// Whether there may be a value after the one that the reader started at.
    may_have_more: bool,
}

impl<'a> TomlReader<'a> {
    pub fn new(text: &'a str, mark: Mark) -> Self {
        let is_inline = mark.opening == Opening::Inline;
        Self {
            events: Events::new(text, mark.offset, is_inline),
            frames: Vec::new(),
            path: Vec::new(),
            heading: None,
            heading_keys: Vec::new(),
            due: mark.opening,
            is_dotted: false,
            mark,
            key_offset: 0,
            may_have_more: is_inline,
        }
    }

    pub fn key_offset(&self) -> usize {
        self.key_offset
    }

    pub fn has_read_last_value(&self) -> bool {
        !self.may_have_more && self.heading.is_none()
    }

    pub fn value(&mut self) -> Result<Value<'a>, Fault> {
        if self.due != Opening::Inline {
            return self.value_of_sections();
        }
        let event = self.events.peek()?;
        self.mark = Mark { offset: event.span.start(), opening: Opening::Inline };
        if std::mem::take(&mut self.is_dotted) {
            self.frames.push(Frame::Dotted { is_read: false });
            return Ok(Value::Table);
        }
        self.events.advance();
        match event.kind {
            Kind::Scalar => self.scalar(event),
            Kind::List | Kind::Table => {
                self.frames.push(Frame::Inline);
                Ok(if event.kind == Kind::List { Value::List } else { Value::Table })
            }
            _ => Err(Fault::in_syntax(Format::Toml, event.span.start(), "expected a value")),
        }
    }

    fn value_of_sections(&mut self) -> Result<Value<'a>, Fault> {
        let opening = std::mem::replace(&mut self.due, Opening::Inline);
        let (mut depth, mut is_element) = (0, false);
        if let Opening::Headings { depth: keys } | Opening::Element { depth: keys } = opening {
            depth = usize::from(keys);
            if self.frames.is_empty() {
                self.read_heading()?;
                self.path.extend(self.heading_keys.iter().take(depth).cloned());
            }
            let Some(Heading { offset, is_list }) = self.heading else { return Ok(Value::Null) };
            self.mark = Mark { offset, opening };
            is_element = matches!(opening, Opening::Element { .. });
            if is_element {
                self.heading = None;
            } else if is_list && self.heading_keys.len() == depth {
                self.frames.push(Frame::Elements);
                return Ok(Value::List);
            }
        }
        self.frames.push(Frame::Sections { depth, is_element, done: Vec::new(), skipped: None });
        Ok(Value::Table)
    }

    pub fn key(&mut self) -> Result<Option<Cow<'a, str>>, Fault> {
        let has_key = match self.frames.last_mut() {
            Some(Frame::Sections { .. }) => return self.key_of_sections(false),
            Some(Frame::Dotted { is_read }) => !std::mem::replace(is_read, true),
            _ => !self.take(Kind::Close)?,
        };
        if !has_key {
            self.frames.pop();
            return Ok(None);
        }
        self.written_key().map(Some)
    }

    /// Reads a key that stands before `=` or a dot.
    #[inline]
    fn written_key(&mut self) -> Result<Cow<'a, str>, Fault> {
        let event = self.events.peek()?;
        self.events.advance();
        self.key_offset = event.span.start();
        self.is_dotted = self.take(Kind::Dot)?;
        // Every key has been checked by now, so a bare one need not be looked at again.
        match self.events.raw(event).as_str() {
            quoted if quoted.starts_with(['"', '\'']) => self.events.key(event),
            bare => Ok(bare.into()),
        }
    }

    /// Whether the innermost table or list is made of sections.
    pub fn is_in_sections(&self) -> bool {
        matches!(self.frames.last(), Some(Frame::Sections { .. } | Frame::Elements))
    }

    /// Reads past the rest of that table or list. Its sections are passed in the order of the text.
    /// To take its keys one by one would mean going back for each, however many there are.
    pub fn skip_sections(&mut self) -> Result<(), Fault> {
        if let Some(Frame::Sections { .. }) = self.frames.last() {
            return self.key_of_sections(true).map(drop);
        }
        while self.has_element()? {
            self.value()?;
            self.key_of_sections(true)?;
        }
        Ok(())
    }

    /// With `skips_all`, no key is given, and so the table ends.
    fn key_of_sections(&mut self, skips_all: bool) -> Result<Option<Cow<'a, str>>, Fault> {
        let Some(Frame::Sections { depth, is_element, skipped, .. }) = self.frames.last_mut()
        else {
            return Ok(None);
        };
        let (depth, is_element) = (*depth, *is_element);
        if let Some(offset) = skipped.take() {
            self.events.rewind(offset);
            self.heading = None;
        }
        loop {
            if self.heading.is_none() {
                match self.events.peek()?.kind {
                    Kind::End => break,
                    Kind::TableHeading | Kind::ListHeading => self.read_heading()?,
                    _ if skips_all => {
                        self.skip_keys()?;
                        continue;
                    }
                    _ => return self.written_key().map(Some),
                }
            }
            let Some(Heading { offset, is_list }) = self.heading else { break };
            let keys = &self.heading_keys;
            let shared = keys.iter().zip(&self.path).take_while(|(a, b)| a == b).count();
            let key = keys.get(shared).cloned();
            // Without a further key, the heading names this table or something that encloses it.
            if key.is_none() && is_list {
                break;
            } else if key.is_none() && shared == depth {
                self.heading = None;
                continue;
            }
            let owner = self.frames.iter_mut().find_map(|frame| match frame {
                Frame::Sections { depth, done, skipped, .. } if *depth == shared => {
                    Some((done, skipped))
                }
                _ => None,
            });
            match (owner, key) {
                _ if skips_all && shared == depth => {}
                (Some((done, _)), Some(key)) if done.contains(&key) => {}
                (Some((done, _)), Some(key)) if shared == depth => {
                    done.push(key.clone());
                    self.path.push(key.clone());
                    self.due = Opening::Headings { depth: self.path.len() as u8 };
                    self.key_offset = offset;
                    return Ok(Some(key));
                }
                (Some((_, skipped)), _) => _ = skipped.get_or_insert(offset),
                (None, _) => self.may_have_more = true,
            }
            self.heading = None;
            self.skip_keys()?;
        }
        self.frames.pop();
        if !is_element {
            self.path.pop();
        }
        Ok(None)
    }

    pub fn has_element(&mut self) -> Result<bool, Fault> {
        let has_element = match self.frames.last() {
            Some(Frame::Elements) => self.has_element_with_heading()?,
            _ => !self.take(Kind::Close)?,
        };
        if !has_element {
            self.frames.pop();
        }
        Ok(has_element)
    }

    fn has_element_with_heading(&mut self) -> Result<bool, Fault> {
        match self.heading.as_ref().filter(|_| self.heading_keys == self.path) {
            Some(Heading { is_list: true, .. }) => {
                self.due = Opening::Element { depth: self.path.len() as u8 };
                Ok(true)
            }
            _ => {
                self.path.pop();
                Ok(false)
            }
        }
    }

    fn read_heading(&mut self) -> Result<(), Fault> {
        let bracket = self.events.peek()?;
        let offset = bracket.span.start();
        self.events.advance();
        self.heading_keys.clear();
        while self.heading_keys.is_empty() || std::mem::take(&mut self.is_dotted) {
            let key = self.written_key()?;
            self.heading_keys.push(key);
            if self.heading_keys.len() > DEEPEST {
                return Err(too_deep(Format::Toml, offset));
            }
        }
        self.heading = Some(Heading { offset, is_list: bracket.kind == Kind::ListHeading });
        Ok(())
    }

    /// Moves on to the next heading. Some of what is skipped is never read, so scalars are checked.
    fn skip_keys(&mut self) -> Result<(), Fault> {
        loop {
            let event = self.events.peek()?;
            match event.kind {
                Kind::TableHeading | Kind::ListHeading | Kind::End => return Ok(()),
                Kind::Scalar => _ = self.scalar(event)?,
                _ => {}
            }
            self.events.advance();
        }
    }

    /// Moves past the next event if it is of this kind, and says whether it was.
    #[inline]
    fn take(&mut self, kind: Kind) -> Result<bool, Fault> {
        let is_next = self.events.peek()?.kind == kind;
        if is_next {
            self.events.advance();
        }
        Ok(is_next)
    }

    #[inline]
    fn scalar(&self, event: Event) -> Result<Value<'a>, Fault> {
        let raw = self.events.raw(event);
        if let Some(value) = plain_scalar(raw.as_str()) {
            return Ok(value);
        }
        let (mut decoded, mut error) = (Decoded { whole: raw.as_str(), text: "".into() }, None);
        let kind = raw.decode_scalar(&mut decoded, &mut error);
        if let Some(error) = error {
            return Err(fault(0, &error));
        }
        let other = |what| Value::Other(format!("{what} `{}`", raw.as_str()));
        Ok(match kind {
            ScalarKind::String => Value::Text(decoded.text),
            ScalarKind::Boolean(value) => Value::Bool(value),
            ScalarKind::Integer(radix) => i128::from_str_radix(&decoded.text, radix.value())
                .map_or_else(|_| other("oversized integer"), Value::Integer),
            ScalarKind::Float => other("floating point"),
            ScalarKind::DateTime => other("date or time"),
        })
    }
}

/// A decimal number, or a string that needs no decoding. Most scalars are one of these, and this
/// reads them several times as fast as the decoder.
#[inline]
fn plain_scalar(raw: &str) -> Option<Value<'_>> {
    match raw.as_bytes() {
        [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => {
            raw.parse::<i64>().ok().map(|value| Value::Integer(value.into()))
        }
        [b'"', .., b'"'] => {
            let inside = &raw[1..raw.len() - 1];
            (!needs_escapes(inside)).then(|| Value::Text(inside.into()))
        }
        _ => None,
    }
}

/// Receives a decoded scalar. The decoder hands over a long string line by line, and this joins
/// neighbouring lines without copying them.
struct Decoded<'a> {
    /// The scalar as it is written.
    whole: &'a str,
    text: Cow<'a, str>,
}

impl<'a> StringBuilder<'a> for Decoded<'a> {
    fn clear(&mut self) {
        self.text = "".into();
    }

    fn push_str(&mut self, more: &'a str) -> bool {
        // A line break in a string must not depend on how the file was saved. An escaped carriage
        // return does not come this way.
        if more.contains('\r') {
            return more.split('\r').all(|part| self.push_str(part));
        } else if let Cow::Borrowed(text) = self.text
            && text.as_bytes().as_ptr_range().end == more.as_ptr()
            && let Some(start) = text.as_ptr().addr().checked_sub(self.whole.as_ptr().addr())
            && let Some(joined) = self.whole.get(start..start + text.len() + more.len())
        {
            self.text = joined.into();
            return true;
        }
        more.is_empty() || StringBuilder::push_str(&mut self.text, more)
    }

    fn push_char(&mut self, more: char) -> bool {
        self.text.push_char(more)
    }
}
