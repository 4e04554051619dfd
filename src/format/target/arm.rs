//! The versions of 32-bit ARM, and the section `.ARM.attributes` that records an object's.
//!
//! A linker picks the instructions of its thunks and PLT entries by that section, and marks a
//! program as hard-float by it. A disassembler decodes by it.

use crate::format::ByteOrder;

/// A version of the architecture. Later ones that add only optional features count as these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ArmVersion {
    V4,
    V4T,
    V5T,
    V5TE,
    V6,
    V6T2,
    V6M,
    V7A,
    V7R,
    V7M,
    V7EM,
    V8A,
    V8R,
    V8MBase,
    V8MMain,
    V81MMain,
}

use ArmVersion::*;

impl ArmVersion {
    /// Each version's name in a triple, then its values of `Tag_CPU_arch`, `Tag_CPU_arch_profile`
    /// and `Tag_THUMB_ISA_use`. They are in the order of the enum.
    const TABLE: [(Self, &str, u8, u8, u8); 16] = [
        (V4, "v4", 1, 0, 0),
        (V4T, "v4t", 2, 0, 1),
        (V5T, "v5t", 3, 0, 1),
        (V5TE, "v5te", 4, 0, 1),
        (V6, "v6", 6, 0, 1),
        (V6T2, "v6t2", 8, 0, 2),
        (V6M, "v6m", 12, b'M', 1),
        (V7A, "v7a", 10, b'A', 2),
        (V7R, "v7r", 10, b'R', 2),
        (V7M, "v7m", 10, b'M', 2),
        (V7EM, "v7em", 13, b'M', 2),
        (V8A, "v8a", 14, b'A', 2),
        (V8R, "v8r", 15, b'R', 2),
        (V8MBase, "v8m.base", 16, b'M', 3),
        (V8MMain, "v8m.main", 17, b'M', 3),
        (V81MMain, "v8.1m.main", 21, b'M', 3),
    ];

    /// The version in the first part of a triple, such as `thumbv7em` or `armv7l`, if it has one.
    pub fn of_machine(machine: &str) -> Option<Self> {
        let name = match machine.trim_end_matches("eb") {
            "xscale" => return Some(V5TE),
            machine => &machine[machine.find('v')?..],
        };
        let exact = Self::TABLE.iter().find(|row| row.1 == name).map(|row| row.0);
        exact.or(match name.as_bytes()[1..] {
            [b'4', b't', ..] => Some(V4T),
            [b'4', ..] => Some(V4),
            [b'5', ..] if name.contains('e') => Some(V5TE),
            [b'5', ..] => Some(V5T),
            [b'6', .., b'm'] => Some(V6M),
            [b'6', ..] => Some(V6),
            [b'7', ..] => Some(V7A),
            [b'8' | b'9', ..] if !name.contains('m') => Some(V8A),
            _ => None,
        })
    }

    /// Whether it is a microcontroller profile, which has only Thumb code.
    pub fn is_microcontroller(self) -> bool {
        Self::TABLE[self as usize].3 == b'M'
    }

    pub fn name(self) -> &'static str {
        Self::TABLE[self as usize].1
    }

    pub fn all() -> impl Iterator<Item = Self> {
        Self::TABLE.into_iter().map(|row| row.0)
    }
}

/// What an ARM triple says of the code, beyond what the ELF header can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ArmAttributes {
    pub version: ArmVersion,
    /// Whether floating-point arguments are passed in floating-point registers.
    pub is_hard_float: bool,
}

impl ArmAttributes {
    /// The contents of `.ARM.attributes`. An attribute that is left out has the value 0.
    pub fn encode(self, order: ByteOrder) -> Vec<u8> {
        const FORMAT: u8 = b'A';
        const VENDOR: &[u8] = b"aeabi\0";
        const WHOLE_FILE: u8 = 1;
        const CPU_ARCH: u8 = 6;
        const CPU_ARCH_PROFILE: u8 = 7;
        const ARM_ISA_USE: u8 = 8;
        const THUMB_ISA_USE: u8 = 9;
        const ABI_VFP_ARGS: u8 = 28;
        let (.., architecture, profile, thumb) = ArmVersion::TABLE[self.version as usize];
        let mut tags = vec![CPU_ARCH, architecture];
        tags.extend((profile != 0).then_some([CPU_ARCH_PROFILE, profile]).iter().flatten());
        tags.extend([ARM_ISA_USE, (!self.version.is_microcontroller()).into()]);
        tags.extend((thumb != 0).then_some([THUMB_ISA_USE, thumb]).iter().flatten());
        tags.extend(self.is_hard_float.then_some([ABI_VFP_ARGS, 1]).iter().flatten());

        // Each part starts with its length, which counts the part's own heading too.
        let length = |bytes: usize| {
            let mut field = [0; 4];
            order.write(bytes as u64, &mut field);
            field
        };
        let of_file = [&[WHOLE_FILE][..], &length(5 + tags.len()), &tags].concat();
        [&[FORMAT][..], &length(4 + VENDOR.len() + of_file.len()), VENDOR, &of_file].concat()
    }
}
