//! Keeps the optimized program within twice the stack of the plain one.
//!
//! Most calls may lead back to their caller, also through C, and then the caller's frame is paid for
//! at every level. So at each such call, the frame of an optimized function may be at most twice
//! the frames that the plain program has there: its own, and those of the functions inlined around
//! the call. All frames are as Cranelift compiles them, with spills and outgoing arguments.
//!
//! A frame that makes no call, or only a [`Shallow`] one, is among the last few on the stack. A
//! little more there does not add up, so it may have `frame_growth` bytes to spare.
//!
//! For example, `walk` has a plain frame of 32 bytes. It calls `helper`, whose frame has 400, and then
//! itself. With `helper` inlined, its frame has 416:
//!
//! | During | The plain stack has | So the frame may have |
//! |---|---|---|
//! | a call that `helper` makes | `walk` and `helper` | 2 × (32 + 400) |
//! | the call of `walk` | `walk` | 2 × 32 |
//! | no call | `walk` | 2 × 32 + `frame_growth` |
//!
//! The second row refuses that: each level of the recursion would take 416 bytes in place of 32.

use std::collections::BTreeSet;
use std::iter;

use super::body::{Code, Prepared};
use super::passes::liveness::least_across_a_call;
use super::prelude::*;
use super::shallow::Shallow;
use super::shared::Shared;
use crate::util::hash::Map;
use cranelift::control_flow::calls_of;

/// The frames that the plain program has where an optimized function makes each of its calls.
pub(super) struct PlainStack<'a> {
    /// The function itself, and then each copy in it, with the frame below it.
    frames: Vec<(&'a Prepared, Option<usize>)>,
    /// The top frame during each call. A tail call gives up its caller's frame, and may leave none.
    tops: Map<Inst, Option<usize>>,
}

impl<'a> PlainStack<'a> {
    pub fn new(root: &'a Prepared) -> Self {
        let mut stack = Self { frames: Vec::new(), tops: Map::default() };
        stack.push(root, None, calls_of(&root.planned().body.function).map(|call| (call, call)));
        stack
    }

    /// Records that `source` has been inlined at `call`. `calls` has the copy of each of its calls.
    pub fn add_copy(
        &mut self,
        call: Inst,
        call_stays: bool,
        source: &'a Prepared,
        calls: &Map<Inst, Inst>,
    ) {
        let below =
            if call_stays { self.tops[&call] } else { self.tops.swap_remove(&call).flatten() };
        self.push(source, below, calls.iter().map(|(&call, &copy)| (call, copy)));
    }

    fn push(
        &mut self,
        source: &'a Prepared,
        below: Option<usize>,
        calls: impl Iterator<Item = (Inst, Inst)>,
    ) {
        let (frame, dfg) = (Some(self.frames.len()), &source.planned().body.function.dfg);
        self.frames.push((source, below));
        let top = |call| if dfg.insts[call].opcode().is_return() { below } else { frame };
        self.tops.extend(calls.map(|(call, copy)| (copy, top(call))));
    }

    /// Whether the function may have the frame of `code`, which its optimized form compiles to.
    pub fn allows(&self, meter: &mut Meter, shallow: &Shallow, code: &Code) -> bool {
        let optimized = &code.function;
        let deep_calls = self.tops.iter().filter(|(call, _)| !shallow.has_call(optimized, **call));
        let tops = BTreeSet::from_iter(deep_calls.filter_map(|(_, top)| *top));
        // A function that checks a limit must not trap where it did not.
        let checks_limit = optimized.stack_limit.is_some();
        // With nothing inlined only the spills differ, and one frame's are not worth a compile.
        if self.frames.len() == 1 && self.tops.is_empty() && !checks_limit {
            return true;
        }
        let spare = if checks_limit { 0 } else { meter.shared.settings.frame_growth };
        let root = self.frames[0].0;
        let size = meter.frame_of(code)
            + tail_arguments(optimized).saturating_sub(tail_arguments(&root.original));
        let mut fits = |top: usize, size: u64| {
            let positions = Vec::from_iter(iter::successors(Some(top), |&it| self.frames[it].1));
            let mut missing = size.div_ceil(2);
            positions.iter().rev().any(|&position| {
                missing =
                    missing.saturating_sub(meter.plain_frame(self.frames[position].0, missing));
                missing == 0
            })
        };
        fits(0, size.saturating_sub(spare.into())) && tops.into_iter().all(|top| fits(top, size))
    }
}

