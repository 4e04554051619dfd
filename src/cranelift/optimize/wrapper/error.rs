//! [`FinishError`]: a failure, and the function that it belongs to.

use super::prelude::*;
use crate::util::escape::Quoted;
use cranelift::error::backend;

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
