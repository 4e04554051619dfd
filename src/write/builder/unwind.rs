//! Keeps an object to one `.eh_frame`, and tells which code that describes.

use super::staging::Request;
use super::{Object, Section};
use crate::write::error::{Cause, Error};
use crate::write::sections::name::Name;

const EH_FRAME: &str = ".eh_frame";

impl Object {
    /// Adds all of these sections or none. An `.eh_frame` among them is appended to the one that
    /// the object has, since some linkers read only one.
    pub(crate) fn add_sections_joining_unwind(
        &mut self,
        sections: &[Section],
    ) -> Result<(), Error> {
        let Some(mut current) = sections.first() else { return Ok(()) };
        let staged = self.transact(|object| {
            sections.iter().try_for_each(|section| {
                current = section;
                object.stage_or_append(section)
            })
        });
        staged.map_err(|cause| current.blame(cause))
    }

    fn stage_or_append(&mut self, section: &Section) -> Result<(), Cause> {
        let name = Name::intern(&section.name, &mut self.symbols)?;
        let existing =
            self.sections.ungrouped(name, &self.symbols).filter(|_| section.name == EH_FRAME);
        let Some(destination) = existing else {
            return self.stage_section(section, None).map(drop);
        };
        // Padding between two entries would read as the end of the table.
        let mut contents = section.contents.clone();
        contents.align = Some(1);
        self.stage_contents(destination, &Request::raw(&contents), false).map(drop)
    }

    /// A test of whether some `.eh_frame` section already points to where a symbol is defined.
    #[cfg(feature = "any-cranelift")]
    pub(crate) fn unwind_coverage(&self) -> impl Fn(crate::write::SymbolId) -> bool {
        use crate::write::sections::Referred;
        let store = &self.sections.store;
        let pieces = (0..store.piece_count()).map(|position| store.piece(position));
        let pieces =
            pieces.filter(|it| self.sections.get(it.section).name().is(EH_FRAME, &self.symbols));
        let places = pieces.flat_map(|piece| piece.relocations).filter_map(|relocation| {
            let (symbol, start) = match relocation.referent.unpack() {
                Referred::Symbol(symbol) => (symbol, self.symbols[symbol].value),
                Referred::SectionOf(symbol) => (symbol, 0),
                Referred::Nothing => return None,
            };
            Some((
                self.symbols[symbol].section?,
                start.wrapping_add_signed(store.detail(relocation).1),
            ))
        });
        let places: std::collections::HashSet<_> = places.collect();
        move |symbol| {
            let entry = self.symbols.resolve(symbol).map(|index| self.symbols[index]);
            entry.is_ok_and(|it| {
                it.section.is_some_and(|section| places.contains(&(section, it.value)))
            })
        }
    }
}
