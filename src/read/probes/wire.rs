//! The bytes of a file's probe sections, held so that a `u32` can say where any probe is.

use std::borrow::Cow;
use std::ops::Range;

use object::elf;

use super::distances::Distances;
use super::record::Record;
use crate::format::probe::decode::Encoding;
use crate::read::elf::{Budget, File};
use crate::read::{ReadError, ReadErrorKind};
use crate::util::limits;

#[derive(Debug)]
pub(super) struct Wire<'a> {
    /// The part of the file from its first probe section to the end of its last. If any of them is
    /// compressed or has relocated deltas, it is instead a copy of their contents, back to back.
    pub bytes: Cow<'a, [u8]>,
    pub encoding: Encoding,
    /// The index of each probe section, ascending, and where it is in `bytes`.
    sections: Vec<(u32, Range<u32>)>,
}

impl<'a> Wire<'a> {
    pub fn new(file: &File<'a>, indices: &[u32], budget: &mut Budget) -> Result<Self, ReadError> {
        let is_compressed = |&index: &u32| file.section_flags(index).0 & elf::SHF_COMPRESSED.0 != 0;
        let distances = Distances::read(file)?;
        let is_copied = !distances.is_empty() || indices.iter().any(is_compressed);
        let (mut copy, mut ranges) = (Vec::new(), Vec::with_capacity(indices.len()));
        for &index in indices {
            let section = file.section(index)?;
            let contents = distances
                .resolve(file, index, file.uncompressed(&section, budget)?)
                .map_err(|error| ReadError::in_probe_data(&section, &error))?;
            let start = if is_copied { copy.len() } else { section.header.sh_offset as usize };
            ranges.push(if contents.is_empty() { 0..0 } else { start..start + contents.len() });
            if is_copied {
                copy.extend_from_slice(&contents);
            }
        }
        let filled = || ranges.iter().filter(|range| !range.is_empty());
        let start = filled().map(|range| range.start).min().unwrap_or(0);
        let end = filled().map(|range| range.end).max().unwrap_or(0);
        if (end - start) as u64 > limits::PROBE_SPAN {
            return Err(ReadError::new(
                ReadErrorKind::LimitExceeded,
                format_args!("its probe sections span more than {} bytes", limits::PROBE_SPAN),
            ));
        }
        let within = |offset: usize| offset.saturating_sub(start) as u32;
        let ranges = ranges.iter().map(|range| within(range.start)..within(range.end));
        Ok(Self {
            bytes: if is_copied { copy.into() } else { file.bytes()[start..end].into() },
            encoding: file.probe_encoding(),
            sections: indices.iter().copied().zip(ranges).collect(),
        })
    }

    fn part(&self, range: &Range<u32>) -> &[u8] {
        &self.bytes[range.start as usize..range.end as usize]
    }

    /// The index and the contents of each probe section.
    pub fn sections(&self) -> impl Iterator<Item = (u32, &[u8])> {
        self.sections.iter().map(|(index, range)| (*index, self.part(range)))
    }

    /// The contents of the section at `index`, if it is a probe section.
    pub fn section(&self, index: u32) -> Option<&[u8]> {
        let at = self.sections.binary_search_by_key(&index, |section| section.0).ok()?;
        Some(self.part(&self.sections[at].1))
    }

    pub fn of_record(&self, record: &Record) -> &[u8] {
        let section = self.section(record.section).expect("a record is in a probe section");
        &section[record.start as usize..record.end as usize]
    }

    /// The offset of `part`, which must be a slice of `self.bytes`.
    pub fn offset_of(&self, part: &[u8]) -> u32 {
        (part.as_ptr().addr() - self.bytes.as_ptr().addr()) as u32
    }
}
