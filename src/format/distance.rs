//! A field that holds the distance between two places in one section.
//!
//! That is usually a constant. But on RISC-V and LoongArch a linker may delete bytes between the two,
//! and the field then gets a pair of relocations: one adds the address that the distance leads to,
//! and the other subtracts the address that it counts from.

use super::integer::IntegerKind;
use super::target::{DistancePair, Target};

/// What the object holds for a distance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StoredDistance {
    /// What the field's bytes encode.
    pub value: i128,
    /// The pair, and the addend of its first relocation.
    pub relocations: Option<(DistancePair, i64)>,
}

/// A distance before linking, with what is added to it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Measured {
    pub distance: i64,
    pub addend: i64,
    /// The most bytes by which a linker may shorten it.
    pub deletable: u64,
}

impl Measured {
    pub fn value(self) -> i128 {
        i128::from(self.distance) + i128::from(self.addend)
    }

    /// The size of a field that holds the value both before and after the link.
    pub fn size(self, kind: IntegerKind) -> Option<u8> {
        let shortest = kind.size_of(self.shortest()).unwrap_or(0);
        kind.size_of(self.value()).map(|size| size.max(shortest))
    }

    /// The value if the linker deletes all that it may.
    fn shortest(self) -> i128 {
        let deleted = self.deletable.min(self.distance.unsigned_abs());
        self.value() - i128::from(self.distance.signum()) * i128::from(deleted)
    }

    /// What goes in a field of `size` bytes, or why no linker could compute it.
    pub fn store(
        self,
        target: Target,
        kind: IntegerKind,
        size: u8,
    ) -> Result<StoredDistance, &'static str> {
        let value = self.value();
        let Some(pair) =
            DistancePair::of_kind(target.machine(), kind).filter(|_| self.deletable > 0)
        else {
            return Ok(StoredDistance { value, relocations: None });
        };
        if pair.is_added {
            return Ok(StoredDistance { value: 0, relocations: Some((pair, self.addend)) });
        } else if (value < 0) != (self.shortest() < 0) {
            return Err("may change its sign when the linker shortens the code, which RISC-V's \
                        LEB128 relocations cannot follow");
        }
        // The linker takes the result for unsigned, so a negative one must come out as its two's
        // complement.
        let wrap = if value < 0 { 1i128 << (7 * size) } else { 0 };
        let addend = i64::try_from(wrap + i128::from(self.addend));
        Ok(StoredDistance { value, relocations: Some((pair, addend.or(Err("is too large"))?)) })
    }
}
