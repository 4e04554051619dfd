//! Symbols: their handles, their attributes, and the table that holds them.

mod table;

pub(crate) use table::{Entry, Place, SymbolTable};

use crate::write::index::SymbolIndex;

/// A handle to a name in one [`Object`](crate::Object), defined or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SymbolId {
    table: u32,
    index: SymbolIndex,
}

impl SymbolId {
    /// A number that stands for the symbol within its object.
    pub(crate) fn position(self) -> usize {
        self.index.get()
    }
}

/// A handle to a [`Section`](crate::Section) of one [`Object`](crate::Object).
// It is a nameless entry of the symbol table that is defined at the section's start. References to
// symbols and to sections can then be resolved in the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SectionId(pub(crate) SymbolId);

/// Which other objects see a symbol, and what a second definition means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Deserialize, serde::Serialize),
    serde(rename_all = "kebab-case")
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum Binding {
    /// Seen by this object only.
    Local = 0,
    /// Seen by all; a second definition is an error.
    Global = 1,
    /// Seen by all; gives way to another definition.
    Weak = 2,
    /// `STB_GNU_UNIQUE`: one definition in the whole process.
    Unique = 10,
}

/// Whether a symbol is seen outside the linked module.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Deserialize, serde::Serialize),
    serde(rename_all = "kebab-case")
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum Visibility {
    /// Exported, and may be preempted.
    #[default]
    Default = 0,
    /// Hidden, and never called from outside.
    Internal = 1,
    /// Not exported.
    Hidden = 2,
    /// Exported, but never preempted.
    Protected = 3,
}

impl Visibility {
    /// The visibility in a symbol's `st_other`.
    pub(crate) fn of(other: u8) -> Self {
        let all = [Self::Default, Self::Internal, Self::Hidden, Self::Protected];
        all[usize::from(other & Symbol::VISIBILITY_BITS)]
    }
}

/// What a symbol stands for: its ELF type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SymbolKind {
    /// `STT_NOTYPE`, as for a label.
    NoType = 0,
    /// `STT_OBJECT`.
    Object = 1,
    /// `STT_FUNC`.
    Function = 2,
    /// `STT_FILE`: the name of the source file, as a local absolute symbol.
    File = 4,
    /// `STT_COMMON`.
    Common = 5,
    /// `STT_TLS`.
    Tls = 6,
    /// `STT_GNU_IFUNC`: a function that returns the address to call.
    IndirectFunction = 10,
}

/// A symbol with its attributes.
///
/// A [`SymbolId`] converts to a `Symbol` with no attributes set, so you need this type only to
/// override a default.
///
/// ```
/// use probelf::{Binding, Function, Object, Symbol, Target, Visibility};
///
/// let mut object = Object::new(Target::X86_64);
/// let hook = object.symbol("hook")?;
/// let symbol = Symbol::new(hook).binding(Binding::Weak).visibility(Visibility::Hidden);
/// object.add_function(Function::new(symbol).code(&[0xc3]))?;
/// # Ok::<(), probelf::Error>(())
/// ```
///
/// The defaults depend on what the symbol is defined as:
///
/// | Defined as | Binding | Kind | Size |
/// |---|---|---|---|
/// | [`Function`](crate::Function) | weak in a COMDAT group, else global | function | of its code |
/// | [`Data`](crate::Data) | weak in a COMDAT group, else global | object or TLS | of its bytes |
/// | label | local | none, or TLS | 0 |
/// | [`Definition::Alias`] | the original's | the original's | the original's |
/// | any other [`Definition`] | global, or local for a file | none; object if common; TLS if undefined and a TLS relocation refers to it | 0 |
#[derive(Clone, Copy, Debug)]
pub struct Symbol {
    pub(crate) id: SymbolId,
    pub(crate) binding: Option<Binding>,
    pub(crate) kind: Option<SymbolKind>,
    pub(crate) size: Option<u64>,
    /// `st_other`.
    pub(crate) other: u8,
}

impl Symbol {
    const VISIBILITY_BITS: u8 = 0x3;

    /// A symbol with no attribute set.
    pub const fn new(id: SymbolId) -> Self {
        Self { id, binding: None, kind: None, size: None, other: 0 }
    }

    /// Sets the binding.
    pub const fn binding(self, binding: Binding) -> Self {
        Self { binding: Some(binding), ..self }
    }

    /// Sets the visibility.
    pub const fn visibility(self, visibility: Visibility) -> Self {
        Self { other: self.other & !Self::VISIBILITY_BITS | visibility as u8, ..self }
    }

    /// Sets the ELF type.
    pub const fn kind(self, kind: SymbolKind) -> Self {
        Self { kind: Some(kind), ..self }
    }

    /// Sets the size. For a function or data item, the default is the size of its contents.
    pub const fn size(self, size: u64) -> Self {
        Self { size: Some(size), ..self }
    }
}

/// # Exact control
///
/// These exist to reproduce the sections and symbols of another tool's object, as `lift` does.
/// A code generator rarely needs them.
impl Symbol {
    /// Sets the bits of `st_other` above the visibility, such as ppc64's local entry point.
    pub const fn other(self, bits: u8) -> Self {
        Self { other: self.other & Self::VISIBILITY_BITS | bits & !Self::VISIBILITY_BITS, ..self }
    }
}

impl From<SymbolId> for Symbol {
    fn from(id: SymbolId) -> Self {
        Self::new(id)
    }
}

/// What a symbol that is neither a function, a data item nor a label stands for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Definition {
    /// A symbol that another object defines. One that is referred to but never defined is undefined
    /// anyway, so you need this only to set attributes, or if nothing refers to it.
    Undefined,
    /// An absolute symbol with this value.
    Absolute(u64),
    /// Zeroed space of the symbol's size, which the linker allocates.
    Common {
        /// Its alignment in bytes.
        align: u64,
    },
    /// Another name for a symbol that is defined already.
    Alias(SymbolId),
}
