//! Lists the calls that could be inlined, with what each would save and cost.

use std::collections::HashMap;

use super::body::{Body, Coverage, Prepared, Warm};
use super::guard::Guard;
use super::passes::block_counts::scaled;
use super::passes::{hazards, size};
use super::plan::{Node, Site};
use super::prelude::*;
use super::shared::Shared;
use super::{Pass, Treatment};
use crate::format::probe::Guid;
use crate::profile::guid_of_name;
use cranelift::control_flow::{calls_of, is_constant};
use cranelift::profile_names::{self, LocalNames};
use cranelift::references::{declared_callee, item_named};

/// The instructions that a call costs besides passing its arguments: the call and the return, and
/// making and removing a frame.
const CALL_OVERHEAD: u64 = 8;
/// What a constant argument tends to save in the callee.
const CONSTANT_ARGUMENT: u64 = 2;
/// The instructions of the test before a promoted call.
const GUARD: u64 = 3;
/// The most blocks that one call of a brief function runs.
const BRIEF: u64 = 32;

/// A node for each function, in the same order.
pub(super) fn list(shared: &Shared, functions: &[Prepared], coverage: Coverage) -> Vec<Node> {
    let callees = Inlinable::new(shared, functions, coverage);
    let node = |function: &Prepared| match function.warm() {
        None => Node { size: function.size, ..Node::default() },
        Some(Warm { body, .. }) => Node {
            size: function.size,
            frame: size::of_stack_slots(&body.function),
            calls: body.counts.entry(&body.function),
            sites: callees.sites(function),
        },
    };
    functions.iter().map(node).collect()
}

fn may_inline(Shared { host, settings, wishes }: &Shared, id: FuncId, body: &ir::Function) -> bool {
    let mut mentioned = body.params.user_named_funcs().values().filter_map(item_named);
    settings.runs(Pass::Inlining)
        && wishes.treatment(id) != Treatment::NeverInline
        && hazards::as_callee(id, body, host.declarations).is_ok()
        && (settings.inline_comdats || !host.is_in_group(FuncOrDataId::Func(id)))
        && !mentioned.any(|item| host.is_private_to_group(item))
}

/// Whether a function soon returns, and makes no call on the way. Only such a function is inlined
/// for calls that are guessed beside exact counts. A copy of any other would seem to be hot.
fn is_brief(warm @ Warm { body: Body { function, counts }, .. }: &Warm) -> bool {
    let runs =
        function.layout.blocks().fold(0, |sum: u64, block| sum.saturating_add(counts[block]));
    runs / BRIEF <= counts.entry(function) && calls_of(function).all(|it| warm.real_count(it) == 0)
}

/// The functions that may be inlined.
struct Inlinable<'a> {
    shared: &'a Shared<'a>,
    coverage: Coverage,
    by_id: HashMap<FuncId, Callee<'a>>,
    by_profile_name: HashMap<Guid, (FuncId, Guard)>,
}

struct Callee<'a> {
    /// Among all functions.
    position: usize,
    size: u64,
    /// What a copy counts for, even where it replaces a call of its own size.
    least_growth: u64,
    is_brief: bool,
    warm: &'a Warm,
}

/// A call that is about to be judged.
#[derive(Clone, Copy)]
struct Call {
    inst: Inst,
    /// Among the calls of its function.
    position: usize,
    /// Without what a guess has added to exact counts.
    count: u64,
}

