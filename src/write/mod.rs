//! Writes objects.
//!
//! An item takes one path from a front end to the file:
//!
//! 1. `builder` checks it, and copies it in whole or not at all.
//! 2. `sections`, the section manager, decides the name, flags, group and link of its section.
//! 3. `model` is a read-only view of everything gathered, which is the input of a file format.
//! 4. `elf` fixes every index and offset, and then writes the file in one pass. For AIX,
//!    `xcoff` takes its place, and `output` chooses between the two.
//!
//! `#[inline(always)]` marks the larger helpers that run for each function, symbol or section
//! header, and that the compiler would otherwise call. Measure with `cargo xtask bench` before you
//! add or remove one.

mod builder;
pub(crate) mod defaults;
#[cfg(feature = "gimli")]
pub mod dwarf;
mod elf;
mod error;
mod index;
mod model;
mod options;
mod output;
pub(crate) mod sections;
mod symbols;
mod xcoff;

pub use builder::{
    Assembler, Counters, Data, Function, Object, Reference, Relocation, Section, SectionRef, Unwind,
};
pub use error::{Cause, Error};
pub use options::{
    CounterKey, CounterLinkage, DescriptorKey, DescriptorPlacement, Options, ProbeNaming,
};
pub use sections::{DataKind, Group, SectionFlags, SectionType};
pub use symbols::{Binding, Definition, SectionId, Symbol, SymbolId, SymbolKind, Visibility};
pub(crate) use {
    builder::{Contents, Finisher, check_alignment},
    output::Output,
};
