//! Writes `.eh_frame` for the functions that have `unwind = true`.
//!
//! The table is one common entry (a CIE), which says where the return address is when a function is
//! entered, and then an entry for each function (an FDE), which gives the range of its code. The
//! pieces of a spec never move the stack pointer, so no function needs rules of its own.

use super::Builder;
use crate::format::probe::encode::unsigned;
use crate::format::target::{Architecture, RelocationType, Target};
use crate::spec::fault::Fault;
use crate::write::{Function, Reference, Relocation, Section, SectionRef, SectionType, SymbolId};

pub(super) struct Unwound {
    size: u32,
    extent: Extent,
}

/// How an entry finds its code. It must not be through the function's symbol, which may come to
/// mean another object's copy.
enum Extent {
    Offset(SectionRef, u64),
    /// Labels at both ends, which move if the linker shortens the code.
    Labels([SymbolId; 2], [RelocationType; 2]),
}

impl Unwound {
    /// Records the function's offset in its section.
    pub fn at(mut self, offset: u64) -> Self {
        if let Extent::Offset(_, start) = &mut self.extent {
            *start = offset;
        }
        self
    }
}

impl Builder<'_, '_> {
    /// Gives `function`, which has `size` bytes of code, any labels that its entry needs.
    pub(super) fn prepare_unwinding(
        &mut self,
        symbol: SymbolId,
        size: u64,
        function: &mut Function,
    ) -> Result<Unwound, Fault> {
        let target = self.object.target();
        let pair = match target.architecture() {
            Architecture::Riscv32 | Architecture::Riscv64 => ["R_RISCV_ADD32", "R_RISCV_SUB32"],
            Architecture::LoongArch64 => ["R_LARCH_ADD32", "R_LARCH_SUB32"],
            _ => ["", ""],
        };
        let mut label = |name, offset| {
            let label = self.object.distinct_symbol(name).map_err(|it| Fault::at("unwind", it))?;
            function.label(offset, label);
            Ok::<_, Fault>(label)
        };
        let extent = match pair.map(|name| target.relocation(name)) {
            [Some(add), Some(subtract)] => {
                Extent::Labels([label(".Lstart", 0)?, label(".Lend", size)?], [add, subtract])
            }
            _ => Extent::Offset(SectionRef::of(symbol), 0),
        };
        Ok(Unwound { size: size as u32, extent })
    }

    pub(super) fn add_unwind_entries(&mut self) -> Result<(), Fault> {
        if self.unwound.is_empty() {
            return Ok(());
        }
        let target = self.object.target();
        let mut section = Section::new(".eh_frame");
        if target.architecture() == Architecture::X86_64 {
            section.kind(SectionType::X86_64_UNWIND);
        }
        let contents = section.align(target.pointer_size() as u64).contents_mut();
        push_entry(target, &[0], &common_rules(target), &mut contents.bytes);
        for Unwound { size, extent } in self.unwound.drain(..) {
            // After its length come the distance back to the common entry, the address of the code,
            // the size of the code, and the length of its augmentation data, which is empty.
            let entry = contents.bytes.len() as u32;
            let mut relocate = |field: u32, kind, to: Reference, addend| {
                contents.relocations.push(Relocation::new(entry + field, kind, to, addend));
            };
            let size = match extent {
                Extent::Offset(code, offset) => {
                    relocate(8, target.relative32_relocation(), code.into(), offset as i64);
                    size
                }
                Extent::Labels([start, end], [add, subtract]) => {
                    relocate(8, target.relative32_relocation(), start.into(), 0);
                    relocate(12, add, end.into(), 0);
                    relocate(12, subtract, start.into(), 0);
                    0
                }
            };
            push_entry(target, &[entry + 4, 0, size], &[0], &mut contents.bytes);
        }
        self.object.add_section(&section).map(drop).map_err(Fault::new)
    }
}

/// The common entry, after its length and its identifying 0.
fn common_rules(target: Target) -> Vec<u8> {
    const VERSION: u8 = 1;
    const PC_RELATIVE_32: u8 = 0x1b;
    const DEFINE_FRAME_ADDRESS: u8 = 0x0c;
    const SAVED_AT_OFFSET: u8 = 0x80;
    let frame = target.entry_frame();
    // Code is measured in bytes, and the stack in words, downwards, as a one-byte SLEB128.
    let (code_unit, stack_unit) = (1, 0x80 - target.pointer_size() as u8);
    let mut bytes = vec![VERSION, b'z', b'R', 0, code_unit, stack_unit, frame.return_register];
    bytes.extend([1, PC_RELATIVE_32, DEFINE_FRAME_ADDRESS, frame.stack_register]);
    unsigned(&mut bytes, frame.frame_offset.into());
    if frame.is_return_pushed {
        bytes.extend([SAVED_AT_OFFSET | frame.return_register, 1]);
    }
    bytes
}

/// Appends an entry's length, `words`, and `rest`, padded to the size of a pointer.
fn push_entry(target: Target, words: &[u32], rest: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    let size = (4 + 4 * words.len() + rest.len()).next_multiple_of(target.pointer_size());
    out.resize(start + size, 0);
    let (head, tail) = out[start..].split_at_mut(4 + 4 * words.len());
    for (field, word) in head.chunks_mut(4).zip([size as u32 - 4].iter().chain(words)) {
        target.byte_order().write((*word).into(), field);
    }
    tail[..rest.len()].copy_from_slice(rest);
}
