//! Checks that sizes, addresses and alignments are ones that the file can hold.

use super::Builder;
use crate::util::limits;
use crate::write::error::Cause;

impl Builder {
    /// Refuses a value that needs more than 32 bits if the file is a 32-bit one.
    #[inline]
    pub(super) fn check_fits(&self, field: &'static str, value: u64) -> Result<(), Cause> {
        if !self.target.is_64() && value > u32::MAX.into() {
            return Err(match self.target.is_xcoff() {
                true => Cause::TooLargeForXcoff { what: "bytes", value, limit: u32::MAX.into() },
                false => Cause::TooLargeForElf32 { field, value },
            });
        }
        Ok(())
    }
}

/// Whether a value fits in 32 bits as a signed or as an unsigned number. Either is fine, because
/// 32-bit address arithmetic wraps around.
pub(super) fn fits_32_bits(value: i64) -> bool {
    (i32::MIN.into()..=u32::MAX.into()).contains(&value)
}

#[inline]
pub(crate) fn check_alignment(align: u64) -> Result<u64, Cause> {
    if align.is_power_of_two() && align <= limits::ALIGNMENT {
        Ok(align)
    } else {
        Err(Cause::BadAlignment { align })
    }
}

pub(super) fn section_too_large() -> Cause {
    Cause::LimitExceeded { limit: u64::MAX, unit: "bytes in a section" }
}
