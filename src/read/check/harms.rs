//! When each layout that is not valid ELF makes a linker fail or lose code. This was found by trying
//! each linker, and `tests/toolchain/check` keeps trying.

use std::cell::OnceCell;

use object::elf;

use super::Linker::{self, Bfd, Gold, Lld, Mold};
use super::references::may_refer_to_discarded_code;
use super::resolve::{Harm, Inputs, When};
use super::subject::{CheckedGroup, Subject};
use crate::read::elf::Section;
use crate::util::hash::{Map, Set};

/// Groups are given by their positions in [`Subject::groups`].
pub(super) struct Harms<'s> {
    subject: &'s Subject<'s>,
    /// It is built on first use, which a valid object never gets to.
    survey: OnceCell<Survey>,
}

#[derive(Default)]
struct Survey {
    /// The indices of the symbols that are not local, by their section and by their group.
    in_section: Map<u32, Vec<u32>>,
    in_group: Map<u32, Vec<u32>>,
    /// For each group, the first section that no earlier group lists, relocations aside.
    first_own: Map<u32, u32>,
    /// Each group with each section that it lists.
    listings: Set<[u32; 2]>,
    /// The sections that another one needs a local symbol of.
    needed: Set<u32>,
    /// For each section, the groups that it needs a local symbol of.
    needs: Map<u32, Set<u32>>,
}

impl<'s> Harms<'s> {
    pub fn of(subject: &'s Subject<'s>) -> Self {
        Self { subject, survey: OnceCell::new() }
    }

    fn survey(&self) -> &Survey {
        self.survey.get_or_init(|| Survey::of(self.subject))
    }

    /// GNU ld cannot read an object with a group that is left with no section of its own.
    fn if_hollow(&self, group: u32) -> Option<Harm> {
        (!self.survey().first_own.contains_key(&group)).then_some((&[Bfd], When::Loaded))
    }

    /// All such groups count as copies of one, and none as a copy of a properly signed group.
    pub fn of_empty_signature(&self, group: u32, inputs: &Inputs) -> Vec<Harm> {
        let subject = self.subject;
        let checked = &subject.groups[group as usize];
        if subject.signature_symbol(checked).is_none() {
            return vec![(Linker::ALL, When::Loaded), (&[Mold], When::Given)];
        } else if subject.sections[checked.index as usize].header.sh_link
            != subject.file.symtab_index()
        {
            return vec![(&[Bfd, Gold], When::Loaded)];
        }
        let symbols = globals(self.survey().in_group.get(&group), inputs);
        let loss = match symbols.is_empty() && checked.table.members().len() > 0 {
            true => When::Discarded(group),
            false => When::Lost { dropped: group, kept: None, symbols },
        };
        vec![(Linker::ALL, loss), (Linker::ALL, When::Blamed(group))]
    }

    pub fn of_invalid_members(&self, group: u32) -> Vec<Harm> {
        let CheckedGroup { index: own, table, .. } = &self.subject.groups[group as usize];
        let is_group = |index| {
            self.subject.section(index).is_some_and(|it| it.header.sh_type == elf::SHT_GROUP)
        };
        let mut harms = Vec::from_iter(self.if_hollow(group));
        if table.members().any(|index| index == 0) {
            harms.push((&[Bfd, Gold], When::Loaded));
        }
        if table.members().any(|index| index < *own && is_group(index)) {
            harms.push((&[Gold], When::Loaded));
        }
        // lld and mold look at the members only to discard them. mold then reads past the end of its
        // table, which may or may not crash it.
        if table.members().any(|index| index as usize >= self.subject.sections.len()) {
            harms.extend([(&[Gold][..], When::Loaded), (&[Lld, Mold], When::Discarded(group))]);
        }
        harms
    }

