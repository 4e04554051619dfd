//! Turns a function's values into variables, and finds where those are live.
//!
//! A block parameter and its arguments are one variable as far as they are never live at once. It
//! can then go round a loop in its stack slot, without being touched. An argument that belongs to
//! another variable is *copied* at its jump.

use std::cmp::Reverse;
use std::ops::Range;

use super::prelude::*;
use super::ranges::Ranges;
use super::{BlockCounts, Shape, edit, liveness};
use codegen::packed_option::PackedOption;

/// A variable goes by one of its values.
pub(super) type Variable = Value;

pub(super) struct Variables<'a> {
    pub shape: &'a Shape,
    /// The variables that come into each block with a value that is still needed.
    pub live_in: SecondaryMap<Block, Vec<Variable>>,
    pub ranges: SecondaryMap<Variable, Ranges>,
    /// Every mention of a variable, in the order of the shape's blocks and of their instructions.
    pub events: Vec<Event>,
    joins: EntitySet<Block>,
    /// Each block's part of `events`.
    spans: SecondaryMap<Block, (usize, usize)>,
    of_value: SecondaryMap<Value, PackedOption<Variable>>,
}

/// Something that an instruction does. Its reads come first, and its writes last.
#[derive(Clone, Copy)]
pub(super) struct Event {
    pub inst: Inst,
    pub action: Action,
}

#[derive(Clone, Copy)]
pub(super) enum Action {
    /// It needs this value in a register.
    Read(Value),
    /// The same, in one certain register, as for an argument.
    Pass(Value),
    /// A call with handlers `preserves` no register at all.
    Call {
        preserves: bool,
    },
    Write(Value),
    /// The value arrives in one certain register. That of a block parameter does so before the
    /// instruction.
    Receive(Value),
    Copy {
        from: Value,
        to: Value,
    },
}

impl<'a> Variables<'a> {
    /// `None` if no value `is_held`, or too many are live.
    pub fn find(
        function: &ir::Function,
        counts: &BlockCounts,
        shape: &'a Shape,
        is_held: impl Fn(Value) -> bool,
    ) -> Option<Self> {
        let dfg = &function.dfg;
        let (mut of_value, mut joins, mut uses) =
            (SecondaryMap::<_, PackedOption<_>>::new(), EntitySet::new(), Vec::new());
        for &block in &shape.blocks {
            let ways_in = shape.ways_in(block);
            let is_passed_to = !dfg.block_params(block).is_empty()
                && ways_in.iter().any(|&from| edit::is_jump(function, from));
            if is_passed_to || ways_in.len() > 1 {
                joins.insert(block);
            }
            let mut define = |values: &[Value]| {
                values.iter().filter(|&&it| is_held(it)).for_each(|&it| of_value[it] = it.into())
            };
            define(dfg.block_params(block));
            function.layout.block_insts(block).for_each(|inst| define(dfg.inst_results(inst)));
            // Most functions have no float at all.
            if of_value.is_empty() {
                continue;
            }
            for inst in function.layout.block_insts(block) {
                uses.extend(
                    dfg.inst_values(inst)
                        .filter(|&it| of_value[it].is_some())
                        .map(|it| (it, block)),
                );
            }
        }
        let live_in = liveness::live_in(function, shape, Some(uses).filter(|it| !it.is_empty())?)?;
        let (ranges, events, spans) = Default::default();
        let mut this = Self { shape, live_in, ranges, events, joins, spans, of_value };
        this.find_ranges(function);
        this.join(function, counts);
        this.list_events(function);
        Some(this)
    }

    /// The variable of a value, if it is in the kind of register at hand.
    pub fn get(&self, value: Value) -> Option<Variable> {
        self.of_value[value].expand()
    }

    pub fn of(&self, value: Value) -> Variable {
        self.get(value).expect("events have only values with variables")
    }

    pub fn span(&self, block: Block) -> Range<usize> {
        self.spans[block].0..self.spans[block].1
    }

    /// Whether a block has several ways in, or gets its parameters from a jump. Only jumps lead to it.
    pub fn is_join(&self, block: Block) -> bool {
        self.joins.contains(block)
    }

    /// An instruction has two positions: it reads in the first, and writes in the second.
    fn find_ranges(&mut self, function: &ir::Function) {
        let (dfg, mut position) = (&function.dfg, u32::MAX);
        let mut ends = SecondaryMap::<Value, Option<u32>>::new();
        for &block in self.shape.blocks.iter().rev() {
            for &value in self.shape.ways_out(block).iter().flat_map(|&to| &self.live_in[to]) {
                ends[value] = Some(position);
            }
            let mut start =
                |values: &[Value], position: u32, ends: &mut SecondaryMap<_, Option<_>>| {
                    for &value in values.iter().filter(|&&it| self.of_value[it].is_some()) {
                        self.ranges[value]
                            .prepend(position..ends[value].take().unwrap_or(position + 1));
                    }
                };
            for inst in function.layout.block_insts(block).rev() {
                position -= 2;
                start(dfg.inst_results(inst), position + 1, &mut ends);
                dfg.inst_values(inst).for_each(|it| _ = ends[it].get_or_insert(position + 1));
            }
            start(dfg.block_params(block), position, &mut ends);
            start(&self.live_in[block], position, &mut ends);
        }
    }

