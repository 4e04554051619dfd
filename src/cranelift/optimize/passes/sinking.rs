//! Moves computations down to the rarely run blocks that use them.
//!
//! Cranelift hoists whatever does not change in a loop to before the loop, and shares a value among
//! all the blocks that its first use dominates. That is wrong for a value that only a rare path
//! needs: it is computed every time, and takes up a register or a stack slot all the while.

use std::collections::BTreeMap;

use super::prelude::*;
use super::users::Users;
use super::{BlockCounts, edit, understood};
use cranelift::control_flow::{has_effect, is_constant};

/// The most blocks among which a value with an input is shared out.
const MOST_COPIES: usize = 3;

/// Recomputes each cheap value in the blocks that use it, if those together run less often than
/// the block that computes it. Returns how many it moved.
///
/// Run it after Cranelift's optimizer, which would move them back.
pub fn sink_to_rare_uses(function: &mut ir::Function, counts: &BlockCounts) -> usize {
    understood::check(function).map_or(0, |()| sink_checked(function, counts))
}

/// [`sink_to_rare_uses`], for a function that is known to be understood.
pub(crate) fn sink_checked(function: &mut ir::Function, counts: &BlockCounts) -> usize {
    // A use by way of an alias, or in a block that nothing reaches, would be overlooked.
    edit::resolve_aliases(function);
    let order = edit::remove_unreachable(function);
    let (mut users, mut mine) = (Users::default(), Vec::new());
    let mut sunk = 0;
    // Uses come before their definitions in this order, so a whole chain can follow its end.
    for block in order.into_iter().rev() {
        let mut next = function.layout.last_inst(block);
        while let Some(inst) = next {
            next = function.layout.prev_inst(inst);
            mine.clear();
            if let &[value] = function.dfg.inst_results(inst) {
                mine.extend(users.of(value));
            }
            let Some(places) = better_places(function, counts, inst, block, &mine) else {
                users.add(&function.dfg, inst);
                continue;
            };
            for place in places {
                let copy = recompute_for(function, inst, &place);
                users.add(&function.dfg, copy);
            }
            function.layout.remove_inst(inst);
            sunk += 1;
        }
    }
    sunk
}

/// The users of `inst`, which is in `home`, block by block, if it is better computed there.
fn better_places(
    function: &ir::Function,
    counts: &BlockCounts,
    inst: Inst,
    home: Block,
    users: &[Inst],
) -> Option<Vec<Vec<Inst>>> {
    let dfg = &function.dfg;
    if users.is_empty() || users.iter().any(|&it| function.layout.inst_block(it) == Some(home)) {
        return None;
    }
    // With two inputs, moving it would keep two values alive in place of one.
    let inputs = dfg.inst_args(inst).iter().filter(|&&arg| !is_constant(dfg, arg)).count();
    if inputs > 1 || has_effect(function, inst) || dfg.insts[inst].opcode() == Opcode::TlsValue {
        return None;
    }
    let mut places = BTreeMap::<Block, Vec<Inst>>::new();
    for &user in users {
        places.entry(function.layout.inst_block(user)?).or_default().push(user);
    }
    let runs = places.keys().fold(0, |sum: u64, &block| sum.saturating_add(counts[block]));
    (runs < counts[home] && (inputs == 0 || places.len() <= MOST_COPIES))
        .then(|| places.into_values().collect())
}

/// Puts a copy of `inst` before these users, which are in one block, and has them use it.
pub(super) fn recompute_for(function: &mut ir::Function, inst: Inst, users: &[Inst]) -> Inst {
    let first = users.iter().copied().min_by(|&a, &b| function.layout.pp_cmp(a, b));
    let copy = function.dfg.clone_inst(inst);
    function.layout.insert_inst(copy, first.expect("each place has a user"));
    edit::copy_annotations(function, inst, copy);
    let (old, new) = (function.dfg.first_result(inst), function.dfg.first_result(copy));
    for &user in users {
        function.dfg.map_inst_values(user, |value| if value == old { new } else { value });
    }
    copy
}
