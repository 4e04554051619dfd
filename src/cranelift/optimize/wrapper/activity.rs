//! [`Activity`]: how much work a function does, and whom it calls.

use super::passes::block_counts::scaled;
use super::passes::{BlockCounts, CallGraphNode, size};
use super::prelude::*;
use cranelift::references::declared_callee;

/// What runs in the copy of a function that is not inlined.
pub(super) struct Activity(pub CallGraphNode);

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
