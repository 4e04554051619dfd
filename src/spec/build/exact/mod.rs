//! Writes the file of an exact spec, which lists every section and symbol in order.
//!
//! Nothing is implied and nothing is checked, so this can write any relocatable ELF file, for any
//! machine. It is what `lift` falls back to. Items still refer to one another by name, so that one
//! can be deleted without renumbering the rest.
//!
//! A first pass over the items, in `index`, numbers the sections and symbols and gathers their
//! names. The second appends each section's contents to the file, and the headers follow.

mod background;
mod index;
mod tables;
mod usual;

use std::ops::Range;

pub(crate) use background::IDENT_PADDING;
use index::Index;
use object::elf;
pub(crate) use usual::{CLASSES, class_named, links_symbols, usual_header, usual_type};

use super::budget::Budget;
use super::finished::FinishedFile;
use super::items::zeros_after;
use super::patch::{misplaced, set};
use super::probes::ProbeReader;
use crate::format::fields::{Class, Field, Record, numbering_fields};
use crate::format::integer::IntegerKind;
use crate::format::names;
use crate::format::target::{RelocationNames, Target};
use crate::spec::fault::Fault;
use crate::spec::items::Items;
use crate::spec::model::scalars::{Integer, Number};
use crate::spec::model::{
    Document, Item, Kind, Overrides, Part, Piece, PieceKind, PieceTable, Pieces,
};
use crate::spec::{hex, vocabulary};
use crate::write::{Cause, Object, check_alignment};

/// The keys that an item of an exact spec may have.
const ITEM_KEYS: [&str; 17] = [
    "$comment",
    "id",
    "type",
    "flags",
    "entry-size",
    "link",
    "info",
    "signature",
    "members",
    "comdat",
    "align",
    "size",
    "bytes",
    "symbols",
    "relocations",
    "probes",
    "override",
];

const ONLY_PLAIN_PIECES: &str =
    "an exact spec has only hex, numbers, `string`, `zeros` and `align`";

struct Writer<'s> {
    class: Class,
    machine: elf::Machine,
    relocation_names: RelocationNames,
    index: Index<'s>,
    zeros: Budget,
    probes: ProbeReader,
    file: Vec<u8>,
    headers: Vec<u8>,
    /// Where each item's contents are in `file`.
    contents: Vec<Range<usize>>,
}

pub(super) fn object<'s>(document: &Document<'s>, items: &dyn Items<'s>) -> Result<Object, Fault> {
    let implying = [
        ("address-significant", ".llvm_addrsig", document.address_significant.is_some()),
        ("properties", names::GNU_PROPERTY, document.properties.is_some()),
    ];
    if let Some((key, section, _)) = implying.into_iter().find(|key| key.2) {
        let message = format!("an exact spec implies no section; write `{section}` as an item");
        return Err(Fault::at(key, message));
    }
    let name = document.target.as_deref().ok_or_else(|| Fault::missing("target"))?;
    let target = match class_named(name) {
        Some(_) if document.e_machine.is_none() => return Err(Fault::missing("e-machine")),
        Some(stand_in) => stand_in.with_flags(0),
        None => Target::of_any_abi(name).map_err(|error| Fault::at("target", error))?,
    };
    if target.is_xcoff() {
        super::xcoff::check_document(document)?;
    }
    let machine = document.e_machine.as_ref().map_or(Ok(target.machine()), vocabulary::machine)?;
    let class = Class { is_64: target.is_64(), byte_order: target.byte_order() };
    let mut writer = Writer {
        class,
        machine,
        relocation_names: crate::format::target::relocation_names(machine),
        index: Index::new(document, items, machine)?,
        zeros: Budget::of_zeros(),
        probes: ProbeReader::default(),
        file: vec![0; class.size_of(Record::FileHeader)],
        headers: vec![0; class.size_of(Record::SectionHeader)],
        contents: Vec::new(),
    };
    items.each(&mut |position, item| writer.add(position + 1, item))?;
    Ok(FinishedFile(writer.finish(document, target)?).into_object(target))
}