    /// A section goes when either of its groups does. To list it twice in one group is harmless.
    pub fn of_sharing(&self, section: &Section, groups: [u32; 2], inputs: &Inputs) -> Vec<Harm> {
        let ([first, second], survey) = (groups, self.survey());
        if first == second {
            return Vec::new();
        }
        let mut harms = Vec::from_iter(self.if_hollow(second));
        if section.holds_relocations() {
            harms.extend(groups.into_iter().filter_map(|group| self.if_unapplied(section, group)));
            return harms;
        }
        let symbols = globals(survey.in_section.get(&section.index), inputs);
        let is_missed = survey.needed.contains(&section.index)
            || (symbols.is_empty() && section.has(elf::SHF_EXECINSTR));
        for (dropped, kept) in [(first, Some(second)), (second, Some(first))] {
            let when = match is_missed {
                true => When::Parted { dropped, kept },
                false => When::Lost { dropped, kept, symbols: symbols.clone() },
            };
            harms.push((Linker::ALL, when));
        }
        // GNU ld names a group after the first member that it meets. If that is the shared one, it
        // takes the second group for a copy of the first, and discards the sections of both.
        if survey.first_own.get(&second).is_some_and(|&own| section.index < own) {
            harms.extend([(&[Bfd][..], When::Kept(first)), (&[Bfd], When::Alone(second))]);
        }
        harms
    }

    /// Every linker takes such a section for one in no group, and so keeps every copy of it.
    pub fn of_stray_flag(&self, section: &Section, inputs: &Inputs) -> Vec<Harm> {
        let survey = self.survey();
        let symbols = globals(survey.in_section.get(&section.index), inputs);
        let linkers = if section.has(elf::SHF_ALLOC) { Linker::ALL } else { &[Bfd, Gold] };
        let needs = survey.needs.get(&section.index).into_iter().flatten();
        let dangling = needs.map(|&group| (linkers, When::Discarded(group)));
        dangling.chain([(Linker::ALL, When::Clashing(symbols))]).collect()
    }

    /// Relocations in no group are harmless, since every linker drops them with their section.
    pub fn of_stray_relocations(&self, table: &Section) -> Vec<Harm> {
        let Some(group) = self.subject.home(table) else { return Vec::new() };
        self.if_hollow(group).into_iter().chain(self.if_unapplied(table, group)).collect()
    }

    /// lld drops relocations with their group, even if the section that they apply to stays.
    fn if_unapplied(&self, table: &Section, group: u32) -> Option<Harm> {
        let target = self.subject.section(table.header.sh_info)?;
        let when = When::Parted { dropped: group, kept: self.subject.home(target) };
        let goes_too = self.survey().listings.contains(&[group, target.index]);
        (table.header.sh_size > 0 && !goes_too).then_some((&[Lld], when))
    }
}

fn globals(symbols: Option<&Vec<u32>>, inputs: &Inputs) -> Vec<u32> {
    symbols.into_iter().flatten().filter_map(|&symbol| inputs.global(symbol)).collect()
}

impl Survey {
    fn of(subject: &Subject) -> Self {
        let mut this = Self::default();
        for (position, group) in (0..).zip(&subject.groups) {
            this.listings.extend(group.table.members().map(|member| [position, member]));
        }
        for symbol in subject.symbols.iter().filter(|symbol| !symbol.is_local()) {
            if let Some(section) = symbol.sym.section {
                this.in_section.entry(section).or_default().push(symbol.index);
            }
            if let Some(group) = subject.home_of(symbol) {
                this.in_group.entry(group).or_default().push(symbol.index);
            }
        }
        for section in subject.sections.iter().skip(1) {
            if section.holds_relocations() {
                this.add_references(subject, section);
            } else if let Some(group) = subject.home(section)
                && section.header.sh_type != elf::SHT_GROUP
            {
                this.first_own.entry(group).or_insert(section.index);
            }
        }
        this
    }

    /// A table that cannot be read is left to `references`, which refuses the file.
    fn add_references(&mut self, subject: &Subject, table: &Section) {
        let source = subject.section(table.header.sh_info);
        let Some(source) = source.filter(|it| !may_refer_to_discarded_code(it)) else { return };
        for relocation in subject.file.relocations(table).unwrap_or_default() {
            let symbol = subject.symbols.get(relocation.r_sym as usize).filter(|it| it.is_local());
            let target = symbol.and_then(|symbol| subject.section_of(symbol));
            if let Some(target) = target.filter(|target| target.index != source.index) {
                self.needed.insert(target.index);
                self.needs.entry(source.index).or_default().extend(subject.home(target));
            }
        }
    }
}
