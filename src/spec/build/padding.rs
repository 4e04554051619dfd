//! The `align` piece.
//!
//! Its padding is a fixed gap, unless a linker may shorten the item's code before it. Then it is as
//! large as it could ever need to be, with a relocation by which the linker trims it. The offsets
//! in the item's lists still count as if the gap were fixed, and [`Growth`] corrects them.
//!
//! On RISC-V, `[{ call = "f", relax = true }, { align = 8 }, "ret"]` has
//! a call of 8 bytes, so the fixed gap is empty and a list gives the `ret` as offset 8. But the call
//! may shrink, so 6 bytes of `nop`s follow it, and that 8 becomes 14.

use crate::format::target::{Relaxation, RelaxedPadding, RelocationType, Target};
use crate::spec::model::{Item, each};
use crate::spec::vocabulary;
use crate::util::hash::Set;

/// Where an item's padding has come out larger than a fixed gap.
#[derive(Default)]
pub(super) struct Growth {
    /// For each such padding, where the fixed gap would end, and the bytes gained so far.
    steps: Vec<(u64, u64)>,
}

impl Growth {
    fn total(&self) -> u64 {
        self.steps.last().map_or(0, |step| step.1)
    }

    /// [`moved`](Self::moved) for a 32-bit offset. An offset that no longer fits is outside any item.
    pub fn moved_u32(&self, offset: u32) -> u32 {
        self.moved(offset.into()).try_into().unwrap_or(u32::MAX)
    }

    /// Where the byte that a list places at `offset` really is.
    pub fn moved(&self, offset: u64) -> u64 {
        let before = &self.steps[..self.steps.partition_point(|step| step.0 <= offset)];
        offset.saturating_add(before.last().map_or(0, |step| step.1))
    }
}

/// What the item's list of relocations says about relaxation.
struct Listed {
    /// The offset of the first that lets a linker delete bytes.
    first: u64,
    /// The offsets at which the spec asks for the trimming of padding itself.
    trimmed: Set<u64>,
}

impl Listed {
    fn of(item: &Item, target: Target) -> Self {
        let mut listed = Self { first: u64::MAX, trimmed: Set::default() };
        // A mistake in the list is reported when its turn comes.
        _ = each(&item.relocations, "relocations", |_, relocation| {
            let kind = vocabulary::relocation_type(target.relocation_names(), &relocation.kind)?;
            let offset = u64::from(relocation.offset.0);
            if target.permits_relaxation(kind) {
                listed.first = listed.first.min(offset);
            }
            if let Some(Relaxation::Padding(_)) = target.relaxation(kind, false, 0) {
                listed.trimmed.insert(offset);
            }
            Ok(())
        });
        listed
    }
}

/// Decides the padding of one item's `align` pieces.
#[derive(Default)]
pub(super) struct Padder {
    pub growth: Growth,
    /// Whether a piece so far may be shortened.
    follows_relaxable_piece: bool,
    /// The latest offset at which a piece asks for the trimming of padding itself.
    trimmed_by_piece: Option<u64>,
    /// It is read on first use.
    listed: Option<Listed>,
}

impl Padder {
    /// Takes note of a relocation that a piece has put at `offset`.
    pub fn pass(&mut self, target: Target, kind: RelocationType, offset: u64) {
        if target.permits_relaxation(kind) {
            self.follows_relaxable_piece = true;
            if let Some(Relaxation::Padding(_)) = target.relaxation(kind, false, 0) {
                self.trimmed_by_piece = Some(offset);
            }
        }
    }

    /// The size of the gap at `offset`, and the part of it that the linker is to trim.
    pub fn gap(
        &mut self,
        item: &Item,
        target: Target,
        offset: u64,
        align: u64,
    ) -> (u64, Option<RelaxedPadding>) {
        let counted = offset - self.growth.total();
        let counted_end = counted.next_multiple_of(align);
        let may_move = target.has_relaxation() && {
            let listed = self.listed.get_or_insert_with(|| Listed::of(item, target));
            (self.follows_relaxable_piece || listed.first < counted)
                && !listed.trimmed.contains(&counted)
                && self.trimmed_by_piece != Some(offset)
        };
        let Some(padding) = target.relaxed_padding(offset, align).filter(|_| may_move) else {
            return (counted_end - counted, None);
        };
        let end = padding.start + padding.size;
        self.growth.steps.push((counted_end, end - counted_end));
        (end - offset, Some(padding))
    }
}
