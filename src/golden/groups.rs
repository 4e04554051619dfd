//! Section group layouts, as `llvm-readelf -g` prints them.
//!
//! ```
//! use probelf::{Function, Object, Target, groups::Dump};
//!
//! let mut object = Object::new(Target::X86_64);
//! let mut function = Function::new(object.symbol("foo")?);
//! object.add_function(function.comdat().code(&[0xc3]))?;
//!
//! let dump = Dump::of_binary("foo.o".as_ref(), &object.to_bytes()?)?;
//! assert!(dump.to_string().starts_with("\nCOMDAT group section [    3] `.group' [foo]"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "golden")]
pub use super::error::{DumpError, DumpErrorKind};
pub use crate::read::groups::{Dump, Listing};
