//! XCOFF's relocations.
//!
//! In the file a relocation has a type and a width. Our [`RelocationType`] stands for both: it is
//! the type's number if the width is the usual one, and has a higher bit set if not. `R_POS` always
//! has one set, because its number is that of [`RelocationType::NONE`].

use object::xcoff;

use super::{RelocationType, Target};

const WORD_SIZED: u32 = 0x40;
const NOT_NONE: u32 = 0x80;

/// # XCOFF
///
/// `docs/targets.md` says what each refers to. The numbers are not all those in the file.
impl RelocationType {
    /// `R_POS`: an address, as wide as a pointer.
    pub const XCOFF_POS: Self = Self(xcoff::R_POS.0 as u32 | NOT_NONE);
    /// `R_NEG`: subtracts an address, as wide as a pointer.
    pub const XCOFF_NEG: Self = Self(xcoff::R_NEG.0 as u32);
    /// `R_RBR`: the target of a `b` or `bl` instruction.
    pub const XCOFF_RBR: Self = Self(xcoff::R_RBR.0 as u32);
    /// `R_TOC`: the offset of the symbol's TOC entry, which is made on demand. It goes on the last
    /// two bytes of an instruction.
    pub const XCOFF_TOC: Self = Self(xcoff::R_TOC.0 as u32);
    /// `R_TOCU`: the upper half of that offset, for a TOC of any size.
    pub const XCOFF_TOCU: Self = Self(xcoff::R_TOCU.0 as u32);
    /// `R_TOCL`: the lower half of that offset.
    pub const XCOFF_TOCL: Self = Self(xcoff::R_TOCL.0 as u32);
    /// `R_REF`: changes no byte, but makes the binder keep the symbol as long as it keeps this item.
    pub const XCOFF_REF: Self = Self(xcoff::R_REF.0 as u32);

    pub(super) const XCOFF_POS_32: Self = Self(xcoff::R_POS.0 as u32 | WORD_SIZED);
    pub(super) const XCOFF_REL_32: Self = Self(xcoff::R_REL.0 as u32 | WORD_SIZED);
}

pub(super) const NAMES: [(&str, RelocationType); 13] = [
    ("R_POS", RelocationType::XCOFF_POS),
    ("R_POS_32", RelocationType::XCOFF_POS_32),
    ("R_NEG", RelocationType::XCOFF_NEG),
    ("R_NEG_32", RelocationType(xcoff::R_NEG.0 as u32 | WORD_SIZED)),
    ("R_REL", RelocationType(xcoff::R_REL.0 as u32)),
    ("R_REL_32", RelocationType::XCOFF_REL_32),
    ("R_RBR", RelocationType::XCOFF_RBR),
    ("R_BR", RelocationType(xcoff::R_BR.0 as u32)),
    ("R_TOC", RelocationType::XCOFF_TOC),
    ("R_TRL", RelocationType(xcoff::R_TRL.0 as u32)),
    ("R_TOCU", RelocationType::XCOFF_TOCU),
    ("R_TOCL", RelocationType::XCOFF_TOCL),
    ("R_REF", RelocationType::XCOFF_REF),
];

/// What an XCOFF relocation puts in its field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Add,
    Subtract,
    /// Adds the distance from the field.
    Relative,
    Branch,
    Toc,
    TocUpper,
    TocLower,
    KeepAlive,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct XcoffRelocation {
    pub r_rtype: xcoff::RelocationType,
    pub effect: Effect,
    /// How many bytes hold its field.
    pub size: usize,
}

impl XcoffRelocation {
    /// The width of the field in bits, less one, with a flag if the field is signed.
    pub fn r_rsize(self) -> u8 {
        const SIGNED: u8 = 0x80;
        let all_bits = self.size as u8 * 8;
        match self.effect {
            Effect::KeepAlive => 0,
            Effect::Branch => SIGNED | 25,
            Effect::Relative => SIGNED | (all_bits - 1),
            _ => all_bits - 1,
        }
    }
}

impl Target {
    /// What `kind` means in XCOFF, or `None` if it is not a type that we write.
    pub(crate) fn xcoff_relocation(self, kind: RelocationType) -> Option<XcoffRelocation> {
        NAMES.iter().find(|known| known.1 == kind)?;
        let r_rtype = xcoff::RelocationType((kind.0 & !(WORD_SIZED | NOT_NONE)) as u8);
        let data = if kind.0 & WORD_SIZED == 0 { self.pointer_size() } else { 4 };
        let (effect, size) = match r_rtype {
            xcoff::R_POS => (Effect::Add, data),
            xcoff::R_NEG => (Effect::Subtract, data),
            xcoff::R_REL => (Effect::Relative, data),
            xcoff::R_RBR | xcoff::R_BR => (Effect::Branch, 4),
            xcoff::R_TOC | xcoff::R_TRL => (Effect::Toc, 2),
            xcoff::R_TOCU => (Effect::TocUpper, 2),
            xcoff::R_TOCL => (Effect::TocLower, 2),
            // Its address must be inside its csect, or it would count as the next one's.
            _ => (Effect::KeepAlive, 1),
        };
        Some(XcoffRelocation { r_rtype, effect, size })
    }
}