/// Measures frames.
pub(super) struct Meter<'a> {
    pub shared: &'a Shared<'a>,
    pub context: &'a mut Context,
}

impl Meter<'_> {
    /// The frame of a function that is not optimized. Finding it takes a compile, so if what it
    /// surely has is `enough`, the answer counts only that.
    pub fn plain_frame(&mut self, source: &Prepared, enough: u64) -> u64 {
        let slots = source
            .original
            .sized_stack_slots
            .values()
            .map(|slot| u64::from(slot.size).next_multiple_of(8));
        let least = self.frame_record() + slots.sum::<u64>();
        if least >= enough {
            return least;
        }
        let least = least + source.warm().map_or(0, |warm| warm.least_for_calls);
        if least >= enough {
            return least;
        }
        // Probes and counters shift the register allocator's choices, and so the frame.
        let compile = || self.shared.host.compile_plainly(self.context, source).ok().map(Box::new);
        source.plain_code.get_or_init(compile).as_ref().map_or(least, |code| self.frame_of(code))
    }

    fn frame_of(&self, code: &Code) -> u64 {
        let layout = code.machine_code.buffer.frame_layout();
        self.frame_record() + layout.map_or(0, |it| u64::from(it.frame_to_fp_offset))
    }

    /// The saved frame pointer and the return address, which Cranelift's figure leaves out. On
    /// s390x they are in an area that the figure includes.
    fn frame_record(&self) -> u64 {
        if self.shared.host.isa.name() == "s390x" { 0 } else { 16 }
    }
}

/// The least that calls add to the plain frame of a function, which Cranelift has optimized as it
/// would there. They need room for their arguments, and a value that outlasts one takes a slot, or a
/// register that has to be saved in one.
pub(super) fn least_for_calls(isa: &dyn TargetIsa, function: &ir::Function) -> u64 {
    let is_optimized = isa.flags().opt_level() != codegen::settings::OptLevel::None;
    // On s390x the caller has the room for saved registers.
    let saved = if isa.name() == "s390x" { 0 } else { least_across_a_call(function, is_optimized) };
    8 * saved as u64 + least_outgoing(function)
}

fn least_outgoing(function: &ir::Function) -> u64 {
    /// No target passes more arguments than this in registers.
    const IN_REGISTERS: usize = 24;
    let dfg = &function.dfg;
    let calls = calls_of(function).filter(|&call| !dfg.insts[call].opcode().is_return());
    let on_stack = |signature: ir::SigRef| {
        let parameters = &dfg.signatures[signature].params;
        let smallest = parameters.iter().map(|it| it.value_type.bytes().min(8)).min().unwrap_or(0);
        parameters.len().saturating_sub(IN_REGISTERS) as u64 * u64::from(smallest)
    };
    calls.filter_map(|call| dfg.call_signature(call)).map(on_stack).max().unwrap_or(0)
}

/// At most how many bytes of stack the arguments of a tail call take. A function makes room for
/// them on entry, and Cranelift's figure for the frame leaves that out too.
fn tail_arguments(function: &ir::Function) -> u64 {
    /// Every target passes at least this many small arguments in registers.
    const IN_REGISTERS: u64 = 4;
    let dfg = &function.dfg;
    let bytes = |parameter: &ir::AbiParam| match parameter.purpose {
        ArgumentPurpose::StructArgument(size) => size.into(),
        _ => u64::from(parameter.value_type.bytes()).max(8),
    };
    let tail_calls = calls_of(function).filter(|&call| dfg.insts[call].opcode().is_return());
    let signatures = tail_calls.filter_map(|call| dfg.call_signature(call));
    let totals = signatures.map(|it| dfg.signatures[it].params.iter().map(bytes).sum::<u64>());
    totals.max().unwrap_or(0).saturating_sub(8 * IN_REGISTERS)
}
