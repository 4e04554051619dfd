//! Turns gimli's sections and relocations into those of Mach-O or COFF.

use std::cmp::Reverse;
use std::collections::HashMap;

use gimli::SectionId;
use gimli::write::RelocationTarget;

use super::prelude::*;
use super::symbol_of;
use crate::format::ByteOrder;
use crate::write::dwarf::serialize::{Base, Serialized};
use cranelift::addresses::item_of;
use cranelift::error::{Problem, backend};
use cranelift::items::Items;
use upstream::ObjectProduct;
use upstream::object::write::{self, Object, StandardSegment};
use upstream::object::{
    Architecture, BinaryFormat, RelocationEncoding, RelocationFlags, RelocationKind, SectionKind,
    SymbolFlags, SymbolKind, SymbolScope,
};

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
    let mut pc_relative = Vec::new();
    for serialized @ Serialized { id, bytes, relocations } in &all {
        let frames = serialized.frame_layout(ByteOrder::Little);
        let (section, is_mach_o) = (sections[id], product.object.format() == BinaryFormat::MachO);
        let is_first_unwind =
            *id == SectionId::EhFrame && product.object.section(section).data().is_empty();
        let start =
            product.object.append_section_data(section, bytes, if is_first_unwind { 8 } else { 1 });
        for relocation in relocations {
            let (offset, mut size) = (start + relocation.offset as u64, relocation.size);
            if let RelocationTarget::Section(target) = relocation.target
                && !sections.contains_key(&target)
            {
                return Err(Problem::SectionNotAdded.in_section(target));
            }
            let base =
                Base::of(relocation).map_err(|why| Problem::BadRelocation(why).in_section(*id))?;
            let mut kind = match base {
                Base::Absolute => RelocationKind::Absolute,
                _ => RelocationKind::Relative,
            };
            let (symbol, start) = match relocation.target {
                // Apple's linker does not join debug sections, so their offsets are final.
                RelocationTarget::Section(_) if is_mach_o => {
                    let field =
                        &mut product.object.section_mut(section).data_mut()[offset as usize..];
                    let value = relocation.addend.to_le_bytes().into_iter().take(size.into());
                    field.iter_mut().zip(value).for_each(|(byte, value)| *byte = value);
                    continue;
                }
                RelocationTarget::Section(target) => {
                    // COFF has no offset of 8 bytes for 64-bit DWARF. Its sections are under 4 GiB,
                    // so the lower half is enough.
                    (size, kind) = (4, RelocationKind::SectionOffset);
                    (product.object.section_symbol(sections[&target]), 0)
                }
                // Any copy of a personality function will do, and ours may be dropped.
                RelocationTarget::Symbol(number) if frames.is_personality(relocation.offset) => {
                    (symbol_of(product, item_of(number)), 0)
                }
                RelocationTarget::Symbol(number) => refer_to(product, items, item_of(number), *id),
            };
            let encoding = RelocationEncoding::Generic;
            let flags = RelocationFlags::Generic { kind, encoding, size: size.saturating_mul(8) };
            let addend = relocation.addend.wrapping_add(start as i64);
            let relocation = write::Relocation { offset, symbol, addend, flags };
            if is_mach_o && base == Base::PcRelative {
                pc_relative.push((section, relocation, size));
            } else {
                product.object.add_relocation(section, relocation).map_err(backend)?;
            }
        }
    }
    add_mach_o_differences(&mut product.object, pc_relative)
}

/// Mach-O has no PC-relative relocation for data. It takes a pair: subtract a label at the start of
/// the section, and add the target. The addend makes up for the field's offset from that label.
fn add_mach_o_differences(
    object: &mut Object,
    mut fields: Vec<(write::SectionId, write::Relocation, u8)>,
) -> ModuleResult<()> {
    const UNSIGNED: u8 = 0;
    let subtractor = if object.architecture() == Architecture::Aarch64 { 1 } else { 5 };
    let mut labels = HashMap::new();
    // The writer reverses relocations that ascend, which would turn each pair round.
    fields.sort_by_key(|field| Reverse(field.1.offset));
    for (section, write::Relocation { offset, symbol, addend, .. }, size) in fields {
        let label = *labels.entry(section).or_insert_with(|| add_label_at_start(object, section));
        let pair = [(subtractor, label, 0), (UNSIGNED, symbol, addend.wrapping_sub(offset as i64))];
        for (kind, symbol, addend) in pair {
            let flags = differences::mach_o_relocation(kind, size.trailing_zeros() as u8);
            object
                .add_relocation(section, write::Relocation { offset, symbol, addend, flags })
                .map_err(backend)?;
        }
    }
    Ok(())
}

fn add_label_at_start(object: &mut Object, section: write::SectionId) -> write::SymbolId {
    object.add_symbol(write::Symbol {
        name: b"section_start".to_vec(),
        value: 0,
        size: 0,
        kind: SymbolKind::Data,
        scope: SymbolScope::Compilation,
        weak: false,
        section: write::SymbolSection::Section(section),
        flags: SymbolFlags::None,
    })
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

/// The symbol and offset by which `section` refers to an item.
///
/// Code goes by its section, so that it means this object's copy, while any copy of a variable will
/// do. Unwind entries name the symbol where they can, as cranelift-object's do.
fn refer_to(
    product: &mut ObjectProduct,
    items: &Items,
    item: FuncOrDataId,
    section: SectionId,
) -> (write::SymbolId, u64) {
    let symbol = symbol_of(product, item);
    let is_coff_comdat = product.object.format() == BinaryFormat::Coff
        && items.get(item).is_ok_and(|it| it.group.is_some());
    let by_section =
        matches!(item, FuncOrDataId::Func(_)) && (section != SectionId::EhFrame || is_coff_comdat);
    by_section
        .then(|| product.object.symbol_section_and_offset(symbol))
        .flatten()
        .unwrap_or((symbol, 0))
}