fn check_keys(item: &Item) -> Result<(), Fault> {
    if item.kind != Kind::Section {
        return Err(Fault::at("kind", "an exact spec has only section items"));
    }
    match item.keys().find(|key| !ITEM_KEYS.contains(key)) {
        Some(key) => Err(Fault::at(key, format!("`{key}` has no meaning in an exact spec"))),
        None => Ok(()),
    }
}

impl<'s> Writer<'s> {
    /// Appends the contents and the header of the section with this index.
    fn add(&mut self, index: usize, item: &Item<'s>) -> Result<(), Fault> {
        let kind = self.index.sections[index].kind;
        let mut header = usual_header(&item.name, kind, self.class, self.index.usual_link(kind));
        header.sh_addralign = item.align.map_or(header.sh_addralign, |align| align.0);
        header.sh_entsize = item.entry_size.map_or(header.sh_entsize, |size| size.0);
        if let Some(flags) = &item.flags {
            header.sh_flags.0 = vocabulary::flags(flags)?.0;
        }
        // Tables must be aligned in the file whatever their headers say.
        self.file.resize(self.file.len().next_multiple_of(self.class.word_size()), 0);
        let start = self.file.len();

        header.sh_info = self.add_table(index, item)?;
        self.add_bytes("bytes", &item.bytes)?;
        self.probes.encode(&item.probes, self.class.byte_order, &mut self.file)?;
        let length = (self.file.len() - start) as u64;
        let zeros = zeros_after(length, item.size)?;
        if kind != elf::SHT_NOBITS {
            self.add_zeros(zeros).map_err(|fault| fault.under("size"))?;
        }
        self.contents.push(start..self.file.len());
        for (key, name, field) in
            [("link", &item.link, &mut header.sh_link), ("info", &item.info, &mut header.sh_info)]
        {
            if let Some(name) = name {
                *field = self.index.section(name).map_err(|fault| fault.under(key))?;
            }
        }

        let values = [
            (Field::Name, "name", self.index.section_name_offset(index).into()),
            (Field::Type, "type", kind.0.into()),
            (Field::Flags, "flags", header.sh_flags.0),
            (Field::Offset, "name", start as u64),
            (Field::Size, "size", length + zeros),
            (Field::Link, "link", header.sh_link.into()),
            (Field::Info, "info", header.sh_info.into()),
            (Field::Align, "align", header.sh_addralign),
            (Field::EntrySize, "entry-size", header.sh_entsize),
        ];
        let record = push_record(self.class, Record::SectionHeader, &values, &mut self.headers)?;
        for &it in item.overrides.iter().flat_map(|overrides| &overrides.0) {
            match (it.part, it.field.record()) {
                (None, Record::SectionHeader) => set(self.class, it, record)?,
                (None, Record::Group) if kind == elf::SHT_GROUP && length >= 4 => {
                    set(self.class, it, &mut self.file[start..])?
                }
                (Some(_), _) => return Err(has_its_own_item(it)),
                _ => return Err(misplaced(it)),
            }
        }
        Ok(())
    }

    fn add_bytes(&mut self, key: &'static str, pieces: &Option<Pieces<'s>>) -> Result<(), Fault> {
        let start = self.file.len();
        Pieces::each(pieces, key, |_, piece| {
            let table = match piece {
                Piece::Text(text) => return hex::decode(text, &mut self.file),
                Piece::Bytes(bytes) => {
                    self.file.extend_from_slice(bytes);
                    return Ok(());
                }
                Piece::Table(table) => table,
            };
            let kind = table.kind()?;
            let (Number(count), length) =
                (table.zeros.or(table.align).unwrap_or_default(), self.file.len() - start);
            match kind {
                PieceKind::String => {
                    self.file.extend(table.string.iter().flat_map(|it| it.bytes()).chain([0]));
                    Ok(())
                }
                PieceKind::Zeros => self.add_zeros(count),
                PieceKind::Align => check_alignment(count).map_err(Fault::new).and_then(|align| {
                    self.add_zeros((length as u64).next_multiple_of(align) - length as u64)
                }),
                PieceKind::Integer(kind) => self.add_integer(kind, table),
                _ => Err(Fault::new(ONLY_PLAIN_PIECES)),
            }
            .map_err(|fault| fault.under(kind.name()))
        })
    }

