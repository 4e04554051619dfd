//! Finds which of a module's items a name in a function's body stands for.

use super::control_flow::callee;
use super::prelude::*;
use module::FunctionDeclaration;

/// The namespaces in which `cranelift_module` puts a `FuncId` and a `DataId` when it makes them
/// into Cranelift's user-defined names.
pub(super) const FUNCTIONS: u32 = 0;
pub(super) const DATA: u32 = 1;
/// A namespace of our own. A name in it means the counters of the function with that `FuncId`.
pub(super) const COUNTERS: u32 = u32::from_be_bytes(*b"\xffcnt");
/// Another of our own. Its one name means the bias that is added to every counter's address.
pub(super) const COUNTER_BIAS: u32 = u32::from_be_bytes(*b"\xffbia");
/// Another. A name in it means this unit's body of the function with that `FuncId`, even if the
/// loader binds the function's name to some other.
pub(super) const BODIES: u32 = u32::from_be_bytes(*b"\xffbod");

/// The item that a name stands for. The module may never have declared it.
pub(super) fn item_named(name: &ir::UserExternalName) -> Option<FuncOrDataId> {
    match name.namespace {
        FUNCTIONS => Some(FuncOrDataId::Func(FuncId::from_bits(name.index))),
        DATA => Some(FuncOrDataId::Data(DataId::from_bits(name.index))),
        _ => None,
    }
}

/// The function that a call targets. `None` for any other instruction, for an indirect call, and
/// for a target such as a libcall that is not one of the module's functions.
pub(super) fn declared_callee(function: &ir::Function, call: Inst) -> Option<FuncId> {
    let callee = function.dfg.ext_funcs.get(callee(&function.dfg, call)?)?;
    let ir::ExternalName::User(name) = callee.name else { return None };
    match item_named(function.params.user_named_funcs().get(name)?)? {
        FuncOrDataId::Func(id) => Some(id),
        FuncOrDataId::Data(_) => None,
    }
}

/// The declaration of a function, if it has one. Cranelift's own look-up would panic.
pub(super) fn declared_function(
    declarations: &ModuleDeclarations,
    id: FuncId,
) -> Option<&FunctionDeclaration> {
    let count = declarations.get_functions().size_hint().0;
    ((id.as_bits() as usize) < count).then(|| declarations.get_function_decl(id))
}

/// The name that an item was declared with, if it was declared and has one.
pub(super) fn declared_name(declarations: &ModuleDeclarations, item: FuncOrDataId) -> Option<&str> {
    match item {
        FuncOrDataId::Func(id) => declared_function(declarations, id)?.name.as_deref(),
        FuncOrDataId::Data(id) => {
            let count = declarations.get_data_objects().size_hint().0;
            ((id.as_bits() as usize) < count)
                .then(|| declarations.get_data_decl(id))?
                .name
                .as_deref()
        }
    }
}
