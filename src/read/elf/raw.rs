//! Reads as much of an ELF file as can be read, however damaged the rest is.
//!
//! Each field is looked up by itself in the table of `format::fields`, which is also what exact specs
//! and overrides are written with.

use object::elf;

use super::File;
use crate::format::ByteOrder;
use crate::format::fields::{Class, Field, Record};
use crate::read::ReadError;

/// The file's header and section headers, which must be there. Nothing else need be.
pub(crate) struct RawFile<'a> {
    pub class: Class,
    pub bytes: &'a [u8],
    headers: &'a [u8],
    section_count: usize,
}

impl<'a> RawFile<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, ReadError> {
        Self::new(bytes).ok_or_else(|| refusal(bytes))
    }

    fn new(bytes: &'a [u8]) -> Option<Self> {
        let (is_64, byte_order) = match *bytes.strip_prefix(&elf::ELFMAG)?.first_chunk()? {
            [class @ (1 | 2), 1] => (class == 2, ByteOrder::Little),
            [class @ (1 | 2), 2] => (class == 2, ByteOrder::Big),
            _ => return None,
        };
        let class = Class { is_64, byte_order };
        bytes.get(..class.size_of(Record::FileHeader))?;
        let size = class.size_of(Record::SectionHeader) as u64;
        let headers = match class.get(Field::SectionsOffset, bytes) {
            0 => &[],
            offset => {
                let count = match class.get(Field::SectionCount, bytes) {
                    0 => class.get(Field::Size, part(bytes, offset, size)?).max(1),
                    count => count,
                };
                part(bytes, offset, count.checked_mul(size)?)?
            }
        };
        Some(Self { class, bytes, headers, section_count: headers.len() / size as usize })
    }

    /// A field of the file's header.
    pub fn header(&self, field: Field) -> u64 {
        self.class.get(field, self.bytes)
    }

    #[inline]
    pub fn section_count(&self) -> usize {
        self.section_count
    }

    /// `index`, if a section other than the null one has it.
    pub fn existing(&self, index: u64) -> Option<usize> {
        (1..self.section_count() as u64).contains(&index).then_some(index as usize)
    }

    /// A field of the header of a section that exists.
    #[inline]
    pub fn field(&self, section: usize, field: Field) -> u64 {
        self.class.get(field, &self.headers[section * self.class.size_of(Record::SectionHeader)..])
    }

    #[inline]
    pub fn kind(&self, section: usize) -> elf::SectionType {
        elf::SectionType(self.field(section, Field::Type) as u32)
    }

    /// `None` if the contents are not within the file.
    pub fn contents(&self, section: usize) -> Option<&'a [u8]> {
        if self.kind(section) == elf::SHT_NOBITS { Some(&[]) } else { self.stored(section) }
    }

    /// The bytes that a section's header points to, whatever its type.
    #[inline]
    pub fn stored(&self, section: usize) -> Option<&'a [u8]> {
        part(self.bytes, self.field(section, Field::Offset), self.field(section, Field::Size))
    }

    /// The index that the file gives for the names of sections, if it gives one.
    pub fn stated_section_names(&self) -> Option<u64> {
        match self.header(Field::SectionNames) {
            index if index == u64::from(elf::SHN_XINDEX.0) => {
                (self.section_count() > 0).then(|| self.field(0, Field::Link))
            }
            index => (1..elf::SHN_LORESERVE.into()).contains(&index).then_some(index),
        }
    }

    /// The section that holds the names of sections.
    pub fn section_names(&self) -> Option<usize> {
        self.existing(self.stated_section_names()?)
    }
}

/// Why the headers of a file cannot be read, in the words that the other commands use.
pub(super) fn refusal(bytes: &[u8]) -> ReadError {
    let cut_off = || ReadError::malformed("its headers are malformed or cut off");
    File::parse(bytes).err().unwrap_or_else(cut_off)
}

#[inline]
fn part(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(offset.try_into().ok()?..)?.get(..size.try_into().ok()?)
}
