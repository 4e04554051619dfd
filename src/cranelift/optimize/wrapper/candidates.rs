//! Lists the calls that could be inlined, with what each would save and cost.

use std::collections::HashMap;

use super::Pass;
use super::body::{Body, Prepared, Shared, Warm};
use super::codegen::ir::{self, Inst, Opcode};
use super::module::{FuncId, FuncOrDataId, Linkage};
use super::plan::{Node, Site};
use super::root::numbering::calls_of;
use super::root::optimize::passes::block_counts::scaled;
use super::root::optimize::passes::{hazards, size};
use super::root::profile_names::{self, LocalNames};
use super::root::references::{declared_callee, item_named};
use crate::format::probe::Guid;
use crate::profile::guid_of_name;

/// The instructions that a call costs besides passing its arguments: the call and the return, and
/// making and removing a frame.
const CALL_OVERHEAD: u64 = 8;
/// What a constant argument tends to save in the callee.
const CONSTANT_ARGUMENT: u64 = 2;
/// The instructions of the test before a promoted call.
const GUARD: u64 = 3;

/// A node for each function, in the same order.
pub(super) fn list(shared: Shared, functions: &[Prepared]) -> Vec<Node> {
    let callees = Callees::new(shared, functions);
    let node = |function: &Prepared| match function.warm() {
        None => Node { size: function.size, ..Node::default() },
        Some(warm @ Warm { body, .. }) => Node {
            size: function.size,
            frame: size::of_stack_slots(&body.function),
            calls: body.counts.entry(&body.function),
            sites: callees.sites(warm),
        },
    };
    functions.iter().map(node).collect()
}

/// The functions that may be inlined, each with its position among all functions.
struct Callees<'a> {
    shared: Shared<'a>,
    by_id: HashMap<FuncId, Callee<'a>>,
    by_profile_name: HashMap<Guid, FuncId>,
}

#[derive(Clone, Copy)]
struct Callee<'a> {
    position: usize,
    size: u64,
    function: &'a ir::Function,
}

impl<'a> Callees<'a> {
    fn new(shared: Shared<'a>, functions: &'a [Prepared]) -> Self {
        let mut callees = Self { shared, by_id: HashMap::new(), by_profile_name: HashMap::new() };
        for (position, prepared @ &Prepared { id, size, .. }) in functions.iter().enumerate() {
            let Some(Warm { body: Body { function, .. }, .. }) = prepared.warm() else { continue };
            if !shared.settings.runs(Pass::Inlining) || !callees.may_inline(id, function) {
                continue;
            }
            callees.by_id.insert(id, Callee { position, size, function });
            // The test before a promoted call refers to the function.
            if shared.settings.runs(Pass::Promotion)
                && !callees.is_private_to_group(FuncOrDataId::Func(id))
            {
                for naming in LocalNames::ALL {
                    let name = profile_names::of_function(
                        shared.declarations,
                        id,
                        shared.unit_name(),
                        naming,
                    );
                    callees.by_profile_name.insert(Guid::of(&*name), id);
                }
            }
        }
        callees
    }

    fn may_inline(&self, id: FuncId, function: &ir::Function) -> bool {
        let mut mentioned = function.params.user_named_funcs().values().filter_map(item_named);
        hazards::as_callee(id, function, self.shared.declarations).is_ok()
            && (self.shared.settings.inline_comdats || !self.is_in_group(FuncOrDataId::Func(id)))
            && !mentioned.any(|item| self.is_private_to_group(item))
    }

    fn is_in_group(&self, item: FuncOrDataId) -> bool {
        self.shared.own.is_some_and(|own| own.items.get(item).is_ok_and(|it| it.group.is_some()))
    }

    /// Whether only code in the item's own group may refer to it. If the linker drops the group,
    /// nothing takes the place of a local symbol in it.
    fn is_private_to_group(&self, item: FuncOrDataId) -> bool {
        self.is_in_group(item)
            && self.shared.own.is_some_and(|own| own.items.linkage(item) == Linkage::Local)
    }

    fn sites(&self, warm: &Warm) -> Vec<Site> {
        let Body { function, counts } = &warm.body;
        if hazards::as_caller(function, self.shared.declarations).is_err() {
            return Vec::new();
        }
        let mut sites = Vec::new();
        for call in calls_of(function) {
            let count = function.layout.inst_block(call).map_or(0, |block| counts[block]);
            if let Some(id) = declared_callee(function, call) {
                sites.extend(self.site(function, call, id, count, None));
            }
            // The targets' counts give their shares. The inferred count of the call is the surer.
            let targets = warm.targets.get(&call).map_or(&[][..], Vec::as_slice);
            let seen = targets.iter().fold(0, |sum: u64, it| sum.saturating_add(it.1));
            for (name, hits) in targets {
                if let Some(&id) = self.by_profile_name.get(&guid_of_name(name)) {
                    sites.extend(self.site(
                        function,
                        call,
                        id,
                        scaled(count, *hits, seen),
                        Some(count),
                    ));
                }
            }
        }
        sites
    }

    /// `guarded` is how often the test would run, if the call has to be promoted first.
    fn site(
        &self,
        caller: &ir::Function,
        call: Inst,
        id: FuncId,
        count: u64,
        guarded: Option<u64>,
    ) -> Option<Site> {
        let callee = self.by_id.get(&id).filter(|_| count > 0)?;
        hazards::at_call(caller, call, callee.function).ok()?;
        let dfg = &caller.dfg;
        let is_constant = |&&arg: &&ir::Value| {
            dfg.value_def(arg).inst().is_some_and(|it| dfg.insts[it].opcode() == Opcode::Iconst)
        };
        let args = dfg.inst_args(call);
        let constants = args.iter().filter(is_constant).count() as u64;
        let each_call = CALL_OVERHEAD + args.len() as u64 + CONSTANT_ARGUMENT * constants;
        let saving = (count * each_call).checked_sub(GUARD * guarded.unwrap_or(0))?;
        let growth = match guarded {
            Some(_) => callee.size + GUARD,
            None => callee.size.saturating_sub(size::of_instruction(caller, call)),
        };
        Some(Site {
            call,
            callee: callee.position,
            count,
            saving,
            growth,
            is_indirect: guarded.is_some(),
        })
    }
}
