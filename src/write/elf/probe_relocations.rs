//! The relocation sections of probes, which only code that the linker may shorten has.
//!
//! Each follows its probe section. Their contents come after all other relocations, and are always
//! RELA, since a LEB128 field has no room for an addend.

use object::write::WritableBuffer;
use object::write::elf::{Encoder, Rel};
use object::{Endian, elf};

use super::{Layout, Model};
use crate::format::target::DistancePair;
use crate::write::index::SectionIndex;
use crate::write::sections::ProbeDistance;

/// The distances that the linker must compute, each with its code's section, sorted by that.
pub(super) struct ProbeRelocations(Vec<(SectionIndex, ProbeDistance)>);

impl ProbeRelocations {
    pub fn new(model: &Model) -> Self {
        let mut distances = model.sections.probe_distances.clone();
        distances.sort_by_key(|entry| entry.0);
        Self(distances)
    }

    /// The number of relocations in the file.
    pub fn count(&self) -> u64 {
        2 * self.0.len() as u64
    }

    /// The number of relocations in the probes of `text`.
    pub fn count_in(&self, text: SectionIndex) -> u64 {
        let rest = &self.0[self.0.partition_point(|entry| entry.0 < text)..];
        2 * rest.partition_point(|entry| entry.0 == text) as u64
    }
}

impl Layout<'_> {
    pub(super) fn write_probe_relocations<E: Endian>(
        &self,
        encoder: Encoder<E>,
        out: &mut impl WritableBuffer,
    ) {
        let Some(pair) = DistancePair::of(self.model.target.machine()) else { return };
        for &(_, ProbeDistance { offset, to, from, addend }) in &self.probe_relocations.0 {
            // GNU ld ignores an addend on the second relocation.
            for (kind, label, r_addend) in [(pair.to, to, addend), (pair.from, from, 0)] {
                let (r_sym, r_type) =
                    (self.symtab.symbols[label.get()], elf::RelocationType(kind.0));
                encoder.relocation(
                    out,
                    true,
                    &Rel { r_offset: offset.into(), r_sym, r_type, r_addend },
                );
            }
        }
    }
}
