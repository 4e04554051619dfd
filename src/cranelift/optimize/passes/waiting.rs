//! Keeps Cranelift's optimizer from taking the load out of a loop that waits for memory to change.
//!
//! CLIF has no volatile load, and Cranelift reuses one from before a loop that stores nothing. In a
//! front end's code it often fails to see that the two addresses are the same, so such a loop works.
//! The passes would make it see that, and the loop would never end.

use super::edit;
use super::prelude::*;
use super::shape::Shape;

/// The loops that a value depends on. Each goes by the position of its first block, which is larger
/// for an inner loop. 0 stands for none.
#[derive(Clone, Copy, Default)]
struct Dependence {
    /// The innermost whose turns compute it anew.
    computed: usize,
    /// The innermost in which it is loaded.
    loaded: usize,
}

impl Dependence {
    fn and(self, other: Self) -> Self {
        Self { computed: self.computed.max(other.computed), loaded: self.loaded.max(other.loaded) }
    }
}

/// Starts each loop with a sequence point if it has a branch that only memory can make go another
/// way. The optimizer takes that for a fence, and it makes no code. Returns the points.
pub(crate) fn protect(function: &mut ir::Function) -> Vec<Inst> {
    let shape = Shape::of(function);
    let headers = if shape.has_loop { waiting_loops(function, &shape) } else { Vec::new() };
    let mut add = |header| {
        let first = function.layout.first_inst(header).expect("no block is empty");
        edit::cursor_before(function, first).ins().sequence_point()
    };
    headers.into_iter().map(&mut add).collect()
}

/// Takes out what [`protect`] has added.
pub(crate) fn remove(function: &mut ir::Function, points: Vec<Inst>) {
    for point in points {
        if function.layout.inst_block(point).is_some() {
            function.layout.remove_inst(point);
        }
    }
}

fn waiting_loops(function: &ir::Function, shape: &Shape) -> Vec<Block> {
    let (dfg, mut positions) = (&function.dfg, SecondaryMap::<Block, usize>::new());
    shape.blocks.iter().enumerate().for_each(|(position, &block)| positions[block] = position);
    let mut of_value = SecondaryMap::<Value, Dependence>::new();
    // The loops around the block at hand, each by the positions of its first and last block.
    let (mut open, mut waiting) = (Vec::<(usize, usize)>::new(), Vec::new());
    for (position, &block) in shape.blocks.iter().enumerate() {
        while open.pop_if(|it| it.1 < position).is_some() {}
        let last_way_in = shape.ways_in(block).iter().map(|&from| positions[from]).max();
        if let Some(end) = last_way_in.filter(|&it| it >= position) {
            open.push((position, end));
            dfg.block_params(block).iter().for_each(|&it| of_value[it].computed = position);
        }
        for inst in function.layout.block_insts(block) {
            let operands = dfg.inst_args(inst).iter().map(|&it| of_value[dfg.resolve_aliases(it)]);
            let (mut own, opcode) =
                (operands.fold(Dependence::default(), Dependence::and), dfg.insts[inst].opcode());
            if opcode.can_load() {
                own.loaded = own.loaded.max(open.last().map_or(0, |it| it.0));
            } else if opcode.is_branch() && own.loaded > own.computed {
                waiting.push(shape.blocks[own.loaded]);
            }
            dfg.inst_results(inst).iter().for_each(|&result| of_value[result] = own);
        }
        for arm in edit::arms(function, block) {
            let parameters = dfg.block_params(arm.block(&dfg.value_lists));
            for (&parameter, arg) in parameters.iter().zip(arm.args(&dfg.value_lists)) {
                let passed = arg.as_value().map(|it| of_value[dfg.resolve_aliases(it)]);
                of_value[parameter] = of_value[parameter].and(passed.unwrap_or_default());
            }
        }
    }
    waiting.sort_unstable();
    waiting.dedup();
    waiting
}
