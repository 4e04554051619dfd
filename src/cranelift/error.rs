//! The failures that Cranelift's `ModuleError` has no variant for.

use std::panic::{self, AssertUnwindSafe};

use super::file_format::FileFormat;
use super::prelude::*;
use crate::format::probe::CfgHash;
use crate::util::escape::Quoted;

/// What is wrong with an item. Each message is worded to follow the item's kind and name.
#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("{feature} only for ELF, and this object is {format}")]
    ElfOnly { feature: &'static str, format: FileFormat },
    #[error("it is declared with {0:?} linkage but never defined")]
    NeverDefined(Linkage),
    #[error("it is not defined in this module")]
    NotDefined,
    #[error("it has no contents; call `define` or `define_zeroinit` on its description")]
    Uninitialized,
    #[error("it is declared both as thread-local and as not")]
    ThreadLocalMismatch,
    #[error(
        "it is defined in the inner module of an `OptimizingModule`, which would not see it; define it in the wrapper"
    )]
    RoundTheWrapper,
    #[error("its comdat group must be set before it is defined")]
    ComdatAfterDefinition,
    #[error("it is local, so it cannot give its name to a comdat group that other units share")]
    LocalComdat,
    #[error("COFF cannot keep a `used` comdat whose name has a double quote")]
    QuoteInKeptName,
    #[error("it refers to {}, which is not declared in this module", Quoted(.0))]
    UnknownReference(String),
    #[error("the relocation {kind:?} at offset {offset} does not exist in ELF for this target")]
    UnsupportedRelocation { kind: Reloc, offset: u32 },
    #[error("it has no unwind entry to point to an exception table")]
    NoUnwindEntry,
    #[error("it has an exception table already")]
    SecondExceptionTable,
    #[error(
        "it has an exception table from `define_exception_table`, and also an unwind entry of the front end's own, which cannot point to that table"
    )]
    SecondUnwindEntry,
    #[error("gimli cannot write it: {0}")]
    Gimli(gimli::write::Error),
    #[error("it has not been added")]
    SectionNotAdded,
    #[error("it has been added already")]
    SectionAddedTwice,
    #[error("a relocation at offset {offset} reaches outside its {size} bytes")]
    RelocationOutside { offset: usize, size: usize },
    #[error("{0}")]
    BadRelocation(String),
    #[error("it is thread-local, and so has no address")]
    NoAddress,
    #[error("it is thread-local, and {0}")]
    NoOffset(String),
    #[error("it is defined already; ask for source lines or inline stacks before that")]
    DefinedBeforeStacks,
    #[error("its inline stacks were not kept; call `keep_inline_stacks` before defining it")]
    StacksNotKept,
    #[error(
        "it uses a symbol other than the one that was meant; Cranelift's `Context::inline` does not translate the callee's symbols, so inline with `optimize::inline_call`"
    )]
    MixedUpSymbols,
    #[error("its numbering {0}")]
    BadNumbering(String),
    #[error("it was numbered differently before: with checksum {first}, and now with {second}")]
    Renumbered { first: CfgHash, second: CfgHash },
}

#[derive(Debug, thiserror::Error)]
#[error("{kind} {}: {problem}", Quoted(.name))]
struct ItemError {
    kind: &'static str,
    name: String,
    problem: Problem,
}

impl Problem {
    /// Makes an error that reads `<kind> <name>: <problem>`.
    pub fn in_item(self, kind: &'static str, name: &str) -> ModuleError {
        backend(ItemError { kind, name: name.to_owned(), problem: self })
    }

    pub fn in_section(self, section: gimli::SectionId) -> ModuleError {
        self.in_item("section", section.name())
    }
}

impl FileFormat {
    /// Fails unless this is ELF. `feature` is worded as in "counters are".
    pub(super) fn require_elf(self, feature: &'static str) -> ModuleResult<()> {
        match self {
            Self::Elf => Ok(()),
            format => Err(backend(Problem::ElfOnly { feature, format })),
        }
    }
}

/// Wraps one of our errors in the variant that Cranelift reserves for a module's own.
pub(super) fn backend(error: impl std::error::Error + Send + Sync + 'static) -> ModuleError {
    ModuleError::Backend(error.into())
}

#[derive(Debug, thiserror::Error)]
#[error("Cranelift cannot compile this: {0}")]
struct Panicked(String);

/// Makes an error of a panic. Cranelift panics on some input, and where we put its work off, the
/// front end's own stack would no longer tell which input that was.
pub(super) fn catching<T>(work: impl FnOnce() -> ModuleResult<T>) -> ModuleResult<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let why = panic.downcast_ref::<String>().map(String::as_str);
        let why = why.or(panic.downcast_ref().copied()).unwrap_or("no reason given");
        Err(backend(Panicked(why.to_owned())))
    })
}
