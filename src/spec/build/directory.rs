//! Names that may each have several meanings.

use std::borrow::Cow;

use crate::spec::fault::Fault;
use crate::util::escape::Quoted;
use crate::util::hash::Map;

/// Gives each name its meaning of the highest rank `R`. That is `None` if there are several.
pub(super) struct Directory<'s, T, R = ()>(Map<Cow<'s, str>, (R, Option<T>)>);

impl<T, R> Default for Directory<'_, T, R> {
    fn default() -> Self {
        Self(Map::default())
    }
}

impl<'s, T: Copy + PartialEq, R: Copy + PartialOrd> Directory<'s, T, R> {
    pub fn add(&mut self, name: Cow<'s, str>, meaning: T, rank: R) {
        let known = self.0.entry(name).or_insert((rank, Some(meaning)));
        if rank > known.0 {
            *known = (rank, Some(meaning));
        } else if rank == known.0 && known.1 != Some(meaning) {
            known.1 = None;
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.0.swap_remove(name);
    }

    /// The meaning of `name`, if it has any. It is a fault if it is ambiguous.
    pub fn get(&self, name: &str) -> Option<Result<T, Fault>> {
        let message =
            || format!("several items are called {}; refer to one by its `id`", Quoted(name));
        Some(self.0.get(name)?.1.ok_or_else(|| Fault::new(message())))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(|name| &**name)
    }
}
