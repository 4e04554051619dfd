//! Keeps the work done on a file in proportion to its size.

use super::{File, ReadError};
use crate::limits;

/// The bytes that a reader may still go through. See [`limits::READ_FACTOR`].
pub(crate) struct Budget(usize);

impl Budget {
    pub fn of(file: &File) -> Self {
        Self(file.size().saturating_mul(limits::READ_FACTOR).saturating_add(16 << 20))
    }

    #[inline]
    pub fn spend(&mut self, bytes: usize) -> Result<(), ReadError> {
        self.0 = self.0.checked_sub(bytes).ok_or_else(Self::exhausted)?;
        Ok(())
    }

    #[cold]
    fn exhausted() -> ReadError {
        ReadError(format!(
            "names and sections overlap so much that they add up to over {} times the file's size",
            limits::READ_FACTOR
        ))
    }
}
