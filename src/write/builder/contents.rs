//! What functions, data items and raw sections have in common.

use crate::format::integer::IntegerKind;
use crate::format::target::RelocationType;
use crate::write::sections::{Group, SectionChoice};
use crate::write::symbols::{SectionId, Symbol, SymbolId};

/// A section, by its handle or by a symbol that it defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SectionRef(pub(in crate::write) SymbolId);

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
    /// Unwind and debug entries must point to a comdat function this way. If they used its symbol
    /// and the linker dropped this copy of the function, they would describe another object's copy.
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
    /// Whether it may lie outside its item.
    pub(super) is_unchecked: bool,
}

impl Relocation {
    /// A relocation at `offset` bytes into its function, data item or raw section.
    ///
    /// A REL target, such as 32-bit x86 or ARM, has no addend field, so the addend is added to the
    /// value in the relocated bytes. That works for data words and ARM branches. For any other
    /// instruction, encode the addend in the instruction yourself and pass 0.
    ///
    /// ```
    /// use probelf::{Data, Object, Relocation, Target};
    ///
    /// // A pointer to the fifth byte of `buffer`, on any target.
    /// let target = Target::AARCH64;
    /// let mut object = Object::new(target);
    /// let buffer = object.symbol("buffer")?;
    /// let mut pointer = Data::new(object.symbol("pointer")?);
    /// pointer.zeros(target.pointer_size() as u64);
    /// pointer.relocation(Relocation::new(0, target.pointer_relocation(), buffer, 4));
    /// object.add_data(&pointer)?;
    /// # Ok::<(), probelf::Error>(())
    /// ```
    #[inline]
    pub fn new(offset: u32, kind: RelocationType, to: impl Into<Reference>, addend: i64) -> Self {
        Self { offset, kind, to: to.into(), addend, is_unchecked: false }
    }

    pub(crate) fn kind(self) -> RelocationType {
        self.kind
    }

    pub(crate) fn unchecked(self, is_unchecked: bool) -> Self {
        Self { is_unchecked, ..self }
    }
}

/// A field that is to hold the distance between two symbols.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Distance {
    pub offset: u32,
    pub kind: IntegerKind,
    pub size: u8,
    /// The symbol that it counts from, and the one that it leads to.
    pub ends: [SymbolId; 2],
    pub addend: i64,
    /// How many of the item's relocations come before any that it needs.
    pub relocations_before: u32,
}

/// The fields that a function, a data item and a raw section all have.
#[derive(Clone, Debug, Default)]
pub(crate) struct Contents {
    pub bytes: Vec<u8>,
    /// The number of zero bytes that follow `bytes`. Only the count is kept.
    pub zeros: u64,
    pub relocations: Vec<Relocation>,
    /// Extra symbols inside the item, each with its offset from the item's start.
    pub labels: Vec<(u64, Symbol)>,
    pub distances: Vec<Distance>,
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
        self.distances.clear();
        (self.zeros, self.align, self.group) = (0, None, None);
    }
}

/// The symbol of a function or data item, and where the item asks to go.
#[derive(Clone, Debug)]
pub(super) struct Placement {
    pub symbol: Symbol,
    pub section: SectionChoice,
    /// The name that some choices of `section` need. It is not a field of `SectionChoice`, so that
    /// its allocation survives a `reset`.
    pub section_name: String,
    pub offset: Option<u64>,
    pub retain: bool,
}

impl Placement {
    pub fn new(symbol: Symbol) -> Self {
        let section_name = String::new();
        Self { symbol, section: SectionChoice::Own, section_name, offset: None, retain: false }
    }

    /// Sets the choice of section, together with the name that the choice needs.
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
        pub(crate) fn contents_mut(&mut self) -> &mut $crate::write::Contents {
            &mut self.contents
        }

        /// Adds a relocation. Relocations are written in the order given.
        #[inline]
        pub fn relocation(&mut self, relocation: $crate::write::Relocation) -> &mut Self {
            self.contents.relocations.push(relocation);
            self
        }

        /// Defines another symbol, `offset` bytes from the start. Its binding is local by default.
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

        /// Puts it in `group`, together with everything that belongs to it: its relocations, and
        /// for a function, its probes and attached sections.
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

        /// Puts it in the section called `name`. Items with the same section name and the same
        /// group share one section, in the order they are added.
        pub fn section(&mut self, name: &str) -> &mut Self {
            self.choose_section($crate::write::sections::SectionChoice::Named, name)
        }

        /// Sets any [`SectionChoice`](crate::write::sections::SectionChoice), including those with
        /// no public setter. `name` is ignored unless the choice needs one.
        pub(crate) fn choose_section(
            &mut self,
            choice: $crate::write::sections::SectionChoice,
            name: &str,
        ) -> &mut Self {
            self.placement.choose(choice, name);
            self
        }

        /// Marks its section `SHF_GNU_RETAIN`, so that `--gc-sections` keeps it.
        pub fn retain(&mut self) -> &mut Self {
            self.placement.retain = true;
            self
        }
    };
}

/// The setters for the "Exact control" block of a type with a `placement` field.
macro_rules! exact_placement_setters {
    () => {
        /// Appends it to a raw section, which must have been added already. It joins that section's
        /// group.
        pub fn in_section(&mut self, section: $crate::write::SectionId) -> &mut Self {
            self.placement.section = $crate::write::sections::SectionChoice::Exact(section);
            self
        }

        /// Puts it at this offset in its section. The offset must not be before the end of what the
        /// section already holds.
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
