//! Writes ELF relocatable objects with LLVM pseudo probes, without LLVM.
//!
//! Profile data must live and die with the code it describes. A comdat function's text,
//! relocations and probes therefore share one section group, which a linker keeps or drops as a
//! whole. Its descriptor gets a group of its own, because inlined copies still need it.
//!
//! ```
//! use probelf::{CfgHash, Function, Object, Probe, Target};
//!
//! let mut object = Object::new(Target::X86_64);
//! let mut answer = Function::new(object.symbol("answer")?);
//! answer.comdat().cfg_hash(CfgHash(0xffff_ffff));
//! answer.code(&[0xb8, 42, 0, 0, 0, 0xc3]).probe(Probe::block(1, 0));
//! object.add_function(&answer)?;
//! assert!(object.to_bytes()?.starts_with(b"\x7fELF"));
//! # Ok::<(), probelf::Error>(())
//! ```
//!
//! Start at [`Object`].

mod builder;
pub mod check;
#[cfg(feature = "cranelift")]
pub mod cranelift;
pub mod diff;
mod elf;
mod error;
pub mod groups;
mod index;
mod layout;
#[cfg(feature = "spec")]
pub mod lift;
pub mod limits;
mod options;
pub mod probes;
pub mod profile;
#[cfg(feature = "spec")]
mod replace;
mod sections;
#[cfg(feature = "spec")]
pub mod spec;
mod symbols;
mod target;
mod text;
mod wire;

pub use builder::{Counters, Data, Function, Object, Reference, Relocation, Section, SectionRef};
pub use elf::ReadError;
pub use error::{Cause, Error};
pub use options::{CounterLinkage, DescriptorKey, DescriptorPlacement, Options, ProbeNaming};
pub use sections::{DataKind, Group, SectionFlags, SectionType};
pub use symbols::{Binding, Definition, SectionId, Symbol, SymbolId, SymbolKind, Visibility};
pub use target::{Architecture, RelocationFormat, RelocationType, Target, UnknownTarget};
pub use wire::{CfgHash, Guid, Inlinee, Probe, ProbeKind};

/// The Rust examples in the README and the manual.
#[cfg(all(doctest, feature = "spec"))]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/goldens.md")]
#[allow(rustdoc::invalid_codeblock_attributes)]
struct Manual;
