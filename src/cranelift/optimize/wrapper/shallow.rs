//! [`Shallow`]: the calls that surely return without going deep, and so without recursing.

use super::body::Prepared;
use super::prelude::*;
use super::shared::Shared;
use crate::util::hash::Set;
use cranelift::control_flow::{callee, calls_of};
use cranelift::references::{declared_callee, declared_function};

/// How many frames a shallow call may put on the stack.
const LEVELS: usize = 7;
/// The C library's functions that front ends call for copying and comparing. They call nothing back.
const LEAVES: [&str; 5] = ["memcpy", "memmove", "memset", "memcmp", "strlen"];

/// The functions whose calls, and theirs in turn, we can all see to their end.
pub(super) struct Shallow(Set<FuncId>);

impl Shallow {
    pub fn find(Shared { host, settings, .. }: &Shared, functions: &[Prepared]) -> Self {
        let is_leaf = |it: &module::FunctionDeclaration| {
            it.linkage == Linkage::Import
                && it.name.as_deref().is_some_and(|it| LEAVES.contains(&it))
        };
        let declared = host.declarations.get_functions();
        let mut shallow = Self(declared.filter(|it| is_leaf(it.1)).map(|it| it.0).collect());
        if functions.iter().all(|it| it.warm().is_none()) {
            return shallow;
        }
        // The linker may put code that we have not seen in the place of any other.
        let is_final = |&&Prepared { id, .. }: &&Prepared| {
            declared_function(host.declarations, id).is_some_and(|it| it.linkage.is_final())
                && (settings.inline_comdats || !host.is_in_group(FuncOrDataId::Func(id)))
        };
        // One that checks a stack limit would notice even a few more bytes below it.
        let unlimited = functions.iter().filter(|it| it.original.stack_limit.is_none());
        let mut rest = Vec::from_iter(unlimited.filter(is_final));
        for _ in 0..LEVELS {
            let level = Vec::from_iter(rest.extract_if(.., |Prepared { original, .. }| {
                calls_of(original).all(|call| shallow.has_call(original, call))
            }));
            shallow.0.extend(level.iter().map(|it| it.id));
        }
        shallow
    }

    pub fn has_call(&self, function: &ir::Function, call: Inst) -> bool {
        let name = callee(&function.dfg, call).map(|it| &function.dfg.ext_funcs[it].name);
        matches!(name, Some(ExternalName::LibCall(_)))
            || declared_callee(function, call).is_some_and(|id| self.0.contains(&id))
    }
}
