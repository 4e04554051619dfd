//! Brings both sides' names to one spelling, so that they can be compared.
//!
//! A text dump keeps less of a name than an object does, and llvm-readelf and GNU readelf lose
//! different things. Whatever one side may have lost is removed from the other side too. For
//! example, GNU readelf cuts a section's name at 256 characters, so when one side may be its
//! output, the other side's names are cut there as well.

use std::borrow::Cow;

use crate::format::names::SUFFIXED_PROBES_PREFIX;
use crate::read::groups::{Dump, DumpedGroup, FileGroups};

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
}

impl Spelling {
    /// Infers from the text dumps among `dumps` what they may have lost.
    pub fn common_to(dumps: [&Dump; 2]) -> Self {
        let texts = || dumps.into_iter().filter(|dump| dump.is_from_text);
        let could_be_gnu = |dump: &Dump| {
            let mut members = dump.files.iter().flat_map(|file| &file.members);
            members.all(|member| gnu_leaves_alone(dump.text(member.name)))
        };
        let has_blank = |dump: &Dump| {
            let mut groups = dump.files.iter().flat_map(|file| &file.groups);
            groups.any(|group| dump.text(group.symbol).is_empty())
        };
        Self {
            trimmed: texts().next().is_some(),
            gnu_names: texts().any(could_be_gnu),
            blank_signatures: texts().any(has_blank),
        }
    }

    pub fn signature<'a>(self, dump: &'a Dump, file: &FileGroups, group: &DumpedGroup) -> &'a [u8] {
        let symbol = dump.text(group.symbol);
        if !self.blank_signatures {
            return dump.text(group.signature);
        }
        let mut members = file.members[group.members.clone()].iter();
        let name = self.section(symbol);
        if members.any(|member| self.section(dump.text(member.name)) == name) {
            b""
        } else {
            symbol
        }
    }

    pub fn section(self, name: &[u8]) -> Cow<'_, [u8]> {
        match if self.trimmed { name.trim_ascii() } else { name } {
            name if self.gnu_names && !gnu_leaves_alone(name) => as_gnu_prints(name).into(),
            name => name.into(),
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

/// The name by which a file is matched: the last component of its path, or of its member name. It
/// is `foo.o` for `dir/foo.o`, for `lib.a(foo.o)`, and for GNU readelf's `thin.a[dir/foo.o]`.
pub(super) fn file_name(title: &[u8]) -> &[u8] {
    let inside = |open: u8, close: u8| {
        let rest = title.strip_suffix(&[close])?;
        let mut depth = 1_usize;
        let start = rest.iter().rposition(|&byte| {
            depth = depth + usize::from(byte == close) - usize::from(byte == open);
            depth == 0
        })?;
        Some(&rest[start + 1..])
    };
    let path = inside(b'(', b')').or_else(|| inside(b'[', b']')).unwrap_or(title);
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}
