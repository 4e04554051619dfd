//! Reads a spec's top-level keys, and leaves its items in the text.
//!
//! Items are built while they are parsed, and that needs the other keys first. They nearly always
//! come first, so [`opening`] stops at `item`. If more keys turn out to follow the items, [`head`]
//! reads past them, and the object is built again.

use std::borrow::Cow;

use super::fault::Fault;
use super::model::scalars::Number;
use super::model::table::{Read, Table, duplicate};
use super::model::{Document, List, VERSION};
use super::syntax::{Mark, Reader, Source, Value};
use super::{Format, SpecError};
use crate::util::text;

/// Decodes the bytes of a spec file as text. An object file given by mistake gets its own message.
pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, SpecError> {
    if crate::read::elf::is_elf(bytes) {
        let message = "this is an ELF file, not a spec; `probelf lift` makes a spec of one";
        return Err(SpecError::at("", 0, &[], message.to_owned()));
    }
    text::decode(bytes)
        .map_err(|valid| SpecError::at(&valid, valid.len(), &[], text::NOT_TEXT.to_owned()))
}

/// The top-level keys that were read.
pub(super) struct Head<'a> {
    pub document: Document<'a>,
    /// Where the items start, if the keys after them are still unread.
    pub stopped_at: Option<Mark>,
    /// Whether any key follows the items.
    pub has_late_keys: bool,
}

/// Reads the keys up to `item`.
pub(super) fn opening(source: Source) -> Result<Head, Fault> {
    read(source, true)
}

/// Reads all the keys.
pub(super) fn head(source: Source) -> Result<Head, Fault> {
    read(source, false)
}

fn read(source: Source, stops_at_items: bool) -> Result<Head, Fault> {
    let mut reader = source.reader(Mark::ROOT);
    let root = reader.value()?;
    if !matches!(root, Value::Table) {
        return Err(root.instead_of("a table"));
    }
    let mut head = Head { document: Document::default(), stopped_at: None, has_late_keys: false };
    let (mut seen, mut has_seen_items) = (0, false);
    while let Some(key) = reader.key()? {
        head.has_late_keys = head.document.item.is_some();
        if key != "item" {
            head.document.read_key(&key, &mut reader, &mut seen)?;
            check_version(head.document.version)?;
            continue;
        } else if std::mem::replace(&mut has_seen_items, true) {
            return Err(duplicate(&key, source.format, reader.key_offset()));
        }
        match reader.value()? {
            Value::Null => continue,
            Value::List => {}
            other => return Err(other.instead_of("a list").under("item")),
        }
        head.document.item = Some(List::InText(Box::new((source, reader.mark()))));
        if stops_at_items {
            return Ok(Head { stopped_at: Some(reader.mark()), ..head });
        }
        reader.skip(&Value::List)?;
    }
    reader.finish().map(|()| head)
}

pub(super) fn check_version(version: Option<Number<u32>>) -> Result<(), Fault> {
    match version {
        None | Some(Number(1..=VERSION)) => Ok(()),
        Some(Number(version)) => Err(Fault::at(
            "version",
            format!("this probelf reads spec version {VERSION}, not version {version}"),
        )),
    }
}

/// Turns `fault` into an error, unless something about the whole text explains it better.
pub(super) fn explain(fault: Fault, source: Source) -> SpecError {
    if source.format == Format::Toml && source.text.trim_start().starts_with('{') {
        let message = "this looks like JSON, which is read only from a .json file";
        return SpecError::at("", 0, &[], message.to_owned());
    }
    // A spec of a newer version may fail only because it has keys that we do not know.
    let has_version = !fault.is_in_syntax() && source.text.contains("version");
    let version = has_version.then(|| version(source.reader(Mark::ROOT)).ok()).flatten();
    check_version(version.flatten()).err().unwrap_or(fault).locate(source)
}

/// Reads just the key `version`.
fn version(mut reader: Reader) -> Result<Option<Number<u32>>, Fault> {
    if !matches!(reader.value()?, Value::Table) {
        return Ok(None);
    }
    while let Some(key) = reader.key()? {
        let value = reader.value()?;
        if key == "version" {
            return Number::read(value, &mut reader).map(Some);
        } else if reader.mark().is_heading() {
            break;
        }
        reader.skip(&value)?;
    }
    Ok(None)
}
