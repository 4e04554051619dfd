//! The error for a file that cannot be read as a dump, or cannot be blessed.

use std::fmt::Display;
use std::io;
use std::path::Path;

use crate::read::{ReadError, ReadErrorKind};
use crate::util::escape::shown;

/// A file that cannot be read as a dump, or cannot be blessed. The message names the file, the
/// place and the cause.
///
/// ```
/// use probelf::groups::{Dump, DumpErrorKind};
///
/// let cut_off = b"COMDAT group section [3] `.group' [foo] contains 2 sections:";
/// let error = Dump::read("foo.groups".as_ref(), cut_off).unwrap_err();
/// assert_eq!(error.kind(), DumpErrorKind::MalformedText);
/// assert!(error.to_string().starts_with("foo.groups:1: "));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct DumpError {
    kind: DumpErrorKind,
    message: String,
}

/// The kinds of [`DumpError`]. A kind is stable; the wording of a message is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DumpErrorKind {
    /// The file is not an ELF file, an archive, a spec or a text dump.
    Unrecognized,
    /// It is an ELF file or an archive that cannot be read, for this reason.
    Binary(ReadErrorKind),
    /// It is a text dump that is damaged or cut off.
    MalformedText,
    /// It is a spec with a mistake, or a spec while the `spec` feature is off.
    Spec,
    /// Blessing it would lose something other than the old dump.
    NotBlessable,
    /// It cannot be opened or written.
    Io,
}

impl DumpError {
    /// What sort of failure this is.
    pub fn kind(&self) -> DumpErrorKind {
        self.kind
    }

    pub(super) fn new(kind: DumpErrorKind, path: &Path, cause: impl Display) -> Self {
        Self::located(kind, path, format_args!(" {cause}"))
    }

    /// Like `new`, for a cause that starts with a line number. The result reads `path:7: cause`.
    pub(super) fn located(kind: DumpErrorKind, path: &Path, line_and_cause: impl Display) -> Self {
        Self { kind, message: format!("{}:{line_and_cause}", shown(path)) }
    }

    pub(super) fn in_binary(path: &Path, error: &ReadError) -> Self {
        Self::new(DumpErrorKind::Binary(error.kind()), path, error)
    }

    pub(super) fn io(path: &Path, error: &io::Error) -> Self {
        Self::new(DumpErrorKind::Io, path, error)
    }
}
