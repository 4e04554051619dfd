//! Lifts any relocatable ELF file to an exact spec, in which every section and symbol keeps its
//! index.
//!
//! A table is spelled out, with names, if that gives the same table again. Otherwise it is kept as
//! bytes. Any field that the keys would give another value gets an override. If the layout
//! of the file matters too, so does every offset, and the spec has a `background`.
//!
//! So a group whose words are 3, 4 and 99 lifts to `members = [".text.f", 99]`, as section 4 is
//! `.text.f` and there is no section 99. No key gives the flags 3, so it has `override.group-flags`.

mod layout;
mod tables;

use std::borrow::Cow;

use object::elf;
use tables::Symbols;

use super::bytes::ByteSpeller;
use super::raw_probes::RawProbeSpeller;
use super::unless;
use crate::format::fields::{Field, numbering_fields};
use crate::format::names;
use crate::format::probe::decode::Encoding;
use crate::format::target::{Target, relocation_names};
use crate::read::ReadError;
use crate::read::elf::{Budget, RawFile};
use crate::spec::build::exact::{CLASSES, class_named, links_symbols, usual_header, usual_type};
use crate::spec::model::scalars::{Number, Text};
use crate::spec::model::{Document, Item, Kind, Override, Overrides, Part, VERSION};
use crate::spec::vocabulary::{self, RelocationSpeller};
use crate::util::hash::Map;
use crate::write::{SectionFlags, SectionType};

struct Lifter<'a> {
    file: RawFile<'a>,
    machine: elf::Machine,
    sections: Keys<'a>,
    symbols: Symbols<'a>,
    /// The string tables that the spec leaves to `emit`, since they hold just the names it gives.
    implied_strings: Vec<usize>,
    relocations: RelocationSpeller,
    bytes: ByteSpeller,
    /// Whether everything keeps its offset in the file.
    keeps_layout: bool,
}

/// A name from a string table, with stand-ins for any bytes that are not UTF-8.
struct Name<'a> {
    text: Cow<'a, str>,
    /// Whether `text` is the whole name, and the table is a sound one.
    is_faithful: bool,
}

impl<'a> Name<'a> {
    fn read(
        file: &RawFile<'a>,
        table: Option<usize>,
        offset: u64,
        budget: &mut Budget,
    ) -> Result<Self, ReadError> {
        let all = table.and_then(|table| file.contents(table)).unwrap_or_default();
        let rest = usize::try_from(offset).ok().and_then(|at| all.get(at..)).unwrap_or_default();
        let end = memchr::memchr(0, rest);
        budget.spend(end.unwrap_or(rest.len()))?;
        let text = String::from_utf8_lossy(&rest[..end.unwrap_or(rest.len())]);
        let is_sound = table.is_some_and(|table| file.kind(table) == elf::SHT_STRTAB)
            && (all.first(), all.last()) == (Some(&0), Some(&0));
        Ok(Self {
            is_faithful: is_sound && end.is_some() && matches!(text, Cow::Borrowed(_)),
            text,
        })
    }
}

/// The names of sections or of symbols, and ids for those whose names do not tell them apart.
struct Keys<'a> {
    names: Vec<Cow<'a, str>>,
    counts: Map<Cow<'a, str>, usize>,
}

impl<'a> Keys<'a> {
    fn new(names: Vec<Cow<'a, str>>) -> Self {
        let mut counts = Map::default();
        names.iter().for_each(|name| *counts.entry(name.clone()).or_default() += 1);
        Self { names, counts }
    }

    fn name(&self, index: usize) -> Text<'a> {
        Text(self.names[index].clone())
    }

    fn id(&self, index: usize) -> Option<Text<'a>> {
        let name = &self.names[index];
        (name.is_empty() || self.counts[name] > 1).then(|| {
            let mut id = format!("{name}#{index}");
            while self.counts.contains_key(&*id) {
                id.push('\'');
            }
            id.into()
        })
    }

    fn key(&self, index: usize) -> Text<'a> {
        self.id(index).unwrap_or_else(|| self.name(index))
    }
}

