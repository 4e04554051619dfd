//! [`Shape`]: a function's blocks and edges, in a form that is quick to go through many times.

use super::prelude::*;
use cranelift::control_flow::{reverse_postorder, successors};

pub(crate) struct Shape {
    /// In reverse postorder, so each comes after all that lead to it, except round a loop.
    pub blocks: Vec<Block>,
    pub has_loop: bool,
    ways_in: Lists,
    ways_out: Lists,
}

/// A list of blocks for each block.
#[derive(Default)]
struct Lists {
    /// Where each starts and ends in `all`.
    bounds: SecondaryMap<Block, [u32; 2]>,
    all: Vec<Block>,
}

impl Lists {
    /// The pairs are each list's owner and a member, and those of one owner come together.
    fn of(pairs: &[(Block, Block)]) -> Self {
        let mut lists = Self::default();
        for list in pairs.chunk_by(|a, b| a.0 == b.0) {
            let start = lists.all.len() as u32;
            lists.all.extend(list.iter().map(|it| it.1));
            lists.bounds[list[0].0] = [start, lists.all.len() as u32];
        }
        lists
    }

    fn get(&self, block: Block) -> &[Block] {
        &self.all[self.bounds[block][0] as usize..self.bounds[block][1] as usize]
    }
}

impl Shape {
    pub fn of(function: &ir::Function) -> Self {
        let blocks = reverse_postorder(function);
        let (mut edges, mut seen, mut has_loop) = (Vec::new(), EntitySet::new(), false);
        let mut latest_source = SecondaryMap::<Block, Option<Block>>::new();
        for &from in &blocks {
            seen.insert(from);
            for to in successors(function, from) {
                has_loop |= seen.contains(to);
                if latest_source[to].replace(from) != Some(from) {
                    edges.push((from, to));
                }
            }
        }
        let ways_out = Lists::of(&edges);
        edges.iter_mut().for_each(|edge| *edge = (edge.1, edge.0));
        edges.sort_unstable();
        Self { blocks, has_loop, ways_in: Lists::of(&edges), ways_out }
    }

    /// The blocks that lead to `block`, without repeats.
    pub fn ways_in(&self, block: Block) -> &[Block] {
        self.ways_in.get(block)
    }

    pub fn ways_out(&self, block: Block) -> &[Block] {
        self.ways_out.get(block)
    }
}
