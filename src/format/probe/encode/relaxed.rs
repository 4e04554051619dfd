//! Encodes the probes of a function that the linker may shorten.
//!
//! A delta that spans a site of relaxation is left for the linker to compute, with a pair of
//! relocations against labels at its two ends. Those relocations write an *unsigned* LEB128 number
//! into a field of fixed width, and a delta is *signed*. The two read the same if:
//!
//! - the field is as wide as the signed form of the delta. Relaxation only brings a delta closer to
//!   zero, so that width is always enough;
//! - a negative delta is stored as its two's complement in the field's bits. LoongArch's
//!   relocations wrap around, which does that. On RISC-V an addend of `1 << bits` does.
//!
//! That addend makes the field overflow if a negative delta shrinks to zero, as when all that lies
//! between two probes is padding. The link would fail. Such a probe therefore comes after a
//! *detour*, which is a record that moves the address one byte forward and marks nothing. The delta
//! back from there is always negative.

use std::mem::replace;

use super::{ProbeList, encode_long_probe};
use crate::format::probe::shrinkage::Shrinkage;
use crate::format::probe::{Probe, info};
use crate::format::target::DistancePair;

/// LLVM's decoder follows the delta of a record with the sentinel's attribute, and then drops it.
const DETOUR: [u8; 3] = [0, info::DELTA | info::SENTINEL, 1];

/// A field that the linker must set to `to - from + addend`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OpenDelta {
    /// Where the field is, counted from the start of the function's trees.
    pub field: u32,
    /// The offsets of the two labels in the function.
    pub to: u32,
    pub from: u32,
    pub addend: i64,
}

/// Code that has sites of relaxation. No probe may be inside one: see
/// [`ProbeList::first_without_label`].
pub(crate) struct RelaxedCode<'a> {
    pub shrinkage: &'a Shrinkage,
    pub pair: DistancePair,
}

/// How to get from one probe to the next.
struct Move {
    has_detour: bool,
    /// Before relaxation, and after any detour.
    delta: i64,
    /// The labels that it leads to and from, if it can change.
    labels: Option<[u32; 2]>,
}

impl RelaxedCode<'_> {
    fn move_between(&self, previous: u32, offset: u32) -> Move {
        let [to, from] = [offset, previous].map(|at| self.shrinkage.label_for(at).unwrap_or(at));
        let deletable = self.shrinkage.deletable_between(to, from);
        let delta = i64::from(offset) - i64::from(previous);
        let has_detour = !self.pair.is_added && delta < 0 && deletable >= delta.unsigned_abs();
        let labels = (deletable > 0).then_some([to, from]);
        Move { has_detour, delta: delta - i64::from(has_detour), labels }
    }

    /// How many detours go among `probes`, which follow one at the offset `previous`.
    pub(super) fn count_detours<'p>(
        &self,
        mut previous: u32,
        probes: impl Iterator<Item = &'p Probe>,
    ) -> usize {
        let moves =
            probes.map(|it| self.move_between(replace(&mut previous, it.offset), it.offset));
        moves.filter(|step| step.has_detour).count()
    }

    /// Appends a probe to the trees that begin at `start` of `out`. If its delta needs relocations,
    /// that goes in `open`.
    pub(super) fn encode_probe(
        &self,
        probe: &Probe,
        previous: u32,
        start: usize,
        out: &mut Vec<u8>,
        open: &mut Vec<OpenDelta>,
    ) {
        let step = self.move_between(previous, probe.offset);
        if step.has_detour {
            out.extend_from_slice(&DETOUR);
        }
        let field = encode_long_probe(probe, step.delta, out);
        let Some([to, from]) = step.labels else { return };
        let mut addend = step.delta - (i64::from(to) - i64::from(from));
        if self.pair.is_added {
            // Only the bits that give the field its width stay.
            out[field.clone()].iter_mut().for_each(|byte| *byte &= 0x80);
        } else if step.delta < 0 {
            addend += 1 << (7 * field.len());
        }
        open.push(OpenDelta { field: (field.start - start) as u32, to, from, addend });
    }
}

impl ProbeList {
    /// The position and offset of the first probe that could not follow its instruction.
    pub fn first_without_label(&self, shrinkage: &Shrinkage) -> Option<(usize, u32)> {
        self.offsets().enumerate().find(|&(_, offset)| shrinkage.label_for(offset).is_none())
    }
}
