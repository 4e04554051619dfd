//! Finds what a file would lose if its sections were laid out anew, and spells its background.

use std::ops::Range;

use object::elf;

use super::RawFile;
use crate::format::fields::{Field, Record};
use crate::spec::build::exact::{IDENT_PADDING, usual_header};
use crate::spec::lift::bytes::ByteSpeller;
use crate::spec::model::{Piece, Pieces};

impl<'a> RawFile<'a> {
    /// Why every byte must stay where it is, if it must.
    pub fn oddity_of_layout(&self) -> Option<String> {
        if let Some(oddity) = self.oddity_of_headers() {
            return Some(oddity.to_owned());
        }
        for index in 1..self.section_count() {
            let align = usual_header("", self.kind(index), self.class, 0).sh_addralign;
            if self.contents(index).is_none() {
                return Some(format!("section [{index}] is not within the file"));
            } else if !self.field(index, Field::Offset).is_multiple_of(align) {
                return Some(format!("section [{index}] is a table at a misaligned offset"));
            }
        }
        let mut end = 0;
        for part in self.parts() {
            if part.start < end {
                return Some(format!("sections or headers overlap at offset {:#x}", part.start));
            } else if let Some(at) = self.bytes[end..part.start].iter().position(|&it| it != 0) {
                return Some(format!("the byte at offset {:#x} is in no section", end + at));
            }
            end = part.end;
        }
        None
    }

    fn oddity_of_headers(&self) -> Option<&'static str> {
        let table = self.header(Field::SectionsOffset);
        if self.header(Field::SegmentCount) != 0 {
            Some("it has program headers")
        } else if !table.is_multiple_of(self.class.word_size() as u64) {
            Some("its section headers are misaligned")
        } else if self.section_count() > 0 && self.has_odd_null_section() {
            Some("its first section is not null")
        } else {
            None
        }
    }

    /// Whether the first section points to a name, bytes or another section. Its size and link are
    /// rightly in use only where the file's header has no room for a number.
    fn has_odd_null_section(&self) -> bool {
        let names_escape = u64::from(elf::SHN_XINDEX.0);
        let is_set = |field| self.field(0, field) != 0;
        is_set(Field::Name)
            || is_set(Field::Offset)
            || (is_set(Field::Size) && self.header(Field::SectionCount) != 0)
            || (is_set(Field::Link) && self.header(Field::SectionNames) != names_escape)
    }

    /// Where the headers and the sections' contents are, in order. The last part is the empty one
    /// at the end of the file.
    fn parts(&self) -> Vec<Range<usize>> {
        let size_of = |record| self.class.size_of(record);
        let table = self.header(Field::SectionsOffset) as usize;
        let mut parts = vec![
            0..IDENT_PADDING.start,
            IDENT_PADDING.end..size_of(Record::FileHeader),
            table..table + self.section_count() * size_of(Record::SectionHeader),
        ];
        for index in (1..self.section_count()).filter(|&it| self.kind(it) != elf::SHT_NOBITS) {
            let start = self.field(index, Field::Offset) as usize;
            parts.extend(self.contents(index).map(|contents| start..start + contents.len()));
        }
        parts.retain(|part| !part.is_empty());
        parts.sort_unstable_by_key(|part| part.start);
        parts.push(self.bytes.len()..self.bytes.len());
        parts
    }

    /// The file, with zeros in place of what the rest of the spec gives.
    pub(super) fn background(&self, speller: &ByteSpeller) -> Pieces<'a> {
        // `done` bytes are in `pieces`, and those from there to `end` can be zeros.
        let (mut pieces, mut done, mut end) = (Vec::new(), 0, 0);
        let mut push = |blank: Range<usize>, kept: &'a [u8]| {
            if !blank.is_empty() {
                pieces.push(speller.zeros(blank.len()).unwrap_or(Piece::Bytes(&self.bytes[blank])));
            }
            pieces.extend((!kept.is_empty()).then_some(Piece::Bytes(kept)));
        };
        for part in self.parts() {
            let gap = self.bytes.get(end..part.start).unwrap_or_default();
            if gap.iter().any(|&byte| byte != 0) {
                push(done..end, gap);
                done = part.start;
            }
            end = end.max(part.end);
        }
        push(done..end, &[]);
        Pieces::Many(pieces.into())
    }
}
