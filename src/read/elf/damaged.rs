//! Reads the groups of a file in which any field may be damaged.
//!
//! [`File`](super::File) refuses a file whose symbol table is unsound, which suits the commands that
//! rely on it. A listing should instead show all that can still be read. So this goes through
//! [`RawFile`], and takes a field for unreadable exactly where llvm-readelf does.

use std::cell::Cell;

use object::{Endianness, elf};

use super::{GroupTable, RawFile, raw};
use crate::format::ByteOrder;
use crate::format::fields::{Field, Record};
use crate::read::ReadError;

pub(crate) struct DamagedFile<'a> {
    file: RawFile<'a>,
    /// The strings that sections take their names from.
    names: Result<&'a [u8], ReadError>,
    /// The symbol table that was last found sound. All groups normally use the same one.
    symbols: Cell<Option<Symbols<'a>>>,
}

#[derive(Clone, Copy)]
struct Symbols<'a> {
    index: u64,
    entries: &'a [u8],
    names: &'a [u8],
}

impl<'a> DamagedFile<'a> {
    /// Fails only if the section headers themselves cannot be found.
    pub fn parse(data: &'a [u8]) -> Result<Self, ReadError> {
        let file = RawFile::parse(data)?;
        let size = file.class.size_of(Record::SectionHeader) as u64;
        let has_odd_size =
            file.section_count() > 0 && file.header(Field::SectionHeaderSize) != size;
        if has_odd_size || file.header(Field::IdentVersion) != 1 {
            return Err(raw::refusal(data));
        }
        let mut this = Self { file, names: Ok(&[]), symbols: Cell::new(None) };
        if let Some(index) = this.file.stated_section_names() {
            this.names = this.strings(index);
        }
        Ok(this)
    }

    pub fn section_count(&self) -> u32 {
        self.file.section_count() as u32
    }

    pub fn indices_of_type(&self, kind: elf::SectionType) -> impl Iterator<Item = u32> {
        (0..self.section_count()).filter(move |&index| self.file.kind(index as usize) == kind)
    }

    /// A field of the header of a section that may not exist.
    #[inline]
    fn field(&self, index: u64, field: Field) -> Result<u64, ReadError> {
        match index < self.file.section_count() as u64 {
            true => Ok(self.file.field(index as usize, field)),
            false => Err(ReadError::malformed(format_args!("there is no section [{index}]"))),
        }
    }

    /// The contents of a section whose entries should have `entry_size` bytes.
    #[inline]
    fn table(&self, index: u64, entry_size: u64) -> Result<&'a [u8], ReadError> {
        let (size, stated) =
            (self.field(index, Field::Size)?, self.field(index, Field::EntrySize)?);
        let fault = match self.file.stored(index as usize) {
            _ if entry_size > 1 && stated != entry_size => {
                format!("an sh_entsize of {stated}, not {entry_size}")
            }
            _ if !size.is_multiple_of(entry_size) => {
                format!("{size} bytes, but entries of {entry_size}")
            }
            Some(bytes) => return Ok(bytes),
            None if size == 0 => return Ok(&[]),
            None => "contents past the end of the file".to_owned(),
        };
        Err(ReadError::malformed(format_args!("section [{index}] has {fault}")))
    }

    fn strings(&self, index: u64) -> Result<&'a [u8], ReadError> {
        let unended = || ReadError::malformed(format_args!("section [{index}] ends in no NUL"));
        Some(self.table(index, 1)?).filter(|bytes| bytes.last() == Some(&0)).ok_or_else(unended)
    }

    #[inline]
    pub fn section_name(&self, index: u32) -> Result<&'a [u8], ReadError> {
        let offset = self.field(index.into(), Field::Name)?;
        match &self.names {
            Err(error) => Err(error.clone()),
            Ok(_) if offset == 0 => Ok(&[][..]),
            Ok(names) => string_at(names, offset),
        }
        .map_err(|error| error.at(format_args!("the name of section [{index}]")))
    }

    /// The name of the symbol that signs the group at `index`.
    pub fn signature(&self, index: u32) -> Result<&'a [u8], ReadError> {
        let symtab = self.field(index.into(), Field::Link)?;
        let symbol = self.field(index.into(), Field::Info)?;
        let size = self.file.class.size_of(Record::Symbol);
        let known = self.symbols.get().filter(|symbols| symbols.index == symtab);
        let entries = known.map_or_else(|| self.table(symtab, size as u64), |it| Ok(it.entries))?;
        let missing = || ReadError::malformed(format_args!("there is no symbol {symbol}"));
        let record = entries.chunks(size).nth(symbol as usize).ok_or_else(missing)?;
        let names = known.map_or_else(|| self.symbol_names(symtab), |it| Ok(it.names))?;
        self.symbols.set(Some(Symbols { index: symtab, entries, names }));
        string_at(names, self.file.class.get(Field::SymbolName, record))
    }

    fn symbol_names(&self, symtab: u64) -> Result<&'a [u8], ReadError> {
        let require = |index: u64, kinds: &[elf::SectionType], what: &str| {
            let kind = elf::SectionType(self.field(index, Field::Type)? as u32);
            let wrong =
                || ReadError::malformed(format_args!("section [{index}] is no {what} table"));
            kinds.contains(&kind).then_some(()).ok_or_else(wrong)
        };
        require(symtab, &[elf::SHT_SYMTAB, elf::SHT_DYNSYM], "symbol")?;
        let strtab = self.field(symtab, Field::Link)?;
        require(strtab, &[elf::SHT_STRTAB], "string")?;
        self.strings(strtab)
    }

    pub fn group(&self, index: u32) -> Result<GroupTable<'a>, ReadError> {
        let is_big = self.file.class.byte_order == ByteOrder::Big;
        let endian = if is_big { Endianness::Big } else { Endianness::Little };
        match self.table(index.into(), 4)? {
            [] => Err(ReadError::malformed(GroupTable::NOT_WORDS)),
            words => Ok(GroupTable::new(words, endian)),
        }
    }
}

#[inline]
fn string_at(strings: &[u8], offset: u64) -> Result<&[u8], ReadError> {
    let rest = strings.get(offset as usize..).unwrap_or_default();
    let past = || ReadError::malformed(format_args!("offset {offset} is past the string table"));
    Ok(&rest[..memchr::memchr(0, rest).ok_or_else(past)?])
}
