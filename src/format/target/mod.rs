//! The machines that objects are written for.

pub(crate) mod access;
pub(crate) mod arm;
mod common_relocations;
pub(crate) mod instructions;
mod newer_names;
mod relaxation;
mod relocated_field;
mod relocation;
mod triple;
mod xcoff;

use object::elf;

pub use access::Access;
pub(crate) use relaxation::{DistancePair, Relaxation, RelaxedPadding};
pub use relocation::{RelocationFormat, RelocationType};
pub(crate) use relocation::{RelocationNames, relocation_names};
pub use triple::UnknownTarget;
pub(crate) use xcoff::{Effect, XcoffRelocation};

use crate::format::ByteOrder;

const RISCV_USUAL_FLAGS: u32 = elf::EF_RISCV_RVC.0 | elf::EF_RISCV_FLOAT_ABI_DOUBLE.0;
const PPC64_ELF_V2: u32 = 2;

/// An instruction set, in either byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Architecture {
    X86_64,
    I686,
    Aarch64,
    Arm,
    Riscv32,
    Riscv64,
    S390x,
    Ppc64,
    LoongArch64,
    /// 32-bit PowerPC, for AIX only.
    Ppc,
}

/// The file format of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ObjectFormat {
    /// The format of every target but AIX.
    Elf,
    /// AIX's format, which has neither groups nor pseudo probes. See `docs/targets.md`.
    Xcoff,
}

/// An architecture, a byte order, a file format, and the fields of the ELF header that identify the
/// ABI.
///
/// The constants describe each architecture's usual Linux ABI. For another ABI, parse a triple of
/// clang or rustc. `docs/targets.md` says what each part of one means.
///
/// ```
/// use probelf::Target;
///
/// assert_eq!("x86_64-unknown-linux-gnu".parse(), Ok(Target::X86_64));
/// assert_eq!("riscv64imac-unknown-none-elf".parse(), Ok(Target::RISCV64.with_flags(0x1)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    architecture: Architecture,
    byte_order: ByteOrder,
    object_format: ObjectFormat,
    pub(crate) flags: u32,
    /// `EI_OSABI`, or `None` to let the writer choose it from what the object uses.
    pub(crate) os_abi: Option<u8>,
    pub(crate) relocation_format: RelocationFormat,
    /// Whether ARM code is Thumb unless its function says otherwise.
    pub(crate) is_thumb: bool,
    /// `None` unless a triple has said which ARM it is.
    pub(crate) arm: Option<arm::ArmAttributes>,
}

impl Target {
    /// x86-64.
    pub const X86_64: Self = Self::new(Architecture::X86_64, 0);
    /// 32-bit x86.
    pub const I686: Self = Self::new(Architecture::I686, 0);
    /// Little-endian AArch64.
    pub const AARCH64: Self = Self::new(Architecture::Aarch64, 0);
    /// Little-endian ARM, EABI version 5.
    pub const ARM: Self = Self::new(Architecture::Arm, elf::EF_ARM_EABI_VER5.0);
    /// 32-bit RISC-V with compressed instructions and the double-float ABI.
    pub const RISCV32: Self = Self::new(Architecture::Riscv32, RISCV_USUAL_FLAGS);
    /// 64-bit RISC-V with compressed instructions and the double-float ABI.
    pub const RISCV64: Self = Self::new(Architecture::Riscv64, RISCV_USUAL_FLAGS);
    /// IBM Z.
    pub const S390X: Self = Self::new(Architecture::S390x, 0).big_endian();
    /// Little-endian 64-bit PowerPC, ELFv2.
    pub const PPC64LE: Self = Self::new(Architecture::Ppc64, PPC64_ELF_V2);
    /// Big-endian 64-bit PowerPC, ELFv2. ELFv1 is not offered, because there a function's symbol
    /// does not point to its code.
    pub const PPC64: Self = Self::PPC64LE.big_endian();
    /// LoongArch64 with the double-float ABI.
    pub const LOONGARCH64: Self = Self::new(
        Architecture::LoongArch64,
        elf::EF_LARCH_OBJABI_V1.0 | elf::EF_LARCH_ABI_DOUBLE_FLOAT.0,
    );
    /// 32-bit PowerPC under AIX, in XCOFF.
    pub const PPC_AIX: Self = Self::aix(Architecture::Ppc);
    /// 64-bit PowerPC under AIX, in XCOFF.
    pub const PPC64_AIX: Self = Self::aix(Architecture::Ppc64);

