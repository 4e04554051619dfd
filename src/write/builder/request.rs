//! What each kind of item asks `staging` to add.

use super::contents::{Contents, Placement};
use super::mapping::Mapping;
use crate::write::defaults;
use crate::write::index::SymbolIndex;

/// Contents to be staged, and how to place them in their section.
pub(super) struct Request<'a> {
    pub contents: &'a Contents,
    /// The exact offset that was asked for. `None` means the next aligned one.
    pub offset: Option<u64>,
    pub default_align: u64,
    pub retain: bool,
    /// The symbol of the function or data item. Raw contents have none.
    pub owner: Option<SymbolIndex>,
    /// What the contents are, if they go in an executable section. `None` means the target's usual
    /// kind of code.
    pub mapping: Option<Mapping>,
}

impl<'a> Request<'a> {
    /// The request of a function or data item, whose default alignment is `align`. An item that
    /// asks for an exact offset has no default alignment.
    #[inline]
    pub fn item(
        placement: &Placement,
        contents: &'a Contents,
        owner: SymbolIndex,
        align: u64,
    ) -> Self {
        let Placement { offset, retain, .. } = *placement;
        let default_align = if offset.is_some() { 1 } else { align };
        Self { contents, offset, default_align, retain, owner: Some(owner), mapping: None }
    }

    /// The request for contents that define no function or data symbol.
    pub fn raw(contents: &'a Contents) -> Self {
        Self {
            contents,
            offset: None,
            default_align: defaults::DATA_ALIGNMENT,
            retain: false,
            owner: None,
            mapping: None,
        }
    }

    #[inline]
    pub fn mapped_as(self, mapping: Option<Mapping>) -> Self {
        Self { mapping, ..self }
    }

    pub fn retained(self, retain: bool) -> Self {
        Self { retain, ..self }
    }
}
