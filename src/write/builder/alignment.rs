//! Pads the gap before an item in a shared section, so that the item is aligned in the program too.
//!
//! A fixed gap does that, unless a RISC-V or LoongArch linker shortens code before it. There the
//! gap is made as large as it could ever need to be, and the linker trims it.

use super::Builder;
use super::bounds::section_too_large;
use super::request::Request;
use crate::format::target::RelaxedPadding;
use crate::write::error::Cause;
use crate::write::sections::{Destination, Referent, SectionFlags, SectionType};

impl Builder {
    /// Stages the gap after the `used` bytes of a section, and returns the offset of the item.
    #[inline(never)]
    pub(super) fn stage_gap(
        &mut self,
        destination: &Destination,
        request: &Request,
        used: u64,
        align: u64,
    ) -> Result<u64, Cause> {
        let header = destination.header;
        let is_code = header.flags.contains(SectionFlags::EXECUTE);
        let may_shrink =
            destination.existing.is_some_and(|it| self.sections.relaxable.contains(&it));
        let padding = match request.offset {
            None if is_code && may_shrink => self.target.relaxed_padding(used, align),
            _ => None,
        };
        let offset = match (request.offset, padding) {
            (Some(offset), _) if offset < used => return Err(Cause::Overlap { offset, used }),
            (Some(offset), _) if offset % align != 0 => {
                return Err(Cause::MisalignedOffset { offset, align });
            }
            (Some(offset), _) => offset,
            (None, Some(padding)) => padding.start + padding.size,
            (None, None) => used.checked_next_multiple_of(align).ok_or_else(section_too_large)?,
        };
        self.check_fits("section size", offset)?;
        if header.kind == SectionType::NOBITS {
            return Ok(offset);
        }
        let store = &mut self.sections.store;
        store.fill(if is_code { self.target.code_fill() } else { 0 }, offset - used)?;
        if let Some(RelaxedPadding { start, size, kind }) = padding {
            let nops = store.bytes.len() - size as usize;
            self.target.fill_with_nops(&mut store.bytes[nops..]);
            store.push_relocation(start as u32, Referent::NONE, kind, size as i64);
        }
        Ok(offset)
    }
}
