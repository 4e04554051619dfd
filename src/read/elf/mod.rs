//! Reads ELF files of either width and byte order through one type.

mod budget;
mod compressed;
mod container;
mod crel;
mod damaged;
#[cfg(feature = "recordings")]
pub(crate) mod image;
#[cfg_attr(not(feature = "spec"), expect(dead_code, reason = "a listing needs only part"))]
mod raw;

pub(crate) use budget::Budget;
pub(crate) use compressed::lasting;
#[cfg(feature = "golden")]
pub(crate) use container::what_else;
pub(crate) use container::{for_each_file, for_each_member, is_archive, is_bitcode, is_xcoff};
#[cfg(feature = "spec")]
pub(crate) use crel::expand as expand_crel;
pub(crate) use damaged::DamagedFile;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{SectionHeader as _, SectionTable, SymbolTable};
pub(crate) use object::write::elf::{FileHeader, Rel, SectionHeader, Sym};
use object::{Endian, Endianness, SectionIndex, SymbolIndex};
pub(crate) use raw::RawFile;

use super::{ReadError, ReadErrorKind};
use crate::format::probe::decode::Encoding;
use crate::format::{ByteOrder, names};
use crate::util::escape::{Escaped, Quoted};

/// Converts an error of the `object` crate. A `From` impl would put that type in the public API.
pub(crate) fn malformed(error: object::Error) -> ReadError {
    ReadError::malformed(format_args!("malformed or cut off: {error}"))
}

/// An ELF file. Headers, symbols and relocations are converted on access to one native form, so
/// callers need not be generic over width or byte order.
pub(crate) struct File<'a> {
    pub header: FileHeader,
    #[cfg_attr(not(feature = "spec"), expect(dead_code, reason = "only `lift` asks"))]
    pub section_names_index: u32,
    data: &'a [u8],
    endian: Endianness,
    class: Class<'a>,
}

enum Class<'a> {
    Elf32(Tables<'a, FileHeader32<Endianness>>),
    Elf64(Tables<'a, FileHeader64<Endianness>>),
}

struct Tables<'a, Elf: object::read::elf::FileHeader> {
    sections: SectionTable<'a, Elf>,
    symbols: SymbolTable<'a, Elf>,
}

/// Evaluates `$body` with `$tables` bound to the tables of whichever class the file has.
macro_rules! either_class {
    ($file:expr, $tables:ident => $body:expr) => {
        match &$file.class {
            Class::Elf32($tables) => $body,
            Class::Elf64($tables) => $body,
        }
    };
}

pub(crate) struct Section<'a> {
    pub index: u32,
    pub name: &'a [u8],
    /// A CREL section has the type of the table that it abbreviates, REL or RELA.
    pub header: SectionHeader,
    /// Whether it is a CREL section.
    pub is_compact: bool,
}

impl Section<'_> {
    /// Whether this is `.pseudo_probe`, with or without a suffix.
    pub fn holds_probes(&self) -> bool {
        names::is_probe_section(self.name)
    }

    pub fn holds_descriptors(&self) -> bool {
        self.name == names::DESCRIPTORS.as_bytes()
    }

    pub fn holds_relocations(&self) -> bool {
        matches!(self.header.sh_type, elf::SHT_REL | elf::SHT_RELA)
    }

    pub fn has(&self, flag: elf::SectionFlags) -> bool {
        self.header.sh_flags.0 & flag.0 != 0
    }
}

impl std::fmt::Display for Section<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "section [{}] {}", self.index, Quoted(self.name))
    }
}

#[derive(Clone)]
pub(crate) struct Symbol<'a> {
    pub index: u32,
    pub name: &'a [u8],
    /// Its `section` is the real section index, even if that is stored in `.symtab_shndx`.
    pub sym: Sym,
}

impl Symbol<'_> {
    pub fn kind(&self) -> elf::SymbolType {
        self.sym.st_info.st_type()
    }

    pub fn is_function(&self) -> bool {
        matches!(self.kind(), elf::STT_FUNC | elf::STT_GNU_IFUNC)
    }

    pub fn is_weak(&self) -> bool {
        self.sym.st_info.st_bind() == elf::STB_WEAK
    }

    pub fn is_local(&self) -> bool {
        self.sym.st_info.st_bind() == elf::STB_LOCAL
    }
}

impl std::fmt::Display for Symbol<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "symbol {} {}", self.index, Quoted(self.name))
    }
}

/// The contents of a group section.
#[derive(Default)]
pub(crate) struct GroupTable<'a> {
    pub flags: u32,
    members: &'a [object::U32<Endianness>],
    endian: Endianness,
}

impl<'a> GroupTable<'a> {
    const NOT_WORDS: &'static str = "a group must be one or more 32-bit words";

