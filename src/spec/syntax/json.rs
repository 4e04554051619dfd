//! Has serde_json read a list one element at a time, or split a value into nodes.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::node::{Entry, Node, Origin, Value};
use super::{DEEPEST, KeyBudget, Source, Syntax, too_deep};
use crate::spec::Format;
use crate::spec::fault::Fault;

/// Hands over each element of `list`, or what is wrong with it.
///
/// An element that serde_json refuses is read again as a node. That gives a mistake its path and a
/// suggestion, and leaves a list that is too long to hold in the text.
pub(super) fn each<'a, T: Deserialize<'a>>(
    list: &'a str,
    mut take: impl FnMut(Result<T, Fault>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut taken = 0;
    if stream(list, |element| take(Ok(element)).map(|()| taken += 1))?.is_ok() {
        return Ok(());
    }
    // serde_json cannot go on after an error, so the other elements are each given to it anew.
    let mut positions = 0..;
    each_text(list, |text| match positions.next() < Some(taken) {
        true => Ok(()),
        false => take(serde_json::from_str(text).or_else(|_| node(text).and_then(T::deserialize))),
    })
}

/// Hands each element of `list` to `take`. The outer error is that of `take`.
fn stream<'a, T: Deserialize<'a>>(
    list: &'a str,
    mut take: impl FnMut(T) -> Result<(), Fault>,
) -> Result<serde_json::Result<()>, Fault> {
    let mut refusal = None;
    let take = |element| take(element).map_err(|fault| refusal = Some(fault));
    let read = Stream(take, PhantomData).deserialize(&mut serde_json::Deserializer::from_str(list));
    refusal.map_or(Ok(read), Err)
}

/// Hands over the text of each element of `list`.
pub(super) fn each_text<'a>(
    list: &'a str,
    mut take: impl FnMut(&'a str) -> Result<(), Fault>,
) -> Result<(), Fault> {
    stream(list, |element: &RawValue| take(element.get()))?.map_err(|error| fault(list, &error))
}

/// Reads a list by handing each element to a function, until that fails.
struct Stream<T, F>(F, PhantomData<T>);

impl<'a, T: Deserialize<'a>, F: FnMut(T) -> Result<(), ()>> DeserializeSeed<'a> for Stream<T, F> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'a, T: Deserialize<'a>, F: FnMut(T) -> Result<(), ()>> Visitor<'a> for Stream<T, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut list: A) -> Result<(), A::Error> {
        while let Some(element) = list.next_element()? {
            (self.0)(element).map_err(|()| Error::custom("stopped"))?;
        }
        Ok(())
    }
}

/// Reads the one value of `text`. Its lists are checked for syntax, and left unread.
pub(super) fn node(text: &str) -> Result<Node<'_>, Fault> {
    nested_node(text, 0, &mut KeyBudget::new())
}

fn nested_node<'a>(text: &'a str, depth: usize, keys: &mut KeyBudget) -> Result<Node<'a>, Fault> {
    if depth > DEEPEST {
        return Err(too_deep(Format::Json, text));
    } else if text.trim_start().starts_with('{') {
        let mut entries = Vec::new();
        for (key, value) in parse::<Pairs>(text)?.0 {
            let text = key.get();
            keys.spend(Format::Json, text)?;
            let (key, node) = (string(text)?, nested_node(value.get(), depth + 1, keys)?);
            entries.push(Entry { key, text, origin: Origin::Value, node });
        }
        return Ok(Node { text, value: Value::Table(entries) });
    }
    // An inner value has been checked already, and has no white space around it.
    let text = if depth == 0 { parse::<&RawValue>(text)?.get() } else { text };
    let value = match text {
        "null" => Value::Null,
        "true" | "false" => Value::Bool(text == "true"),
        _ if text.starts_with('[') => Value::UnreadList(Source { syntax: Syntax::Json, text }),
        _ if text.starts_with('"') => Value::Text(string(text)?),
        _ => match text.parse() {
            Ok(integer) => Value::Integer(integer),
            Err(_) => Value::Other(format!("floating point `{text}`")),
        },
    };
    Ok(Node { text, value })
}

fn string(text: &str) -> Result<Cow<'_, str>, Fault> {
    if text.contains('\\') { parse(text).map(Cow::Owned) } else { parse(text).map(Cow::Borrowed) }
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Fault> {
    serde_json::from_str(text).map_err(|error| fault(text, &error))
}

/// The keys and values of a table as they are written, with any that are repeated.
struct Pairs<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'a> Deserialize<'a> for Pairs<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Pairs<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut table: A) -> Result<Self, A::Error> {
        while let Some(pair) = table.next_entry()? {
            // One key past the budget is enough to have the table refused.
            self.0.extend((self.0.len() <= KeyBudget::MOST).then_some(pair));
        }
        Ok(self)
    }
}

/// Converts an error in the syntax of `text`.
fn fault(text: &str, error: &serde_json::Error) -> Fault {
    let lines = text.split_inclusive('\n').take(error.line().saturating_sub(1));
    let offset = (lines.map(str::len).sum::<usize>() + error.column()).saturating_sub(1);
    let offset = if error.is_eof() { text.len() } else { text.floor_char_boundary(offset) };
    let (before, at) = text.split_at(offset);
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |parts| parts.0);
    let cause = match message.strip_prefix("EOF while parsing ") {
        Some("a value") => "the text ends where a value should be".to_owned(),
        Some(open) => format!("the text ends inside {open}"),
        // serde_json does not say this of a value that it only skips.
        None if at.starts_with([']', '}']) && before.trim_end().ends_with(',') => {
            "trailing comma".to_owned()
        }
        None => message.to_owned(),
    };
    Fault::in_syntax(Format::Json, at, cause)
}
