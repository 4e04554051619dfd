//! What functions, data items and raw sections have in common.

use crate::format::target::RelocationType;
use crate::write::sections::{Group, SectionChoice};
use crate::write::symbols::{SectionId, Symbol, SymbolId};

/// A section, by its handle or by a symbol that it defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SectionRef(pub(super) SymbolId);

impl SectionRef {
    /// The section that defines `symbol`, which may be added later.
    pub const fn of(symbol: SymbolId) -> Self {
        Self(symbol)
    }
}

impl From<SectionId> for SectionRef {
    fn from(id: SectionId) -> Self {
        Self(id.0)
    }
}

/// What a relocation points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reference {
    /// No symbol, as for `R_RISCV_RELAX`.
    None,
    /// A symbol. One that is never defined is written as undefined and global.
    Symbol(SymbolId),
    /// The start of a section.
    ///
    /// Unwind and debug entries must point to a comdat function this way: its symbol would lead
    /// them to another object's copy once this one is dropped.
    Section(SectionRef),
}

impl From<SymbolId> for Reference {
    fn from(symbol: SymbolId) -> Self {
        Self::Symbol(symbol)
    }
}

impl From<SectionRef> for Reference {
    fn from(section: SectionRef) -> Self {
        Self::Section(section)
    }
}

impl From<SectionId> for Reference {
    fn from(section: SectionId) -> Self {
        Self::Section(section.into())
    }
}

/// A place that the linker fills in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub(super) offset: u32,
    pub(super) kind: RelocationType,
    pub(super) to: Reference,
    pub(super) addend: i64,
}

impl Relocation {
    /// A relocation at `offset` bytes into its function, data item or raw section.
    ///
    /// On a REL target the addend is added to the value in the relocated bytes. That works for
    /// data words and ARM branches; other instructions must come with their addend encoded.
    #[inline]
    pub fn new(offset: u32, kind: RelocationType, to: impl Into<Reference>, addend: i64) -> Self {
        Self { offset, kind, to: to.into(), addend }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Contents {
    pub bytes: Vec<u8>,
    /// Follow the bytes, without being spelled out.
    pub zeros: u64,
    pub relocations: Vec<Relocation>,
    pub labels: Vec<(u64, Symbol)>,
    pub align: Option<u64>,
    pub group: Option<Group>,
}

impl Contents {
    #[inline]
    pub fn size(&self) -> u64 {
        self.zeros.saturating_add(self.bytes.len() as u64)
    }

    #[inline]
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.relocations.clear();
        self.labels.clear();
        (self.zeros, self.align, self.group) = (0, None, None);
    }
}

/// The symbol of a function or data item, and where the item asks to go.
#[derive(Clone, Debug)]
pub(super) struct Placement {
    pub symbol: Symbol,
    pub section: SectionChoice,
    /// Apart from `section`, so that its memory is reused.
    pub section_name: String,
    pub offset: Option<u64>,
    pub retain: bool,
}

impl Placement {
    pub fn new(symbol: Symbol) -> Self {
        let section_name = String::new();
        Self { symbol, section: SectionChoice::Own, section_name, offset: None, retain: false }
    }

    /// For a choice that needs a name.
    pub fn choose(&mut self, section: SectionChoice, name: &str) {
        self.section = section;
        name.clone_into(&mut self.section_name);
    }

    #[inline]
    pub fn reset(&mut self, symbol: Symbol) {
        (self.symbol, self.section) = (symbol, SectionChoice::Own);
        (self.offset, self.retain) = (None, false);
    }
}

/// The setters of a type with a `contents` field.
macro_rules! contents_setters {
    () => {
        /// Adds a relocation. Relocations are written in the order given.
        #[inline]
        pub fn relocation(&mut self, relocation: $crate::write::Relocation) -> &mut Self {
            self.contents.relocations.push(relocation);
            self
        }

        /// Defines a further symbol, `offset` bytes in. It is local unless it says otherwise.
        pub fn label(
            &mut self,
            offset: u64,
            symbol: impl Into<$crate::write::Symbol>,
        ) -> &mut Self {
            self.contents.labels.push((offset, symbol.into()));
            self
        }

        /// Sets the alignment in bytes, a power of two.
        #[inline]
        pub fn align(&mut self, align: u64) -> &mut Self {
            self.contents.align = Some(align);
            self
        }

        /// Puts it in `group`, with everything that belongs to it.
        #[inline]
        pub fn group(&mut self, group: $crate::write::Group) -> &mut Self {
            self.contents.group = Some(group);
            self
        }
    };
}

/// The setters of a type with a `placement` field.
macro_rules! placement_setters {
    () => {
        /// Puts it in the COMDAT group named after its own symbol.
        #[inline]
        pub fn comdat(&mut self) -> &mut Self {
            self.group($crate::write::Group::Comdat(self.placement.symbol.id))
        }

        /// Puts it in the section called `name`, after other items that have the same group.
        pub fn section(&mut self, name: &str) -> &mut Self {
            self.choose_section($crate::write::sections::SectionChoice::Named, name)
        }

        /// Asks for any of the sections that the section manager knows, some of which need `name`.
        pub(crate) fn choose_section(
            &mut self,
            choice: $crate::write::sections::SectionChoice,
            name: &str,
        ) -> &mut Self {
            self.placement.choose(choice, name);
            self
        }

        /// Keeps its section through `--gc-sections`.
        pub fn retain(&mut self) -> &mut Self {
            self.placement.retain = true;
            self
        }
    };
}

/// The setters of a type with a `placement` field that only an exact copy of an object needs.
macro_rules! exact_placement_setters {
    () => {
        /// Puts it at the end of a raw section that has been added, and in that section's group.
        pub fn in_section(&mut self, section: $crate::write::SectionId) -> &mut Self {
            self.placement.section = $crate::write::sections::SectionChoice::Exact(section);
            self
        }

        /// Puts it at this offset in its section, which must not be taken yet.
        pub fn offset(&mut self, offset: u64) -> &mut Self {
            self.placement.offset = Some(offset);
            self
        }
    };
}

/// The setters of a type whose contents are data.
macro_rules! bytes_setters {
    () => {
        /// Appends bytes. They come before any [`zeros`](Self::zeros).
        pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
            self.contents.bytes.extend_from_slice(bytes);
            self
        }

        /// Ends it with `count` zero bytes.
        pub fn zeros(&mut self, count: u64) -> &mut Self {
            self.contents.zeros = count;
            self
        }
    };
}

pub(super) use {bytes_setters, contents_setters, exact_placement_setters, placement_setters};
