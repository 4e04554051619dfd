//! Reads a spec's top-level keys, and leaves its items in the text.

use std::borrow::Cow;

use serde::Deserialize;

use super::fault::Fault;
use super::model::scalars::Number;
use super::model::{Document, VERSION};
use super::syntax::{Keyed, Source};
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

pub(super) fn document(text: &str, format: Format) -> Result<Document<'_>, Fault> {
    if format == Format::Toml && text.trim_start().starts_with('{') {
        return Err(Fault::new("this looks like JSON, which is read only from a .json file"));
    }
    let root = Source::document(text, format).node()?;
    // The version comes first, since a newer one may have keys that we do not know.
    if let Some(version) = root.entry("version") {
        check_version(Option::deserialize(version.node.clone()).unwrap_or_default())?;
    }
    Keyed::deserialize(root).map(|Keyed(document)| document)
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
