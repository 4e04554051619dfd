//! Helpers that know nothing of object files.

pub mod escape;
pub(crate) mod excerpt;
pub(crate) mod hash;
pub mod limits;
pub(crate) mod pages;
#[cfg(feature = "golden")]
pub mod replace;
pub(crate) mod text;
