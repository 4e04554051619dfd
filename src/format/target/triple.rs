//! Reads a target from an architecture name or a triple.

use std::str::FromStr;

use object::elf;

use super::arm::{ArmAttributes, ArmVersion};
use super::{Architecture, PPC64_ELF_V2, Target};
use crate::format::ByteOrder;
use crate::util::escape::Quoted;

/// A name that is not an architecture or triple that probelf writes objects for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unsupported target {}: {reason}", Quoted(.name))]
pub struct UnknownTarget {
    name: String,
    reason: String,
}

impl Target {
    /// Every ELF target, under its canonical name.
    pub(crate) const NAMED: [(&str, Self); 12] = [
        ("x86_64", Self::X86_64),
        ("i686", Self::I686),
        ("aarch64", Self::AARCH64),
        ("aarch64_be", Self::AARCH64.big_endian()),
        ("arm", Self::ARM),
        ("armeb", Self::ARM.big_endian()),
        ("riscv32", Self::RISCV32),
        ("riscv64", Self::RISCV64),
        ("s390x", Self::S390X),
        ("ppc64", Self::PPC64),
        ("ppc64le", Self::PPC64LE),
        ("loongarch64", Self::LOONGARCH64),
    ];
}

impl FromStr for Target {
    type Err = UnknownTarget;

    fn from_str(name: &str) -> Result<Self, UnknownTarget> {
        let target = Self::of_any_abi(name)?;
        if target.is_elf_v1() {
            let reason = "its ABI is ELFv1, where a function's symbol does not point to its code; \
                          for ELFv2, use `ppc64`";
            return Err(UnknownTarget { name: name.to_owned(), reason: reason.to_owned() });
        }
        Ok(target)
    }
}

impl Target {
    /// Whether it is PowerPC with the ABI in which a function's symbol names an entry of `.opd`.
    pub(crate) fn is_elf_v1(self) -> bool {
        self.architecture == Architecture::Ppc64 && !self.is_xcoff() && self.flags != PPC64_ELF_V2
    }

    /// Like `from_str`, but accepts PowerPC's ELFv1 too. A spec may ask for that ABI, since it can
    /// write the `.opd` section by hand.
    pub(crate) fn of_any_abi(name: &str) -> Result<Self, UnknownTarget> {
        let refuse = |reason: String| UnknownTarget { name: name.to_owned(), reason };
        let triple = name.to_ascii_lowercase().replacen("x86-64", "x86_64", 1);
        let (machine, rest) = triple.split_once('-').unwrap_or((&triple, ""));
        if System(rest).is_one_of(&["aix"]) {
            return match machine {
                "powerpc" | "ppc" | "ppc32" => Ok(Self::PPC_AIX),
                "powerpc64" | "ppc64" => Ok(Self::PPC64_AIX),
                _ => Err(refuse("AIX runs only on `powerpc` and `powerpc64`".to_owned())),
            };
        }
        let mut target = architecture(machine).ok_or_else(|| {
            refuse(format!("the architectures are {}", Self::NAMED.map(|named| named.0).join(", ")))
        })?;
        // An architecture by itself means its usual Linux ABI.
        if rest.is_empty() {
            return Ok(target);
        }
        const NOT_ELF: [&str; 9] =
            ["apple", "cygwin", "darwin", "macos", "mingw", "uefi", "win32", "windows", "zos"];
        for part in rest.split('-') {
            if NOT_ELF.iter().any(|system| part.starts_with(system)) {
                return Err(refuse(format!("{part} does not use ELF")));
            } else if part.ends_with("x32") || part.ends_with("ilp32") {
                return Err(refuse("32-bit ABIs of 64-bit machines are not supported".to_owned()));
            }
        }
        target.adapt_to(machine, System(rest));
        Ok(target)
    }

    /// Changes what the system's ABI has otherwise than Linux's.
    fn adapt_to(&mut self, machine: &str, system: System) {
        const OS_ABIS: [(&[&str], elf::OsAbi); 4] = [
            (&["freebsd", "ps4"], elf::ELFOSABI_FREEBSD),
            (&["openbsd"], elf::ELFOSABI_OPENBSD),
            (&["solaris", "illumos"], elf::ELFOSABI_SOLARIS),
            (&["hermit"], elf::ELFOSABI_STANDALONE),
        ];
        self.os_abi = OS_ABIS.iter().find(|abi| system.is_one_of(abi.0)).map(|abi| abi.1.0);
        match self.architecture {
            Architecture::Arm => {
                self.is_thumb |= system.is_one_of(&["fuchsia", "vita"]);
                let named = self.arm.map(|arm| arm.version);
                let version = named.or((!machine.contains('v')).then(|| system.usual_arm()));
                let is_hard_float = system.is_hard_float_arm();
                self.arm = version.map(|version| ArmAttributes { version, is_hard_float });
            }
            // Without extensions in the name, clang assumes no floating point on bare metal.
            Architecture::Riscv32 | Architecture::Riscv64
                if matches!(machine, "riscv32" | "riscv64") && !system.is_hosted() =>
            {
                self.flags = elf::EF_RISCV_RVC.0
            }
            // ELFv1 is the default, and clang marks it by leaving the flags 0.
            Architecture::Ppc64 if self.byte_order == ByteOrder::Big && !system.has_elf_v2() => {
                self.flags = 0
            }
            Architecture::LoongArch64 if system.is_one_of(&["softfloat", "gnusf", "muslsf"]) => {
                self.flags = elf::EF_LARCH_OBJABI_V1.0 | elf::EF_LARCH_ABI_SOFT_FLOAT.0
            }
            Architecture::LoongArch64 if system.is_one_of(&["gnuf32", "muslf32"]) => {
                self.flags = elf::EF_LARCH_OBJABI_V1.0 | elf::EF_LARCH_ABI_SINGLE_FLOAT.0
            }
            _ => {}
        }
    }
}

