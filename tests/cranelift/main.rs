//! The Cranelift module, and the examples.

#[path = "../support/mod.rs"]
mod support;

mod case;
mod comdat;
mod counters;
mod drop_in;
mod errors;
mod examples;
mod harness;
mod numbering;
mod probes;
mod random;
mod trace;
