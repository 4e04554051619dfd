//! Reads the groups of a file in which any field may be damaged.
//!
//! [`File`](super::File) refuses a file whose symbol table is unsound, which suits the commands that
//! rely on it. A listing should instead show all that can still be read. So this reader looks each
//! field up by itself, and takes a field for unreadable exactly where llvm-readelf does.

use std::cell::Cell;

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::FileHeader;
use object::{Endianness, ReadRef};

use super::{GroupTable, SectionHeader, is_elf, malformed, not_elf};
use crate::read::ReadError;

pub(crate) struct DamagedFile<'a> {
    data: &'a [u8],
    endian: Endianness,
    symbol_size: u64,
    headers: Headers<'a>,
    /// The strings that sections take their names from.
    names: Result<&'a [u8], ReadError>,
    /// The symbol table that was last found sound. All groups normally use the same one.
    symbols: Cell<Option<Symbols<'a>>>,
}

#[derive(Clone, Copy)]
struct Symbols<'a> {
    index: u32,
    entries: &'a [u8],
    names: &'a [u8],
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
        let (names, symbols) = (Ok(&[][..]), Cell::new(None));
        let mut file = Self { data, endian, symbol_size, headers, names, symbols };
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

    pub fn indices_of_type(&self, kind: elf::SectionType) -> impl Iterator<Item = u32> {
        (0..self.section_count())
            .filter(move |&at| self.header(at).is_ok_and(|it| it.sh_type == kind))
    }

    /// Once this is inlined, only the fields that the caller uses are converted.
    #[inline(always)]
    fn header(&self, index: u32) -> Result<SectionHeader, ReadError> {
        let missing = || ReadError::malformed(format_args!("there is no section [{index}]"));
        let (at, endian) = (index as usize, self.endian);
        match self.headers {
            Headers::Elf32(all) => all.get(at).map(|raw| SectionHeader::from_raw(endian, raw)),
            Headers::Elf64(all) => all.get(at).map(|raw| SectionHeader::from_raw(endian, raw)),
        }
        .ok_or_else(missing)
    }

    /// The contents of a section whose entries should have `entry_size` bytes.
    #[inline(always)]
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

    #[inline(always)]
    pub fn section_name(&self, index: u32) -> Result<&'a [u8], ReadError> {
        let offset = self.header(index)?.sh_name;
        match &self.names {
            Err(error) => Err(error.clone()),
            Ok(_) if offset == 0 => Ok(&[][..]),
            Ok(names) => string_at(names, offset),
        }
        .map_err(|error| error.at(format_args!("the name of section [{index}]")))
    }

    /// The name of the symbol that signs the group at `index`.
    #[inline]
    pub fn signature(&self, index: u32) -> Result<&'a [u8], ReadError> {
        let SectionHeader { sh_link: symtab, sh_info: symbol, .. } = self.header(index)?;
        let known = self.symbols.get().filter(|symbols| symbols.index == symtab);
        let entries = match known {
            Some(symbols) => symbols.entries,
            None => self.table(symtab, self.symbol_size)?,
        };
        // In either class, a symbol starts with the offset of its name.
        let name = entries.read_at::<object::U32<_>>(u64::from(symbol) * self.symbol_size);
        let name =
            name.map_err(|()| ReadError::malformed(format_args!("there is no symbol {symbol}")))?;
        let names = match known {
            Some(symbols) => symbols.names,
            None => self.symbol_names(symtab)?,
        };
        self.symbols.set(Some(Symbols { index: symtab, entries, names }));
        string_at(names, name.get(self.endian))
    }

    #[cold]
    fn symbol_names(&self, symtab: u32) -> Result<&'a [u8], ReadError> {
        let require = |index: u32, kinds: &[elf::SectionType], what: &str| {
            let is_right = kinds.contains(&self.header(index)?.sh_type);
            let wrong =
                || ReadError::malformed(format_args!("section [{index}] is no {what} table"));
            is_right.then_some(()).ok_or_else(wrong)
        };
        require(symtab, &[elf::SHT_SYMTAB, elf::SHT_DYNSYM], "symbol")?;
        let strtab = self.header(symtab)?.sh_link;
        require(strtab, &[elf::SHT_STRTAB], "string")?;
        self.strings(strtab)
    }

    #[inline]
    pub fn group(&self, index: u32) -> Result<GroupTable<'a>, ReadError> {
        match self.table(index, 4)? {
            [] => Err(ReadError::malformed(GroupTable::NOT_WORDS)),
            words => Ok(GroupTable::new(words, self.endian)),
        }
    }
}

#[inline(always)]
fn string_at(strings: &[u8], offset: u32) -> Result<&[u8], ReadError> {
    let rest = strings.get(offset as usize..).unwrap_or_default();
    let past = || ReadError::malformed(format_args!("offset {offset} is past the string table"));
    Ok(&rest[..memchr::memchr(0, rest).ok_or_else(past)?])
}
