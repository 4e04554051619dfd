//! Why a file cannot be read.

use std::fmt::Display;

use crate::format::probe::decode::Malformed;

/// A file that cannot be read. The message gives the place in the file and the cause, and leaves
/// the file's name to the caller.
///
/// ```
/// use probelf::ReadErrorKind;
/// use probelf::probes::Probes;
///
/// let error = Probes::decode(b"\0asm\x01\0\0\0").unwrap_err();
/// assert_eq!(error.kind(), ReadErrorKind::NotElf);
/// assert_eq!(error.to_string(), "not an ELF file but a WebAssembly module");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ReadError {
    kind: ReadErrorKind,
    message: Box<str>,
}

/// The kinds of [`ReadError`]. A kind is stable; the wording of a message is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReadErrorKind {
    /// The file is of another format, or empty.
    NotElf,
    /// Its headers or tables are damaged or cut off.
    Malformed,
    /// Its probes or descriptors cannot be decoded.
    MalformedProbes,
    /// It has no symbol table, without which probes cannot be placed.
    Stripped,
    /// It is valid, but of a sort that this operation does not accept.
    Unsupported,
    /// It holds something that a spec's functions and data items cannot express. `lift` then falls
    /// back to raw sections, so no function returns this.
    Unrepresentable,
    /// It goes past one of the [`limits`](crate::limits).
    LimitExceeded,
    /// It is a thin archive, and the file of one of its members cannot be read.
    Io,
}

impl ReadError {
    /// What sort of failure this is.
    pub fn kind(&self) -> ReadErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ReadErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string().into() }
    }

    pub(crate) fn malformed(message: impl Display) -> Self {
        Self::new(ReadErrorKind::Malformed, message)
    }

    /// An error in the probes or descriptors of `section`.
    pub(crate) fn in_probe_data(section: impl Display, error: &Malformed) -> Self {
        let kind = match error.is_past_limit() {
            true => ReadErrorKind::LimitExceeded,
            false => ReadErrorKind::MalformedProbes,
        };
        Self::new(kind, format_args!("{section}, {error}"))
    }

    /// Puts the place in the file, such as a section, in front of the message.
    pub(crate) fn at(self, place: impl Display) -> Self {
        Self::new(self.kind, format_args!("{place}: {}", self.message))
    }
}
