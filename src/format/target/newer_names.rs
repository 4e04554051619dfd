//! Relocation names that current ABIs and llvm-readelf use, but the `object` crate lacks.
//!
//! Where that crate knows a relocation under an older name, we take the number from its constant.

use object::elf;

use super::Architecture;

pub(super) fn of(architecture: Architecture) -> &'static [(&'static str, u32)] {
    match architecture {
        Architecture::I686 => &[("R_386_JUMP_SLOT", elf::R_386_JMP_SLOT.0)],
        Architecture::Aarch64 => &[
            ("R_AARCH64_PATCHINST", 316),
            ("R_AARCH64_FUNCINIT64", 317),
            ("R_AARCH64_AUTH_ABS64", 580),
            ("R_AARCH64_AUTH_MOVW_GOTOFF_G0", 581),
            ("R_AARCH64_AUTH_MOVW_GOTOFF_G0_NC", 582),
            ("R_AARCH64_AUTH_MOVW_GOTOFF_G1", 583),
            ("R_AARCH64_AUTH_MOVW_GOTOFF_G1_NC", 584),
            ("R_AARCH64_AUTH_MOVW_GOTOFF_G2", 585),
            ("R_AARCH64_AUTH_MOVW_GOTOFF_G2_NC", 586),
            ("R_AARCH64_AUTH_MOVW_GOTOFF_G3", 587),
            ("R_AARCH64_AUTH_GOT_LD_PREL19", 588),
            ("R_AARCH64_AUTH_LD64_GOTOFF_LO15", 589),
            ("R_AARCH64_AUTH_ADR_GOT_PAGE", 590),
            ("R_AARCH64_AUTH_LD64_GOT_LO12_NC", 591),
            ("R_AARCH64_AUTH_LD64_GOTPAGE_LO15", 592),
            ("R_AARCH64_AUTH_GOT_ADD_LO12_NC", 593),
            ("R_AARCH64_AUTH_GOT_ADR_PREL_LO21", 594),
            ("R_AARCH64_AUTH_TLSDESC_ADR_PAGE21", 595),
            ("R_AARCH64_AUTH_TLSDESC_LD64_LO12", 596),
            ("R_AARCH64_AUTH_TLSDESC_ADD_LO12", 597),
            ("R_AARCH64_TLS_DTPMOD64", elf::R_AARCH64_TLS_DTPMOD.0),
            ("R_AARCH64_TLS_DTPREL64", elf::R_AARCH64_TLS_DTPREL.0),
            ("R_AARCH64_TLS_TPREL64", elf::R_AARCH64_TLS_TPREL.0),
            ("R_AARCH64_AUTH_RELATIVE", 1041),
            ("R_AARCH64_AUTH_GLOB_DAT", 1042),
            ("R_AARCH64_AUTH_TLSDESC", 1043),
            ("R_AARCH64_AUTH_IRELATIVE", 1044),
        ],
        Architecture::Arm => &[
            ("R_ARM_LDR_PC_G0", elf::R_ARM_PC13.0),
            ("R_ARM_THM_CALL", elf::R_ARM_THM_PC22.0),
            ("R_ARM_BREL_ADJ", elf::R_ARM_AMP_VCALL9.0),
            ("R_ARM_TLS_DESC", elf::R_ARM_SWI24.0),
            ("R_ARM_GOTOFF32", elf::R_ARM_GOTOFF.0),
            ("R_ARM_BASE_PREL", elf::R_ARM_GOTPC.0),
            ("R_ARM_GOT_BREL", elf::R_ARM_GOT32.0),
            ("R_ARM_LDR_SBREL_11_0_NC", elf::R_ARM_LDR_SBREL_11_0.0),
            ("R_ARM_ALU_SBREL_19_12_NC", elf::R_ARM_ALU_SBREL_19_12.0),
            ("R_ARM_ALU_SBREL_27_20_CK", elf::R_ARM_ALU_SBREL_27_20.0),
            ("R_ARM_THM_JUMP11", elf::R_ARM_THM_PC11.0),
            ("R_ARM_THM_JUMP8", elf::R_ARM_THM_PC9.0),
            ("R_ARM_THM_TLS_DESCSEQ16", elf::R_ARM_THM_TLS_DESCSEQ.0),
            ("R_ARM_THM_ALU_ABS_G0_NC", 132),
            ("R_ARM_THM_ALU_ABS_G1_NC", 133),
            ("R_ARM_THM_ALU_ABS_G2_NC", 134),
            ("R_ARM_THM_ALU_ABS_G3", 135),
            ("R_ARM_THM_BF16", 136),
            ("R_ARM_THM_BF12", 137),
            ("R_ARM_THM_BF18", 138),
            ("R_ARM_GOTFUNCDESC", 161),
            ("R_ARM_GOTOFFFUNCDESC", 162),
            ("R_ARM_FUNCDESC", 163),
            ("R_ARM_FUNCDESC_VALUE", 164),
            ("R_ARM_TLS_GD32_FDPIC", 165),
            ("R_ARM_TLS_LDM32_FDPIC", 166),
            ("R_ARM_TLS_IE32_FDPIC", 167),
        ],
        Architecture::Riscv32 | Architecture::Riscv64 => &[("R_RISCV_VENDOR", 191)],
        Architecture::S390x => &[
            ("R_390_GOTOFF", elf::R_390_GOTOFF32.0),
            ("R_390_PC12DBL", 62),
            ("R_390_PLT12DBL", 63),
            ("R_390_PC24DBL", 64),
            ("R_390_PLT24DBL", 65),
        ],
        Architecture::X86_64
        | Architecture::Ppc
        | Architecture::Ppc64
        | Architecture::LoongArch64 => &[],
    }
}
