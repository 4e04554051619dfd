//! Guesses how often blocks run from a function's shape.
//!
//! Each branch gets odds from a few rules of thumb, and one call is then sent along them.

use super::prelude::*;
use super::{BlockCounts, edit, values};
use cranelift::control_flow::{analyze, is_call, last_opcode};
use cranelift::counts::LARGEST_COUNT;

/// The odds of an arm, against one for which no rule holds.
const LEAVES_LOOP: f64 = 0.125;
const MAKES_CALL: f64 = 0.4;
const IS_EQUAL: f64 = 0.6;
const FAILS: f64 = 0.001;

/// How often a loop is taken to turn at most, and a block to run in one call.
const MOST_TURNS: f64 = 16.0;
const MOST_RUNS: f64 = 1024.0;
/// Each round finds the turns of one more level of loops.
const ROUNDS: usize = 4;

/// How often each block runs in one call.
pub(crate) struct Guess {
    runs: SecondaryMap<Block, f64>,
    loops: LoopAnalysis,
}

impl Guess {
    pub fn of(function: &ir::Function) -> Self {
        let ((cfg, dominators), mut loops) = (analyze(function), LoopAnalysis::new());
        loops.compute(function, &cfg, &dominators);
        let order = Vec::from_iter(dominators.cfg_rpo().copied());
        let edges = chances(function, &cfg, &loops, &order);

        let mut turns = SecondaryMap::with_default(1.0);
        let mut runs = SecondaryMap::new();
        for _ in 0..if loops.loops().next().is_some() { ROUNDS } else { 1 } {
            let mut arriving = SecondaryMap::<Block, f64>::new();
            order.iter().take(1).for_each(|&entry| arriving[entry] = 1.0);
            for &block in &order {
                runs[block] =
                    f64::min(std::mem::take(&mut arriving[block]) * turns[block], MOST_RUNS);
                edges[block].iter().for_each(|&(to, chance)| arriving[to] += runs[block] * chance);
            }
            // What has arrived at a block since it was visited has come round a loop.
            for (block, &again) in arriving.iter().filter(|it| *it.1 > 0.0 && runs[it.0] > 0.0) {
                turns[block] = 1.0 / f64::max(1.0 - again / runs[block], 1.0 / MOST_TURNS);
            }
        }
        Self { runs, loops }
    }

    /// How many blocks one call runs.
    pub fn total(&self) -> f64 {
        self.runs.values().sum()
    }

    /// Adds what this many calls would run to `counts`.
    pub fn add_to(&self, counts: &mut BlockCounts, calls: f64) {
        for (block, runs) in self.runs.iter() {
            let added = ((runs * calls).ceil() as u64).min(LARGEST_COUNT);
            counts[block] = (counts[block] + added).min(LARGEST_COUNT);
        }
    }

    /// Raises each count to what it would be if `share` of the calls, and of each loop's turns, went
    /// as guessed. None is raised above that share of the entry or of a loop around it, so a loop that
    /// never ran does not become hot.
    pub fn raise(&self, function: &ir::Function, counts: &mut BlockCounts, share: f64) {
        let Self { runs, loops } = self;
        let Some(entry) = function.layout.entry_block() else { return };
        // Of the entry and the loops around a block, the one that runs most often sets the scale.
        let mut busiest = SecondaryMap::with_default(entry);
        // A loop comes after those that it is in.
        for it in loops.loops() {
            let around = loops.loop_parent(it).map_or(entry, |parent| busiest[parent]);
            let header = loops.loop_header(it);
            busiest[it] = if counts[header] > counts[around] { header } else { around };
        }
        for (block, own_runs) in runs.iter() {
            let top = loops.innermost_loop(block).map_or(entry, |it| busiest[it]);
            let least = share * counts[top] as f64 * (own_runs / runs[top]).min(1.0);
            counts[block] = counts[block].max(least as u64);
        }
    }
}

/// The blocks that each block goes to, with their chances.
fn chances(
    function: &ir::Function,
    cfg: &ControlFlowGraph,
    loops: &LoopAnalysis,
    order: &[Block],
) -> SecondaryMap<Block, Vec<(Block, f64)>> {
    let mut edges = SecondaryMap::<Block, Vec<(Block, f64)>>::new();
    // How many more cases a block tests for. Those of one chain are all as likely as each other.
    let mut cases_ahead = SecondaryMap::<Block, f64>::new();
    for &block in order.iter().rev() {
        let is_private = |to| cfg.pred_iter(to).nth(1).is_none();
        let test = values::equality_test(function, block);
        let mut odds = Vec::from_iter(cfg.succ_iter(block).map(|to| (to, 1.0)));
        for (to, odds) in &mut odds {
            let (to, ahead) = (*to, if is_private(*to) { cases_ahead[*to] } else { 0.0 });
            match test {
                Some((.., [_, unequal])) if to == unequal => {
                    cases_ahead[block] = ahead + 1.0;
                    *odds += ahead;
                }
                Some(_) => *odds *= IS_EQUAL,
                None if edit::is_jump(function, block) => cases_ahead[block] = ahead,
                None => {}
            }
            if loops.innermost_loop(block).is_some_and(|it| !loops.is_in_loop(to, it)) {
                *odds *= LEAVES_LOOP;
            }
            if function.layout.block_insts(to).any(|inst| is_call(function, inst)) {
                *odds *= MAKES_CALL;
            }
            if function.layout.is_cold(to)
                || last_opcode(function, to) == Some(Opcode::Trap)
                || is_handler(function, block, to)
            {
                *odds *= FAILS;
            }
        }
        let total: f64 = odds.iter().map(|it| it.1).sum();
        odds.iter_mut().for_each(|it| it.1 /= total);
        edges[block] = odds;
    }
    edges
}

fn is_handler(function: &ir::Function, from: Block, to: Block) -> bool {
    let dfg = &function.dfg;
    let table = dfg.insts[edit::terminator(function, from)].exception_table();
    table.is_some_and(|it| dfg.exception_tables[it].normal_return().block(&dfg.value_lists) != to)
}
