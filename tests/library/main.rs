//! Tests of the library that need nothing but Rust.

#[path = "../support/mod.rs"]
mod support;

mod assertion;
mod building;
mod check;
mod decoding;
mod diff;
mod dump_text;
mod enum_numbers;
mod error_kinds;
mod lifting;
mod profile;
mod profile_memory;
mod profile_perf;
mod profile_recordings;
mod profile_units;
mod profile_writing;
mod refusals;
mod relaxation;
mod xcoff;
