//! Removes block parameters that nothing reads.
//!
//! Cranelift keeps a parameter that is only passed on, even round a loop for ever, and the register
//! allocator dutifully moves it along. Threading leaves many such: a variable that is read only
//! when a flag is set seems to be live everywhere, until the test of the flag is gone.

use super::edit;
use super::prelude::*;
use codegen::ir::ValueDef;
use cranelift::control_flow::has_effect;

pub(super) fn remove_unused(function: &mut ir::Function) {
    let needed = needed_values(function);
    let entry = function.layout.entry_block();
    let blocks = Vec::from_iter(function.layout.blocks());
    let has_unused = |function: &ir::Function, block: Block| {
        Some(block) != entry
            && !function.dfg.block_params(block).iter().all(|&it| needed.contains(it))
    };
    for &block in &blocks {
        for position in 0..edit::arms(function, block).len() {
            let (target, args) = edit::destination(function, edit::arms(function, block)[position]);
            if has_unused(function, target) {
                let pairs = function.dfg.block_params(target).iter().zip(args);
                let args = Vec::from_iter(pairs.filter(|it| needed.contains(*it.0)).map(|it| it.1));
                edit::arms_mut(function, block)[position] = function.dfg.block_call(target, &args);
            }
        }
    }
    for &block in &blocks {
        if has_unused(function, block) {
            let all = function
                .dfg
                .detach_block_params(block)
                .as_slice(&function.dfg.value_lists)
                .to_vec();
            for parameter in all.into_iter().filter(|&it| needed.contains(it)) {
                function.dfg.attach_block_param(block, parameter);
            }
        }
        // What only fed or used those parameters must go with them.
        for inst in Vec::from_iter(function.layout.block_insts(block)) {
            let is_needed = function.dfg.inst_results(inst).iter().any(|&it| needed.contains(it));
            if !is_needed && !has_effect(function, inst) {
                function.layout.remove_inst(inst);
            }
        }
    }
}

/// The values that an instruction with an effect depends on.
fn needed_values(function: &ir::Function) -> EntitySet<Value> {
    let dfg = &function.dfg;
    let mut arms_into = SecondaryMap::<Block, Vec<ir::BlockCall>>::new();
    let mut pending = Vec::new();
    for block in function.layout.blocks() {
        edit::arms(function, block)
            .iter()
            .for_each(|arm| arms_into[arm.block(&dfg.value_lists)].push(*arm));
        for inst in function.layout.block_insts(block).filter(|&inst| has_effect(function, inst)) {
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
                    .filter_map(|arm| arm.args(&dfg.value_lists).nth(position));
                pending.extend(args.filter_map(|arg: BlockArg| arg.as_value()));
            }
            definition => {
                pending.extend(definition.inst().into_iter().flat_map(|inst| dfg.inst_args(inst)))
            }
        }
    }
    needed
}
