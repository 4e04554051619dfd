//! Infers a count for every block and edge, from counts that are incomplete or noisy.
//!
//! True counts form a *circulation*: what enters a block leaves it, and what leaves the function
//! once came in at its entry. So we look for the circulation that is nearest to the measured counts.
//!
//! Each block becomes an arc of a graph, and so does each edge. Moving a block's flow away from its
//! measured count has a cost, which follows how unlikely sampling would be to err that far:
//!
//! - A long block collects more samples than a short one, so its count is worth more.
//! - Samples that were taken are hard evidence, while samples that were not may be bad luck. So
//!   going far below a count costs much more than going far above it.
//!
//! A block with no count costs nothing. If that leaves a choice, a small cost on the edges splits a
//! branch evenly, so that no arm seems cold just for lack of a probe.

use std::collections::BTreeMap;

use super::circulation::{Cost, Network};
use super::prelude::*;
use cranelift::control_flow::successors;

/// A count for every block and edge of a function, such that what enters a block also leaves it.
#[derive(Clone, Debug, Default)]
pub struct Flow {
    pub(crate) blocks: SecondaryMap<Block, u64>,
    /// Edges that never ran are left out.
    pub(crate) edges: BTreeMap<(Block, Block), u64>,
}

/// Larger counts are cut down to this, so that sums of them cannot overflow.
pub(crate) const LARGEST_COUNT: u64 = 1 << 48;

/// What makes the least doubt about a block outweigh any number of uneven branches.
const BLOCK_COST: i64 = 1 << 16;

impl Flow {
    /// How often a block was entered.
    pub fn block(&self, block: Block) -> u64 {
        self.blocks[block]
    }

    /// How often control went from one block straight to another, by whichever arm of its branch.
    pub fn edge(&self, from: Block, to: Block) -> u64 {
        self.edges.get(&(from, to)).copied().unwrap_or(0)
    }

    pub(crate) fn infer(function: &ir::Function, measured: impl Fn(Block) -> Option<u64>) -> Self {
        let Some(entry) = function.layout.entry_block() else { return Self::default() };
        // Each block has a node where flow enters it, and one where flow leaves it.
        let node = |block: Block| 2 * block.as_u32() as usize;
        let mut network = Network::new(2 * function.dfg.num_blocks());
        let (mut blocks, mut edges) = (Vec::new(), Vec::new());
        for block in function.layout.blocks() {
            let count = measured(block).map(|count| count.min(LARGEST_COUNT));
            let cost = count.map_or(Cost::FREE, |count| block_cost(count, size(function, block)));
            let arc = network.add_arc(node(block), node(block) + 1, count.unwrap_or(0), cost);
            blocks.push((block, arc));

            let mut targets = Vec::from_iter(successors(function, block));
            targets.sort_unstable();
            targets.dedup();
            let even_share =
                count.filter(|_| targets.len() > 1).map(|it| it / targets.len() as u64);
            let cost = even_share.map_or(Cost::FREE, |share| Cost::new([(share, 0)], 1));
            for &target in &targets {
                let arc = network.add_arc(node(block) + 1, node(target), 0, cost);
                edges.push(((block, target), arc));
            }
            if targets.is_empty() {
                network.add_arc(node(block) + 1, node(entry), 0, Cost::FREE);
            }
        }
        network.balance();

        let mut flow = Self::default();
        blocks.into_iter().for_each(|(block, arc)| flow.blocks[block] = network.flow(arc));
        let edges = edges.into_iter().map(|(edge, arc)| (edge, network.flow(arc)));
        flow.edges = edges.filter(|&(_, count)| count > 0).collect();
        flow
    }
}

/// The slopes follow the logarithm of Poisson's distribution: `1 - count / flow`, times 12.
fn block_cost(count: u64, size: i64) -> Cost {
    let weight = BLOCK_COST * size;
    let sixteenths =
        [(1, -400), (2, -120), (4, -52), (8, -20), (12, -7), (16, -2), (24, 2), (48, 6)];
    // A timer's samples skid to the blocks that wait, so a short block can be hot and have none.
    let last = if count == 0 { 4 } else { 10 };
    Cost::new(sixteenths.map(|(part, slope)| (count * part / 16, slope * weight)), last * weight)
}

/// A block's share of the samples, for each time that it runs. Only what touches memory counts,
/// since that is where the time goes, and since the optimizer removes much of the rest.
fn size(function: &ir::Function, block: Block) -> i64 {
    const LARGEST: usize = 32;
    let opcodes = function.layout.block_insts(block).map(|inst| function.dfg.insts[inst].opcode());
    let takes_time = |opcode: &Opcode| opcode.can_load() || opcode.can_store() || opcode.is_call();
    1 + opcodes.filter(takes_time).take(LARGEST).count() as i64
}
