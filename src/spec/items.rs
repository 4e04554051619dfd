//! The items of one object, which the builder and the renderer take one at a time.

use std::cell::OnceCell;
use std::num::NonZeroUsize;

use serde::Deserialize;

use super::fault::Fault;
use super::model::{Item, List};
use super::pipeline::{self, Visitor, Yield};
use super::syntax::{Keyed, Source};

/// Items that are parsed from a spec's text, or made from an object, each time that they are
/// visited. A fault gets the path of its item.
pub(crate) trait Items<'s> {
    fn each(&self, visit: &mut Visitor<'_, 's>) -> Result<(), Fault>;

    /// Visits one item again.
    fn again(&self, position: usize, visit: &mut Visitor<'_, 's>) -> Result<(), Fault> {
        self.each(&mut |at, item| if at == position { visit(at, item) } else { Ok(()) })
    }
}

impl<'s> Items<'s> for List<'s, Item<'s>> {
    fn each(&self, visit: &mut Visitor<'_, 's>) -> Result<(), Fault> {
        self.visit("item", visit)
    }
}

/// The `item` list of a spec that is being built.
pub(super) struct ListedItems<'s> {
    list: List<'s, Item<'s>>,
    threads: NonZeroUsize,
    /// Where each item starts. Most specs have none visited again, and never need this.
    starts: OnceCell<Result<Vec<Source<'s>>, Fault>>,
}

impl<'s> ListedItems<'s> {
    pub fn new(list: List<'s, Item<'s>>, threads: NonZeroUsize) -> Self {
        Self { list, threads, starts: OnceCell::new() }
    }
}

impl<'s> Items<'s> for ListedItems<'s> {
    fn each(&self, visit: &mut Visitor<'_, 's>) -> Result<(), Fault> {
        let List::InText(list) = self.list else { return self.list.each(visit) };
        let parse = |hand_over: &mut Yield<'_, 's>| {
            list.each(&mut |_, item| hand_over(item)).map_err(|fault| fault.under("item"))
        };
        pipeline::run(pipeline::may_spawn(self.threads, list.text.len()), parse, visit)
    }

    fn again(&self, position: usize, visit: &mut Visitor<'_, 's>) -> Result<(), Fault> {
        match &self.list {
            List::Held(items) => visit(position, &items[position]),
            List::InText(list) => {
                let starts = self.starts.get_or_init(|| list.elements());
                let start = starts.as_ref().map_err(Fault::clone)?[position];
                let item = start.node().and_then(Keyed::deserialize);
                item.and_then(|Keyed(item)| visit(position, &item))
            }
        }
        .map_err(|fault| fault.in_item(position))
    }
}
