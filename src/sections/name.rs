//! Section names, kept as a well-known prefix and an interned stem.
//!
//! `.text.foo` is then never spelled out before it is written, and the string table can let the
//! symbol `foo` share its tail.

use crate::error::Cause;
use crate::index::SymbolIndex;
use crate::symbols::SymbolTable;

pub(crate) const TEXT: &str = ".text";
pub(crate) const PROBES: &str = ".pseudo_probe";
pub(crate) const DESCRIPTORS: &str = ".pseudo_probe_desc";
pub(crate) const DESCRIPTOR_SIGNATURE_PREFIX: &str = ".pseudo_probe_desc_";
pub(crate) const GNU_STACK: &str = ".note.GNU-stack";

/// In either naming.
pub(crate) fn is_probe_section(name: &[u8]) -> bool {
    matches!(name.strip_prefix(PROBES.as_bytes()), Some([] | [b'.', ..]))
}

pub(crate) fn is_profile_data(name: &str) -> bool {
    is_probe_section(name.as_bytes()) || name == DESCRIPTORS
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Prefix {
    None,
    Text,
    Rodata,
    DataRelRo,
    Data,
    Bss,
    Tdata,
    Tbss,
    ExceptTable,
}

impl Prefix {
    #[inline]
    pub const fn text(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Text => ".text.",
            Self::Rodata => ".rodata.",
            Self::DataRelRo => ".data.rel.ro.",
            Self::Data => ".data.",
            Self::Bss => ".bss.",
            Self::Tdata => ".tdata.",
            Self::Tbss => ".tbss.",
            Self::ExceptTable => ".gcc_except_table.",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Name {
    pub prefix: Prefix,
    pub stem: SymbolIndex,
}

impl Name {
    pub fn intern(name: &str, symbols: &mut SymbolTable) -> Result<Self, Cause> {
        use Prefix::*;
        if name.contains('\0') {
            return Err(Cause::NulInName { name: name.to_owned() });
        }
        let (prefix, stem) = [Text, Rodata, DataRelRo, Data, Bss, Tdata, Tbss, ExceptTable]
            .into_iter()
            .find_map(|prefix| Some((prefix, name.strip_prefix(prefix.text())?)))
            .unwrap_or((None, name));
        Ok(Self { prefix, stem: symbols.intern(stem)? })
    }

    #[inline]
    pub fn is(self, name: impl AsRef<[u8]>, symbols: &SymbolTable) -> bool {
        name.as_ref().strip_prefix(self.prefix.text().as_bytes()) == Some(symbols.name(self.stem))
    }

    pub fn spelled(self, symbols: &SymbolTable) -> String {
        self.prefix.text().to_owned() + &symbols.owned_name(self.stem)
    }
}
