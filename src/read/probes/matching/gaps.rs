//! Finds the code that no symbol covers. A losing copy of a weak function lies in such a *gap*, and
//! so does a function whose symbol was removed.
//!
//! Symbols at 0x10 and 0x40, of 16 bytes each, leave a gap at 0x20..0x40, unless that is all
//! padding.

use std::ops::Range;

use object::elf;

use super::text::Text;
use crate::read::probes::code::Code;

/// In address order. The padding between functions is not among them.
pub(super) struct Gaps(Vec<Gap>);

pub(super) struct Gap {
    pub addresses: Range<u64>,
    /// Whether it starts at a symbol that has no size, and so may be just that symbol's code.
    pub follows_unsized: bool,
    /// The size of the longest among this gap and those before it.
    longest_before: u64,
    /// The size of the longest among this gap and those after it.
    longest_after: u64,
}

impl Gap {
    pub fn size(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }
}

impl Gaps {
    pub fn new(text: &Text, code: &Code) -> Self {
        let symbols = code.candidates.iter().map(|it| (it.address, it.size));
        Self::between(text, symbols.chain(c_runtime(text, code)).collect())
    }

    /// Finds the gaps that symbols with these addresses and sizes leave.
    pub fn between(text: &Text, mut symbols: Vec<(u64, u32)>) -> Self {
        symbols.sort_unstable();
        let (mut gaps, mut longest, mut covered) = (Vec::new(), 0, 0);
        let mut symbols = symbols.into_iter().peekable();
        for section in text.sections.iter().filter(|section| !section.holds_stubs) {
            let Range { start, end } = section.addresses;
            // What lies before a section is not its code.
            covered = start.max(covered);
            let mut follows_unsized = false;
            loop {
                let symbol = symbols.next_if(|symbol| symbol.0 < end);
                let (address, size) = symbol.unwrap_or((end, 0));
                if address > covered && !is_padding(text, covered..address) {
                    let (addresses, size) =
                        (covered..address, address - covered - filler(text, covered..address));
                    longest = size.max(longest);
                    let (longest_before, longest_after) = (longest, size);
                    gaps.push(Gap { addresses, follows_unsized, longest_before, longest_after });
                }
                follows_unsized = size == 0 && address >= covered;
                covered = address.saturating_add(size.into()).max(covered);
                if symbol.is_none() {
                    break;
                }
            }
        }
        gaps.iter_mut().rev().fold(0, |longest, gap| {
            gap.longest_after = gap.longest_after.max(longest);
            gap.longest_after
        });
        Self(gaps)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Gap> + Clone {
        self.0.iter()
    }

    /// The sizes of the longest gap before a symbol's address, and of the longest after it.
    pub fn around(&self, address: u64) -> (u64, u64) {
        let (before, after) =
            self.0.split_at(self.0.partition_point(|gap| gap.addresses.end <= address));
        (
            before.last().map_or(0, |gap| gap.longest_before),
            after.first().map_or(0, |gap| gap.longest_after),
        )
    }
}

/// The address and size of the code that GCC's C runtime adds to a program. Its symbols have no
/// sizes, so it would seem to be a gap, and would hide a true one in the input that follows.
fn c_runtime(text: &Text, code: &Code) -> Option<(u64, u32)> {
    let (first, last) = (code.address_of("deregister_tm_clones")?, code.address_of("frame_dummy")?);
    // The last function is a single jump.
    let size = match text.at(last) {
        [0xf3, 0x0f, 0x1e, 0xfa, 0xe9, ..] => 9,
        [0xe9, ..] => 5,
        [_, _, _, 0x17, ..] if text.machine == elf::EM_AARCH64 => 4,
        _ => 0,
    };
    Some((first, u32::from(u16::try_from(last.checked_sub(first)?).ok()?) + size))
}

/// How many bytes at the start of a gap only align its code. No x86 function starts with these.
fn filler(text: &Text, gap: Range<u64>) -> u64 {
    let is_x86 = matches!(text.machine, elf::EM_X86_64 | elf::EM_386);
    let bytes = gap.clone().zip(text.at(gap.start));
    bytes.take_while(|(_, byte)| is_x86 && matches!(byte, 0 | 0xcc)).count() as u64
}

/// Whether these addresses hold only the bytes of zeros, traps and no-operations. Every function
/// has a return or a jump, which needs some other byte.
fn is_padding(text: &Text, addresses: Range<u64>) -> bool {
    let fill: &[u8] = match text.machine {
        elf::EM_X86_64 | elf::EM_386 => {
            b"\0\xcc\x90\x66\x2e\x0f\x1f\x40\x44\x80\x84\x8d\x74\x76\x26\xb4\xb6"
        }
        elf::EM_AARCH64 => b"\0\xd4\x1f\x20\x03\xd5",
        elf::EM_ARM => b"\0\xd4\xbf\xf0\x20\xe3",
        elf::EM_RISCV => b"\0\x01\x13",
        elf::EM_S390 => b"\0\x07\x01",
        elf::EM_PPC64 => b"\0\x60\x42\x7f\xe0\x08",
        elf::EM_LOONGARCH => b"\0\x03\x40\x2a",
        _ => b"\0",
    };
    let size = usize::try_from(addresses.end - addresses.start).unwrap_or(usize::MAX);
    let Some(bytes) = text.at(addresses.start).get(..size) else { return false };
    // gold starts a long stretch of x86 padding with a jump over it.
    let is_skipped = text.target_of_call(addresses.start) == Some(addresses.end);
    let rest = match bytes {
        [0xe9, _, _, _, _, rest @ ..] | [0xeb, _, rest @ ..] if is_skipped && size >= 16 => rest,
        _ => bytes,
    };
    rest.iter().all(|byte| fill.contains(byte))
}

#[cfg(test)]
mod tests {
    use super::super::text::CodeSection;
    use super::*;

    #[test]
    fn neither_padding_nor_the_space_before_a_section_is_a_gap() {
        // A function, padding, a second function, and two bytes of code without a symbol.
        let bytes = b"\xc3\xcc\xcc\xcc\xc3\x90\xc3";
        let section = CodeSection { addresses: 0x1000..0x1007, bytes, holds_stubs: false };
        let text = Text { machine: elf::EM_X86_64, sections: vec![section] };
        assert_eq!(Gaps::between(&text, vec![(0x1000, 1), (0x1004, 1)]).around(0x1004), (0, 2));
    }
}
