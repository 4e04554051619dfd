//! Tests of the command that need nothing but Rust.

#[path = "../support/mod.rs"]
mod support;

mod check;
mod diff;
mod files;
mod folders;
mod lift;
mod manual;
mod mutations;
mod probes;
mod profile;
mod record;
mod spec_errors;
mod spec_forms;
mod spec_limits;
mod spec_objects;
mod spec_pieces;
