//! Lets the items of a comdat group be linked twice, in formats that have no groups.
//!
//! On Mach-O each is a weak definition. On COFF each is a comdat by itself, known by its own name,
//! and a local item follows the first such item of its group.

use indexmap::IndexMap;

use super::module::Linkage;
use super::root::builder::FileFormat;
use super::root::items::Items;
use super::symbol_of;
use super::upstream::ObjectProduct;
use super::upstream::object::write::{Comdat, Object, Symbol, SymbolId, SymbolSection};
use super::upstream::object::{ComdatKind, SymbolScope};
use crate::write::Group;

pub(super) fn apply(product: &mut ObjectProduct, items: &Items, format: FileFormat) {
    let mut groups = IndexMap::<_, Vec<(SymbolId, Linkage)>>::new();
    for (id, item) in items.iter().filter(|(_, item)| item.definition.is_some()) {
        if let Some(Group::Comdat(signature)) = item.group {
            groups.entry(signature).or_default().push((symbol_of(product, id), items.linkage(id)));
        }
    }
    for members in groups.into_values() {
        if format == FileFormat::Coff {
            make_coff_comdats(&mut product.object, &members);
            continue;
        }
        // They were declared as preemptible, which made them weak but also visible.
        for (symbol, _) in members.into_iter().filter(|member| member.1 == Linkage::Hidden) {
            product.object.symbol_mut(symbol).scope = SymbolScope::Linkage;
        }
    }
}

fn make_coff_comdats(object: &mut Object, members: &[(SymbolId, Linkage)]) {
    let locals = members.iter().filter(|member| member.1 == Linkage::Local);
    let mut followers =
        Vec::from_iter(locals.filter_map(|member| object.symbol(member.0).section.id()));
    for &(member, _) in members.iter().filter(|member| member.1 != Linkage::Local) {
        let Some(section) = object.symbol(member).section.id() else { continue };
        let sections = Vec::from_iter([section].into_iter().chain(followers.drain(..)));
        sections.iter().for_each(|&section| _ = object.section_symbol(section));

        // The symbol that names a comdat must come after that of its section, and the item's came
        // first. So a new one defines the item, and the old one, which relocations use, imports it.
        let old = object.symbol_mut(member);
        let definition = Symbol { name: old.name.clone(), ..*old };
        (old.section, old.value) = (SymbolSection::Undefined, 0);
        let symbol = object.add_symbol(definition);
        object.add_comdat(Comdat { kind: ComdatKind::Any, symbol, sections });
    }
}
