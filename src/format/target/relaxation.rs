//! The relocations that take part in linker relaxation, on RISC-V and LoongArch.

use object::elf;

use super::{Architecture, RelocationType, Target};
use crate::format::integer::IntegerKind;

/// What a relocation of code says about the bytes that a linker may delete there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Relaxation {
    /// `R_*_RELAX`: the linker may shorten or delete the instruction.
    Allowed,
    /// A call of two instructions, which becomes one if that is allowed at the same offset.
    Call,
    /// A later instruction of RISC-V's TLS descriptor sequence. Only the first one says that
    /// relaxation is allowed, but the linker deletes these too.
    Dependent,
    /// `R_*_ALIGN`: this many bytes of padding, of which the linker keeps what it needs.
    Padding(u32),
}

/// The two relocations that make a field hold the distance between two symbols.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DistancePair {
    /// Brings in the address that the distance leads to.
    pub to: RelocationType,
    /// Subtracts the address that it counts from.
    pub from: RelocationType,
    /// Whether the distance is added to the field, and wraps around at the field's width. If not,
    /// it replaces the field, and a linker fails if it does not fit.
    pub is_added: bool,
}

/// The `nop`s that keep what follows them aligned, however the code before them is shortened.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RelaxedPadding {
    /// Their offset, which is the next one at which an instruction can start.
    pub start: u64,
    /// Their size, which is also the relocation's addend.
    pub size: u64,
    /// The relocation at `start` that asks the linker to trim them.
    pub kind: RelocationType,
}

impl DistancePair {
    /// The pair for a LEB128 field. `None` for a machine whose linkers never move code within a
    /// section.
    #[inline]
    pub const fn of(machine: elf::Machine) -> Option<Self> {
        Self::of_kind(machine, IntegerKind::Uleb128)
    }

    /// The same for a field of any kind.
    #[inline]
    pub const fn of_kind(machine: elf::Machine, kind: IntegerKind) -> Option<Self> {
        use {IntegerKind::*, elf::*};
        let (to, from) = match (machine, kind) {
            (EM_RISCV, U8) => (R_RISCV_ADD8, R_RISCV_SUB8),
            (EM_RISCV, U16) => (R_RISCV_ADD16, R_RISCV_SUB16),
            (EM_RISCV, U32) => (R_RISCV_ADD32, R_RISCV_SUB32),
            (EM_RISCV, U64) => (R_RISCV_ADD64, R_RISCV_SUB64),
            (EM_RISCV, Uleb128 | Sleb128) => (R_RISCV_SET_ULEB128, R_RISCV_SUB_ULEB128),
            (EM_LOONGARCH, U8) => (R_LARCH_ADD8, R_LARCH_SUB8),
            (EM_LOONGARCH, U16) => (R_LARCH_ADD16, R_LARCH_SUB16),
            (EM_LOONGARCH, U32) => (R_LARCH_ADD32, R_LARCH_SUB32),
            (EM_LOONGARCH, U64) => (R_LARCH_ADD64, R_LARCH_SUB64),
            (EM_LOONGARCH, Uleb128 | Sleb128) => (R_LARCH_ADD_ULEB128, R_LARCH_SUB_ULEB128),
            _ => return None,
        };
        let is_added = !matches!((machine, kind), (EM_RISCV, Uleb128 | Sleb128));
        Some(Self {
            to: super::RelocationType(to.0),
            from: super::RelocationType(from.0),
            is_added,
        })
    }
}

impl Target {
    /// Whether linkers for this target delete bytes from code.
    #[inline]
    pub(crate) const fn has_relaxation(self) -> bool {
        use Architecture::*;
        matches!(self.architecture, Riscv32 | Riscv64 | LoongArch64)
    }

    /// Whether it is RISC-V with instructions of two bytes.
    pub(crate) fn has_compressed_instructions(self) -> bool {
        self.machine() == elf::EM_RISCV && self.flags & elf::EF_RISCV_RVC.0 != 0
    }

    /// The padding at `offset`, after code that may be shortened, for an alignment of `align`.
    /// `None` if a fixed gap will do, because the linker deletes only multiples of `align`.
    pub(crate) fn relaxed_padding(self, offset: u64, align: u64) -> Option<RelaxedPadding> {
        // RISC-V's step is 2 even without compressed instructions, since `ld -r` may join the code
        // to some that has them.
        let (kind, step) = match self.architecture {
            Architecture::LoongArch64 => (elf::R_LARCH_ALIGN, 4),
            _ => (elf::R_RISCV_ALIGN, 2),
        };
        (align > step).then(|| RelaxedPadding {
            start: offset.next_multiple_of(step),
            size: align - step,
            kind: RelocationType(kind.0),
        })
    }

    /// Whether a relocation of this type lets the linker delete bytes.
    #[inline]
    pub(crate) fn permits_relaxation(self, kind: RelocationType) -> bool {
        self.has_relaxation()
            && self.relaxation(kind, false, 0).is_some_and(|part| part != Relaxation::Call)
    }

    /// The part that a relocation plays in relaxation, if any. The target must have relaxation.
    #[inline]
    pub(crate) fn relaxation(
        self,
        kind: RelocationType,
        has_symbol: bool,
        addend: i64,
    ) -> Option<Relaxation> {
        let padding = |bytes: i64| Relaxation::Padding(bytes.clamp(0, u32::MAX.into()) as u32);
        let kind = elf::RelocationType(kind.0);
        Some(if self.architecture == Architecture::LoongArch64 {
            match kind {
                elf::R_LARCH_RELAX => Relaxation::Allowed,
                elf::R_LARCH_CALL36 => Relaxation::Call,
                // With a symbol, the addend's low byte is the logarithm of the alignment.
                elf::R_LARCH_ALIGN if has_symbol => padding((1 << (addend & 0xff).min(32)) - 4),
                elf::R_LARCH_ALIGN => padding(addend),
                _ => return None,
            }
        } else {
            match kind {
                elf::R_RISCV_RELAX => Relaxation::Allowed,
                elf::R_RISCV_CALL | elf::R_RISCV_CALL_PLT => Relaxation::Call,
                elf::R_RISCV_TLSDESC_LOAD_LO12 | elf::R_RISCV_TLSDESC_ADD_LO12 => {
                    Relaxation::Dependent
                }
                elf::R_RISCV_ALIGN => padding(addend),
                _ => return None,
            }
        })
    }

    /// Whether a linker may turn the call of two instructions at the start of `code` into one of
    /// two bytes. RISC-V has such a jump, but such a call only in its 32-bit form.
    pub(crate) fn may_compress_call(self, code: &[u8]) -> bool {
        let Some(&[low, high]) = code.get(4..6) else { return false };
        let link_register = u16::from_le_bytes([low, high]) >> 7 & 0x1f;
        let is_compressible = match self.architecture {
            Architecture::Riscv32 => link_register <= 1,
            Architecture::Riscv64 => link_register == 0,
            _ => false,
        };
        is_compressible && self.has_compressed_instructions()
    }
}
