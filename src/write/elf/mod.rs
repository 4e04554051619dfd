//! Lays out an ELF file and writes it.
//!
//! An ELF file is full of forward references: the file header gives the offset of the section
//! headers, those give the offsets of names and contents, and groups and relocations hold indices
//! of sections and symbols. [`Layout::new`] works all of these out before the first byte is
//! written. The file can then be streamed in one pass, and only I/O can fail. The steps are:
//!
//! 1. `order` gives each section its index.
//! 2. `symtab` decides which symbols are written, and gives each its index.
//! 3. `strtab` gives each name its offset in the string table.
//! 4. [`Layout::place_areas`] assigns the file offsets.
//!
//! `contents`, `symbols` and `headers` then write the bytes.
//!
//! The section headers are in LLVM's order, but the sections' bytes are not. The file is divided
//! into [`Areas`], each of which holds all sections of one kind back to back: code and data,
//! probes, relocations, and so on. One running offset per area is then enough to write the headers,
//! so no offset has to be stored for each section.

mod compact;
mod contents;
mod headers;
mod order;
mod probe_relocations;
mod strtab;
mod symbols;
mod symtab;

use std::io::{self, BufWriter};

use object::write::elf::Encoder;
use object::write::{CountingBuffer, StreamingBuffer, WritableBuffer};
use object::{BigEndian, Endian, LittleEndian};

use crate::format::ByteOrder;
use crate::format::probe::encode;
use crate::format::target::RelocationFormat;
use crate::util::pages;
use crate::write::error::{Cause, Error};
use crate::write::index::{DescriptorIndex, SectionIndex};
use crate::write::model::Model;
use crate::write::sections::{SectionRecord, SectionType};
use compact::CompactRelocations;
use order::Order;
use probe_relocations::ProbeRelocations;
use strtab::Strings;
use symtab::SymbolOrder;

/// Queries on the model that are specific to ELF.
impl Model<'_> {
    #[inline]
    fn relocation_format(&self, section: &SectionRecord) -> RelocationFormat {
        self.sections.header(section).relocation_format.unwrap_or(self.target.relocation_format)
    }

    /// Whether the relocations of every section are in this format.
    fn has_only(&self, format: RelocationFormat) -> bool {
        self.target.relocation_format == format
            && self.sections.relocation_formats().all(|other| other == format)
    }

    /// `None` for CREL, whose entries have no fixed size.
    #[inline]
    fn is_rela(&self, section: &SectionRecord) -> Option<bool> {
        let format = self.relocation_format(section);
        (format != RelocationFormat::Crel).then_some(format == RelocationFormat::Rela)
    }

    #[inline]
    fn descriptor_size(&self, index: DescriptorIndex) -> u64 {
        encode::descriptor_size(self.symbols.name_length(self.sections.descriptors.get(index).name))
    }

    /// The size of the flag word and member list of a hand-written group, or 0 for any other
    /// section. They are written before any bytes that the section was given.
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
        // A linker takes a section's alignment from its header, whatever its file offset. We align
        // the offset up to this limit only for readers that map the file into memory.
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

/// The file offset at which each area starts. The fields are in file order.
#[derive(Clone, Copy, Debug, Default)]
struct Areas {
    /// Code, data and raw sections.
    contents: u64,
    probes: u64,
    grouped_descriptors: u64,
    shared_descriptors: u64,
    address_significance: u64,
    compact_relocations: u64,
    arm_attributes: u64,
    strtab: u64,
    symtab: u64,
    relocations: u64,
    /// `.symtab_shndx`.
    extended_indices: u64,
    groups: u64,
    descriptor_groups: u64,
    headers: u64,
    /// The size of the file.
    end: u64,
}

