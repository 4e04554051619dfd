//! Leaves out of a spec what the writer derives for probes in code that the linker may shorten:
//! their relocations, and the labels that those refer to.

use object::elf;

use super::survey::Survey;
use super::unrepresentable;
use crate::read::ReadError;
use crate::read::elf::Section;
use crate::read::probes::distances::Distances;
use crate::write::Object;

impl Survey<'_> {
    /// Refuses relocations of the section `probes` that do anything but compute its deltas.
    pub(super) fn check_probe_relocations(
        &self,
        relocations: &Section,
        probes: &Section,
    ) -> Result<(), ReadError> {
        let all = self.file.relocations(relocations)?;
        if self.stored_type(relocations.index) != elf::SHT_RELA
            || !all.iter().all(|it| Distances::is_half_of_pair(&self.file, it))
        {
            let what = "probes with absolute addresses, as LLVM wrote up to version 15";
            return Err(unrepresentable(probes, what));
        } else if !self.same_group(relocations.index, probes.index) {
            return Err(unrepresentable(relocations, "relocations outside their section's group"));
        }
        Ok(())
    }

    /// For each symbol, whether it is an assembler's temporary label that only probes refer to.
    pub(super) fn probe_labels(&self) -> Vec<bool> {
        let mut found = vec![false; self.symbols.len()];
        for relocation in self.distances.relocations() {
            let symbol = &self.symbols[relocation.r_sym as usize];
            found[symbol.index as usize] = symbol.name.starts_with(b".L")
                && symbol.is_local()
                && (symbol.kind(), symbol.sym.st_size) == (elf::STT_NOTYPE, 0)
                && !self.is_referenced[symbol.index as usize];
        }
        self.groups.iter().for_each(|group| found[group.signature as usize] = false);
        found
    }

    /// Refuses an object whose probes have more or fewer relocations than those of `rebuilt`.
    pub(super) fn check_probe_distances(&self, rebuilt: &Object) -> Result<(), ReadError> {
        let (found, needed) =
            (self.distances.relocations().count() / 2, rebuilt.probe_distance_count());
        if found == needed {
            return Ok(());
        }
        let what =
            format_args!("{found} relocated deltas where linker relaxation can change {needed}");
        Err(unrepresentable("the probes", what))
    }
}
