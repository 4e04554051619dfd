//! Decides which code a record can describe in a relocatable object.
//!
//! An object says more than a linked file does. Each probe section links to the section of code
//! that it describes or, if it has no link, shares a group with it:
//!
//! ```text
//! [3] .text.helper                     a symbol `helper`
//! [4] .pseudo_probe, with link 3       a record `helper`
//! [5] .text.helper                     a symbol `helper`
//! [6] .pseudo_probe, with link 5       a record `helper`
//! ```
//!
//! These are not two records for two symbols, but twice one record for one symbol. Only an object
//! that `ld -r` made can mislead, since that joins sections.

use object::elf;

use super::gaps::{Gap, Gaps};
use super::in_order::Pairing;
use super::matcher::{Matcher, Namesakes};
use super::orphans;
use super::text::{CodeSection, Text};
use crate::read::ReadError;
use crate::read::elf::{Budget, File};
use crate::read::probes::Reason;
use crate::read::probes::code::Candidate;
use crate::util::hash::Map;

impl Matcher<'_> {
    /// Splits each set of namesakes into one for each section or group that they describe.
    pub(super) fn split_by_links_and_groups(
        &self,
        shared: Vec<Namesakes>,
    ) -> Result<Vec<Namesakes>, ReadError> {
        let groups = groups_with_unlinked_probes(self.file)?;
        Ok(shared.into_iter().flat_map(|namesakes| self.split(namesakes, &groups)).collect())
    }

    fn split(&self, all: Namesakes, groups: &Map<u32, u32>) -> Vec<Namesakes> {
        // By the index of the group or the section of code. Records with neither are under 0, with
        // the symbols whose own section or group has no record.
        let mut parts: Map<u32, Namesakes> = Map::default();
        for &record in &all.records {
            let section = &self.sections[self.record(record).section as usize];
            let key = groups.get(&section.index).copied().unwrap_or(section.link);
            parts.entry(key).or_default().records.push(record);
        }
        for &symbol in &all.symbols {
            let section = self.symbol(symbol).section;
            let key = groups.get(&section).copied().unwrap_or(section);
            let key = if parts.contains_key(&key) { key } else { 0 };
            parts.entry(key).or_default().symbols.push(symbol);
        }
        // `ld -r` merges probe sections and keeps only one of their links. A part with more records
        // than symbols is a sign of that.
        let were_merged = parts.values().any(|part| part.records.len() > part.symbols.len());
        // It can also join a record to the section of a stranger from another input.
        let inputs = all.symbols.iter().filter_map(|&at| self.symbol(at).input);
        let may_have_stranger =
            all.symbols.len() > all.records.len() && inputs.clone().min() != inputs.max();
        if were_merged || may_have_stranger { vec![all] } else { parts.into_values().collect() }
    }

    /// In an object, code and records keep their order as long as each are in one section.
    pub(super) fn pair_in_object(&self, namesakes: &Namesakes) -> Option<Pairing> {
        let mut symbols = namesakes.symbols.clone();
        symbols.sort_by_key(|&at| self.symbol(at).place());
        let (first, last) = (self.symbol(*symbols.first()?), self.symbol(*symbols.last()?));
        let holds = first.section == last.section && namesakes.records.len() == symbols.len();
        self.pair_in_order(&namesakes.records, &symbols, |_, _| holds)
    }

    /// Withdraws the records that may be those of weak functions which lost to strangers in `ld
    /// -r`. Such a loser is a gap in a section, with no spare record to explain it.
    pub(super) fn doubt_strangers_in_object(
        &mut self,
        shared: &[Namesakes],
    ) -> Result<(), ReadError> {
        if !self.code.has_several_files {
            return Ok(());
        }
        let gaps = self.gap_sizes()?;
        if gaps.len() <= orphans::without_symbol(self) + orphans::spare(shared) {
            return Ok(());
        }
        let longest = gaps.into_iter().max();
        let may_be_lost = |&(record, symbol): &(u32, &Candidate)| {
            !symbol.is_local && longest > Some(self.record(record).extent.into())
        };
        for (record, _) in Vec::from_iter(self.sure_records().filter(may_be_lost)) {
            self.discard(record, Reason::Ambiguous);
        }
        Ok(())
    }

    /// The sizes of the gaps in all sections of code. Each section has addresses of its own.
    fn gap_sizes(&self) -> Result<Vec<u64>, ReadError> {
        let mut symbols = Map::<u32, Vec<_>>::default();
        for symbol in &self.code.candidates {
            symbols.entry(symbol.section).or_default().push((symbol.address, symbol.size));
        }
        let (mut sizes, mut budget) = (Vec::new(), Budget::for_size(self.file.size()));
        for section in self.file.sections() {
            let section = section?;
            if section.has(elf::SHF_EXECINSTR) {
                let bytes = self.file.data(&section).unwrap_or_default();
                budget.spend(bytes.len())?;
                let code =
                    CodeSection { addresses: 0..bytes.len() as u64, bytes, holds_stubs: false };
                let text = Text { machine: self.text.machine, sections: vec![code] };
                let own = symbols.swap_remove(&section.index).unwrap_or_default();
                let gaps = Gaps::between(&text, own);
                sizes.extend(gaps.iter().filter(|gap| !gap.follows_unsized).map(Gap::size));
            }
        }
        Ok(sizes)
    }
}

/// The group of each section, for the groups that hold a probe section with no link.
fn groups_with_unlinked_probes(file: &File) -> Result<Map<u32, u32>, ReadError> {
    let is_unlinked =
        |index| file.section(index).is_ok_and(|it| it.header.sh_link == 0 && it.holds_probes());
    let mut groups = Map::default();
    for section in file.sections_of_type(elf::SHT_GROUP) {
        let section = section?;
        let group = file.group(&section)?;
        if group.members().any(is_unlinked) {
            groups.extend(group.members().map(|member| (member, section.index)));
        }
    }
    Ok(groups)
}
