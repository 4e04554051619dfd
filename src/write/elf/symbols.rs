//! Writes the symbol table, in the order that `symtab` decided.

use object::write::elf::{Encoder, Sym};
use object::write::{WritableBuffer, WritableBufferExt};
use object::{Endian, elf};

use super::Layout;
use super::strtab::descriptor_signature_size;
use super::symtab::Run;
use crate::write::index::{DescriptorIndex, SymbolIndex};
use crate::write::symbols::{Place, SymbolKind};

/// An entry of `.symtab`. Its numbers are the file indices of sections.
enum Listed {
    Null,
    Section(u32),
    /// The signature of a descriptor's group, and that group.
    DescriptorSignature(DescriptorIndex, u32),
    /// An entry of the builder's table.
    Own(SymbolIndex),
}

impl Layout<'_> {
    #[inline(never)]
    pub(super) fn write_symbols<E: Endian>(
        &self,
        encoder: Encoder<E>,
        out: &mut impl WritableBuffer,
    ) {
        let mut signature = self.strings.first_descriptor_signature;
        self.for_each_symbol(
            #[inline(always)]
            |listed| {
                let symbol = match listed {
                    Listed::Null => local_symbol(0, elf::STT_NOTYPE, None),
                    Listed::Section(index) => local_symbol(0, elf::STT_SECTION, Some(index)),
                    Listed::DescriptorSignature(descriptor, group) => {
                        let name = signature;
                        signature += descriptor_signature_size(&self.model, descriptor) as u32 + 1;
                        local_symbol(name, elf::STT_NOTYPE, Some(group))
                    }
                    Listed::Own(index) => self.symbol(index),
                };
                encoder.symbol(out, &symbol);
            },
        );
    }

    /// Writes `.symtab_shndx`, which has the section indices that are too large for a symbol.
    #[inline(never)]
    pub(super) fn write_extended_indices<E: Endian>(
        &self,
        endian: E,
        out: &mut impl WritableBuffer,
    ) {
        self.for_each_symbol(
            #[inline(always)]
            |listed| {
                let section = match listed {
                    Listed::Null => 0,
                    Listed::Section(index) | Listed::DescriptorSignature(_, index) => index,
                    Listed::Own(index) => {
                        self.bare_group(index).unwrap_or_else(|| self.file_index_of(index))
                    }
                };
                out.write_u32(
                    endian,
                    if section >= elf::SHN_LORESERVE.into() { section } else { 0 },
                );
            },
        );
    }

    /// Visits the entries of the symbol table in order.
    #[inline(always)]
    fn for_each_symbol(&self, mut visit: impl FnMut(Listed)) {
        let Self { symtab, order, .. } = self;
        visit(Listed::Null);
        for index in symtab.in_run(Run::Files) {
            visit(Listed::Own(index));
        }
        for (_, &section) in
            symtab.section_symbols.iter().zip(&order.contents).filter(|pair| *pair.0 != 0)
        {
            visit(Listed::Section(section));
        }
        for index in symtab.in_run(Run::Locals) {
            visit(Listed::Own(index));
        }
        for &(descriptor, group) in &order.grouped_descriptors {
            visit(Listed::DescriptorSignature(descriptor, group));
        }
        for index in symtab.in_run(Run::Globals) {
            visit(Listed::Own(index));
        }
    }

    /// The file index of the group that this symbol is the bare signature of, if it is one.
    #[inline]
    fn bare_group(&self, index: SymbolIndex) -> Option<u32> {
        let is_unclaimed = self.model.symbols[index].place == Place::Unclaimed;
        is_unclaimed.then(|| self.symtab.bare_signatures.get(&index).copied()).flatten()
    }

    #[inline(always)]
    fn symbol(&self, index: SymbolIndex) -> Sym {
        let entry = &self.model.symbols[index];
        let st_name = self.strings.symbols[index.get()];
        if let Some(group) = self.bare_group(index) {
            return local_symbol(st_name, elf::STT_NOTYPE, Some(group));
        }
        let is_thread_local = entry.section.is_none() && self.symtab.thread_locals.contains(&index);
        let kind = if is_thread_local { SymbolKind::Tls } else { entry.kind };
        Sym {
            section: entry.section.map(|section| self.order.contents[section.get()]),
            st_name,
            st_info: elf::SymbolInfo::new(
                elf::SymbolBind(entry.binding as u8),
                elf::SymbolType(kind as u8),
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
