//! Writes the file header and the section headers.

use object::write::elf::{Encoder, FileHeader, FileHeaderLayout, SectionHeader};
use object::write::{WritableBuffer, WritableBufferExt};
use object::{Endian, U32, U64, elf};

use super::order::{STRTAB_INDEX, Slot, for_each_slot};
use super::strtab::{Fixed, relocation_prefix};
use super::{Areas, Layout};
use crate::write::defaults;
use crate::write::index::SectionIndex;
use crate::write::options::DescriptorPlacement;
use crate::write::sections::derived::descriptor_flags;
use crate::write::sections::{Link, SectionFlags, SectionType};

impl Layout<'_> {
    fn file_layout(&self) -> FileHeaderLayout {
        FileHeaderLayout {
            e_shoff: self.areas.headers,
            section_num: self.section_count(),
            shstrtab_index: STRTAB_INDEX,
            ..FileHeaderLayout::default()
        }
    }

    /// The `EI_OSABI` to write if the target does not override it.
    fn default_os_abi(&self) -> elf::OsAbi {
        let sections = self.model.sections;
        let is_gnu = self.symtab.uses_gnu_extensions
            || (self.model.options.retain_descriptors && sections.descriptors.len() > 0)
            || sections.iter().any(|(_, section)| section.retained);
        defaults::os_abi(is_gnu)
    }

    pub(super) fn write_file_header<E: Endian>(
        &self,
        encoder: Encoder<E>,
        out: &mut impl WritableBuffer,
    ) {
        let target = self.model.target;
        let header = FileHeader {
            os_abi: target.os_abi.map_or_else(|| self.default_os_abi(), elf::OsAbi),
            e_type: elf::ET_REL,
            e_machine: target.machine(),
            e_flags: elf::FileFlags(target.flags),
            ..FileHeader::default()
        };
        encoder.file_header(out, &header, &self.file_layout()).expect("only segments can overflow");
    }

    pub(super) fn write_section_headers<E: Endian>(
        &self,
        encoder: Encoder<E>,
        out: &mut impl WritableBuffer,
    ) {
        let Self { areas, strings, symtab, order, .. } = self;
        let placed = |name, sh_offset, sh_size, header| SectionHeader {
            sh_name: strings.fixed(name),
            sh_offset,
            sh_size,
            ..header
        };
        encoder.null_section_header(out, &self.file_layout());
        let header = encoder.strtab_section_header();
        encoder.section_header(out, &placed(Fixed::Strtab, areas.strtab, strings.size, header));

        let mut maker = HeaderMaker {
            layout: self,
            encoder,
            cursors: *areas,
            next_descriptor_signature: symtab.first_descriptor_signature,
            relocated_probes_seen: 0,
        };
        for_each_slot(
            &self.model,
            order.implies_gnu_stack,
            #[inline(always)]
            |slot| {
                write_section_header(encoder, out, maker.header(slot));
            },
        );

        let count = u64::from(symtab.count);
        let header = encoder.symtab_section_header(STRTAB_INDEX, symtab.first_global);
        encoder.section_header(
            out,
            &placed(Fixed::Symtab, areas.symtab, count * encoder.sym_size(), header),
        );
        if symtab.needs_extended_indices {
            let header = encoder.symtab_shndx_section_header(order.symtab);
            encoder.section_header(
                out,
                &placed(Fixed::ExtendedIndices, areas.extended_indices, count * 4, header),
            );
        }
        if let size @ 1.. = order.arm_attributes.len() as u64 {
            let (sh_type, sh_addralign) = (elf::SHT_ARM_ATTRIBUTES, 1);
            let header = SectionHeader { sh_type, sh_addralign, ..SectionHeader::default() };
            encoder.section_header(
                out,
                &placed(Fixed::ArmAttributes, areas.arm_attributes, size, header),
            );
        }
    }
}

