//! Tests that outside tools judge. They are ignored unless run by `cargo xtask test`, which
//! installs the tools.

#[path = "../support/mod.rs"]
mod support;

mod archives;
mod assembler;
mod check;
mod counter_modes;
mod counters;
mod decode_linked;
mod decode_profgen;
mod decode_seeded;
mod decode_symbols;
mod decode_tiny;
mod diff;
mod docs;
mod editors;
mod groups;
mod ledger;
mod lifted_defects;
mod linkers;
mod many_sections;
mod mapping;
mod package;
mod profiles;
mod relaxation;
mod round_trip;
mod specs;
mod targets;
mod triples;
mod xcoff;
