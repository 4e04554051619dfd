//! Spells out the symbols, relocations and groups of an exact spec.

use std::borrow::Cow;

use object::elf;
use object::read::elf::CrelIterator;
use object::write::elf::Rel;

use super::{Keys, Lifter, Name, RawFile};
use crate::format::crel;
use crate::format::fields::{Field, Record};
use crate::read::ReadError;
use crate::read::elf::{Budget, expand_crel};
use crate::spec::lift::{symbols, unless};
use crate::spec::model::scalars::{Bits, Member, Number, Signature};
use crate::spec::model::{Item, Label, Overrides, Relocation};
use crate::spec::vocabulary;
use crate::util::hash::Map;
use crate::write::{Binding, Visibility};

/// The first symbol table, if it can be spelled out.
pub(super) struct Symbols<'a> {
    /// The indices of the table and of its names.
    pub table: Option<usize>,
    pub strings: Option<usize>,
    /// The index of `.symtab_shndx`, if it holds just what `emit` would put there.
    extended: Option<usize>,
    pub has_faithful_names: bool,
    records: Vec<&'a [u8]>,
    /// For each symbol, the section that its `section` key will name.
    sections: Vec<Option<usize>>,
    /// The first symbol without a name that stands for each section.
    section_symbols: Map<usize, usize>,
    keys: Keys<'a>,
}

impl<'a> Symbols<'a> {
    pub fn read(file: &RawFile<'a>, budget: &mut Budget) -> Result<Self, ReadError> {
        let (class, size) = (file.class, file.class.size_of(Record::Symbol));
        let of_kind = |kind| (1..file.section_count()).filter(move |&it| file.kind(it) == kind);
        let starts_with_null =
            |bytes: &[u8]| bytes.get(..size).is_some_and(|it| it.iter().all(|&byte| byte == 0));
        let table = of_kind(elf::SHT_SYMTAB).next().filter(|&table| {
            file.contents(table)
                .is_some_and(|it| it.len().is_multiple_of(size) && starts_with_null(it))
        });
        let bytes = table.and_then(|table| file.contents(table)).unwrap_or_default();
        let records: Vec<_> = bytes.chunks(size).collect();
        let strings = table.and_then(|table| file.existing(file.field(table, Field::Link)));
        let names = records
            .iter()
            .map(|it| Name::read(file, strings, class.get(Field::SymbolName, it), budget));
        let names: Vec<_> = names.collect::<Result<_, _>>()?;

        let short = |record: &[u8]| class.get(Field::SymbolSection, record);
        let is_reserved = |index: u64| index >= elf::SHN_LORESERVE.into();
        let words = |index: usize| {
            file.contents(index).unwrap_or_default().chunks(4).map(|it| class.byte_order.read(it))
        };
        let extended = of_kind(elf::SHT_SYMTAB_SHNDX).next().filter(|&index| {
            let is_needed = |(word, record): (u64, &&[u8])| match short(record)
                == u64::from(elf::SHN_XINDEX.0)
            {
                true => is_reserved(word) && file.existing(word).is_some(),
                false => word == 0,
            };
            table.is_some()
                && file.contents(index).is_some_and(|it| it.len() == 4 * records.len())
                && words(index).zip(&records).all(is_needed)
        });
        let long = extended.into_iter().flat_map(words).chain(std::iter::repeat(0));
        let section = |(record, long): (&&[u8], u64)| {
            file.existing(if is_reserved(short(record)) { long } else { short(record) })
        };
        let sections: Vec<_> = records.iter().zip(long).map(section).collect();

        let mut section_symbols = Map::default();
        for (index, record) in records.iter().enumerate() {
            if let Some(section) = sections[index]
                && class.get(Field::SymbolInfo, record) as u8 & 0xf == elf::STT_SECTION.0
                && names[index].text.is_empty()
            {
                section_symbols.entry(section).or_insert(index);
            }
        }
        let has_faithful_names = names.iter().all(|name| name.is_faithful);
        let keys = Keys::new(names.into_iter().map(|name| name.text).collect());
        Ok(Self {
            table,
            strings,
            extended,
            has_faithful_names,
            records,
            sections,
            section_symbols,
            keys,
        })
    }

    pub fn count(&self) -> usize {
        self.records.len()
    }

    pub fn borrowed_names(&self) -> impl Iterator<Item = &'a [u8]> {
        self.keys.names.iter().filter_map(|name| match name {
            Cow::Borrowed(name) => Some(name.as_bytes()),
            Cow::Owned(_) => None,
        })
    }
}

