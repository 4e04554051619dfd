//! The names and ids by which the lifted items refer to one another.

use std::borrow::Cow;

use object::elf;

use super::survey::{Role, Survey};
use super::{unrepresentable, utf8};
use crate::read::ReadError;
use crate::read::elf::{Section, Symbol};
use crate::spec::model::Item;
use crate::spec::scalars::{Signature, Text};
use crate::util::hash::{Map, Set};

pub(super) struct Keys<'a> {
    /// By symbol index.
    names: Vec<&'a str>,
    /// How many symbols have each name.
    name_counts: Map<&'a str, u32>,
    /// How many sections of contents have each name.
    section_counts: Map<&'a [u8], u32>,
    /// By section index: the item that stands for the section.
    pub sections: Vec<Option<Text<'a>>>,
}

impl<'a> Keys<'a> {
    pub fn new(survey: &Survey<'a>) -> Result<Self, ReadError> {
        let names: Vec<_> = survey
            .symbols
            .iter()
            .map(|symbol| utf8(symbol.name, symbol))
            .collect::<Result<_, _>>()?;
        let mut name_counts = Map::with_capacity_and_hasher(names.len(), Default::default());
        for (symbol, &name) in survey.symbols.iter().zip(&names).skip(1) {
            *name_counts.entry(name).or_default() += u32::from(symbol.kind() != elf::STT_SECTION);
        }
        let mut section_counts = Map::default();
        for section in
            survey.sections.iter().filter(|at| survey.roles[at.index as usize] == Role::Contents)
        {
            *section_counts.entry(section.name).or_default() += 1;
        }
        let keys = Self {
            names,
            name_counts,
            section_counts,
            sections: vec![None; survey.sections.len()],
        };
        keys.check_signatures(survey)?;
        Ok(keys)
    }

    /// A spec knows a group only by its signature, and makes up the symbol if nothing defines it.
    fn check_signatures(&self, survey: &Survey) -> Result<(), ReadError> {
        let mut seen = Set::default();
        for group in &survey.groups {
            let symbol = &survey.symbols[group.signature as usize];
            let section = &survey.sections[group.section as usize];
            let home = symbol.sym.section.unwrap_or(0);
            let symbols_so_named = || {
                let name = str::from_utf8(survey.signature(group)).unwrap_or_default();
                self.name_counts.get(name).copied().unwrap_or(0)
            };
            let is_plain = if symbol.kind() == elf::STT_SECTION {
                survey.group(home).is_some_and(|of| of.section == group.section)
                    && symbols_so_named() == 0
            } else if survey.roles[home as usize] == Role::Group {
                symbol.is_local()
                    && symbols_so_named() == 1
                    && !survey.is_referenced[symbol.index as usize]
            } else {
                symbol.index != 0
            };
            if !seen.insert(group.signature) || !is_plain {
                return Err(unrepresentable(
                    section,
                    "a signature that is null, or that another group or symbol shares",
                ));
            }
        }
        Ok(())
    }

    pub fn name(&self, symbol: &Symbol) -> &'a str {
        self.names[symbol.index as usize]
    }

    /// An id for a local symbol whose name does not tell it apart.
    pub fn id(&self, symbol: &Symbol) -> Option<Text<'a>> {
        let name = self.name(symbol);
        let needed = symbol.is_local() && (name.is_empty() || self.name_counts[name] > 1);
        needed.then(|| self.unused(format!("{name}#{}", symbol.index)))
    }

    /// An id for a section whose name does not tell it apart.
    pub fn section_id(&self, section: &Section, name: &str) -> Option<Text<'a>> {
        let needed = self.section_counts[section.name] > 1 || self.name_counts.contains_key(name);
        (needed || ["", ".symtab"].contains(&name))
            .then(|| self.unused(format!("{name}[{}]", section.index)))
    }

    fn unused(&self, mut id: String) -> Text<'a> {
        while self.name_counts.contains_key(&*id) || self.section_counts.contains_key(id.as_bytes())
        {
            id.push('\'');
        }
        Text(Cow::Owned(id))
    }

    pub fn of_symbol(&self, symbol: &Symbol) -> Text<'a> {
        self.id(symbol).unwrap_or_else(|| self.name(symbol).into())
    }

    pub fn of_section(&self, survey: &Survey, index: u32) -> Result<Text<'a>, ReadError> {
        let section = survey.file.section(index)?;
        self.sections[index as usize]
            .clone()
            .ok_or_else(|| unrepresentable(section, "a reference to this section"))
    }

    /// The `symbol` and `section` keys that refer to a symbol.
    pub fn reference(
        &self,
        survey: &Survey,
        index: u32,
    ) -> Result<(Option<Text<'a>>, Option<Text<'a>>), ReadError> {
        let symbol = &survey.symbols[index as usize];
        Ok(match symbol.sym.section {
            _ if index == 0 => (Some("".into()), None),
            Some(section) if symbol.kind() == elf::STT_SECTION => {
                (None, Some(self.of_section(survey, section)?))
            }
            _ => (Some(self.of_symbol(symbol)), None),
        })
    }

    /// Sets the `comdat` or `group` key of an item in `section` that defines `own`.
    pub fn set_group(
        &self,
        survey: &Survey<'a>,
        section: &Section,
        own: Option<&Symbol>,
        item: &mut Item<'a>,
    ) -> Result<(), ReadError> {
        let Some(group) = survey.group(section.index) else { return Ok(()) };
        let symbol = &survey.symbols[group.signature as usize];
        let signature = if own.is_some_and(|own| own.index == symbol.index) {
            Signature::Own(true)
        } else if symbol.kind() == elf::STT_SECTION {
            Signature::Named(utf8(survey.signature(group), section)?.into())
        } else {
            Signature::Named(self.of_symbol(symbol))
        };
        *(if group.comdat { &mut item.comdat } else { &mut item.group }) = Some(signature);
        Ok(())
    }
}
