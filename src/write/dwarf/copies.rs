//! Keeps GNU ld from applying one object's debug info to another object's copy of a function.
//!
//! When it drops a comdat section, it redirects the debug info to the copy that it keeps, if that has
//! the same size and defines the same symbols. gdb may then show the lines of the dropped copy. So
//! each copy gets a label that is named after its debug info. Copies then match only if that does.

use std::hash::Hasher;

use gimli::write::RelocationTarget;

use super::serialize::Serialized;
use crate::util::hash::{KeyHasher, Map};
use crate::write::{
    Binding, Definition, Error, Object, SectionFlags, Symbol, SymbolKind, Visibility,
};

impl Object {
    /// Labels each section of comdat code that the debug info in `all` describes.
    pub(super) fn tell_copies_apart(&mut self, all: &[Serialized]) -> Result<(), Error> {
        let (symbols, sections) = (&self.builder.symbols, &self.builder.sections);
        let (mut hasher, mut described) = (KeyHasher::default(), Map::default());
        for serialized in all.iter().filter(|it| it.id != gimli::SectionId::EhFrame) {
            hasher.write(&serialized.bytes);
            described.extend(serialized.relocations.iter().filter_map(|relocation| {
                let RelocationTarget::Symbol(position) = relocation.target else { return None };
                let (symbol, entry, _) = symbols.at_position(position)?;
                let section = sections.get(entry.section?);
                let is_code = sections.header(section).flags.contains(SectionFlags::EXECUTE);
                let is_comdat = sections.groups[section.group?.get()].comdat;
                (is_code && is_comdat).then_some((entry.section, symbol))
            }));
        }
        let name = format!(".Ldebug.{:016x}", hasher.finish());
        described.into_values().try_for_each(|function| {
            // Profilers take no such symbol for a function.
            let label = Symbol::new(self.distinct_symbol(&name)?).kind(SymbolKind::NoType).size(0);
            let label = label.binding(Binding::Local).visibility(Visibility::Hidden);
            self.add_symbol(label, Definition::Alias(function))
        })
    }
}
