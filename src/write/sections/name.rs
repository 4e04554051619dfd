//! Section names, kept as a well-known prefix and an interned stem.
//!
//! A name such as `.text.foo` therefore never has to be built as a string, and the string table
//! knows that the symbol `foo` can share its tail.

use crate::write::error::Cause;
use crate::write::index::SymbolIndex;
use crate::write::symbols::SymbolTable;

/// The well-known start of a section name.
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

/// A section name. `stem` is all that follows the prefix, held as an entry of the symbol table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Name {
    pub prefix: Prefix,
    pub stem: SymbolIndex,
}

impl Name {
    /// Splits `name` after its prefix, if it has one, and interns the rest.
    pub fn intern(name: &str, symbols: &mut SymbolTable) -> Result<Self, Cause> {
        use Prefix::*;
        if name.contains('\0') {
            return Err(Cause::NulInName { name: name.to_owned() });
        }
        // `DataRelRo` must be tried before `Data`, whose text it starts with.
        let (prefix, stem) = [Text, Rodata, DataRelRo, Data, Bss, Tdata, Tbss, ExceptTable]
            .into_iter()
            .find_map(|prefix| Some((prefix, name.strip_prefix(prefix.text())?)))
            .unwrap_or((None, name));
        Ok(Self { prefix, stem: symbols.intern(stem)? })
    }

    /// Whether the full name equals `name`.
    #[inline]
    pub fn is(self, name: impl AsRef<[u8]>, symbols: &SymbolTable) -> bool {
        name.as_ref().strip_prefix(self.prefix.text().as_bytes()) == Some(symbols.name(self.stem))
    }

    /// The full name, for an error message.
    pub fn spelled(self, symbols: &SymbolTable) -> String {
        self.prefix.text().to_owned() + &symbols.owned_name(self.stem)
    }
}
