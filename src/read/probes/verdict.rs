//! What the decoder makes of a file, for `check` to report. Asking the decoder itself keeps the two
//! in agreement.

use super::Discarded;
use super::record::{Fate, Record};
use super::sections::Sections;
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
        let sections = Sections::read(file)?;
        // With no function chosen, every record is judged but no probe is kept.
        let (records, placed) = super::run(file, &sections, Some(&Set::default()))?;
        let section = |record: &Record| sections.probes[record.section as usize].index;
        let absolute = records.iter().filter(|record| record.fate == Fate::Absolute);
        let loss = |(discarded, record): (Discarded, Record)| Loss {
            section: section(&record),
            is_absolute: record.fate == Fate::Absolute,
            discarded,
        };
        Ok(Self {
            absolute: absolute.map(|it| (section(it), it.start, it.end)).collect(),
            losses: placed.discarded.into_iter().map(loss).collect(),
        })
    }

    /// Whether the tree at this offset of a probe section is in the absolute encoding.
    pub fn is_absolute(&self, section: u32, offset: usize) -> bool {
        let after = self.absolute.partition_point(|it| (it.0, it.1 as usize) <= (section, offset));
        self.absolute[..after].last().is_some_and(|it| it.0 == section && offset < it.2 as usize)
    }
}
