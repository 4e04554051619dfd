//! Why a recording gives no profile.

use std::fmt::Display;
use std::io;

use crate::util::escape::Quoted;

/// A recording that cannot be used. The message gives the place and the cause, and leaves the
/// file's name to the caller.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct RecordingError {
    kind: RecordingErrorKind,
    message: String,
}

/// The kinds of [`RecordingError`]. A kind is stable; the wording of a message is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RecordingErrorKind {
    /// The file is not a recording of any kind that probelf reads.
    Unrecognized,
    /// It is a profile already, which [`Profile::parse`](crate::profile::Profile::parse) reads.
    Profile,
    /// It is damaged or cut off.
    Malformed,
    /// It was made with options that leave out what is needed, or that probelf cannot read.
    Unsupported,
    /// It recorded another build of the program.
    OtherBuild,
    /// Nothing in it ran in code of the program that has probes.
    NoSamples,
    /// It goes past one of the [`limits`](crate::limits).
    LimitExceeded,
    /// Reading it failed.
    Io,
    /// Its counts are in another [`Unit`](crate::profile::Unit) than those added before.
    OtherUnit,
}

impl RecordingError {
    /// What sort of failure this is.
    pub fn kind(&self) -> RecordingErrorKind {
        self.kind
    }

    pub(super) fn new(kind: RecordingErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(super) fn malformed(message: impl Display) -> Self {
        Self::new(RecordingErrorKind::Malformed, message)
    }

    pub(super) fn unsupported(message: impl Display) -> Self {
        Self::new(RecordingErrorKind::Unsupported, message)
    }

    pub(super) fn no_samples(message: impl Display) -> Self {
        Self::new(RecordingErrorKind::NoSamples, message)
    }

    pub(super) fn over_limit(message: impl Display) -> Self {
        Self::new(RecordingErrorKind::LimitExceeded, message)
    }

    pub(super) fn too_many(limit: usize, what: &str) -> Self {
        Self::over_limit(format_args!("it has more than {limit} {what}"))
    }

    pub(super) fn unrecognized(why: &str) -> Self {
        let cause = format_args!(
            "not a recording: {why}; expected a callgrind file, perf.data, the output of \
             `perf script`, or llvm-profgen's unsymbolized counts"
        );
        Self::new(RecordingErrorKind::Unrecognized, cause)
    }

    pub(super) fn other_build(evidence: impl Display) -> Self {
        let cause = format_args!("it is a recording of another build: {evidence}");
        Self::new(RecordingErrorKind::OtherBuild, cause)
    }

    pub(super) fn moved(function: &[u8]) -> Self {
        Self::other_build(format_args!("{} was at other addresses", Quoted(function)))
    }

    pub(super) fn io(error: io::Error) -> Self {
        Self::new(RecordingErrorKind::Io, format_args!("cannot read it: {error}"))
    }

    /// Says where in the file this happened.
    pub(super) fn at(self, place: impl Display) -> Self {
        Self::new(self.kind, format_args!("{place}: {}", self.message))
    }
}
