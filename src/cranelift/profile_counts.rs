//! Brings a profile back to a function's blocks and calls.

use std::iter;

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{self, Block, Inst};
use cranelift_codegen::loop_analysis::LoopAnalysis;
use cranelift_module::FuncId;

use super::{Numbering, ObjectModule};
use crate::profile::{FunctionProfile, Profile, ProfileKind, StaleProfile};

/// A block is cold if what encloses it runs more than this many times as often.
const COLD_RATIO: u64 = 20;

/// How often the blocks and calls of one function ran. `None` means unknown, not zero.
#[derive(Clone, Debug)]
pub struct Counts<'a> {
    profile: &'a FunctionProfile,
    numbering: &'a Numbering,
    /// The index of the block that each counter counts. `None` for samples.
    counted_blocks: Option<Vec<u32>>,
}

impl ObjectModule {
    /// The counts of a function, summed over its inlined and outlined copies. `None` if the
    /// profile does not mention it, which a sampled function that ran briefly may well escape.
    ///
    /// # Errors
    ///
    /// If the profile was taken from a version of the function with another checksum.
    pub fn counts<'a>(
        &self,
        function: FuncId,
        numbering: &'a Numbering,
        profile: &'a Profile,
    ) -> Result<Option<Counts<'a>>, StaleProfile> {
        if self.items.function(function).is_err() {
            return Ok(None);
        }
        let has_counters = profile.kind() == ProfileKind::Counters;
        let mut name = self.profiled_name(function);
        if has_counters && self.items.is_local(function) {
            name = format!("{}:{name}", self.config.unit_name()).into();
        }
        let counted_blocks = has_counters.then(|| numbering.block_indices());
        let found = profile.function(&name, numbering.cfg_hash())?;
        Ok(found.map(|profile| Counts { profile, numbering, counted_blocks }))
    }
}

impl<'a> Counts<'a> {
    /// How often a block was entered.
    pub fn block(&self, block: Block) -> Option<u64> {
        let index = self.numbering.block(block)?;
        self.profile.count(match &self.counted_blocks {
            Some(indices) => indices.binary_search(&index).ok()? as u32 + 1,
            None => index,
        })
    }

    /// How often a call was made. Counters know only how often its block was entered, which is
    /// more if an earlier call in the block did not return.
    pub fn call(&self, call: Inst) -> Option<u64> {
        let call = self.numbering.calls.get(&call)?;
        match self.counted_blocks {
            Some(_) => self.block(call.block?),
            None => self.profile.count(call.index),
        }
    }

    /// The symbols that a call reached and how often, the most frequent first. Only samples
    /// tell.
    pub fn call_targets(&self, call: Inst) -> Vec<(&'a str, u64)> {
        self.numbering.call(call).map_or_else(Vec::new, |index| self.profile.call_targets(index))
    }

    /// Marks the rarely run blocks as cold, so that Cranelift moves them out of the way, and
    /// returns how many there are. A block whose count is unknown is left as it is.
    ///
    /// Rarely is less than once in 20 calls of the function, or in 20 turns of a loop around the
    /// block. So the code before and after a hot loop is not cold, but a rare path inside it is.
    pub fn mark_cold_blocks(&self, function: &mut ir::Function) -> usize {
        let Some(entry) = function.layout.entry_block() else { return 0 };
        let cfg = ControlFlowGraph::with_function(function);
        let mut loops = LoopAnalysis::new();
        loops.compute(function, &cfg, &DominatorTree::with_function(function, &cfg));
        let hottest = function.layout.blocks().filter_map(|block| self.block(block)).max();

        let is_cold = |&block: &Block| {
            let around = iter::successors(loops.innermost_loop(block), |&it| loops.loop_parent(it));
            let heads = around.map(|it| loops.loop_header(it)).chain([entry]);
            let enclosing = heads.filter_map(|head| self.block(head)).max();
            match self.block(block) {
                None => false,
                // Sampling may have missed the entry too.
                Some(0) => hottest > Some(0),
                Some(count) => Some(count.saturating_mul(COLD_RATIO)) < enclosing,
            }
        };
        let cold = Vec::from_iter(function.layout.blocks().skip(1).filter(is_cold));
        cold.iter().for_each(|&block| function.layout.set_cold(block));
        cold.len()
    }
}
