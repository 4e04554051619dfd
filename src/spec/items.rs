//! The items of one object, which the builder and the renderer take one at a time.

use super::fault::Fault;
use super::model::{Item, List, Place};

pub(crate) type Visitor<'v, 's> = dyn FnMut(Place, &Item<'s>) -> Result<(), Fault> + 'v;

/// Items that are parsed from a spec's text, or made from an object, each time that they are
/// visited. A fault gets the path of its item.
pub(crate) trait Items<'s> {
    /// Visits each item. Returns whether they turned out to be the last value of a spec's text.
    fn each(&self, visit: &mut Visitor<'_, 's>) -> Result<bool, Fault>;

    /// Visits one item again.
    fn again(&self, place: Place, visit: &mut Visitor<'_, 's>) -> Result<(), Fault> {
        self.each(&mut |at, item| {
            if at.position == place.position { visit(at, item) } else { Ok(()) }
        })
        .map(drop)
    }
}

impl<'s> Items<'s> for List<'s, Item<'s>> {
    fn each(&self, visit: &mut Visitor<'_, 's>) -> Result<bool, Fault> {
        self.visit_ahead("item", visit)
    }

    fn again(&self, place: Place, visit: &mut Visitor<'_, 's>) -> Result<(), Fault> {
        self.revisit("item", place, |item| visit(place, item))
    }
}
