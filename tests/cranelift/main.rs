//! The Cranelift module, and the examples.

#[path = "../support/mod.rs"]
mod support;

mod comdat;
mod drop_in;
mod errors;
mod examples;
mod harness;
mod numbering;
mod probes;
mod random;