    const fn aix(architecture: Architecture) -> Self {
        Self { object_format: ObjectFormat::Xcoff, ..Self::new(architecture, 0).big_endian() }
    }

    const fn new(architecture: Architecture, flags: u32) -> Self {
        let relocation_format = match architecture {
            Architecture::I686 | Architecture::Arm => RelocationFormat::Rel,
            _ => RelocationFormat::Rela,
        };
        let (byte_order, object_format) = (ByteOrder::Little, ObjectFormat::Elf);
        Self {
            architecture,
            byte_order,
            object_format,
            flags,
            os_abi: None,
            relocation_format,
            is_thumb: false,
            arm: None,
        }
    }

    const fn big_endian(self) -> Self {
        Self { byte_order: ByteOrder::Big, ..self }
    }

    /// The instruction set.
    pub const fn architecture(self) -> Architecture {
        self.architecture
    }

    /// The order of an integer's bytes.
    pub const fn byte_order(self) -> ByteOrder {
        self.byte_order
    }

    /// The format of its objects.
    ///
    /// ```
    /// use probelf::{ObjectFormat, Target};
    ///
    /// assert_eq!("powerpc64-ibm-aix7.2".parse::<Target>()?.object_format(), ObjectFormat::Xcoff);
    /// # Ok::<(), probelf::UnknownTarget>(())
    /// ```
    pub const fn object_format(self) -> ObjectFormat {
        self.object_format
    }

    #[inline]
    pub(crate) const fn is_xcoff(self) -> bool {
        matches!(self.object_format, ObjectFormat::Xcoff)
    }

    /// The size of a pointer, in bytes.
    ///
    /// ```
    /// use probelf::{ByteOrder, Target};
    ///
    /// assert_eq!((Target::ARM.pointer_size(), Target::ARM.byte_order()), (4, ByteOrder::Little));
    /// assert_eq!((Target::S390X.pointer_size(), Target::S390X.byte_order()), (8, ByteOrder::Big));
    /// ```
    pub const fn pointer_size(self) -> usize {
        if self.is_64() { 8 } else { 4 }
    }

    pub(crate) const fn is_64(self) -> bool {
        use Architecture::*;
        !matches!(self.architecture, I686 | Arm | Riscv32 | Ppc)
    }

    pub(crate) const fn machine(self) -> elf::Machine {
        match self.architecture {
            Architecture::X86_64 => elf::EM_X86_64,
            Architecture::I686 => elf::EM_386,
            Architecture::Aarch64 => elf::EM_AARCH64,
            Architecture::Arm => elf::EM_ARM,
            Architecture::Riscv32 | Architecture::Riscv64 => elf::EM_RISCV,
            Architecture::S390x => elf::EM_S390,
            Architecture::Ppc => elf::EM_PPC,
            Architecture::Ppc64 => elf::EM_PPC64,
            Architecture::LoongArch64 => elf::EM_LOONGARCH,
        }
    }

    /// The default alignment of a function, in bytes.
    pub(crate) const fn function_alignment(self) -> u64 {
        use Architecture::*;
        match self.architecture {
            X86_64 | I686 | S390x | Ppc | Ppc64 => 16,
            Aarch64 | Arm | Riscv32 | Riscv64 | LoongArch64 => 4,
        }
    }

    /// The byte that pads the gaps between functions. It is `int3` on x86, where zeros would make a
    /// disassembler misread the instructions after them.
    pub(crate) const fn code_fill(self) -> u8 {
        match self.architecture {
            Architecture::X86_64 | Architecture::I686 => 0xcc,
            _ => 0,
        }
    }
}

/// # Exact control
///
/// These reproduce another tool's ELF header. A code generator needs them only for an unusual ABI.
impl Target {
    /// Overrides `e_flags`.
    pub const fn with_flags(self, flags: u32) -> Self {
        Self { flags, ..self }
    }

    /// Overrides `EI_OSABI`. By default it is GNU if the object has a retained section, a unique
    /// symbol or an indirect function, and System V otherwise.
    pub const fn with_os_abi(self, os_abi: u8) -> Self {
        Self { os_abi: Some(os_abi), ..self }
    }

    /// Overrides the ABI's choice of REL or RELA.
    pub const fn with_relocation_format(self, relocation_format: RelocationFormat) -> Self {
        Self { relocation_format, ..self }
    }
}
