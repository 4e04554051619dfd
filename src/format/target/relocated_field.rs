//! What each relocation does to the bytes that it applies to.

use object::elf;

use super::{Architecture, RelocationType, Target};

/// Works like a `match` on a relocation type, with the constants of `object::elf` as patterns.
///
/// It gives `Some` of the value of the first row that matches, or `None` if no row does. `A..=B`
/// matches every relocation number from `A` to `B`.
macro_rules! look_up {
    ($kind:ident: $($($first:ident $(..=$last:ident)?)|+ => $value:expr,)+) => {
        $(if $((elf::$first.0..=elf::$first.0$(.max(elf::$last.0))?).contains(&$kind.0))||+ {
            Some($value)
        } else)+ {
            None
        }
    };
}

/// Where a REL relocation keeps its addend in the relocated bytes: in the low `bits` bits of a word
/// of `size` bytes. The stored value is the addend shifted right by `shift`.
struct AddendField {
    size: usize,
    bits: u32,
    shift: u32,
}

impl Target {
    /// A lower bound on the number of bytes that the relocation changes. A type that is not listed
    /// here counts as one byte.
    #[inline]
    pub(crate) fn relocated_size(self, kind: RelocationType) -> u64 {
        use Architecture::*;
        if kind == RelocationType::NONE {
            return 0;
        }
        let size = match self.architecture {
            X86_64 => look_up! { kind:
                R_X86_64_64 | R_X86_64_DTPMOD64..=R_X86_64_TPOFF64 | R_X86_64_PC64
                    | R_X86_64_GOTOFF64 | R_X86_64_GOT64..=R_X86_64_PLTOFF64 | R_X86_64_SIZE64 => 8,
                R_X86_64_PC32..=R_X86_64_PLT32 | R_X86_64_GOTPCREL..=R_X86_64_32S
                    | R_X86_64_TLSGD..=R_X86_64_TPOFF32 | R_X86_64_GOTPC32 | R_X86_64_SIZE32
                    | R_X86_64_GOTPC32_TLSDESC
                    | R_X86_64_GOTPCRELX..=R_X86_64_CODE_6_GOTPC32_TLSDESC => 4,
                R_X86_64_16 | R_X86_64_PC16 => 2,
            },
            I686 => look_up! { kind:
                R_386_32..=R_386_PLT32 | R_386_GOTOFF..=R_386_32PLT
                    | R_386_TLS_TPOFF..=R_386_TLS_LDM | R_386_TLS_GD_32..=R_386_TLS_GOTDESC
                    | R_386_GOT32X => 4,
                R_386_16 | R_386_PC16 => 2,
            },
            Aarch64 => look_up! { kind:
                R_AARCH64_ABS64 | R_AARCH64_PREL64 | R_AARCH64_GOTREL64 => 8,
                R_AARCH64_ABS16 | R_AARCH64_PREL16 => 2,
                R_AARCH64_ABS32..=R_AARCH64_TLSLD_LDST128_DTPREL_LO12_NC => 4,
            },
            Arm => look_up! { kind:
                R_ARM_ABS16 | R_ARM_THM_ABS5 | R_ARM_THM_PC8 | R_ARM_THM_JUMP6 | R_ARM_THM_PC11
                    | R_ARM_THM_PC9 => 2,
                R_ARM_PC24..=R_ARM_PC13 | R_ARM_ABS12 | R_ARM_SBREL32 | R_ARM_THM_PC22
                    | R_ARM_GOTOFF..=R_ARM_THM_JUMP19 | R_ARM_THM_ALU_PREL_11_0..=R_ARM_GOTOFF12
                    | R_ARM_TLS_GD32..=R_ARM_TLS_LE32 => 4,
            },
            Riscv32 | Riscv64 => look_up! { kind:
                R_RISCV_ALIGN | R_RISCV_RELAX => 0,
                R_RISCV_64 | R_RISCV_TLS_DTPREL64 | R_RISCV_CALL | R_RISCV_CALL_PLT | R_RISCV_ADD64
                    | R_RISCV_SUB64 => 8,
                R_RISCV_32 | R_RISCV_TLS_DTPREL32 | R_RISCV_BRANCH | R_RISCV_JAL
                    | R_RISCV_GOT_HI20..=R_RISCV_TPREL_ADD | R_RISCV_ADD32 | R_RISCV_SUB32
                    | R_RISCV_GOT32_PCREL | R_RISCV_SET32 | R_RISCV_32_PCREL | R_RISCV_PLT32 => 4,
                R_RISCV_ADD16 | R_RISCV_SUB16 | R_RISCV_RVC_BRANCH | R_RISCV_RVC_JUMP
                    | R_RISCV_SET16 => 2,
            },
            S390x => look_up! { kind:
                R_390_64..=R_390_PLT64 | R_390_GOTOFF64 | R_390_GOTPLT64 | R_390_PLTOFF64
                    | R_390_TLS_GD64 | R_390_TLS_GOTIE64 | R_390_TLS_LDM64 | R_390_TLS_IE64
                    | R_390_TLS_LE64 | R_390_TLS_LDO64 => 8,
                R_390_32 | R_390_PC32 | R_390_GOT32 | R_390_PLT32 | R_390_GOTOFF32
                    | R_390_PC32DBL..=R_390_GOTPCDBL | R_390_GOTENT | R_390_GOTPLT32
                    | R_390_GOTPLTENT | R_390_TLS_IEENT => 4,
                R_390_12 | R_390_16 | R_390_GOT12 | R_390_GOT16..=R_390_PLT16DBL => 2,
            },
            Ppc | Ppc64 if self.is_xcoff() => self.xcoff_relocation(kind).map(|it| it.size as u64),
            Ppc | Ppc64 => look_up! { kind:
                R_PPC64_ADDR64 | R_PPC64_UADDR64 | R_PPC64_REL64 | R_PPC64_TOC => 8,
                R_PPC64_ADDR32 | R_PPC64_ADDR24 | R_PPC64_ADDR14..=R_PPC64_REL14_BRNTAKEN
                    | R_PPC64_UADDR32 | R_PPC64_REL32 | R_PPC64_REL24_NOTOC => 4,
                R_PPC64_ADDR16..=R_PPC64_ADDR16_HA | R_PPC64_GOT16..=R_PPC64_GOT16_HA
                    | R_PPC64_TOC16..=R_PPC64_TOC16_HA | R_PPC64_ADDR16_DS..=R_PPC64_TOC16_LO_DS
                    | R_PPC64_REL16..=R_PPC64_REL16_HA => 2,
            },
            LoongArch64 => look_up! { kind:
                R_LARCH_RELAX | R_LARCH_ALIGN => 0,
                R_LARCH_64 | R_LARCH_ADD64 | R_LARCH_SUB64 | R_LARCH_64_PCREL | R_LARCH_CALL36 => 8,
                R_LARCH_32 | R_LARCH_ADD32 | R_LARCH_SUB32 | R_LARCH_B16..=R_LARCH_32_PCREL
                    | R_LARCH_PCREL20_S2 => 4,
            },
        };
        size.unwrap_or(1)
    }

