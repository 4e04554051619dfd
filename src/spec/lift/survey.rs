//! The first step of lifting: reads an object's sections, symbols and groups into tables, and
//! refuses the structures that ordinary items cannot express.

use object::elf;

use super::unrepresentable;
use crate::format::fields::Class;
use crate::format::names::ARM_ATTRIBUTES;
use crate::format::target::arm::ArmVersion;
use crate::format::target::{RelocationFormat, Target};
use crate::read::ReadError;
use crate::read::elf::{Budget, File, Rel, Section, Symbol};
use crate::read::probes::distances::Distances;
use crate::spec::vocabulary::RelocationSpeller;
use crate::write::sections::SectionType;

/// What a section is, which decides how it is lifted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Code, data or any other bytes, which become one or more items.
    Contents,
    Probes,
    Descriptors,
    Group,
    Relocations,
    /// A table that the writer makes by itself, such as `.symtab`, so the spec has no item for it.
    Table,
}

/// What becomes of probe and descriptor sections.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ProfileData {
    /// The `probes` of functions, and descriptor items.
    Decoded,
    /// Sections like any other.
    Raw,
}

pub(super) struct SurveyedGroup {
    /// The index of the `.group` section.
    pub section: u32,
    /// The index of the signature symbol.
    pub signature: u32,
    pub comdat: bool,
    /// The number of members.
    pub size: usize,
}

/// The tables of one object. Sections and symbols have the same indices here as in the file.
pub(super) struct Survey<'a> {
    pub file: File<'a>,
    pub target: Target,
    pub target_name: String,
    pub sections: Vec<Section<'a>>,
    /// The role of each section.
    pub roles: Vec<Role>,
    pub groups: Vec<SurveyedGroup>,
    /// For each section, the index in `groups` of the group that it is in.
    group_of: Vec<Option<u32>>,
    /// For each section, the index of its relocation section, or 0.
    relocations_of: Vec<u32>,
    pub symbols: Vec<Symbol<'a>>,
    /// The indices of the symbols that are in a section, sorted by section.
    by_section: Vec<u32>,
    /// For each section, where its symbols start in `by_section`, if it has any.
    first_symbols: Vec<u32>,
    /// For each symbol, whether a relocation or `.llvm_addrsig` refers to it.
    pub is_referenced: Vec<bool>,
    /// For each symbol, whether a relocation for thread-local variables refers to it.
    pub is_used_as_tls: Vec<bool>,
    /// The symbol indices in `.llvm_addrsig`, if the object has that section.
    pub address_significant: Option<Vec<u32>>,
    pub distances: Distances,
    /// The format of the first relocations. Only a section with another needs to state its own.
    pub usual_format: RelocationFormat,
    pub relocation_names: RelocationSpeller,
}

impl<'a> Survey<'a> {
    pub fn new(file: File<'a>, profile_data: ProfileData) -> Result<Self, ReadError> {
        let (target_name, target) = target(&file)?;
        let mut budget = Budget::for_size(file.size());
        let section = |at| file.section(at).and_then(|it| budget.spend(it.name.len()).map(|()| it));
        let sections = collect_exactly((0..file.section_count()).map(section))?;
        let symbol = |at| file.symbol(at).and_then(|it| budget.spend(it.name.len()).map(|()| it));
        let symbols = collect_exactly((0..file.symbol_count()).map(symbol))?;
        if sections.is_empty() {
            return Err(ReadError::malformed("it has no section headers"));
        }
        if let Some(null) =
            symbols.first().filter(|null| !null.name.is_empty() || null.sym.section.is_some())
        {
            return Err(unrepresentable(null, "a first symbol that is not null"));
        }
        let mut by_section: Vec<_> =
            symbols.iter().filter(|s| s.sym.section.is_some()).map(|s| s.index).collect();
        by_section.sort_by_cached_key(|&index| symbols[index as usize].sym.section);
        // Check the highest section index of any symbol, so that later code can index without
        // checks.
        if let Some(last) = by_section.last().map(|&index| &symbols[index as usize]) {
            file.section(last.sym.section.unwrap_or(0)).map_err(|error| error.at(last))?;
        }
        let mut survey = Self {
            target,
            target_name,
            roles: Vec::new(),
            groups: Vec::new(),
            group_of: vec![None; sections.len()],
            relocations_of: vec![0; sections.len()],
            first_symbols: vec![0; sections.len()],
            is_referenced: vec![false; symbols.len()],
            is_used_as_tls: vec![false; symbols.len()],
            address_significant: None,
            distances: match profile_data {
                ProfileData::Decoded => Distances::read(&file)?,
                ProfileData::Raw => Distances::default(),
            },
            usual_format: target.relocation_format,
            relocation_names: RelocationSpeller::new(target.relocation_names()),
            file,
            sections,
            symbols,
            by_section,
        };
        survey.roles = survey
            .sections
            .iter()
            .map(|section| survey.role(section, profile_data))
            .collect::<Result<_, _>>()?;
        survey.read_groups()?;
        survey.read_references()?;
        survey.check_tables_are_regular()?;
        let first = survey.relocations_of.iter().find(|&&index| index != 0);
        survey.usual_format =
            first.and_then(|&it| survey.relocation_format(it)).unwrap_or(survey.usual_format);
        if !survey.distances.is_empty() {
            let is_probe_label = survey.probe_labels();
            survey.by_section.retain(|&index| !is_probe_label[index as usize]);
        }
        for (position, &index) in survey.by_section.iter().enumerate().rev() {
            let section = survey.symbols[index as usize].sym.section.unwrap_or(0);
            survey.first_symbols[section as usize] = position as u32;
        }
        Ok(survey)
    }

