//! Enforces TOML's rules on what may be defined once only.
//!
//! The event parser checks the grammar, but not that a key or table is new. This follows its events
//! in the order of the text. It remembers only the keys that the text can still reach: an inline
//! table is forgotten at its end, and an element of a list when the next one starts.

use std::borrow::Cow;

use super::toml_events::{Event, Kind};
use crate::spec::Format;
use crate::spec::fault::Fault;
use crate::util::excerpt::Excerpt;

/// How many keys may be within reach at once. A spec has too few different keys to come near this,
/// and it keeps each search short.
const MOST_KEYS: usize = 512;

/// How a key was defined, which decides what may be added to it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// As the `a` of `a = 1`.
    Value,
    /// As the `a` of `a.b = 1`.
    Dotted,
    /// As the `a` of `[a.b]`.
    Implied,
    /// By `[a]`.
    Table,
    /// By `[[a]]`.
    List,
}

struct Key<'a> {
    name: Cow<'a, str>,
    origin: Origin,
    /// How many keys lead to it, itself included.
    depth: usize,
}

pub(super) struct Definitions<'a> {
    /// The keys as a tree, from the root on. Each is followed by those within it. The other fields
    /// refer to them by position.
    keys: Vec<Key<'a>>,
    /// Whether the events start in the middle of the text, so that earlier headings are unknown.
    is_partial: bool,
    /// The table of the latest heading.
    section: usize,
    /// The keys whose inline lists and tables are open.
    open: Vec<usize>,
    /// The key that the next part of a dotted key, or a value, belongs to.
    reached: usize,
    /// The start of the dotted key that is being read, and its offset, where an error points.
    first_part: Option<(usize, usize)>,
    /// What the heading that is being read will define, and its offset.
    heading: Option<(Origin, usize)>,
}

impl<'a> Definitions<'a> {
    pub fn new(is_partial: bool) -> Self {
        let keys = vec![Key { name: "".into(), origin: Origin::Table, depth: 0 }];
        Self {
            keys,
            is_partial,
            section: 0,
            open: Vec::new(),
            reached: 0,
            first_part: None,
            heading: None,
        }
    }

    /// Takes an event that is not a key.
    #[inline]
    pub fn pass(&mut self, event: Event) {
        let offset = event.span.start();
        match event.kind {
            Kind::TableHeading => (self.heading, self.reached) = (Some((Origin::Table, offset)), 0),
            Kind::ListHeading => (self.heading, self.reached) = (Some((Origin::List, offset)), 0),
            Kind::List | Kind::Table => self.open.push(self.reached),
            Kind::Close => {
                let closed = self.open.pop().unwrap_or(self.section);
                self.forget_within(closed);
                self.end_value();
            }
            Kind::Scalar => self.end_value(),
            Kind::Key | Kind::Dot | Kind::End => {}
        }
    }

    /// Takes the key at `offset`. `is_last` says that no dot follows it.
    #[inline]
    pub fn define(
        &mut self,
        name: Cow<'a, str>,
        is_last: bool,
        offset: usize,
    ) -> Result<(), Fault> {
        use Origin::*;
        let (origin, offset) = match (self.heading, is_last) {
            (None, true) => (Value, offset),
            (None, false) => (Dotted, offset),
            (Some((_, start)), false) => (Implied, start),
            (Some(heading), true) => heading,
        };
        let position = match self.find(&name) {
            Ok(position) => {
                match (self.keys[position].origin, origin) {
                    (Dotted, Dotted) | (Dotted | Implied | Table | List, Implied) => {}
                    (List, List) => self.forget_within(position),
                    (Implied, Table | Dotted) => self.keys[position].origin = origin,
                    (Implied, List) if self.is_partial => {
                        self.keys[position].origin = List;
                        self.forget_within(position);
                    }
                    _ => {
                        let (position, offset) = self.first_part.unwrap_or((position, offset));
                        return Err(duplicate(&self.keys[position].name, offset));
                    }
                }
                position
            }
            Err(_) if self.keys.len() > MOST_KEYS => return Err(too_many(offset)),
            Err(position) => {
                let depth = self.keys[self.reached].depth + 1;
                self.keys.insert(position, Key { name, origin, depth });
                position
            }
        };
        self.reached = position;
        self.first_part = (origin == Dotted).then(|| self.first_part.unwrap_or((position, offset)));
        if is_last && self.heading.take().is_some() {
            self.section = position;
        }
        Ok(())
    }

    /// The position of `name` in the table that has been reached, or else where it belongs.
    #[inline]
    fn find(&self, name: &str) -> Result<usize, usize> {
        let depth = self.keys[self.reached].depth + 1;
        for (position, key) in self.keys.iter().enumerate().skip(self.reached + 1) {
            if key.depth < depth {
                return Err(position);
            } else if key.depth == depth && key.name == name {
                return Ok(position);
            }
        }
        Err(self.keys.len())
    }

    #[inline]
    fn end_value(&mut self) {
        self.reached = self.open.last().copied().unwrap_or(self.section);
    }

    #[inline]
    fn forget_within(&mut self, position: usize) {
        let (depth, start) = (self.keys[position].depth, position + 1);
        let count = self.keys[start..].iter().take_while(|key| key.depth > depth).count();
        self.keys.drain(start..start + count);
    }
}

#[cold]
fn duplicate(name: &str, offset: usize) -> Fault {
    Fault::in_syntax(Format::Toml, offset, format_args!("duplicate key {}", Excerpt(name)))
}

#[cold]
fn too_many(offset: usize) -> Fault {
    let cause = format_args!("the tables here have over {MOST_KEYS} keys, and no spec has so many");
    Fault::in_syntax(Format::Toml, offset, cause)
}
