//! A section's type and flags, and those that convention gives to a name or a kind of data.

use std::ops::BitOr;

use object::elf;

use super::name::Prefix;
use crate::format::names;
use crate::format::target::RelocationFormat;
use crate::write::index::SymbolIndex;

/// A section's `sh_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SectionType(pub u32);

impl SectionType {
    /// Bytes stored in the file.
    pub const PROGBITS: Self = Self(elf::SHT_PROGBITS.0);
    /// Notes for the linker or loader.
    pub const NOTE: Self = Self(elf::SHT_NOTE.0);
    /// Zeros that take no room in the file.
    pub const NOBITS: Self = Self(elf::SHT_NOBITS.0);
    /// Pointers to constructors.
    pub const INIT_ARRAY: Self = Self(elf::SHT_INIT_ARRAY.0);
    /// Pointers to destructors.
    pub const FINI_ARRAY: Self = Self(elf::SHT_FINI_ARRAY.0);
    /// Pointers to functions that run before the constructors.
    pub const PREINIT_ARRAY: Self = Self(elf::SHT_PREINIT_ARRAY.0);
    /// The type of `.eh_frame` on x86-64.
    pub const X86_64_UNWIND: Self = Self(elf::SHT_X86_64_UNWIND.0);

    pub(crate) const GROUP: Self = Self(elf::SHT_GROUP.0);
    const GNU_SFRAME: Self = Self(0x6fff_fff4);
}

/// A section's `sh_flags`. Combine them with `|`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SectionFlags(pub u64);

impl SectionFlags {
    /// Writable at run time.
    pub const WRITE: Self = Self(elf::SHF_WRITE.0);
    /// In memory at run time.
    pub const ALLOC: Self = Self(elf::SHF_ALLOC.0);
    /// Executable.
    pub const EXECUTE: Self = Self(elf::SHF_EXECINSTR.0);
    /// Equal entries may be merged.
    pub const MERGE: Self = Self(elf::SHF_MERGE.0);
    /// The entries are zero-terminated strings.
    pub const STRINGS: Self = Self(elf::SHF_STRINGS.0);
    /// Kept, dropped and ordered with the linked section. [`Section::link`](crate::Section::link)
    /// sets this for you.
    pub const LINK_ORDER: Self = Self(elf::SHF_LINK_ORDER.0);
    /// A member of a group. This is set for you on every section that is put in a group.
    pub const GROUP: Self = Self(elf::SHF_GROUP.0);
    /// Thread-local.
    pub const TLS: Self = Self(elf::SHF_TLS.0);
    /// The contents are compressed.
    pub const COMPRESSED: Self = Self(elf::SHF_COMPRESSED.0);
    /// Never garbage-collected.
    pub const RETAIN: Self = Self(elf::SHF_GNU_RETAIN.0);
    /// Left out of linked files.
    pub const EXCLUDE: Self = Self(elf::SHF_EXCLUDE.0);

    pub(crate) const INFO_LINK: Self = Self(elf::SHF_INFO_LINK.0);

    /// Whether all of `flags` are set.
    pub const fn contains(self, flags: Self) -> bool {
        self.0 & flags.0 == flags.0
    }
}

impl BitOr for SectionFlags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// What kind of section a [`Data`](crate::Data) item needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DataKind {
    /// `.rodata.<name>`.
    ReadOnly,
    /// `.data.rel.ro.<name>`: read-only once the loader has relocated it.
    RelocatedReadOnly,
    /// `.data.<name>`.
    Writable,
    /// `.bss.<name>`.
    ZeroFilled,
    /// `.tdata.<name>`.
    ThreadLocal,
    /// `.tbss.<name>`.
    ThreadLocalZeroFilled,
    /// `.rodata.cst<size>`: constants that the linker may merge.
    Constants {
        /// The size of each, in bytes.
        size: u8,
    },
    /// `.rodata.str<size>.<alignment>`: zero-terminated strings that the linker may merge.
    Strings {
        /// The size of a character, in bytes.
        char_size: u8,
    },
}

impl DataKind {
    /// The prefix of the name of an item's own section. `None` for the mergeable kinds, whose items
    /// share a section.
    pub(super) fn prefix(self) -> Option<Prefix> {
        match self {
            Self::ReadOnly => Some(Prefix::Rodata),
            Self::RelocatedReadOnly => Some(Prefix::DataRelRo),
            Self::Writable => Some(Prefix::Data),
            Self::ZeroFilled => Some(Prefix::Bss),
            Self::ThreadLocal => Some(Prefix::Tdata),
            Self::ThreadLocalZeroFilled => Some(Prefix::Tbss),
            Self::Constants { .. } | Self::Strings { .. } => None,
        }
    }

