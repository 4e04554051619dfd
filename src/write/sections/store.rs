//! Holds the contents of all sections.
//!
//! An object may have hundreds of thousands of sections, so they do not get vectors of their own.
//! The store has three shared vectors, called *arenas*: one each for bytes, relocations and encoded
//! probes. Items append to them in the order they are added.
//!
//! When an item is committed, what it appended is *sealed* as a *piece* of its section. Pieces lie
//! back to back, so each is stored as just its section and its end in the three arenas, which is a
//! [`Mark`]. If an item fails instead, the arenas are truncated to an earlier [`Checkpoint`].
//!
//! A section that several items share has several pieces, and pieces of other sections may lie
//! between them. The writer then sorts the pieces by section.

use crate::format::target::RelocationType;
use crate::util::limits;
use crate::util::pages::Growth;
use crate::write::error::Cause;
use crate::write::index::{SectionIndex, SymbolIndex};

/// The arenas, and the list of pieces that divides them among the sections.
#[derive(Clone, Debug, Default)]
pub(crate) struct Store {
    pub bytes: Vec<u8>,
    pub relocations: Vec<StoredRelocation>,
    /// The types and addends that do not fit in `StoredRelocation::detail`.
    wide_relocations: Vec<(RelocationType, i64)>,
    /// The probes, already encoded in the wire format.
    pub probes: Vec<u8>,
    /// For each piece, its section and where it ends. It starts where the previous piece ends.
    pieces: Vec<(SectionIndex, Mark)>,
    /// How many of `bytes` are padding or zero fill, which [`limits::FILL`] caps.
    filled: u32,
}

/// A relocation, packed into 12 bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StoredRelocation {
    /// The offset from the start of the section, not of the item.
    pub offset: u32,
    pub referent: Referent,
    /// The type and the addend, which [`Store::detail`] unpacks.
    ///
    /// If bit 0 is clear, as it nearly always is, bits 1 to 10 hold the type and bits 11 to 31 hold
    /// the signed addend. If it is set, they did not fit, and the other bits are an index into
    /// `Store::wide_relocations`.
    detail: i32,
}

impl StoredRelocation {
    const TYPE_BITS: u32 = 10;
}

/// What a relocation or a symbol list refers to: a [`Referred`], packed into 32 bits.
///
/// 0 means nothing. Otherwise the upper 31 bits are a symbol's index plus one, and bit 0 is set if
/// the symbol's section is meant.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Referent(u32);

/// An unpacked [`Referent`].
pub(crate) enum Referred {
    Nothing,
    Symbol(SymbolIndex),
    /// The section symbol of the section that defines this symbol or section handle.
    SectionOf(SymbolIndex),
}

impl Referent {
    pub const NONE: Self = Self(0);

    #[inline]
    pub fn symbol(symbol: SymbolIndex) -> Self {
        Self((symbol.get() as u32 + 1) << 1)
    }

    #[inline]
    pub fn section_of(symbol: SymbolIndex) -> Self {
        Self(Self::symbol(symbol).0 | 1)
    }

    #[inline]
    pub fn unpack(self) -> Referred {
        let Some(position) = (self.0 >> 1).checked_sub(1) else { return Referred::Nothing };
        let symbol = SymbolIndex::new(position as usize);
        if self.0 & 1 == 0 { Referred::Symbol(symbol) } else { Referred::SectionOf(symbol) }
    }
}

/// The lengths of the arenas at some moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mark {
    pub bytes: u32,
    pub relocations: u32,
    pub probes: u32,
}

/// A relocation for a piece that is sealed already.
pub(crate) struct Insertion {
    pub piece: usize,
    /// The position of the stored relocation that it goes before.
    pub before: u32,
    pub offset: u32,
    pub referent: Referent,
    pub kind: RelocationType,
    pub addend: i64,
}

/// The state of the store before an item, which [`Store::roll_back`] can return to.
pub(crate) struct Checkpoint {
    mark: Mark,
    filled: u32,
    wide_relocations: usize,
}

