//! Writes ELF relocatable objects with LLVM pseudo probes, without LLVM.
//!
//! Profile data must live and die with the code it describes. A comdat function's text,
//! relocations and probes therefore share one section group, which a linker keeps or drops as a
//! whole. Its descriptor gets a group of its own, because inlined copies still need it.
//!
//! ```
//! use probelf::{CfgHash, Function, Object, ProbeSite, Target};
//!
//! let mut object = Object::new(Target::X86_64);
//! let mut answer = Function::new(object.symbol("answer")?);
//! answer.comdat().cfg_hash(CfgHash(0xffff_ffff));
//! answer.code(&[0xb8, 42, 0, 0, 0, 0xc3]).probe(ProbeSite::block(1).at(0));
//! object.add_function(&answer)?;
//! assert!(object.to_bytes()?.starts_with(b"\x7fELF"));
//! # Ok::<(), probelf::Error>(())
//! ```
//!
//! Start at [`Object`].

#[cfg(feature = "cranelift")]
pub mod cranelift;
mod format;
mod golden;
pub mod profile;
mod read;
#[cfg(feature = "spec")]
pub mod spec;
mod util;
mod write;

pub use format::ByteOrder;
pub use format::probe::{CfgHash, Guid, Inlinee, Probe, ProbeKind, ProbeSite};
pub use format::target::{Architecture, RelocationFormat, RelocationType, Target, UnknownTarget};
pub use golden::{diff, groups};
pub use read::{ReadError, ReadErrorKind, check, probes};
#[cfg(feature = "spec")]
#[doc(inline)]
pub use spec::lift;
pub use util::limits;
pub use write::{
    Binding, Cause, CounterLinkage, Counters, Data, DataKind, Definition, DescriptorKey,
    DescriptorPlacement, Error, Function, Group, Object, Options, ProbeNaming, Reference,
    Relocation, Section, SectionFlags, SectionId, SectionRef, SectionType, Symbol, SymbolId,
    SymbolKind, Visibility,
};

/// The Rust examples in the README and the manual.
#[cfg(all(doctest, feature = "spec"))]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/goldens.md")]
#[allow(rustdoc::invalid_codeblock_attributes)]
struct Manual;
