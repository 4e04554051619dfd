//! Lets the items of a comdat group be linked twice, in formats that have no groups.
//!
//! On Mach-O each is a weak definition. On COFF each is a comdat by itself, known by its own name.
//! A local item stays an ordinary one, which every object keeps for itself.

use super::module::Linkage;
use super::root::builder::FileFormat;
use super::root::items::Items;
use super::symbol_of;
use super::upstream::ObjectProduct;
use super::upstream::object::write::{Comdat, Object, Symbol, SymbolId, SymbolSection};
use super::upstream::object::{ComdatKind, SymbolScope};

pub(super) fn apply(product: &mut ObjectProduct, items: &Items, format: FileFormat) {
    for (id, _) in
        items.iter().filter(|(_, item)| item.group.is_some() && item.definition.is_some())
    {
        let symbol = symbol_of(product, id);
        match (format, items.linkage(id)) {
            (_, Linkage::Local) => {}
            (FileFormat::Coff, _) => make_coff_comdat(&mut product.object, symbol),
            // It was declared as preemptible, which made it weak but also visible.
            (_, Linkage::Hidden) => product.object.symbol_mut(symbol).scope = SymbolScope::Linkage,
            _ => {}
        }
    }
}

fn make_coff_comdat(object: &mut Object, item: SymbolId) {
    let Some(section) = object.symbol(item).section.id() else { return };
    object.section_symbol(section);
    // The symbol that names a comdat must come after that of its section, and the item's came
    // first. So a new one defines the item, and the old one, which relocations use, imports it.
    let old = object.symbol_mut(item);
    let definition = Symbol { name: old.name.clone(), ..*old };
    (old.section, old.value) = (SymbolSection::Undefined, 0);
    let symbol = object.add_symbol(definition);
    object.add_comdat(Comdat { kind: ComdatKind::Any, symbol, sections: vec![section] });
}