    fn role(&self, section: &Section, profile_data: ProfileData) -> Result<Role, ReadError> {
        const CALL_GRAPH_PROFILE: elf::SectionType = elf::SectionType(0x6fff_4c09);
        let header = &section.header;
        let symtab = self.file.symtab_index();
        let links_symbols = symtab != 0 && header.sh_link == symtab;
        let is_names = || {
            section.index == self.file.section_names_index
                || (symtab != 0 && section.index == self.sections[symtab as usize].header.sh_link)
        };
        let is_last = section.index + 1 == self.file.section_count();
        let is_decoded = profile_data == ProfileData::Decoded;
        let refuse = |what| Err(unrepresentable(section, what));
        match header.sh_type {
            _ if section.index == 0 || section.index == symtab => Ok(Role::Table),
            elf::SHT_ARM_ATTRIBUTES if self.target.arm.is_some() && is_last => Ok(Role::Table),
            elf::SHT_STRTAB if is_names() => Ok(Role::Table),
            elf::SHT_SYMTAB_SHNDX if links_symbols => Ok(Role::Table),
            elf::SHT_SYMTAB_SHNDX => refuse("section indices that are not those of `.symtab`"),
            kind if kind.0 == SectionType::LLVM_ADDRSIG.0 && links_symbols => Ok(Role::Table),
            elf::SHT_GROUP | elf::SHT_REL | elf::SHT_RELA if !links_symbols => {
                refuse("a group or relocations that do not use `.symtab`")
            }
            elf::SHT_GROUP => Ok(Role::Group),
            elf::SHT_REL | elf::SHT_RELA => Ok(Role::Relocations),
            elf::SHT_SYMTAB | elf::SHT_DYNSYM => refuse("a second symbol table"),
            _ if header.sh_addr != 0 => refuse("a section with an address"),
            _ if header.sh_info != 0 => refuse("this use of `sh_info`"),
            _ if is_decoded && section.holds_probes() => Ok(Role::Probes),
            _ if is_decoded && section.holds_descriptors() => Ok(Role::Descriptors),
            kind if links_symbols && kind != CALL_GRAPH_PROFILE => {
                refuse("an unknown section that may hold symbol indices")
            }
            _ if header.sh_link != 0 && !links_symbols && !section.has(elf::SHF_LINK_ORDER) => {
                refuse("`sh_link` without `SHF_LINK_ORDER`")
            }
            _ => Ok(Role::Contents),
        }
    }

