//! Helpers that know nothing of object files.

pub(crate) mod escape;
pub(crate) mod hash;
pub mod limits;
#[cfg(feature = "golden")]
pub(crate) mod replace;
#[cfg(feature = "golden")]
pub(crate) mod text;
