//! A Cranelift [`Module`](module::Module) with comdat groups, pseudo probes and profiles.
//!
//! [`ObjectBuilder`], [`ObjectModule`] and [`ObjectProduct`] stand in for their namesakes in
//! `cranelift-object`. For Mach-O and COFF they hand the work to that crate, and there are no
//! probes. The [`optimize`] module makes programs faster by a profile.

#![allow(clippy::result_large_err, reason = "the error type is Cranelift's")]

mod addresses;
mod batch;
mod branch_protection;
mod build_version;
mod builder;
mod control_flow;
mod counts;
mod data;
mod debug_info;
mod error;
mod file_format;
mod flags;
mod functions;
mod inlined;
mod instrumentation;
mod items;
mod locations;
mod marks;
mod numbering;
mod object_module;
pub mod optimize;
mod other_formats;
mod parallel;
mod prelude;
mod probes;
mod product;
mod profile_names;
mod references;
mod relocations;
mod s390x_pic;
mod source_lines;
mod sources;
mod symbol_check;
mod unwind;
mod wrapping;

pub use addresses::{data_address, function_address};
pub use build_version::{ApplePlatform, AppleVersion, BuildVersion};
pub use builder::ObjectBuilder;
pub use counts::{Counts, Flow};
pub use file_format::FileFormat;
pub use locations::{InlineFrame, InlineStack};
pub use numbering::Numbering;
pub use object_module::ObjectModule;
pub use product::ObjectProduct;

pub use super::{codegen, module};
