//! Reads a spec's text into its model.

use std::borrow::Cow;

use serde::Deserialize;
use serde_path_to_error::{Path, Segment};

use super::fault::{Fault, Step, unknown};
use super::model::{Document, Item, VERSION};
use super::{Format, SpecError, locate};
use crate::util::text;

pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, SpecError> {
    if crate::read::elf::is_elf(bytes) {
        let message = "this is an ELF file, not a spec; `probelf lift` makes a spec of one";
        return Err(SpecError::at("", 0, &[], message.to_owned()));
    }
    text::decode(bytes)
        .map_err(|valid| SpecError::at(&valid, valid.len(), &[], text::NOT_TEXT.to_owned()))
}

pub(super) fn document(text: &str, format: Format) -> Result<Document<'_>, SpecError> {
    let document: Option<Document> = match format {
        Format::Toml => toml_in_batches(text).or_else(|| toml::from_str(text).ok()),
        Format::Json => serde_json::from_str(text).ok(),
    };
    // A newer version's keys are not mistakes, so the version is checked first.
    match document.as_ref().map_or_else(|| version(text, format), |document| document.version) {
        None | Some(1..=VERSION) => document.ok_or_else(|| explain(text, format)),
        Some(version) => {
            let message =
                format!("this probelf reads spec version {VERSION}, not version {version}");
            Err(Fault::at("version", message).locate(text, format))
        }
    }
}

/// Reads a long TOML spec a few items at a time. The parser makes a tree many times the size of its
/// input, and is twice as fast while that stays in the cache.
///
/// A cut inside a string or list leaves a batch that does not parse. That, like any other failure,
/// is for a reading of the whole to judge.
fn toml_in_batches(text: &str) -> Option<Document<'_>> {
    const HEADING: &str = "\n[[item]]";
    const BATCH_BYTES: usize = 1 << 13;

    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Batch<'a> {
        #[serde(borrow)]
        item: Vec<Item<'a>>,
    }

    // The newline stays with its line, whose end may be a carriage return.
    let (head, mut rest) = text.split_at(text.find(HEADING)? + 1);
    let mut document = toml::from_str::<Document>(head).ok().filter(|head| head.item.is_none())?;
    let items = document.item.insert(Vec::new());
    while !rest.is_empty() {
        let least = rest.floor_char_boundary(BATCH_BYTES);
        let batch;
        (batch, rest) =
            rest.split_at(rest[least..].find(HEADING).map_or(rest.len(), |more| least + more + 1));
        items.append(&mut toml::from_str::<Batch>(batch).ok()?.item);
    }
    Some(document)
}

fn version(text: &str, format: Format) -> Option<u32> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let versioned: Versioned = match format {
        Format::Toml => toml::from_str(text).ok()?,
        Format::Json => serde_json::from_str(text).ok()?,
    };
    Some(versioned.version)
}

/// Reads a bad spec again, slowly, keeping track of where it is.
fn explain(text: &str, format: Format) -> SpecError {
    let (offset, path, message) = match format {
        Format::Toml => explain_toml(text),
        Format::Json => explain_json(text),
    };
    SpecError::at(text, offset, &path, reword(message))
}

fn explain_toml(text: &str) -> (usize, Vec<Step>, String) {
    let start = |error: &toml::de::Error| error.span().map_or(0, |span| span.start);
    match toml::Deserializer::parse(text).map(serde_path_to_error::deserialize::<_, Document>) {
        Ok(Err(error)) => {
            (start(error.inner()), steps(error.path()), error.inner().message().to_owned())
        }
        Err(_) if text.trim_start().starts_with('{') => {
            (0, Vec::new(), "this looks like JSON, which is read only from a .json file".to_owned())
        }
        Err(error) => (start(&error), Vec::new(), format!("invalid TOML: {}", error.message())),
        Ok(Ok(_)) => (0, Vec::new(), "invalid TOML".to_owned()),
    }
}

fn explain_json(text: &str) -> (usize, Vec<Step>, String) {
    let without_position = |error: &serde_json::Error| {
        let message = error.to_string();
        message.rsplit_once(" at line ").map_or(&*message, |parts| parts.0).to_owned()
    };
    if let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(text) {
        let line_start: usize =
            text.split_inclusive('\n').take(error.line().max(1) - 1).map(str::len).sum();
        let message = format!("invalid JSON: {}", without_position(&error));
        return (line_start + error.column().saturating_sub(1), Vec::new(), message);
    }
    match serde_path_to_error::deserialize::<_, Document>(&mut serde_json::Deserializer::from_str(
        text,
    )) {
        Err(error) => {
            let path = steps(error.path());
            (locate::offset(text, Format::Json, &path), path, without_position(error.inner()))
        }
        Ok(_) => (0, Vec::new(), "invalid JSON".to_owned()),
    }
}

fn steps(path: &Path) -> Vec<Step> {
    let step = |segment: &Segment| match segment {
        Segment::Seq { index } => Some(Step::Index(*index)),
        Segment::Map { key } => Some(Step::Key(key.clone().into())),
        Segment::Enum { .. } | Segment::Unknown => None,
    };
    path.iter().filter_map(step).collect()
}

/// Puts serde's messages in a spec's terms, and picks the nearest out of its lists of words.
fn reword(message: String) -> String {
    for (opening, what) in [("unknown field `", "key"), ("unknown variant `", "value")] {
        if let Some((word, known)) =
            message.strip_prefix(opening).and_then(|rest| rest.rsplit_once("`, expected "))
        {
            return unknown(what, word, known.split('`').skip(1).step_by(2));
        }
    }
    for opening in ["missing", "duplicate"] {
        if let Some(key) =
            message.strip_prefix(opening).and_then(|rest| rest.strip_prefix(" field"))
        {
            return format!("{opening} key{key}");
        }
    }
    message
}
