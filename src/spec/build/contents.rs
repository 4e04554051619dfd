//! Adds an item's lists of symbols and relocations to what its pieces have given.

use super::Builder;
use super::assembly::{Assembly, PieceCounts};
use super::padding::Growth;
use super::patch::{Patch, Subject};
use super::site::Site;
use crate::spec::fault::Fault;
use crate::spec::model::{Overrides, each};
use crate::write::SectionRef;

impl<'s> Builder<'_, 's> {
    /// Ends the pieces, and applies the keys `align`, `symbols` and `relocations`.
    pub(super) fn finish_contents(
        &mut self,
        mut assembly: Assembly<'_, 's>,
    ) -> Result<Assembled, Fault> {
        assembly.drop_idle_mark();
        assembly.insert_runs();
        assembly.set_alignment();
        let Assembly { item, site, probes, .. } = assembly;
        let growth = std::mem::take(&mut assembly.padder.growth);
        let relocation_pieces = std::mem::take(&mut assembly.relocation_pieces);
        let mut overridden = std::mem::take(&mut assembly.overridden);
        let contents = assembly.contents();
        let (relocations, labels) = (contents.relocations.len(), contents.labels.len());

        each(&item.symbols, "symbols", |position, label| {
            let symbol = self.label(label, site.in_list("symbols", position))?;
            contents.labels.push((growth.moved(label.offset.unwrap_or_default().0), symbol));
            Ok(())
        })?;
        each(&item.relocations, "relocations", |position, relocation| {
            contents
                .relocations
                .push(self.relocation(relocation, growth.moved_u32(relocation.offset.0))?);
            let site = site.in_list("relocations", position);
            overridden
                .extend(relocation.overrides.clone().map(|it| (relocations + position, site, it)));
            Ok(())
        })?;
        let counts = PieceCounts { relocations, relocation_pieces, labels, probes };
        Ok(Assembled { counts, growth, relocations: contents.relocations.len(), overridden })
    }

    /// Notes the overrides of the relocations of the item that was just added to `section`.
    pub(super) fn patch_relocations(&mut self, done: Assembled, section: SectionRef) {
        for (in_item, site, overrides) in done.overridden {
            let position = self.object.relocation_count(section) - done.relocations + in_item;
            let subject = Subject::Relocation(section, position);
            self.patches.push(Patch { subject, overrides, site });
        }
    }
}

/// What is still needed of an item's contents once they are in the item.
pub(super) struct Assembled {
    pub counts: PieceCounts,
    pub growth: Growth,
    relocations: usize,
    overridden: Vec<(usize, Site, Overrides)>,
}
