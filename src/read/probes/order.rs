//! What the way a file was linked says about the order of its records.

use object::elf;

use super::code::Code;
use super::scan::{Fate, Record};
use crate::format::probe::Guid;
use crate::read::ReadError;
use crate::read::elf::File;

/// The order that a file's records are in, and where its symbols show the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// lld and GNU ld sort `SHF_LINK_ORDER` sections by the address of their code.
    Sorted,
    /// Link order, as are the local symbols. Addresses are not: cold code may come first.
    SymbolTable {
        /// mold makes every unexported symbol local, and lists it with its file's.
        lists_hidden_by_unit: bool,
    },
    /// Link order, to which addresses are the only guide. GNU ld's symbols are in no useful order.
    Unsorted,
}

impl Order {
    pub fn of(file: &File, probe_sections: &[u32]) -> Result<Self, ReadError> {
        if file.is_relocatable() {
            return Ok(Self::Unsorted);
        } else if file.section(probe_sections[0])?.header.sh_link != 0 {
            return Ok(Self::Sorted);
        }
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

    /// GNU ld puts cold and start-up code ahead of the rest, which begins with the C runtime's. That
    /// address, unless the records were sorted along: those of clang 16 and of `ld -r` are not.
    pub fn unsorted_cold_end(self, code: &Code, records: &[Record]) -> Option<u64> {
        let first = |name| code.candidates[code.named(Guid::of(name))].first().map(|it| it.address);
        let end = ["_start", "deregister_tm_clones"].into_iter().find_map(first)?;
        let is_ordinary = records.iter().filter_map(|record| match record.fate {
            Fate::Placed(symbol) => Some(code.candidates[symbol as usize].address >= end),
            _ => None,
        });
        (self == Self::Unsorted || (self == Self::Sorted && !is_ordinary.is_sorted()))
            .then_some(end)
    }
}

/// The stretches of code that no symbol covers.
pub(super) struct Gaps {
    /// Where each stretch ends, with the longest up to it and the longest from it on.
    stretches: Vec<(u64, u64, u64)>,
}

impl Gaps {
    pub fn new(file: &File, code: &Code) -> Result<Self, ReadError> {
        // A section's start covers everything since the code before it; its end covers nothing.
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
        covered.sort_unstable_by_key(|&(start, is_in_code, _)| (start, !is_in_code));

        let (mut stretches, mut end, mut longest) = (Vec::new(), 0, 0);
        for (start, is_in_code, size) in covered {
            if is_in_code && start > end {
                longest = (start - end).max(longest);
                stretches.push((start, longest, start - end));
            }
            end = start.saturating_add(size).max(end);
        }
        stretches.iter_mut().rev().fold(0, |longest, stretch| {
            stretch.2 = stretch.2.max(longest);
            stretch.2
        });
        Ok(Self { stretches })
    }

    /// The longest before a symbol's address, and the longest after.
    pub fn around(&self, address: u64) -> (u64, u64) {
        let (before, after) =
            self.stretches.split_at(self.stretches.partition_point(|it| it.0 <= address));
        (before.last().map_or(0, |it| it.1), after.first().map_or(0, |it| it.2))
    }
}
