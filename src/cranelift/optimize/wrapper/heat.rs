//! Decides which functions are hot and which unlikely, and in what order they are defined.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::generate::Generated;
use super::passes::order_functions;
use super::prelude::*;
use cranelift::functions::Heat;

/// The hot functions are the busiest ones that together do all but this part of the work.
const LEFT_TO_OTHERS: u128 = 1000;

/// Sorts the functions into the hot ones, the ordinary ones and the unlikely ones, and says which
/// each is. One that never ran is unlikely, and so is one that now runs only inlined.
pub(super) fn arrange(functions: &mut [Generated]) -> Vec<Heat> {
    let mut nodes = Vec::from_iter(functions.iter().filter_map(|it| it.activity.clone()));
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
        Some(node) if node.work == 0 => Heat::Unlikely,
        _ if function.never_ran => Heat::Unlikely,
        _ => Heat::Ordinary,
    };
    functions.sort_by_cached_key(|function| (heat(function), ranks.get(&function.id).copied()));
    functions.iter().map(heat).collect()
}
