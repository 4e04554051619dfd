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

/// Removes from a RISC-V unwind table each rule that finds the caller's frame pointer where it
/// cannot be.
///
/// A function may save the frame pointer, set it, and then save it again with all other registers.
/// Cranelift describes that second copy as the caller's, and an unwinder then finds the same frame
/// again for ever.
pub(crate) fn drop_second_frame_pointer_rules(mut table: &mut [u8]) {
    use gimli::{DW_CFA_advance_loc, DW_CFA_nop, DW_CFA_offset};
    const FRAME_POINTER: u8 = 8;
    const SAVES_FRAME_POINTER: u8 = DW_CFA_offset.0 | FRAME_POINTER;
    const SAVES_RETURN_ADDRESS: u8 = DW_CFA_offset.0 | 1;
    while let Some(&length) = table.first_chunk()
        && let Some((entry, rest)) =
            table.split_at_mut_checked((u32::from_le_bytes(length) as usize).saturating_add(4))
    {
        table = rest;
        // The size of an entry's heading depends on its common entry. It is simpler to look for the
        // two rules that start a frame, which no length, address or size resembles.
        let rules = entry.get_mut(8..).unwrap_or_default();
        let starts_frame =
            |it: &[u8]| matches!(it, [SAVES_FRAME_POINTER, _, SAVES_RETURN_ADDRESS, ..0x80]);
        let Some(start) = rules.windows(4).position(starts_frame) else { continue };
        let (mut at, mut is_set) = (start + 4, false);
        while let Some(&[opcode, ref operands @ ..]) = rules.get(at..) {
            let size = match gimli::DwCfa(if opcode < 0x40 { opcode } else { opcode & 0xc0 }) {
                kind if kind == DW_CFA_advance_loc => 1,
                gimli::DW_CFA_advance_loc1 => 2,
                gimli::DW_CFA_advance_loc2 => 3,
                gimli::DW_CFA_def_cfa_register if operands.first() == Some(&FRAME_POINTER) => {
                    is_set = true;
                    2
                }
                kind if kind == DW_CFA_offset => {
                    2 + operands.iter().take_while(|&&byte| byte >= 0x80).count()
                }
                // Any other rule ends the prologue.
                _ => break,
            };
            if let Some(rule) = rules.get_mut(at..at + size)
                && is_set
                && opcode == SAVES_FRAME_POINTER
            {
                rule.fill(DW_CFA_nop.0);
            }
            at += size;
        }
    }
}