    fn add_integer(&mut self, kind: IntegerKind, piece: &PieceTable) -> Result<(), Fault> {
        let Some(&Integer::Value(value)) = piece.integer(kind) else {
            return Err(Fault::new(ONLY_PLAIN_PIECES));
        };
        let value = value + i128::from(piece.addend());
        let too_large = || Fault::new(Cause::IntegerTooLarge { kind, value });
        kind.push(value, self.class.byte_order, &mut self.file).ok_or_else(too_large)
    }

    fn add_zeros(&mut self, count: u64) -> Result<(), Fault> {
        let count = self.zeros.spend(count).map_err(Fault::new)?;
        self.file.resize(self.file.len() + count, 0);
        Ok(())
    }

    /// Appends the section headers, and fills in the file's own.
    fn finish(mut self, document: &Document<'s>, target: Target) -> Result<Vec<u8>, Fault> {
        let mut file = std::mem::take(&mut self.file);
        self.add_bytes("background", &document.background)?;
        let Self { class, machine, index, file: background, mut headers, contents, .. } = self;
        file.resize(file.len().next_multiple_of(class.word_size()), 0);
        let is_big = class.byte_order == crate::format::ByteOrder::Big;
        let os_abi = document.os_abi.map(|it| it.0).or(target.os_abi).unwrap_or(0);
        let mut values = vec![
            (Field::Class, "target", 1 + u64::from(class.is_64)),
            (Field::Data, "target", 1 + u64::from(is_big)),
            (Field::OsAbi, "os-abi", os_abi.into()),
            (Field::FileType, "target", elf::ET_REL.0.into()),
            (Field::Machine, "e-machine", machine.0.into()),
            (Field::SectionsOffset, "item", file.len() as u64),
            (Field::FileFlags, "e-flags", document.e_flags.map_or(target.flags, |it| it.0).into()),
        ];
        values.extend(class.fixed_fields().map(|(field, value)| (field, "target", value)));
        let numbering = numbering_fields(index.sections.len() as u64, index.section_names.into());
        let numbering = numbering.map(|(field, value)| (field, "item", value));
        values.extend(&numbering[..2]);
        set_fields(class, &numbering[2..], &mut headers)?;
        let mut header = Vec::new();
        push_record(class, Record::FileHeader, &values, &mut header)?;
        header[..4].copy_from_slice(&elf::ELFMAG);
        for &it in document.overrides.iter().flat_map(|Overrides(all)| all) {
            match (it.part, it.field.record()) {
                (None, Record::FileHeader) => set(class, it, &mut header)?,
                (Some(Part::NullSection), Record::SectionHeader) => set(class, it, &mut headers)?,
                (None | Some(Part::NullSection), _) => return Err(misplaced(it)),
                (Some(_), _) => return Err(has_its_own_item(it)),
            }
        }
        if document.background.is_some() {
            let contents = contents.into_iter().map(|range| &file[range]);
            return background::overlay(class, background, &header, &headers, contents);
        }
        file[..header.len()].copy_from_slice(&header);
        file.extend_from_slice(&headers);
        Ok(file)
    }
}

fn has_its_own_item(it: crate::spec::model::Override) -> Fault {
    it.blame("in an exact spec that section has an item of its own; override it there")
}

/// Appends a record with these fields, each given with the key to blame if it does not fit.
fn push_record<'o>(
    class: Class,
    record: Record,
    values: &[(Field, &'static str, u64)],
    out: &'o mut Vec<u8>,
) -> Result<&'o mut [u8], Fault> {
    let start = out.len();
    out.resize(start + class.size_of(record), 0);
    set_fields(class, values, &mut out[start..])?;
    Ok(&mut out[start..])
}

fn set_fields(
    class: Class,
    values: &[(Field, &'static str, u64)],
    record: &mut [u8],
) -> Result<(), Fault> {
    values.iter().try_for_each(|&(field, key, value)| {
        class.set(field, value, record).map_err(|bits| too_wide(key, value, bits))
    })
}

fn too_wide(key: &'static str, value: u64, bits: u32) -> Fault {
    Fault::at(key, format!("{value:#x} does not fit in the field's {bits} bits"))
}
