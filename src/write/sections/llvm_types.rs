//! The section types that LLVM has added to ELF.

use super::SectionType;

macro_rules! llvm_types {
    ($($name:ident = $number:literal,)*) => {
        /// # LLVM's types
        impl SectionType {
            $(
                #[doc = concat!("`SHT_", stringify!($name), "`.")]
                pub const $name: Self = Self($number);
            )*

            pub(crate) const LLVM: &[(&str, Self)] =
                &[$((concat!("SHT_", stringify!($name)), Self::$name)),*];
        }
    };
}

llvm_types! {
    LLVM_ODRTAB = 0x6fff_4c00,
    LLVM_LINKER_OPTIONS = 0x6fff_4c01,
    LLVM_ADDRSIG = 0x6fff_4c03,
    LLVM_DEPENDENT_LIBRARIES = 0x6fff_4c04,
    LLVM_SYMPART = 0x6fff_4c05,
    LLVM_PART_EHDR = 0x6fff_4c06,
    LLVM_PART_PHDR = 0x6fff_4c07,
    LLVM_CALL_GRAPH_PROFILE = 0x6fff_4c09,
    LLVM_BB_ADDR_MAP = 0x6fff_4c0a,
    LLVM_OFFLOADING = 0x6fff_4c0b,
    LLVM_LTO = 0x6fff_4c0c,
    LLVM_JT_SIZES = 0x6fff_4c0d,
    LLVM_CFI_JUMP_TABLE = 0x6fff_4c0e,
    LLVM_CALL_GRAPH = 0x6fff_4c0f,
}
