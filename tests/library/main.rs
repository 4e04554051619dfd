//! Tests of the library that need nothing but Rust.

mod building;
mod decoding;
mod refusals;