impl<'a> Lifter<'a> {
    /// Spells out the section if it is a table that allows that, and then returns the `sh_info` that
    /// `emit` will give it.
    pub(super) fn spell_table(
        &self,
        index: usize,
        bytes: &[u8],
        item: &mut Item<'a>,
        overrides: &mut Overrides,
        used: &mut [bool],
    ) -> Option<u32> {
        let (file, symbols) = (&self.file, &self.symbols);
        let links_symbols =
            symbols.table.is_some_and(|it| file.field(index, Field::Link) == it as u64);
        match file.kind(index) {
            _ if Some(index) == symbols.table => {
                let is_local = |it: &&&[u8]| {
                    symbols::binding(file.class.get(Field::SymbolInfo, it) as u8 >> 4)
                        .is_none_or(|it| it == Binding::Local)
                };
                Some(symbols.records.iter().take_while(is_local).count() as u32)
            }
            _ if Some(index) == symbols.extended || self.is_implied(Some(index)) => Some(0),
            elf::SHT_GROUP if bytes.len() >= 4 && bytes.len().is_multiple_of(4) => {
                let mut words = bytes.chunks(4).map(|word| file.class.byte_order.read(word));
                match words.next()? {
                    0 => item.comdat = Some(Signature::Own(false)),
                    flags => {
                        overrides.set_unless(elf::GRP_COMDAT.0.into(), Field::GroupFlags, flags)
                    }
                }
                let member = |word| match file.existing(word) {
                    Some(section) => Member::Item(self.sections.key(section)),
                    None => Member::Index(word as u32),
                };
                item.members = Some(words.map(member).collect::<Vec<_>>().into());
                let signature = file.field(index, Field::Info) as usize;
                if !links_symbols || !(1..symbols.count()).contains(&signature) {
                    return Some(0);
                }
                used[signature] = true;
                item.signature = Some(symbols.keys.key(signature));
                Some(signature as u32)
            }
            kind @ (elf::SHT_REL | elf::SHT_RELA | elf::SHT_CREL) if links_symbols => {
                let entries = self.read_relocations(kind, bytes)?;
                let spelled = entries.iter().map(|entry| self.relocation(entry, used));
                item.relocations = Some(spelled.collect::<Vec<_>>().into());
                Some(0)
            }
            _ => None,
        }
    }

    /// `None` unless the entries, written again, give the same bytes.
    fn read_relocations(&self, kind: elf::SectionType, bytes: &[u8]) -> Option<Vec<Rel>> {
        let class = self.file.class;
        if kind == elf::SHT_CREL {
            let entries = expand_crel(CrelIterator::new(bytes).ok()?, class.is_64).ok()?;
            let mut again = Vec::new();
            crel::encode(entries.iter().cloned(), class.is_64, &mut again);
            let fits = |it: &Rel| class.is_64 || (it.r_type.0 <= 0xff && it.r_sym < 1 << 24);
            return (again == bytes && entries.iter().all(fits)).then_some(entries);
        }
        let size = class.relocation_size(kind == elf::SHT_RELA);
        let read = |entry| class.read_relocation(entry, self.machine == elf::EM_MIPS);
        bytes.len().is_multiple_of(size).then(|| bytes.chunks(size).map(read).collect())
    }

    fn relocation(&self, entry: &Rel, used: &mut [bool]) -> Relocation<'a> {
        let (symbols, index) = (&self.symbols, entry.r_sym as usize);
        let (mut overrides, offset) =
            (Overrides::default(), u32::try_from(entry.r_offset).unwrap_or(0));
        overrides.set_unless(offset.into(), Field::RelocationOffset, entry.r_offset);
        let home = symbols.sections.get(index).copied().flatten();
        let section = home.filter(|home| symbols.section_symbols.get(home) == Some(&index));
        let symbol = section.is_none().then(|| {
            if !(1..symbols.count()).contains(&index) {
                overrides.set_unless(0, Field::RelocationSymbol, entry.r_sym.into());
                return "".into();
            }
            used[index] = true;
            symbols.keys.key(index)
        });
        Relocation {
            offset: Number(offset),
            kind: self.relocations.spell(entry.r_type.0),
            symbol,
            section: section.map(|section| self.sections.key(section)),
            addend: unless(0, entry.r_addend).map(|addend| Bits(addend as u64)),
            unchecked: None,
            overrides: overrides.unless_empty(),
        }
    }

    /// Every symbol but the null one. Only those that are `used` need ids.
    pub(super) fn symbol_list(&self, used: &[bool]) -> Vec<Label<'a>> {
        let symbols = &self.symbols;
        let symbol = |index: usize| {
            let get = |field| self.file.class.get(field, symbols.records[index]);
            let (info, other) = (get(Field::SymbolInfo) as u8, get(Field::SymbolOther) as u8);
            let (binding, mut overrides) = (symbols::binding(info >> 4), Overrides::default());
            if !self.is_implied(symbols.strings) {
                overrides.set(Field::SymbolName, get(Field::SymbolName));
            }
            if binding.is_none() {
                overrides.set(Field::SymbolInfo, info.into());
            }
            if symbols.sections[index].is_none() {
                overrides.set_unless(0, Field::SymbolSection, get(Field::SymbolSection));
            }
            Label {
                name: symbols.keys.name(index),
                id: used[index].then(|| symbols.keys.id(index)).flatten(),
                section: symbols.sections[index].map(|section| self.sections.key(section)),
                offset: unless(0, get(Field::SymbolValue)).map(Number),
                size: unless(0, get(Field::SymbolSize)).map(Number),
                elf_type: unless(0, info & 0xf).map(vocabulary::any_symbol_type_name),
                binding: binding.filter(|&binding| binding != Binding::Local),
                visibility: unless(Visibility::Default, symbols::visibility(other)),
                other: unless(0, other & !3).map(Number),
                overrides: overrides.unless_empty(),
            }
        };
        (1..symbols.count()).map(symbol).collect()
    }
}
