//! Reads unwind tables: the contents of `.eh_frame`.
//!
//! A table is a list of records, each with its length in front. A *common entry* (CIE) holds what
//! many functions share. An *entry* (FDE) names one of those, and covers one range of code. This
//! table covers a function of 6 bytes:
//!
//! | Offset | Length | Second word | Rest |
//! |---|---|---|---|
//! | 0 | 20 | 0: a common entry | its version, the letters `zR`, the encoding of addresses, rules |
//! | 24 | 16 | 28: the distance back to offset 0 | the function's address, the size 6, rules |
//! | 44 | 0: a *terminator*, at which readers stop | | |

use std::ops::Range;

use super::ByteOrder;
use crate::util::hash::Map;

/// The size of a record's length and second word.
pub(crate) const HEADER_SIZE: usize = 8;

pub(crate) struct Record {
    /// Where it is in the table, with its length.
    pub range: Range<usize>,
    /// `None` if the record is too short to have one.
    second_word: Option<usize>,
}

impl Record {
    pub fn is_common(&self) -> bool {
        self.second_word == Some(0)
    }

    /// Where the common entry of an entry starts.
    pub fn common(&self) -> Option<usize> {
        (self.range.start + 4).checked_sub(self.second_word?)
    }

    /// Where all that follows the second word is.
    pub fn rest(&self) -> Range<usize> {
        self.range.end.min(self.range.start + HEADER_SIZE)..self.range.end
    }
}

/// The records of a table, up to the first that is cut off.
pub(crate) fn records(table: &[u8], order: ByteOrder) -> impl Iterator<Item = Record> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (length, rest) = table[end..].split_at_checked(4)?;
        let body = rest.get(..order.read(length) as usize)?;
        let start = end;
        end += 4 + body.len();
        let second_word = body.get(..4).map(|word| order.read(word) as usize);
        Some(Record { range: start..end, second_word })
    })
}

/// What one must know of a table to relocate it, or to append to it.
pub(crate) struct FrameLayout {
    /// Where the common entries are, in order.
    common: Vec<Range<usize>>,
    /// How many zeros follow the last entry.
    pub terminator: usize,
}

impl FrameLayout {
    pub fn of(table: &[u8], order: ByteOrder) -> Self {
        let first_of_zeros = table.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let terminator = records(table, order).find(|it| it.range.start >= first_of_zeros);
        Self {
            common: records(table, order).filter(Record::is_common).map(|it| it.range).collect(),
            terminator: terminator.map_or(0, |it| table.len() - it.range.start),
        }
    }

    /// Whether the pointer at `offset` leads to a personality function, and so does not describe
    /// that function. It is the only pointer that a common entry has.
    pub fn is_personality(&self, offset: usize) -> bool {
        let position = self.common.partition_point(|entry| entry.end <= offset);
        self.common.get(position).is_some_and(|entry| entry.contains(&offset))
    }
}

/// The code that an entry covers, as it is stored.
pub(crate) struct Entry {
    /// Where in the table `start` is.
    pub field: u64,
    pub start: u64,
    pub size: u64,
}

/// The entries of a table, as far as it can be read.
pub(crate) fn entries(table: &[u8], order: ByteOrder, pointer_size: usize) -> Vec<Entry> {
    let (mut all, mut widths) = (Vec::new(), Map::default());
    for record in records(table, order) {
        if record.second_word.is_none() {
            break;
        }
        let rest = &table[record.rest()];
        if record.is_common() {
            widths.insert(record.range.start, address_width(rest, pointer_size));
        } else if let Some(common) = record.common()
            && let Some(&Some(width)) = widths.get(&common)
            && let Some(size) = rest.get(width..2 * width)
        {
            let (start, size) = (order.read(&rest[..width]), order.read(size));
            all.push(Entry { field: record.rest().start as u64, start, size });
        }
    }
    all
}

/// How many bytes an address takes in the entries of a CIE. The CIE has a string of letters, and
/// then a field for some of them. That of `R` is the encoding of addresses.
fn address_width(cie: &[u8], pointer_size: usize) -> Option<usize> {
    let width_of = |encoding: u8| match encoding & 7 {
        0 => Some(pointer_size),
        2 => Some(2),
        3 => Some(4),
        4 => Some(8),
        _ => None,
    };
    let (&version, rest) = cie.split_first()?;
    let (letters, rest) = rest.split_at(memchr::memchr(0, rest)?);
    let Some(letters) = letters.strip_prefix(b"z") else { return Some(pointer_size) };
    // Pass over two alignments, the return address's register, and the length of the fields.
    let mut rest = &rest[1..];
    for is_byte in [false, false, version == 1, false] {
        rest = &rest[rest.iter().position(|byte| is_byte || byte & 0x80 == 0)? + 1..];
    }
    for letter in letters {
        rest = match letter {
            b'R' => return width_of(*rest.first()?),
            b'L' => rest.get(1..)?,
            b'P' => rest.get(1 + width_of(*rest.first()?)?..)?,
            _ => rest,
        };
    }
    Some(pointer_size)
}
