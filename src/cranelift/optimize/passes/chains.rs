//! Rebuilds a chain of comparisons of one value with constants, so that few of them run.
//!
//! A front end compiles `if`-`else if`, and some of its switches, into such a chain. If its constants
//! are many and close, it becomes a table. Otherwise the likeliest case is tested first, and among
//! many unlikely ones each test halves the rest.

use super::prelude::*;
use super::shape::Shape;
use super::{BlockCounts, edit, values};
use crate::util::hash::Set;
use cranelift::control_flow::has_effect;

/// Up to this many tests cost no more than a table.
const FEW: usize = 4;
/// A table has at most this many entries for each case.
const SPARSEST: u64 = 8;
/// A table or a search costs at least as much as this many tests. So a case that is taken more than
/// once in so many times is worth a test of its own before those.
const TESTS_PER_TABLE: u64 = 3;

/// A constant, and the block that the chain goes to for it. Nothing else leads to that block.
#[derive(Clone, Copy)]
struct Case {
    constant: u64,
    target: Block,
    count: u64,
}

struct Chain {
    subject: Value,
    /// In the order of their tests.
    cases: Vec<Case>,
    /// The blocks after the first, which only test or jump.
    links: Vec<Block>,
    otherwise: Block,
}

/// Returns the blocks that it removed. What ran in those now runs in others, or not at all.
pub(crate) fn rebuild(function: &mut ir::Function, counts: &mut BlockCounts) -> Vec<Block> {
    // A block that nothing reaches could name a link that is about to go.
    edit::remove_unreachable(function);
    let shape = Shape::of(function);
    let (mut removed, mut is_link) = (Vec::new(), EntitySet::new());
    for &head in &shape.blocks {
        let chain = (!is_link.contains(head)).then(|| find(function, counts, &shape, head));
        let Some(mut chain) = chain.flatten() else { continue };
        chain.links.iter().for_each(|&link| _ = is_link.insert(link));
        if chain.cases.len() <= FEW && !gains_by_order(&chain.cases) {
            continue;
        }

        // Other blocks may use what the links compute. What nothing uses goes later.
        let last = edit::terminator(function, head);
        for &link in &chain.links {
            while let Some(inst) = function.layout.first_inst(link) {
                function.layout.remove_inst(inst);
                if !has_effect(function, inst) {
                    function.layout.insert_inst(inst, last);
                }
            }
            function.layout.remove_block(link);
        }
        function.layout.remove_inst(last);
        removed.append(&mut chain.links);

        let Chain { subject, mut cases, otherwise, .. } = chain;
        cases.sort_by_key(|case| case.constant);
        let misses = counts[head].saturating_sub(cases.iter().map(|case| case.count).sum());
        Builder { function, counts, subject, otherwise, origin: last }.choose(head, cases, misses);
    }
    removed
}

/// Whether a case is clearly likelier than the one before it.
fn gains_by_order(cases: &[Case]) -> bool {
    cases.windows(2).any(|pair| pair[1].count / 2 > pair[0].count)
}

/// The chain that starts at the end of `head`, if it has a case.
fn find(
    function: &ir::Function,
    counts: &BlockCounts,
    shape: &Shape,
    head: Block,
) -> Option<Chain> {
    let is_private =
        |block| function.dfg.block_params(block).is_empty() && shape.ways_in(block).len() <= 1;
    let is_link = |block| {
        let mut before_last = function.layout.block_insts(block).rev().skip(1);
        is_private(block) && before_last.all(|inst| !has_effect(function, inst))
    };
    let subject = values::equality_test(function, head)?.0;
    let mut chain = Chain { subject, cases: Vec::new(), links: Vec::new(), otherwise: head };
    let (mut seen, mut passed, mut block) = (Set::default(), Vec::new(), head);
    loop {
        block = match (values::equality_test(function, block), edit::arms(function, block)) {
            (Some((tested, constant, [target, next])), _)
                if tested == subject
                    && target != next
                    && is_private(target)
                    && is_private(next)
                    && seen.insert(constant) =>
            {
                chain.cases.push(Case { constant, target, count: counts[target] });
                chain.links.append(&mut passed);
                chain.otherwise = next;
                next
            }
            (_, [arm]) if edit::is_jump(function, block) => arm.block(&function.dfg.value_lists),
            _ => break,
        };
        if !is_link(block) {
            break;
        }
        passed.push(block);
    }
    (!chain.cases.is_empty()).then_some(chain)
}

