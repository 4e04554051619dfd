//! Limits on what a few bytes of a spec can ask for any amount of.

use crate::util::limits;
use crate::write::Cause;

#[derive(Clone, Copy)]
pub(crate) struct Budget {
    spent: u64,
    limit: u64,
    unit: &'static str,
}

impl Budget {
    /// For the zeros that the pieces of one object ask for.
    pub fn of_zeros() -> Self {
        Self { spent: 0, limit: limits::FILL, unit: "bytes of padding and stored zeros" }
    }

    /// For text that is given once and repeated for each of many things, in all of a spec's objects.
    pub fn of_repeats() -> Self {
        let unit = "bytes of repeated unit names and inherited keys";
        Self { spent: 0, limit: limits::REPEATED, unit }
    }

    /// Returns `bytes`, which is then known to be a size that fits in memory.
    pub fn spend(&mut self, bytes: u64) -> Result<usize, Cause> {
        let Self { spent, limit, unit } = *self;
        if bytes > limit - spent {
            return Err(Cause::LimitExceeded { limit, unit });
        }
        self.spent += bytes;
        Ok(bytes as usize)
    }
}
