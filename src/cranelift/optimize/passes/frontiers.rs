//! Finds the blocks in which the definitions of a variable meet.
//!
//! The *frontier* of a block is where its dominance ends: the blocks that can be reached straight
//! from code that it dominates, and also by some other way. In a diamond, the frontier of each arm
//! is the join. A definition meets another in its block's frontier, which so defines the variable
//! anew, and has a frontier in its turn.

use super::prelude::*;
use crate::util::hash::Set;
use cranelift::control_flow::{analyze, successors};

pub(super) struct Frontiers<'a> {
    dominators: &'a DominatorTree,
    of_block: SecondaryMap<Block, Vec<Block>>,
    /// Each block's position in a walk of the dominator tree that takes parents first.
    positions: SecondaryMap<Block, u32>,
}

/// The blocks that define a variable or in which its definitions meet, in the order of that walk.
/// Each comes with the index of the nearest other that dominates it.
pub(super) struct Origins(Vec<(Block, Option<usize>)>);

/// Whether the frontiers would take far more room than the function, as when many branches each
/// lead into another step of one long ladder.
pub(super) fn are_too_large(function: &ir::Function) -> bool {
    const MOST_EACH: usize = 64;
    let blocks = function.layout.blocks().count();
    blocks > MOST_EACH && pairs(function, &analyze(function).1).nth(MOST_EACH * blocks).is_some()
}

/// Each block with each block of its frontier.
fn pairs(
    function: &ir::Function,
    dominators: &DominatorTree,
) -> impl Iterator<Item = (Block, Block)> {
    let blocks = function.layout.blocks();
    let mut edges = Vec::from_iter(
        blocks.flat_map(|from| successors(function, from).map(move |to| (to, from))),
    );
    edges.sort_unstable();
    // The edges into one block come together, so the latest block tells what has been seen.
    let mut latest = SecondaryMap::<Block, Option<Block>>::new();
    let mut edge = None;
    std::iter::from_fn(move || {
        loop {
            let (join, block) = edge.take().or_else(|| edges.pop())?;
            if Some(block) != dominators.idom(join) && latest[block].replace(join) != Some(join) {
                edge = dominators.idom(block).map(|parent| (join, parent));
                return Some((block, join));
            }
        }
    })
}

impl<'a> Frontiers<'a> {
    /// Every block of `function` must be reachable.
    pub fn of(function: &ir::Function, dominators: &'a DominatorTree) -> Self {
        let (mut of_block, mut positions) =
            (SecondaryMap::<Block, Vec<_>>::new(), SecondaryMap::new());
        pairs(function, dominators).for_each(|(block, join)| of_block[block].push(join));
        let (mut pending, mut next) = (Vec::from_iter(function.layout.entry_block()), 0);
        while let Some(block) = pending.pop() {
            (positions[block], next) = (next, next + 1);
            pending.extend(dominators.children(block));
        }
        Self { dominators, of_block, positions }
    }

    /// `homes` define a variable, and one of them lies on every path to each of its uses.
    pub fn origins(&self, homes: &[Block]) -> Origins {
        let dominates = |upper, lower| self.dominators.block_dominates(upper, lower);
        let mut all =
            Set::from_iter(homes.iter().copied().filter(|&it| self.dominators.is_reachable(it)));
        // Outside the part that holds all homes, some path has no definition, so nothing needs one.
        let top = all.iter().copied().reduce(|mut top, home| {
            while !dominates(top, home) {
                top = self.dominators.idom(top).expect("the entry dominates every block");
            }
            top
        });
        let is_inside = |&join: &Block| top.is_some_and(|top| top != join && dominates(top, join));
        let mut done = 0;
        while let Some(&block) = all.get_index(done) {
            all.extend(self.of_block[block].iter().copied().filter(is_inside));
            done += 1;
        }
        all.sort_by_key(|&block| self.positions[block]);
        let mut origins = Origins(Vec::with_capacity(all.len()));
        for block in all {
            let parent = self.search(&origins, origins.0.len(), block);
            origins.0.push((block, parent));
        }
        origins
    }

    /// The nearest of `origins` that dominates `block`, or is that block.
    pub fn nearest(&self, origins: &Origins, block: Block) -> Option<Block> {
        let before = origins.0.partition_point(|it| self.positions[it.0] <= self.positions[block]);
        self.search(origins, before, block).map(|index| origins.0[index].0)
    }

    /// `before` is how many of `origins` come no later in the walk than `block`.
    fn search(&self, Origins(origins): &Origins, before: usize, block: Block) -> Option<usize> {
        std::iter::successors(before.checked_sub(1), |&index| origins[index].1)
            .find(|&index| self.dominators.block_dominates(origins[index].0, block))
    }
}