/// All of a triple after its architecture. Its parts are recognised in any position, because the
/// vendor is often left out.
#[derive(Clone, Copy)]
struct System<'a>(&'a str);

impl System<'_> {
    /// Whether a part is one of `names`, with or without a version after it.
    fn is_one_of(self, names: &[&str]) -> bool {
        self.0.split('-').any(|part| names.iter().any(|name| part.starts_with(name)))
    }

    /// Whether it names an operating system that clang knows, or VxWorks, which rustc does.
    fn is_hosted(self) -> bool {
        const SYSTEMS: &str = "linux freebsd kfreebsd netbsd openbsd dragonfly fuchsia solaris \
            haiku rtems hermit hurd serenity liteos managarm ps4 ps5 lv2 elfiamcu wasi emscripten \
            amdhsa vulkan vxworks";
        SYSTEMS.split(' ').any(|name| self.is_one_of(&[name]))
    }

    fn is_hard_float_arm(self) -> bool {
        self.0.ends_with("eabihf") || self.is_one_of(&["fuchsia"])
    }

    /// The version that clang takes a plain `arm` or `thumb` for.
    fn usual_arm(self) -> ArmVersion {
        match () {
            () if self.is_one_of(&["fuchsia"]) => ArmVersion::V8A,
            () if self.is_one_of(&["haiku"]) => ArmVersion::V6,
            () if self.is_one_of(&["netbsd"]) && !self.0.contains("eabi") => ArmVersion::V4,
            () if self.is_one_of(&["netbsd"]) => ArmVersion::V5TE,
            () if self.is_one_of(&["openbsd"]) || self.is_hard_float_arm() => ArmVersion::V7A,
            () => ArmVersion::V5TE,
        }
    }

    /// Whether big-endian PowerPC uses ELFv2 here. FreeBSD has since version 13.
    fn has_elf_v2(self) -> bool {
        let is_new_freebsd = |part: &str| {
            let major = part.strip_prefix("freebsd").and_then(|version| version.split('.').next());
            major.is_some_and(|major| !matches!(major.parse(), Ok(1..13)))
        };
        self.is_one_of(&["musl", "ohos", "liteos", "openbsd", "gnuelfv2"])
            || self.0.split('-').any(is_new_freebsd)
    }
}

/// The target for the first part of a triple, which may be an alias such as `amd64`.
fn architecture(name: &str) -> Option<Target> {
    let plain = match name {
        "amd64" | "x86_64h" => "x86_64",
        "i386" | "i486" | "i586" | "i786" | "i886" | "i986" | "x86" => "i686",
        "arm64" | "aarch64v8r" => "aarch64",
        "powerpc64" => "ppc64",
        "powerpc64le" | "ppc64el" => "ppc64le",
        "systemz" => "s390x",
        "thumb" | "xscale" => "arm",
        "xscaleeb" => "armeb",
        _ if name.starts_with("armebv") || name.starts_with("thumbeb") => "armeb",
        _ if name.starts_with("armv") || name.starts_with("thumbv") => {
            if name.ends_with("eb") {
                "armeb"
            } else {
                "arm"
            }
        }
        _ => name,
    };
    let named = Target::NAMED.iter().find(|named| named.0 == plain).map(|named| named.1);
    let mut target = named.or_else(|| riscv(name))?;
    if target.architecture == Architecture::Arm {
        let version = ArmVersion::of_machine(name);
        target.is_thumb =
            name.starts_with("thumb") || version.is_some_and(ArmVersion::is_microcontroller);
        target.arm = version.map(|version| ArmAttributes { version, is_hard_float: false });
    }
    Some(target)
}

/// Reads a RISC-V name with extensions, such as `riscv32imac`. The extensions decide `e_flags`,
/// including the float ABI.
fn riscv(name: &str) -> Option<Target> {
    let (target, extensions) = match name.split_at_checked(7)? {
        ("riscv32", extensions) => (Target::RISCV32, extensions),
        ("riscv64", extensions) => (Target::RISCV64, extensions),
        _ => return None,
    };
    if extensions.starts_with("a2") {
        return Some(target); // An application profile, such as `a23`.
    }
    if !extensions.starts_with(['i', 'e', 'g'])
        || !extensions.chars().all(|c| "iegmafdcv".contains(c))
    {
        return None;
    }
    let compressed = if extensions.contains('c') { elf::EF_RISCV_RVC.0 } else { 0 };
    let embedded = if extensions.starts_with('e') { elf::EF_RISCV_RVE.0 } else { 0 };
    let float = match () {
        () if extensions.contains(['g', 'd']) => elf::EF_RISCV_FLOAT_ABI_DOUBLE.0,
        () if extensions.contains('f') => elf::EF_RISCV_FLOAT_ABI_SINGLE.0,
        () => elf::EF_RISCV_FLOAT_ABI_SOFT.0,
    };
    Some(target.with_flags(compressed | float | embedded))
}
