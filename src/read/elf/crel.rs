//! Presents CREL relocations as the REL or RELA tables that they stand for.
//!
//! CREL is LLVM's compact encoding: each entry holds only its difference from the one before. It
//! changes nothing in what the entries mean, so the rest of the crate never sees it.

use object::read::elf::{CrelIterator, SectionHeader};
use object::{Endianness, elf};

use super::Rel;

/// A section's type, with CREL given as REL if its addends are in the relocated bytes, and otherwise
/// as RELA. A damaged table counts as RELA, so that reading its entries reports the damage.
pub(super) fn plain_type(
    raw: &impl SectionHeader<Endian = Endianness>,
    endian: Endianness,
    data: &[u8],
) -> elf::SectionType {
    match raw.sh_type(endian) {
        elf::SHT_CREL => match raw.crel(endian, data) {
            Ok(Some((entries, _))) if !entries.is_rela() => elf::SHT_REL,
            _ => elf::SHT_RELA,
        },
        other => other,
    }
}

pub(crate) fn expand(entries: CrelIterator, is_64: bool) -> object::Result<Vec<Rel>> {
    // The count in the table's header may be false, so no room is set aside for it.
    let mut all = Vec::new();
    for entry in entries {
        let entry = entry?;
        // In a 32-bit file, the differences add up modulo 2^32.
        let (r_offset, r_addend) = match is_64 {
            true => (entry.r_offset, entry.r_addend),
            false => ((entry.r_offset as u32).into(), (entry.r_addend as i32).into()),
        };
        all.push(Rel { r_offset, r_sym: entry.r_sym, r_type: entry.r_type, r_addend });
    }
    Ok(all)
}
