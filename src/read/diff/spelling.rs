//! Brings both sides' names to one spelling.
//!
//! A text dump keeps less than an object does, and the two readelfs keep different things. What
//! one side has lost is taken from the other too.

use std::borrow::Cow;

use crate::format::names::SUFFIXED_PROBES_PREFIX;
use crate::read::groups::{Dump, DumpedGroup, FileGroups};

/// Where GNU readelf cuts a section's name.
const GNU_NAME_LIMIT: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Spelling {
    /// Spaces around a name cannot be told from a dump's layout.
    trimmed: bool,
    /// GNU readelf escapes and cuts section names.
    gnu_names: bool,
    /// llvm-readelf prints `[]` where a section symbol is the signature, and GNU readelf the
    /// section's name.
    blank_signatures: bool,
}

impl Spelling {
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

/// What a file is matched by: `foo.o` for `dir/foo.o`, `lib.a(foo.o)`, or GNU readelf's
/// `thin.a[dir/foo.o]`.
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
