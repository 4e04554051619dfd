//! What the module does so that no code goes round an optimizer that wraps it.
//!
//! The optimizer may hold the module only as a `dyn Module`, and must still learn that it is
//! probelf's. The trait has no method for that. So the optimizer declares an existing name again,
//! with a signature that no function can have. Any other module refuses that and stays as it was.
//! This one refuses with an [`Answer`].

use super::error::{Problem, backend};
use super::object_module::ObjectModule;
use super::prelude::*;
use codegen::ir::Signature;

#[derive(Debug, thiserror::Error)]
#[error("a function cannot return a value of no type")]
pub(super) struct Answer {
    /// What the module has that the optimizer can only get right with direct access.
    pub needs_access_for: Option<&'static str>,
}

pub(super) fn question() -> Signature {
    Signature { returns: vec![AbiParam::new(types::INVALID)], ..Signature::new(CallConv::Fast) }
}

impl ObjectModule {
    /// Fails with the answer if `signature` is the question.
    pub(super) fn answer(&self, signature: &Signature) -> ModuleResult<()> {
        if signature.returns != [AbiParam::new(types::INVALID)] {
            return Ok(());
        }
        let features = [
            ("probes", self.config.probes),
            ("counters", self.config.counters),
            ("inline stacks", self.locations.is_some()),
            ("comdat groups", self.items.iter().any(|(_, item)| item.group.is_some())),
        ];
        let needs_access_for = features.into_iter().find(|it| it.1).map(|it| it.0);
        Err(backend(Answer { needs_access_for }))
    }

    /// Fails unless the front end may define `id` here. While the module is wrapped it may not, but
    /// can try to by accident, since `&mut OptimizingModule` coerces to `&mut ObjectModule`.
    pub(super) fn check_definable(&self, id: FuncId) -> ModuleResult<()> {
        self.items.definable(FuncOrDataId::Func(id))?;
        if self.is_wrapped {
            return Err(self.items.blame(FuncOrDataId::Func(id), Problem::RoundTheWrapper));
        }
        Ok(())
    }
}
