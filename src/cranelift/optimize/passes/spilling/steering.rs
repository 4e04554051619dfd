//! Keeps Cranelift's register allocator from undoing the plan.
//!
//! It gives one register to a whole *bundle*: the stays that are linked by joins, or of which one is
//! computed in place from another. A bundle that loses its register is split twice, and then spilled
//! at every use. Two things make a long, busy bundle lose it:
//!
//! - Somewhere it has to be in one certain register, as an argument or a result. That register is
//!   soon wanted for something else. So such a place gets a [copy](moved) of its own.
//! - The allocator judges a bundle by its uses over its length, so the longest is the first to make
//!   room, even for a value on an error path. But a use counts fourfold for each loop around it. So a
//!   long bundle gets an [anchor]: one more use, ten loops deep, in code that never runs.

use super::plan::{Origin, Plan, StayId, Step, What};
use super::prelude::*;
use super::variables::Variable;
use super::{BlockCounts, edit, operands, values};

/// A bundle is worth a copy that runs this many times less often than it is read.
const READS_PER_COPY: f32 = 5.0;
/// It is anchored if it spans this many blocks, is read once in so many blocks that the function
/// runs, and has a place for the anchor that runs this many times less often.
const ANCHORED_BLOCKS: u32 = 100;
const BLOCKS_PER_READ: f32 = 200.0;
const READS_PER_ANCHOR: f32 = 20.0;
/// The allocator counts no more loops than this.
const ANCHOR_DEPTH: usize = 10;

pub(super) struct Steering {
    /// For each stay, how often a copy to or from it may run.
    allowances: Vec<f32>,
    /// Jumps, and the stays to anchor before each.
    pub anchors: Vec<(Inst, Vec<StayId>)>,
}

impl Steering {
    pub fn new(
        function: &ir::Function,
        counts: &BlockCounts,
        preserved: &EntitySet<Variable>,
        plan: &Plan,
    ) -> Self {
        let mut bundles = Bundles::of(plan);
        let anchors = place_anchors(function, counts, plan, &mut bundles);
        // These are only likely to be one bundle, so an anchor could not rely on it.
        plan.successions.iter().for_each(|&(one, other)| bundles.unite(one, other));
        let allowances = plan.stays.iter().enumerate().map(|(id, stay)| match *bundles.get(id) {
            // No argument or result is in a preserved register, so that takes a copy anyway.
            _ if preserved.contains(stay.variable) && !matches!(stay.origin, Origin::Loaded) => {
                f32::INFINITY
            }
            Bundle { blocks: 0, .. } => 0.0,
            Bundle { reads, .. } => reads / READS_PER_COPY,
        });
        Self { allowances: allowances.collect(), anchors }
    }

    /// Whether a step that passes or receives a stay should do so through a copy.
    pub fn wants_copy(&self, step: &Step) -> bool {
        step.weight <= self.allowances[step.stay]
    }
}

/// Anchors each bundle that needs it at its rarest jump.
fn place_anchors(
    function: &ir::Function,
    counts: &BlockCounts,
    plan: &Plan,
    bundles: &mut Bundles,
) -> Vec<(Inst, Vec<StayId>)> {
    let total: f32 = function.layout.blocks().map(|block| counts.weight(block)).sum();
    let mut places = Vec::from_iter(plan.steps.iter().filter(|step| {
        let Bundle { blocks, reads, .. } = *bundles.get(step.stay);
        step.what == What::Joins
            && blocks >= ANCHORED_BLOCKS
            && reads > f32::max(total / BLOCKS_PER_READ, step.weight * READS_PER_ANCHOR)
            && values::mask(function.dfg.value_type(plan.stays[step.stay].variable)).is_some()
    }));
    places.sort_by(|a, b| a.weight.total_cmp(&b.weight).then(a.inst.cmp(&b.inst)));
    places.retain(|step| !std::mem::replace(&mut bundles.get(step.stay).is_anchored, true));
    let jumps = places.chunk_by(|a, b| a.inst == b.inst);
    jumps.map(|steps| (steps[0].inst, steps.iter().map(|it| it.stay).collect())).collect()
}

