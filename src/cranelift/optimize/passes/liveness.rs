//! Finds which values are still needed where.

use super::prelude::*;
use super::shape::Shape;
use super::{edit, values};
use crate::util::hash::Set;
use cranelift::control_flow::has_effect;
use differences::flags_of;

/// The search is given up if it takes this many steps for each instruction. Its time would otherwise
/// grow with the square of a function's size.
pub(super) const MOST_STEPS: usize = 64;

/// The values that are live into each block, apart from its parameters. `uses` has each value that
/// counts with each block that uses it.
pub(super) fn live_in(
    function: &ir::Function,
    shape: &Shape,
    mut uses: Vec<(Value, Block)>,
) -> Option<SecondaryMap<Block, Vec<Value>>> {
    let mut live_in = SecondaryMap::<Block, Vec<Value>>::new();
    let mut steps = MOST_STEPS * function.dfg.num_insts();
    uses.retain(|&(value, block)| edit::home(function, value) != block);
    // One value is followed back to its definition before the next, so it is the last of any list
    // that it is in.
    uses.sort_unstable();
    while let Some((value, block)) = uses.pop() {
        if live_in[block].last() != Some(&value) && edit::home(function, value) != block {
            steps = steps.checked_sub(shape.ways_in(block).len())?;
            live_in[block].push(value);
            uses.extend(shape.ways_in(block).iter().map(|&from| (value, from)));
        }
    }
    Some(live_in)
}

/// How many values, at the least, a plain compilation of `original` keeps across one of its calls.
/// `function` is what simplification and threading have made of it.
pub(crate) fn least_across_a_call(function: &ir::Function, original: &ir::Function) -> usize {
    // A parameter that threading has added may stand for something that is cheap to compute again.
    let is_original = |value: &Value| (value.as_u32() as usize) < original.dfg.num_values();
    let needed = |inst| surely_needed(function, inst).filter(is_original);
    // Under another convention, a callee may preserve registers that the caller need not save.
    let is_alike = |inst| {
        let signature = function.dfg.call_signature(inst).map(|it| &function.dfg.signatures[it]);
        signature.is_some_and(|it| it.call_conv == function.signature.call_conv)
    };
    let (layout, shape) = (&function.layout, Shape::of(function));
    let uses = shape.blocks.iter().flat_map(|&block| {
        layout.block_insts(block).flat_map(needed).map(move |value| (value, block))
    });
    let Some(live_in) = live_in(function, &shape, uses.collect()) else { return 0 };
    let has_call = |&&block: &&Block| layout.block_insts(block).any(is_alike);
    let mut most = 0;
    for &block in shape.blocks.iter().filter(has_call) {
        let live_out = shape.ways_out(block).iter().flat_map(|&to| &live_in[to]);
        let mut live = Set::from_iter(live_out.copied());
        for inst in layout.block_insts(block).rev() {
            function.dfg.inst_results(inst).iter().for_each(|value| _ = live.swap_remove(value));
            if is_alike(inst) {
                most = most.max(live.len());
            }
            live.extend(needed(inst));
        }
    }
    most
}

/// The operands of `inst` that no optimizer can do without, or compute again.
fn surely_needed(function: &ir::Function, inst: Inst) -> impl Iterator<Item = Value> {
    let dfg = &function.dfg;
    let is_fixed = move |inst: Inst| match dfg.insts[inst] {
        InstructionData::Load { flags, .. } => !flags_of(dfg, flags).readonly(),
        data => {
            has_effect(function, inst) && (data.opcode().is_call() || !data.opcode().is_branch())
        }
    };
    let operands = if is_fixed(inst) { dfg.inst_args(inst) } else { &[] };
    let bases = operands.iter().map(|&operand| values::base_and_offset(dfg, operand, 0).0);
    bases.filter(move |&value| dfg.value_def(value).inst().is_none_or(is_fixed))
}
