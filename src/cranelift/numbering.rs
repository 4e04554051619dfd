//! Gives each block and call of a function the index by which profiles know it.
//!
//! ```text
//!                                     index    what the checksum hashes
//! block7: brif v0, block3, block5       1      2 3 0
//! block3: call fn0()                    2      3 DIRECT_CALL 0
//!         jump block5
//! block5: return                        3      0
//! ```
//!
//! The blocks come first, in the order of the layout, so the call gets 4. A profile's line `4: 90` then
//! says that this call was made 90 times. Renaming `block7` or changing `fn0` keeps the checksum, and
//! the profile still fits. Removing the call changes it, and the profile is *stale*.

use std::collections::{BTreeMap, BTreeSet};

use twox_hash::XxHash3_64;

use super::control_flow::{callee, is_call, successors};
use super::error::Problem;
use super::prelude::*;
use crate::format::probe::CfgHash;

/// The probe indices of a function's blocks and calls, with a checksum by which a profile of
/// another version of the function is recognised as stale.
///
/// Number the function as the front end built it, before inlining or optimization. Do that both
/// when compiling to collect a profile and when using one, so that the indices agree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Numbering {
    pub(super) hash: CfgHash,
    pub(super) blocks: BTreeMap<Block, u32>,
    pub(super) calls: BTreeMap<Inst, Call>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Call {
    pub index: u32,
    /// The block that holds the call, whose counter also serves as the call's count.
    pub block: Option<Block>,
}

impl Numbering {
    /// Numbers the blocks from 1 in layout order, then the calls.
    ///
    /// The checksum covers each block's successors and the kinds of its calls. It ignores all
    /// else, so a profile stays valid when constants, entity numbers or cold marks change.
    ///
    /// ```
    /// use probelf::cranelift::Numbering;
    ///
    /// let clif = "function %f() { block7: jump block3 \n block3: return }";
    /// let function = cranelift_reader::parse_functions(clif)?.remove(0);
    /// let numbering = Numbering::of(&function);
    /// let indices: Vec<_> = function.layout.blocks().map(|it| numbering.block(it)).collect();
    /// assert_eq!(indices, [Some(1), Some(2)]);
    /// # anyhow::Ok(())
    /// ```
    pub fn of(function: &ir::Function) -> Self {
        let (layout, dfg) = (&function.layout, &function.dfg);
        let mut indices = SecondaryMap::<Block, u32>::new();
        let mut last_index = 0;
        for block in layout.blocks() {
            last_index += 1;
            indices[block] = last_index;
        }

        // The checksum hashes, for each block, its successors' indices, a code for each call, and a
        // closing 0. The three cannot be confused, so different graphs give different bytes.
        const DIRECT_CALL: u32 = u32::MAX;
        const INDIRECT_CALL: u32 = u32::MAX - 1;
        let (mut shape, mut calls) = (Vec::new(), Vec::new());
        for block in layout.blocks() {
            for index in successors(function, block).map(|to| indices[to]).filter(|&it| it != 0) {
                shape.push(index.to_le_bytes());
            }
            for call in layout.block_insts(block).filter(|&inst| is_call(function, inst)) {
                last_index += 1;
                calls.push((call, Call { index: last_index, block: Some(block) }));
                shape.push(callee(dfg, call).map_or(INDIRECT_CALL, |_| DIRECT_CALL).to_le_bytes());
            }
            shape.push([0; 4]);
        }
        let blocks = indices.iter().filter(|it| *it.1 != 0).map(|(block, &index)| (block, index));
        let (blocks, calls) = (blocks.collect(), calls.into_iter().collect());
        // LLVM's tools keep flags in the top four bits.
        Self { hash: CfgHash(XxHash3_64::oneshot(shape.as_flattened()) >> 4), blocks, calls }
    }

    /// A front end's own numbering, such as one that follows its source text. Blocks and calls
    /// that it leaves out get no probe.
    ///
    /// ```
    /// use probelf::CfgHash;
    /// use probelf::cranelift::Numbering;
    ///
    /// let clif = "function %f() { block0: jump block1 \n block1: return }";
    /// let function = cranelift_reader::parse_functions(clif)?.remove(0);
    /// let blocks: Vec<_> = function.layout.blocks().collect();
    /// let numbering = Numbering::custom(&function, CfgHash(7), [(blocks[0], 1)], [])?;
    /// assert_eq!(numbering.block(blocks[0]), Some(1));
    /// assert_eq!(numbering.block(blocks[1]), None);
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// Unless the entry block has index 1, every other index is larger and used once, and every
    /// block and call is one of `function`.
    pub fn custom(
        function: &ir::Function,
        hash: CfgHash,
        blocks: impl IntoIterator<Item = (Block, u32)>,
        calls: impl IntoIterator<Item = (Inst, u32)>,
    ) -> ModuleResult<Self> {
        let (blocks, calls) = (BTreeMap::from_iter(blocks), locate(function, calls));
        let numbering = Self { hash, blocks, calls };
        let blame = |problem: Problem| problem.in_item("function", &function.name.to_string());
        numbering.check(function).map_err(blame)?;
        Ok(numbering)
    }

    /// The checksum.
    pub fn cfg_hash(&self) -> CfgHash {
        self.hash
    }

    /// The index of a block.
    pub fn block(&self, block: Block) -> Option<u32> {
        self.blocks.get(&block).copied()
    }

    /// The index of a call instruction.
    pub fn call(&self, call: Inst) -> Option<u32> {
        self.calls.get(&call).map(|call| call.index)
    }

    /// The indices of the blocks in ascending order, which is also the order of their counters.
    pub(super) fn block_indices(&self) -> Vec<u32> {
        let mut indices = Vec::from_iter(self.blocks.values().copied());
        indices.sort_unstable();
        indices
    }

    /// Checks that this numbering is valid for `function`, by the rules of [`Self::custom`].
    pub(super) fn check(&self, function: &ir::Function) -> Result<(), Problem> {
        let refuse = |why: String| Err(Problem::BadNumbering(why));
        let layout = &function.layout;
        if layout.entry_block().is_some_and(|entry| self.block(entry) != Some(1)) {
            return refuse("must give the entry block index 1".to_owned());
        }
        if let Some(block) = self.blocks.keys().find(|&&block| !layout.is_block_inserted(block)) {
            return refuse(format!("has {block}, which is not in the function"));
        }
        let is_own_call = |call| layout.inst_block(call).is_some() && is_call(function, call);
        if let Some(call) = self.calls.keys().find(|&&call| !is_own_call(call)) {
            return refuse(format!("has {call}, which is not a call in the function"));
        }
        let mut seen = BTreeSet::new();
        let mut indices = self.blocks.values().chain(self.calls.values().map(|call| &call.index));
        match indices.find(|&&index| index == 0 || !seen.insert(index)) {
            Some(0) => refuse("has index 0; indices start at 1".to_owned()),
            Some(index) => refuse(format!("has index {index} twice")),
            None => Ok(()),
        }
    }
}

/// Records the block of each numbered call.
pub(super) fn locate(
    function: &ir::Function,
    calls: impl IntoIterator<Item = (Inst, u32)>,
) -> BTreeMap<Inst, Call> {
    let located = |(call, index)| (call, Call { index, block: function.layout.inst_block(call) });
    calls.into_iter().map(located).collect()
}
