//! Gets a dump from any kind of file that holds or describes one.

use std::borrow::Cow;
use std::fmt::Display;
use std::path::Path;

use bstr::ByteSlice;

use super::Dump;
use super::parse::{Mistake, parse};
use crate::elf::{is_archive, is_elf, what_else};
use crate::spec::{Format, Spec};
use crate::text::{self, Escaped};

/// A file that gives no dump, or cannot take one. The message names the file, the place and the
/// cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct DumpError(String);

impl DumpError {
    pub(crate) fn new(path: &Path, cause: impl Display) -> Self {
        Self::located(path, format_args!(" {cause}"))
    }

    pub(super) fn on_line(path: &Path, mistake: &Mistake) -> Self {
        Self::located(path, format_args!("{}: {}", mistake.line, mistake.message))
    }

    fn located(path: &Path, place_and_cause: impl Display) -> Self {
        Self(format!("{}:{place_and_cause}", Escaped(path.as_os_str().as_encoded_bytes())))
    }
}

pub(super) enum Contents<'a> {
    Binary,
    Spec(Format),
    Text(Cow<'a, [u8]>),
}

impl<'a> Contents<'a> {
    pub fn of(path: &Path, data: &'a [u8]) -> Self {
        let format = Format::of_path(path);
        if is_elf(data) || is_archive(data) {
            return Self::Binary;
        } else if format == Format::Json
            || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
        {
            return Self::Spec(format);
        }
        Self::Text(match text::decode(data) {
            Ok(Cow::Borrowed(text)) => text.as_bytes().into(),
            Ok(Cow::Owned(text)) => text.into_bytes().into(),
            // readelf prints a name's bytes as they are, so a dump need not be UTF-8.
            Err(_) => data.into(),
        })
    }
}

impl Dump {
    /// The groups of an ELF file, an archive, a spec or a text dump, whichever `data` is.
    ///
    /// A text dump is the output of `llvm-readelf -g` or GNU `readelf -g`, with any spacing, with
    /// other text around it, and with or without FileCheck prefixes.
    ///
    /// # Errors
    ///
    /// If `data` is none of these, or is malformed or cut off.
    pub fn read(path: &Path, data: &[u8]) -> Result<Self, DumpError> {
        let text = match Contents::of(path, data) {
            Contents::Binary => {
                return Self::of_binary(path, data).map_err(|error| DumpError::new(path, error));
            }
            Contents::Spec(format) => return Self::of_spec(path, data, format),
            Contents::Text(text) => text,
        };
        if let Some(dump) = parse(&text).map_err(|mistake| DumpError::on_line(path, &mistake))? {
            Ok(dump)
        } else if let Some(format) = spec_format(&text) {
            Self::of_spec(path, data, format)
        } else {
            let kinds = "not an ELF file, an archive, a spec or a dump from `readelf -g`";
            Err(DumpError::new(path, format_args!("{kinds}{}", what_else(data))))
        }
    }

    fn of_spec(path: &Path, data: &[u8], format: Format) -> Result<Self, DumpError> {
        let object =
            Spec::new(data, format).build().map_err(|error| DumpError::located(path, error))?;
        let bytes = object.to_bytes().map_err(|error| DumpError::new(path, error))?;
        Self::of_binary(path, &bytes).map_err(|error| DumpError::new(path, error))
    }
}

/// Recognises a spec whose name does not say, as on stdin, by the one key that it must have.
fn spec_format(text: &[u8]) -> Option<Format> {
    let sets_target = |line: &[u8]| {
        line.split_once_str("=").is_some_and(|(key, _)| key.trim_ascii() == b"target")
    };
    if text.trim_ascii_start().starts_with(b"{") && text.contains_str("\"target\"") {
        Some(Format::Json)
    } else {
        text.lines().any(sets_target).then_some(Format::Toml)
    }
}
