//! What the writer needs to know about each target's relocations.

use std::sync::OnceLock;

use object::elf;

use super::{Architecture, Target};
use crate::util::hash::Map;

/// A relocation's number in its target's ABI. [`Target::relocation`] finds one by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RelocationType(pub u32);

/// Where a relocation's addend is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "spec",
    derive(serde::Deserialize, serde::Serialize),
    serde(rename_all = "kebab-case")
)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum RelocationFormat {
    /// In the bytes that are relocated.
    Rel,
    /// In the relocation.
    Rela,
}

/// The place in the relocated bytes that holds a REL addend: the low `bits` bits of a `size`-byte
/// word, counting in units of `1 << shift`.
struct AddendField {
    size: usize,
    bits: u32,
    shift: u32,
}

impl Target {
    /// The relocation with this ELF name.
    ///
    /// ```
    /// use probelf::{RelocationType, Target};
    ///
    /// assert_eq!(Target::X86_64.relocation("R_X86_64_PLT32"), Some(RelocationType(4)));
    /// assert_eq!(Target::AARCH64.relocation("R_X86_64_PLT32"), None);
    /// ```
    pub fn relocation(self, name: &str) -> Option<RelocationType> {
        self.relocation_names().get(name).copied()
    }

    /// Where a number has several names, the current one comes first.
    pub(crate) fn relocation_names(self) -> &'static Map<&'static str, RelocationType> {
        const HIGHEST_NAMED: u32 = 1100;
        static TABLES: [OnceLock<Map<&str, RelocationType>>; 9] = [const { OnceLock::new() }; 9];
        TABLES[self.architecture as usize].get_or_init(|| {
            let names = elf::machine_names(self.machine()).r;
            let known = (0..=HIGHEST_NAMED)
                .filter_map(|number| Some((names.name(elf::RelocationType(number))?, number)));
            let newer = super::newer_names::of(self.architecture).iter().copied();
            newer.chain(known).map(|(name, number)| (name, RelocationType(number))).collect()
        })
    }

    /// Whether the relocation lets a linker delete bytes from its section.
    #[inline]
    pub(crate) fn relaxes(self, kind: RelocationType) -> bool {
        let kind = elf::RelocationType(kind.0);
        match self.architecture {
            Architecture::Riscv32 | Architecture::Riscv64 => {
                matches!(kind, elf::R_RISCV_RELAX | elf::R_RISCV_ALIGN)
            }
            Architecture::LoongArch64 => matches!(kind, elf::R_LARCH_RELAX | elf::R_LARCH_ALIGN),
            _ => false,
        }
    }

    /// How many bytes the relocation changes, at least. A type not listed counts as one.
    #[inline]
    pub(crate) fn relocated_size(self, kind: RelocationType) -> u64 {
        use Architecture::*;
        match (self.architecture, kind.0) {
            (_, 0) => 0,
            (X86_64, 1 | 16..=18 | 24 | 25 | 27..=31 | 33) => 8,
            (X86_64, 2..=4 | 9..=11 | 19..=23 | 26 | 32 | 34 | 41..=51) => 4,
            (X86_64, 12 | 13) => 2,
            (I686, 1..=4 | 9..=11 | 14..=19 | 24..=39 | 43) => 4,
            (I686, 20 | 21) => 2,
            (Aarch64, 257 | 260 | 307) => 8,
            (Aarch64, 259 | 262) => 2,
            (Aarch64, 258..=573) => 4,
            (Arm, 5 | 7 | 11 | 52 | 102 | 103) => 2,
            (Arm, 1..=4 | 6 | 9 | 10 | 24..=51 | 53..=98 | 104..=108) => 4,
            (Riscv32 | Riscv64, 43 | 51) => 0,
            (Riscv32 | Riscv64, 2 | 9 | 18 | 19 | 36 | 40) => 8,
            (Riscv32 | Riscv64, 1 | 8 | 16 | 17 | 20..=32 | 35 | 39 | 41 | 56 | 57 | 59) => 4,
            (Riscv32 | Riscv64, 34 | 38 | 44 | 45 | 55) => 2,
            (S390x, 22..=25 | 28 | 31 | 32 | 36 | 41 | 44 | 46 | 48 | 51 | 53) => 8,
            (S390x, 4 | 5 | 7 | 8 | 13 | 19..=21 | 26 | 30 | 33 | 49) => 4,
            (S390x, 2 | 3 | 6 | 15..=18) => 2,
            (Ppc64, 38 | 43 | 44 | 51) => 8,
            (Ppc64, 1 | 2 | 7..=13 | 24 | 26 | 116) => 4,
            (Ppc64, 3..=6 | 14..=17 | 47..=50 | 56..=64 | 249..=252) => 2,
            (LoongArch64, 100 | 102) => 0,
            (LoongArch64, 2 | 51 | 56 | 109 | 110) => 8,
            (LoongArch64, 1 | 50 | 55 | 64..=99 | 103) => 4,
            _ => 1,
        }
    }

    /// Adds `addend` to the REL addend at the start of `bytes`. Returns `None`, leaving them
    /// unchanged, if the sum does not fit or the relocation scatters it over an instruction.
    pub(crate) fn add_in_place(
        self,
        kind: RelocationType,
        addend: i64,
        bytes: &mut [u8],
    ) -> Option<()> {
        let AddendField { size, bits, shift } = self.addend_field(kind)?;
        let bytes = bytes.get_mut(..size)?;
        let word = self.byte_order.read(bytes);
        let spare = 64 - bits;
        let sum = i128::from((word << spare) as i64 >> spare) + i128::from(addend >> shift);
        // A whole word may be meant as signed or as unsigned.
        let limit = if bits as usize == size * 8 { 1 << bits } else { 1 << (bits - 1) };
        if addend.trailing_zeros() < shift || !(-(1 << (bits - 1))..limit).contains(&sum) {
            return None;
        }
        let mask = u64::MAX >> spare;
        self.byte_order.write(word & !mask | sum as u64 & mask, bytes);
        Some(())
    }

    fn addend_field(self, kind: RelocationType) -> Option<AddendField> {
        use Architecture::*;
        let whole = |size: usize| AddendField { size, bits: size as u32 * 8, shift: 0 };
        Some(match (self.architecture, kind.0) {
            (X86_64, 14 | 15) | (I686, 22 | 23) | (Arm, 8) => whole(1),
            (X86_64 | I686, _) => match self.relocated_size(kind) {
                0 | 1 => return None,
                size => whole(size as usize),
            },
            (Arm, 5) => whole(2),
            (Arm, 2 | 3 | 9 | 24..=26 | 38 | 41 | 95 | 96 | 104..=108) => whole(4),
            (Arm, 42) => AddendField { size: 4, bits: 31, shift: 0 },
            (Arm, 1 | 27..=29) => AddendField { size: 4, bits: 24, shift: 2 },
            _ => return None,
        })
    }
}
