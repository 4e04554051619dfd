//! Reads a target from an architecture name or a triple.

use std::str::FromStr;

use object::elf;

use super::Target;
use crate::util::escape::Quoted;

/// A name that is not an architecture or triple that probelf writes objects for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unsupported target {}: {reason}", Quoted(.name))]
pub struct UnknownTarget {
    name: String,
    reason: String,
}

impl Target {
    /// Every supported target, under its canonical name.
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
        let refuse = |reason: String| UnknownTarget { name: name.to_owned(), reason };
        let triple = name.to_ascii_lowercase().replacen("x86-64", "x86_64", 1);
        let mut parts = triple.split('-');
        let mut target = parts.next().and_then(architecture).ok_or_else(|| {
            refuse(format!("the architectures are {}", Self::NAMED.map(|named| named.0).join(", ")))
        })?;
        const NOT_ELF: [&str; 10] = [
            "aix", "apple", "cygwin", "darwin", "macos", "mingw", "uefi", "win32", "windows", "zos",
        ];
        for part in parts {
            if NOT_ELF.iter().any(|system| part.starts_with(system)) {
                return Err(refuse(format!("{part} does not use ELF")));
            } else if part.ends_with("x32") || part.ends_with("ilp32") {
                return Err(refuse("32-bit ABIs of 64-bit machines are not supported".to_owned()));
            } else if part.starts_with("freebsd") {
                target.os_abi = Some(elf::ELFOSABI_FREEBSD.0);
            } else if part.starts_with("solaris") {
                target.os_abi = Some(elf::ELFOSABI_SOLARIS.0);
            } else if target == Self::LOONGARCH64
                && matches!(part, "softfloat" | "gnusf" | "muslsf")
            {
                target.flags = elf::EF_LARCH_OBJABI_V1.0 | elf::EF_LARCH_ABI_SOFT_FLOAT.0;
            }
        }
        Ok(target)
    }
}

/// The target for the first part of a triple, which may be an alias such as `amd64`.
fn architecture(name: &str) -> Option<Target> {
    let plain = match name {
        "amd64" => "x86_64",
        "i386" | "i486" | "i586" | "x86" => "i686",
        "arm64" => "aarch64",
        "powerpc64" => "ppc64",
        "powerpc64le" | "ppc64el" => "ppc64le",
        "systemz" => "s390x",
        "thumb" => "arm",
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
    Target::NAMED.iter().find(|named| named.0 == plain).map(|named| named.1).or_else(|| riscv(name))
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