impl<'a> Inlinable<'a> {
    fn new(shared: &'a Shared<'a>, functions: &'a [Prepared], coverage: Coverage) -> Self {
        let host = &shared.host;
        let mut callees =
            Self { shared, coverage, by_id: HashMap::new(), by_profile_name: HashMap::new() };
        for (position, prepared @ &Prepared { id, size, .. }) in functions.iter().enumerate() {
            let is_wanted = prepared.runs || shared.wishes.treatment(id) == Treatment::AlwaysInline;
            let warm =
                prepared.warm().filter(|it| is_wanted && may_inline(shared, id, &it.body.function));
            let Some(warm) = warm else { continue };
            let least_growth = size::least_of_copy(&warm.body.function);
            callees.by_id.insert(
                id,
                Callee { position, size, least_growth, is_brief: is_brief(warm), warm },
            );
            // The test before a promoted call refers to the function.
            if shared.settings.runs(Pass::Promotion)
                && !host.is_private_to_group(FuncOrDataId::Func(id))
                && let Some(guard) = Guard::of(host, id)
            {
                for naming in LocalNames::ALL {
                    let name =
                        profile_names::of_function(host.declarations, id, host.unit_name, naming);
                    callees.by_profile_name.insert(Guid::of(&*name), (id, guard));
                }
            }
        }
        callees
    }

    /// Unless the caller `runs`, it has only the sites that are forced.
    fn sites(&self, prepared: &Prepared) -> Vec<Site> {
        let caller = prepared.planned();
        let Body { function, counts } = &caller.body;
        if hazards::as_caller(function).is_err() {
            return Vec::new();
        }
        let mut sites = Vec::new();
        for (position, inst) in calls_of(function).enumerate() {
            let count = if prepared.runs { caller.real_count(inst) } else { 0 };
            let call = Call { inst, position, count };
            if let Some(id) = declared_callee(function, inst) {
                let is_brief = self.by_id.get(&id).is_some_and(|it| it.is_brief);
                let count =
                    if is_brief && prepared.runs { counts.of(function, inst) } else { count };
                sites.extend(self.site(caller, call, id, count, None));
            }
            // The targets' counts give their shares. The inferred count of the call is the surer.
            let targets = prepared
                .measured()
                .and_then(|it| it.targets.get(&inst))
                .map_or(&[][..], Vec::as_slice);
            let seen = targets.iter().fold(0, |sum: u64, it| sum.saturating_add(it.1));
            for (name, hits) in targets {
                if let Some(&(id, guard)) = self.by_profile_name.get(&guid_of_name(name)) {
                    let count = scaled(count, *hits, seen);
                    sites.extend(self.site(caller, call, id, count, Some(guard)));
                }
            }
        }
        sites
    }

    /// `count` is how often the call goes to the function `id`.
    fn site(
        &self,
        caller: &Warm,
        call: Call,
        id: FuncId,
        count: u64,
        guard: Option<Guard>,
    ) -> Option<Site> {
        let is_forced =
            guard.is_none() && self.shared.wishes.treatment(id) == Treatment::AlwaysInline;
        let callee = self.by_id.get(&id).filter(|_| count > 0 || is_forced)?;
        let (function, Warm { body, facts, .. }) = (&caller.body.function, callee.warm);
        hazards::between(&caller.facts, id, facts).ok()?;
        hazards::at_call(function, call.inst, &body.function, facts).ok()?;
        let dfg = &function.dfg;
        let args = dfg.inst_args(call.inst);
        let constants = args.iter().filter(|&&arg| is_constant(dfg, arg)).count() as u64;
        let each_call = CALL_OVERHEAD + args.len() as u64 + CONSTANT_ARGUMENT * constants;
        let saving =
            count.saturating_mul(each_call).checked_sub(guard.map_or(0, |_| GUARD * call.count))?;
        let growth = match guard {
            Some(_) => callee.size + GUARD,
            None => callee.size.saturating_sub(size::of_instruction(function, call.inst)),
        };
        Some(Site {
            call: call.inst,
            position: call.position,
            callee: callee.position,
            count,
            // Without a profile, nothing says that the calls which we see are all that it gets.
            real_count: if self.coverage == Coverage::Nothing { 0 } else { count.min(call.count) },
            saving,
            growth: growth.max(callee.least_growth),
            guard,
            is_forced,
        })
    }
}
