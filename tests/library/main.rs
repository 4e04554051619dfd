//! Tests of the library that need nothing but Rust.

#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "spec")]
mod assertion;
mod building;
#[cfg(feature = "spec")]
mod check;
mod decoding;
#[cfg(feature = "spec")]
mod diff;
#[cfg(feature = "spec")]
mod dump_text;
mod profile;
mod refusals;
