//! Removes the block parameters that are always one value, and those that nothing reads.
//!
//! Cranelift removes a parameter that always gets the result of one instruction, but not one that
//! always gets one other parameter. It then takes the two for different values, so it merges nothing
//! that is computed or loaded from them.
//!
//! It also keeps a parameter that is only passed on, even round a loop for ever, and the register
//! allocator dutifully moves it along. Threading leaves many such: a variable that is read only
//! when a flag is set seems to be live everywhere, until the test of the flag is gone.

use super::prelude::*;
use super::{edit, values};
use codegen::ir::ValueDef;
use cranelift::control_flow::has_effect;

/// The search takes about a round for each level of loops. Beyond this it is given up.
const MOST_ROUNDS: usize = 16;

/// Replaces each parameter that always gets the same value with that value.
pub(crate) fn remove_redundant(function: &mut ir::Function) {
    let order = edit::remove_unreachable(function);
    let Some(meanings) = meanings(function, &order) else { return };
    let is_kept = |parameter| meanings[parameter].is_none_or(|it| it == parameter);
    let removed = retain(function, is_kept);
    for &parameter in &removed {
        function.dfg.change_to_alias(parameter, meanings[parameter].expect("it was not kept"));
    }
    if !removed.is_empty() {
        edit::resolve_aliases(function);
    }
}

/// What each parameter stands for, which may be itself.
///
/// An argument that comes round a loop is at first assumed to agree with the others. Later rounds
/// check that, so a value that only goes round and round is seen through.
fn meanings(
    function: &ir::Function,
    order: &[Block],
) -> Option<SecondaryMap<Value, Option<Value>>> {
    let (dfg, arms_into) = (&function.dfg, edit::arms_into(function));
    let mut meanings = SecondaryMap::<Value, Option<Value>>::new();
    for _ in 0..MOST_ROUNDS {
        let mut is_settled = true;
        for &block in order {
            let parameters = dfg.block_params(block);
            if parameters.is_empty() {
                continue;
            }
            let mut found = vec![None; parameters.len()];
            for (_, arm) in &arms_into[block] {
                let args = arm.args(&dfg.value_lists);
                for ((found, &parameter), arg) in found.iter_mut().zip(parameters).zip(args) {
                    let meaning =
                        match arg.as_value().map(|it| (dfg.resolve_aliases(it), dfg.value_def(it)))
                        {
                            Some((value, ValueDef::Param(..))) => meanings[value],
                            Some((value, _)) => Some(value),
                            None => Some(parameter),
                        };
                    *found = match (*found, meaning) {
                        (Some(one), Some(other)) if one != other => Some(parameter),
                        (one, other) => one.or(other),
                    };
                }
            }
            for (found, &parameter) in found.into_iter().zip(parameters) {
                let found = found.unwrap_or(parameter);
                is_settled &= meanings[parameter].replace(found) == Some(found);
            }
        }
        if is_settled {
            return Some(meanings);
        }
    }
    None
}

/// Removes the parameters and the instructions that nothing needs.
pub(super) fn remove_unused(function: &mut ir::Function) {
    let needed = needed_values(function);
    retain(function, |parameter| needed.contains(parameter));
    let mut cursor = FuncCursor::new(function);
    while cursor.next_block().is_some() {
        while let Some(inst) = cursor.next_inst() {
            let is_needed =
                cursor.func.dfg.inst_results(inst).iter().any(|&it| needed.contains(it));
            if !is_needed && !must_run(cursor.func, inst) {
                cursor.remove_inst_and_step_back();
            }
        }
    }
}

/// Removes the parameters that fail `is_kept`, with their arguments, and returns them. Those of the
/// entry block stay.
pub(super) fn retain(function: &mut ir::Function, is_kept: impl Fn(Value) -> bool) -> Vec<Value> {
    let blocks = Vec::from_iter(function.layout.blocks());
    let mut changed = EntitySet::new();
    for &block in blocks.iter().skip(1) {
        if !function.dfg.block_params(block).iter().all(|&it| is_kept(it)) {
            changed.insert(block);
        }
    }
    if changed.is_empty() {
        return Vec::new();
    }
    for &block in &blocks {
        for position in 0..edit::arms(function, block).len() {
            let (arm, lists) = (edit::arms(function, block)[position], &function.dfg.value_lists);
            let target = arm.block(lists);
            if changed.contains(target) {
                let pairs = function.dfg.block_params(target).iter().zip(arm.args(lists));
                let args = Vec::from_iter(pairs.filter(|it| is_kept(*it.0)).map(|it| it.1));
                edit::arms_mut(function, block)[position] = function.dfg.block_call(target, &args);
            }
        }
    }
    let mut removed = Vec::new();
    for block in blocks.into_iter().filter(|&block| changed.contains(block)) {
        let all = function.dfg.detach_block_params(block);
        for parameter in all.as_slice(&function.dfg.value_lists).to_vec() {
            if is_kept(parameter) {
                function.dfg.attach_block_param(block, parameter);
            } else {
                removed.push(parameter);
            }
        }
    }
    removed
}

/// A load from a stack slot can neither trap nor be seen.
fn must_run(function: &ir::Function, inst: Inst) -> bool {
    match function.dfg.insts[inst] {
        InstructionData::Load { arg, .. } => {
            values::operands::<0>(&function.dfg, arg, Opcode::StackAddr).is_none()
        }
        _ => has_effect(function, inst),
    }
}

/// The values that an instruction with an effect depends on.
fn needed_values(function: &ir::Function) -> EntitySet<Value> {
    let (dfg, arms_into) = (&function.dfg, edit::arms_into(function));
    let mut pending = Vec::new();
    for block in function.layout.blocks() {
        for inst in function.layout.block_insts(block).filter(|&inst| must_run(function, inst)) {
            pending.extend(dfg.inst_args(inst));
            let handlers = dfg.insts[inst]
                .exception_table()
                .into_iter()
                .flat_map(|it| dfg.exception_tables[it].items());
            pending.extend(handlers.filter_map(|item| match item {
                ir::ExceptionTableItem::Context(value) => Some(value),
                _ => None,
            }));
        }
    }
    let mut needed = EntitySet::new();
    while let Some(value) = pending.pop() {
        if !needed.insert(value) {
            continue;
        }
        match dfg.value_def(value) {
            ValueDef::Param(block, position) => {
                let args = arms_into[block]
                    .iter()
                    .filter_map(|(_, arm)| arm.args(&dfg.value_lists).nth(position));
                pending.extend(args.filter_map(|arg: BlockArg| arg.as_value()));
            }
            definition => {
                pending.extend(definition.inst().into_iter().flat_map(|inst| dfg.inst_args(inst)))
            }
        }
    }
    needed
}
