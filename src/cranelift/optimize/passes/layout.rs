//! Block layout: makes the likely successor of a block come right after it.
//!
//! Cranelift ignores the order of a function's blocks. It emits them in reverse postorder, and then
//! moves the blocks that are marked cold to the end. So there are two levers: which arm of a branch
//! is the first, and which blocks are cold.
//!
//! We put the likelier arm first. Cranelift's search follows that arm first, so its blocks come
//! *after* the other arm's, and it falls through only once those are cold. The opposite choice
//! takes fewer branches, but was measured to run more instructions.
//!
//! That fixes the order, and the cold marks then deal its blocks into two sequences. The best way
//! to deal them can be found exactly: see [`choose_cold`].

use super::prelude::*;
use super::{BlockCounts, edit, understood, values};
use codegen::ir::condcodes::{CondCode, FloatCC};
use cranelift::control_flow::{analyze, last_opcode, successors};

/// What it is worth, each time an edge runs, that its target follows its source. For a branch that
/// saves taking it. For a jump it also saves the instruction.
const BRANCH_GAIN: i128 = 8;
const JUMP_GAIN: i128 = 12;
/// What it costs, each time a block runs, that it lies far from the rest.
const COLD_COST: i128 = 1;

/// Orders the arms of branches and marks blocks as cold, so that the common paths are straight.
/// A block that the front end marked as cold stays so.
///
/// Run it last, on a function that Cranelift has optimized.
pub fn lay_out(function: &mut ir::Function, counts: &BlockCounts) {
    if understood::check(function).is_ok() {
        lay_out_checked(function, counts);
    }
}

/// [`lay_out`], for a function that is known to be understood.
pub(crate) fn lay_out_checked(function: &mut ir::Function, counts: &BlockCounts) {
    let blocks = Vec::from_iter(function.layout.blocks());
    if blocks.iter().all(|&block| counts[block] == 0) {
        return;
    }
    for &block in &blocks {
        put_likelier_arm_first(function, counts, block);
    }
    let (cfg, dominators) = analyze(function);
    let entry = function.layout.entry_block();
    let runs = |block: &Block| counts[*block] > 0 || Some(*block) == entry;
    let (order, mut cold): (Vec<_>, Vec<_>) = (dominators.cfg_rpo())
        .partition(|&block| runs(block) && !only_repeats_loop(function, &cfg, &dominators, *block));
    cold.extend(choose_cold(function, counts, &cfg, &order));
    cold.into_iter().for_each(|block| function.layout.set_cold(block));
}

/// Whether a block is the first arm of a branch, and only jumps back to the top of a loop. Right
/// after the branch it would stay a jump, which each turn runs. Anywhere else Cranelift drops it,
/// and branches straight to the top.
fn only_repeats_loop(
    function: &ir::Function,
    cfg: &ControlFlowGraph,
    dominators: &DominatorTree,
    block: Block,
) -> bool {
    let is_first_arm = |from| {
        last_opcode(function, from) == Some(Opcode::Brif)
            && successors(function, from).next() == Some(block)
    };
    only_jumps(function, block)
        && successors(function, block).all(|top| dominators.block_dominates(top, block))
        && cfg.pred_iter(block).all(|it| is_first_arm(it.block))
}

/// Whether a block's machine code is a jump alone, unless the register allocator adds moves.
fn only_jumps(function: &ir::Function, block: Block) -> bool {
    let dfg = &function.dfg;
    function.layout.block_insts(block).all(|inst| match dfg.insts[inst] {
        // Between an integer and a float, a `bitcast` is a move to the other kind of register.
        InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, arg, .. } => {
            dfg.value_type(arg).is_int() == dfg.value_type(dfg.first_result(inst)).is_int()
        }
        other => matches!(other.opcode(), Opcode::Jump | Opcode::Ireduce),
    })
}

fn put_likelier_arm_first(function: &mut ir::Function, counts: &BlockCounts, block: Block) {
    let branch = edit::terminator(function, block);
    let InstructionData::Brif { arg, blocks: arms, .. } = function.dfg.insts[branch] else {
        return;
    };
    let [first, second] = arms.map(|arm| counts.edge(block, arm.block(&function.dfg.value_lists)));
    if second > first
        && let Some(opposite) = negate(function, branch, arg)
    {
        function.dfg.inst_args_mut(branch)[0] = opposite;
        edit::arms_mut(function, block).swap(0, 1);
    }
}

