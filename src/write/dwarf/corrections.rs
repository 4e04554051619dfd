//! Mends what Cranelift and gimli get wrong in an unwind table.
//!
//! gimli gives no way to read or change the rules of an entry, so this works on the written bytes.
//! No correction changes a length. Both targets here are little-endian.

use gimli::{DW_CFA_advance_loc, DW_CFA_nop, DW_CFA_offset};
use object::elf::{EM_AARCH64, EM_RISCV};

use crate::format::target::Target;
use crate::format::{ByteOrder, frames};

pub(super) fn correct_rules(target: Target, table: &mut [u8]) {
    let correct = match target.machine() {
        _ if target.byte_order() == ByteOrder::Big => return,
        EM_RISCV => drop_second_frame_pointer_rule,
        EM_AARCH64 => negate_return_address_state,
        _ => return,
    };
    for record in Vec::from_iter(frames::records(table, ByteOrder::Little)) {
        correct(&mut table[record.rest()]);
    }
}

/// Cranelift says that the return address is signed by giving a pseudo-register the value 1. Most
/// unwinders know only the rule that assemblers write, which toggles that register.
fn negate_return_address_state(rules: &mut [u8]) {
    const STATE: u8 = 34;
    let sets_state = |it: &[u8]| it[..3] == [gimli::DW_CFA_val_expression.0, STATE, 1];
    let found = rules.windows(4).enumerate().filter(|(_, it)| sets_state(it)).map(|(at, _)| at);
    // With a second such rule, the entry is not Cranelift's.
    if let [at] = found.collect::<Vec<_>>()[..]
        && let Some(rule) = rules[at..].first_chunk_mut()
        && [gimli::DW_OP_lit0.0, gimli::DW_OP_lit1.0].contains(&rule[3])
    {
        let is_signed = rule[3] == gimli::DW_OP_lit1.0;
        let first = if is_signed { gimli::DW_CFA_AARCH64_negate_ra_state } else { DW_CFA_nop };
        *rule = [first.0, DW_CFA_nop.0, DW_CFA_nop.0, DW_CFA_nop.0];
    }
}

/// Removes a RISC-V rule that finds the caller's frame pointer where it cannot be.
///
/// A function may save the frame pointer, set it, and then save it again with all other registers.
/// Cranelift describes that second copy as the caller's, and an unwinder then finds the same frame
/// again for ever.
fn drop_second_frame_pointer_rule(rules: &mut [u8]) {
    const FRAME_POINTER: u8 = 8;
    const SAVES_FRAME_POINTER: u8 = DW_CFA_offset.0 | FRAME_POINTER;
    const SAVES_RETURN_ADDRESS: u8 = DW_CFA_offset.0 | 1;
    // The size of an entry's heading depends on its common entry. It is simpler to look for the two
    // rules that start a frame, which no length, address or size resembles.
    let starts_frame =
        |it: &[u8]| matches!(it, [SAVES_FRAME_POINTER, _, SAVES_RETURN_ADDRESS, ..0x80]);
    let Some(start) = rules.windows(4).position(starts_frame) else { return };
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
