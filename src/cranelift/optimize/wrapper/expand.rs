//! Carries out the plan for one function.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::Summary;
use super::body::{Body, Shared};
use super::codegen::CodegenResult;
use super::codegen::ir::{self, Inst};
use super::module::{FuncId, Linkage};
use super::plan::{Choice, Site};
use super::root::optimize::passes::{hazards, inline};
use super::root::optimize::promote_call;
use super::root::references::FUNCTIONS;

/// Inlines into bodies, from the bodies of the functions that ran.
pub(super) struct Expander<'a> {
    pub shared: Shared<'a>,
    /// By the positions that the plan uses.
    pub bodies: &'a [Option<(FuncId, Body)>],
}

impl Expander<'_> {
    /// The body of the function at `position` with `choices` inlined. Each callee is first expanded
    /// by the choices that nest in its own.
    pub fn expand(
        &self,
        position: usize,
        choices: &[Choice],
        summary: &mut Summary,
    ) -> CodegenResult<Cow<'_, Body>> {
        let mut body = Cow::Borrowed(&self.source(position).1);
        let mut callees = BTreeMap::new();
        for Choice { site, nested, .. } in choices {
            let before = (summary.inlined_calls, summary.promoted_calls);
            let callee = self.expand(site.callee, nested, summary)?;
            // The plan judged the callee alone, and what it has taken in since may be in the way.
            if hazards::at_call(&body.function, site.call, &callee.function).is_err() {
                (summary.inlined_calls, summary.promoted_calls) = before;
                continue;
            }
            let call =
                if site.is_indirect { self.promote(body.to_mut(), site) } else { Some(site.call) };
            if let Some(call) = call {
                callees.insert(call, callee);
                summary.inlined_calls += 1;
                summary.promoted_calls += usize::from(site.is_indirect);
            }
        }
        if !callees.is_empty() {
            let Body { function, counts } = body.to_mut();
            let functions =
                callees.iter().map(|(&call, callee)| (call, &callee.function)).collect();
            for copy in inline::inline_checked(function, &functions)? {
                let callee = &callees[&copy.call];
                copy.count(function, counts, &callee.function, &callee.counts);
            }
        }
        Ok(body)
    }

    fn source(&self, position: usize) -> &(FuncId, Body) {
        self.bodies[position].as_ref().expect("the plan names only functions that ran")
    }

    fn promote(&self, Body { function, counts }: &mut Body, site: &Site) -> Option<Inst> {
        let (id, callee) = self.source(site.callee);
        // A program may know a shared library's exported function by the address of a stub of its
        // own. The global offset table has the address that everyone agrees on.
        let is_exported =
            self.shared.declarations.get_function_decl(*id).linkage == Linkage::Export;
        let colocated = !(is_exported && self.shared.targets.whole.flags().is_pic());
        let name = function
            .declare_imported_user_function(ir::UserExternalName::new(FUNCTIONS, id.as_u32()));
        let signature = function.import_signature(callee.function.signature.clone());
        let name = ir::ExternalName::user(name);
        let target = function.import_function(ir::ExtFuncData {
            name,
            signature,
            colocated,
            patchable: false,
        });
        promote_call(function, counts, site.call, target, site.count)
    }
}
