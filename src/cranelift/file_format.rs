//! [`FileFormat`]: ELF, Mach-O or COFF.

use std::fmt;

use super::prelude::*;

/// The kind of object file that a target uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileFormat {
    /// Linux and most other systems. Only this has probes and counters.
    Elf,
    /// Apple's systems.
    MachO,
    /// Windows and UEFI.
    Coff,
}

impl FileFormat {
    pub(super) fn of(isa: &dyn TargetIsa) -> Self {
        match &*isa.triple().binary_format.to_string() {
            "macho" => Self::MachO,
            "coff" => Self::Coff,
            _ => Self::Elf,
        }
    }
}

impl fmt::Display for FileFormat {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Elf => "ELF",
            Self::MachO => "Mach-O",
            Self::Coff => "COFF",
        })
    }
}
