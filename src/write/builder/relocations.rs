//! Checks an item's relocations while copying them to the store.

use super::bounds::fits_32_bits;
use super::contents::Contents;
use super::{Builder, Reference, Relocation};
use crate::format::target::RelocationFormat;
use crate::write::error::Cause;
use crate::write::sections::{Header, Referent, SectionFlags};

/// What the relocations of an item apply to.
struct Relocated {
    /// Where the item's bytes start in the store. `None` if they are compressed.
    start: Option<usize>,
    size: u64,
    format: RelocationFormat,
}

impl Builder {
    /// `start` is where the contents were just copied to in the store, and `offset` is where they
    /// start in their section.
    #[inline(always)]
    pub(super) fn stage_relocations(
        &mut self,
        header: &Header,
        contents: &Contents,
        start: usize,
        offset: u64,
    ) -> Result<(), Cause> {
        // A compressed section's relocations apply to the uncompressed bytes, which we do not have.
        // We can neither check offsets against their size nor store a REL addend in them.
        let is_compressed = header.flags.contains(SectionFlags::COMPRESSED);
        let size = if is_compressed { u64::from(u32::MAX) - offset } else { contents.size() };
        let format = header.relocation_format.unwrap_or(self.target.relocation_format);

        // No relocation is wider than 8 bytes, so its size matters only near the end. Before that,
        // a 64-bit file with addend fields can hold any relocation.
        let holds_any = self.target.is_64() && format != RelocationFormat::Rel;
        let first_doubtful = if holds_any { size.saturating_sub(7) } else { 0 };
        for (position, relocation) in contents.relocations.iter().enumerate() {
            let addend = if u64::from(relocation.offset) < first_doubtful {
                relocation.addend
            } else {
                let item = Relocated { start: (!is_compressed).then_some(start), size, format };
                self.stage_addend(position, relocation, item)?
            };
            let referent = self.referent(relocation.to)?;
            let offset = (offset as u32).wrapping_add(relocation.offset);
            self.sections.store.push_relocation(offset, referent, relocation.kind, addend);
        }
        Ok(())
    }

    /// Checks that a relocation fits its item and the file. Returns what its addend field is to
    /// hold, which is 0 if the addend went into the relocated bytes.
    #[inline(never)]
    fn stage_addend(
        &mut self,
        position: usize,
        &Relocation { offset, kind, addend, is_unchecked, .. }: &Relocation,
        Relocated { start, size, format }: Relocated,
    ) -> Result<i64, Cause> {
        let target = self.target;
        let is_near_end = u64::from(offset) + 8 > size;
        if is_near_end && u64::from(offset) + target.relocated_size(kind) > size && !is_unchecked {
            return Err(Cause::RelocationOutside { position, offset, size });
        }
        if !target.is_64() {
            let too_large = |field| Err(Cause::RelocationTooLargeForElf32 { position, field });
            if kind.0 > 0xff {
                return too_large("type");
            } else if !fits_32_bits(addend) {
                return too_large("addend");
            }
        }
        if format != RelocationFormat::Rel || addend == 0 {
            return Ok(addend);
        }
        let stored = &mut self.sections.store.bytes;
        let bytes = start.and_then(|start| stored.get_mut(start + offset as usize..));
        let unstorable = Cause::AddendNotStorable { position, offset, addend };
        target.add_in_place(kind, addend, bytes.unwrap_or_default()).ok_or(unstorable)?;
        Ok(0)
    }

    /// Checks the handle in a reference, and converts it to the compact form that is stored.
    #[inline]
    pub(super) fn referent(&self, reference: Reference) -> Result<Referent, Cause> {
        Ok(match reference {
            Reference::None => Referent::NONE,
            Reference::Symbol(symbol) => Referent::symbol(self.symbols.resolve(symbol)?),
            Reference::Section(section) => Referent::section_of(self.symbols.resolve(section.0)?),
        })
    }
}
