//! Turns gimli's sections and relocations into those of Mach-O or COFF.

use std::collections::HashMap;

use gimli::SectionId;
use gimli::write::{Relocation, RelocationTarget};

use super::module::{FuncOrDataId, ModuleResult};
use super::root::debug_info::{blame, item_of};
use super::root::differences;
use super::root::error::{Problem, backend};
use super::root::items::Items;
use super::symbol_of;
use super::upstream::ObjectProduct;
use super::upstream::object::write::{self, Object, StandardSegment};
use super::upstream::object::{
    BinaryFormat, RelocationEncoding, RelocationFlags, RelocationKind, SectionKind,
};
use crate::write::dwarf::serialize::{Base, Serialized};

/// The most bytes in the name of a Mach-O section.
const MACH_O_NAME: usize = 16;
/// `S_COALESCED`, `S_ATTR_NO_TOC`, `S_ATTR_STRIP_STATIC_SYMS` and `S_ATTR_LIVE_SUPPORT`.
const MACH_O_UNWIND_FLAGS: u32 = 0x6800_000b;

pub(super) fn add(
    product: &mut ObjectProduct,
    items: &Items,
    mut all: Vec<Serialized>,
) -> ModuleResult<()> {
    all.retain(|section| !section.bytes.is_empty());
    // Both the front end and the module may have unwind entries, which share a section.
    let mut sections = HashMap::new();
    for serialized in &all {
        sections
            .entry(serialized.id)
            .or_insert_with(|| add_section(&mut product.object, serialized.id));
    }
    for Serialized { id, bytes, relocations } in &all {
        let section = sections[id];
        let is_first_unwind =
            *id == SectionId::EhFrame && product.object.section(section).data().is_empty();
        let start =
            product.object.append_section_data(section, bytes, if is_first_unwind { 8 } else { 1 });
        for relocation in relocations {
            let offset = start + relocation.offset as u64;
            let (symbol, addend, kind) = match relocation.target {
                RelocationTarget::Section(target) => {
                    let missing = || blame(target, Problem::SectionNotAdded);
                    let target = *sections.get(&target).ok_or_else(missing)?;
                    // Apple's linker does not join debug sections, so their offsets are final.
                    if product.object.format() == BinaryFormat::MachO {
                        let field = product.object.section_mut(section).data_mut()
                            [offset as usize..]
                            .iter_mut();
                        let value = relocation
                            .addend
                            .to_le_bytes()
                            .into_iter()
                            .take(relocation.size.into());
                        field.zip(value).for_each(|(byte, value)| *byte = value);
                        continue;
                    }
                    (product.object.section_symbol(target), 0, RelocationKind::SectionOffset)
                }
                RelocationTarget::Symbol(number) => {
                    let (symbol, addend) = refer_to(product, items, item_of(number), *id);
                    (
                        symbol,
                        addend,
                        kind_of(relocation)
                            .map_err(|why| blame(*id, Problem::BadRelocation(why)))?,
                    )
                }
            };
            let size = relocation.size.saturating_mul(8);
            let flags =
                RelocationFlags::Generic { kind, encoding: RelocationEncoding::Generic, size };
            let addend = relocation.addend.wrapping_add(addend as i64);
            product
                .object
                .add_relocation(section, write::Relocation { offset, symbol, addend, flags })
                .map_err(backend)?;
        }
    }
    Ok(())
}

fn add_section(object: &mut Object, id: SectionId) -> write::SectionId {
    let is_mach_o = object.format() == BinaryFormat::MachO;
    let mut name = if is_mach_o { id.name().replace('.', "__") } else { id.name().to_owned() };
    if is_mach_o {
        name.truncate(MACH_O_NAME);
    }
    let (segment, kind) = match id {
        SectionId::EhFrame => (StandardSegment::Text, SectionKind::ReadOnlyData),
        _ => (StandardSegment::Debug, SectionKind::Debug),
    };
    let section =
        object.add_section(object.segment_name(segment).to_vec(), name.into_bytes(), kind);
    if is_mach_o && id == SectionId::EhFrame {
        object.section_mut(section).flags = differences::mach_o_flags(MACH_O_UNWIND_FLAGS);
    }
    section
}

/// The symbol and offset by which `section` refers to an item. Debug info goes by the item's
/// section, so that it means this object's copy. Linkers match unwind entries to code by symbol.
fn refer_to(
    product: &mut ObjectProduct,
    items: &Items,
    item: FuncOrDataId,
    section: SectionId,
) -> (write::SymbolId, u64) {
    let symbol = symbol_of(product, item);
    let is_coff_comdat = product.object.format() == BinaryFormat::Coff
        && items.get(item).is_ok_and(|it| it.group.is_some());
    let by_section = match item {
        FuncOrDataId::Func(_) => section != SectionId::EhFrame || is_coff_comdat,
        FuncOrDataId::Data(_) => section != SectionId::EhFrame && !is_coff_comdat,
    };
    by_section
        .then(|| product.object.symbol_section_and_offset(symbol))
        .flatten()
        .unwrap_or((symbol, 0))
}

fn kind_of(relocation: &Relocation) -> Result<RelocationKind, String> {
    Ok(match Base::of(relocation)? {
        Base::Absolute => RelocationKind::Absolute,
        Base::PcRelative => RelocationKind::Relative,
    })
}
