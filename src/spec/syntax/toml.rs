//! Makes nodes of TOML's events, and refuses what is defined twice.
//!
//! Inline values nest as JSON's do. Headings do not: each names a table by its whole path, and the
//! parts of one table or list need not be neighbours:
//!
//! ```toml
//! [[item]]
//! name = "f"
//! [[item.probes]]
//! [item.override]
//! [[item.probes]]
//! ```
//!
//! A list with headings is always left unread. So the document has the one key `item`, whose text
//! is all five lines. Its element has `name`, `override`, and `probes`, whose text is the last three
//! lines. Whoever reads those skips `[item.override]`, as it is not within `item.probes`.

use std::borrow::Cow;

use toml_parser::lexer::TokenKind;
use toml_parser::parser::EventKind;

use super::node::{Entry, Node, Origin, Value};
use super::toml_events::{Events, Scanner};
use super::{DEEPEST, KeyBudget, Source, Syntax, Take, too_deep};
use crate::spec::Format;
use crate::spec::fault::Fault;
use crate::util::excerpt::Excerpt;

struct Heading<'a> {
    /// The text from its first bracket on.
    text: &'a str,
    keys: Vec<Cow<'a, str>>,
    is_list: bool,
}

pub(super) fn document(text: &str) -> Result<Node<'_>, Fault> {
    table_with_headings(&mut Scanner::new(text), &[], text).map(|(table, _)| table)
}

/// Reads the element whose heading `text` starts with.
pub(super) fn first_with_heading(text: &str) -> Result<Node<'_>, Fault> {
    let mut scanner = Scanner::new(text);
    let path = heading(&mut scanner)?.map(|first| first.keys).unwrap_or_default();
    table_with_headings(&mut scanner, &path, text).map(|(table, _)| table)
}

/// Hands over the elements of the list whose first heading `text` starts with.
pub(super) fn each_with_heading<'a>(text: &'a str, take: &mut Take<'_, 'a>) -> Result<(), Fault> {
    let mut scanner = Scanner::new(text);
    let mut next = heading(&mut scanner)?;
    while let Some(Heading { text, keys, .. }) = next {
        let element;
        (element, next) = table_with_headings(&mut scanner, &keys, text)?;
        take(element)?;
    }
    Ok(())
}

/// Reads the table at `path`, whose own heading has been passed. If it is an element of a list, the
/// heading of the next one ends it, and is returned too.
fn table_with_headings<'a>(
    scanner: &mut Scanner<'a>,
    path: &[Cow<'a, str>],
    text: &'a str,
) -> Result<(Node<'a>, Option<Heading<'a>>), Fault> {
    let (mut entries, mut budget) = (Vec::new(), KeyBudget::new());
    read_keys(scanner, &mut entries, &mut budget)?;
    loop {
        match heading(scanner)? {
            Some(other) if !other.keys.starts_with(path) => scanner.skip_keys(),
            Some(inner) if inner.keys.len() > path.len() => {
                read_section(scanner, &inner, path.len(), &mut entries, &mut budget)?
            }
            next => return Ok((Node { text, value: Value::Table(entries) }, next)),
        }
    }
}

fn heading<'a>(scanner: &mut Scanner<'a>) -> Result<Option<Heading<'a>>, Fault> {
    let text = scanner.rest();
    let mut events = scanner.heading()?;
    let is_list = events.take(EventKind::ArrayTableOpen).is_some();
    if !is_list && events.take(EventKind::StdTableOpen).is_none() {
        return Ok(None);
    }
    let mut keys = vec![events.key()?];
    while events.take(EventKind::KeySep).is_some() {
        keys.push(events.key()?);
    }
    if keys.len() > DEEPEST {
        return Err(too_deep(Format::Toml, text));
    }
    Ok(Some(Heading { text, keys, is_list }))
}

/// Adds what stands under `heading` to `entries`, the table that its first `depth` keys lead to.
fn read_section<'a>(
    scanner: &mut Scanner<'a>,
    heading: &Heading<'a>,
    depth: usize,
    mut entries: &mut Vec<Entry<'a>>,
    budget: &mut KeyBudget,
) -> Result<(), Fault> {
    for (position, key) in heading.keys.iter().enumerate().skip(depth) {
        let origin = match (position + 1 == heading.keys.len(), heading.is_list) {
            (false, _) => Origin::Implied,
            (true, false) => Origin::Table,
            (true, true) => Origin::List,
        };
        let defined = define(entries, key.clone(), origin, heading.text, budget)?;
        let entry = defined.ok_or_else(|| duplicate(key, heading.text))?;
        if entry.origin == Origin::List {
            scanner.skip_keys();
            let text = &entry.text[..entry.text.len() - scanner.rest().len()];
            entry.node.value = Value::UnreadList(Source { syntax: Syntax::TomlHeadings, text });
            return Ok(());
        }
        entries = table_of(entry);
    }
    read_keys(scanner, entries, budget)
}

