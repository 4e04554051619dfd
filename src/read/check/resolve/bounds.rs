//! The symbols `__start_NAME` and `__stop_NAME`, which a linker defines only if it keeps a section
//! of that name.

use object::elf;

use super::inputs::{CopyId, Inputs, NameId, Names};
use super::load::Replay;
use crate::read::check::subject::Subject;
use crate::read::elf::Symbol;
use crate::util::hash::Map;

#[derive(Debug, Default)]
pub(in crate::read::check) struct Bounds {
    /// The name of the section that a symbol asks for, by its position in [`Inputs::globals`].
    wanted: Map<u32, NameId>,
    /// For each name that can have bounds, the object and the group of each such section.
    sections: Map<NameId, Vec<(u32, Option<CopyId>)>>,
}

/// A bound that is needed, though all its sections are discarded.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct LostBound {
    /// A position in [`Inputs::globals`].
    pub user: u32,
    pub section: NameId,
    /// The first group that has such a section, and the copy that is kept in its place.
    pub loser: CopyId,
    pub winner: CopyId,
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

    /// The bounds that kept code needs in vain, once for each name of a section. `is_defined` says
    /// whether the link has an ordinary definition of a name.
    pub(super) fn lost(
        &self,
        inputs: &Inputs,
        replay: &Replay,
        is_defined: impl Fn(NameId) -> bool,
    ) -> Vec<LostBound> {
        let mut first_users = Map::default();
        for used in &inputs.uses {
            let Some(&section) = self.wanted.get(&used.global) else { continue };
            let user = &inputs.globals[used.global as usize];
            if replay.keeps(user.object as usize, used.from) && !is_defined(user.name) {
                first_users.entry(section).or_insert(used.global);
            }
        }
        let lost = |(section, user)| {
            let places = self.sections.get(&section)?;
            if places.iter().any(|&(object, copy)| replay.keeps(object as usize, copy)) {
                return None;
            }
            let mut copies = places.iter().filter_map(|&(_, copy)| copy);
            copies.find_map(|loser| {
                Some(LostBound { user, section, loser, winner: replay.beaten_by[loser as usize]? })
            })
        };
        first_users.into_iter().filter_map(lost).collect()
    }
}
