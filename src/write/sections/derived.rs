//! The flags and names of the sections that the writer derives from what it was given: those of
//! probes, descriptors and relocations.
//!
//! The manager keeps no records for these. A file format asks for their attributes as it writes.

use std::io::Write;

use super::{SectionFlags, SectionManager, SectionRecord};
use crate::format::probe::CfgHash;
use crate::write::index::SymbolIndex;
use crate::write::options::{DescriptorKey, DescriptorPlacement, Options};
use crate::write::symbols::SymbolTable;

/// A delta in a probe section that the linker sets to `to - from + addend`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ProbeDistance {
    /// Where it is in the probe section.
    pub offset: u32,
    /// Two labels in the code.
    pub to: SymbolIndex,
    pub from: SymbolIndex,
    pub addend: i64,
}

impl SectionManager {
    /// Takes over `distances`, whose labels must be defined by now. Each belongs to the probes of
    /// the section that its labels are in.
    #[inline(never)]
    pub fn commit_probe_distances(
        &mut self,
        distances: &mut Vec<ProbeDistance>,
        symbols: &SymbolTable,
    ) {
        for distance in distances.drain(..) {
            let text = symbols[distance.to].section.expect("the label was committed");
            self.sections[text.get()].has_probe_distances = true;
            self.probe_distances.push((text, distance));
        }
    }

    /// The flags of a section of code or data, with those that its group and its items add.
    #[inline]
    pub fn flags(&self, section: &SectionRecord) -> SectionFlags {
        self.header(section).flags
            | section.group_flag()
            | flag_if(section.retained, SectionFlags::RETAIN)
    }
}

impl SectionRecord {
    /// The flags of this section's probes, which are linked to it and share its group.
    #[inline]
    pub fn probe_flags(&self) -> SectionFlags {
        SectionFlags::LINK_ORDER | self.group_flag()
    }

    /// The flags of this section's relocations, and of those of its probes. LLVM gives grouped ones
    /// only `SHF_GROUP`, and leaves out `SHF_INFO_LINK`.
    #[inline]
    pub fn relocation_flags(&self) -> SectionFlags {
        if self.group.is_some() { SectionFlags::GROUP } else { SectionFlags::INFO_LINK }
    }

    #[inline]
    fn group_flag(&self) -> SectionFlags {
        flag_if(self.group.is_some(), SectionFlags::GROUP)
    }
}

#[inline]
pub(crate) fn descriptor_flags(placement: DescriptorPlacement, options: &Options) -> SectionFlags {
    flag_if(placement == DescriptorPlacement::OwnGroup, SectionFlags::GROUP)
        | flag_if(options.retain_descriptors, SectionFlags::RETAIN)
}

/// What follows the function's name in the signature of its descriptor's group: either nothing, or
/// a dot and the CFG hash in hex. It is formatted without allocating.
pub(crate) struct DescriptorSuffix {
    bytes: [u8; Self::LONGEST],
    length: usize,
}

impl DescriptorSuffix {
    /// A dot and 16 hex digits.
    const LONGEST: usize = 17;

    #[inline]
    pub fn new(key: DescriptorKey, hash: CfgHash) -> Self {
        match key == DescriptorKey::NameAndHash {
            true => Self::of(hash),
            false => Self { bytes: [0; Self::LONGEST], length: 0 },
        }
    }

    #[inline(never)]
    fn of(hash: CfgHash) -> Self {
        let mut bytes = [0; Self::LONGEST];
        let mut room = &mut bytes[..];
        write!(room, ".{:x}", hash.0).expect("the longest suffix fits");
        Self { length: Self::LONGEST - room.len(), bytes }
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

#[inline]
fn flag_if(condition: bool, flag: SectionFlags) -> SectionFlags {
    if condition { flag } else { SectionFlags(0) }
}
