//! The first step of lifting: reads an object's sections, symbols and groups into tables, and
//! refuses the structures that ordinary items cannot express.

use object::elf;

use super::{target, unrepresentable};
use crate::format::fields::Class;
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
    /// For each section, the indices of the symbols that are in it.
    symbols_of: Vec<Vec<u32>>,
    /// For each symbol, how many relocations and entries of `.llvm_addrsig` refer to it.
    pub references: Vec<u32>,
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
        let (target_name, target) = target::of(&file)?;
        let mut budget = Budget::for_size(file.size());
        let section = |at| file.section(at).and_then(|it| budget.spend(it.name.len()).map(|()| it));
        let sections: Vec<_> = (0..file.section_count()).map(section).collect::<Result<_, _>>()?;
        let symbol = |at| file.symbol(at).and_then(|it| budget.spend(it.name.len()).map(|()| it));
        let symbols: Vec<_> = (0..file.symbol_count()).map(symbol).collect::<Result<_, _>>()?;
        if sections.is_empty() {
            return Err(ReadError::malformed("it has no section headers"));
        }
        if let Some(null) =
            symbols.first().filter(|null| !null.name.is_empty() || null.sym.section.is_some())
        {
            return Err(unrepresentable(null, "a first symbol that is not null"));
        }
        let mut symbols_of = vec![Vec::new(); sections.len()];
        for symbol in &symbols {
            let Some(section) = symbol.sym.section else { continue };
            // After this check, later code can index by the section of any symbol.
            file.section(section).map_err(|error| error.at(symbol))?;
            symbols_of[section as usize].push(symbol.index);
        }
        let mut survey = Self {
            target,
            target_name,
            roles: Vec::new(),
            groups: Vec::new(),
            group_of: vec![None; sections.len()],
            relocations_of: vec![0; sections.len()],
            references: vec![0; symbols.len()],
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
            symbols_of,
        };
        survey.roles = survey
            .sections
            .iter()
            .map(|section| survey.role(section, profile_data))
            .collect::<Result<_, _>>()?;
        survey.read_groups()?;
        survey.read_references()?;
        let first = survey.relocations_of.iter().find(|&&index| index != 0);
        survey.usual_format =
            first.and_then(|&it| survey.relocation_format(it)).unwrap_or(survey.usual_format);
        survey.drop_probe_labels();
        Ok(survey)
    }

    fn role(&self, section: &Section, profile_data: ProfileData) -> Result<Role, ReadError> {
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
            kind if links_symbols && kind.0 != SectionType::LLVM_CALL_GRAPH_PROFILE.0 => {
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

    /// Reads the relocation sections and `.llvm_addrsig`, and marks the symbols that they refer to.
    fn read_references(&mut self) -> Result<(), ReadError> {
        for index in 0..self.file.section_count() {
            let section = self.file.section(index)?;
            let symbols = match self.roles[index as usize] {
                Role::Relocations => self.read_relocations(&section)?,
                Role::Table if section.header.sh_type.0 == SectionType::LLVM_ADDRSIG.0 => {
                    let symbols = address_significant(self.file.data(&section)?)
                        .map_err(|error| error.at(&section))?;
                    if self.address_significant.replace(symbols.clone()).is_some() {
                        return Err(unrepresentable(section, "a second such table"));
                    }
                    symbols
                }
                _ => continue,
            };
            for index in symbols {
                let missing = || {
                    ReadError::malformed(format_args!("there is no symbol {index}")).at(&section)
                };
                let count = self.references.get_mut(index as usize).ok_or_else(missing)?;
                *count = count.saturating_add(1);
            }
        }
        Ok(())
    }

    /// Matches a relocation section to the section that it relocates. Returns the symbols that a
    /// spec's relocations will name. Those of probes are not listed, as the writer derives them.
    fn read_relocations(&mut self, section: &Section) -> Result<Vec<u32>, ReadError> {
        let relocated = self.file.section(section.header.sh_info).map_err(|it| it.at(section))?;
        let (at, role) = (relocated.index as usize, self.roles[relocated.index as usize]);
        if role == Role::Probes && !self.computes_only_deltas(section)? {
            let what = "probes with absolute addresses, as LLVM wrote up to version 15";
            return Err(unrepresentable(relocated, what));
        }
        match role {
            Role::Probes | Role::Contents if !self.same_group(section.index, relocated.index) => {
                return Err(unrepresentable(section, "relocations outside their section's group"));
            }
            Role::Probes => return Ok(Vec::new()),
            Role::Contents if self.relocations_of[at] == 0 => {
                self.relocations_of[at] = section.index
            }
            _ => {
                let what = format_args!("these relocations of {relocated}");
                return Err(unrepresentable(section, what));
            }
        }
        let relocations = self.file.relocations(section)?;
        let is_tls = self.target.thread_local_relocations();
        for it in relocations.iter().filter(|it| is_tls.get(it.r_type.0 as usize) == Some(&true)) {
            if let Some(is_used) = self.is_used_as_tls.get_mut(it.r_sym as usize) {
                *is_used = true;
            }
        }
        Ok(relocations.iter().map(|relocation| relocation.r_sym).collect())
    }

    /// Whether these relocations of probes are just those for code that the linker may shorten.
    fn computes_only_deltas(&self, relocations: &Section) -> Result<bool, ReadError> {
        let all = self.file.relocations(relocations)?;
        Ok(self.stored_type(relocations.index) == elf::SHT_RELA
            && all.iter().all(|it| Distances::is_half_of_pair(&self.file, it)))
    }

    /// Leaves out an assembler's temporary labels that only probes refer to. The writer makes its own.
    fn drop_probe_labels(&mut self) {
        let mut is_dropped = vec![false; self.symbols.len()];
        for relocation in self.distances.relocations() {
            let symbol = &self.symbols[relocation.r_sym as usize];
            is_dropped[symbol.index as usize] =
                symbol.name.starts_with(b".L") && self.is_plain_label(symbol, 0);
        }
        self.groups.iter().for_each(|group| is_dropped[group.signature as usize] = false);
        self.symbols_of.iter_mut().for_each(|all| all.retain(|&it| !is_dropped[it as usize]));
    }

    pub fn is_referenced(&self, symbol: &Symbol) -> bool {
        self.references[symbol.index as usize] > 0
    }

    /// Whether `symbol` is local, has no attributes, and has just so many references.
    pub fn is_plain_label(&self, symbol: &Symbol, references: u32) -> bool {
        symbol.is_local()
            && (symbol.kind(), symbol.sym.st_size, symbol.sym.st_other.0) == (elf::STT_NOTYPE, 0, 0)
            && self.references[symbol.index as usize] == references
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Section<'a>> {
        self.sections.iter().filter(move |section| self.roles[section.index as usize] == role)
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
        self.symbols_of[section as usize].iter().map(|&index| &self.symbols[index as usize])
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

    /// The format of the relocations of the section with this index.
    pub fn relocation_format_of(&self, section: u32) -> RelocationFormat {
        self.unusual_relocation_format(section).unwrap_or(self.usual_format)
    }

    /// The format of a section's relocations, if that is not the object's usual one.
    pub fn unusual_relocation_format(&self, section: u32) -> Option<RelocationFormat> {
        let format = self.relocation_format(self.relocations_of[section as usize]);
        format.filter(|&format| format != self.usual_format)
    }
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