/// What one item put into its section.
pub(crate) struct Piece<'a> {
    pub section: SectionIndex,
    /// A range of `Store::bytes`. It includes the padding before the item.
    pub bytes: std::ops::Range<usize>,
    pub relocations: &'a [StoredRelocation],
    /// A range of `Store::probes`.
    pub probes: std::ops::Range<usize>,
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

    /// Appends `count` copies of `byte`, and counts them against [`limits::FILL`].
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
        const ADDEND_SHIFT: u32 = StoredRelocation::TYPE_BITS + 1;
        const ADDEND_LIMIT: i64 = 1 << (31 - ADDEND_SHIFT);
        let fits = (-ADDEND_LIMIT..ADDEND_LIMIT).contains(&addend)
            && kind.0 < 1 << StoredRelocation::TYPE_BITS;
        let detail = match fits {
            true => (addend as i32) << ADDEND_SHIFT | (kind.0 as i32) << 1,
            false => self.push_wide_detail(kind, addend),
        };
        self.relocations.push(StoredRelocation { offset, referent, detail });
    }

    #[cold]
    fn push_wide_detail(&mut self, kind: RelocationType, addend: i64) -> i32 {
        self.wide_relocations.push((kind, addend));
        (self.wide_relocations.len() as i32 - 1) << 1 | 1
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

    /// Each type below 1024 that some relocation has, and perhaps a few others.
    pub fn relocation_types(&self) -> impl Iterator<Item = RelocationType> {
        const TYPES: usize = 1 << StoredRelocation::TYPE_BITS;
        let mut is_used = [false; TYPES];
        // It is quicker not to ask which are wide, and so to take their indices for types too.
        self.relocations.iter().for_each(|it| is_used[(it.detail >> 1) as usize % TYPES] = true);
        self.wide_relocations.iter().for_each(|it| is_used[it.0.0 as usize % TYPES] = true);
        (0..).zip(is_used).filter(|it| it.1).map(|it| RelocationType(it.0))
    }

    pub fn supply(&mut self, growth: Growth) {
        growth.supply(&mut self.bytes);
        growth.supply(&mut self.relocations);
        growth.supply(&mut self.probes);
        growth.supply(&mut self.pieces);
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            mark: self.mark(),
            filled: self.filled,
            wide_relocations: self.wide_relocations.len(),
        }
    }

    /// Discards everything that was appended after the checkpoint. None of it may be sealed yet.
    pub fn roll_back(&mut self, Checkpoint { mark, filled, wide_relocations }: Checkpoint) {
        self.wide_relocations.truncate(wide_relocations);
        self.bytes.truncate(mark.bytes as usize);
        self.relocations.truncate(mark.relocations as usize);
        self.probes.truncate(mark.probes as usize);
        self.filled = filled;
    }

    /// Makes everything between the previous piece and `end` a piece of `section`, unless that is
    /// empty. Returns where it starts.
    #[inline]
    pub fn seal(&mut self, section: SectionIndex, end: Mark) -> Mark {
        let start = self.start_of(self.pieces.len());
        if start != end {
            self.pieces.push((section, end));
        }
        start
    }

    #[inline]
    pub fn start_of(&self, piece: usize) -> Mark {
        piece.checked_sub(1).map_or(Mark::default(), |previous| self.pieces[previous].1)
    }

    /// The section that `self.relocations[position]` belongs to.
    pub fn section_of_relocation(&self, position: usize) -> SectionIndex {
        self.pieces[self.pieces.partition_point(|piece| piece.1.relocations as usize <= position)].0
    }

    /// The position of the piece that holds `self.bytes[position]`.
    pub fn piece_of_byte(&self, position: u32) -> usize {
        self.pieces.partition_point(|piece| piece.1.bytes <= position)
    }

    /// Adds relocations, which must be in the order of their places.
    pub fn insert_relocations(&mut self, insertions: &[Insertion]) {
        let (old, mut copied) = (std::mem::take(&mut self.relocations), 0);
        for it in insertions {
            self.relocations.extend_from_slice(&old[copied..it.before as usize]);
            self.push_relocation(it.offset, it.referent, it.kind, it.addend);
            copied = it.before as usize;
        }
        self.relocations.extend_from_slice(&old[copied..]);
        for (position, piece) in self.pieces.iter_mut().enumerate() {
            piece.1.relocations += insertions.partition_point(|it| it.piece <= position) as u32;
        }
    }

    pub fn piece_count(&self) -> usize {
        self.pieces.len()
    }

    #[inline]
    pub fn piece(&self, position: usize) -> Piece<'_> {
        let (start, (section, end)) = (self.start_of(position), self.pieces[position]);
        Piece {
            section,
            bytes: start.bytes as usize..end.bytes as usize,
            relocations: &self.relocations[start.relocations as usize..end.relocations as usize],
            probes: start.probes as usize..end.probes as usize,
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
