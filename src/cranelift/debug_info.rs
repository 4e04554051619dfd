//! Adds a front end's debug info and unwind tables to a product, in any file format.
//!
//! The sections wait in the product until it is written, so relocations can be added in any order.

use gimli::SectionId;
use gimli::write::{FrameTable, Relocation, RelocationTarget};

use super::addresses::item_of;
use super::error::Problem;
use super::file_format::FileFormat;
use super::prelude::*;
use super::product::ObjectProduct;
use crate::write::dwarf::DebugInfo;
use crate::write::dwarf::serialize::Serialized;
use crate::write::dwarf::thread_locals::offset_relocation;

/// # Debug info
///
/// These work for ELF, Mach-O and COFF. Addresses come from [`function_address`](super::function_address)
/// and [`data_address`](super::data_address). That of a comdat function means this object's copy.
/// That of thread-local data is for [`thread_local_location`](crate::dwarf::thread_local_location),
/// and only for ELF.
impl ObjectProduct {
    /// Adds the `.debug_*` sections of a `gimli::write::Dwarf` or `DwarfUnit`.
    ///
    /// # Errors
    ///
    /// If gimli cannot write it, it has an address of no item of this module, or the product has
    /// one of its sections already.
    pub fn add_dwarf(&mut self, info: &mut impl DebugInfo) -> ModuleResult<()> {
        let sections = Serialized::of_dwarf(info, self.object.target().byte_order());
        let mut sections =
            sections.map_err(|it| Problem::Gimli(it).in_section(SectionId::DebugInfo))?;
        let items = &self.items;
        let is_thread_local = |item| items.get(item).is_ok() && items.is_thread_local(item);
        for section in &mut sections {
            section
                .make_offsets_constant(|symbol| is_thread_local(item_of(symbol)))
                .map_err(|symbol| items.blame(item_of(symbol), Problem::NoAddress))?;
        }
        self.add_pending(sections)
    }

    /// Adds the front end's own unwind entries. They take the place of those that the module made
    /// for the same functions.
    ///
    /// # Errors
    ///
    /// As for [`add_dwarf`](Self::add_dwarf).
    pub fn add_frame_table(&mut self, table: &FrameTable) -> ModuleResult<()> {
        let section = Serialized::of_frames(table, self.object.target().byte_order());
        let section = section.map_err(|it| Problem::Gimli(it).in_section(SectionId::EhFrame))?;
        self.add_pending(vec![section])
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
    /// later. One to thread-local data gives its offset, as `DW_OP_form_tls_address` wants it.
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
        let position = self.debug_sections.iter().position(|section| section.id == id);
        let position = position.ok_or_else(|| Problem::SectionNotAdded.in_section(id))?;
        check(self, &self.debug_sections[position], &relocation)?;
        self.debug_sections[position].relocations.push(relocation);
        Ok(())
    }

    fn add_pending(&mut self, sections: Vec<Serialized>) -> ModuleResult<()> {
        for section in &sections {
            if self.debug_sections.iter().any(|earlier| earlier.id == section.id) {
                return Err(Problem::SectionAddedTwice.in_section(section.id));
            }
            section.relocations.iter().try_for_each(|it| check(self, section, it))?;
        }
        self.debug_sections.extend(sections);
        Ok(())
    }
}

fn check(
    product: &ObjectProduct,
    section: &Serialized,
    relocation: &Relocation,
) -> ModuleResult<()> {
    let ObjectProduct { items, config, .. } = product;
    let &Relocation { offset, size, target, .. } = relocation;
    if offset.saturating_add(size.into()) > section.bytes.len() {
        let problem = Problem::RelocationOutside { offset, size: section.bytes.len() };
        return Err(problem.in_section(section.id));
    }
    if size != 4 && size != 8 {
        let why = format!("the field at offset {offset} has {size} bytes; use 4 or 8");
        return Err(Problem::BadRelocation(why).in_section(section.id));
    }
    let RelocationTarget::Symbol(symbol) = target else { return Ok(()) };
    let item = item_of(symbol);
    if items.get(item)?.definition.is_none() && items.linkage(item).requires_definition() {
        return Err(items.blame(item, Problem::NotDefined));
    }
    if items.is_thread_local(item) {
        if config.format != FileFormat::Elf {
            let feature = "debug info for thread-local data is";
            return Err(items.blame(item, Problem::ElfOnly { feature, format: config.format }));
        }
        offset_relocation(config.target, section.id, relocation)
            .map_err(|why| items.blame(item, Problem::NoOffset(why)))?;
    }
    Ok(())
}
