//! Works out what order a linker usually leaves the records in. `trust` then tests whether this
//! file really has it.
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
//!   or by which functions call each `helper`.
//!
//! A file does not state which of these happened, so [`Order::of`] infers it from the probe
//! section's link and from the notes and comments that tools leave.

use crate::read::ReadError;
use crate::read::elf::File;
use crate::read::probes::code::Candidate;
use crate::read::probes::producers::Producers;
use crate::read::probes::wire::Wire;

/// The order of a file's records, and how to list its symbols to match.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// The records are in the order of their code's addresses. lld and GNU ld sort `SHF_LINK_ORDER`
    /// sections like this.
    Sorted,
    /// Some records are sorted, and those that lack `SHF_LINK_ORDER`, as clang 16's do, come before
    /// or after them in link order.
    PartlySorted,
    /// The records are in link order, and so are the local symbols in the symbol table. Addresses
    /// may not be, since cold code may come first.
    SymbolTable(Linker),
    /// The records are in link order, and the symbols in no useful one. This is the case in
    /// relocatable objects, and with GNU ld.
    Unsorted,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Linker {
    /// It moves cold code ahead, never moves records, and lists the hidden symbols that it made
    /// local after those of all units.
    Gold,
    /// They move code only on request, and some requests move the records too. They list a symbol
    /// that they made local among those of its own unit, and mold makes every unexported one local.
    MoldOrLld,
}

impl Order {
    pub fn of(file: &File, wire: &Wire) -> Result<Self, ReadError> {
        if file.is_relocatable() {
            return Ok(Self::Unsorted);
        }
        let (producers, mut is_sorted) = (Producers::of(file)?, false);
        for (index, _) in wire.sections() {
            is_sorted |= file.section(index)?.header.sh_link != 0;
        }
        Ok(match is_sorted {
            true if producers.has_clang(16..=16) => Self::PartlySorted,
            true => Self::Sorted,
            false if producers.is_gold => Self::SymbolTable(Linker::Gold),
            false if producers.is_mold_or_lld() => Self::SymbolTable(Linker::MoldOrLld),
            // GNU ld takes the link from its first input, but sorts the later ones all the same.
            false if producers.has_clang(17..=u32::MAX) => Self::PartlySorted,
            false => Self::Unsorted,
        })
    }

    /// Whether the symbol table has this symbol among those of its unit, and the units in order.
    pub fn lists_in_link_order(self, symbol: &Candidate) -> bool {
        match self {
            Self::SymbolTable(Linker::Gold) => symbol.is_local && !symbol.is_hidden,
            Self::SymbolTable(Linker::MoldOrLld) => symbol.is_local,
            _ => false,
        }
    }

    /// The number in link order of the unit that a symbol came from, if the file shows it.
    pub fn unit(self, symbol: &Candidate) -> Option<u32> {
        symbol.unit.filter(|_| self.lists_in_link_order(symbol)).map(Into::into)
    }
}
