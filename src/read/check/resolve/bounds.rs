//! The symbols `__start_NAME` and `__stop_NAME`, which a linker defines only if it keeps a section
//! of that name.

use object::elf;

use super::ids::{CopyId, NameId, Names};
use crate::read::check::subject::Subject;
use crate::read::elf::Symbol;
use crate::util::hash::Map;

#[derive(Debug, Default)]
pub(in crate::read::check) struct Bounds {
    /// The name of the section that a symbol asks for, by its position among all globals.
    pub(super) wanted: Map<u32, NameId>,
    /// For each name that can have bounds, the object and the group of each such section.
    pub(super) sections: Map<NameId, Vec<(u32, Option<CopyId>)>>,
}

impl Bounds {
    pub(super) fn note_symbol(&mut self, names: &mut Names, position: u32, symbol: &Symbol) {
        if symbol.sym.st_shndx == elf::SHN_UNDEF
            && !symbol.is_weak()
            && let Some(section) =
                symbol.name.strip_prefix(b"__start_").or(symbol.name.strip_prefix(b"__stop_"))
        {
            self.wanted.insert(position, names.number(section));
        }
    }

    pub(super) fn note_sections(
        &mut self,
        names: &mut Names,
        subject: &Subject,
        object: u32,
        first_copy: CopyId,
    ) {
        let is_identifier = |name: &[u8]| {
            !name.is_empty() && name.iter().all(|&it| it.is_ascii_alphanumeric() || it == b'_')
        };
        for section in subject.sections.iter().filter(|section| is_identifier(section.name)) {
            let copy = subject.home(section).map(|at| first_copy + at);
            self.sections.entry(names.number(section.name)).or_default().push((object, copy));
        }
    }
}
