//! Why a profile cannot be read, merged or used.

use std::fmt::Display;

use crate::format::probe::CfgHash;
use crate::util::escape::Quoted;

/// Bytes that are not a profile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ParseError {
    line: usize,
    message: String,
}

impl ParseError {
    /// The line at fault, counted from 1. It is 1 for a binary file, whose message gives an offset.
    pub fn line(&self) -> usize {
        self.line
    }

    pub(super) fn on_line(line: usize, cause: impl Display) -> Self {
        Self { line, message: format!("line {line}: {cause}") }
    }

    pub(super) fn at_offset(offset: usize, cause: impl Display) -> Self {
        Self { line: 1, message: format!("offset {offset:#x}: {cause}") }
    }

    pub(super) fn of_whole_file(cause: impl Display) -> Self {
        Self { line: 1, message: cause.to_string() }
    }
}

/// Two profiles whose counts do not mean the same, and so cannot be added up.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a profile of {added} cannot be merged into one of {existing}")]
pub struct MergeError {
    pub(super) existing: String,
    pub(super) added: String,
}

/// A profile that describes another version of a function.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("function {}: {}", Quoted(.function), match .found {
    Some(found) => format!("its profile is stale: the CFG checksum was {found} and is now {expected}"),
    None => "its profile has no CFG checksum; it is cut short, or not made from pseudo probes".into(),
})]
#[non_exhaustive]
pub struct StaleProfile {
    /// The function's name.
    pub function: String,
    /// The checksum of the function as it is now.
    pub expected: CfgHash,
    /// The checksum in the profile.
    pub found: Option<CfgHash>,
}
