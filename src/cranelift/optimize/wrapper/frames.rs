//! Keeps the optimized program within twice the stack of the plain one.
//!
//! Any call may lead back to its caller, also through C, and then the caller's frame is paid for at
//! every level. So at each call that an optimized function makes, its frame may be at most twice
//! the frames that the plain program has there: its own, and those of the functions inlined around
//! the call. All frames are as Cranelift compiles them, with spills and outgoing arguments.

use std::collections::BTreeSet;
use std::iter;

use super::body::{Shared, Source};
use super::prelude::*;
use crate::util::hash::Map;
use cranelift::control_flow::calls_of;

/// The frames that the plain program has where an optimized function makes each of its calls.
pub(super) struct PlainStack<'a> {
    /// The function itself, and then each copy in it, with the frame below it.
    frames: Vec<(&'a Source, Option<usize>)>,
    /// The top frame during each call. A tail call gives up its caller's frame, and may leave none.
    tops: Map<Inst, Option<usize>>,
}

impl<'a> PlainStack<'a> {
    pub fn new(root: &'a Source) -> Self {
        let mut stack = Self { frames: Vec::new(), tops: Map::default() };
        stack.push(root, None, calls_of(&root.warm.body.function).map(|call| (call, call)));
        stack
    }

    /// Records that `source` has been inlined at `call`. `calls` has the copy of each of its calls.
    pub fn add_copy(
        &mut self,
        call: Inst,
        call_stays: bool,
        source: &'a Source,
        calls: &Map<Inst, Inst>,
    ) {
        let below =
            if call_stays { self.tops[&call] } else { self.tops.swap_remove(&call).flatten() };
        self.push(source, below, calls.iter().map(|(&call, &copy)| (call, copy)));
    }

    fn push(
        &mut self,
        source: &'a Source,
        below: Option<usize>,
        calls: impl Iterator<Item = (Inst, Inst)>,
    ) {
        let (frame, dfg) = (Some(self.frames.len()), &source.warm.body.function.dfg);
        self.frames.push((source, below));
        let top = |call| if dfg.insts[call].opcode().is_return() { below } else { frame };
        self.tops.extend(calls.map(|(call, copy)| (copy, top(call))));
    }

    /// Whether the function may have the frame of `code`, which `optimized` has been compiled to.
    pub fn allows(&self, shared: Shared, optimized: &ir::Function, code: &CompiledCode) -> bool {
        let root = self.frames[0].0;
        let size = shared.frame_of(code)
            + tail_arguments(optimized).saturating_sub(tail_arguments(&root.original));
        // Only one frame is the topmost, so a little more there does not add up. But a function that
        // checks a limit must not trap where it did not.
        let spare = if optimized.stack_limit.is_some() { 0 } else { shared.settings.frame_growth };
        let fits = |top: usize, size: u64| {
            let positions = Vec::from_iter(iter::successors(Some(top), |&it| self.frames[it].1));
            let mut sums = positions.iter().rev().scan(0, |sum, &position| {
                *sum += shared
                    .plain_frame(self.frames[position].0, size.div_ceil(2).saturating_sub(*sum));
                Some(*sum)
            });
            sums.any(|sum| size <= 2 * sum)
        };
        let tops = BTreeSet::from_iter(self.tops.values().flatten().copied());
        fits(0, size.saturating_sub(spare.into())) && tops.into_iter().all(|top| fits(top, size))
    }
}

impl Shared<'_> {
    /// The frame of a function that is not optimized. Finding it takes a compile, so if its stack
    /// slots alone are `enough`, the answer counts only those.
    pub fn plain_frame(&self, source: &Source, enough: u64) -> u64 {
        let slots = source.original.sized_stack_slots.values().map(|slot| u64::from(slot.size));
        let least = self.frame_record() + slots.sum::<u64>();
        if least >= enough {
            return least;
        }
        *source.plain_frame.get_or_init(|| {
            let mut context = Context::for_function(source.original.clone());
            let code = context.compile(&*self.targets.whole, &mut ControlPlane::default());
            code.map_or(least, |code| self.frame_of(code))
        })
    }

    fn frame_of(&self, code: &CompiledCode) -> u64 {
        let layout = code.buffer.frame_layout();
        self.frame_record() + layout.map_or(0, |it| u64::from(it.frame_to_fp_offset))
    }

    /// The saved frame pointer and the return address, which Cranelift's figure leaves out. On
    /// s390x they are in an area that the figure includes.
    fn frame_record(&self) -> u64 {
        if self.targets.whole.name() == "s390x" { 0 } else { 16 }
    }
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
