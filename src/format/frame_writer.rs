//! Writes unwind tables, whose layout [`frames`](super::frames) shows.
//!
//! Each common entry gives the rules that hold when a function is entered. It also names the
//! personality function, so there is one for each of those. Every pointer is a distance of 32 bits.

use std::hash::Hash;

use super::probe::encode::unsigned;
use super::target::Target;
use crate::util::hash::Map;

/// A table under construction. `P` is whatever tells its caller one personality function from another.
pub(crate) struct FrameWriter<P> {
    target: Target,
    pub bytes: Vec<u8>,
    /// Where each common entry starts, by its personality and whether its entries have a table.
    common: Map<(Option<P>, bool), u32>,
}

/// Where the fields are that an entry has left blank.
pub(crate) struct Blanks {
    /// The pointer to the word that holds the personality's address, if the entry needed a new
    /// common entry that has one.
    pub personality: Option<u32>,
    pub code: u32,
    pub size: u32,
    pub table: Option<u32>,
}

const PC_RELATIVE: u8 = 0x1b;
const INDIRECT: u8 = 0x80;

impl<P: Copy + Eq + Hash> FrameWriter<P> {
    pub fn new(target: Target) -> Self {
        Self { target, bytes: Vec::new(), common: Map::default() }
    }

    /// Appends a function's entry, after a common entry if none fits it yet.
    pub fn entry(
        &mut self,
        size: u32,
        personality: Option<P>,
        has_table: bool,
        rules: &[u8],
    ) -> Blanks {
        let end = self.bytes.len() as u32;
        let common = *self.common.entry((personality, has_table)).or_insert(end);
        let personality =
            (common == end).then(|| self.push_common(personality.is_some(), has_table)).flatten();

        // After the size of the code come the length of the optional fields, and those.
        let start = self.bytes.len() as u32;
        let optional: &[u8] = if has_table { &[4, 0, 0, 0, 0] } else { &[0] };
        self.push_record(&[start + 4 - common, 0, size], &[optional, rules].concat());
        Blanks {
            personality,
            code: start + 8,
            size: start + 12,
            table: has_table.then_some(start + 17),
        }
    }

    /// Returns where its pointer to the personality is.
    fn push_common(&mut self, has_personality: bool, has_table: bool) -> Option<u32> {
        const VERSION: u8 = 1;
        const DEFINE_FRAME_ADDRESS: u8 = 0x0c;
        const SAVED_AT_OFFSET: u8 = 0x80;
        let optional: [(bool, u8, &[u8]); 3] = [
            (has_personality, b'P', &[INDIRECT | PC_RELATIVE, 0, 0, 0, 0]),
            (has_table, b'L', &[PC_RELATIVE]),
            (true, b'R', &[PC_RELATIVE]),
        ];
        let optional = || optional.iter().filter(|it| it.0);
        let fields = Vec::from_iter(optional().flat_map(|it| it.2).copied());

        let frame = self.target.entry_frame();
        // Code is measured in bytes, and the stack in words, downwards, as a one-byte SLEB128.
        let (code_unit, stack_unit) = (1, 0x80 - self.target.pointer_size() as u8);
        let mut rest = vec![VERSION, b'z'];
        rest.extend(optional().map(|it| it.1));
        rest.extend([0, code_unit, stack_unit, frame.return_register, fields.len() as u8]);
        let personality = self.bytes.len() + super::frames::HEADER_SIZE + rest.len() + 1;
        rest.extend(fields);
        rest.extend([DEFINE_FRAME_ADDRESS, frame.stack_register]);
        unsigned(&mut rest, frame.frame_offset.into());
        if frame.is_return_pushed {
            rest.extend([SAVED_AT_OFFSET | frame.return_register, 1]);
        }
        self.push_record(&[0], &rest);
        has_personality.then_some(personality as u32)
    }

    /// Appends a record's length, `words`, and `rest`, padded to the size of a pointer.
    fn push_record(&mut self, words: &[u32], rest: &[u8]) {
        let (start, head_size) = (self.bytes.len(), 4 + 4 * words.len());
        let size = (head_size + rest.len()).next_multiple_of(self.target.pointer_size());
        self.bytes.resize(start + size, 0);
        let (head, tail) = self.bytes[start..].split_at_mut(head_size);
        for (field, word) in head.chunks_mut(4).zip([size as u32 - 4].iter().chain(words)) {
            self.target.byte_order().write((*word).into(), field);
        }
        tail[..rest.len()].copy_from_slice(rest);
    }
}