    fn read_groups(&mut self) -> Result<(), ReadError> {
        for section in
            self.sections.iter().filter(|section| self.roles[section.index as usize] == Role::Group)
        {
            let group = self.file.group(section)?;
            if group.flags > elf::GRP_COMDAT.0 {
                return Err(unrepresentable(
                    section,
                    format_args!("group flags {:#x}", group.flags),
                ));
            } else if group.members().len() == 0 {
                return Err(unrepresentable(section, "a group without members"));
            }
            for index in group.members() {
                let member = self.file.section(index).map_err(|error| error.at(section))?;
                if matches!(self.roles[index as usize], Role::Group | Role::Table) {
                    return Err(unrepresentable(member, "a table as a member of a group"));
                } else if self.group_of[index as usize].replace(self.groups.len() as u32).is_some()
                {
                    return Err(unrepresentable(member, "a section that is in a group twice"));
                }
            }
            let signature =
                self.file.symbol(section.header.sh_info).map_err(|error| error.at(section))?.index;
            let (comdat, size) = (group.is_comdat(), group.members().len());
            self.groups.push(SurveyedGroup { section: section.index, signature, comdat, size });
        }
        let disagrees =
            |section: &&Section| section.has(elf::SHF_GROUP) != self.group(section.index).is_some();
        match self.sections.iter().find(disagrees) {
            Some(section) => {
                Err(unrepresentable(section, "`SHF_GROUP` that disagrees with the groups"))
            }
            None => Ok(()),
        }
    }

    /// Matches each relocation section to the section that it relocates, reads `.llvm_addrsig`, and
    /// marks the symbols that either refers to.
    fn read_references(&mut self) -> Result<(), ReadError> {
        for section in &self.sections {
            let symbols = if self.roles[section.index as usize] == Role::Relocations {
                let relocated =
                    self.file.section(section.header.sh_info).map_err(|error| error.at(section))?;
                let at = relocated.index as usize;
                match self.roles[at] {
                    Role::Probes => {
                        self.check_probe_relocations(section, &relocated)?;
                        continue;
                    }
                    Role::Contents if !self.same_group(section.index, relocated.index) => {
                        return Err(unrepresentable(
                            section,
                            "relocations outside their section's group",
                        ));
                    }
                    Role::Contents if self.relocations_of[at] == 0 => {
                        self.relocations_of[at] = section.index
                    }
                    _ => {
                        return Err(unrepresentable(
                            section,
                            format_args!("these relocations of {relocated}"),
                        ));
                    }
                }
                let (relocations, is_tls) =
                    (self.file.relocations(section)?, self.target.thread_local_relocations());
                for it in
                    relocations.iter().filter(|it| is_tls.get(it.r_type.0 as usize) == Some(&true))
                {
                    self.is_used_as_tls
                        .get_mut(it.r_sym as usize)
                        .into_iter()
                        .for_each(|it| *it = true);
                }
                relocations.iter().map(|relocation| relocation.r_sym).collect()
            } else if section.header.sh_type.0 == SectionType::LLVM_ADDRSIG.0
                && self.roles[section.index as usize] == Role::Table
            {
                let symbols = address_significant(self.file.data(section)?)
                    .map_err(|error| error.at(section))?;
                if self.address_significant.replace(symbols.clone()).is_some() {
                    return Err(unrepresentable(section, "a second such table"));
                }
                symbols
            } else {
                continue;
            };
            for index in symbols {
                let missing =
                    || ReadError::malformed(format_args!("there is no symbol {index}")).at(section);
                *self.is_referenced.get_mut(index as usize).ok_or_else(missing)? = true;
            }
        }
        Ok(())
    }

    /// The group that a section is a member of.
    pub fn group(&self, section: u32) -> Option<&SurveyedGroup> {
        self.group_of[section as usize].map(|group| &self.groups[group as usize])
    }

    pub fn same_group(&self, a: u32, b: u32) -> bool {
        self.group_of[a as usize] == self.group_of[b as usize]
    }

