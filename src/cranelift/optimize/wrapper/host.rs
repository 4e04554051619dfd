//! Finds out what the inner module is, and so what it can do.
//!
//! probelf's module has probes, counters, comdat groups and sections for hot code, and the wrapper
//! works hand in hand with it. Any other module is used through the `Module` trait alone.

use std::any::Any;

use super::prelude::*;
use cranelift::ObjectModule;
use cranelift::error::backend;
use cranelift::wrapping::{Answer, question};

/// The module, if it is probelf's.
pub(super) fn own(module: &dyn Any) -> Option<&ObjectModule> {
    module.downcast_ref().or_else(|| module.downcast_ref::<Box<_>>().map(Box::as_ref))
}

pub(super) fn own_mut(module: &mut dyn Any) -> Option<&mut ObjectModule> {
    if module.is::<ObjectModule>() {
        module.downcast_mut()
    } else {
        module.downcast_mut::<Box<_>>().map(Box::as_mut)
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the optimizer cannot reach probelf's module behind a trait object or another wrapper, and would get its {0} wrong; put the `OptimizingModule` directly around the `ObjectModule`"
)]
struct OutOfReach(&'static str);

/// Fails if `module` only passes its work on to probelf's, which needs more than that.
pub(super) fn check_in_reach(module: &mut (impl Module + 'static)) -> ModuleResult<()> {
    if own(module).is_some() {
        return Ok(());
    }
    let declared = module.declarations();
    let functions = declared.get_functions().map(|(_, it)| &it.name);
    let name =
        functions.chain(declared.get_data_objects().map(|(_, it)| &it.name)).find_map(Clone::clone);
    // Nothing outside can refer to a module that has no names.
    let Some(name) = name else { return Ok(()) };
    match module.declare_function(&name, Linkage::Import, &question()) {
        Err(ModuleError::Backend(error)) => match error.downcast_ref() {
            Some(&Answer { needs_access_for: Some(what) }) => Err(backend(OutOfReach(what))),
            _ => Ok(()),
        },
        _ => Ok(()),
    }
}
