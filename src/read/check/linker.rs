//! The linkers whose behaviour `check` predicts.

use std::fmt;

/// A linker that a [`Finding`](super::Finding) can name. It displays as its usual name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "spec", derive(serde::Serialize), serde(rename_all = "lowercase"))]
#[non_exhaustive]
pub enum Linker {
    /// LLVM's linker.
    Lld,
    /// GNU ld, which `-fuse-ld=bfd` selects.
    Bfd,
    /// The other linker of GNU binutils.
    Gold,
    /// mold.
    Mold,
}

impl Linker {
    /// Every linker.
    pub const ALL: &[Self] = &[Self::Lld, Self::Bfd, Self::Gold, Self::Mold];
}

impl fmt::Display for Linker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Lld => "lld",
            Self::Bfd => "GNU ld",
            Self::Gold => "gold",
            Self::Mold => "mold",
        })
    }
}

/// Linkers as they stand in a sentence: "lld, gold and mold".
pub(super) fn listed(linkers: &[Linker]) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        linkers.iter().enumerate().try_for_each(|(position, linker)| match position {
            0 => write!(f, "{linker}"),
            _ if position + 1 == linkers.len() => write!(f, " and {linker}"),
            _ => write!(f, ", {linker}"),
        })
    })
}