    /// A group's signature as linkers read it: a section symbol gives its section's name.
    pub fn signature(&self, group: &SurveyedGroup) -> &'a [u8] {
        let symbol = &self.symbols[group.signature as usize];
        match symbol.sym.section.filter(|_| symbol.kind() == elf::STT_SECTION) {
            Some(section) => self.sections[section as usize].name,
            None => symbol.name,
        }
    }

    pub fn symbols_in(&self, section: u32) -> impl Iterator<Item = &Symbol<'a>> + Clone {
        let symbol = |&index: &u32| &self.symbols[index as usize];
        self.by_section[self.first_symbols[section as usize] as usize..]
            .iter()
            .map(symbol)
            .take_while(move |found| found.sym.section == Some(section))
    }

    pub fn relocations(&self, section: u32) -> Result<Vec<Rel>, ReadError> {
        match self.relocations_of[section as usize] {
            0 => Ok(Vec::new()),
            index => self.file.relocations(&self.sections[index as usize]),
        }
    }

    pub fn class(&self) -> Class {
        Class { is_64: self.file.is_64(), byte_order: self.file.byte_order() }
    }

    /// A section's type as the file has it. The reader shows CREL as the table that it stands for.
    pub fn stored_type(&self, section: u32) -> elf::SectionType {
        let section = &self.sections[section as usize];
        if section.is_compact { elf::SHT_CREL } else { section.header.sh_type }
    }

    /// The format of the section with this index, if it holds relocations.
    pub fn relocation_format(&self, relocations: u32) -> Option<RelocationFormat> {
        match self.stored_type(relocations) {
            elf::SHT_REL => Some(RelocationFormat::Rel),
            elf::SHT_RELA => Some(RelocationFormat::Rela),
            elf::SHT_CREL => Some(RelocationFormat::Crel),
            _ => None,
        }
    }

    /// The format of a section's relocations, if that is not the object's usual one.
    pub fn unusual_relocation_format(&self, section: u32) -> Option<RelocationFormat> {
        let format = self.relocation_format(self.relocations_of[section as usize]);
        format.filter(|&format| format != self.usual_format)
    }
}

/// Like `collect`, which cannot tell the length of results in advance, and grows by copying.
fn collect_exactly<T>(
    results: impl ExactSizeIterator<Item = Result<T, ReadError>>,
) -> Result<Vec<T>, ReadError> {
    let mut all = Vec::with_capacity(results.len());
    for result in results {
        all.push(result?);
    }
    Ok(all)
}

/// The target that matches the file's machine, width and byte order, with its name.
fn target(file: &File) -> Result<(String, Target), ReadError> {
    let header = &file.header;
    let matches = |target: Target| {
        (target.machine(), target.is_64(), target.byte_order())
            == (header.e_machine, file.is_64(), file.byte_order())
    };
    let named = Target::NAMED.into_iter().find(|named| matches(named.1));
    let named = named.map(|(name, target)| arm_triple(file, name).unwrap_or((name.into(), target)));
    named.ok_or_else(|| {
        let bits = file.pointer_size() * 8;
        unrepresentable(
            "the ELF header",
            format_args!("the {bits}-bit target {:?}", header.e_machine),
        )
    })
}

/// The triple of `machine` for which the writer would add the file's `.ARM.attributes` by itself.
fn arm_triple(file: &File, machine: &str) -> Option<(String, Target)> {
    let sections = (0..file.section_count()).filter_map(|index| file.section(index).ok());
    let is_arm = file.header.e_machine == elf::EM_ARM;
    let mut named =
        sections.take_while(|_| is_arm).filter(|it| it.name == ARM_ATTRIBUTES.as_bytes());
    let section = named.next().filter(|it| {
        let header = &it.header;
        it.index + 1 == file.section_count()
            && (header.sh_type, header.sh_link, header.sh_info) == (elf::SHT_ARM_ATTRIBUTES, 0, 0)
    })?;
    let contents = file.data(&section).ok()?;
    let triples = ArmVersion::all()
        .flat_map(|it| ["eabi", "eabihf"].map(|abi| format!("{machine}{}-none-{abi}", it.name())));
    triples.into_iter().find_map(|triple| {
        let target: Target = triple.parse().ok()?;
        (target.arm?.encode(target.byte_order()) == contents).then_some((triple, target))
    })
}

/// Decodes `.llvm_addrsig`, which is a list of ULEB128 symbol indices.
fn address_significant(mut data: &[u8]) -> Result<Vec<u32>, ReadError> {
    let mut symbols = Vec::new();
    while !data.is_empty() {
        let index = leb128::read::unsigned(&mut data).ok().and_then(|index| index.try_into().ok());
        symbols.push(index.ok_or_else(|| ReadError::malformed("a symbol index is malformed"))?);
    }
    Ok(symbols)
}
