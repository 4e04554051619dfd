//! Keeps an object to one `.eh_frame`, and tells which code that describes.

use super::request::Request;
use super::{Builder, Section};
use crate::format::frames::{self, FrameLayout};
use crate::format::names::EH_FRAME;
use crate::util::hash::Set;
use crate::write::error::{Cause, Error};
use crate::write::index::SectionIndex;
use crate::write::sections::name::Name;
use crate::write::sections::{Piece, Referred};
use crate::write::symbols::SymbolId;

impl Builder {
    /// Adds all of these sections or none. An `.eh_frame` among them is appended to the one that
    /// the object has, since some linkers read only one.
    pub fn add_sections_joining_unwind(&mut self, sections: &[Section]) -> Result<(), Error> {
        let Some(mut current) = sections.first() else { return Ok(()) };
        let mut overwrites = Vec::new();
        let staged = self.transact(|object| {
            sections.iter().try_for_each(|section| {
                current = section;
                object.stage_or_append(section, &mut overwrites)
            })
        });
        staged.map_err(|cause| current.blame(cause))?;
        for (position, byte) in overwrites {
            self.sections.store.bytes[position] = byte;
        }
        Ok(())
    }

    /// `overwrites` receives the bytes of the store to change if the section is committed.
    fn stage_or_append(
        &mut self,
        section: &Section,
        overwrites: &mut Vec<(usize, u8)>,
    ) -> Result<(), Cause> {
        let name = Name::intern(&section.name, &mut self.symbols)?;
        let existing =
            self.sections.ungrouped(name, &self.symbols).filter(|_| section.name == EH_FRAME);
        let Some((destination, index)) = existing.and_then(|it| Some((it, it.existing?))) else {
            return self.stage_section(section, None).map(drop);
        };
        // Padding between two entries would read as the end of the table.
        let mut contents = section.contents.clone();
        contents.align = Some(1);

        // So would a terminator. The store cannot take that back, so the new entries start on top
        // of it, and it moves to their end. No relocation comes before the end of a record's header.
        let zeros = self.frame_layout(index).terminator;
        let is_movable = zeros <= frames::HEADER_SIZE.min(contents.bytes.len())
            && contents.relocations.iter().all(|it| it.offset as usize >= zeros);
        if is_movable {
            let positions = Vec::from_iter(self.pieces_of(index).flat_map(|piece| piece.bytes));
            let terminator = positions[positions.len() - zeros..].iter().copied();
            overwrites.extend(terminator.zip(contents.bytes.drain(..zeros)));
            contents.bytes.extend(std::iter::repeat_n(0, zeros));
            contents.relocations.iter_mut().for_each(|it| it.offset -= zeros as u32);
            contents.distances.iter_mut().for_each(|it| it.offset -= zeros as u32);
        }
        self.stage_contents(destination, &Request::raw(&contents)).map(drop)
    }

    fn pieces_of(&self, section: SectionIndex) -> impl Iterator<Item = Piece<'_>> {
        let store = &self.sections.store;
        let pieces = (0..store.piece_count()).map(|position| store.piece(position));
        pieces.filter(move |piece| piece.section == section)
    }

    fn frame_layout(&self, section: SectionIndex) -> FrameLayout {
        let pieces = self.pieces_of(section).map(|piece| &self.sections.store.bytes[piece.bytes]);
        FrameLayout::of(&Vec::from_iter(pieces).concat(), self.target.byte_order())
    }

    pub(super) fn unwind_coverage(&self) -> impl Fn(SymbolId) -> bool {
        let mut places = Set::default();
        for (index, _) in self.sections.iter().filter(|it| it.1.name().is(EH_FRAME, &self.symbols))
        {
            let layout = self.frame_layout(index);
            for relocation in self.pieces_of(index).flat_map(|piece| piece.relocations) {
                let (symbol, start) = match relocation.referent.unpack() {
                    _ if layout.is_personality(relocation.offset as usize) => continue,
                    Referred::Symbol(symbol) => (symbol, self.symbols[symbol].value),
                    Referred::SectionOf(symbol) => (symbol, 0),
                    Referred::Nothing => continue,
                };
                let offset = start.wrapping_add_signed(self.sections.store.detail(relocation).1);
                places.extend(self.symbols[symbol].section.map(|section| (section, offset)));
            }
        }
        move |symbol| {
            let entry = self.symbols.resolve(symbol).map(|index| self.symbols[index]);
            entry.is_ok_and(|it| {
                it.section.is_some_and(|section| places.contains(&(section, it.value)))
            })
        }
    }
}
