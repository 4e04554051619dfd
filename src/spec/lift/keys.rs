//! The names and ids by which the lifted items refer to one another.

use object::elf;

use super::survey::{Role, Survey};
use super::{unrepresentable, utf8};
use crate::read::ReadError;
use crate::read::elf::{Section, Symbol};
use crate::spec::model::Item;
use crate::spec::model::scalars::{Signature, Text};
use crate::util::hash::{Map, Set};

/// Chooses how to refer to each symbol and section: by its name if that is unambiguous, and
/// otherwise by a made-up id.
pub(super) struct Keys<'a> {
    /// The name of each symbol, by its index.
    names: Vec<&'a str>,
    /// How many symbols have each name, not counting section symbols.
    name_counts: Map<&'a str, u32>,
    /// How many sections of contents have each name.
    section_counts: Map<&'a [u8], u32>,
    /// For each section index, the name or id of the item by which a spec refers to that section.
    pub sections: Vec<Option<Text<'a>>>,
}

impl<'a> Keys<'a> {
    pub fn new(survey: &Survey<'a>) -> Result<Self, ReadError> {
        let names: Vec<_> = survey
            .symbols
            .iter()
            .map(|symbol| utf8(symbol.name, symbol))
            .collect::<Result<_, _>>()?;
        let (mut name_counts, mut globals) = (Map::default(), Set::default());
        for (symbol, &name) in survey.symbols.iter().zip(&names) {
            let counts = symbol.index > 0 && symbol.kind() != elf::STT_SECTION;
            *name_counts.entry(name).or_default() += u32::from(counts);
            if symbol.index > 0 && !symbol.is_local() && !globals.insert(name) {
                return Err(unrepresentable(symbol, "two global symbols of one name"));
            }
        }
        let mut section_counts = Map::default();
        for section in survey.with_role(Role::Contents) {
            *section_counts.entry(section.name).or_default() += 1;
        }
        let sections = vec![None; survey.sections.len()];
        let keys = Self { names, name_counts, section_counts, sections };
        keys.check_signatures(survey)?;
        Ok(keys)
    }

    /// Refuses groups whose signatures a spec could not reproduce.
    ///
    /// A spec identifies a group only by its signature, so two groups cannot share one. And if no
    /// item defines the signature, the writer makes up a symbol for it: a member's section symbol,
    /// or a local symbol in the `.group` section. Such a symbol in the input must look like the one
    /// that the writer would make.
    fn check_signatures(&self, survey: &Survey) -> Result<(), ReadError> {
        let mut seen = vec![false; survey.symbols.len()];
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
                symbol.is_local() && !self.has_namesake(symbol) && !survey.is_referenced(symbol)
            } else {
                symbol.index != 0
            };
            if std::mem::replace(&mut seen[group.signature as usize], true) || !is_plain {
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

    pub fn has_namesake(&self, symbol: &Symbol) -> bool {
        self.name_counts[self.name(symbol)] > 1
    }

    /// The id of a symbol, if it needs one: that is, if it is local and its name is empty or
    /// shared.
    pub fn id(&self, symbol: &Symbol) -> Option<Text<'a>> {
        let name = self.name(symbol);
        let needed = symbol.is_local() && (name.is_empty() || self.has_namesake(symbol));
        needed.then(|| self.unused(format!("{name}#{}", symbol.index)))
    }

    /// The id of a section, if it needs one: that is, if another section or a symbol has its name,
    /// or if the name means something else in a spec.
    pub fn section_id(&self, section: &Section, name: &str) -> Option<Text<'a>> {
        let needed = self.section_counts[section.name] > 1 || self.name_counts.contains_key(name);
        (needed || ["", ".symtab"].contains(&name))
            .then(|| self.unused(format!("{name}[{}]", section.index)))
    }

    /// Appends `'` to `id` until no symbol or section has that name.
    fn unused(&self, mut id: String) -> Text<'a> {
        while self.name_counts.contains_key(&*id) || self.section_counts.contains_key(id.as_bytes())
        {
            id.push('\'');
        }
        id.into()
    }

    /// The text by which a spec refers to `symbol`: its id if it has one, and otherwise its name.
    pub fn of_symbol(&self, symbol: &Symbol) -> Text<'a> {
        self.id(symbol).unwrap_or_else(|| self.name(symbol).into())
    }

    /// The text by which a spec refers to a section. It is an error if no item stands for it.
    pub fn of_section(&self, survey: &Survey, index: u32) -> Result<Text<'a>, ReadError> {
        let section = survey.file.section(index)?;
        self.sections[index as usize]
            .clone()
            .ok_or_else(|| unrepresentable(section, "a reference to this section"))
    }

    /// The values of the keys `symbol` and `section`, in that order, that refer to the symbol at
    /// `index`. Exactly one of them is set.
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

    /// Sets the `comdat` or `group` key of an item in `section`. `own` is the symbol that the item
    /// defines, if any. The key is just `true` if that symbol is the signature.
    pub fn set_group(
        &self,
        survey: &Survey<'a>,
        section: &Section,
        own: Option<&Symbol>,
        item: &mut Item<'a>,
    ) -> Result<(), ReadError> {
        let Some(group) = survey.group(section.index) else { return Ok(()) };
        let symbol = &survey.symbols[group.signature as usize];
        // Only an item can define an id. Any other would become the signature itself.
        let has_item =
            symbol.sym.section.is_none_or(|at| survey.roles[at as usize] == Role::Contents);
        // The writer would use an unnamed section symbol, which lld reads as an empty signature.
        if (symbol.kind() == elf::STT_SECTION && !symbol.name.is_empty())
            || (!has_item && symbol.name == section.name && !symbol.name.is_empty())
        {
            return Err(unrepresentable(symbol, "a named signature that stands for a section"));
        }
        let signature = if own.is_some_and(|own| own.index == symbol.index) {
            Signature::Own(true)
        } else if symbol.kind() == elf::STT_SECTION || !has_item {
            Signature::Named(utf8(survey.signature(group), section)?.into())
        } else {
            Signature::Named(self.of_symbol(symbol))
        };
        *(if group.comdat { &mut item.comdat } else { &mut item.group }) = Some(signature);
        Ok(())
    }
}
