//! [`Shape`]: a function's blocks and edges, in a form that is quick to go through many times.

use super::prelude::*;
use cranelift::control_flow::analyze;

pub(crate) struct Shape {
    /// In reverse postorder, so each comes after all that lead to it, except round a loop.
    pub blocks: Vec<Block>,
    pub has_loop: bool,
    /// For each block, where its ways in and its ways out start in `neighbours`, and where they end.
    bounds: SecondaryMap<Block, [usize; 3]>,
    neighbours: Vec<Block>,
}

impl Shape {
    pub fn of(function: &ir::Function) -> Self {
        let (cfg, dominators) = analyze(function);
        let blocks = Vec::from_iter(dominators.cfg_rpo().copied());
        let (mut bounds, mut neighbours) = (SecondaryMap::<Block, [usize; 3]>::new(), Vec::new());
        let mut has_loop = false;
        for &block in &blocks {
            let start = neighbours.len();
            let ways_in = cfg.pred_iter(block).map(|it| it.block);
            neighbours.extend(ways_in.filter(|&it| dominators.is_reachable(it)));
            let middle = neighbours.len();
            neighbours.extend(cfg.succ_iter(block));
            bounds[block] = [start, middle, neighbours.len()];
            has_loop |= neighbours[middle..].iter().any(|&to| bounds[to] != [0; 3]);
        }
        Self { blocks, has_loop, bounds, neighbours }
    }

    /// The blocks that lead to `block`, without repeats.
    pub fn ways_in(&self, block: Block) -> &[Block] {
        &self.neighbours[self.bounds[block][0]..self.bounds[block][1]]
    }

    pub fn ways_out(&self, block: Block) -> &[Block] {
        &self.neighbours[self.bounds[block][1]..self.bounds[block][2]]
    }
}