fn read_keys<'a>(
    scanner: &mut Scanner<'a>,
    entries: &mut Vec<Entry<'a>>,
    budget: &mut KeyBudget,
) -> Result<(), Fault> {
    let mut events = scanner.keys()?;
    while !events.is_empty() {
        read_pair(&mut events, entries, budget)?;
    }
    Ok(())
}

/// Reads `key = value`, where the key may be dotted.
fn read_pair<'a>(
    events: &mut Events<'_, 'a>,
    mut entries: &mut Vec<Entry<'a>>,
    budget: &mut KeyBudget,
) -> Result<(), Fault> {
    let (start, mut again) = (events.rest(), *events);
    for _ in 0..DEEPEST {
        let (text, key) = (events.rest(), events.key()?);
        let is_last = events.take(EventKind::KeySep).is_none();
        let origin = if is_last { Origin::Value } else { Origin::Dotted };
        let Some(entry) = define(entries, key, origin, text, budget)? else {
            return Err(duplicate(&again.key()?, start));
        };
        if is_last {
            entry.node = value(events)?;
            return Ok(());
        }
        entries = table_of(entry);
    }
    Err(too_deep(Format::Toml, start))
}

/// The entry of `key`, which starts as an empty table. It is `None` if the key was defined before,
/// in a way that TOML lets nothing of this `origin` add to.
fn define<'t, 'a>(
    entries: &'t mut Vec<Entry<'a>>,
    key: Cow<'a, str>,
    origin: Origin,
    text: &'a str,
    budget: &mut KeyBudget,
) -> Result<Option<&'t mut Entry<'a>>, Fault> {
    use Origin::{Dotted, Implied, List, Table};
    let Some(position) = entries.iter().position(|entry| entry.key == key) else {
        budget.spend(Format::Toml, text)?;
        let node = Node { text, value: Value::Table(Vec::new()) };
        entries.push(Entry { key, text, origin, node });
        return Ok(entries.last_mut());
    };
    let entry = &mut entries[position];
    match (entry.origin, origin) {
        (Dotted, Dotted) | (List, List) | (Dotted | Implied | Table | List, Implied) => {}
        (Implied, Table | Dotted) => entry.origin = origin,
        _ => return Ok(None),
    }
    Ok(Some(entry))
}

fn table_of<'t, 'a>(entry: &'t mut Entry<'a>) -> &'t mut Vec<Entry<'a>> {
    match &mut entry.node.value {
        Value::Table(entries) => entries,
        _ => unreachable!("only a value or a list is not a table"),
    }
}

fn duplicate(key: &str, at: &str) -> Fault {
    Fault::in_syntax(Format::Toml, at, format_args!("duplicate key {}", Excerpt(key)))
}

fn value<'a>(events: &mut Events<'_, 'a>) -> Result<Node<'a>, Fault> {
    let text = events.rest();
    let value = if events.take(EventKind::InlineTableOpen).is_some() {
        let (mut entries, mut budget) = (Vec::new(), KeyBudget::new());
        while events.take(EventKind::InlineTableClose).is_none() {
            read_pair(events, &mut entries, &mut budget)?;
        }
        Value::Table(entries)
    } else if let Some(open) = events.take(EventKind::ArrayOpen) {
        // The list is empty, or else the scanner has left its elements out.
        if let Some(close) = events.take(EventKind::ArrayClose) {
            let text = &text[..close.span().end() - open.span().start()];
            Value::UnreadList(Source { syntax: Syntax::TomlInline, text })
        } else {
            let mut elements = Vec::new();
            while events.take(EventKind::ArrayClose).is_none() {
                elements.push(value(events)?);
            }
            Value::List(elements)
        }
    } else {
        events.scalar()?
    };
    Ok(Node { text, value })
}

/// Reads the element of an inline list that `text` starts with.
pub(super) fn inline_value(text: &str) -> Result<Node<'_>, Fault> {
    value(&mut Scanner::new(text).element()?.ok_or_else(|| missing_value(text))?)
}

/// Hands over the elements of an inline list.
pub(super) fn each_inline<'a>(list: &'a str, take: &mut Take<'_, 'a>) -> Result<(), Fault> {
    let mut scanner = Scanner::new(list);
    scanner.take(TokenKind::LeftSquareBracket);
    while let Some(mut events) = scanner.element()? {
        take(value(&mut events)?)?;
        scanner.take(TokenKind::Comma);
    }
    match scanner.take(TokenKind::RightSquareBracket) {
        true => Ok(()),
        false => Err(missing_value(scanner.rest())),
    }
}

fn missing_value(at: &str) -> Fault {
    Fault::in_syntax(Format::Toml, at, "expected a value")
}