    /// Adds `addend` to the REL addend that is stored at the start of `bytes`.
    ///
    /// Returns `None` and leaves the bytes unchanged if the sum does not fit, or if we cannot
    /// encode this type's addend, as when its bits are scattered over an instruction.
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
        // A field that fills its word may be signed or unsigned. A narrower one is always signed.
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
        let part = |bits, shift| AddendField { size: 4, bits, shift };
        match (self.architecture, self.relocated_size(kind)) {
            (X86_64, 0 | 1) => look_up! { kind: R_X86_64_8 | R_X86_64_PC8 => whole(1), },
            (I686, 0 | 1) => look_up! { kind: R_386_8 | R_386_PC8 => whole(1), },
            (X86_64 | I686, size) => Some(whole(size as usize)),
            (Arm, _) => look_up! { kind:
                R_ARM_ABS8 => whole(1),
                R_ARM_ABS16 => whole(2),
                R_ARM_ABS32 | R_ARM_REL32 | R_ARM_SBREL32 | R_ARM_GOTOFF..=R_ARM_GOT32
                    | R_ARM_TARGET1 | R_ARM_TARGET2 | R_ARM_GOT_ABS | R_ARM_GOT_PREL
                    | R_ARM_TLS_GD32..=R_ARM_TLS_LE32 => whole(4),
                R_ARM_PREL31 => part(31, 0),
                R_ARM_PC24 | R_ARM_PLT32..=R_ARM_JUMP24 => part(24, 2),
            },
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn added(
        target: Target,
        kind: RelocationType,
        addend: i64,
        mut bytes: [u8; 4],
    ) -> Option<[u8; 4]> {
        target.add_in_place(kind, addend, &mut bytes).map(|()| bytes)
    }

    #[test]
    fn an_addend_joins_the_one_in_a_data_word() {
        assert_eq!(
            added(Target::I686, RelocationType::I386_PC32, -4, [1, 0, 0, 0]),
            Some([0xfd, 0xff, 0xff, 0xff])
        );
        assert_eq!(added(Target::I686, RelocationType::I386_32, 1 << 32, [0; 4]), None);
    }

    #[test]
    fn an_arm_branch_counts_in_words_and_keeps_its_opcode() {
        let call = |addend| added(Target::ARM, RelocationType::ARM_CALL, addend, [0, 0, 0, 0xeb]);
        assert_eq!(call(-8), Some([0xfe, 0xff, 0xff, 0xeb]));
        assert_eq!((call(2), call(1 << 25)), (None, None));
    }

    #[test]
    fn a_data_relocation_is_as_wide_as_its_name_says() {
        for (_, target) in Target::NAMED {
            assert_eq!(
                target.relocated_size(target.pointer_relocation()),
                target.pointer_size() as u64
            );
            assert_eq!(target.relocated_size(target.absolute32_relocation()), 4);
            assert_eq!(target.relocated_size(target.relative32_relocation()), 4);
        }
        assert_eq!(Target::S390X.relocated_size(RelocationType(elf::R_390_GOTPLT32.0)), 4);
    }
}
