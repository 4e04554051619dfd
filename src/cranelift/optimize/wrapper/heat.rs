//! Decides which functions are hot and which unlikely, and in what order they are defined.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::codegen::ir;
use super::generate::Generated;
use super::module::FuncId;
use super::root::functions::Heat;
use super::root::optimize::passes::block_counts::scaled;
use super::root::optimize::passes::size;
use super::root::optimize::{BlockCounts, CallGraphNode, order_functions};
use super::root::references::declared_callee;

/// The hot functions are the busiest ones that together do all but this part of the work.
const LEFT_TO_OTHERS: u128 = 1000;

/// What runs in the copy of a function that is not inlined.
pub(super) struct Activity(CallGraphNode);

impl Activity {
    /// `calls` is how many of the calls that `counts` tell of still come to this copy.
    pub fn of(id: FuncId, function: &ir::Function, counts: &BlockCounts, calls: u64) -> Self {
        let all_calls = counts.entry(function);
        let mut node = CallGraphNode::new(id, 0, 0);
        for block in function.layout.blocks() {
            let count = if calls < all_calls {
                scaled(counts[block], calls, all_calls)
            } else {
                counts[block]
            };
            for inst in function.layout.block_insts(block) {
                let size = size::of_instruction(function, inst);
                node.size += size;
                node.work = node.work.saturating_add(count.saturating_mul(size.max(1)));
                node.calls.extend(declared_callee(function, inst).map(|callee| (callee, count)));
            }
        }
        Self(node)
    }
}

/// Sorts the functions into the hot ones, the ordinary ones and the unlikely ones, and says which
/// each is. Those in `never_ran` are unlikely, and so is one that now runs only inlined.
pub(super) fn arrange(functions: &mut [Generated], never_ran: &HashSet<FuncId>) -> Vec<Heat> {
    let mut nodes =
        Vec::from_iter(functions.iter().filter_map(|it| Some(it.activity.as_ref()?.0.clone())));
    nodes.sort_by_key(|node| Reverse(node.work));
    let mut left = nodes.iter().map(|node| u128::from(node.work)).sum::<u128>();
    let little = left / LEFT_TO_OTHERS;
    nodes.retain(|node| {
        let is_hot = left > little;
        left -= u128::from(node.work);
        is_hot
    });
    let ranks = HashMap::<_, usize>::from_iter(order_functions(&nodes).into_iter().zip(0..));

    let heat = |function: &Generated| match &function.activity {
        _ if ranks.contains_key(&function.id) => Heat::Hot,
        Some(Activity(node)) if node.work == 0 => Heat::Unlikely,
        _ if never_ran.contains(&function.id) => Heat::Unlikely,
        _ => Heat::Ordinary,
    };
    functions.sort_by_cached_key(|function| (heat(function), ranks.get(&function.id).copied()));
    functions.iter().map(heat).collect()
}
