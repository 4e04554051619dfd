//! What a written profile leaves out, because llvm-profdata would reject or misread it.

use std::collections::BTreeMap;
use std::{fmt, io};

use crate::util::escape::Quoted;

/// Something that [`Profile::write`](crate::profile::Profile::write) had to leave out. It displays
/// as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Omission {
    /// What was left out.
    pub kind: OmissionKind,
    /// How many things of that kind.
    pub count: u64,
    /// The first function that it happened to. Empty if it is about the profile as a whole.
    pub function: String,
}

/// The kinds of [`Omission`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum OmissionKind {
    /// Counts whose index is above 65,535, for which LLVM rejects a whole sample profile.
    LargeIndex,
    /// Records and call targets whose names the text format has no way to spell.
    UnwritableName,
    /// The link from a caller to a copy inlined into it, where the format cannot nest that copy.
    /// Its counts are written as a record of their own.
    InlineContext,
    /// Records of a function that has a hotter record with another checksum. LLVM would add the two
    /// up, although their indices mean different blocks.
    OtherVersion,
    /// The value profiles and coverage bitmaps that came with counters. probelf does not read them.
    ValuesAndBitmaps,
}

impl fmt::Display for Omission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.kind {
            OmissionKind::LargeIndex => "counts with an index above 65,535, which LLVM rejects",
            OmissionKind::UnwritableName => "names that the text format cannot spell",
            OmissionKind::InlineContext => "the callers of inlined copies that LLVM cannot nest",
            OmissionKind::OtherVersion => "records whose function has a hotter version",
            OmissionKind::ValuesAndBitmaps => {
                return f.write_str("left out the value profiles and coverage bitmaps");
            }
        };
        write!(f, "left out {what}: {} in all, the first of {}", self.count, Quoted(&self.function))
    }
}

#[derive(Default)]
pub(super) struct Omissions(BTreeMap<OmissionKind, Omission>);

impl Omissions {
    pub fn note(&mut self, kind: OmissionKind, function: &str) {
        let first = || Omission { kind, count: 0, function: function.to_owned() };
        self.0.entry(kind).or_insert_with(first).count += 1;
    }

    pub fn into_list(self) -> Vec<Omission> {
        self.0.into_values().collect()
    }
}

/// LLVM rejects an empty profile too.
pub(super) fn nothing_left() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the text format cannot spell any function's name")
}

/// Whether a name can stand at the start of a line, and be read back the same.
pub(super) fn fits_on_a_line(name: &str) -> bool {
    let is_trimmed = !name.is_empty() && name.trim_ascii() == name;
    is_trimmed && !name.starts_with(['#', '\u{feff}']) && !name.contains(['\n', '\r', '\0'])
}
