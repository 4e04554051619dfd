//! How the definitions of one name get along in a link.

use object::elf;

use super::ids::{NameId, Names};
use crate::read::check::Linker;
use crate::read::elf::{Section, Symbol};

/// Sections of this prefix are the forerunners of groups. A letter for their kind, a dot and their
/// signature follow.
const LINK_ONCE: &[u8] = b".gnu.linkonce.";

/// Whether a link fails if it keeps a definition and another one that clashes too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Clash {
    Never,
    Always,
    /// It is in a link-once section. GNU ld and gold take that for a copy of the groups of this
    /// signature, but lld and mold do not.
    LinkOnce(NameId),
}

impl Clash {
    pub fn of(names: &mut Names, symbol: &Symbol, section: Option<&Section>) -> Self {
        if symbol.is_weak() || (section.is_none() && symbol.sym.st_shndx == elf::SHN_COMMON) {
            return Self::Never;
        }
        match section.and_then(|section| section.name.strip_prefix(LINK_ONCE)) {
            None => Self::Always,
            // Old versions of glibc have this one, so every linker makes an exception for it.
            Some(_) if symbol.name == b"__x86.get_pc_thunk.bx" => Self::Never,
            Some(rest) => {
                let signature = rest.splitn(2, |&byte| byte == b'.').last();
                Self::LinkOnce(names.number(signature.unwrap_or(rest)))
            }
        }
    }

    /// Whether `linker` takes this definition for a copy of one in a group of this signature.
    pub fn merges_with(self, signature: Option<NameId>, linker: Linker) -> bool {
        matches!(linker, Linker::Bfd | Linker::Gold) && Some(self) == signature.map(Self::LinkOnce)
    }
}

/// Whether a later definition can take its place. That goes for common, unique and link-once
/// symbols as for weak ones.
pub(super) fn gives_way(symbol: &Symbol, section: Option<&Section>) -> bool {
    match section {
        Some(section) => {
            symbol.sym.st_info.st_bind() != elf::STB_GLOBAL || section.name.starts_with(LINK_ONCE)
        }
        None => symbol.is_weak() || symbol.sym.st_shndx == elf::SHN_COMMON,
    }
}

/// The `name` of `name@@VERSION`, which is how other objects refer to it.
pub(super) fn less_default_version<'a>(symbol: &Symbol<'a>) -> Option<&'a [u8]> {
    let (name, version) = symbol.name.split_at(memchr::memchr(b'@', symbol.name)?);
    version.starts_with(b"@@").then_some(name)
}