    /// Joins parameters and arguments, those of the most frequent jumps first.
    fn join(&mut self, function: &ir::Function, counts: &BlockCounts) {
        let mut blocks = self.shape.blocks.clone();
        blocks.sort_by_key(|&block| Reverse(counts[block]));
        let mut members = SecondaryMap::<Variable, Vec<Value>>::new();
        for (arg, parameter) in blocks.into_iter().flat_map(|block| passed(function, block)) {
            let (Some(one), Some(other)) = (self.get(arg), self.get(parameter)) else { continue };
            if one == other || is_recomputed(&function.dfg, arg) {
                continue;
            }
            let mut pair = [one, other];
            pair.sort_by_key(|&it| self.ranges[it].len() + members[it].len());
            let [small, large] = pair;
            if !self.ranges[large].overlap(&self.ranges[small]) {
                let ranges = std::mem::take(&mut self.ranges[small]);
                self.ranges[large].add(&ranges);
                for value in std::mem::take(&mut members[small]).into_iter().chain([small]) {
                    self.of_value[value] = large.into();
                    members[large].push(value);
                }
            }
        }
        for &block in &self.shape.blocks {
            let is_join = self.is_join(block);
            let live = &mut self.live_in[block];
            live.extend(function.dfg.block_params(block).iter().filter(|_| is_join));
            live.retain_mut(|value| self.of_value[*value].map(|it| *value = it).is_some());
        }
    }

    fn list_events(&mut self, function: &ir::Function) {
        let (dfg, mut events) = (&function.dfg, Vec::new());
        for &block in &self.shape.blocks {
            let first = events.len();
            let mut arriving = if self.is_join(block) { &[] } else { dfg.block_params(block) };
            for inst in function.layout.block_insts(block) {
                let mut add =
                    |action: fn(Value) -> Action, values: &mut dyn Iterator<Item = Value>| {
                        let held = values.filter(|&it| self.get(it).is_some());
                        events.extend(held.map(|value| Event { inst, action: action(value) }));
                    };
                add(Action::Receive, &mut std::mem::take(&mut arriving).iter().copied());
                let opcode = dfg.insts[inst].opcode();
                if opcode == Opcode::Jump {
                    let copies = || {
                        passed(function, block).filter(|it| {
                            self.get(it.1).is_some_and(|to| self.get(it.0) != Some(to))
                        })
                    };
                    add(Action::Read, &mut copies().map(|it| it.0));
                    events.extend(
                        copies()
                            .map(|(from, to)| Event { inst, action: Action::Copy { from, to } }),
                    );
                    continue;
                }
                let is_fixed = has_fixed_registers(opcode);
                add(if is_fixed { Action::Pass } else { Action::Read }, &mut dfg.inst_values(inst));
                if opcode.is_call() {
                    events.push(Event {
                        inst,
                        action: Action::Call { preserves: !opcode.is_branch() },
                    });
                }
                let results = dfg.inst_results(inst).iter().filter(|&&it| self.get(it).is_some());
                let write = if is_fixed { Action::Receive } else { Action::Write };
                events.extend(results.map(|&value| Event { inst, action: write(value) }));
            }
            self.spans[block] = (first, events.len());
        }
        self.events = events;
    }
}

fn has_fixed_registers(opcode: Opcode) -> bool {
    use Opcode::{Sdiv, Smulhi, Srem, Udiv, Umulhi, Urem};
    opcode.is_call()
        || opcode.is_return()
        || matches!(opcode, Udiv | Sdiv | Urem | Srem | Umulhi | Smulhi)
}

/// Whether a value is as cheap to compute again as to load, and so needs no slot.
pub(super) fn is_recomputed(dfg: &ir::DataFlowGraph, value: Value) -> bool {
    use Opcode::{F32const, F64const, FuncAddr, SymbolValue, Vconst};
    let opcode = dfg.value_def(value).inst().map(|inst| dfg.insts[inst].opcode());
    matches!(opcode, Some(SymbolValue | FuncAddr | F32const | F64const | Vconst))
}

/// Each argument of the jump that ends `block`, if one does, with its parameter.
fn passed(function: &ir::Function, block: Block) -> impl Iterator<Item = (Value, Value)> {
    let dfg = &function.dfg;
    let arm = edit::is_jump(function, block).then(|| &edit::arms(function, block)[0]);
    arm.into_iter().flat_map(|arm| {
        let args = arm.args(&dfg.value_lists).filter_map(|arg| arg.as_value());
        args.zip(dfg.block_params(arm.block(&dfg.value_lists)).iter().copied())
    })
}
