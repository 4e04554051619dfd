//! Golden group dumps: reading their text, blessing them, and asserting that an object matches one.
//!
//! A golden may also be a spec, so this sits above both `read` and `spec`. `groups` and `diff` are
//! the public modules, which join what is here to the dumps and comparisons of `read`.

pub mod diff;
pub mod groups;

#[cfg(feature = "golden")]
mod assertion;
#[cfg(feature = "golden")]
mod error;
#[cfg(feature = "golden")]
mod lines;
#[cfg(feature = "golden")]
mod parse;
#[cfg(feature = "golden")]
mod rewrite;
#[cfg(feature = "golden")]
mod sorted;
#[cfg(feature = "golden")]
mod source;
