//! Gives the probes of a function that the linker may shorten their labels and relocations.
//!
//! Only a function's own relocations matter. Its probes count from its own symbol, which moves
//! along with them when code before it in the section shrinks.

use super::bounds::fits_32_bits;
use super::contents::Contents;
use super::{Builder, Reference};
use crate::format::names;
use crate::format::probe::encode::ProbeList;
use crate::format::probe::shrinkage::Shrinkage;
use crate::format::target::DistancePair;
use crate::write::error::Cause;
use crate::write::index::SymbolIndex;
use crate::write::sections::{Destination, ProbeDistance};
use crate::write::symbols::{Binding, SymbolKind};

/// Memory reused from one function to the next.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    pub shrinkage: Shrinkage,
    /// The offsets of the current function's labels, ascending.
    offsets: Vec<u32>,
    /// The label at each of those.
    labels: Vec<SymbolIndex>,
}

impl Builder {
    /// Whether some relocation lets the linker shorten `code`.
    #[inline]
    pub(super) fn may_relax(&self, code: &Contents) -> bool {
        self.target.has_relaxation()
            && code.relocations.iter().any(|it| self.target.permits_relaxation(it.kind))
    }

    /// Finds the sites of `code`. If it has any, returns the relocations that measure across them.
    #[inline(never)]
    pub(super) fn find_sites(
        &mut self,
        code: &Contents,
        probes: &ProbeList,
    ) -> Result<Option<DistancePair>, Cause> {
        let (target, shrinkage) = (self.target, &mut self.relaxation_scratch.shrinkage);
        let marks = code.relocations.iter().filter_map(|it| {
            Some((it.offset, target.relaxation(it.kind, it.to != Reference::None, it.addend)?))
        });
        if !shrinkage.find(target, &code.bytes, marks) {
            return Ok(None);
        }
        if let Some((position, offset)) = probes.first_without_label(shrinkage) {
            return Err(Cause::ProbeInRelaxedCode { position, offset });
        }
        Ok(DistancePair::of(target.machine()))
    }

    /// Stages the labels and relocations of the probes that were just encoded. Their code was staged
    /// last, at offset `start` of `text`.
    ///
    /// Even offset 0 gets a label, because the function's own symbol may come to mean another
    /// object's copy.
    #[inline(never)]
    pub(super) fn stage_probe_distances(
        &mut self,
        text: &Destination,
        start: u64,
    ) -> Result<(), Cause> {
        let open = self.encoder.open_deltas();
        if let Some(delta) = open.iter().find(|it| !self.target.is_64() && !fits_32_bits(it.addend))
        {
            let value = delta.to.abs_diff(delta.from).into();
            return Err(Cause::TooLargeForElf32 { field: "distance between two probes", value });
        }
        let mut scratch = std::mem::take(&mut self.relaxation_scratch);
        let Scratch { offsets, labels, .. } = &mut scratch;
        offsets.clear();
        offsets.extend(open.iter().flat_map(|delta| [delta.to, delta.from]));
        offsets.sort_unstable();
        offsets.dedup();
        labels.clear();
        for &offset in &*offsets {
            let label = self.symbols.add_distinct(names::PROBE_LABEL)?;
            let (symbol, value) = (self.symbols.handle(label).into(), start + u64::from(offset));
            self.stage_symbol(symbol, Binding::Local, SymbolKind::NoType, value, 0)?;
            labels.push(label);
        }

        let label_at = |offset| labels[offsets.partition_point(|&other| other < offset)];
        let earlier = text.existing.map_or(0, |index| self.sections.get(index).probe_bytes);
        let open = self.encoder.open_deltas();
        self.stage.probe_distances.extend(open.iter().map(|delta| ProbeDistance {
            offset: earlier + delta.field,
            to: label_at(delta.to),
            from: label_at(delta.from),
            addend: delta.addend,
        }));
        self.relaxation_scratch = scratch;
        Ok(())
    }
}
