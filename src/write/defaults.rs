//! The values that the writer uses for attributes that the caller leaves unset.
//!
//! `lift` leaves an attribute out of a spec when it has its default value, so `lift` and the writer
//! must both take the defaults from here.

use object::elf;

use super::SectionType;
use super::symbols::{Binding, Entry, SymbolKind};
use crate::format::target::{Architecture, Target};

/// The alignment of the `.text` section that every object starts with, as in LLVM.
pub(crate) const TEXT_ALIGNMENT: u64 = 4;
/// The alignment of a raw section, or of a data item that is not mergeable.
pub(crate) const DATA_ALIGNMENT: u64 = 1;

pub(crate) const LABEL_BINDING: Binding = Binding::Local;
/// The binding of an undefined, absolute or common symbol.
pub(crate) const SECTIONLESS_BINDING: Binding = Entry::UNCLAIMED.binding;

/// The binding of a function or data item. A comdat one is weak, so that it also links with a
/// definition that is in no group.
#[inline]
pub(crate) fn item_binding(is_comdat: bool) -> Binding {
    if is_comdat { Binding::Weak } else { Binding::Global }
}

pub(crate) fn data_kind(is_thread_local: bool) -> SymbolKind {
    if is_thread_local { SymbolKind::Tls } else { SymbolKind::Object }
}

pub(crate) fn label_kind(is_thread_local: bool) -> SymbolKind {
    if is_thread_local { SymbolKind::Tls } else { SymbolKind::NoType }
}

/// The kind of an undefined, absolute or common symbol.
pub(crate) const fn sectionless_kind(is_common: bool) -> SymbolKind {
    if is_common { SymbolKind::Object } else { Entry::UNCLAIMED.kind }
}

/// Whether a symbol with this ELF binding and type uses a GNU extension. A retained section is a
/// GNU extension too, which callers check separately.
#[inline]
pub(crate) fn is_gnu_extension(binding: u8, kind: u8) -> bool {
    binding == elf::STB_GNU_UNIQUE.0 || kind == elf::STT_GNU_IFUNC.0
}

/// The default `EI_OSABI`. GNU ld honours GNU extensions only in a file that declares the GNU ABI.
pub(crate) fn os_abi(uses_gnu_extensions: bool) -> elf::OsAbi {
    if uses_gnu_extensions { elf::ELFOSABI_GNU } else { elf::ELFOSABI_NONE }
}

/// The type of the `.eh_frame` that the writer makes.
pub(crate) fn frame_type(target: Target) -> SectionType {
    match target.architecture() {
        Architecture::X86_64 => SectionType::X86_64_UNWIND,
        _ => SectionType::PROGBITS,
    }
}
