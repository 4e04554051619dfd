//! Works out what order a linker left the records in, so that `matching` can list the symbols in
//! the same order.
//!
//! Suppose that `a.o` and `b.o` each have a local function `helper`, and are linked in that order.
//! The program has two records and two symbols of that name. Which goes with which depends on the
//! linker:
//!
//! - If it sorted the probe sections by the address of their code, the first record belongs to the
//!   symbol with the lower address.
//! - If it only joined them, the first record is from `a.o`. That need not be the lower address,
//!   since the linker may have moved `b.o`'s function to the front as cold code. But gold, mold and
//!   lld also list local symbols in link order, so the symbol table gives the answer.
//! - GNU ld does not list them so. If it did not sort the records either, we have to go by address,
//!   and give up where cold code may have been moved.
//!
//! A file does not state which of these happened, so [`Order::of`] infers it from the probe
//! section's link and from the notes and comments that linkers leave.

use object::elf;

use super::code::Code;
use super::scan::{Fate, Record};
use crate::format::probe::Guid;
use crate::read::ReadError;
use crate::read::elf::File;

/// The order of a file's records, and how to list its symbols to match.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// The records are in the order of their code's addresses. lld and GNU ld sort `SHF_LINK_ORDER`
    /// sections like this.
    Sorted,
    /// The records are in link order, and so are the local symbols in the symbol table. Addresses
    /// may not be, since cold code may come first.
    SymbolTable {
        /// Whether a hidden symbol that the linker made local is listed among the symbols of its
        /// own unit. mold does that, and makes every unexported symbol local. gold does not.
        lists_hidden_by_unit: bool,
    },
    /// The records are in link order, and addresses are the only guide to it. This is the case in
    /// relocatable objects, and with GNU ld, whose symbols are in no useful order.
    Unsorted,
}

impl Order {
    pub fn of(file: &File, probe_sections: &[u32]) -> Result<Self, ReadError> {
        if file.is_relocatable() {
            return Ok(Self::Unsorted);
        } else if file.section(probe_sections[0])?.header.sh_link != 0 {
            return Ok(Self::Sorted);
        }
        // mold and lld put their names in `.comment`, and gold adds a note section.
        let names_linker =
            |line: &[u8]| line.starts_with(b"mold ") || line.starts_with(b"Linker: ");
        let mut comment = None;
        for section in file.sections() {
            let section = section?;
            match section.name {
                b".note.gnu.gold-version" => {
                    return Ok(Self::SymbolTable { lists_hidden_by_unit: false });
                }
                b".comment" => comment = Some(file.data(&section)?),
                _ => {}
            }
        }
        let is_named = comment.unwrap_or_default().split(|&byte| byte == 0).any(names_linker);
        Ok(if is_named { Self::SymbolTable { lists_hidden_by_unit: true } } else { Self::Unsorted })
    }

    /// The address below which code is out of order with its records, if there is one.
    ///
    /// GNU ld puts cold and start-up code ahead of the ordinary code, which begins with the C
    /// runtime's functions. That matters only if the records were not moved along with the code.
    /// Those from clang 16 and from `ld -r` are not, even in a file whose other records are sorted.
    pub fn unsorted_cold_end(self, code: &Code, records: &[Record]) -> Option<u64> {
        let first = |name| code.candidates[code.named(Guid::of(name))].first().map(|it| it.address);
        let end = ["_start", "deregister_tm_clones"].into_iter().find_map(first)?;
        // If the records were moved too, the placed ones show it: all cold ones come first.
        let is_ordinary = records.iter().filter_map(|record| match record.fate {
            Fate::Placed(symbol) => Some(code.candidates[symbol as usize].address >= end),
            _ => None,
        });
        (self == Self::Unsorted || (self == Self::Sorted && !is_ordinary.is_sorted()))
            .then_some(end)
    }
}

/// The stretches of code that no symbol covers. A losing copy of a weak function lies in one.
pub(super) struct Gaps {
    /// In address order.
    gaps: Vec<Gap>,
}

struct Gap {
    /// The address just past it.
    end: u64,
    /// The size of the longest among this gap and those before it.
    longest_before: u64,
    /// The size of the longest among this gap and those after it.
    longest_after: u64,
}

impl Gaps {
    pub fn new(file: &File, code: &Code) -> Result<Self, ReadError> {
        // List the symbols and the edges of code sections, as (address, whether a gap can end here,
        // size). The start of a section ends no gap, since what lies before it is not its code.
        let mut covered: Vec<_> =
            code.candidates.iter().map(|it| (it.address, true, u64::from(it.size))).collect();
        for section in file.sections() {
            let section = section?;
            if section.has(elf::SHF_EXECINSTR) {
                let start = section.header.sh_addr;
                covered.extend([
                    (start, false, 0),
                    (start.saturating_add(section.header.sh_size), true, 0),
                ]);
            }
        }
        covered.sort_unstable_by_key(|&(start, can_end_gap, _)| (start, !can_end_gap));

        let (mut gaps, mut end, mut longest) = (Vec::new(), 0, 0);
        for (start, can_end_gap, size) in covered {
            if can_end_gap && start > end {
                longest = (start - end).max(longest);
                gaps.push(Gap { end: start, longest_before: longest, longest_after: start - end });
            }
            end = start.saturating_add(size).max(end);
        }
        gaps.iter_mut().rev().fold(0, |longest, gap| {
            gap.longest_after = gap.longest_after.max(longest);
            gap.longest_after
        });
        Ok(Self { gaps })
    }

    /// The sizes of the longest gap before a symbol's address, and of the longest after it.
    pub fn around(&self, address: u64) -> (u64, u64) {
        let (before, after) =
            self.gaps.split_at(self.gaps.partition_point(|gap| gap.end <= address));
        (
            before.last().map_or(0, |gap| gap.longest_before),
            after.first().map_or(0, |gap| gap.longest_after),
        )
    }
}
