//! What the builder hands to a file format.

use super::error::Cause;
use super::index::{SectionIndex, SymbolIndex};
use super::options::Options;
use super::sections::{Referent, SectionManager};
use super::symbols::SymbolTable;
use crate::format::target::Target;
use crate::util::hash::Set;

/// Symbols that an object lists, apart from those its relocations refer to.
#[derive(Clone, Debug, Default)]
pub(crate) struct SymbolLists {
    /// The entries of `.llvm_addrsig`, or `None` if the object has no such section.
    pub address_significant: Option<Vec<Referent>>,
    /// Section symbols that are written even though nothing refers to them.
    pub kept: Vec<Referent>,
    /// Symbols that were asked to have no type, whatever their relocations imply.
    pub untyped: Set<SymbolIndex>,
}

/// Everything that the builder has gathered.
pub(crate) struct Model<'a> {
    pub target: Target,
    pub options: &'a Options,
    pub symbols: &'a SymbolTable,
    pub sections: &'a SectionManager,
    pub lists: &'a SymbolLists,
}

impl Model<'_> {
    /// The section that defines `symbol`. It is an error if there is none. An entry with an empty
    /// name is reported as a section handle whose section was never added.
    #[inline]
    pub fn section_of(&self, symbol: SymbolIndex) -> Result<SectionIndex, Cause> {
        self.symbols[symbol].section.ok_or_else(|| match self.symbols.owned_name(symbol) {
            name if name.is_empty() => Cause::UndefinedSection,
            name => Cause::UndefinedSymbol { name },
        })
    }
}
