//! Tests the dominant case of a `br_table` before the table.

use super::prelude::*;
use super::{BlockCounts, edit, understood};

/// At most this many cases of one table are tested before it.
const MOST_TESTS: usize = 2;

/// Puts a comparison before each `br_table` that takes one case more than half the time, and returns
/// how many it added. A comparison costs two instructions, and a table seven and an indirect jump.
pub fn test_dominant_cases(function: &mut ir::Function, counts: &mut BlockCounts) -> usize {
    understood::check(function).map_or(0, |()| test_checked(function, counts))
}

/// [`test_dominant_cases`], for a function that is known to be understood.
pub(crate) fn test_checked(function: &mut ir::Function, counts: &mut BlockCounts) -> usize {
    let mut tests = 0;
    for mut block in Vec::from_iter(function.layout.blocks()) {
        for _ in 0..MOST_TESTS {
            let Some(rest) = test_dominant_case(function, counts, block) else { break };
            block = rest;
            tests += 1;
        }
    }
    tests
}

/// Returns the new block that holds the table.
fn test_dominant_case(
    function: &mut ir::Function,
    counts: &mut BlockCounts,
    block: Block,
) -> Option<Block> {
    let table = edit::terminator(function, block);
    let InstructionData::BranchTable { arg: index, .. } = function.dfg.insts[table] else {
        return None;
    };
    let target = counts.likeliest_successor(function, block)?;
    let taken = counts.edge(block, target);
    if taken <= counts[block] / 2 {
        return None;
    }

    // One comparison can test for a run of neighbouring entries, or for the default alone.
    let (arms, lists) = (edit::arms(function, block).to_vec(), &function.dfg.value_lists);
    let positions = Vec::from_iter((0..arms.len()).filter(|&at| arms[at].block(lists) == target));
    let (first, last) = (positions[0], positions[positions.len() - 1]);
    let args = Vec::from_iter(arms[first].args(lists));
    let is_alike =
        |arm: &ir::BlockCall| arm.block(lists) == target && arm.args(lists).eq(args.clone());
    if !arms[first..=last].iter().all(is_alike) || (first == 0 && last > 0) {
        return None;
    }
    let other = *arms.iter().find(|arm| arm.block(lists) != target)?;

    let rest = function.dfg.make_block();
    function.layout.split_block(rest, table);
    counts[rest] = counts[block] - taken;
    // The table can no longer reach the case. Saying so leaves the case with one way in.
    for position in positions {
        edit::arms_mut(function, rest)[position] = other.deep_clone(&mut function.dfg.value_lists);
    }

    let mut cursor = edit::cursor_like(function, table).at_bottom(block);
    let is_case = if first == 0 {
        edit::compare(&mut cursor, IntCC::UnsignedGreaterThanOrEqual, index, arms.len() as u64 - 1)
    } else if first == last {
        edit::compare(&mut cursor, IntCC::Equal, index, first as u64 - 1)
    } else {
        let lowest = cursor.ins().iconst(ir::types::I32, first as i64 - 1);
        let offset = cursor.ins().isub(index, lowest);
        edit::compare(&mut cursor, IntCC::UnsignedLessThanOrEqual, offset, (last - first) as u64)
    };
    cursor.ins().brif(is_case, target, &args, rest, &[]);
    Some(rest)
}
