//! Finds the starts of calls and of jump tables, which Cranelift does not report, in machine code.
//!
//! A profiler looks for a call's probe on the call's first byte, but Cranelift reports only where
//! the call ends. It emits just a few forms of call, so their lengths can be told from the bytes. A
//! call of any other form is not recognised, and gets no probe.

use std::ops::Range;

use super::prelude::*;
use crate::format::target::Architecture;

/// The call instructions of one compiled function.
pub(super) struct Calls<'a> {
    architecture: Architecture,
    code: &'a [u8],
    /// The offset just past each call, which is its return address, in ascending order.
    ends: Vec<u32>,
}

impl<'a> Calls<'a> {
    pub fn new(code: &'a CompiledCode, architecture: Architecture) -> Self {
        let ends = code.buffer.call_sites().map(|site| site.ret_addr).collect();
        Self { architecture, code: code.code_buffer(), ends }
    }

    /// The offset of the last call instruction in `stretch`, which is the code of one CLIF call.
    /// Any earlier call there is to `memcpy`, to copy an argument.
    pub fn start_of_last(&self, stretch: Range<u32>, is_tail: bool) -> Option<u32> {
        let bytes_until = |end: u32| self.code.get(stretch.start as usize..end as usize);
        if is_tail && self.architecture == Architecture::Riscv64 {
            return Some(stretch.start + riscv_register_jump(bytes_until(stretch.end)?)?);
        }
        let end = *self.ends[..self.ends.partition_point(|&end| end <= stretch.end)].last()?;
        Some(end - length_of_call(self.architecture, bytes_until(end)?)?)
    }
}

/// The length of the call or tail call that `bytes` end with. The displacement of a direct call is
/// still zero, since the linker fills it in.
fn length_of_call(architecture: Architecture, bytes: &[u8]) -> Option<u32> {
    use Architecture::{Aarch64, Riscv64, S390x, X86_64};
    Some(match (architecture, bytes) {
        // `call` or `jmp` with a 32-bit displacement.
        (X86_64, [.., 0xe8 | 0xe9, 0, 0, 0, 0]) => 5,
        // `call` or `jmp` through a register, with the REX prefix 0x41 for r8 to r15. The 0x41
        // cannot be the last byte of the instruction before: the code that sets up a call holds
        // only moves between registers, aligned stack slots and relocated addresses.
        (X86_64, [.., 0x41, 0xff, 0xd0..=0xd7 | 0xe0..=0xe7]) => 3,
        (X86_64, [.., 0xff, 0xd0..=0xd7 | 0xe0..=0xe7]) => 2,
        (Aarch64, [.., _, _, _, _]) => 4,
        // `jalr`, whose last two bytes hold only part of a register number and an offset of zero;
        // or the compressed `c.jalr`.
        (Riscv64, [.., 0x67 | 0xe7, _, 0..16, 0]) => 4,
        (Riscv64, [.., 0x02 | 0x82, 0x90..=0x9f]) => 2,
        // `brasl` or `brcl`; `basr` or `bcr`.
        (S390x, [.., 0xc0, _, 0, 0, 0, 0]) => 6,
        (S390x, [.., 0x0d | 0x07, _]) => 2,
        _ => return None,
    })
}

/// The offset of the `jr` or `c.jr` in `bytes`. We have to search, because Cranelift does not
/// report where a RISC-V tail call ends. A constant in the code could look like such a jump, so
/// this returns `None` unless there is exactly one match.
fn riscv_register_jump(bytes: &[u8]) -> Option<u32> {
    let is_jump = |&offset: &usize| match bytes[offset..] {
        [0x67, 0 | 0x80, 0..16, 0, ..] => true,
        [low @ (0x02 | 0x82), high @ 0x80..=0x8f, ..] => (low, high) != (0x02, 0x80),
        _ => false,
    };
    let mut jumps = (0..bytes.len()).step_by(2).filter(is_jump);
    jumps.next().filter(|_| jumps.next().is_none()).map(|offset| offset as u32)
}

/// The offset of the first jump table in `bytes`. It is recognised by a RIP-relative `lea` that
/// points a few bytes ahead, to just after a `jmp` through a register.
pub(super) fn x86_jump_table(bytes: &[u8]) -> Option<u32> {
    bytes.windows(7).enumerate().find_map(|(offset, lea)| {
        let [0x48 | 0x4c, 0x8d, operands, distance @ 2..16, 0, 0, 0] = *lea else { return None };
        let (is_rip_relative, table) =
            (operands & 0xc7 == 0x05, offset + 7 + usize::from(distance));
        let follows_jump = matches!(bytes.get(..table)?, [.., 0xff, 0xe0..=0xe7]);
        (is_rip_relative && follows_jump).then_some(table as u32)
    })
}
