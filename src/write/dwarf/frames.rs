//! Finds its way through the entries of an unwind table that is already written.

use std::ops::Range;

use crate::format::ByteOrder;

/// What the entries' lengths tell of an `.eh_frame` section.
#[derive(Default)]
pub(crate) struct FrameLayout {
    /// Where the common entries (CIEs) are, in order.
    common: Vec<Range<usize>>,
    /// How many zeros follow the last entry. Readers take them for the end of the table.
    pub terminator: usize,
}

impl FrameLayout {
    /// Each entry starts with its length, and in a common one a zero follows.
    pub fn of(bytes: &[u8], order: ByteOrder) -> Self {
        let (mut layout, mut start) = (Self::default(), 0);
        while let Some((&length, rest)) = bytes.get(start..).and_then(<[u8]>::split_first_chunk) {
            let length = match order {
                ByteOrder::Big => u32::from_be_bytes(length),
                ByteOrder::Little => u32::from_le_bytes(length),
            };
            if length == 0 && rest.iter().all(|&byte| byte == 0) {
                layout.terminator = bytes.len() - start;
                break;
            }
            let end = start.saturating_add(4).saturating_add(length as usize);
            if rest.starts_with(&[0; 4]) {
                layout.common.push(start..end);
            }
            start = end;
        }
        layout
    }

    /// Whether the pointer at `offset` leads to a personality function, and so does not describe
    /// that function. It is the only pointer that a common entry has.
    pub fn is_personality(&self, offset: usize) -> bool {
        let position = self.common.partition_point(|entry| entry.end <= offset);
        self.common.get(position).is_some_and(|entry| entry.contains(&offset))
    }
}
