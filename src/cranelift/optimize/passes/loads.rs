//! Removes a load of what an earlier load or store has already told.
//!
//! Cranelift does that too, but takes each store to change all of memory, and inside a loop it loses
//! track at every branch.
//!
//! No access is added or moved, and one goes only if the same bytes were reached on every path to
//! it, so whatever trapped still traps. Nothing is remembered across a call, a fence or an atomic
//! access. Nor is it from one turn of a loop to the next, so a loop that waits for a signal handler
//! or a device keeps reading.

use super::prelude::*;
use super::shape::Shape;
use super::{edit, values};
use codegen::ir::Endianness;
use codegen::settings::OptLevel;
use differences::flags_of;

/// How many accesses are remembered. More would seldom find a register to stay in.
const MOST_KNOWN: usize = 16;

/// Some bytes of memory, and how they are read.
#[derive(Clone, Copy, PartialEq)]
struct Place {
    base: Base,
    offset: i64,
    kind: ir::Type,
    order: Option<Endianness>,
}

#[derive(Clone, Copy, PartialEq)]
enum Base {
    Slot(ir::StackSlot),
    Pointer(Value),
}

/// What some places hold, the latest last.
type Known = Vec<(Place, Value)>;

pub(crate) fn remove_repeated(isa: &dyn TargetIsa, function: &mut ir::Function) {
    // CLIF has no volatile access. A front end that needs each of its loads has only this setting.
    if isa.flags().opt_level() == OptLevel::None {
        return;
    }
    let (shape, mut has_removed) = (Shape::of(function), false);
    let mut at_end = SecondaryMap::<Block, Option<Known>>::new();
    for &block in &shape.blocks {
        // Only a way round a loop has not been seen yet.
        let mut ways_in =
            shape.ways_in(block).iter().map(|&it| at_end[it].as_deref().unwrap_or(&[]));
        let mut known = ways_in.next().unwrap_or(&[]).to_vec();
        ways_in.for_each(|other| known.retain(|it| other.contains(it)));

        for inst in Vec::from_iter(function.layout.block_insts(block)) {
            if let Some(value) = follow(&function.dfg, inst, &mut known) {
                edit::replace_with(function, inst, value);
                has_removed = true;
            }
            known.drain(..known.len().saturating_sub(MOST_KNOWN));
        }
        at_end[block] = Some(known);
    }
    if has_removed {
        edit::resolve_aliases(function);
    }
}

/// Updates `known` for `inst`. Returns its result instead, if it is a load of a known place.
fn follow(dfg: &ir::DataFlowGraph, inst: Inst, known: &mut Known) -> Option<Value> {
    let place = |address, offset: ir::immediates::Offset32, value, flags| {
        let (pointer, offset) = values::base_and_offset(dfg, address, offset.into());
        let address = values::source(dfg, pointer).filter(|it| it.opcode() == Opcode::StackAddr);
        let (base, offset) =
            match address.and_then(|it| it.stack_slot().zip(it.load_store_offset())) {
                Some((slot, within)) => (Base::Slot(slot), i64::from(offset) + i64::from(within)),
                None => (Base::Pointer(pointer), offset.into()),
            };
        let order = flags_of(dfg, flags).explicit_endianness();
        Place { base, offset, kind: dfg.value_type(value), order }
    };
    match dfg.insts[inst] {
        InstructionData::Load { opcode: Opcode::Load, arg, flags, offset } => {
            let value = dfg.first_result(inst);
            let place = place(arg, offset, value, flags);
            if let Some(&(_, earlier)) = known.iter().find(|it| it.0 == place) {
                return Some(earlier);
            }
            known.push((place, value));
        }
        InstructionData::Store { opcode, args: [value, address], flags, offset } => {
            // A store of part of a value is taken to change as many bytes as the whole has.
            let place = place(address, offset, value, flags);
            known.retain(|it| it.0.is_apart_from(&place));
            known.extend((opcode == Opcode::Store).then(|| (place, dfg.resolve_aliases(value))));
        }
        data if data.opcode().is_call()
            || data.opcode().can_store()
            || data.opcode().other_side_effects() =>
        {
            known.clear()
        }
        _ => {}
    }
    None
}

impl Place {
    fn is_apart_from(&self, other: &Self) -> bool {
        let end = |place: &Self| place.offset + i64::from(place.kind.bytes());
        self.base == other.base && (end(self) <= other.offset || end(other) <= self.offset)
    }
}