#[derive(Clone, Copy)]
struct Bundle {
    /// A stay of the same bundle. The one that leads to itself has the figures.
    leader: StayId,
    blocks: u32,
    reads: f32,
    is_anchored: bool,
}

/// One for each stay.
struct Bundles(Vec<Bundle>);

impl Bundles {
    fn of(plan: &Plan) -> Self {
        let stays = plan.stays.iter().enumerate();
        let alone = stays.clone().map(|(leader, stay)| Bundle {
            leader,
            blocks: stay.blocks,
            reads: 0.0,
            is_anchored: false,
        });
        let mut bundles = Self(alone.collect());
        for step in
            plan.steps.iter().filter(|it| matches!(it.what, What::IsRead(_) | What::IsPassed(_)))
        {
            bundles.0[step.stay].reads += step.weight;
        }
        stays.for_each(|(id, stay)| stay.onward.iter().for_each(|&next| bundles.unite(id, next)));
        bundles
    }

    fn get(&mut self, mut stay: StayId) -> &mut Bundle {
        while self.0[stay].leader != stay {
            self.0[stay].leader = self.0[self.0[stay].leader].leader;
            stay = self.0[stay].leader;
        }
        &mut self.0[stay]
    }

    fn unite(&mut self, one: StayId, other: StayId) {
        let (one, other) = (*self.get(one), self.get(other));
        if one.leader != other.leader {
            (other.blocks, other.reads) = (other.blocks + one.blocks, other.reads + one.reads);
            self.0[one.leader].leader = other.leader;
        }
    }
}

/// A copy of `value` that is a bundle of its own. Cranelift has no instruction for that, but makes a
/// `lea` of an addition, if it is of a type that addresses can have.
pub(super) fn moved(cursor: &mut FuncCursor, value: Value) -> Value {
    let kind = cursor.func.dfg.value_type(value);
    if !matches!(kind, types::I32 | types::I64) {
        return value;
    }
    let (value, zero) = (operands::hidden(cursor, value), cursor.ins().iconst(kind, 0));
    let sum = cursor.ins().iadd(value, zero);
    // Otherwise each address would fold the addition in, and read the original.
    operands::hidden(cursor, sum)
}

/// Puts a branch that is never taken before `jump`, to a nest of loops that uses `anchored`.
pub(super) fn anchor(
    function: &mut ir::Function,
    counts: &mut BlockCounts,
    jump: Inst,
    anchored: &[Value],
) {
    let block = function.layout.inst_block(jump).expect("it is in the layout");
    let rest = function.dfg.make_block();
    function.layout.split_block(rest, jump);
    counts[rest] = counts[block];
    let headers = [(); ANCHOR_DEPTH].map(|()| edit::block_after(function, rest));
    headers.iter().for_each(|&header| function.layout.set_cold(header));

    let mut cursor = edit::cursor_like(function, jump).at_bottom(block);
    let mut index = cursor.ins().iconst(types::I32, 0);
    cursor.ins().brif(index, headers[0], &[], rest, &[]);
    for pair in headers.windows(2) {
        cursor.goto_bottom(pair[0]);
        cursor.ins().jump(pair[1], &[]);
    }
    cursor.goto_bottom(headers[ANCHOR_DEPTH - 1]);
    for &value in anchored {
        let is_same = cursor.ins().icmp(IntCC::Equal, value, value);
        let bit = cursor.ins().uextend(types::I32, is_same);
        index = cursor.ins().bor(index, bit);
    }
    let arms = headers.map(|header| cursor.func.dfg.block_call(header, &[]));
    let table = cursor.func.create_jump_table(ir::JumpTableData::new(arms[0], &arms[1..]));
    cursor.ins().br_table(index, table);
}
