//! What the rules work with: the file being checked, and the report that takes their findings.

use std::fmt::{self, Display};

use object::elf;

use super::{Finding, Linker, Rule};
use crate::read::ReadError;
use crate::read::elf::{Budget, File, GroupTable, Section, Symbol};
use crate::util::escape::Quoted;

/// Collects the findings of one file.
pub(super) struct Report<'r> {
    pub file: &'r str,
    pub findings: &'r mut Vec<Finding>,
    /// Limits the bytes read from the file and the text of its findings, together.
    pub budget: Budget,
}

impl<'r> Report<'r> {
    /// A report on the file called `file`, which has `size` bytes.
    pub fn new(file: &'r str, size: usize, findings: &'r mut Vec<Finding>) -> Self {
        Self { file, findings, budget: Budget::for_size(size) }
    }

    pub fn add(
        &mut self,
        rule: Rule,
        culprit: impl Display,
        problem: impl Display,
    ) -> Result<(), ReadError> {
        self.add_for(&[], rule, culprit, problem)
    }

    /// Adds a finding that names the linkers affected.
    pub fn add_for(
        &mut self,
        linkers: &[Linker],
        rule: Rule,
        culprit: impl Display,
        problem: impl Display,
    ) -> Result<(), ReadError> {
        let finding = self.finding(rule, culprit, problem)?;
        self.findings.push(finding.of(linkers));
        Ok(())
    }

    /// Makes a finding, but leaves it to the caller whether to report it.
    pub fn finding(
        &mut self,
        rule: Rule,
        culprit: impl Display,
        problem: impl Display,
    ) -> Result<Finding, ReadError> {
        let finding = Finding::new(rule, self.file, culprit, problem);
        self.budget.spend(finding.file.len() + finding.culprit.len() + finding.problem.len())?;
        Ok(finding)
    }
}

/// The file being checked, with its tables read once for all the rules.
pub(super) struct Subject<'a> {
    pub file: &'a File<'a>,
    /// Indexed as in the file, so the null section is included.
    pub sections: Vec<Section<'a>>,
    /// Indexed as in the file, so the null symbol is included.
    pub symbols: Vec<Symbol<'a>>,
    /// Empty unless the file is relocatable.
    pub groups: Vec<CheckedGroup<'a>>,
    /// For each section, the position in `groups` of the first group that lists it.
    homes: Vec<Option<u32>>,
}

pub(super) struct CheckedGroup<'a> {
    pub index: u32,
    pub signature: &'a [u8],
    pub table: GroupTable<'a>,
}

impl Display for CheckedGroup<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "group [{}] {}", self.index, Quoted(self.signature))
    }
}

impl<'a> Subject<'a> {
    pub fn read(file: &'a File<'a>, report: &mut Report) -> Result<Self, ReadError> {
        let budget = &mut report.budget;
        let mut sections = Vec::with_capacity(file.section_count() as usize);
        let mut symbols = Vec::with_capacity(file.symbol_count() as usize);
        let (mut groups, mut homes) = (Vec::new(), vec![None; file.section_count() as usize]);
        for index in 0..file.symbol_count() {
            let symbol = file.symbol(index)?;
            budget.spend(symbol.name.len())?;
            symbols.push(symbol);
        }
        for index in 0..file.section_count() {
            let section = file.section(index)?;
            budget.spend(section.name.len())?;
            let is_group = section.header.sh_type == elf::SHT_GROUP && file.is_relocatable();
            if is_group
                || section.holds_relocations()
                || section.holds_probes()
                || section.holds_descriptors()
            {
                budget.spend(file.data(&section)?.len())?;
            }
            if is_group {
                let signer = symbols.get(section.header.sh_info as usize);
                let signer = signer.filter(|_| section.header.sh_link == file.symtab_index());
                let signature = signer.map_or(&[][..], |symbol| file.name_of(symbol));
                budget.spend(signature.len())?;
                // A table of a wrong size gets a finding of its own.
                let table = file.group_words(&section)?;
                for member in table.members() {
                    if let Some(home) = homes.get_mut(member as usize) {
                        home.get_or_insert(groups.len() as u32);
                    }
                }
                groups.push(CheckedGroup { index, signature, table });
            }
            sections.push(section);
        }
        Ok(Self { file, sections, symbols, groups, homes })
    }

    /// `None` for index 0, which stands for no section, and for one that is out of range.
    pub fn section(&self, index: u32) -> Option<&Section<'a>> {
        self.sections.get(index as usize).filter(|_| index != 0)
    }

    pub fn section_of(&self, symbol: &Symbol) -> Option<&Section<'a>> {
        self.section(symbol.sym.section?)
    }

    /// The position in [`Self::groups`] of a section's group.
    pub fn home(&self, section: &Section) -> Option<u32> {
        self.homes[section.index as usize]
    }

    /// The same for a symbol's section.
    pub fn home_of(&self, symbol: &Symbol) -> Option<u32> {
        self.home(self.section_of(symbol)?)
    }

    /// The symbol in a group's `sh_info`. Some linkers take it whatever `sh_link` says.
    pub fn signature_symbol(&self, group: &CheckedGroup) -> Option<&Symbol<'a>> {
        self.symbols.get(self.sections[group.index as usize].header.sh_info as usize)
    }

    pub fn group_of(&self, section: &Section) -> Option<&CheckedGroup<'a>> {
        self.homes[section.index as usize].map(|position| &self.groups[position as usize])
    }

    pub fn comdat_of(&self, section: &Section) -> Option<&CheckedGroup<'a>> {
        self.group_of(section).filter(|group| group.table.is_comdat())
    }

    /// Whether two sections are in the same group, or both in none.
    pub fn in_one_group(&self, a: &Section, b: &Section) -> bool {
        self.homes[a.index as usize] == self.homes[b.index as usize]
    }

    /// Reports `section` unless it and `owner` are in the same group, or both in none. `relation`
    /// is the verb that joins them in the message, such as "describes".
    pub fn require_one_group(
        &self,
        rule: Rule,
        section: &Section,
        (relation, owner): (&str, &Section),
        report: &mut Report,
    ) -> Result<(), ReadError> {
        if self.in_one_group(section, owner) {
            return Ok(());
        }
        let [here, there] = [section, owner].map(|section| {
            self.group_of(section).map_or("no group".to_owned(), CheckedGroup::to_string)
        });
        report.add(rule, section, format_args!("is in {here}, but {relation} {owner} in {there}"))
    }
}
