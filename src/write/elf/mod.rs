//! Layout: every index, name offset and file offset, fixed before the first byte is written.
//!
//! The file is a row of areas, each holding one kind of section back to back. Headers can then be
//! written with one running offset per area, and no table of offsets is kept.

mod contents;
mod headers;
mod order;
mod strtab;
mod symtab;

use std::io::{self, BufWriter};

use object::write::elf::Encoder;
use object::write::{CountingBuffer, StreamingBuffer, WritableBuffer};
use object::{BigEndian, Endian, LittleEndian};

use crate::format::ByteOrder;
use crate::format::probe::encode;
use crate::format::target::RelocationFormat;
use crate::write::error::{Cause, Error};
use crate::write::index::{DescriptorIndex, SectionIndex};
use crate::write::model::Model;
use crate::write::sections::{SectionRecord, SectionType};
use order::Order;
use strtab::Strings;
use symtab::SymbolOrder;

/// The questions about the model that only ELF asks.
impl Model<'_> {
    #[inline]
    fn relocation_format(&self, section: &SectionRecord) -> RelocationFormat {
        self.sections.header(section).relocation_format.unwrap_or(self.target.relocation_format)
    }

    #[inline]
    fn is_rela(&self, section: &SectionRecord) -> bool {
        self.relocation_format(section) == RelocationFormat::Rela
    }

    #[inline]
    fn descriptor_size(&self, index: DescriptorIndex) -> u64 {
        encode::descriptor_size(self.symbols.name(self.sections.descriptors.get(index).name))
    }

    /// The size of a hand-written group's table, which precedes any bytes of its own.
    #[inline]
    fn raw_group_size(&self, index: SectionIndex, section: &SectionRecord) -> u64 {
        if self.sections.header(section).kind != SectionType::GROUP {
            return 0;
        }
        self.sections.raw_groups.get(&index).map_or(0, |table| 4 + 4 * table.members.len() as u64)
    }

    /// Moves `cursor` past a section's contents, and returns where they start.
    #[inline]
    fn place_contents(
        &self,
        index: SectionIndex,
        section: &SectionRecord,
        cursor: &mut u64,
    ) -> u64 {
        // Linkers align addresses, not file offsets; this much serves readers that map the file.
        const FILE_ALIGNMENT: u64 = 16;
        if self.sections.header(section).kind == SectionType::NOBITS {
            return *cursor;
        }
        let mask = section.align().min(FILE_ALIGNMENT) - 1;
        let start = (*cursor + mask) & !mask;
        *cursor = start + self.raw_group_size(index, section) + section.size;
        start
    }
}

/// The file offset of each area, in order.
#[derive(Clone, Copy, Debug, Default)]
struct Areas {
    contents: u64,
    probes: u64,
    grouped_descriptors: u64,
    shared_descriptors: u64,
    address_significance: u64,
    strtab: u64,
    symtab: u64,
    relocations: u64,
    extended_indices: u64,
    groups: u64,
    descriptor_groups: u64,
    headers: u64,
    end: u64,
}

pub(crate) struct Layout<'a> {
    model: Model<'a>,
    order: Order,
    symtab: SymbolOrder,
    strings: Strings,
    /// See [`crate::sections::Store::section_order`].
    piece_order: Option<Vec<u32>>,
    address_significance: Vec<u8>,
    areas: Areas,
}

/// Evaluates `$body` with an encoder whose byte order is fixed at compile time.
macro_rules! in_byte_order {
    ($layout:expr, $encoder:ident => $body:expr) => {
        match $layout.model.target.byte_order() {
            ByteOrder::Little => {
                let $encoder = $layout.encoder(LittleEndian);
                $body
            }
            ByteOrder::Big => {
                let $encoder = $layout.encoder(BigEndian);
                $body
            }
        }
    };
}

impl<'a> Layout<'a> {
    pub fn new(model: Model<'a>) -> Result<Self, Error> {
        let order = Order::new(&model);
        let symtab = SymbolOrder::new(&model, &order)?;
        let strings = Strings::new(&model, &order, &symtab);
        let mut address_significance = Vec::new();
        for &referent in model.lists.address_significant.iter().flatten() {
            encode::unsigned(
                &mut address_significance,
                symtab.of_referent(referent, &model).into(),
            );
        }
        let (piece_order, areas) = (model.sections.store.section_order(), Areas::default());
        let mut layout =
            Self { model, order, symtab, strings, piece_order, address_significance, areas };
        layout.areas = layout.place_areas();
        layout.check_widths().map_err(Error::in_object)?;
        Ok(layout)
    }

    fn section_count(&self) -> u32 {
        self.order.symtab + 1 + u32::from(self.symtab.needs_extended_indices)
    }

    fn encoder<E: Endian>(&self, endian: E) -> Encoder<E> {
        Encoder::new(endian, self.model.target.is_64(), self.model.target.machine())
    }

