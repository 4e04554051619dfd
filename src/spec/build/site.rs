//! Where something is in a spec, for a fault that is found only after its item has gone by.

use crate::spec::fault::Fault;

/// An item, or an element of one of its lists.
#[derive(Clone, Copy)]
pub(super) struct Site {
    /// The item's position.
    pub item: usize,
    /// The key of the list, and the position in it.
    pub within: Option<(&'static str, usize)>,
}

impl Site {
    pub fn of_item(item: usize) -> Self {
        Self { item, within: None }
    }

    pub fn in_list(self, key: &'static str, position: usize) -> Self {
        Self { within: Some((key, position)), ..self }
    }

    /// The key that has the name of the item or label here.
    pub fn name_key(self) -> &'static str {
        if matches!(self.within, None | Some(("symbols", _))) { "name" } else { "label" }
    }

    /// Puts the path to here in front of the fault's.
    pub fn blame(self, fault: Fault) -> Fault {
        match self.within {
            Some((key, position)) => fault.in_list(key, position).in_item(self.item),
            None => fault.in_item(self.item),
        }
    }
}
