//! Finds which values are still needed where.

use super::edit;
use super::prelude::*;
use super::shape::Shape;
use codegen::entity::SparseSet;
use cranelift::control_flow::has_effect;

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

/// How many values, at the least, the machine code of `function` keeps across one of its calls.
/// Unless it `is_optimized`, it may have instructions that nothing needs, and that make no code.
pub(crate) fn least_across_a_call(function: &ir::Function, is_optimized: bool) -> usize {
    let (dfg, layout) = (&function.dfg, &function.layout);
    // Under another convention, a callee may preserve registers that the caller need not save.
    let is_alike = |inst| {
        let signature = dfg.call_signature(inst).map(|it| &dfg.signatures[it]);
        signature.is_some_and(|it| it.call_conv == function.signature.call_conv)
    };
    let callers =
        Vec::from_iter(layout.blocks().filter(|&it| layout.block_insts(it).any(is_alike)));
    if callers.is_empty() {
        return 0;
    }
    // What is computed may become part of its users, and take no room.
    let is_kept =
        |&value: &Value| dfg.value_def(value).inst().is_none_or(|it| has_effect(function, it));
    let needed = |inst| {
        let makes_code = is_optimized || has_effect(function, inst);
        dfg.inst_values(inst).filter(move |value| makes_code && is_kept(value))
    };
    let (shape, mut uses) = (Shape::of(function), Vec::new());
    for &block in &shape.blocks {
        for inst in layout.block_insts(block) {
            needed(inst).for_each(|value| uses.push((value, block)));
        }
    }
    let Some(live_in) = live_in(function, &shape, uses) else { return 0 };

    let (mut most, mut live) = (0, SparseSet::new());
    for block in callers {
        live.clear();
        shape
            .ways_out(block)
            .iter()
            .flat_map(|&to| &live_in[to])
            .for_each(|&it| _ = live.insert(it));
        for inst in layout.block_insts(block).rev() {
            dfg.inst_results(inst).iter().for_each(|&value| _ = live.remove(value));
            if is_alike(inst) {
                most = most.max(live.len());
            }
            needed(inst).for_each(|value| _ = live.insert(value));
        }
    }
    most
}