    pub(crate) fn header(self) -> Header {
        use {SectionFlags as F, SectionType as T};
        let (kind, flags, entry_size) = match self {
            Self::ReadOnly => (T::PROGBITS, F::ALLOC, 0),
            Self::RelocatedReadOnly | Self::Writable => (T::PROGBITS, F::WRITE, 0),
            Self::ZeroFilled => (T::NOBITS, F::WRITE, 0),
            Self::ThreadLocal => (T::PROGBITS, F::WRITE | F::TLS, 0),
            Self::ThreadLocalZeroFilled => (T::NOBITS, F::WRITE | F::TLS, 0),
            Self::Constants { size } => (T::PROGBITS, F::MERGE, size),
            Self::Strings { char_size } => (T::PROGBITS, F::MERGE | F::STRINGS, char_size),
        };
        Header { entry_size: entry_size.into(), ..Header::new(kind, flags | F::ALLOC) }
    }
}

/// The part of a section header that many sections share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub kind: SectionType,
    pub flags: SectionFlags,
    pub entry_size: u64,
    pub link: Link,
    /// Overrides the target's choice between REL and RELA.
    pub relocation_format: Option<RelocationFormat>,
}

/// What a section's `sh_link` points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    None,
    /// The section that defines this symbol or section handle.
    SectionOf(SymbolIndex),
    SymbolTable,
}

impl Header {
    pub const TEXT: Self = Self::new(
        SectionType::PROGBITS,
        SectionFlags(SectionFlags::ALLOC.0 | SectionFlags::EXECUTE.0),
    );

    pub const fn new(kind: SectionType, flags: SectionFlags) -> Self {
        Self { kind, flags, entry_size: 0, link: Link::None, relocation_format: None }
    }

    /// The header of a raw section that sets none of its own.
    pub fn of_raw(name: &str) -> Self {
        Self::conventional(name).unwrap_or(Self::new(SectionType::PROGBITS, SectionFlags(0)))
    }

    /// The header that assemblers and linkers assume for a section of this name, or `None` if the
    /// name is not a well-known one.
    pub fn conventional(name: &str) -> Option<Self> {
        let is = |family: &str| {
            name.strip_prefix(family).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let size_after = |family: &str| name.strip_prefix(family)?.split('.').next()?.parse().ok();
        let pointers = |kind| Self::new(kind, SectionFlags::ALLOC | SectionFlags::WRITE);
        Some(if let Some(size @ 1..) = size_after(".rodata.cst") {
            DataKind::Constants { size }.header()
        } else if let Some(char_size @ (1 | 2 | 4)) = size_after(".rodata.str") {
            DataKind::Strings { char_size }.header()
        } else if is(".text") || matches!(name, ".init" | ".fini") {
            Self::TEXT
        } else if is(".rodata")
            || is(".gcc_except_table")
            || is(".eh_frame")
            || matches!(name, ".rodata1" | ".llvm_stackmaps" | ".llvm_faultmaps")
        {
            DataKind::ReadOnly.header()
        } else if name == ".sframe" {
            Self::new(SectionType::GNU_SFRAME, SectionFlags::ALLOC)
        } else if is(".data") || is(".sdata") || name == ".data1" {
            DataKind::Writable.header()
        } else if is(".bss") || is(".sbss") {
            DataKind::ZeroFilled.header()
        } else if is(".tdata") {
            DataKind::ThreadLocal.header()
        } else if is(".tbss") {
            DataKind::ThreadLocalZeroFilled.header()
        } else if is(".init_array") {
            pointers(SectionType::INIT_ARRAY)
        } else if is(".fini_array") {
            pointers(SectionType::FINI_ARRAY)
        } else if is(".preinit_array") {
            pointers(SectionType::PREINIT_ARRAY)
        } else if name.starts_with(".note") && name != names::GNU_STACK {
            Self::new(SectionType::NOTE, SectionFlags(0))
        } else {
            return Self::unloaded(name);
        })
    }

    /// The header of a well-known section that only tools read.
    fn unloaded(name: &str) -> Option<Self> {
        const PREFIXES: [&str; 4] = [".debug_", ".zdebug_", ".gnu.warning", ".gnu_debug"];
        const NAMES: [&str; 7] =
            [names::GNU_STACK, ".comment", ".debug", ".line", ".stab", ".stabstr", ".stack_sizes"];
        if !PREFIXES.iter().any(|it| name.starts_with(it)) && !NAMES.contains(&name) {
            return None;
        }
        // Split debug info stays out of the program.
        let (name, flags) = match name.strip_suffix(".dwo") {
            Some(name) => (name, SectionFlags::EXCLUDE),
            None => (name, SectionFlags(0)),
        };
        Some(if matches!(name, ".debug_str" | ".debug_line_str") {
            let flags = flags | SectionFlags::MERGE | SectionFlags::STRINGS;
            Self { entry_size: 1, ..Self::new(SectionType::PROGBITS, flags) }
        } else {
            Self::new(SectionType::PROGBITS, flags)
        })
    }
}
