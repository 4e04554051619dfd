//! Parses a spec's text into a [`Document`].
//!
//! Specs can be large, so a correct one should parse quickly, while a wrong one needs a precise
//! message. Tracking positions slows parsing down, so there are two paths:
//!
//! - [`document`] first parses as fast as it can, and throws away any error.
//! - If that fails, [`explain`] parses the text again while tracking the path of keys. It finds the
//!   line and column, and rewords serde's message in a spec's terms.
//!
//! Only syntax, unknown or missing keys and the types of values are checked here. `build` checks
//! what the items mean.

use std::borrow::Cow;

use serde::Deserialize;
use serde_path_to_error::{Path, Segment};

use super::fault::{Fault, Step, unknown};
use super::model::{Document, Item, VERSION};
use super::{Format, SpecError, locate};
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

pub(super) fn document(text: &str, format: Format) -> Result<Document<'_>, SpecError> {
    let document: Option<Document> = match format {
        Format::Toml => toml_in_batches(text).or_else(|| toml::from_str(text).ok()),
        Format::Json => serde_json::from_str(text).ok(),
    };
    // A spec of a newer version may fail to parse only because it has keys that we do not know. So
    // the version is reported before any other mistake.
    match document.as_ref().map_or_else(|| version(text, format), |document| document.version) {
        None | Some(1..=VERSION) => document.ok_or_else(|| explain(text, format)),
        Some(version) => {
            let message =
                format!("this probelf reads spec version {VERSION}, not version {version}");
            Err(Fault::at("version", message).locate(text, format))
        }
    }
}

/// Parses a TOML spec in batches of a few items, by cutting the text before `[[item]]` headings.
///
/// The `toml` crate builds a tree many times the size of its input, and is twice as fast when that
/// tree fits in the CPU's cache.
///
/// A heading may really be inside a string or a list. Cutting there gives a batch that does not
/// parse. On that or any other failure this returns `None`, and the caller parses the text whole.
fn toml_in_batches(text: &str) -> Option<Document<'_>> {
    const HEADING: &str = "\n[[item]]";
    const BATCH_BYTES: usize = 1 << 13;

    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Batch<'a> {
        #[serde(borrow)]
        item: Vec<Item<'a>>,
    }

    // Cut after the newline. Cutting before it would split a CRLF, and a lone CR is not valid TOML.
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

/// Reads just the `version` key of a spec that does not parse as a whole.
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

/// Parses a bad spec again, this time tracking positions, to say what is wrong and where.
fn explain(text: &str, format: Format) -> SpecError {
    let Mistake { offset, path, message } = match format {
        Format::Toml => explain_toml(text),
        Format::Json => explain_json(text),
    };
    SpecError::at(text, offset, &path, reword(message))
}

/// What a parser says is wrong with a spec, before it is reworded.
struct Mistake {
    /// The byte offset in the text.
    offset: usize,
    path: Vec<Step>,
    message: String,
}

impl Mistake {
    /// A mistake in the syntax, which belongs to no key.
    fn in_syntax(offset: usize, message: impl Into<String>) -> Self {
        Self { offset, path: Vec::new(), message: message.into() }
    }
}

fn explain_toml(text: &str) -> Mistake {
    let start = |error: &toml::de::Error| error.span().map_or(0, |span| span.start);
    match toml::Deserializer::parse(text).map(serde_path_to_error::deserialize::<_, Document>) {
        Ok(Err(error)) => Mistake {
            offset: start(error.inner()),
            path: steps(error.path()),
            message: error.inner().message().to_owned(),
        },
        Err(_) if text.trim_start().starts_with('{') => {
            Mistake::in_syntax(0, "this looks like JSON, which is read only from a .json file")
        }
        Err(error) => {
            Mistake::in_syntax(start(&error), format!("invalid TOML: {}", error.message()))
        }
        Ok(Ok(_)) => Mistake::in_syntax(0, "invalid TOML"),
    }
}

fn explain_json(text: &str) -> Mistake {
    let without_position = |error: &serde_json::Error| {
        let message = error.to_string();
        message.rsplit_once(" at line ").map_or(&*message, |parts| parts.0).to_owned()
    };
    if let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(text) {
        let line_start: usize =
            text.split_inclusive('\n').take(error.line().max(1) - 1).map(str::len).sum();
        let message = format!("invalid JSON: {}", without_position(&error));
        return Mistake::in_syntax(line_start + error.column().saturating_sub(1), message);
    }
    match serde_path_to_error::deserialize::<_, Document>(&mut serde_json::Deserializer::from_str(
        text,
    )) {
        Err(error) => {
            let path = steps(error.path());
            let offset = locate::offset(text, Format::Json, &path);
            Mistake { offset, path, message: without_position(error.inner()) }
        }
        Ok(_) => Mistake::in_syntax(0, "invalid JSON"),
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

/// Rewrites a message from serde in a spec's terms, such as "key" for "field". Where serde lists
/// every word that it expected, this suggests the closest one instead.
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
