//! Writes the contents of the sections: code and data, profile data, relocations and groups.

use object::write::elf::{Encoder, Rel};
use object::write::{CountingBuffer, WritableBuffer, WritableBufferExt};
use object::{Endian, U32, U64, elf};

use super::Layout;
use crate::format::probe::encode;
use crate::format::target::RelocationFormat;
use crate::write::index::SymbolIndex;
use crate::write::sections::{Piece, StoredRelocation};

/// How many small records are gathered for one write.
const BATCH: usize = 64;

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
    #[inline(never)]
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
            encode::descriptor(guids.get(index), descriptor.hash, name, byte_order, |part| {
                out.write_bytes(part)
            });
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
            let mut rest = &model.sections.store.relocations[..];
            if encoder.is_64() {
                rest = self.write_rela64_batches(encoder.endian(), rest, out);
            }
            return self.write_list(encoder, true, rest, out);
        }
        for piece in self.pieces() {
            if let Some(is_rela) = model.is_rela(model.sections.get(piece.section)) {
                self.write_list(encoder, is_rela, piece.relocations, out);
            }
        }
    }

    /// Writes relocations a batch at a time, which spares `out` a check of its room for each.
    /// Returns the few that are left over.
    #[inline(never)]
    fn write_rela64_batches<'r, E: Endian>(
        &self,
        endian: E,
        relocations: &'r [StoredRelocation],
        out: &mut impl WritableBuffer,
    ) -> &'r [StoredRelocation] {
        let (batches, rest) = relocations.as_chunks::<BATCH>();
        let mut entries = [[U64::new(endian, 0); 3]; BATCH];
        for batch in batches {
            for (stored, entry) in batch.iter().zip(&mut entries) {
                let Rel { r_offset, r_sym, r_type, r_addend } = self.relocation(stored);
                let r_info = u64::from(r_sym) << 32 | u64::from(r_type.0);
                *entry = [r_offset, r_info, r_addend as u64].map(|word| U64::new(endian, word));
            }
            out.write_pod_slice(entries.as_flattened());
        }
        rest
    }

    #[inline]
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

    pub(super) fn write_groups<E: Endian>(
        &self,
        encoder: Encoder<E>,
        out: &mut impl WritableBuffer,
    ) {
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
