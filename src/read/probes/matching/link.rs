//! Works out which linker made a file, and what that says of the order of its records.
//!
//! A file does not state how it was linked, so this goes by the probe section's `sh_link` and by
//! the notes and comments that tools leave. `trust` then tests whether the file really has that
//! order.
//!
//! *Link order* is the order in which the inputs were given to the linker.

use crate::read::ReadError;
use crate::read::elf::File;
use crate::read::probes::code::Candidate;
use crate::read::probes::producers::Producers;
use crate::read::probes::sections::ProbeSection;

#[derive(Clone, Copy)]
pub(super) struct Link {
    pub linker: Linker,
    pub sorting: Sorting,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Linker {
    /// It moves cold code ahead, and lists the inputs' symbols in the order of their first
    /// sections.
    Gnu,
    /// It moves cold code ahead, and never moves records.
    Gold,
    /// It moves code only on request, and can shuffle the records that it does not sort.
    Lld,
    /// It can shuffle or reverse code and records. It makes every unexported symbol local.
    Mold,
}

/// Which records are in the order of their code. lld and GNU ld sort `SHF_LINK_ORDER` sections so,
/// and drop them with their code. Other records are in link order, and may outlive their code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sorting {
    All,
    /// Some may be. Those from clang 16, or from `-r` of gold or mold, come before them.
    Some,
    None,
}

impl Link {
    pub fn of(file: &File, sections: &[ProbeSection]) -> Result<Self, ReadError> {
        let producers = Producers::of(file)?;
        let has_link = sections.iter().any(|section| section.link != 0);
        // The marks of gold and mold may come from an input that they made with `-r`.
        let (by_gold, by_mold) = (producers.is_gold, producers.has_line("mold "));
        let linker = match has_link {
            _ if producers.has_line("Linker: ") => Linker::Lld,
            false if by_mold => Linker::Mold,
            false if by_gold => Linker::Gold,
            _ => Linker::Gnu,
        };
        let sorting = match has_link {
            true if by_gold || by_mold || producers.has_clang(16..=16) => Sorting::Some,
            true => Sorting::All,
            // GNU ld takes the link from its first input, but sorts the later ones all the same.
            false if linker == Linker::Gnu => Sorting::Some,
            false => Sorting::None,
        };
        Ok(Self { linker, sorting })
    }

    /// Whether the linker has `--shuffle-sections`.
    pub fn can_shuffle(self) -> bool {
        matches!(self.linker, Linker::Lld | Linker::Mold)
    }

    /// Whether the symbol table has this symbol among those of its input. GNU ld and gold list the
    /// hidden symbols that they made local after those of all inputs.
    pub fn lists_with_its_input(self, symbol: &Candidate) -> bool {
        symbol.is_local && (!symbol.is_hidden || matches!(self.linker, Linker::Lld | Linker::Mold))
    }

    /// The number of the input that a symbol came from, if the file shows it.
    pub fn input(self, symbol: &Candidate) -> Option<u32> {
        symbol.input.filter(|_| self.lists_with_its_input(symbol)).map(Into::into)
    }
}