    fn new(data: &'a [u8], endian: Endianness) -> Self {
        let words: &[object::U32<Endianness>] =
            object::slice_from_bytes(data, data.len() / 4).map_or(&[], |(words, _)| words);
        let flags = words.first().map_or(0, |flags| flags.get(endian));
        Self { flags, members: words.get(1..).unwrap_or_default(), endian }
    }

    pub fn is_comdat(&self) -> bool {
        self.flags & elf::GRP_COMDAT.0 != 0
    }

    pub fn members(&self) -> impl ExactSizeIterator<Item = u32> + use<'a> {
        let endian = self.endian;
        self.members.iter().map(move |word| word.get(endian))
    }
}

pub(crate) fn is_elf(data: &[u8]) -> bool {
    data.starts_with(&elf::ELFMAG)
}

fn not_elf(data: &[u8]) -> ReadError {
    let what = container::what_else(data);
    ReadError::new(ReadErrorKind::NotElf, format_args!("not an ELF file{what}"))
}

/// Where a file says whether it is ELF32 or ELF64.
const CLASS_OFFSET: usize = 4;

impl<'a> File<'a> {
    pub fn parse(data: &'a [u8]) -> Result<Self, ReadError> {
        if !is_elf(data) {
            return Err(not_elf(data));
        }
        if data.get(CLASS_OFFSET) == Some(&elf::ELFCLASS32.0) {
            Self::parse_as(data, Class::Elf32)
        } else {
            Self::parse_as(data, Class::Elf64)
        }
        .map_err(malformed)
    }

    fn parse_as<Elf: object::read::elf::FileHeader<Endian = Endianness>>(
        data: &'a [u8],
        class: fn(Tables<'a, Elf>) -> Class<'a>,
    ) -> object::Result<Self> {
        let header = Elf::parse(data)?;
        let endian = header.endian()?;
        let sections = header.sections(endian, data)?;
        let symbols = sections.symbols(endian, data, elf::SHT_SYMTAB)?;
        let class = class(Tables { sections, symbols });
        let section_names_index = header.shstrndx(endian, data).unwrap_or(0);
        Ok(Self {
            header: FileHeader::from_raw(endian, header),
            section_names_index,
            data,
            endian,
            class,
        })
    }

    /// This file with the symbol table of its separate debug file. Stripping leaves the indices of
    /// the loaded sections as they were, so the symbols still name the right ones.
    #[cfg(feature = "recordings")]
    pub fn with_symbols_of(mut self, debug: Self) -> Self {
        match (&mut self.class, debug.class) {
            (Class::Elf32(own), Class::Elf32(debug)) => own.symbols = debug.symbols,
            (Class::Elf64(own), Class::Elf64(debug)) => own.symbols = debug.symbols,
            _ => {}
        }
        self
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.data
    }

    pub fn size(&self) -> usize {
        self.data.len()
    }

    pub fn is_64(&self) -> bool {
        matches!(self.class, Class::Elf64(_))
    }

    pub fn pointer_size(&self) -> usize {
        if self.is_64() { 8 } else { 4 }
    }

    pub fn byte_order(&self) -> ByteOrder {
        if self.endian.is_big_endian() { ByteOrder::Big } else { ByteOrder::Little }
    }

    pub fn probe_encoding(&self) -> Encoding {
        Encoding { byte_order: self.byte_order(), pointer_size: self.pointer_size() }
    }

    pub fn is_relocatable(&self) -> bool {
        self.header.e_type == elf::ET_REL
    }

    pub fn section_count(&self) -> u32 {
        either_class!(self, tables => tables.sections.len() as u32)
    }

    pub fn section(&self, index: u32) -> Result<Section<'a>, ReadError> {
        either_class!(self, tables => {
            let raw = tables.sections.iter().as_slice().get(index as usize);
            let raw = raw.ok_or_else(|| ReadError::malformed(format_args!("there is no section [{index}]")))?;
            let name = tables.sections.section_name(self.endian, raw);
            let name = name.map_err(|error| malformed(error).at(format_args!("section [{index}]")))?;
            let mut header = SectionHeader::from_raw(self.endian, raw);
            let is_compact = header.sh_type == elf::SHT_CREL;
            header.sh_type = crel::plain_type(raw, self.endian, self.data);
            Ok(Section { index, name, header, is_compact })
        })
    }

    /// The flags of a section, or none if there is no such section. Its name is not read.
    pub fn section_flags(&self, index: u32) -> elf::SectionFlags {
        either_class!(self, tables => {
            let raw = tables.sections.iter().as_slice().get(index as usize);
            raw.map_or(elf::SectionFlags(0), |raw| raw.sh_flags(self.endian))
        })
    }