struct Builder<'a> {
    function: &'a mut ir::Function,
    counts: &'a mut BlockCounts,
    subject: Value,
    otherwise: Block,
    /// The first test of the chain, whose source location the new ones get.
    origin: Inst,
}

impl Builder<'_> {
    /// Ends `block` with the choice among `cases`, which are sorted by constant. `misses` is how
    /// often it is none of them.
    fn choose(&mut self, block: Block, cases: Vec<Case>, misses: u64) {
        let mut pending = vec![(block, cases, misses)];
        while let Some((block, mut cases, misses)) = pending.pop() {
            let total = cases.iter().fold(misses, |sum, case| sum.saturating_add(case.count));
            self.counts[block] = total;
            let likeliest = (0..cases.len()).rev().max_by_key(|&at| cases[at].count);
            let Some(likeliest) = likeliest else {
                let otherwise = self.otherwise;
                self.cursor(block).ins().jump(otherwise, &[]);
                continue;
            };
            let rest = edit::block_after(self.function, block);
            let span = cases[cases.len() - 1].constant - cases[0].constant;
            if cases.len() <= FEW || cases[likeliest].count > total / TESTS_PER_TABLE {
                let case = cases.remove(likeliest);
                self.branch(block, IntCC::Equal, case.constant, [case.target, rest]);
            } else if span / SPARSEST < cases.len() as u64 {
                self.table(block, &cases, rest);
                cases.clear();
            } else {
                let upper = cases.split_off(cases.len() / 2);
                let (above, least) = (edit::block_after(self.function, rest), upper[0].constant);
                self.branch(block, IntCC::UnsignedLessThan, least, [rest, above]);
                pending.extend([(above, upper, misses / 2), (rest, cases, misses.div_ceil(2))]);
                continue;
            }
            pending.push((rest, cases, misses));
        }
    }

    fn cursor(&mut self, block: Block) -> FuncCursor<'_> {
        edit::cursor_like(self.function, self.origin).at_bottom(block)
    }

    fn branch(&mut self, block: Block, how: IntCC, constant: u64, [taken, other]: [Block; 2]) {
        let subject = self.subject;
        let mut cursor = self.cursor(block);
        let condition = edit::compare(&mut cursor, how, subject, constant);
        cursor.ins().brif(condition, taken, &[], other, &[]);
    }

    fn table(&mut self, block: Block, cases: &[Case], otherwise: Block) {
        // A few more entries are cheaper than a subtraction.
        let is_near_zero = cases[0].constant < SPARSEST * cases.len() as u64;
        let lowest = if is_near_zero { 0 } else { cases[0].constant };
        let mut targets = vec![otherwise; (cases[cases.len() - 1].constant - lowest + 1) as usize];
        cases.iter().for_each(|case| targets[(case.constant - lowest) as usize] = case.target);

        let mut index = self.subject;
        let mut cursor = self.cursor(block);
        let mut kind = cursor.func.dfg.value_type(index);
        if kind.bits() < 32 {
            (index, kind) = (cursor.ins().uextend(types::I32, index), types::I32);
        }
        if lowest > 0 {
            let lowest = cursor.ins().iconst(kind, lowest as i64);
            index = cursor.ins().isub(index, lowest);
        }
        if kind == types::I64 {
            let past_the_end = cursor.ins().iconst(kind, targets.len() as i64);
            let clamped = cursor.ins().umin(index, past_the_end);
            index = cursor.ins().ireduce(types::I32, clamped);
        }
        let mut arm = |target| cursor.func.dfg.block_call(target, &[]);
        let table =
            ir::JumpTableData::new(arm(otherwise), &Vec::from_iter(targets.into_iter().map(arm)));
        let table = cursor.func.create_jump_table(table);
        cursor.ins().br_table(index, table);
    }
}
