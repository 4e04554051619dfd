//! Constants for the relocations that most code generators need.

use object::elf;

use super::RelocationType;

macro_rules! constants {
    ($($name:ident = $elf_name:ident,)*) => {$(
        #[doc = concat!("`", stringify!($elf_name), "`.")]
        pub const $name: Self = Self(elf::$elf_name.0);
    )*};
}

impl RelocationType {
    /// The relocation that changes nothing, on every ELF target.
    pub const NONE: Self = Self(0);
}

/// # x86-64
impl RelocationType {
    constants! {
        X86_64_64 = R_X86_64_64,
        X86_64_32 = R_X86_64_32,
        X86_64_32S = R_X86_64_32S,
        X86_64_PC32 = R_X86_64_PC32,
        X86_64_PC64 = R_X86_64_PC64,
        X86_64_PLT32 = R_X86_64_PLT32,
        X86_64_GOTPCREL = R_X86_64_GOTPCREL,
        X86_64_GOTPCRELX = R_X86_64_GOTPCRELX,
        X86_64_REX_GOTPCRELX = R_X86_64_REX_GOTPCRELX,
        X86_64_TLSGD = R_X86_64_TLSGD,
        X86_64_TLSLD = R_X86_64_TLSLD,
        X86_64_DTPOFF32 = R_X86_64_DTPOFF32,
        X86_64_GOTTPOFF = R_X86_64_GOTTPOFF,
        X86_64_TPOFF32 = R_X86_64_TPOFF32,
    }
}

/// # 32-bit x86
impl RelocationType {
    constants! {
        I386_32 = R_386_32,
        I386_PC32 = R_386_PC32,
        I386_PLT32 = R_386_PLT32,
        I386_GOT32X = R_386_GOT32X,
        I386_GOTOFF = R_386_GOTOFF,
        I386_GOTPC = R_386_GOTPC,
    }
}

/// # AArch64
impl RelocationType {
    constants! {
        AARCH64_ABS64 = R_AARCH64_ABS64,
        AARCH64_ABS32 = R_AARCH64_ABS32,
        AARCH64_PREL64 = R_AARCH64_PREL64,
        AARCH64_PREL32 = R_AARCH64_PREL32,
        AARCH64_CALL26 = R_AARCH64_CALL26,
        AARCH64_JUMP26 = R_AARCH64_JUMP26,
        AARCH64_ADR_PREL_PG_HI21 = R_AARCH64_ADR_PREL_PG_HI21,
        AARCH64_ADD_ABS_LO12_NC = R_AARCH64_ADD_ABS_LO12_NC,
        AARCH64_LDST64_ABS_LO12_NC = R_AARCH64_LDST64_ABS_LO12_NC,
        AARCH64_ADR_GOT_PAGE = R_AARCH64_ADR_GOT_PAGE,
        AARCH64_LD64_GOT_LO12_NC = R_AARCH64_LD64_GOT_LO12_NC,
        AARCH64_TLSDESC_ADR_PAGE21 = R_AARCH64_TLSDESC_ADR_PAGE21,
        AARCH64_TLSDESC_LD64_LO12 = R_AARCH64_TLSDESC_LD64_LO12,
        AARCH64_TLSDESC_ADD_LO12 = R_AARCH64_TLSDESC_ADD_LO12,
        AARCH64_TLSDESC_CALL = R_AARCH64_TLSDESC_CALL,
    }
}

/// # ARM
impl RelocationType {
    /// `R_ARM_THM_CALL`.
    pub const ARM_THM_CALL: Self = Self(elf::R_ARM_THM_PC22.0);

    constants! {
        ARM_ABS32 = R_ARM_ABS32,
        ARM_REL32 = R_ARM_REL32,
        ARM_PREL31 = R_ARM_PREL31,
        ARM_CALL = R_ARM_CALL,
        ARM_JUMP24 = R_ARM_JUMP24,
        ARM_THM_JUMP24 = R_ARM_THM_JUMP24,
        ARM_MOVW_ABS_NC = R_ARM_MOVW_ABS_NC,
        ARM_MOVT_ABS = R_ARM_MOVT_ABS,
    }
}

/// # RISC-V
impl RelocationType {
    constants! {
        RISCV_64 = R_RISCV_64,
        RISCV_32 = R_RISCV_32,
        RISCV_32_PCREL = R_RISCV_32_PCREL,
        RISCV_CALL_PLT = R_RISCV_CALL_PLT,
        RISCV_GOT_HI20 = R_RISCV_GOT_HI20,
        RISCV_PCREL_HI20 = R_RISCV_PCREL_HI20,
        RISCV_PCREL_LO12_I = R_RISCV_PCREL_LO12_I,
        RISCV_PCREL_LO12_S = R_RISCV_PCREL_LO12_S,
        RISCV_TLS_GD_HI20 = R_RISCV_TLS_GD_HI20,
        RISCV_ADD32 = R_RISCV_ADD32,
        RISCV_SUB32 = R_RISCV_SUB32,
        RISCV_ADD64 = R_RISCV_ADD64,
        RISCV_SUB64 = R_RISCV_SUB64,
        RISCV_RELAX = R_RISCV_RELAX,
        RISCV_ALIGN = R_RISCV_ALIGN,
    }
}

/// # s390x
impl RelocationType {
    constants! {
        S390_64 = R_390_64,
        S390_32 = R_390_32,
        S390_PC64 = R_390_PC64,
        S390_PC32 = R_390_PC32,
        S390_PC32DBL = R_390_PC32DBL,
        S390_PLT32DBL = R_390_PLT32DBL,
        S390_GOTENT = R_390_GOTENT,
        S390_TLS_GD64 = R_390_TLS_GD64,
        S390_TLS_GDCALL = R_390_TLS_GDCALL,
    }
}

/// # 64-bit PowerPC
impl RelocationType {
    constants! {
        PPC64_ADDR64 = R_PPC64_ADDR64,
        PPC64_ADDR32 = R_PPC64_ADDR32,
        PPC64_REL64 = R_PPC64_REL64,
        PPC64_REL32 = R_PPC64_REL32,
        PPC64_REL24 = R_PPC64_REL24,
        PPC64_REL16_HA = R_PPC64_REL16_HA,
        PPC64_REL16_LO = R_PPC64_REL16_LO,
        PPC64_TOC16_HA = R_PPC64_TOC16_HA,
        PPC64_TOC16_LO = R_PPC64_TOC16_LO,
        PPC64_TOC16_LO_DS = R_PPC64_TOC16_LO_DS,
    }
}

/// # LoongArch
impl RelocationType {
    constants! {
        LARCH_64 = R_LARCH_64,
        LARCH_32 = R_LARCH_32,
        LARCH_64_PCREL = R_LARCH_64_PCREL,
        LARCH_32_PCREL = R_LARCH_32_PCREL,
        LARCH_B26 = R_LARCH_B26,
        LARCH_PCALA_HI20 = R_LARCH_PCALA_HI20,
        LARCH_PCALA_LO12 = R_LARCH_PCALA_LO12,
        LARCH_GOT_PC_HI20 = R_LARCH_GOT_PC_HI20,
        LARCH_GOT_PC_LO12 = R_LARCH_GOT_PC_LO12,
        LARCH_CALL36 = R_LARCH_CALL36,
        LARCH_RELAX = R_LARCH_RELAX,
        LARCH_ALIGN = R_LARCH_ALIGN,
    }
}
