//! Orders functions so that those which call each other often lie side by side.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::prelude::*;

/// A cluster stops growing at about a page of code, beyond which being neighbours saves little.
const CLUSTER_LIMIT: u64 = 1024;

/// What [`order_functions`] needs to know of a function.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CallGraphNode {
    /// The function.
    pub id: FuncId,
    /// About how many instructions it has.
    pub size: u64,
    /// About how many instructions run in it.
    pub work: u64,
    /// The functions that it calls, and how often.
    pub calls: Vec<(FuncId, u64)>,
}

impl CallGraphNode {
    /// A function that calls nothing.
    pub fn new(id: FuncId, size: u64, work: u64) -> Self {
        Self { id, size, work, calls: Vec::new() }
    }
}

/// The order in which to define these functions.
///
/// It is call-chain clustering, by Ottoni and Maher: the busiest function first, each joins the
/// cluster of its most frequent caller. The clusters then go in order of work per instruction.
///
/// ```
/// use probelf::cranelift::module::FuncId;
/// use probelf::cranelift::optimize::{CallGraphNode, order_functions};
///
/// let [helper, idle, busy] = [0, 1, 2].map(FuncId::from_u32);
/// let work = [(helper, 500), (idle, 1), (busy, 900)];
/// let mut nodes = work.map(|(id, work)| CallGraphNode::new(id, 10, work));
/// nodes[2].calls.push((helper, 50));
/// assert_eq!(order_functions(&nodes), [busy, helper, idle]);
/// ```
pub fn order_functions(functions: &[CallGraphNode]) -> Vec<FuncId> {
    struct Cluster {
        members: Vec<usize>,
        size: u64,
        work: u128,
    }
    let positions = BTreeMap::from_iter(functions.iter().map(|it| it.id).zip(0..));
    let mut calls = BTreeMap::<(usize, usize), u64>::new();
    for (caller, function) in functions.iter().enumerate() {
        for &(callee, count) in function.calls.iter().filter(|it| it.0 != function.id && it.1 > 0) {
            if let Some(&callee) = positions.get(&callee) {
                let total = calls.entry((callee, caller)).or_default();
                *total = total.saturating_add(count);
            }
        }
    }

    let alone = |(position, it): (usize, &CallGraphNode)| Cluster {
        members: vec![position],
        size: it.size.max(1),
        work: it.work.into(),
    };
    let mut clusters = Vec::from_iter(functions.iter().enumerate().map(alone).map(Some));
    let mut cluster_of = Vec::from_iter(0..functions.len());
    let mut busiest_first = cluster_of.clone();
    busiest_first.sort_by_key(|&position| Reverse(functions[position].work));
    for callee in busiest_first {
        let callers = calls.range((callee, 0)..(callee + 1, 0));
        let Some((&(_, caller), _)) = callers.max_by_key(|it| it.1) else { continue };
        let (from, to) = (cluster_of[callee], cluster_of[caller]);
        if let Ok([from @ Some(_), Some(target)]) = clusters.get_disjoint_mut([from, to])
            && let Some(joining) =
                from.take_if(|it| it.size.saturating_add(target.size) <= CLUSTER_LIMIT)
        {
            joining.members.iter().for_each(|&member| cluster_of[member] = to);
            target.members.extend(joining.members);
            target.size += joining.size;
            target.work += joining.work;
        }
    }

    let mut clusters = Vec::from_iter(clusters.into_iter().flatten());
    clusters.sort_by(|a, b| (b.work * u128::from(a.size)).cmp(&(a.work * u128::from(b.size))));
    clusters.into_iter().flat_map(|it| it.members).map(|member| functions[member].id).collect()
}
