//! Marks the blocks that are rare where they stand.

use std::iter;

use super::Flow;
use super::prelude::*;
use cranelift::control_flow::loops;

/// A block is cold if what encloses it runs more than this many times as often.
const COLD_RATIO: u64 = 20;

/// Returns how many blocks it marked.
pub(super) fn mark(function: &mut ir::Function, flow: &Flow) -> usize {
    let Some(entry) = function.layout.entry_block() else { return 0 };
    let loops = loops(function);
    let has_run = function.layout.blocks().any(|block| flow.block(block) > 0);

    let is_cold = |&block: &Block| {
        let around = iter::successors(loops.innermost_loop(block), |&it| loops.loop_parent(it));
        let heads = around.map(|it| loops.loop_header(it)).chain([entry]);
        let enclosing = heads.map(|head| flow.block(head)).max().unwrap_or(0);
        match flow.block(block) {
            // Sampling may have missed the entry too, so that cannot be the measure.
            0 => has_run,
            count => count.saturating_mul(COLD_RATIO) < enclosing,
        }
    };
    let cold = Vec::from_iter(function.layout.blocks().skip(1).filter(is_cold));
    cold.iter().for_each(|&block| function.layout.set_cold(block));
    cold.len()
}
