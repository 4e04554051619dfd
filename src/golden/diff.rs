//! Compares group layouts: groups by signature, and their members by name.
//!
//! ```
//! use probelf::diff::{Diff, Options};
//! use probelf::{Function, Object, Target, groups::Dump};
//!
//! let mut object = Object::new(Target::X86_64);
//! let before = Dump::of_binary("foo.o".as_ref(), &object.to_bytes()?)?;
//! let mut function = Function::new(object.symbol("foo")?);
//! object.add_function(function.comdat().code(&[0xc3]))?;
//! let after = Dump::of_binary("foo.o".as_ref(), &object.to_bytes()?)?;
//!
//! let diff = Diff::new(&before, &after, Options::default());
//! assert_eq!(diff.to_string(), "+ group added: [3] `foo`, with `.text.foo`\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "golden")]
pub use super::assertion::{assert_groups, bless, bless_with};
pub use crate::read::diff::{Attribute, Change, ChangeKind, ChangedGroup, Diff, Name, Options};
pub use crate::read::groups::file_without_hashes;
