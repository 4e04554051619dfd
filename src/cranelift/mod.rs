//! A Cranelift [`Module`](module::Module) with comdat groups, pseudo probes and profiles.
//!
//! [`ObjectBuilder`], [`ObjectModule`] and [`ObjectProduct`] stand in for their namesakes in
//! `cranelift-object` on ELF targets.

#![allow(clippy::result_large_err, reason = "the error type is Cranelift's")]

mod builder;
mod counts;
mod data;
mod error;
mod flags;
mod functions;
mod instrumentation;
mod items;
mod marks;
mod numbering;
mod object_module;
pub mod optimize;
mod probes;
mod product;
mod profile_names;
mod references;
mod relocations;
mod sources;
mod symbol_check;
mod unwind;

pub use builder::ObjectBuilder;
pub use counts::{Counts, Flow};
pub use cranelift_codegen as codegen;
pub use cranelift_module as module;
pub use numbering::Numbering;
pub use object_module::ObjectModule;
pub use product::ObjectProduct;

/// Runs the Rust in the manual.
#[cfg(doctest)]
#[doc = concat!(include_str!("../../docs/cranelift.md"), include_str!("../../docs/profiles.md"))]
struct Manual;