/// Does what `Encoder::section_header` does. That is never inlined, and so each header would be
/// built in memory first, and then copied field by field.
#[inline(always)]
fn write_section_header<E: Endian>(
    encoder: Encoder<E>,
    out: &mut impl WritableBuffer,
    header: SectionHeader,
) {
    if !encoder.is_64() {
        return encoder.section_header(out, &SectionHeader { ..header });
    }
    let endian = encoder.endian();
    out.write_pod(&elf::SectionHeader64 {
        sh_name: U32::new(endian, header.sh_name),
        sh_type: U32::new(endian, header.sh_type),
        sh_flags: U64::new(endian, header.sh_flags),
        sh_addr: U64::new(endian, header.sh_addr),
        sh_offset: U64::new(endian, header.sh_offset),
        sh_size: U64::new(endian, header.sh_size),
        sh_link: U32::new(endian, header.sh_link),
        sh_info: U32::new(endian, header.sh_info),
        sh_addralign: U64::new(endian, header.sh_addralign),
        sh_entsize: U64::new(endian, header.sh_entsize),
    });
}

/// Makes the section headers, which must be asked for in file order.
struct HeaderMaker<'a, E: Endian> {
    layout: &'a Layout<'a>,
    encoder: Encoder<E>,
    /// For each area, the file offset of the next section in it.
    cursors: Areas,
    /// The symbol index of the signature of the next descriptor group.
    next_descriptor_signature: u32,
    relocated_probes_seen: usize,
}