    fn place_areas(&self) -> Areas {
        let Self { model, order, symtab, .. } = self;
        let sizes = self.encoder(LittleEndian);
        let mut end = sizes.file_header_size();
        let contents = end;
        let mut relocation_bytes = 0;
        for (index, section) in model.sections.iter() {
            model.place_contents(index, section, &mut end);
            relocation_bytes +=
                u64::from(section.relocations) * sizes.rel_size(model.is_rela(section));
        }
        let grouped = order.grouped_descriptors.iter().map(|entry| model.descriptor_size(entry.0));
        let shared = order.shared_descriptors.iter().map(|&index| model.descriptor_size(index));
        let (symbols, word) = (u64::from(symtab.count), sizes.address_size());

        let mut area = |align: u64, size: u64| {
            let start = end.next_multiple_of(align);
            end = start + size;
            start
        };
        Areas {
            contents,
            probes: area(1, model.sections.store.probes.len() as u64),
            grouped_descriptors: area(1, grouped.sum()),
            shared_descriptors: area(1, shared.sum()),
            address_significance: area(1, self.address_significance.len() as u64),
            strtab: area(1, self.strings.size),
            symtab: area(word, symbols * sizes.sym_size()),
            relocations: area(word, relocation_bytes),
            extended_indices: area(4, if symtab.needs_extended_indices { symbols * 4 } else { 0 }),
            groups: area(4, order.group_words.len() as u64 * 4),
            descriptor_groups: area(4, order.grouped_descriptors.len() as u64 * 8),
            headers: area(word, u64::from(self.section_count()) * sizes.section_header_size()),
            end: area(1, 0),
        }
    }

    fn check_widths(&self) -> Result<(), Cause> {
        const ELF32_SYMBOLS: u64 = 1 << 24;
        let symbols = u64::from(self.symtab.count);
        if self.strings.size > u32::MAX.into() {
            Err(Cause::LimitExceeded { limit: u32::MAX.into(), unit: "bytes of string table" })
        } else if self.model.target.is_64() {
            Ok(())
        } else if self.areas.end > u32::MAX.into() {
            Err(Cause::TooLargeForElf32 { field: "size", value: self.areas.end })
        } else if symbols > ELF32_SYMBOLS {
            Err(Cause::TooLargeForElf32 { field: "number of symbols", value: symbols })
        } else {
            Ok(())
        }
    }

    fn make_room(&self, bytes: &mut Vec<u8>) -> io::Result<()> {
        let size = usize::try_from(self.areas.end).unwrap_or(usize::MAX);
        Ok(bytes.try_reserve_exact(size - bytes.len())?)
    }

    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.make_room(&mut bytes)?;
        Ok(self.write_tables(self.write_start(bytes)))
    }

    /// Builds the file around `contents`, the bytes taken from a section manager that
    /// [has them in order](SectionManager::take_ordered_contents).
    pub fn around(&self, mut contents: Vec<u8>) -> io::Result<Vec<u8>> {
        self.make_room(&mut contents)?;
        self.spread_contents(&mut contents);
        in_byte_order!(self, encoder => self.write_file_header(encoder, &mut &mut contents[..]));
        Ok(self.write_tables(contents))
    }

    pub fn stream(&self, writer: impl io::Write) -> io::Result<()> {
        self.stream_erased(&mut { writer })
    }

    /// Not generic, so that the writing code is compiled once, here.
    fn stream_erased(&self, writer: &mut dyn io::Write) -> io::Result<()> {
        let out = StreamingBuffer::new(BufWriter::with_capacity(1 << 16, writer));
        self.write_tables(self.write_start(out)).flush()
    }

    /// Writes the file header and the contents.
    fn write_start<W: WritableBuffer>(&self, out: W) -> W {
        let mut out = CountingBuffer::new(out);
        in_byte_order!(self, encoder => {
            self.write_file_header(encoder, &mut out);
            self.write_contents(encoder, &mut out);
        });
        debug_assert_eq!(out.count(), self.areas.probes);
        out.into_inner()
    }

    /// Writes all that follows the contents.
    fn write_tables<W: WritableBuffer>(&self, mut out: W) -> W {
        let Areas { strtab, symtab, descriptor_groups, headers, .. } = self.areas;
        self.write_profile_data(&mut out);
        out.write_bytes(&self.address_significance);
        self.strings.write(&self.model, &self.order, &mut out);
        out.write_zeros(symtab - (strtab + self.strings.size));
        in_byte_order!(self, encoder => {
            self.write_symbols(encoder, &mut out);
            self.write_relocations(encoder, &mut out);
            self.write_words(encoder,  &mut out);
            out.write_zeros(headers - (descriptor_groups + self.order.grouped_descriptors.len() as u64 * 8));
            self.write_section_headers(encoder, &mut out);
        });
        out
    }
}
