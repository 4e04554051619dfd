//! Writes ELF relocatable objects with LLVM pseudo probes, without LLVM.
//!
//! A pseudo probe records which block or call of a source function ended up at a code address, so
//! that a sampling profiler can map addresses back to the source.
//!
//! A linker must keep or drop this profile data together with the code that it describes. A comdat
//! function's text, relocations and probes therefore share one section group, which the linker
//! keeps or drops as a whole. The function's descriptor, which holds its name and checksum, gets a
//! group of its own, because copies of the function that were inlined elsewhere still need it.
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
//! # Writing objects
//!
//! Start at [`Object`]. It hands out handles for symbols, takes [`Function`]s, [`Data`] items and
//! raw [`Section`]s, and writes the file. [`Target`] selects the machine, [`Options`] sets the
//! layout of the profile data, and [`Counters`] adds instrumentation counters. An [`Assembler`] appends
//! integers, distances and references to symbols in terms that suit every target, and [`Unwind`] gives a
//! function an unwind entry and an exception table.
//!
//! For [`Target::PPC64_AIX`] and [`Target::PPC_AIX`] the same calls write XCOFF, which has counters
//! but no probes.
//!
//! Setters under an "Exact control" heading are for reproducing another tool's object. A code
//! generator rarely needs them.
//!
//! # Modules
//!
//! | Module | Use it to | Feature |
//! |---|---|---|
//! | [`probes`] | decode the probes of an object or a linked file | |
//! | [`check`] | predict what a link will refuse, lose or misplace | |
//! | [`groups`] | list a file's section groups as `llvm-readelf -g` does | |
//! | [`diff`] | compare the section groups of two files | |
//! | [`profile`] | make, read, merge and write profiles | |
//! | [`limits`] | see the sizes past which input is refused | |
//! | `spec` | build an object from a description in TOML or JSON | `spec` |
//! | `lift` | turn an existing object into such a description | `spec` |
//! | `dwarf` | add debug info and unwind tables that gimli has built | `gimli` |
//! | `cranelift` | compile with Cranelift, with probes, comdat groups and an optimizer | `cranelift` |
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `golden` | group dumps as text, and `diff::bless` and `diff::assert_groups` for tests |
//! | `spec` | `golden`, and the `spec` and `lift` modules |
//! | `schema` | `spec`, and the JSON Schema of spec files |
//! | `recordings` | `profile::Profiler`, which reads the files of perf and callgrind |
//! | `zstd` | reading probe sections that are compressed with Zstandard |
//! | `cli` (default) | `schema`, `recordings`, `zstd`, and the `probelf` command |
//! | `gimli` | the `dwarf` module |
//! | `cranelift` | `gimli`, and the `cranelift` module, for Cranelift 0.135 |
//! | `cranelift-0_130` to `cranelift-0_137` | the same for that version, as `cranelift_0_130` and so on |
//!
//! A program that only writes or reads objects needs none of these, and can set
//! `default-features = false`.

// On docs.rs, each item is labelled with the feature that it needs.
#![cfg_attr(docsrs, feature(doc_cfg))]

// Some of `format` and `write` is used only by a front end, which may be turned off.
#[cfg_attr(not(all(feature = "spec", feature = "any-cranelift")), allow(dead_code, unused_imports))]
mod format;
mod golden;
pub mod profile;
mod read;
#[cfg(feature = "spec")]
pub mod spec;
mod util;
#[cfg(feature = "any-cranelift")]
#[path = "cranelift/versions.rs"]
mod versions;
#[cfg_attr(not(all(feature = "spec", feature = "any-cranelift")), allow(dead_code, unused_imports))]
mod write;

pub use format::ByteOrder;
pub use format::integer::IntegerKind;
pub use format::probe::{CfgHash, Guid, Inlinee, Probe, ProbeKind, ProbeSite};
pub use format::properties::Property;
pub use format::target::{
    Access, Architecture, ObjectFormat, RelocationFormat, RelocationType, Target, UnknownTarget,
};
pub use golden::{diff, groups};
pub use read::{ReadError, ReadErrorKind, check, probes};
#[cfg(feature = "spec")]
#[doc(inline)]
pub use spec::lift;
pub use util::limits;
#[cfg(feature = "gimli")]
#[doc(inline)]
pub use write::dwarf;
pub use write::{
    Assembler, Binding, Cause, CounterKey, CounterLinkage, Counters, Data, DataKind, Definition,
    DescriptorKey, DescriptorPlacement, Error, Function, Group, Object, Options, ProbeNaming,
    Reference, Relocation, Section, SectionFlags, SectionId, SectionRef, SectionType, Symbol,
    SymbolId, SymbolKind, Unwind, Visibility,
};

#[cfg(all(feature = "cranelift-0_130", not(doctest)))]
pub use versions::v0_130::cranelift as cranelift_0_130;
#[cfg(all(feature = "cranelift-0_131", not(doctest)))]
pub use versions::v0_131::cranelift as cranelift_0_131;
#[cfg(all(feature = "cranelift-0_132", not(doctest)))]
pub use versions::v0_132::cranelift as cranelift_0_132;
#[cfg(all(feature = "cranelift-0_133", not(doctest)))]
pub use versions::v0_133::cranelift as cranelift_0_133;
#[cfg(all(feature = "cranelift-0_134", not(doctest)))]
pub use versions::v0_134::cranelift as cranelift_0_134;
#[cfg(all(feature = "cranelift-0_136", not(doctest)))]
pub use versions::v0_136::cranelift as cranelift_0_136;
#[cfg(all(feature = "cranelift-0_137", not(doctest)))]
pub use versions::v0_137::cranelift as cranelift_0_137;
#[cfg(feature = "cranelift")]
pub use {versions::v0_135::cranelift, versions::v0_135::cranelift as cranelift_0_135};

/// Helpers that the `probelf` command shares with the library. They are no part of the API.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod for_the_command {
    pub use crate::util::{escape, replace};
}

/// Makes rustdoc run the Rust examples in the README and the manual as tests.
#[cfg(all(doctest, feature = "spec"))]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/goldens.md")]
#[allow(rustdoc::invalid_codeblock_attributes)]
struct Manual;
