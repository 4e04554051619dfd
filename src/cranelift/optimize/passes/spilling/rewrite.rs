//! Carries out a plan: adds its loads, stores and copies, and the parameters of its joins.

use super::plan::{Origin, Plan, Step, What};
use super::prelude::*;
use super::ranges::Ranges;
use super::steering::{self, Steering};
use super::variables::{Variable, Variables, is_recomputed};
use super::{BlockCounts, edit, parameters, stores};
use differences::MemoryFlags;

/// How many slots a variable tries to share, before it gets its own.
const SLOTS_TRIED: usize = 64;

pub(super) fn carry_out(
    function: &mut ir::Function,
    counts: &mut BlockCounts,
    variables: &Variables,
    preserved: &EntitySet<Variable>,
    plan: &Plan,
) {
    let stores = stores::place(&function.dfg, plan);
    let steering = Steering::new(function, counts, preserved, plan);
    let mut values = replace_parameters(function, variables, plan);
    let mut slots = Slots { variables, of_variable: SecondaryMap::new(), all: Vec::new() };
    let mut operands = Vec::new();
    for (step @ &Step { inst, stay: id, what, .. }, is_stored) in plan.steps.iter().zip(stores) {
        let (stay, mut cursor) = (&plan.stays[id], edit::cursor_before(function, inst));
        let through_copy = |cursor: &mut FuncCursor, value| {
            if steering.wants_copy(step) { steering::moved(cursor, value) } else { value }
        };
        match (what, stay.origin) {
            (What::Begins, Origin::Written(value) | Origin::Received(value)) => {
                if cursor.func.dfg.value_def(value).inst().is_some() {
                    cursor.goto_after_inst(inst);
                }
                let is_received = matches!(stay.origin, Origin::Received(_));
                values[id] = if is_received { through_copy(&mut cursor, value) } else { value };
            }
            (What::Begins, Origin::Copied(source, value)) => {
                values[id] = source.map_or(value, |it| values[it])
            }
            (What::Begins, _) => values[id] = slots.load(&mut cursor, stay.variable),
            (What::IsRead(value), _) => operands.push((inst, value, values[id])),
            (What::IsPassed(value), _) => {
                operands.push((inst, value, through_copy(&mut cursor, values[id])))
            }
            (What::IsEvicted, _) => {}
            (What::Joins, _) => {
                let dfg = &mut cursor.func.dfg;
                let InstructionData::Jump { mut destination, opcode } = dfg.insts[inst] else {
                    unreachable!("only jumps lead to joins")
                };
                destination.append_argument(values[id], &mut dfg.value_lists);
                dfg.insts[inst] = InstructionData::Jump { destination, opcode };
            }
        }
        if is_stored {
            slots.store(&mut cursor, stay.variable, values[id]);
        }
    }

    // An instruction's steps are in the order of its operands. A jump reads only for its copies.
    for operands in operands.chunk_by(|a, b| a.0 == b.0) {
        let (inst, mut operands) = (operands[0].0, operands.iter().peekable());
        if function.dfg.insts[inst].opcode() != Opcode::Jump {
            function.dfg.map_inst_values(inst, |old| {
                operands.next_if(|it| it.1 == old).map_or(old, |it| it.2)
            });
        }
    }
    for (jump, stays) in &steering.anchors {
        let anchored = Vec::from_iter(stays.iter().map(|&id| values[id]));
        steering::anchor(function, counts, *jump, &anchored);
    }
    parameters::remove_redundant(function);
    parameters::remove_unused(function);
}

/// Gives each join a parameter for each stay that begins there, in place of those of its variables.
/// Returns a value for each stay, which so far is right only for those.
fn replace_parameters(
    function: &mut ir::Function,
    variables: &Variables,
    plan: &Plan,
) -> Vec<Value> {
    let joins = variables.shape.blocks.iter().filter(|&&block| variables.is_join(block));
    let all = joins.flat_map(|&block| function.dfg.block_params(block));
    let mut replaced = EntitySet::new();
    replaced.extend(all.copied().filter(|&it| variables.get(it).is_some()));
    parameters::retain(function, |parameter| !replaced.contains(parameter));
    let values = plan.stays.iter().map(|stay| match stay.origin {
        Origin::Joined(block) => {
            let kind = function.dfg.value_type(stay.variable);
            function.dfg.append_block_param(block, kind)
        }
        _ => stay.variable,
    });
    values.collect()
}

/// Stack slots, which variables share if they are never live at once.
struct Slots<'a> {
    variables: &'a Variables<'a>,
    of_variable: SecondaryMap<Variable, Option<ir::StackSlot>>,
    /// Each with its size, and where it is taken.
    all: Vec<(ir::StackSlot, u32, Ranges)>,
}

impl Slots<'_> {
    fn load(&mut self, cursor: &mut FuncCursor, variable: Variable) -> Value {
        let dfg = &mut cursor.func.dfg;
        if is_recomputed(dfg, variable) {
            let copy = dfg.clone_inst(dfg.value_def(variable).unwrap_inst());
            let user = cursor.current_inst().expect("a load comes before an instruction");
            cursor.insert_inst(copy);
            edit::copy_location(cursor.func, user, copy);
            return cursor.func.dfg.first_result(copy);
        }
        let kind = dfg.value_type(variable);
        let address = self.address(cursor, variable);
        cursor.ins().load(kind, MemoryFlags::new().with_notrap(), address, 0)
    }

    fn store(&mut self, cursor: &mut FuncCursor, variable: Variable, value: Value) {
        let address = self.address(cursor, variable);
        cursor.ins().store(MemoryFlags::new().with_notrap(), value, address, 0);
    }

    fn address(&mut self, cursor: &mut FuncCursor, variable: Variable) -> Value {
        let ranges = &self.variables.ranges[variable];
        let size = cursor.func.dfg.value_type(variable).bytes().max(8);
        let slot = *self.of_variable[variable].get_or_insert_with(|| {
            let mut tried = self.all.iter_mut().rev().take(SLOTS_TRIED).rev();
            if let Some((slot, _, taken)) = tried.find(|it| it.1 == size && !it.2.overlap(ranges)) {
                taken.add(ranges);
                return *slot;
            }
            let slot = ir::StackSlotData::new(ir::StackSlotKind::ExplicitSlot, size, 3);
            self.all.push((cursor.func.create_sized_stack_slot(slot), size, ranges.clone()));
            self.all[self.all.len() - 1].0
        });
        cursor.ins().stack_addr(types::I64, slot, 0)
    }
}
