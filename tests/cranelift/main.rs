//! The Cranelift module, and the examples.

#[path = "../support/mod.rs"]
mod support;

mod addresses;
mod branch_protection;
mod case;
mod comdat;
mod counters;
mod debug_builder;
mod debug_product;
mod debug_thread_locals;
mod drop_in;
mod dwarf_kinds;
mod errors;
mod examples;
mod formats;
mod harness;
mod identities;
mod inline_stacks;
mod numbering;
mod optimizer;
mod own_frames;
mod probes;
mod random;
mod random_modules;
mod shipping;
mod source_lines;
mod threads;
mod trace;
