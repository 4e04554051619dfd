//! Relocation types, by name and by purpose.

use std::sync::OnceLock;

use object::elf;

use super::{Architecture, Target};
use crate::util::hash::Map;

/// A relocation's number in its target's ABI.
///
/// The common types are constants here. [`Target::pointer_relocation`] and the methods beside it
/// choose a type by its purpose on any target, and [`Target::relocation`] finds any type by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RelocationType(pub u32);

/// Where a relocation's addend is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Deserialize, serde::Serialize),
    serde(rename_all = "kebab-case")
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum RelocationFormat {
    /// In the bytes that are relocated.
    Rel,
    /// In the relocation.
    Rela,
    /// In the relocation, which is stored in LLVM's compact encoding. lld reads it. GNU ld 2.40
    /// refuses it, and gold and mold 1.10 silently ignore it.
    Crel,
}

impl RelocationFormat {
    /// What goes before a section's name to name its relocations.
    #[inline]
    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::Rel => ".rel",
            Self::Rela => ".rela",
            Self::Crel => ".crel",
        }
    }
}

/// Each relocation's number, by its name. Where a number has several, the current one comes first.
pub(crate) type RelocationNames = Map<&'static str, RelocationType>;

/// The relocation names that the `object` crate knows for a machine.
fn known_names(machine: elf::Machine) -> impl Iterator<Item = (&'static str, u32)> {
    const HIGHEST_NAMED: u32 = 1100;
    let names = elf::machine_names(machine).r;
    (0..=HIGHEST_NAMED).filter_map(move |it| Some((names.name(elf::RelocationType(it))?, it)))
}

/// The relocation names of any machine, whether or not it is a target's.
pub(crate) fn relocation_names(machine: elf::Machine) -> RelocationNames {
    match Target::NAMED.iter().find(|named| named.1.machine() == machine) {
        Some(named) => named.1.relocation_names().clone(),
        None => known_names(machine).map(|(name, it)| (name, RelocationType(it))).collect(),
    }
}

impl Target {
    /// The relocation with this name.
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

    /// All of the architecture's relocation names, in a table that is built on first use.
    pub(crate) fn relocation_names(self) -> &'static RelocationNames {
        static TABLES: [OnceLock<Map<&str, RelocationType>>; 10] = [const { OnceLock::new() }; 10];
        if self.is_xcoff() {
            // Both widths have the same names, and no ELF target has this architecture.
            return TABLES[Architecture::Ppc as usize]
                .get_or_init(|| super::xcoff::NAMES.into_iter().collect());
        }
        TABLES[self.architecture as usize].get_or_init(|| {
            let known = known_names(self.machine());
            let newer = super::newer_names::of(self.architecture).iter().copied();
            newer.chain(known).map(|(name, number)| (name, RelocationType(number))).collect()
        })
    }

    /// Whether the symbol of such a relocation is a thread-local variable. Every ABI says so in the
    /// type's name.
    pub(crate) fn is_thread_local(self, kind: RelocationType) -> bool {
        let newer = super::newer_names::of(self.architecture).iter().filter(|it| it.1 == kind.0);
        let known = elf::machine_names(self.machine()).r.name(elf::RelocationType(kind.0));
        let mut names = newer.map(|it| it.0).chain(known);
        names.any(|name| ["TLS", "DTPMOD", "TPOFF", "TPREL"].iter().any(|it| name.contains(it)))
    }

    /// The same for each type below 1024. Only dynamic relocations have higher numbers.
    pub(crate) fn thread_local_relocations(self) -> &'static [bool; 1024] {
        static TABLES: [OnceLock<[bool; 1024]>; 10] = [const { OnceLock::new() }; 10];
        TABLES[self.architecture as usize].get_or_init(|| {
            std::array::from_fn(|it| self.is_thread_local(RelocationType(it as u32)))
        })
    }

    /// The relocation of a pointer: an absolute address, as wide as the target's pointers.
    ///
    /// With this, [`absolute32_relocation`](Self::absolute32_relocation) and
    /// [`relative32_relocation`](Self::relative32_relocation), a code generator can relocate data
    /// without knowing which target it is writing for.
    ///
    /// ```
    /// use probelf::{RelocationType, Target};
    ///
    /// assert_eq!(Target::X86_64.pointer_relocation(), RelocationType::X86_64_64);
    /// assert_eq!(Target::ARM.pointer_relocation(), RelocationType::ARM_ABS32);
    /// ```
    pub const fn pointer_relocation(self) -> RelocationType {
        match self.architecture {
            Architecture::X86_64 => RelocationType::X86_64_64,
            Architecture::Aarch64 => RelocationType::AARCH64_ABS64,
            Architecture::Riscv64 => RelocationType::RISCV_64,
            Architecture::S390x => RelocationType::S390_64,
            Architecture::Ppc64 if !self.is_xcoff() => RelocationType::PPC64_ADDR64,
            Architecture::Ppc | Architecture::Ppc64 => RelocationType::XCOFF_POS,
            Architecture::LoongArch64 => RelocationType::LARCH_64,
            Architecture::I686 | Architecture::Arm | Architecture::Riscv32 => {
                self.absolute32_relocation()
            }
        }
    }

    /// The relocation of a 32-bit absolute value, such as an offset into a DWARF section.
    pub const fn absolute32_relocation(self) -> RelocationType {
        match self.architecture {
            Architecture::X86_64 => RelocationType::X86_64_32,
            Architecture::I686 => RelocationType::I386_32,
            Architecture::Aarch64 => RelocationType::AARCH64_ABS32,
            Architecture::Arm => RelocationType::ARM_ABS32,
            Architecture::Riscv32 | Architecture::Riscv64 => RelocationType::RISCV_32,
            Architecture::S390x => RelocationType::S390_32,
            Architecture::Ppc64 if !self.is_xcoff() => RelocationType::PPC64_ADDR32,
            Architecture::Ppc | Architecture::Ppc64 => RelocationType::XCOFF_POS_32,
            Architecture::LoongArch64 => RelocationType::LARCH_32,
        }
    }

    /// The relocation of a 32-bit distance from the relocated place, as in a jump table or
    /// `.eh_frame`.
    pub const fn relative32_relocation(self) -> RelocationType {
        match self.architecture {
            Architecture::X86_64 => RelocationType::X86_64_PC32,
            Architecture::I686 => RelocationType::I386_PC32,
            Architecture::Aarch64 => RelocationType::AARCH64_PREL32,
            Architecture::Arm => RelocationType::ARM_REL32,
            Architecture::Riscv32 | Architecture::Riscv64 => RelocationType::RISCV_32_PCREL,
            Architecture::S390x => RelocationType::S390_PC32,
            Architecture::Ppc64 if !self.is_xcoff() => RelocationType::PPC64_REL32,
            Architecture::Ppc | Architecture::Ppc64 => RelocationType::XCOFF_REL_32,
            Architecture::LoongArch64 => RelocationType::LARCH_32_PCREL,
        }
    }
}
