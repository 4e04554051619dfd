//! Numbers the sections and symbols of an exact spec, and makes its string tables.

use std::borrow::Cow;

use object::elf;

use super::{check_keys, usual_type};
use crate::spec::build::directory::Directory;
use crate::spec::fault::{Fault, unknown};
use crate::spec::items::Items;
use crate::spec::model::scalars::Text;
use crate::spec::model::{Document, Item, each};
use crate::spec::vocabulary;
use crate::util::escape::Quoted;
use crate::util::hash::Map;
use crate::write::Cause;

pub(super) struct Listed<'s> {
    name: Text<'s>,
    pub kind: elf::SectionType,
    /// Whether it is a string table whose contents are left to us.
    takes_names: bool,
}

#[derive(Default)]
pub(super) struct Index<'s> {
    /// The null section is the first.
    pub sections: Vec<Listed<'s>>,
    section_keys: Keys<'s>,
    symbol_keys: Keys<'s>,
    /// The first symbol without a name that stands for each section.
    section_symbols: Map<u32, u32>,
    /// For each symbol after the null one, the index of its section, or 0.
    pub symbol_sections: Vec<u32>,
    /// The indices of the symbol table, of its names and of the sections' names, or 0.
    pub symtab: u32,
    symbol_names: u32,
    pub section_names: u32,
    pub strings: Map<u32, Strings<'s>>,
}

/// The indices of sections or of symbols. An id takes precedence over a name.
#[derive(Default)]
struct Keys<'s> {
    ids: Map<Cow<'s, str>, u32>,
    names: Directory<'s, u32>,
}

impl<'s> Keys<'s> {
    fn add(&mut self, name: &Text<'s>, id: &Option<Text<'s>>, index: u32) -> Result<(), Fault> {
        if name.contains('\0') {
            return Err(Fault::at("name", Cause::NulInName { name: name.to_string() }));
        }
        self.names.add(name.0.clone(), index, ());
        match id {
            Some(id) if self.ids.insert(id.0.clone(), index).is_some() => {
                Err(Fault::at("id", format!("the id {} is taken", Quoted(&**id))))
            }
            _ => Ok(()),
        }
    }

    fn get(&self, what: &str, key: &str) -> Result<u32, Fault> {
        self.ids.get(key).map(|&index| Ok(index)).or_else(|| self.names.get(key)).ok_or_else(
            || {
                let known = self.ids.keys().map(|id| &**id).chain(self.names.names());
                Fault::new(unknown(what, key, known))
            },
        )?
    }
}

pub(super) struct Strings<'s> {
    pub bytes: Vec<u8>,
    offsets: Map<Cow<'s, str>, u32>,
}

impl<'s> Index<'s> {
    pub fn new(
        document: &Document,
        items: &dyn Items<'s>,
        machine: elf::Machine,
    ) -> Result<Self, Fault> {
        let mut this = Self::default();
        this.sections.push(Listed {
            name: Text::default(),
            kind: elf::SHT_NULL,
            takes_names: false,
        });
        let mut symtab = None;
        items.each(&mut |position, item| {
            check_keys(item)?;
            if item.symbols.is_some() && symtab.replace(position).is_some() {
                return Err(Fault::at("symbols", "only one section can list the symbols"));
            }
            let kind = match &item.elf_type {
                Some(kind) => elf::SectionType(vocabulary::section_type(machine, kind)?.0),
                None => usual_type(&item.name),
            };
            this.section_keys.add(&item.name, &item.id, this.sections.len() as u32)?;
            let takes_names = kind == elf::SHT_STRTAB && item.bytes.is_none();
            this.sections.push(Listed { name: item.name.clone(), kind, takes_names });
            Ok(())
        })?;

        let named = |name| this.section(name).ok();
        let (strtab, shstrtab) = (named(".strtab"), named(".shstrtab"));
        this.symbol_names = strtab.unwrap_or(0);
        this.section_names = match &document.section_names {
            Some(name) => this.section(name).map_err(|fault| fault.under("section-names"))?,
            None => shstrtab.or(strtab).unwrap_or(0),
        };
        for index in 0..this.sections.len() {
            this.add_string(this.section_names, this.sections[index].name.0.clone());
        }
        if let Some(position) = symtab {
            this.symtab = position as u32 + 1;
            items.again(position, &mut |_, item| this.add_symbols(item))?;
        }
        Ok(this)
    }

    fn add_symbols(&mut self, item: &Item<'s>) -> Result<(), Fault> {
        if let Some(link) = &item.link {
            self.symbol_names = self.section(link).map_err(|fault| fault.under("link"))?;
        }
        self.add_string(self.symbol_names, "".into());
        each(&item.symbols, "symbols", |position, symbol| {
            let index = position as u32 + 1;
            self.symbol_keys.add(&symbol.name, &symbol.id, index)?;
            self.add_string(self.symbol_names, symbol.name.0.clone());
            let section = symbol.section.as_ref().map_or(Ok(0), |name| self.section(name));
            let section = section.map_err(|fault| fault.under("section"))?;
            self.symbol_sections.push(section);
            let kind = symbol.elf_type.as_ref().map(vocabulary::any_symbol_type).transpose()?;
            if kind == Some(elf::STT_SECTION.0) && symbol.name.is_empty() {
                self.section_symbols.entry(section).or_insert(index);
            }
            Ok(())
        })
    }

    fn add_string(&mut self, table: u32, name: Cow<'s, str>) {
        if self.sections[table as usize].takes_names {
            let empty = || Strings { bytes: Vec::new(), offsets: Map::default() };
            let Strings { bytes, offsets } = self.strings.entry(table).or_insert_with(empty);
            let entry = offsets.entry(name);
            if let indexmap::map::Entry::Vacant(entry) = entry {
                let start = bytes.len() as u32;
                bytes.extend(entry.key().bytes().chain([0]));
                entry.insert(start);
            }
        }
    }

    /// It is 0 if the spec gives the table's bytes itself.
    fn offset_in(&self, table: u32, name: &str) -> u32 {
        self.strings.get(&table).and_then(|table| table.offsets.get(name)).copied().unwrap_or(0)
    }

    pub fn section_name_offset(&self, index: usize) -> u32 {
        self.offset_in(self.section_names, &self.sections[index].name)
    }

    pub fn symbol_name_offset(&self, name: &str) -> u32 {
        self.offset_in(self.symbol_names, name)
    }

    pub fn section(&self, key: &str) -> Result<u32, Fault> {
        self.section_keys.get("section", key)
    }

    pub fn symbol(&self, key: &str) -> Result<u32, Fault> {
        self.symbol_keys.get("symbol", key)
    }

    pub fn section_symbol(&self, key: &str) -> Result<u32, Fault> {
        self.section_symbols.get(&self.section(key)?).copied().ok_or_else(|| {
            Fault::new(format!("the symbol table has no section symbol for {}", Quoted(key)))
        })
    }

    /// The `sh_link` of a section of this type that has no `link`.
    pub fn usual_link(&self, kind: elf::SectionType) -> u32 {
        match kind {
            elf::SHT_SYMTAB => self.symbol_names,
            _ if super::usual::links_symbols(kind) => self.symtab,
            _ => 0,
        }
    }
}
