//! Reads objects and linked files. All of it goes through the one ELF reader in `elf`.

pub mod check;
pub(crate) mod diff;
pub(crate) mod elf;
mod error;
pub(crate) mod groups;
pub mod probes;

pub use error::{ReadError, ReadErrorKind};
