//! What the decoder makes of a file, for `check` to report. Asking the decoder itself keeps the two
//! in agreement.

use super::record::Fate;
use super::{Discarded, Probes};
use crate::read::ReadError;
use crate::read::elf::File;
use crate::util::hash::Set;

pub(crate) struct Verdict {
    /// The section, start and end of each run of trees in the older, absolute encoding; ascending.
    absolute: Vec<(u32, u32, u32)>,
    pub losses: Vec<Loss>,
}

/// Probes that the decoder sets aside.
pub(crate) struct Loss {
    /// The index of their section.
    pub section: u32,
    pub is_absolute: bool,
    pub discarded: Discarded,
}

impl Verdict {
    pub fn of(file: &File) -> Result<Self, ReadError> {
        let mut probes = Probes::empty(file);
        let wire = probes.read_sections(file)?;
        let mut verdict = Self { absolute: Vec::new(), losses: Vec::new() };
        if wire.sections().next().is_some() {
            // With no function chosen, every record is judged but no probe is kept.
            let [records, lost] = probes.read_probes(file, &wire, Some(&Set::default()))?;
            let absolute = records.iter().filter(|record| record.fate == Fate::Absolute);
            verdict.absolute.extend(absolute.map(|it| (it.section, it.start, it.end)));
            for (record, discarded) in lost.iter().zip(probes.summary.discarded) {
                let is_absolute = record.fate == Fate::Absolute;
                verdict.losses.push(Loss { section: record.section, is_absolute, discarded });
            }
        }
        Ok(verdict)
    }

    /// Whether the tree at this offset of a probe section is in the absolute encoding.
    pub fn is_absolute(&self, section: u32, offset: usize) -> bool {
        let after = self.absolute.partition_point(|it| (it.0, it.1 as usize) <= (section, offset));
        self.absolute[..after].last().is_some_and(|it| it.0 == section && offset < it.2 as usize)
    }
}
