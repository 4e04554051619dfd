//! Makes each instruction name the values that its machine code will read.
//!
//! Cranelift folds `iadd v1, v2` into every address that uses it, however far away, and even if the
//! sum is in a register anyway. `v1` and `v2` then stay live where the function seems to need only
//! their sum. So what is worth folding is moved to its users, and the rest is hidden behind a
//! `bitcast` to its own type, which makes no code and which no pattern sees through.

use super::prelude::*;
use super::{BlockCounts, Shape, Users, edit, sinking, values};
use cranelift::control_flow::{has_effect, is_call};

/// Returns the values that become part of the instructions that use them, and so need no register.
pub(super) fn expose(
    function: &mut ir::Function,
    counts: &BlockCounts,
    shape: &Shape,
) -> EntitySet<Value> {
    let mut users = Users::default();
    // A stretch is a part of a block without a call in it, but for one at its end.
    let (mut stretches, mut stretch) = (SecondaryMap::<Inst, u32>::new(), 0);
    let (mut folded, mut mine) = (EntitySet::new(), Vec::new());
    for &block in shape.blocks.iter().rev() {
        stretch += 1;
        let mut next = function.layout.last_inst(block);
        while let Some(inst) = next {
            next = function.layout.prev_inst(inst);
            stretch += u32::from(is_call(function, inst));
            stretches[inst] = stretch;
            let &[value] = function.dfg.inst_results(inst) else {
                users.add(&function.dfg, inst);
                continue;
            };
            mine.clear();
            mine.extend(users.of(value));
            if move_into_offsets(&mut function.dfg, value, &mine) {
                let base = function.dfg.inst_args(inst)[0];
                mine.iter().for_each(|&user| users.add_one(base, user));
                function.layout.remove_inst(inst);
            } else if mine.is_empty() && !has_effect(function, inst) {
                function.layout.remove_inst(inst);
            } else if !is_folded(function, counts, &folded, inst, &mine) {
                if mine.len() > 1 || mine.iter().any(|&user| stretches[user] != stretch) {
                    hide(function, inst, &mine);
                }
                users.add(&function.dfg, inst);
            } else if mine.iter().all(|&user| stretches[user] == stretch) {
                folded.insert(value);
                users.add(&function.dfg, inst);
            } else {
                mine.sort_by_key(|&user| stretches[user]);
                function.layout.remove_inst(inst);
                for group in Vec::from_iter(mine.chunk_by(|&a, &b| stretches[a] == stretches[b])) {
                    let copy = sinking::recompute_for(function, inst, group);
                    stretches[copy] = stretches[group[0]];
                    folded.insert(function.dfg.first_result(copy));
                    users.add(&function.dfg, copy);
                }
            }
        }
    }
    folded
}

/// If `sum` adds a constant, and all its users are accesses, has those do that. Returns whether so.
fn move_into_offsets(dfg: &mut ir::DataFlowGraph, sum: Value, users: &[Inst]) -> bool {
    let moved = users.iter().map(|&user| {
        let mut data = dfg.insts[user];
        let (address, offset) = match &mut data {
            InstructionData::Load { arg, offset, .. } => (arg, offset),
            InstructionData::Store { args: [stored, address], offset, .. } if *stored != sum => {
                (address, offset)
            }
            _ => return None,
        };
        let moved = values::base_and_offset(dfg, sum, (*offset).into());
        (*address, *offset) = (moved.0, moved.1.into());
        (moved.0 != sum).then_some(data)
    });
    let Some(moved) = Option::<Vec<_>>::from_iter(moved).filter(|it| !it.is_empty()) else {
        return false;
    };
    users.iter().zip(moved).for_each(|(&user, data)| dfg.insts[user] = data);
    true
}

/// Whether `inst` is best left to become part of each of its users.
fn is_folded(
    function: &ir::Function,
    counts: &BlockCounts,
    folded: &EntitySet<Value>,
    inst: Inst,
    users: &[Inst],
) -> bool {
    let (dfg, value) = (&function.dfg, function.dfg.first_result(inst));
    let all =
        |is_so: &dyn Fn(InstructionData) -> bool| users.iter().all(|&it| is_so(dfg.insts[it]));
    // What was hoisted out of a loop saves a register there.
    let is_hoisted = || users.iter().any(|&it| counts.of(function, it) > counts.of(function, inst));
    match dfg.insts[inst].opcode() {
        Opcode::Iconst | Opcode::StackAddr | Opcode::Ireduce => true,
        Opcode::Icmp | Opcode::Fcmp => all(&|user| match user {
            InstructionData::Brif { arg, .. } | InstructionData::CondTrap { arg, .. } => {
                arg == value
            }
            InstructionData::Ternary { opcode: Opcode::Select, args } => args[0] == value,
            _ => false,
        }),
        Opcode::Iadd => {
            all(&|user| match user {
                InstructionData::Load { .. } => true,
                InstructionData::Store { args: [stored, _], .. } => stored != value,
                _ => false,
            }) && !is_hoisted()
        }
        Opcode::Ishl => {
            let is_scale =
                |it| values::with_constant(dfg, it, Opcode::Ishl).is_some_and(|it| it.1 <= 3);
            let is_address = |&user: &Inst| {
                dfg.insts[user].opcode() == Opcode::Iadd
                    && folded.contains(dfg.first_result(user))
                    && !dfg.inst_args(user).iter().all(|&it| is_scale(it))
            };
            is_scale(value) && users.iter().all(is_address) && !is_hoisted()
        }
        _ => false,
    }
}

/// Keeps `users` from folding `inst`, if they might.
fn hide(function: &mut ir::Function, inst: Inst, users: &[Inst]) {
    use Opcode::{Band, Fcmp, Iadd, Icmp, Ishl};
    let value = function.dfg.first_result(inst);
    let kind = function.dfg.value_type(value);
    if !matches!(function.dfg.insts[inst].opcode(), Iadd | Ishl | Band | Icmp | Fcmp)
        || values::mask(kind).is_none()
    {
        return;
    }
    let hidden = hidden(&mut edit::cursor_like(function, inst).after_inst(inst), value);
    for &user in users {
        // An extension is free if it sees that the upper bits are clear already.
        if function.dfg.insts[user].opcode() != Opcode::Uextend {
            function.dfg.map_inst_values(user, |it| if it == value { hidden } else { it });
        }
    }
}

/// The same value, in the same register, but no pattern sees where it came from.
pub(super) fn hidden(cursor: &mut FuncCursor, value: Value) -> Value {
    let kind = cursor.func.dfg.value_type(value);
    cursor.ins().bitcast(kind, differences::MemoryFlags::new(), value)
}
