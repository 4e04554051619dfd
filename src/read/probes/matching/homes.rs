//! Uses the links and groups of a relocatable object to tell which code a record describes.

use object::elf;

use super::calls::{CodeSection, Text};
use super::gaps::{Gap, Gaps};
use super::{Contest, Matcher};
use crate::read::ReadError;
use crate::read::elf::{Budget, File};
use crate::read::probes::Reason;
use crate::read::probes::code::Candidate;
use crate::util::hash::Map;

/// Narrows a contest in a relocatable object, where a probe section shows which code it describes.
///
/// A record and its symbol have the same *home*. That is the section of code that the probe section
/// links to or, if it has no link, the group that they share. Records with neither have home 0, and
/// compete for the symbols whose own home has no record.
pub(super) struct Homes {
    /// The group of each section, for groups that hold a probe section with no link.
    group_of: Map<u32, u32>,
}

impl Homes {
    pub fn new(file: &File) -> Result<Self, ReadError> {
        let mut group_of = Map::default();
        for section in file.sections_of_type(elf::SHT_GROUP) {
            let section = section?;
            let members = file.group(&section)?.members();
            let is_unlinked = |index| {
                file.section(index).is_ok_and(|it| it.header.sh_link == 0 && it.holds_probes())
            };
            if file.group(&section)?.members().any(is_unlinked) {
                group_of.extend(members.map(|member| (member, section.index)));
            }
        }
        Ok(Self { group_of })
    }

    /// Splits one name's records and symbols into a contest for each home. In a linked file, they
    /// all stay in one contest.
    pub fn partition(
        &self,
        matcher: &Matcher,
        records: &[u32],
        symbols: Vec<u32>,
    ) -> Result<Vec<Contest>, ReadError> {
        let mut sets: Map<u32, Contest> = Map::default();
        if matcher.file.is_relocatable() {
            for &at in records {
                let section = matcher.file.section(matcher.record(at).section)?;
                let home =
                    self.group_of.get(&section.index).copied().unwrap_or(section.header.sh_link);
                sets.entry(home).or_default().records.push(at);
            }
            for &at in &symbols {
                let section = matcher.symbol(at).section;
                let home = self.group_of.get(&section).copied().unwrap_or(section);
                let home = if sets.contains_key(&home) { home } else { 0 };
                sets.entry(home).or_default().symbols.push(at);
            }
        }
        // `ld -r` merges probe sections and keeps only one of their links. A home with more records
        // than symbols is a sign of that, and then the homes are not trusted.
        // It can also join a record to the section of a stranger from another unit.
        let unit = |&at: &u32| matcher.symbol(at).unit;
        let mut units = symbols.iter().filter_map(unit);
        let may_have_stranger =
            symbols.len() > records.len() && units.clone().min() != units.by_ref().max();
        let is_sound = !sets.is_empty()
            && !may_have_stranger
            && sets.values().all(|set| set.records.len() <= set.symbols.len());
        Ok(if is_sound {
            sets.into_values().collect()
        } else {
            vec![Contest { records: records.to_vec(), symbols }]
        })
    }
}

impl Matcher<'_> {
    /// Withdraws the records of an object that may be those of weak functions which lost to
    /// strangers in `ld -r`. Such a loser is a gap in a section, with no spare record to explain it.
    pub(super) fn doubt_strangers_in_object(
        &mut self,
        contests: &[Contest],
    ) -> Result<(), ReadError> {
        if !self.code.has_several_files {
            return Ok(());
        }
        let mut symbols: Vec<_> = self.code.candidates.iter().collect();
        symbols.sort_unstable_by_key(|it| it.place());
        let (mut gaps, mut budget) = (Vec::new(), Budget::for_size(self.file.size()));
        for section in self.file.sections() {
            let section = section?;
            if section.has(elf::SHF_EXECINSTR) {
                let bytes = self.file.data(&section).unwrap_or_default();
                budget.spend(bytes.len())?;
                let code =
                    CodeSection { addresses: 0..bytes.len() as u64, bytes, holds_stubs: false };
                let text = Text { machine: self.text.machine, sections: vec![code] };
                let own =
                    symbols[symbols.partition_point(|it| it.section < section.index)..].iter();
                let own = own.take_while(|it| it.section == section.index);
                let found = Gaps::between(&text, own.map(|it| (it.address, it.size)).collect());
                gaps.extend(found.iter().filter(|it| !it.follows_unsized).map(Gap::size));
            }
        }
        if gaps.len() <= self.count_orphans(contests).iter().sum() {
            return Ok(());
        }
        let longest = gaps.into_iter().max();
        let may_be_lost = |it: &(u32, &Candidate)| {
            !it.1.is_local && longest > Some(self.record(it.0).extent.into())
        };
        let doubted: Vec<_> = self.anchors().filter(may_be_lost).map(|it| it.0).collect();
        doubted.into_iter().for_each(|record| self.discard(record, Reason::Ambiguous));
        Ok(())
    }
}
