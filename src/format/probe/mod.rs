//! The pseudo probe wire format. This module knows nothing of ELF.
//!
//! A probe marks a block or a call of a *source* function, and says where in the machine code it
//! ended up. The probes of one function symbol form trees: each node is a source function, and
//! its children are the functions inlined into it.
//!
//! | Record | Fields |
//! |---|---|
//! | node | GUID (8 bytes), probe count, child count, the probes, the children |
//! | child | index of the call site in the parent, then a node |
//! | probe | index, one byte of [`info`], address, and a discriminator if flagged |
//! | descriptor | GUID (8 bytes), CFG hash (8 bytes), name length, name |
//!
//! Counts and indices are ULEB128. An address is an SLEB128 distance from the previous probe, or
//! from the function symbol for the first probe of a tree, so the data needs no relocations
//! unless the linker may shorten the code. `encode::relaxed` covers that case.
//!
//! A reader finds that symbol by looking for a symbol name that hashes to the root's GUID. This
//! would fail when the symbol is not named after the source function, as when `foo.cold` holds
//! probes of `foo`. The root then starts with a *sentinel*: a special probe whose address field
//! holds the GUID of the symbol's name.

pub(crate) mod decode;
pub(crate) mod encode;
pub(crate) mod guids;
pub(crate) mod shrinkage;
#[cfg(test)]
mod test_support;
pub(crate) mod walk;

use std::fmt;

/// The largest index of a probe or call site that LLVM's profiles can hold.
pub(crate) const LARGEST_PROFILE_INDEX: u32 = u16::MAX as u32;

/// The bits of a probe's info byte.
mod info {
    pub const KIND: u8 = 0x0f;
    pub const RESERVED: u8 = 0x10;
    pub const SENTINEL: u8 = 0x20;
    pub const DISCRIMINATOR: u8 = 0x40;
    pub const DELTA: u8 = 0x80;
}

/// Identifies a source function in probes, descriptors and profiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Guid(pub u64);

impl Guid {
    /// The GUID of the function with this linkage name: the low half of the name's MD5.
    ///
    /// ```
    /// assert_eq!(probelf::Guid::of("foo").0, 6699318081062747564);
    /// ```
    pub fn of(name: impl AsRef<[u8]>) -> Self {
        Self(u128::from_le_bytes(md5::compute(name).0) as u64)
    }

    /// Parses a GUID literal such as `#123`, and returns `None` for any other text.
    ///
    /// Specs, the command's output and its arguments all use this form for a function whose name is
    /// unknown.
    ///
    /// ```
    /// use probelf::Guid;
    ///
    /// assert_eq!(Guid::from_literal("#123"), Some(Guid(123)));
    /// assert_eq!(Guid::from_literal("foo"), None);
    /// assert_eq!(Guid(123).literal().to_string(), "#123");
    /// ```
    pub fn from_literal(text: &str) -> Option<Self> {
        let digits = text.strip_prefix('#').filter(|digits| !digits.starts_with('+'))?;
        digits.parse().ok().map(Self)
    }

    /// Formats the GUID as a literal, which [`from_literal`](Self::from_literal) reads back.
    pub fn literal(self) -> impl fmt::Display {
        fmt::from_fn(move |f| write!(f, "#{self}"))
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A checksum of a function's control-flow graph, by which a stale profile is recognised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CfgHash(pub u64);

impl fmt::Display for CfgHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// What a probe marks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Deserialize, serde::Serialize),
    serde(rename_all = "kebab-case")
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum ProbeKind {
    /// A basic block.
    #[default]
    Block = 0,
    /// A call through a pointer.
    IndirectCall = 1,
    /// A call to a known function.
    DirectCall = 2,
}

/// A block or call of a source function, by its index, before it has a place in the machine code.
///
/// This is the safer way to make a [`Probe`]: each step takes one number, so the index and the
/// offset cannot be swapped.
///
/// ```
/// use probelf::{ProbeKind, ProbeSite};
///
/// let probe = ProbeSite::direct_call(4).at(12);
/// assert_eq!((probe.kind, probe.index, probe.offset), (ProbeKind::DirectCall, 4, 12));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProbeSite {
    kind: ProbeKind,
    index: u32,
}

impl ProbeSite {
    /// The block with this index. By convention the entry block has index 1.
    pub const fn block(index: u32) -> Self {
        Self { kind: ProbeKind::Block, index }
    }

    /// The call to a known function that has this index.
    pub const fn direct_call(index: u32) -> Self {
        Self { kind: ProbeKind::DirectCall, index }
    }

    /// The call through a pointer that has this index.
    pub const fn indirect_call(index: u32) -> Self {
        Self { kind: ProbeKind::IndirectCall, index }
    }

    /// Makes the probe that places this site `offset` bytes after the function's symbol.
    pub const fn at(self, offset: u32) -> Probe {
        Probe::new(self.kind, self.index, offset)
    }
}

/// A block or call of a source function, and its place in the machine code. Make one with
/// [`ProbeSite::at`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Probe {
    /// The number of the block or call within its source function.
    pub index: u32,
    /// Its distance in bytes from the function symbol. A call's probe belongs on the first byte of
    /// the call instruction. An empty last block has the offset of the function's end.
    pub offset: u32,
    /// What it marks.
    pub kind: ProbeKind,
    /// Distinguishes the copies of a block that was duplicated. 0 means no discriminator.
    pub discriminator: u32,
    /// An attribute bit that has no meaning yet and is passed through.
    pub reserved: bool,
}

impl Probe {
    /// A probe of any kind.
    pub const fn new(kind: ProbeKind, index: u32, offset: u32) -> Self {
        Self { index, offset, kind, discriminator: 0, reserved: false }
    }

    /// The probe of block `index`, found at `offset`.
    pub const fn block(index: u32, offset: u32) -> Self {
        Self::new(ProbeKind::Block, index, offset)
    }

    /// The same probe with a discriminator.
    pub const fn with_discriminator(self, discriminator: u32) -> Self {
        Self { discriminator, ..self }
    }
}

/// One step down an inline stack: `function` was inlined at its caller's probe `call_site`.
// The derived `Ord` must sort siblings as the format does, so do not reorder the fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Inlinee {
    /// The function that was inlined.
    pub function: Guid,
    /// The index of the call probe that it replaced.
    pub call_site: u32,
}
