//! Adds a front end's debug info and unwind tables to a product, in any file format.
//!
//! The sections wait in the product until it is written, so relocations can be added in any order.

use gimli::SectionId;
use gimli::write::{Address, FrameTable, Relocation, RelocationTarget};

use super::ObjectProduct;
use super::error::{Problem, backend};
use super::items::Items;
use super::prelude::*;
use crate::write::Object;
use crate::write::dwarf::serialize::Serialized;
use crate::write::dwarf::{self, DebugInfo};

/// The bit that tells a `DataId` from a `FuncId` in gimli's numbering of symbols.
const DATA_BIT: u32 = 1 << 31;

/// The address `offset` bytes into a function, for the gimli tables that go into an
/// [`ObjectProduct`]. Its symbol number is that of the `FuncId`.
pub fn function_address(function: FuncId, offset: i64) -> Address {
    Address::Symbol { symbol: function.as_u32() as usize, addend: offset }
}

/// Like [`function_address`], for a data object. Its symbol number is that of the `DataId`, with
/// bit 31 set.
pub fn data_address(data: DataId, offset: i64) -> Address {
    Address::Symbol { symbol: (data.as_u32() | DATA_BIT) as usize, addend: offset }
}

/// The item behind a symbol number. The module may not have it.
pub(super) fn item_of(symbol: usize) -> FuncOrDataId {
    match u32::try_from(symbol).unwrap_or(u32::MAX) {
        number if number & DATA_BIT == 0 => FuncOrDataId::Func(FuncId::from_bits(number)),
        number => FuncOrDataId::Data(DataId::from_bits(number & !DATA_BIT)),
    }
}

/// # Debug info
///
/// These work for ELF, Mach-O and COFF. Addresses come from [`function_address`] and
/// [`data_address`]. That of a comdat function means this object's copy.
impl ObjectProduct {
    /// Adds the `.debug_*` sections of a `gimli::write::Dwarf` or `DwarfUnit`.
    ///
    /// # Errors
    ///
    /// If gimli cannot write it, it has an address of no item of this module, or the product has
    /// one of its sections already.
    pub fn add_dwarf(&mut self, info: &mut impl DebugInfo) -> ModuleResult<()> {
        let sections = Serialized::of_dwarf(info, self.object.target().byte_order());
        self.add_pending(
            sections.map_err(|error| blame(SectionId::DebugInfo, Problem::Gimli(error)))?,
        )
    }

    /// Adds the front end's own unwind entries. They take the place of those that the module made
    /// for the same functions.
    ///
    /// # Errors
    ///
    /// As for [`add_dwarf`](Self::add_dwarf).
    pub fn add_frame_table(&mut self, table: &FrameTable) -> ModuleResult<()> {
        let section = Serialized::of_frames(table, self.object.target().byte_order());
        self.add_pending(vec![
            section.map_err(|error| blame(SectionId::EhFrame, Problem::Gimli(error)))?,
        ])
    }

    /// Adds a debug or unwind section that the front end has written itself. It gets the name,
    /// segment and flags that the file format wants.
    ///
    /// # Errors
    ///
    /// If the product has that section already.
    pub fn add_debug_section(&mut self, id: SectionId, bytes: Vec<u8>) -> ModuleResult<()> {
        self.add_pending(vec![Serialized { id, bytes, relocations: Vec::new() }])
    }

    /// Adds a relocation to a section that was added before. A section that it refers to may come
    /// later.
    ///
    /// # Errors
    ///
    /// If there is no such section, or the relocation is outside it, has neither 4 nor 8 bytes, or
    /// refers to no item of this module.
    pub fn add_debug_relocation(
        &mut self,
        id: SectionId,
        relocation: Relocation,
    ) -> ModuleResult<()> {
        let section = self.debug_sections.iter_mut().find(|section| section.id == id);
        let section = section.ok_or_else(|| blame(id, Problem::SectionNotAdded))?;
        check(&self.items, section, &relocation)?;
        section.relocations.push(relocation);
        Ok(())
    }

    fn add_pending(&mut self, sections: Vec<Serialized>) -> ModuleResult<()> {
        for section in &sections {
            if self.debug_sections.iter().any(|earlier| earlier.id == section.id) {
                return Err(blame(section.id, Problem::SectionAddedTwice));
            }
            section.relocations.iter().try_for_each(|it| check(&self.items, section, it))?;
        }
        self.debug_sections.extend(sections);
        Ok(())
    }
}

fn check(items: &Items, section: &Serialized, relocation: &Relocation) -> ModuleResult<()> {
    let &Relocation { offset, size, target, .. } = relocation;
    if offset.saturating_add(size.into()) > section.bytes.len() {
        return Err(blame(
            section.id,
            Problem::RelocationOutside { offset, size: section.bytes.len() },
        ));
    }
    if size != 4 && size != 8 {
        let why = format!("the field at offset {offset} has {size} bytes; use 4 or 8");
        return Err(blame(section.id, Problem::BadRelocation(why)));
    }
    let RelocationTarget::Symbol(symbol) = target else { return Ok(()) };
    let item = item_of(symbol);
    if items.get(item)?.definition.is_none() && items.linkage(item).requires_definition() {
        return Err(items.blame(item, Problem::NotDefined));
    }
    if items.is_thread_local(item) {
        return Err(items.blame(item, Problem::NoAddress));
    }
    Ok(())
}

pub(super) fn blame(section: SectionId, problem: Problem) -> module::ModuleError {
    problem.in_item("section", section.name())
}

/// Adds the sections to an ELF object.
pub(super) fn add_to_elf(
    mut sections: Vec<Serialized>,
    items: &Items,
    object: &mut Object,
) -> ModuleResult<()> {
    for relocation in sections.iter_mut().flat_map(|section| &mut section.relocations) {
        if let RelocationTarget::Symbol(number) = &mut relocation.target
            && let Address::Symbol { symbol, .. } =
                dwarf::address(items.get(item_of(*number))?.symbol, 0)
        {
            *number = symbol;
        }
    }
    object.add_serialized(&sections).map_err(backend)
}