pub(super) fn lift(file: RawFile, keeps_layout: bool) -> Result<(Document, Vec<Item>), ReadError> {
    let mut budget = Budget::for_size(file.bytes.len());
    let lifter = Lifter::new(file, keeps_layout, &mut budget)?;
    let (file, indices) = (&lifter.file, 1..lifter.file.section_count());
    // Sections may overlap, so their contents could add up to any size.
    for contents in indices.clone().filter_map(|index| file.contents(index)) {
        budget.spend(contents.len())?;
    }
    let is_named =
        |index: usize, test: fn(&[u8]) -> bool| test(lifter.sections.names[index].as_bytes());
    let mut probes =
        indices.clone().any(|index| is_named(index, names::is_probe_section)).then(|| {
            let described = indices
                .clone()
                .filter(|&at| is_named(at, |it| it == names::DESCRIPTORS.as_bytes()));
            RawProbeSpeller::new(
                Encoding {
                    byte_order: file.class.byte_order,
                    pointer_size: file.class.word_size(),
                },
                lifter.symbols.borrowed_names(),
                described.filter_map(|index| file.contents(index)),
            )
        });
    let mut used = vec![false; lifter.symbols.count()];
    let mut items = Vec::new();
    for index in indices.clone() {
        let probes = probes.as_mut().filter(|_| is_named(index, names::is_probe_section));
        items.push(lifter.item(index, probes, &mut used));
    }
    if let Some(table) = lifter.symbols.table {
        items[table - 1].symbols = Some(lifter.symbol_list(&used).into());
    }
    Ok((lifter.head(), items))
}

impl<'a> Lifter<'a> {
    fn new(file: RawFile<'a>, keeps_layout: bool, budget: &mut Budget) -> Result<Self, ReadError> {
        let (count, table) = (file.section_count(), file.section_names());
        let names = (1..count)
            .map(|index| Name::read(&file, table, file.field(index, Field::Name), budget));
        let names: Vec<_> = names.collect::<Result<_, _>>()?;
        let symbols = Symbols::read(&file, budget)?;

        let is_only_for_names = |strings: usize| {
            let links_here = |&index: &usize| file.field(index, Field::Link) == strings as u64;
            (1..count).filter(links_here).all(|index| Some(index) == symbols.table)
                && (Some(strings) != table || names.iter().all(|name| name.is_faithful))
                && (Some(strings) != symbols.strings || symbols.has_faithful_names)
        };
        let implied_strings =
            [table, symbols.strings].into_iter().flatten().filter(|_| !keeps_layout);
        let machine = elf::Machine(file.header(Field::Machine) as u16);
        Ok(Self {
            implied_strings: implied_strings.filter(|&it| is_only_for_names(it)).collect(),
            sections: Keys::new(
                ["".into()].into_iter().chain(names.into_iter().map(|it| it.text)).collect(),
            ),
            relocations: RelocationSpeller::new(&relocation_names(machine)),
            bytes: ByteSpeller::new(),
            file,
            machine,
            symbols,
            keeps_layout,
        })
    }

    fn is_implied(&self, strings: Option<usize>) -> bool {
        strings.is_some_and(|it| self.implied_strings.contains(&it))
    }

    fn head(&self) -> Document<'a> {
        let file = &self.file;
        let has_class = |it: &Target| {
            (it.is_64(), it.byte_order()) == (file.class.is_64, file.class.byte_order)
        };
        let known =
            Target::NAMED.into_iter().find(|it| it.1.machine() == self.machine && has_class(&it.1));
        let class =
            CLASSES.into_iter().find(|it| class_named(it.0).as_ref().is_some_and(has_class));
        let usual_flags = known.map_or(0, |known| known.1.flags);

