//! Writes the contents of the sections: code and data, profile data, symbols, relocations and
//! groups.

use object::write::elf::{Encoder, Rel, Sym};
use object::write::{CountingBuffer, WritableBuffer, WritableBufferExt};
use object::{Endian, U32, elf};

use super::Layout;
use super::strtab::descriptor_signature_size;
use super::symtab::Run;
use crate::format::probe::encode;
use crate::format::target::RelocationFormat;
use crate::write::index::SymbolIndex;
use crate::write::sections::{Piece, StoredRelocation};
use crate::write::symbols::Place;

impl Layout<'_> {
    /// The pieces of the store, in the order of their sections.
    #[inline]
    pub(super) fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        let store = &self.model.sections.store;
        let position = |at: usize| self.piece_order.as_ref().map_or(at, |order| order[at] as usize);
        (0..store.piece_count()).map(move |at| store.piece(position(at)))
    }

    /// Writes the sections of code and data, with the padding that aligns them.
    pub(super) fn write_contents<E: Endian, W: WritableBuffer>(
        &self,
        encoder: Encoder<E>,
        out: &mut CountingBuffer<W>,
    ) {
        let model = &self.model;
        let mut pieces = self.pieces().peekable();
        let mut cursor = self.areas.contents;
        for (index, section) in model.sections.iter() {
            let start = model.place_contents(index, section, &mut cursor);
            if start > out.count() {
                out.resize(start);
            }
            if model.raw_group_size(index, section) > 0 {
                let table = &model.sections.raw_groups[&index];
                out.write_u32(encoder.endian(), u32::from(table.key.comdat));
                for &member in &table.members {
                    out.write_u32(encoder.endian(), self.file_index_of(member));
                }
            }
            while let Some(piece) = pieces.next_if(|piece| piece.section == index) {
                out.write_bytes(&model.sections.store.bytes[piece.bytes]);
            }
        }
    }

    /// Turns the store's bytes, in place, into the first part of the file.
    ///
    /// The store has the sections back to back. The file needs room before them for its header, and
    /// padding between some of them. Every section therefore moves to a higher offset, and moving
    /// the last one first overwrites nothing that is still needed.
    pub(super) fn spread_contents(&self, bytes: &mut Vec<u8>) {
        let (model, stored) = (&self.model, bytes.len());
        // Sections with no padding between them move together, as one run. Each run is recorded as
        // its start in the store and its start in the file.
        let (mut runs, mut source, mut cursor) = (Vec::new(), 0, self.areas.contents);
        for (index, section) in model.sections.iter() {
            let start = model.place_contents(index, section, &mut cursor) as usize;
            if runs.last().is_none_or(|&(from, to)| start - source != to - from) {
                runs.push((source, start));
            }
            source += cursor as usize - start;
        }
        bytes.resize(self.areas.probes as usize, 0);
        let (mut source_end, mut file_end) = (stored, bytes.len());
        for (from, to) in runs.into_iter().rev() {
            bytes.copy_within(from..source_end, to);
            bytes[to + (source_end - from)..file_end].fill(0);
            (source_end, file_end) = (from, to);
        }
    }

    /// The file index of the section that defines `symbol`, or 0.
    #[inline]
    pub(super) fn file_index_of(&self, symbol: SymbolIndex) -> u32 {
        self.model.symbols[symbol].section.map_or(0, |section| self.order.contents[section.get()])
    }

    /// Writes the probe sections, then the grouped descriptors, then the shared descriptors.
    pub(super) fn write_profile_data(&self, out: &mut impl WritableBuffer) {
        let model = &self.model;
        let (probes, byte_order) = (&model.sections.store.probes, model.target.byte_order());
        let guids = model.sections.descriptors.guids(model.symbols);
        let mut write =
            |range| guids.write_probes(probes, range, byte_order, |part| out.write_bytes(part));
        match self.piece_order {
            Some(_) => self.pieces().for_each(|piece| write(piece.probes)),
            None => write(0..probes.len()),
        }
        let grouped = self.order.grouped_descriptors.iter().map(|entry| entry.0);
        for index in grouped.chain(self.order.shared_descriptors.iter().copied()) {
            let descriptor = model.sections.descriptors.get(index);
            let name = model.symbols.name(descriptor.name);
            encode::descriptor(
                guids.get(index),
                descriptor.hash,
                name,
                byte_order,
                #[inline(always)]
                |part| out.write_bytes(part),
            );
        }
    }

    pub(super) fn write_symbols<E: Endian>(
        &self,
        encoder: Encoder<E>,
        out: &mut impl WritableBuffer,
    ) {
        self.for_each_symbol(|symbol| _ = encoder.symbol(out, &symbol));
    }

    /// Visits the entries of the symbol table in order.
    #[inline]
    fn for_each_symbol(&self, mut write: impl FnMut(Sym)) {
        let Self { symtab, order, .. } = self;
        write(local_symbol(0, elf::STT_NOTYPE, None));
        symtab.in_run(Run::Files).for_each(|index| write(self.symbol(index)));
        for (_, &section) in
            symtab.section_symbols.iter().zip(&order.contents).filter(|pair| *pair.0 != 0)
        {
            write(local_symbol(0, elf::STT_SECTION, Some(section)));
        }
        symtab.in_run(Run::Locals).for_each(|index| write(self.symbol(index)));
        let mut name = self.strings.first_descriptor_signature;
        for &(descriptor, group) in &order.grouped_descriptors {
            write(local_symbol(name, elf::STT_NOTYPE, Some(group)));
            name += descriptor_signature_size(&self.model, descriptor) as u32 + 1;
        }
        symtab.in_run(Run::Globals).for_each(|index| write(self.symbol(index)));
    }

    #[inline(always)]
    fn symbol(&self, index: SymbolIndex) -> Sym {
        let entry = &self.model.symbols[index];
        let st_name = self.strings.symbols[index.get()];
        if entry.place == Place::Unclaimed
            && let Some(&group) = self.symtab.bare_signatures.get(&index)
        {
            return local_symbol(st_name, elf::STT_NOTYPE, Some(group));
        }
        Sym {
            section: entry.section.map(|section| self.order.contents[section.get()]),
            st_name,
            st_info: elf::SymbolInfo::new(
                elf::SymbolBind(entry.binding as u8),
                elf::SymbolType(entry.kind as u8),
            ),
            st_other: elf::SymbolOther(entry.other),
            st_shndx: match entry.place {
                Place::Absolute => elf::SHN_ABS,
                Place::Common => elf::SHN_COMMON,
                _ => elf::SHN_UNDEF,
            },
            st_value: entry.value,
            st_size: entry.size,
        }
    }

    pub(super) fn write_relocations<E: Endian>(
        &self,
        encoder: Encoder<E>,
        out: &mut impl WritableBuffer,
    ) {
        let model = &self.model;
        // Nearly every object has one format and is in order, and so needs no look at its sections.
        if self.piece_order.is_none() && model.has_only(RelocationFormat::Rela) {
            return self.write_list(encoder, true, &model.sections.store.relocations, out);
        }
        for piece in self.pieces() {
            if let Some(is_rela) = model.is_rela(model.sections.get(piece.section)) {
                self.write_list(encoder, is_rela, piece.relocations, out);
            }
        }
    }

    #[inline(always)]
    fn write_list<E: Endian>(
        &self,
        encoder: Encoder<E>,
        is_rela: bool,
        relocations: &[StoredRelocation],
        out: &mut impl WritableBuffer,
    ) {
        for relocation in relocations {
            encoder.relocation(out, is_rela, &self.relocation(relocation));
        }
    }

    #[inline(always)]
    pub(super) fn relocation(&self, stored: &StoredRelocation) -> Rel {
        let (kind, r_addend) = self.model.sections.store.detail(stored);
        Rel {
            r_offset: stored.offset.into(),
            r_sym: self.symtab.of_referent(stored.referent, &self.model),
            r_type: elf::RelocationType(kind.0),
            r_addend,
        }
    }

    /// Writes the sections that consist of 32-bit words: `.symtab_shndx` and the groups.
    pub(super) fn write_words<E: Endian>(
        &self,
        encoder: Encoder<E>,
        out: &mut impl WritableBuffer,
    ) {
        let mut write = |word: u32| out.write_u32(encoder.endian(), word);
        if self.symtab.needs_extended_indices {
            let is_extended = |&index: &u32| index >= elf::SHN_LORESERVE.into();
            self.for_each_symbol(|symbol| write(symbol.section.filter(is_extended).unwrap_or(0)));
        }
        let encoded = |word| U32::new(encoder.endian(), word);
        let (chunks, rest) = self.order.group_words.as_chunks::<16>();
        chunks.iter().for_each(|chunk| out.write_pod_slice(&chunk.map(encoded)));
        rest.iter().for_each(|&word| out.write_pod(&encoded(word)));
        // A descriptor's group has one member, which is the section right after the group.
        for &(_, group) in &self.order.grouped_descriptors {
            out.write_pod_slice(&[elf::GRP_COMDAT.0, group + 1].map(encoded));
        }
    }
}

#[inline]
fn local_symbol(st_name: u32, kind: elf::SymbolType, section: Option<u32>) -> Sym {
    Sym {
        section,
        st_name,
        st_info: elf::SymbolInfo::new(elf::STB_LOCAL, kind),
        st_other: elf::SymbolOther(0),
        st_shndx: elf::SHN_UNDEF,
        st_value: 0,
        st_size: 0,
    }
}
