//! Reads the instructions that call probes mark. They show which code a record can describe, and
//! which function calls which.
//!
//! A call probe is on the first byte of its instruction, so no disassembler is needed. Only x86 and
//! AArch64 are read. On other machines, any bytes may be a call.

use std::ops::Range;

use object::elf;

use crate::read::ReadError;
use crate::read::elf::File;
use crate::read::probes::code::Candidate;

/// The code of a linked file. It is empty for an object, whose links and groups say enough.
pub(super) struct Text<'a> {
    pub machine: elf::Machine,
    /// Sorted by address.
    pub sections: Vec<CodeSection<'a>>,
}

pub(super) struct CodeSection<'a> {
    pub addresses: Range<u64>,
    /// Empty in a debug file, which keeps only the section's header.
    pub bytes: &'a [u8],
    /// Whether it holds stubs of the linker or the C runtime, and never a compiled function.
    pub holds_stubs: bool,
}

impl<'a> Text<'a> {
    pub fn of(file: &File<'a>) -> Result<Self, ReadError> {
        let mut sections = Vec::new();
        for index in (1..file.section_count()).take_while(|_| !file.is_relocatable()) {
            if file.section_flags(index).0 & elf::SHF_EXECINSTR.0 != 0 {
                let section = file.section(index)?;
                let start = section.header.sh_addr;
                sections.push(CodeSection {
                    addresses: start..start.saturating_add(section.header.sh_size),
                    bytes: file.data(&section).unwrap_or_default(),
                    holds_stubs: section.name.starts_with(b".plt")
                        || matches!(section.name, b".iplt" | b".glink" | b".init" | b".fini"),
                });
            }
        }
        sections.sort_by_key(|section| (section.addresses.start, section.addresses.end));
        Ok(Self { machine: file.header.e_machine, sections })
    }

    /// The bytes from `address` to the end of its section. There are none if the file lacks them.
    pub fn at(&self, address: u64) -> &'a [u8] {
        let after = self.sections.partition_point(|section| section.addresses.start <= address);
        let rest = self.sections[..after].last().and_then(|section| {
            section.bytes.get(usize::try_from(address - section.addresses.start).ok()?..)
        });
        rest.unwrap_or_default()
    }

    /// The addresses of the largest section, which holds the ordinary code.
    pub fn main_section(&self) -> Range<u64> {
        let ranges = self.sections.iter().filter(|it| !it.holds_stubs).map(|it| &it.addresses);
        ranges.max_by_key(|range| range.end - range.start).cloned().unwrap_or_default()
    }

    /// Whether the symbol's code may have a call, or a jump that stands for one, at each offset.
    pub fn has_calls(&self, symbol: &Candidate, offsets: &[u32]) -> bool {
        offsets.iter().all(|&offset| {
            match (self.machine, self.at(symbol.address.wrapping_add(offset.into()))) {
                (_, []) => true,
                (elf::EM_X86_64 | elf::EM_386, bytes) => is_x86_branch(bytes),
                // Bits 26 to 28 select the class of branches, which has `nop` too.
                (elf::EM_AARCH64, &[_, _, _, top, ..]) => top >> 2 & 7 == 5,
                _ => true,
            }
        })
    }

    /// The addresses that this code may refer to, and whether by a call or jump. On x86, every byte
    /// is tried as the start of an instruction. A false one hardly ever gives the very address of a
    /// function, unless it is a short jump, so those count only at the end.
    pub fn targets(&self, code: Range<u64>) -> impl Iterator<Item = (u64, bool)> {
        let bytes = self.at(code.start);
        let bytes = bytes.get(..(code.end - code.start) as usize).unwrap_or(bytes);
        let (step, bytes) = match self.machine {
            elf::EM_X86_64 | elf::EM_386 => (1, bytes),
            elf::EM_AARCH64 => (4, bytes),
            _ => (1, &[][..]),
        };
        (0..bytes.len()).step_by(step).filter_map(move |at| {
            let address = code.start + at as u64;
            let target = match bytes[at..] {
                _ if step == 4 => self.target_of_call(address),
                [0xe8 | 0xe9, ..] | [0xeb, _] => self.target_of_call(address),
                // A conditional jump, or a `lea` relative to the instruction pointer.
                [0x0f, 0x80..=0x8f, a, b, c, d, ..]
                | [0x8d, 0x05 | 0x0d | 0x15 | 0x1d | 0x25 | 0x2d | 0x35 | 0x3d, a, b, c, d, ..] => {
                    let distance = 6 + i64::from(i32::from_le_bytes([a, b, c, d]));
                    Some(address.wrapping_add_signed(distance))
                }
                _ => None,
            };
            Some((target?, step == 4 || bytes[at] != 0x8d))
        })
    }

    /// Where the direct call or jump at `address` goes, if there is one.
    pub fn target_of_call(&self, address: u64) -> Option<u64> {
        let distance = match (self.machine, self.at(address)) {
            (elf::EM_X86_64 | elf::EM_386, &[0xe8 | 0xe9, a, b, c, d, ..]) => {
                5 + i64::from(i32::from_le_bytes([a, b, c, d]))
            }
            (elf::EM_X86_64 | elf::EM_386, &[0xeb, short, ..]) => 2 + i64::from(short as i8),
            // `b` and `bl` count words, in their low 26 bits.
            (elf::EM_AARCH64, &[a, b, c, d, ..]) if d & 0x7c == 0x14 => {
                i64::from(i32::from_le_bytes([a, b, c, d]) << 6 >> 4)
            }
            _ => return None,
        };
        Some(address.wrapping_add_signed(distance))
    }
}

fn is_x86_branch(bytes: &[u8]) -> bool {
    // Segment, size, REX and repeat prefixes, and the `nop` that a linker may put before a call.
    let is_prefix = |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0x90 | 0xf2 | 0xf3);
    match bytes[bytes.iter().take(8).take_while(is_prefix).count()..] {
        [0xe8 | 0xe9 | 0xeb | 0x70..=0x7f, ..] | [0x0f, 0x80..=0x8f, ..] => true,
        [0xff, operand, ..] | [0xd5, _, 0xff, operand, ..] => (2..=5).contains(&(operand >> 3 & 7)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::is_x86_branch;

    #[test]
    fn x86_calls_and_tail_calls_are_told_from_other_instructions() {
        let branches: [&[u8]; 6] =
            [b"\xe8", b"\x67\xe8", b"\x0f\x85", b"\xff\x15", b"\x41\xff\xd3", b"\x3e\xff\xe0"];
        let others: [&[u8]; 5] = [b"\xc3", b"\x48\xff\x05", b"\xff\x30", b"\x0f\x1f", b"\x90"];
        assert!(branches.into_iter().all(is_x86_branch));
        assert!(!others.into_iter().any(is_x86_branch));
    }
}
