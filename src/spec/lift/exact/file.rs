//! Reads as much of an ELF file as can be read, however damaged the rest is.

use std::borrow::Cow;

use object::elf;

use crate::format::ByteOrder;
use crate::format::fields::{Class, Field, Record};
use crate::read::ReadError;
use crate::read::elf::Budget;

/// The file's header and section headers, which must be there. Nothing else need be.
pub(crate) struct RawFile<'a> {
    pub class: Class,
    pub bytes: &'a [u8],
    headers: &'a [u8],
}

/// A name from a string table, with stand-ins for any bytes that are not UTF-8.
pub(super) struct Name<'a> {
    pub text: Cow<'a, str>,
    /// Whether `text` is the whole name, and the table is a sound one.
    pub is_faithful: bool,
}

impl<'a> RawFile<'a> {
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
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
        Some(Self { class, bytes, headers })
    }

    /// A field of the file's header.
    pub fn header(&self, field: Field) -> u64 {
        self.class.get(field, self.bytes)
    }

    pub fn section_count(&self) -> usize {
        self.headers.len() / self.class.size_of(Record::SectionHeader)
    }

    /// `index`, if a section other than the null one has it.
    pub fn existing(&self, index: u64) -> Option<usize> {
        (1..self.section_count() as u64).contains(&index).then_some(index as usize)
    }

    /// A field of the header of a section that exists.
    pub fn field(&self, section: usize, field: Field) -> u64 {
        self.class.get(field, &self.headers[section * self.class.size_of(Record::SectionHeader)..])
    }

    pub fn kind(&self, section: usize) -> elf::SectionType {
        elf::SectionType(self.field(section, Field::Type) as u32)
    }

    /// `None` if the contents are not within the file.
    pub fn contents(&self, section: usize) -> Option<&'a [u8]> {
        match (self.kind(section), self.field(section, Field::Size)) {
            (elf::SHT_NOBITS, _) => Some(&[]),
            (_, size) => part(self.bytes, self.field(section, Field::Offset), size),
        }
    }

    /// The section that holds the names of sections.
    pub fn section_names(&self) -> Option<usize> {
        match self.header(Field::SectionNames) {
            _ if self.section_count() == 0 => None,
            index if index == u64::from(elf::SHN_XINDEX.0) => {
                self.existing(self.field(0, Field::Link))
            }
            index => self.existing(index).filter(|_| index < elf::SHN_LORESERVE.into()),
        }
    }

    pub(super) fn name(
        &self,
        table: Option<usize>,
        offset: u64,
        budget: &mut Budget,
    ) -> Result<Name<'a>, ReadError> {
        let all = table.and_then(|table| self.contents(table)).unwrap_or_default();
        let rest = usize::try_from(offset).ok().and_then(|at| all.get(at..)).unwrap_or_default();
        let end = memchr::memchr(0, rest);
        budget.spend(end.unwrap_or(rest.len()))?;
        let text = String::from_utf8_lossy(&rest[..end.unwrap_or(rest.len())]);
        let is_sound = table.is_some_and(|table| self.kind(table) == elf::SHT_STRTAB)
            && (all.first(), all.last()) == (Some(&0), Some(&0));
        Ok(Name {
            is_faithful: is_sound && end.is_some() && matches!(text, Cow::Borrowed(_)),
            text,
        })
    }
}

fn part(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(offset.try_into().ok()?..)?.get(..size.try_into().ok()?)
}
