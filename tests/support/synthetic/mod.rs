//! Programs, recordings and raw profiles that are made without any tool.

#![allow(dead_code, reason = "each test program uses a different part")]

pub mod perf_data;
pub mod program;
pub mod raw;

/// The text of a profile without its last line, which must state its unit.
#[track_caller]
pub fn without_unit(profile: &str) -> &str {
    profile.rsplit_once("# probelf unit: ").expect("the profile states its unit").0
}