/// Computes, just before `branch`, the opposite of `condition`. `None` if that would cost more
/// than the condition itself.
fn negate(function: &mut ir::Function, branch: ir::Inst, condition: Value) -> Option<Value> {
    let source = values::source(&function.dfg, condition);
    let mut cursor = edit::cursor_before(function, branch);
    Some(match source {
        Some(InstructionData::IntCompare { cond, args: [left, right], .. }) => {
            cursor.ins().icmp(cond.complement(), left, right)
        }
        // The opposite of a float's `<` must hold for NaN, and not every target has that.
        Some(InstructionData::FloatCompare { cond, args: [left, right], .. }) => {
            let is_everywhere = matches!(cond, FloatCC::Equal | FloatCC::NotEqual);
            is_everywhere.then(|| cursor.ins().fcmp(cond.complement(), left, right))?
        }
        _ => edit::compare(&mut cursor, IntCC::Equal, condition, 0),
    })
}

/// Deals the blocks of `order` into a hot and a cold sequence so that the most is gained by edges
/// that fall through. Returns the cold ones.
///
/// A deal is a series of *runs*: neighbours in `order` that go to the same sequence. Within a run,
/// each block follows the one before it. The first block of a run follows the last of the run two
/// back. So for each position and sequence we find the best deal in which a run starts there. It
/// comes from an earlier start in the other sequence: either the best of all, or one that begins
/// just after a predecessor of the block, which can then fall through to it.
fn choose_cold(
    function: &ir::Function,
    counts: &BlockCounts,
    cfg: &ControlFlowGraph,
    order: &[Block],
) -> Vec<Block> {
    const HOT: usize = 0;
    const COLD: usize = 1;
    let mut positions = SecondaryMap::<Block, Option<usize>>::new();
    order.iter().enumerate().for_each(|(position, &block)| positions[block] = Some(position));

    // `starts[p][s]` is the best deal in which a run of sequence `s` starts at position `p`: its
    // score, and where the run before it starts. So that scores at different positions compare,
    // each is kept less `running[s]`, which is the score so far of dealing every block to `s`.
    let mut starts: Vec<[Option<(i128, usize)>; 2]> = vec![[Some((0, 0)), None]];
    let mut best: [Option<(i128, usize)>; 2] = [Some((0, 0)), None];
    let mut running = [0, 0];
    for (position, &block) in order.iter().enumerate().skip(1) {
        let gains =
            cfg.pred_iter(block).flat_map(|from| gains(function, counts, from.block, block));
        let gains =
            Vec::from_iter(gains.filter_map(|(before, gain)| Some((positions[before]?, gain))));
        let straight = gains.iter().filter(|&&(from, _)| from + 1 == position);
        let straight = straight.map(|&(_, gain)| gain).max().unwrap_or(0);
        let start_in = |other: usize| {
            let earlier = gains.iter().filter(|&&(from, _)| from + 1 < position);
            let after_predecessor = earlier
                .filter_map(|&(from, gain)| Some((starts[from + 1][other]?.0 + gain, from + 1)));
            let (score, previous) = after_predecessor.chain(best[other]).max()?;
            Some((score + running[other] - running[1 - other] - straight, previous))
        };
        let here = [start_in(COLD), start_in(HOT)];
        best = [HOT, COLD].map(|it| best[it].max(here[it].map(|(score, _)| (score, position))));
        starts.push(here);
        running[HOT] += straight;
        running[COLD] += straight - COLD_COST * i128::from(counts[block]);
    }

    let total = |sequence: usize| best[sequence].map(|(score, _)| score + running[sequence]);
    let mut sequence = if total(COLD) > total(HOT) { COLD } else { HOT };
    let (mut start, mut end) = (best[sequence].map_or(0, |it| it.1), order.len());
    let mut cold = Vec::new();
    while let Some((_, previous)) = starts[start][sequence].filter(|_| start > 0) {
        if sequence == COLD {
            cold.extend(&order[start..end]);
        }
        (start, end, sequence) = (previous, start, 1 - sequence);
    }
    cold
}