        let (count, names) = (file.section_count() as u64, file.section_names());
        let [short_count, short_names, long @ ..] =
            numbering_fields(count.max(1), names.unwrap_or(0) as u64);
        let mut overrides = Overrides::default();
        let usual = [(Field::SegmentHeaderSize, 0), short_count, short_names];
        for (field, usual) in file.class.fixed_fields().into_iter().chain(usual) {
            overrides.set_unless(usual, field, file.header(field));
        }
        if self.keeps_layout || file.header(Field::SectionsOffset) == 0 {
            overrides.set(Field::SectionsOffset, file.header(Field::SectionsOffset));
        }
        for &field in
            Field::ALL.iter().filter(|it| count > 0 && it.record() == Field::Name.record())
        {
            let usual = long.iter().find(|it| it.0 == field).map_or(0, |it| it.1);
            let (part, value) = (Some(Part::NullSection), file.field(0, field));
            overrides.0.extend((value != usual).then_some(Override { part, field, value }));
        }
        Document {
            target: known.map(|known| known.0).or(class.map(|class| class.0)).map(Into::into),
            version: Some(Number(VERSION)),
            exact: Some(true),
            e_machine: known.is_none().then(|| vocabulary::machine_name(self.machine)),
            e_flags: unless(usual_flags, file.header(Field::FileFlags) as u32).map(Number),
            os_abi: unless(0, file.header(Field::OsAbi) as u8).map(Number),
            section_names: names.map(|index| self.sections.key(index)),
            overrides: overrides.unless_empty(),
            background: self.keeps_layout.then(|| file.background(&self.bytes)),
            ..Document::default()
        }
    }

    /// Lifts a section, all but any list of symbols. The symbols that it names are marked in `used`.
    fn item(
        &self,
        index: usize,
        probes: Option<&mut RawProbeSpeller<'a>>,
        used: &mut [bool],
    ) -> Item<'a> {
        let (file, name) = (&self.file, self.sections.name(index));
        let (get, kind) = (|field| file.field(index, field), file.kind(index));
        let usual_link = self.symbols.table.filter(|_| links_symbols(kind)).unwrap_or(0);
        let usual = usual_header(&name, kind, file.class, usual_link as u32);
        let mut overrides = Overrides::default();
        let mut item = Item {
            kind: Kind::Section,
            id: self.sections.id(index),
            elf_type: unless(usual_type(&name), kind)
                .map(|kind| vocabulary::section_type_name(self.machine, SectionType(kind.0))),
            flags: (get(Field::Flags) | usual.sh_flags.0 != 0)
                .then(|| vocabulary::flag_letters(SectionFlags(get(Field::Flags)))),
            entry_size: unless(usual.sh_entsize, get(Field::EntrySize)).map(Number),
            align: unless(usual.sh_addralign, get(Field::Align)).map(Number),
            name,
            ..Item::default()
        };
        if !self.is_implied(file.section_names()) {
            overrides.set_unless(0, Field::Name, get(Field::Name));
        }
        overrides.set_unless(0, Field::Address, get(Field::Address));
        if kind == elf::SHT_SYMTAB || get(Field::Link) != u64::from(usual.sh_link) {
            item.link = file.existing(get(Field::Link)).map(|link| self.sections.key(link));
            if item.link.is_none() {
                overrides.set(Field::Link, get(Field::Link));
            }
        }

        let contents = file.contents(index);
        let table =
            contents.and_then(|it| self.spell_table(index, it, &mut item, &mut overrides, used));
        if kind == elf::SHT_NOBITS {
            item.size = Some(Number(get(Field::Size)));
        } else if table.is_none() {
            item.probes = probes.zip(contents).and_then(|(speller, bytes)| speller.spell(bytes));
            let bytes = if item.probes.is_some() { &[] } else { contents.unwrap_or_default() };
            // Without the key, `emit` would fill these two kinds of table.
            if !bytes.is_empty() || [elf::SHT_STRTAB, elf::SHT_SYMTAB_SHNDX].contains(&kind) {
                let is_strings = if kind == elf::SHT_STRTAB { elf::SHF_STRINGS.0 } else { 0 };
                item.bytes = Some(self.bytes.spell(bytes, get(Field::Flags) | is_strings));
            }
        }
        if self.keeps_layout {
            overrides.set(Field::Offset, get(Field::Offset));
        }
        if contents.is_none() {
            overrides.set(Field::Size, get(Field::Size));
        }

        let info_is_a_section = get(Field::Flags) & elf::SHF_INFO_LINK.0 != 0
            || [elf::SHT_REL, elf::SHT_RELA, elf::SHT_CREL].contains(&kind);
        match file.existing(get(Field::Info)).filter(|_| info_is_a_section) {
            Some(section) => item.info = Some(self.sections.key(section)),
            None => overrides.set_unless(table.unwrap_or(0).into(), Field::Info, get(Field::Info)),
        }
        Item { overrides: overrides.unless_empty(), ..item }
    }
}
