//! Keeps the work done on a file in proportion to its size.

use crate::read::{ReadError, ReadErrorKind};
use crate::util::limits;

/// How many more bytes a reader may process. Many sections or symbols can point to the same bytes,
/// so without this a small file could take arbitrarily long. See [`limits::READ_FACTOR`].
pub(crate) struct Budget(usize);

impl Budget {
    pub fn for_size(size: usize) -> Self {
        Self(size.saturating_mul(limits::READ_FACTOR).saturating_add(16 << 20))
    }

    pub fn spend(&mut self, bytes: usize) -> Result<(), ReadError> {
        self.0 = self.0.checked_sub(bytes).ok_or_else(|| {
            let cause = format_args!(
                "names or contents are used so often that they add up to over {} times the file's size",
                limits::READ_FACTOR
            );
            ReadError::new(ReadErrorKind::LimitExceeded, cause)
        })?;
        Ok(())
    }
}