impl<E: Endian> HeaderMaker<'_, E> {
    #[inline(always)]
    fn header(&mut self, slot: Slot) -> SectionHeader {
        let Layout { model, order, symtab, strings, areas, .. } = self.layout;
        let cursors = &mut self.cursors;
        let group = |cursor: &mut u64, words: u32, signature| SectionHeader {
            sh_name: strings.fixed(Fixed::Group),
            sh_offset: take(cursor, u64::from(words) * 4),
            sh_size: u64::from(words) * 4,
            sh_link: order.symtab,
            sh_info: signature,
            ..self.encoder.comdat_section_header()
        };
        let descriptors = |cursor: &mut u64, size, placement| {
            let flags = descriptor_flags(placement, model.options);
            bytes(strings.fixed(Fixed::Descriptors), flags, cursor, size)
        };
        match slot {
            Slot::Group(index) => {
                let signature =
                    symtab.of_signature(model.sections.groups[index.get()].signature, model);
                group(&mut cursors.groups, order.group_size(index), signature)
            }
            Slot::Contents(index) => self.contents(index),
            Slot::Relocations(index) => self.relocations(index),
            Slot::Probes(index) => {
                let text = model.sections.get(index);
                let header = bytes(
                    strings.of_probes(text),
                    text.probe_flags(),
                    &mut cursors.probes,
                    text.probe_bytes.into(),
                );
                SectionHeader { sh_link: order.contents[index.get()], ..header }
            }
            Slot::ProbeRelocations(index) => self.probe_relocations(index),
            Slot::DescriptorGroup(_) => {
                self.next_descriptor_signature += 1;
                group(&mut cursors.descriptor_groups, 2, self.next_descriptor_signature - 1)
            }
            Slot::Descriptor(index) => descriptors(
                &mut cursors.grouped_descriptors,
                model.descriptor_size(index),
                DescriptorPlacement::OwnGroup,
            ),
            Slot::SharedDescriptors => {
                let size = areas.address_significance - areas.shared_descriptors;
                descriptors(&mut cursors.shared_descriptors, size, DescriptorPlacement::Shared)
            }
            Slot::GnuStack => {
                bytes(strings.fixed(Fixed::GnuStack), SectionFlags(0), &mut cursors.contents, 0)
            }
            Slot::AddressSignificance => SectionHeader {
                sh_type: elf::SectionType(SectionType::LLVM_ADDRSIG.0),
                sh_link: order.symtab,
                ..bytes(
                    strings.fixed(Fixed::AddressSignificance),
                    SectionFlags::EXCLUDE,
                    &mut cursors.address_significance,
                    self.layout.address_significance.len() as u64,
                )
            },
        }
    }

    #[inline(always)]
    fn contents(&mut self, index: SectionIndex) -> SectionHeader {
        let Layout { model, order, symtab, strings, .. } = self.layout;
        let section = model.sections.get(index);
        let header = model.sections.header(section);
        let table_size = model.raw_group_size(index, section);
        SectionHeader {
            sh_name: strings.of_relocations(index) + relocation_prefix(model, section).len() as u32,
            sh_type: elf::SectionType(header.kind.0),
            sh_flags: elf::SectionFlags(model.sections.flags(section).0),
            sh_addr: 0,
            sh_offset: model.place_contents(index, section, &mut self.cursors.contents),
            sh_size: table_size + section.size,
            sh_link: match header.link {
                Link::None => 0,
                Link::SectionOf(symbol) => self.layout.file_index_of(symbol),
                Link::SymbolTable => order.symtab,
            },
            sh_info: match table_size {
                0 => 0,
                _ => symtab.of_signature(model.sections.raw_groups[&index].key.signature, model),
            },
            sh_addralign: section.align(),
            sh_entsize: header.entry_size,
        }
    }

    #[inline(always)]
    fn relocations(&mut self, index: SectionIndex) -> SectionHeader {
        let Layout { model, order, strings, .. } = self.layout;
        let section = model.sections.get(index);
        let (header, cursor, size) = match model.is_rela(section) {
            Some(is_rela) => {
                let header = self.encoder.relocation_section_header(is_rela);
                let size = u64::from(section.relocations) * header.sh_entsize;
                (header, &mut self.cursors.relocations, size)
            }
            None => {
                let (sh_type, sh_addralign, sh_entsize) = (elf::SHT_CREL, 1, 1);
                let header =
                    SectionHeader { sh_type, sh_addralign, sh_entsize, ..Default::default() };
                let size = self.layout.compact_relocations.size_in(index);
                (header, &mut self.cursors.compact_relocations, size)
            }
        };
        SectionHeader {
            sh_name: strings.of_relocations(index),
            sh_flags: elf::SectionFlags(section.relocation_flags().0),
            sh_offset: take(cursor, size),
            sh_size: size,
            sh_link: order.symtab,
            sh_info: order.contents[index.get()],
            ..header
        }
    }

    #[inline]
    fn probe_relocations(&mut self, index: SectionIndex) -> SectionHeader {
        let Layout { model, order, strings, probe_relocations, .. } = self.layout;
        let (text, header) =
            (model.sections.get(index), self.encoder.relocation_section_header(true));
        let size = probe_relocations.count_in(index) * header.sh_entsize;
        self.relocated_probes_seen += 1;
        SectionHeader {
            sh_name: strings.of_probe_relocations(text),
            sh_flags: elf::SectionFlags(text.relocation_flags().0),
            sh_offset: take(&mut self.cursors.relocations, size),
            sh_size: size,
            sh_link: order.symtab,
            sh_info: order.relocated_probes[self.relocated_probes_seen - 1],
            ..header
        }
    }
}

/// Advances `cursor` by `size`, and returns its old value.
#[inline]
fn take(cursor: &mut u64, size: u64) -> u64 {
    std::mem::replace(cursor, *cursor + size)
}

/// Makes the header of an unaligned `SHT_PROGBITS` section of `size` bytes at `cursor`, and
/// advances the cursor past it.
#[inline]
fn bytes(sh_name: u32, flags: SectionFlags, cursor: &mut u64, size: u64) -> SectionHeader {
    SectionHeader {
        sh_name,
        sh_type: elf::SHT_PROGBITS,
        sh_flags: elf::SectionFlags(flags.0),
        sh_offset: take(cursor, size),
        sh_size: size,
        sh_addralign: 1,
        ..SectionHeader::default()
    }
}
