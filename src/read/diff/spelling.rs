//! Brings both sides' names to one spelling, so that they can be compared.
//!
//! A text dump keeps less of a name than an object does, and llvm-readelf and GNU readelf lose
//! different things. Whatever one side may have lost is removed from the other side too. For
//! example, GNU readelf cuts a section's name at 256 characters, so when one side may be its
//! output, the other side's names are cut there as well.

use std::borrow::Cow;

use super::Options;
use crate::format::names::SUFFIXED_PROBES_PREFIX;
use crate::read::groups::{Dump, DumpedGroup, FileGroups, file_without_hashes, without_hashes};

/// Where GNU readelf cuts a section's name.
const GNU_NAME_LIMIT: usize = 256;

/// Which losses to apply to the names of both sides.
#[derive(Clone, Copy)]
pub(super) struct Spelling {
    /// Drop the spaces around section names. In a text dump they look like part of the layout.
    trimmed: bool,
    /// Escape and cut section names as GNU readelf does.
    gnu_names: bool,
    /// Treat a signature that is the name of one of the group's members as empty. Where the
    /// signature is a section symbol, llvm-readelf prints `[]` and GNU readelf the section's name.
    blank_signatures: bool,
    /// Apply [`without_hashes`].
    masked: bool,
}

impl Spelling {
    /// Infers from the text dumps among `dumps` what they may have lost.
    pub fn common_to(dumps: [&Dump; 2], options: Options) -> Self {
        let texts = || dumps.into_iter().filter(|dump| dump.is_from_text);
        let could_be_gnu = |dump: &Dump| {
            let mut members = dump.files.iter().flat_map(|file| &file.members);
            members.all(|member| gnu_leaves_alone(&member.name))
        };
        let has_blank = |dump: &Dump| {
            let mut groups = dump.files.iter().flat_map(|file| &file.groups);
            groups.any(|group| group.symbol.is_empty())
        };
        Self {
            trimmed: texts().next().is_some(),
            gnu_names: texts().any(could_be_gnu),
            blank_signatures: texts().any(has_blank),
            masked: options.ignore_hashes || dumps.iter().any(|dump| dump.is_masked),
        }
    }

    pub fn signature<'a>(self, file: &FileGroups, group: &'a DumpedGroup) -> Cow<'a, [u8]> {
        let symbol = &group.symbol;
        if !self.blank_signatures {
            return self.mask(&group.signature);
        }
        let mut members = file.members[group.members.clone()].iter();
        let name = self.section(symbol);
        if members.any(|member| self.section(&member.name) == name) {
            Cow::Borrowed(b"")
        } else {
            self.mask(symbol)
        }
    }

    /// The name by which a file is matched with one of the other side.
    pub fn file(self, file: &FileGroups) -> Cow<'_, [u8]> {
        if self.masked { file_without_hashes(file.name()).into() } else { file.name().into() }
    }

    pub fn mask(self, name: &[u8]) -> Cow<'_, [u8]> {
        if self.masked { without_hashes(name) } else { name.into() }
    }

    pub fn section(self, name: &[u8]) -> Cow<'_, [u8]> {
        match if self.trimmed { name.trim_ascii() } else { name } {
            name if self.gnu_names && !gnu_leaves_alone(name) => {
                self.mask(&as_gnu_prints(name)).into_owned().into()
            }
            name => self.mask(name),
        }
    }

    /// `.pseudo_probe.<signature>`, in this spelling.
    pub fn suffixed_probes(self, signature: &[u8]) -> Vec<u8> {
        self.section(&[SUFFIXED_PROBES_PREFIX.as_bytes(), signature].concat()).into_owned()
    }
}

/// Whether GNU readelf prints this section name unchanged.
fn gnu_leaves_alone(name: &[u8]) -> bool {
    name.len() <= GNU_NAME_LIMIT && name.iter().all(|byte| (b' '..=b'~').contains(byte))
}

fn as_gnu_prints(name: &[u8]) -> Vec<u8> {
    let mut printed = Vec::new();
    for &byte in name {
        let whole = printed.len();
        match byte {
            0..b' ' => printed.extend([b'^', byte + b'@']),
            0x80.. => printed.extend(format!("<{byte:02X}>").bytes()),
            _ => printed.push(byte),
        }
        if printed.len() > GNU_NAME_LIMIT {
            printed.truncate(whole);
            break;
        }
    }
    printed.trim_ascii_end().to_vec()
}
