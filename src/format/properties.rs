//! `.note.gnu.property`, in which an object says which hardening features its code is fit for.

use object::elf;

use super::target::{Architecture, Target};

/// A feature that a linker turns on for a program only if every object in it is fit for that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Deserialize, serde::Serialize),
    serde(rename_all = "kebab-case")
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum Property {
    /// x86: each target of an indirect branch starts with `endbr`.
    Ibt,
    /// x86: the code works with a shadow stack.
    Shstk,
    /// AArch64: each target of an indirect branch is a landing pad.
    Bti,
    /// AArch64: return addresses are signed.
    Pac,
    /// AArch64: the code works with a guarded control stack.
    Gcs,
}

impl Property {
    pub(crate) const ALL: [Self; 5] = [Self::Ibt, Self::Shstk, Self::Bti, Self::Pac, Self::Gcs];

    pub(crate) fn name(self) -> &'static str {
        ["ibt", "shstk", "bti", "pac", "gcs"][self as usize]
    }

    pub(crate) fn machines(self) -> &'static str {
        if matches!(self, Self::Ibt | Self::Shstk) { "x86" } else { "AArch64" }
    }

    /// The type of the entry that holds it, and its bit there. `None` if the target lacks it.
    pub(crate) fn place(self, target: Target) -> Option<(u32, u32)> {
        use Architecture::*;
        let (x86, aarch64) =
            (elf::GNU_PROPERTY_X86_FEATURE_1_AND.0, elf::GNU_PROPERTY_AARCH64_FEATURE_1_AND.0);
        match (self, target.architecture()) {
            (Self::Ibt, X86_64 | I686) => Some((x86, 1)),
            (Self::Shstk, X86_64 | I686) => Some((x86, 2)),
            (Self::Bti, Aarch64) => Some((aarch64, 1)),
            (Self::Pac, Aarch64) => Some((aarch64, 2)),
            (Self::Gcs, Aarch64) => Some((aarch64, 4)),
            _ => None,
        }
    }
}

/// Where in a note the bits of its features are.
pub(crate) const FEATURES: std::ops::Range<usize> = 24..28;

/// The note that lists these, which is empty if there are none. Fails with one that the target lacks.
pub(crate) fn note(target: Target, properties: &[Property]) -> Result<Vec<u8>, Property> {
    let (mut kind, mut features) = (0, 0);
    for &property in properties {
        let (entry, bit) = property.place(target).ok_or(property)?;
        (kind, features) = (entry, features | bit);
    }
    if features == 0 {
        return Ok(Vec::new());
    }
    // The entry is its type, the size of its value, and that value, padded to the size of a pointer.
    let entry_size = 12usize.next_multiple_of(target.pointer_size());
    let words = [4, entry_size as u32, elf::NT_GNU_PROPERTY_TYPE_0.0, 0, kind, 4, features];
    let mut note = vec![0; 16 + entry_size];
    note.chunks_mut(4).zip(words).for_each(|(to, word)| target.byte_order().write(word.into(), to));
    note[12..16].copy_from_slice(b"GNU\0");
    Ok(note)
}

/// Whether LLVM starts the note with the mapping symbol `$d`.
pub(crate) fn is_marked_as_data(target: Target) -> bool {
    target.architecture() == Architecture::Aarch64
}
