//! The older encoding of addresses, which LLVM up to 15 and BOLT write.
//!
//! One probe gives an absolute address, and each later one a delta from the probe before it, even
//! across trees. Such a run of trees is an *absolute* record, and needs no symbol:
//!
//! ```text
//! tree   probes          addresses
//! foo    0x1000, +4      0x1000, 0x1004
//! bar    +12, +4         0x1010, 0x1014
//! ```
//!
//! The trouble is that `bar` looks just the same if it comes from a newer object in the same link,
//! and means offsets 12 and 16 from its own symbol. [`Hints`] tell the two apart.

use std::ops::Range;

use super::code::Code;
use super::producers::Producers;
use super::sections::ProbeSection;
use crate::format::probe::Guid;
use crate::format::probe::decode::Address;
use crate::format::probe::walk::{Anchor, Step, Walker};
use crate::read::ReadError;
use crate::read::elf::File;
use crate::util::hash::Set;

/// Keeps track of the current address while reading the probes of one section.
pub(super) struct AbsoluteCursor<'a> {
    section: &'a ProbeSection<'a>,
    pointer_size: usize,
    /// The section and address of the latest probe. The section is 0 in a linked file.
    place: (u32, u64),
}

impl<'a> AbsoluteCursor<'a> {
    pub fn new(file: &File, section: &'a ProbeSection) -> Self {
        Self { section, pointer_size: file.pointer_size(), place: (0, 0) }
    }

    /// Moves to the probe that was read from `bytes` of the section, and returns its place.
    pub fn advance(&mut self, address: Address, bytes: Range<usize>) -> (u32, u64) {
        self.place = match address {
            Address::Delta(delta) => (self.place.0, self.place.1.wrapping_add_signed(delta)),
            Address::Absolute(value) => {
                // We know where the probe's bytes are but not where its address field is among
                // them, so try each offset.
                let mut fields = bytes.start as u64..=(bytes.end - self.pointer_size) as u64;
                let (section, base) = fields
                    .find_map(|field| self.section.relocated.get(&field).copied())
                    .unwrap_or_default();
                (section, base.wrapping_add(value))
            }
        };
        self.place
    }
}

/// What a file with absolute records shows of where they end.
pub(super) struct Hints {
    /// The roots that have a probe inside a function of their own name, when their trees are read
    /// as absolute. An old tree's root always has one, if it has a symbol.
    pub lands_in_own_code: Set<Guid>,
    /// Whether the file is known to have both encodings.
    pub is_mixed: bool,
}

impl Hints {
    /// The sections must have been walked without an error before.
    pub fn gather(
        file: &File,
        sections: &[ProbeSection],
        code: &Code,
        has_relative_records: bool,
    ) -> Result<Self, ReadError> {
        let mut lands_in_own_code = Set::default();
        for section in sections {
            let mut walker = Walker::new(&section.bytes, file.probe_encoding());
            let (mut cursor, mut has_begun) = (AbsoluteCursor::new(file, section), false);
            while let Ok(Some(step)) = walker.next() {
                let root = walker.tree().root;
                has_begun |= walker.tree().anchor == Anchor::Absolute;
                if has_begun && let Step::Probe { probe, bytes, .. } = step {
                    let function = code.containing(cursor.advance(probe.address, bytes), root);
                    if function.is_some_and(|at| code.candidates[at].guid == root) {
                        lands_in_own_code.insert(root);
                    }
                }
            }
        }
        let producers = Producers::of(file)?;
        let is_mixed = has_relative_records
            || (producers.has_clang(0..=15) && producers.has_clang(16..=u32::MAX));
        Ok(Self { lands_in_own_code, is_mixed })
    }
}
