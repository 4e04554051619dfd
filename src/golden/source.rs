//! Gets a dump from any kind of file that holds or describes one.

use std::borrow::Cow;
use std::path::Path;

use bstr::ByteSlice;

use super::error::{DumpError, DumpErrorKind};
use super::parse::parse;
use super::sorted;
use crate::read::elf::{is_archive, is_elf, what_else};
use crate::read::groups::Dump;
use crate::util::text;

/// Which syntax a spec is in. `spec::Format` exists only with its feature, and a spec must be
/// recognised without it too.
#[derive(Clone, Copy)]
pub(super) enum Syntax {
    Toml,
    Json,
}

/// What a file is, judged by its magic number and its extension. `Text` is anything else, converted
/// from UTF-16 if need be. It may still turn out to be a spec.
pub(super) enum Contents<'a> {
    Binary,
    Spec(Syntax),
    Text(Cow<'a, [u8]>),
}

impl<'a> Contents<'a> {
    pub fn of(path: &Path, data: &'a [u8]) -> Self {
        let ends_in = |ending| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(ending));
        if is_elf(data) || is_archive(data) {
            return Self::Binary;
        } else if ends_in("json") {
            return Self::Spec(Syntax::Json);
        } else if ends_in("toml") {
            return Self::Spec(Syntax::Toml);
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
    /// other text around it, and with or without FileCheck prefixes. It may also be in the sorted form
    /// that [`bless_with`](super::diff::bless_with) writes.
    ///
    /// ```
    /// use probelf::groups::Dump;
    ///
    /// let text = b"# CHECK: COMDAT group section [3] `.group' [foo] contains 1 sections:
    ///              # CHECK-NEXT: [4] .text.foo";
    /// let dump = Dump::read("foo.test".as_ref(), text)?;
    /// assert!(dump.to_string().ends_with("   [    4]   .text.foo\n"));
    /// # Ok::<(), probelf::groups::DumpError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `data` is none of these, or is malformed or cut off.
    pub fn read(path: &Path, data: &[u8]) -> Result<Self, DumpError> {
        let text = match Contents::of(path, data) {
            Contents::Binary => {
                return Self::of_binary(path, data)
                    .map_err(|error| DumpError::in_binary(path, &error));
            }
            Contents::Spec(syntax) => return Self::of_spec(path, data, syntax),
            Contents::Text(text) => text,
        };
        let malformed = |mistake| DumpError::located(DumpErrorKind::MalformedText, path, mistake);
        if sorted::find(&text) {
            Ok(sorted::parse(&text).map_err(malformed)?.dump)
        } else if let Some(dump) = parse(&text).map_err(malformed)? {
            Ok(dump)
        } else if let Some(syntax) = spec_syntax(&text) {
            Self::of_spec(path, data, syntax)
        } else {
            let kinds = "not an ELF file, an archive, a spec or a dump from `readelf -g`";
            Err(DumpError::new(
                DumpErrorKind::Unrecognized,
                path,
                format_args!("{kinds}{}", what_else(data)),
            ))
        }
    }

    #[cfg(feature = "spec")]
    fn of_spec(path: &Path, data: &[u8], syntax: Syntax) -> Result<Self, DumpError> {
        use crate::read::groups::FileGroups;
        use crate::spec::{Format, NamedObject, Spec};
        let format = match syntax {
            Syntax::Toml => Format::Toml,
            Syntax::Json => Format::Json,
        };
        // Several objects count as the archive that `emit` makes of them.
        let mut parts = Vec::new();
        let built = Spec::new(data, format).build_each(|NamedObject { name, object, .. }| {
            let member = name.map(|name| format!("{name}.o"));
            let bytes = object.into_bytes();
            let bytes = bytes.map_err(|error| DumpError::new(DumpErrorKind::Spec, path, error));
            parts.push(bytes.and_then(|bytes| {
                FileGroups::read(path, member.as_ref().map(String::as_bytes), &bytes)
                    .map_err(|error| DumpError::in_binary(path, &error))
            }));
        });
        built.map_err(|error| DumpError::located(DumpErrorKind::Spec, path, error))?;
        Ok(Self { files: parts.into_iter().collect::<Result<_, _>>()?, ..Self::default() })
    }

    #[cfg(not(feature = "spec"))]
    fn of_spec(path: &Path, _: &[u8], _: Syntax) -> Result<Self, DumpError> {
        Err(DumpError::new(
            DumpErrorKind::Spec,
            path,
            "reading a spec needs probelf's `spec` feature",
        ))
    }
}

/// Recognises a spec by its one required key, `target`. This is for a file whose name has no
/// telling extension, such as stdin.
fn spec_syntax(text: &[u8]) -> Option<Syntax> {
    let sets_target = |line: &[u8]| {
        line.split_once_str("=").is_some_and(|(key, _)| key.trim_ascii() == b"target")
    };
    if text.trim_ascii_start().starts_with(b"{") && text.contains_str("\"target\"") {
        Some(Syntax::Json)
    } else {
        text.lines().any(sets_target).then_some(Syntax::Toml)
    }
}
