//! What a section's header says besides its name, and the words for that in reports and goldens.

use std::fmt;

use object::elf;

use super::Bytes;

#[derive(Clone, Debug, Default)]
pub(crate) struct Attributes {
    pub kind: Kind,
    pub flags: Flags,
    /// At least 1, since 0 means the same.
    pub align: u64,
    /// The name of the section in `sh_link`, which is empty if there is none.
    pub link: Bytes,
}

/// An `sh_type`. It displays as its name if it has a common one, and otherwise in hex.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Kind(pub u32);

const KINDS: [(elf::SectionType, &str); 9] = [
    (elf::SHT_PROGBITS, "PROGBITS"),
    (elf::SHT_NOBITS, "NOBITS"),
    (elf::SHT_NOTE, "NOTE"),
    (elf::SHT_REL, "REL"),
    (elf::SHT_RELA, "RELA"),
    (elf::SHT_CREL, "CREL"),
    (elf::SHT_INIT_ARRAY, "INIT_ARRAY"),
    (elf::SHT_FINI_ARRAY, "FINI_ARRAY"),
    (elf::SHT_PREINIT_ARRAY, "PREINIT_ARRAY"),
];

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match KINDS.iter().find(|(kind, _)| kind.0 == self.0) {
            Some((_, name)) => f.write_str(name),
            None => write!(f, "{:#x}", self.0),
        }
    }
}

/// An `sh_flags`. It displays as readelf's letters, with any other bits in hex after a `+`, or as
/// `none`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Flags(pub u64);

const LETTERS: [(elf::SectionFlags, char); 13] = [
    (elf::SHF_WRITE, 'W'),
    (elf::SHF_ALLOC, 'A'),
    (elf::SHF_EXECINSTR, 'X'),
    (elf::SHF_MERGE, 'M'),
    (elf::SHF_STRINGS, 'S'),
    (elf::SHF_INFO_LINK, 'I'),
    (elf::SHF_LINK_ORDER, 'L'),
    (elf::SHF_OS_NONCONFORMING, 'O'),
    (elf::SHF_GROUP, 'G'),
    (elf::SHF_TLS, 'T'),
    (elf::SHF_COMPRESSED, 'C'),
    (elf::SHF_GNU_RETAIN, 'R'),
    (elf::SHF_EXCLUDE, 'E'),
];

impl fmt::Display for Flags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = self.0;
        for (flag, letter) in LETTERS.into_iter().filter(|(flag, _)| self.0 & flag.0 != 0) {
            rest &= !flag.0;
            write!(f, "{letter}")?;
        }
        match rest {
            _ if self.0 == 0 => f.write_str("none"),
            0 => Ok(()),
            _ => write!(f, "+{rest:#x}"),
        }
    }
}

#[cfg(feature = "golden")]
impl Kind {
    pub fn parse(text: &str) -> Option<Self> {
        let named = KINDS.iter().find(|(_, name)| *name == text).map(|(kind, _)| kind.0);
        named.or_else(|| u32::from_str_radix(text.strip_prefix("0x")?, 16).ok()).map(Self)
    }
}

#[cfg(feature = "golden")]
impl Flags {
    pub fn parse(text: &str) -> Option<Self> {
        let (letters, rest) = match text.split_once("+0x") {
            Some((letters, digits)) => (letters, u64::from_str_radix(digits, 16).ok()?),
            None if text == "none" => ("", 0),
            None => (text, 0),
        };
        let add = |bits, letter| Some(bits | LETTERS.iter().find(|it| it.1 == letter)?.0.0);
        letters.chars().try_fold(rest, add).map(Self)
    }
}
