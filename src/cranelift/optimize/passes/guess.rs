//! Guesses the counts that a profile does not give.
//!
//! In an exact profile, a count of zero means that a block never ran. In a sampled one it mostly
//! means that the block is short. A small function that is called all the time, which is the best
//! kind to inline, may have no sample at all.

use super::BlockCounts;
use super::prelude::*;
use cranelift::control_flow::{analyze, loops, successors};
use cranelift::counts::LARGEST_COUNT;

/// An arm that had no sample is taken to run this many times less than its even share.
const UNSAMPLED_RARITY: u64 = 4;
/// How often a loop is taken to turn, and how many levels of loops count.
const TURNS: u64 = 8;
const DEEPEST_LOOP: usize = 3;

/// Gives each block that has no count a share of those of the blocks that lead to it.
pub(crate) fn fill_gaps(function: &ir::Function, counts: &mut BlockCounts) {
    let Some(entry) = function.layout.entry_block() else { return };
    let mut shares = SecondaryMap::<Block, u64>::new();
    shares[entry] =
        function.layout.blocks().map(|block| counts[block]).max().unwrap_or(0) / TURNS.pow(2) + 1;
    let (_, dominators) = analyze(function);
    for &block in dominators.cfg_rpo() {
        let arms = successors(function, block).count() as u64;
        let mut share = counts[block];
        if share == 0 {
            share = shares[block].min(LARGEST_COUNT);
            counts[block] = share;
        } else if arms > 1 && successors(function, block).any(|to| counts[to] > 0) {
            share /= UNSAMPLED_RARITY;
        }
        for to in successors(function, block) {
            shares[to] = shares[to].saturating_add(share.div_ceil(arms));
        }
    }
}

/// Makes up all the counts of a function that is called `calls` times: branches go each way
/// equally often, and loops turn a few times.
pub(crate) fn from_calls(function: &ir::Function, counts: &mut BlockCounts, calls: u64) {
    let Some(entry) = function.layout.entry_block() else { return };
    counts[entry] = calls.min(LARGEST_COUNT);
    fill_gaps(function, counts);
    let loops = loops(function);
    for block in function.layout.blocks() {
        let depth = loops.loop_level(block).level().min(DEEPEST_LOOP);
        counts[block] = (counts[block] * TURNS.pow(depth as u32)).min(LARGEST_COUNT);
    }
}