/// For the edge between these blocks: each block that `to` gains by following, and how much.
fn gains(
    function: &ir::Function,
    counts: &BlockCounts,
    from: Block,
    to: Block,
) -> impl Iterator<Item = (Block, i128)> {
    let opcode = last_opcode(function, from);
    let gain = match opcode {
        Some(Opcode::Brif) => BRANCH_GAIN,
        Some(Opcode::BrTable) => 0,
        _ => JUMP_GAIN,
    };
    // If the other arm only jumps, as at the end of a loop, Cranelift folds that jump into the
    // branch, provided that this arm comes right after it.
    let is_folded =
        |&block: &Block| opcode == Some(Opcode::Brif) && block != to && only_jumps(function, block);
    let folded = successors(function, from).next().filter(is_folded);
    let folded = folded
        .map(|block| (block, (JUMP_GAIN - BRANCH_GAIN) * i128::from(counts.edge(from, block))));
    folded.into_iter().chain([(from, gain * i128::from(counts.edge(from, to)))])
}

#[cfg(test)]
mod tests {
    use super::*;
    use cranelift::Flow;

    fn random_function(random: &mut fastrand::Rng) -> (ir::Function, BlockCounts) {
        let mut function = ir::Function::new();
        let mut counts = BlockCounts::new(&mut function, &Flow::default());
        let blocks = Vec::from_iter((0..random.usize(2..11)).map(|_| function.dfg.make_block()));
        let condition = function.dfg.append_block_param(blocks[0], ir::types::I8);
        let mut cursor = FuncCursor::new(&mut function);
        for &block in &blocks {
            cursor.insert_block(block);
            counts[block] = random.u64(1..100);
            let [one, other] = [(); 2].map(|()| blocks[random.usize(1..blocks.len())]);
            match random.u8(..8) {
                0 => cursor.ins().return_(&[]),
                1..4 => cursor.ins().jump(one, &[]),
                _ => cursor.ins().brif(condition, one, &[], other, &[]),
            };
        }
        (function, counts)
    }

    #[test]
    fn a_bitcast_is_free_only_within_one_kind_of_register() {
        for (to, is_free) in [(types::I64, true), (types::F64, false)] {
            let mut function = ir::Function::new();
            let block = function.dfg.make_block();
            let integer = function.dfg.append_block_param(block, types::I64);
            let mut cursor = FuncCursor::new(&mut function);
            cursor.insert_block(block);
            cursor.ins().bitcast(to, differences::MemoryFlags::new(), integer);
            cursor.ins().jump(block, &[integer.into()]);
            assert_eq!(only_jumps(&function, block), is_free, "{to}");
        }
    }

    #[test]
    fn no_other_deal_gains_more() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (function, counts) = random_function(&mut random);
            let (cfg, dominators) = analyze(&function);
            let order = Vec::from_iter(dominators.cfg_rpo().copied());
            let gain = |pair: &[Block]| {
                let all = cfg
                    .pred_iter(pair[1])
                    .flat_map(|it| gains(&function, &counts, it.block, pair[1]));
                all.filter(|&(before, _)| before == pair[0]).map(|it| it.1).max().unwrap_or(0)
            };
            let score = |is_cold: &dyn Fn(&Block) -> bool| {
                let (cold, hot): (Vec<_>, Vec<_>) = order.iter().copied().partition(is_cold);
                let cost = cold.iter().map(|&block| COLD_COST * i128::from(counts[block]));
                hot.windows(2).chain(cold.windows(2)).map(gain).sum::<i128>() - cost.sum::<i128>()
            };

            // The lowest bit is the entry block's, which cannot be cold.
            let deals = (0..1_u32 << function.dfg.num_blocks()).step_by(2);
            let best = deals.map(|deal| score(&|block| deal >> block.as_u32() & 1 == 1)).max();
            let chosen = choose_cold(&function, &counts, &cfg, &order);
            assert_eq!(Some(score(&|block| chosen.contains(block))), best, "{function}");
        }
    }
}