/// A model with every index and offset fixed, ready to be written.
pub(crate) struct Layout<'a> {
    model: Model<'a>,
    order: Order,
    symtab: SymbolOrder,
    strings: Strings,
    /// The indices of the store's pieces, sorted by section. `None` if they are already in that
    /// order.
    piece_order: Option<Vec<u32>>,
    /// The encoded contents of `.llvm_addrsig`.
    address_significance: Vec<u8>,
    probe_relocations: ProbeRelocations,
    compact_relocations: CompactRelocations,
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
        let probe_relocations = ProbeRelocations::new(&model);
        let mut layout = Self {
            model,
            order,
            symtab,
            strings,
            piece_order,
            address_significance,
            probe_relocations,
            compact_relocations: CompactRelocations::default(),
            areas,
        };
        layout.compact_relocations = CompactRelocations::new(&layout);
        layout.areas = layout.place_areas();
        layout.check_widths().map_err(Error::in_object)?;
        Ok(layout)
    }

    fn section_count(&self) -> u32 {
        let last = [self.symtab.needs_extended_indices, !self.order.arm_attributes.is_empty()];
        self.order.symtab + 1 + last.into_iter().map(u32::from).sum::<u32>()
    }

    fn encoder<E: Endian>(&self, endian: E) -> Encoder<E> {
        Encoder::new(endian, self.model.target.is_64(), self.model.target.machine())
    }

    fn place_areas(&self) -> Areas {
        let Self { model, order, symtab, .. } = self;
        // This encoder only supplies the sizes of records, so its byte order does not matter.
        let sizes = self.encoder(LittleEndian);
        let mut end = sizes.file_header_size();
        let contents = end;
        let mut relocation_bytes = self.probe_relocations.count() * sizes.rel_size(true);
        for (index, section) in model.sections.iter() {
            model.place_contents(index, section, &mut end);
            let size = model.is_rela(section).map_or(0, |is_rela| sizes.rel_size(is_rela));
            relocation_bytes += u64::from(section.relocations) * size;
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
            compact_relocations: area(1, self.compact_relocations.bytes.len() as u64),
            arm_attributes: area(1, order.arm_attributes.len() as u64),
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

    /// Refuses a file whose offsets or indices do not fit in the fields that ELF has for them.
    fn check_widths(&self) -> Result<(), Cause> {
        // An ELF32 relocation has 24 bits for its symbol index.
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

    /// Reserves memory for the whole file. Running out of memory is an error and not an abort.
    fn make_room(&self, bytes: &mut Vec<u8>) -> io::Result<()> {
        let size = usize::try_from(self.areas.end).unwrap_or(usize::MAX);
        bytes.try_reserve_exact(size - bytes.len())?;
        pages::will_fill(bytes);
        Ok(())
    }

    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.make_room(&mut bytes)?;
        Ok(self.write_tables(self.write_start(bytes)))
    }

    /// Like `to_bytes`, but builds the file in the allocation of `contents`, which must come from
    /// `SectionManager::take_ordered_contents`.
    pub fn to_bytes_reusing(&self, mut contents: Vec<u8>) -> io::Result<Vec<u8>> {
        self.make_room(&mut contents)?;
        self.spread_contents(&mut contents);
        in_byte_order!(self, encoder => self.write_file_header(encoder, &mut &mut contents[..]));
        Ok(self.write_tables(contents))
    }

    pub fn stream(&self, writer: impl io::Write) -> io::Result<()> {
        self.stream_erased(&mut { writer })
    }

    /// The body of `stream`. It is not generic, so that the writing code is compiled once, in this
    /// crate, and not again for each caller's type of writer.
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

    /// Writes every area after the contents, ending with the section headers.
    fn write_tables<W: WritableBuffer>(&self, mut out: W) -> W {
        let Areas { strtab, symtab, descriptor_groups, headers, .. } = self.areas;
        self.write_profile_data(&mut out);
        out.write_bytes(&self.address_significance);
        out.write_bytes(&self.compact_relocations.bytes);
        out.write_bytes(&self.order.arm_attributes);
        self.strings.write(&self.model, &self.order, &mut out);
        out.write_zeros(symtab - (strtab + self.strings.size));
        in_byte_order!(self, encoder => {
            self.write_symbols(encoder, &mut out);
            self.write_relocations(encoder, &mut out);
            self.write_probe_relocations(encoder, &mut out);
            if self.symtab.needs_extended_indices {
                self.write_extended_indices(encoder.endian(), &mut out);
            }
            self.write_groups(encoder, &mut out);
            let groups_end = descriptor_groups + self.order.grouped_descriptors.len() as u64 * 8;
            out.write_zeros(headers - groups_end);
            self.write_section_headers(encoder, &mut out);
        });
        out
    }
}

/// What can be learned of the file without writing it.
impl Layout<'_> {
    /// The checks of `new`, but for the widths of fields. It is much quicker than a layout.
    pub fn check_references(model: &Model) -> Result<(), Error> {
        symtab::visit_references(model, drop)
    }

    pub fn section_index(&self, section: crate::write::SectionRef) -> u32 {
        self.model.symbols.resolve(section.0).map_or(0, |symbol| self.file_index_of(symbol))
    }

    pub fn symbol_index(&self, symbol: crate::write::SymbolId) -> u32 {
        self.model.symbols.resolve(symbol).map_or(0, |symbol| self.symtab.symbols[symbol.get()])
    }

    pub fn file_size(&self) -> u64 {
        self.areas.end
    }

    pub fn symtab_index(&self) -> u32 {
        self.order.symtab
    }
}
