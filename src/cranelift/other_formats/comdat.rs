//! Lets the items of a comdat group be linked twice, in formats that have no groups.
//!
//! On Mach-O each is a weak definition. On COFF each is a comdat by itself, known by its own name.
//! A local item stays an ordinary one, which every object keeps for itself.

use super::prelude::*;
use super::symbol_of;
use cranelift::FileFormat;
use cranelift::items::Items;
use upstream::ObjectProduct;
use upstream::object::write::{Comdat, Object, Symbol, SymbolId, SymbolSection};
use upstream::object::{ComdatKind, SectionKind, SymbolFlags, SymbolScope, macho};

/// Asks Microsoft's linker and lld to keep these COFF comdats, which `/opt:ref` would drop if
/// nothing refers to them. GNU ld does not know the request, and collects nothing by default.
pub(super) fn keep(object: &mut Object, names: &[String]) {
    if !names.is_empty() {
        let section = object.add_section(Vec::new(), b".drectve".to_vec(), SectionKind::Linker);
        let requests = String::from_iter(names.iter().map(|name| format!(" /INCLUDE:\"{name}\"")));
        object.append_section_data(section, requests.as_bytes(), 1);
    }
}

pub(super) fn apply(product: &mut ObjectProduct, items: &Items, format: FileFormat) {
    for (id, _) in
        items.iter().filter(|(_, item)| item.group.is_some() && item.definition.is_some())
    {
        let symbol = symbol_of(product, id);
        match (format, items.linkage(id)) {
            (_, Linkage::Local) => {}
            (FileFormat::Coff, _) => make_coff_comdat(&mut product.object, symbol),
            (_, linkage) => finish_weak_definition(&mut product.object, symbol, linkage),
        }
    }
}

/// Corrects the symbol of a Mach-O item, which was declared as preemptible to make it weak.
fn finish_weak_definition(object: &mut Object, item: SymbolId, linkage: Linkage) {
    let symbol = object.symbol_mut(item);
    if linkage == Linkage::Hidden {
        symbol.scope = SymbolScope::Linkage;
    }
    // Only a `used` item has flags already. cranelift-object fixed them before it defined the item,
    // so they say "weak reference". Have them worked out again.
    let is_used = !matches!(symbol.flags, SymbolFlags::None);
    symbol.flags = SymbolFlags::None;
    if is_used && let SymbolFlags::MachO { n_desc, .. } = object.symbol_flags_mut(item) {
        *n_desc |= macho::N_NO_DEAD_STRIP;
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
