//! Reads the groups of a file in which any field may be damaged.
//!
//! [`File`](super::File) refuses a file whose symbol table is unsound, which suits the commands that
//! rely on it. A listing should instead show all that can still be read. So this reader looks each
//! field up by itself, and takes a field for unreadable exactly where llvm-readelf does.

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::FileHeader;
use object::{Endianness, ReadRef};

use super::{GroupTable, SectionHeader, is_elf, malformed, not_elf};
use crate::format::ByteOrder;
use crate::read::ReadError;

pub(crate) struct DamagedFile<'a> {
    data: &'a [u8],
    endian: Endianness,
    symbol_size: u64,
    headers: Headers<'a>,
    /// The strings that sections take their names from.
    names: Result<&'a [u8], ReadError>,
}

enum Headers<'a> {
    Elf32(&'a [elf::SectionHeader32<Endianness>]),
    Elf64(&'a [elf::SectionHeader64<Endianness>]),
}

impl<'a> DamagedFile<'a> {
    /// Fails only if the section headers themselves cannot be found.
    pub fn parse(data: &'a [u8]) -> Result<Self, ReadError> {
        match data.get(super::CLASS_OFFSET) {
            _ if !is_elf(data) => return Err(not_elf(data)),
            Some(&class) if class == elf::ELFCLASS32.0 => {
                Self::parse_as::<FileHeader32<_>>(data, Headers::Elf32)
            }
            _ => Self::parse_as::<FileHeader64<_>>(data, Headers::Elf64),
        }
        .map_err(malformed)
    }

    fn parse_as<Elf: FileHeader<Endian = Endianness>>(
        data: &'a [u8],
        class: fn(&'a [Elf::SectionHeader]) -> Headers<'a>,
    ) -> object::Result<Self> {
        let header = Elf::parse(data)?;
        let endian = header.endian()?;
        let headers = class(header.section_headers(endian, data)?);
        let symbol_size = size_of::<Elf::Sym>() as u64;
        let mut file = Self { data, endian, symbol_size, headers, names: Ok(&[]) };
        if let Ok(index) = header.shstrndx(endian, data) {
            file.names = file.strings(index);
        }
        Ok(file)
    }

    pub fn section_count(&self) -> u32 {
        match self.headers {
            Headers::Elf32(all) => all.len() as u32,
            Headers::Elf64(all) => all.len() as u32,
        }
    }

    #[inline]
    pub fn header(&self, index: u32) -> Result<SectionHeader, ReadError> {
        let missing = || ReadError::malformed(format_args!("there is no section [{index}]"));
        let (at, endian) = (index as usize, self.endian);
        match self.headers {
            Headers::Elf32(all) => all.get(at).map(|raw| SectionHeader::from_raw(endian, raw)),
            Headers::Elf64(all) => all.get(at).map(|raw| SectionHeader::from_raw(endian, raw)),
        }
        .ok_or_else(missing)
    }

    /// The contents of a section whose entries should have `entry_size` bytes.
    fn table(&self, index: u32, entry_size: u64) -> Result<&'a [u8], ReadError> {
        let header = self.header(index)?;
        let (size, stated) = (header.sh_size, header.sh_entsize);
        let fault = match self.data.read_bytes_at(header.sh_offset, size) {
            _ if entry_size > 1 && stated != entry_size => {
                format!("an sh_entsize of {stated}, not {entry_size}")
            }
            _ if !size.is_multiple_of(entry_size) => {
                format!("{size} bytes, but entries of {entry_size}")
            }
            Ok(bytes) => return Ok(bytes),
            Err(()) => "contents past the end of the file".to_owned(),
        };
        Err(ReadError::malformed(format_args!("section [{index}] has {fault}")))
    }

    fn strings(&self, index: u32) -> Result<&'a [u8], ReadError> {
        let unended = || ReadError::malformed(format_args!("section [{index}] ends in no NUL"));
        Some(self.table(index, 1)?).filter(|bytes| bytes.last() == Some(&0)).ok_or_else(unended)
    }

    pub fn section_name(&self, index: u32) -> Result<&'a [u8], ReadError> {
        let offset = self.header(index)?.sh_name;
        let name = || match self.names.clone()? {
            _ if offset == 0 => Ok(&[][..]),
            names => string_at(names, offset),
        };
        name().map_err(|error| error.at(format_args!("the name of section [{index}]")))
    }

    /// The name of the symbol that signs a group.
    pub fn signature(&self, group: &SectionHeader) -> Result<&'a [u8], ReadError> {
        let (symtab, symbol) = (group.sh_link, group.sh_info);
        let start = u64::from(symbol) * self.symbol_size;
        let name = self.table(symtab, self.symbol_size)?.read_bytes_at(start, 4);
        let name =
            name.map_err(|()| ReadError::malformed(format_args!("there is no symbol {symbol}")))?;
        let require = |index: u32, kinds: &[elf::SectionType], what: &str| {
            let is_right = kinds.contains(&self.header(index)?.sh_type);
            let wrong =
                || ReadError::malformed(format_args!("section [{index}] is no {what} table"));
            is_right.then_some(()).ok_or_else(wrong)
        };
        require(symtab, &[elf::SHT_SYMTAB, elf::SHT_DYNSYM], "symbol")?;
        let strtab = self.header(symtab)?.sh_link;
        require(strtab, &[elf::SHT_STRTAB], "string")?;
        // In either class, a symbol starts with the offset of its name.
        let order = if self.endian == Endianness::Big { ByteOrder::Big } else { ByteOrder::Little };
        string_at(self.strings(strtab)?, order.read(name) as u32)
    }

    pub fn group(&self, index: u32) -> Result<GroupTable<'a>, ReadError> {
        match self.table(index, 4)? {
            [] => Err(ReadError::malformed(GroupTable::NOT_WORDS)),
            words => Ok(GroupTable::new(words, self.endian)),
        }
    }
}

fn string_at(strings: &[u8], offset: u32) -> Result<&[u8], ReadError> {
    let rest = strings.get(offset as usize..).unwrap_or_default();
    let past = || ReadError::malformed(format_args!("offset {offset} is past the string table"));
    Ok(&rest[..memchr::memchr(0, rest).ok_or_else(past)?])
}