    /// Every section but the null one.
    pub fn sections(&self) -> impl Iterator<Item = Result<Section<'a>, ReadError>> {
        (1..self.section_count()).map(|index| self.section(index))
    }

    /// The sections of one type. This is faster than filtering [`Self::sections`], since it does
    /// not read the names of the others.
    pub fn sections_of_type(
        &self,
        kind: elf::SectionType,
    ) -> impl Iterator<Item = Result<Section<'a>, ReadError>> {
        let has_type = move |&index: &u32| {
            either_class!(self, tables => {
                let raw = &tables.sections.iter().as_slice()[index as usize];
                crel::plain_type(raw, self.endian, self.data) == kind
            })
        };
        (1..self.section_count()).filter(has_type).map(|index| self.section(index))
    }

    /// A section's contents. They are empty if it takes no room in the file, like `.bss`.
    pub fn data(&self, section: &Section) -> Result<&'a [u8], ReadError> {
        either_class!(self, tables => {
            let raw = tables.sections.section(SectionIndex(section.index as usize));
            raw.and_then(|raw| raw.data(self.endian, self.data))
        })
        .map_err(|error| malformed(error).at(section))
    }

    pub fn group(&self, section: &Section) -> Result<GroupTable<'a>, ReadError> {
        let data = self.data(section)?;
        if data.is_empty() || !data.len().is_multiple_of(4) {
            return Err(ReadError::malformed(GroupTable::NOT_WORDS).at(section));
        }
        Ok(GroupTable::new(data, self.endian))
    }

    /// Like [`Self::group`], but takes the whole words of a table of any size.
    pub fn group_words(&self, section: &Section) -> Result<GroupTable<'a>, ReadError> {
        Ok(GroupTable::new(self.data(section)?, self.endian))
    }

    /// The entries of a REL, RELA or CREL section.
    pub fn relocations(&self, section: &Section) -> Result<Vec<Rel>, ReadError> {
        let endian = self.endian;
        let is_mips64el =
            self.header.e_machine == elf::EM_MIPS && self.is_64() && endian.is_little_endian();
        either_class!(self, tables => {
            tables.sections.section(SectionIndex(section.index as usize)).and_then(|raw| {
                if let Some((entries, _)) = raw.crel(endian, self.data)? {
                    return crel::expand(entries, self.is_64());
                }
                let rel = raw.rel(endian, self.data)?.map_or(&[][..], |table| table.0);
                let rela = raw.rela(endian, self.data)?.map_or(&[][..], |table| table.0);
                let rel = rel.iter().map(|entry| Rel::from_rel(endian, entry));
                Ok(rel.chain(rela.iter().map(|entry| Rel::from_rela(endian, entry, is_mips64el))).collect())
            })
        })
        .map_err(|error| malformed(error).at(section))
    }

    /// The index of `.symtab`, or 0 in a file that has none.
    pub fn symtab_index(&self) -> u32 {
        either_class!(self, tables => tables.symbols.section().0 as u32)
    }

    pub fn symbol_count(&self) -> u32 {
        either_class!(self, tables => tables.symbols.len() as u32)
    }

    pub fn symbol(&self, index: u32) -> Result<Symbol<'a>, ReadError> {
        either_class!(self, tables => {
            let raw = tables.symbols.symbols().get(index as usize);
            let raw = raw.ok_or_else(|| ReadError::malformed(format_args!("there is no symbol {index}")))?;
            let read = || {
                let section = tables.symbols.symbol_section(self.endian, raw, SymbolIndex(index as usize))?;
                let sym = Sym::from_raw(self.endian, raw, section.map(|section| section.0 as u32));
                Ok(Symbol { index, name: tables.symbols.symbol_name(self.endian, raw)?, sym })
            };
            read().map_err(|error| malformed(error).at(format_args!("symbol {index}")))
        })
    }

    /// Every symbol of `.symtab` but the null one.
    pub fn symbols(&self) -> impl Iterator<Item = Result<Symbol<'a>, ReadError>> {
        (1..self.symbol_count()).map(|index| self.symbol(index))
    }

    /// The symbol that names a group, if the group's header leads to one.
    pub fn signature(&self, group: &Section) -> Option<Symbol<'a>> {
        self.symbol(group.header.sh_info)
            .ok()
            .filter(|_| group.header.sh_link == self.symtab_index())
    }

    /// A symbol's name. A section symbol has none of its own, so it gets that of its section.
    pub fn name_of(&self, symbol: &Symbol<'a>) -> &'a [u8] {
        let is_unnamed = symbol.kind() == elf::STT_SECTION && symbol.name.is_empty();
        let section =
            symbol.sym.section.filter(|_| is_unnamed).and_then(|at| self.section(at).ok());
        section.map_or(symbol.name, |section| section.name)
    }

    /// Where a symbol's code or data starts. For an ARM function this clears the low bit, which
    /// only marks it as Thumb code.
    pub fn address_of(&self, symbol: &Symbol) -> u64 {
        symbol.sym.st_value
            & !u64::from(symbol.is_function() && self.header.e_machine == elf::EM_ARM)
    }
}

/// An archive member, for a message.
pub(crate) fn member_place(name: &[u8]) -> String {
    format!("member {}", Escaped(name))
}
