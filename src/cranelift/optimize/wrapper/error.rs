//! [`FinishError`]: a failure, and the function that it belongs to.

use std::panic::{self, AssertUnwindSafe};

use cranelift_module::{FuncId, ModuleDeclarations, ModuleError, ModuleResult};

use crate::cranelift::error::backend;
use crate::util::escape::Quoted;

/// A function that an [`OptimizingModule`](super::OptimizingModule) could not compile or define.
#[derive(Debug, thiserror::Error)]
#[error("function {}: {cause}", Quoted(.name))]
#[non_exhaustive]
pub struct FinishError {
    /// The function.
    pub function: FuncId,
    /// Its name.
    pub name: String,
    /// What went wrong.
    pub cause: ModuleError,
}

impl FinishError {
    pub(super) fn new(
        declarations: &ModuleDeclarations,
        function: FuncId,
        cause: ModuleError,
    ) -> Self {
        let name = declarations.get_function_decl(function).linkage_name(function).into_owned();
        Self { function, name, cause }
    }
}

impl From<FinishError> for ModuleError {
    fn from(error: FinishError) -> Self {
        backend(error)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("Cranelift cannot compile this: {0}")]
struct Panicked(String);

/// Makes an error of a panic. Cranelift panics on some input, and by then the front end's own
/// stack no longer tells which function that was.
pub(super) fn catching<T>(work: impl FnOnce() -> ModuleResult<T>) -> ModuleResult<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let why = panic.downcast_ref::<String>().map(String::as_str);
        let why = why.or(panic.downcast_ref().copied()).unwrap_or("no reason given");
        Err(backend(Panicked(why.to_owned())))
    })
}
