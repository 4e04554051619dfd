//! The contents of all sections, in three flat arenas.

use crate::format::target::RelocationType;
use crate::util::limits;
use crate::write::error::Cause;
use crate::write::index::{SectionIndex, SymbolIndex};

/// Items append to the arenas in the order they are added, and then seal what they appended as a
/// piece of some section. Nothing is allocated per item.
#[derive(Debug, Default)]
pub(crate) struct Store {
    pub bytes: Vec<u8>,
    pub relocations: Vec<StoredRelocation>,
    wide_relocations: Vec<(RelocationType, i64)>,
    /// Already in the wire format.
    pub probes: Vec<u8>,
    pieces: Vec<(SectionIndex, Mark)>,
    /// How much of `bytes` is padding and zeros.
    filled: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct StoredRelocation {
    /// From the start of the section.
    pub offset: u32,
    pub referent: Referent,
    /// The addend above the type above a clear bit, where they fit, as nearly all do. Otherwise a
    /// position among the store's wide relocations, above a set bit.
    detail: i32,
}

impl StoredRelocation {
    const TYPE_BITS: u32 = 10;
}

/// Nothing, a symbol, or the section symbol of the section that defines a symbol.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Referent(u32);

impl Referent {
    pub const NONE: Self = Self(0);

    #[inline]
    pub fn new(symbol: SymbolIndex, its_section: bool) -> Self {
        Self((symbol.get() as u32 + 1) << 1 | u32::from(its_section))
    }

    /// The symbol, and whether its section is meant.
    #[inline]
    pub fn get(self) -> Option<(SymbolIndex, bool)> {
        Some((SymbolIndex::new((self.0 >> 1).checked_sub(1)? as usize), self.0 & 1 != 0))
    }
}

/// The lengths of the arenas at some moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mark {
    pub bytes: u32,
    pub relocations: u32,
    pub probes: u32,
}

/// What one item put into its section.
pub(crate) struct Piece<'a> {
    pub section: SectionIndex,
    /// Within the store's bytes.
    pub bytes: std::ops::Range<usize>,
    pub relocations: &'a [StoredRelocation],
    pub probes: &'a [u8],
}

impl Store {
    #[inline]
    pub fn mark(&self) -> Mark {
        Mark {
            bytes: self.bytes.len() as u32,
            relocations: self.relocations.len() as u32,
            probes: self.probes.len() as u32,
        }
    }

    /// Refuses `additional` bytes if they would take the store past its limits.
    #[inline]
    pub fn check_room(&self, additional: u64) -> Result<(), Cause> {
        let used = self.bytes.len() + size_of_val(&self.relocations[..]) + self.probes.len();
        if additional.saturating_add(used as u64) > limits::CONTENTS {
            return Err(Cause::LimitExceeded {
                limit: limits::CONTENTS,
                unit: "bytes of contents",
            });
        }
        if self.pieces.len() >= limits::ITEMS {
            return Err(Cause::LimitExceeded { limit: limits::ITEMS as u64, unit: "items" });
        }
        Ok(())
    }

    #[inline]
    pub fn fill(&mut self, byte: u8, count: u64) -> Result<(), Cause> {
        if count == 0 {
            return Ok(());
        } else if count > limits::FILL - u64::from(self.filled) {
            let unit = "bytes of padding and stored zeros";
            return Err(Cause::LimitExceeded { limit: limits::FILL, unit });
        }
        self.filled += count as u32;
        self.bytes.resize(self.bytes.len() + count as usize, byte);
        Ok(())
    }

    #[inline]
    pub fn push_relocation(
        &mut self,
        offset: u32,
        referent: Referent,
        kind: RelocationType,
        addend: i64,
    ) {
        let packed = i32::try_from(addend)
            .ok()
            .and_then(|addend| addend.checked_mul(2 << StoredRelocation::TYPE_BITS));
        let detail = match packed {
            Some(packed) if kind.0 < 1 << StoredRelocation::TYPE_BITS => {
                packed | (kind.0 as i32) << 1
            }
            _ => {
                self.wide_relocations.push((kind, addend));
                (self.wide_relocations.len() as i32 - 1) << 1 | 1
            }
        };
        self.relocations.push(StoredRelocation { offset, referent, detail });
    }

    /// A relocation's type and addend.
    #[inline]
    pub fn detail(&self, relocation: &StoredRelocation) -> (RelocationType, i64) {
        let (is_wide, rest) = (relocation.detail & 1 != 0, relocation.detail >> 1);
        if is_wide {
            return self.wide_relocations[rest as usize];
        }
        let bits = StoredRelocation::TYPE_BITS;
        (RelocationType(rest as u32 & ((1 << bits) - 1)), (rest >> bits).into())
    }

    /// The state that [`Self::roll_back`] returns to.
    pub fn checkpoint(&self) -> (Mark, u32, usize) {
        (self.mark(), self.filled, self.wide_relocations.len())
    }

    pub fn roll_back(&mut self, (mark, filled, wide): (Mark, u32, usize)) {
        self.wide_relocations.truncate(wide);
        self.bytes.truncate(mark.bytes as usize);
        self.relocations.truncate(mark.relocations as usize);
        self.probes.truncate(mark.probes as usize);
        self.filled = filled;
    }

    /// Gives `section` everything from the previous piece up to `end`, and returns that start.
    #[inline]
    pub fn seal(&mut self, section: SectionIndex, end: Mark) -> Mark {
        let start = self.start_of(self.pieces.len());
        if start != end {
            self.pieces.push((section, end));
        }
        start
    }

    #[inline]
    fn start_of(&self, piece: usize) -> Mark {
        piece.checked_sub(1).map_or(Mark::default(), |previous| self.pieces[previous].1)
    }

    pub fn section_of_relocation(&self, position: usize) -> SectionIndex {
        self.pieces[self.pieces.partition_point(|piece| piece.1.relocations as usize <= position)].0
    }

    pub fn piece_count(&self) -> usize {
        self.pieces.len()
    }

    #[inline(always)]
    pub fn piece(&self, position: usize) -> Piece<'_> {
        let (start, (section, end)) = (self.start_of(position), self.pieces[position]);
        Piece {
            section,
            bytes: start.bytes as usize..end.bytes as usize,
            relocations: &self.relocations[start.relocations as usize..end.relocations as usize],
            probes: &self.probes[start.probes as usize..end.probes as usize],
        }
    }

    pub fn is_in_section_order(&self) -> bool {
        self.pieces.is_sorted_by_key(|piece| piece.0)
    }

    /// The positions of the pieces in section order, or `None` if they are in that order already.
    pub fn section_order(&self) -> Option<Vec<u32>> {
        if self.is_in_section_order() {
            return None;
        }
        let mut order: Vec<u32> = (0..self.pieces.len() as u32).collect();
        order.sort_by_key(|&position| self.pieces[position as usize].0);
        Some(order)
    }
}
