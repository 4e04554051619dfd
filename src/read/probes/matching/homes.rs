//! Uses the links and groups of a relocatable object to tell which code a record describes.

use object::elf;

use super::{Contest, Matcher};
use crate::read::ReadError;
use crate::read::elf::File;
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
        let is_sound =
            !sets.is_empty() && sets.values().all(|set| set.records.len() <= set.symbols.len());
        Ok(if is_sound {
            sets.into_values().collect()
        } else {
            vec![Contest { records: records.to_vec(), symbols }]
        })
    }
}
