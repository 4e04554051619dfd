//! Asks Cranelift for offsets with sequence points, and keeps those that are exact.
//!
//! A profiler counts a probe each time the instruction at its address runs. A block's probe must
//! therefore sit on an instruction that runs exactly when the block does. Its first one will do,
//! unless that is a jump: Cranelift sends branches past a block that holds nothing else, and may
//! delete it, so that the address belongs to some other block.
//!
//! For example, with `◆` for each sequence point that we add:
//!
//! ```text
//! CLIF                                      x86-64                    probe
//! block0: ◆ brif v0, block1, block2          0  push, mov, test, jz   block0 at 0
//! block1: ◆ ◆ v2 = call fn0(v1)             13  mov                   block1 at 13
//!                                           16  call                  the call at 16
//!         ◆ return v2                       21  pop, ret
//! block2: ◆ ◆ jump block3                       (nothing)             block2 at 26
//! block3: ◆ return v1                       26  mov, pop, ret         block3 at 26
//! ```
//!
//! The two points around the call give its *stretch*, 13 to 21, in which `machine_code` finds where the
//! call instruction starts. `block2` has no code. It may share the offset of `block3` only because
//! nothing else leads there; otherwise it would get no probe.

use super::machine_code::{Calls, x86_jump_table};
use super::prelude::*;
use crate::format::target::Architecture;
use cranelift::control_flow::{last_opcode, successors};
use cranelift::marks::{Marks, Site};

/// The first debug tag of a marker. The second is the marker's position in [`Markers`].
const MARKER: u32 = u32::from_be_bytes(*b"\xffoff");

/// The *markers* of a function: sequence points that are inserted just for lowering, to learn their
/// offsets. Each starts a stretch of machine code, which ends at the next one.
pub(super) struct Markers {
    points: Vec<(Inst, Stretch)>,
}

type BlockOffsets = SecondaryMap<Block, Option<u32>>;

/// What the code after a marker is.
#[derive(Clone, Copy)]
enum Stretch {
    /// The start of a block.
    Block(Block),
    /// A call, with the code that passes its arguments.
    Call(Inst),
    /// The rest of a block, after a call.
    Rest,
    /// The jump that ends a block.
    Jump,
}

impl Markers {
    /// Puts a marker at the start of each block, before and after each call that has a probe, and
    /// before each `jump`.
    pub fn insert(function: &mut ir::Function, marks: &Marks) -> Self {
        let mut markers = Self { points: Vec::new() };
        let mut cursor = FuncCursor::new(function);
        while let Some(block) = cursor.next_block() {
            let mut follows_call = false;
            while let Some(inst) = cursor.next_inst() {
                let opcode = cursor.func.dfg.insts[inst].opcode();
                if cursor.func.layout.first_inst(block) == Some(inst) {
                    markers.add(&mut cursor, Stretch::Block(block));
                }
                let is_probed_call =
                    opcode.is_call() && marks.stacks_at(Site::Call(inst)).next().is_some();
                if is_probed_call {
                    markers.add(&mut cursor, Stretch::Call(inst));
                } else if opcode == Opcode::Jump {
                    markers.add(&mut cursor, Stretch::Jump);
                } else if follows_call {
                    markers.add(&mut cursor, Stretch::Rest);
                }
                follows_call = is_probed_call;
            }
        }
        markers
    }

    /// Adds a marker before the cursor's instruction.
    fn add(&mut self, cursor: &mut FuncCursor, stretch: Stretch) {
        // Register moves that follow a marker inherit its source location. Give it that of the next
        // instruction, so that they do not lose theirs.
        if let Some(next) = cursor.current_inst() {
            cursor.set_srcloc(cursor.func.srcloc(next));
        }
        let point = cursor.ins().sequence_point();
        cursor.func.debug_tags.set(point, [MARKER, self.points.len() as u32].map(DebugTag::User));
        self.points.push((point, stretch));
    }

    pub fn remove(&self, function: &mut ir::Function) {
        for &(point, _) in &self.points {
            function.debug_tags.set(point, []);
            if function.layout.inst_block(point).is_some() {
                function.layout.remove_inst(point);
            }
        }
    }

    /// The offset at which each stretch starts, in ascending order. A marker in code that Cranelift
    /// deleted may be missing.
    fn offsets(&self, code: &CompiledCode) -> impl Iterator<Item = (u32, Stretch)> {
        code.buffer.debug_tags().filter_map(|list| match *list.tags {
            [DebugTag::User(MARKER), DebugTag::User(at)] => {
                Some((list.offset, self.points.get(at as usize)?.1))
            }
            _ => None,
        })
    }

    /// The offset just past each x86-64 jump table that has more code after it.
    pub fn jump_table_ends(&self, function: &ir::Function, code: &CompiledCode) -> Vec<u32> {
        let ends = self.offsets(code).filter_map(|(start, stretch)| {
            let Stretch::Block(block) = stretch else { return None };
            if last_opcode(function, block) != Some(Opcode::BrTable) {
                return None;
            }
            let entries = successors(function, block).count() as u32;
            Some(start + x86_jump_table(code.code_buffer().get(start as usize..)?)? + 4 * entries)
        });
        ends.filter(|&end| end < code.buffer.total_size()).collect()
    }

    /// Returns the offset and the site of each block and call that can have an exact probe, in
    /// ascending order.
    pub fn place(
        &self,
        function: &ir::Function,
        code: &CompiledCode,
        architecture: Architecture,
    ) -> Vec<(u32, Site)> {
        let starts = Vec::from_iter(self.offsets(code));
        let ends = starts.iter().skip(1).map(|next| next.0).chain([code.buffer.total_size()]);

        let calls = Calls::new(code, architecture);
        let mut blocks = BlockOffsets::new();
        let mut placed = Vec::new();
        // The block that is waiting for an offset. It gets that of its first stretch that is not
        // empty, unless its closing jump comes first.
        let mut current = None;
        for (&(start, stretch), end) in starts.iter().zip(ends) {
            match stretch {
                // The prologue comes before the first marker, and runs as often as the entry block.
                Stretch::Block(block)
                    if start > 0 && Some(block) == function.layout.entry_block() =>
                {
                    blocks[block] = Some(0);
                    current = None;
                }
                Stretch::Block(block) => current = Some(block),
                Stretch::Jump => current = None,
                Stretch::Rest => {}
                Stretch::Call(call) => {
                    let is_tail = function.dfg.insts[call].opcode().is_return();
                    let offset = calls.start_of_last(start..end, is_tail);
                    placed.extend(offset.map(|offset| (offset, Site::Call(call))));
                }
            }
            if let Some(block) = current.take_if(|_| start < end) {
                blocks[block] = Some(start);
            }
        }

        // The optimizer turns a branch to a block that only traps into a conditional trap, so the
        // block's own code would not run.
        for (block, offset) in blocks.iter_mut() {
            offset.take_if(|_| only_traps(function, block));
        }
        share_with_empty_predecessors(function, &mut blocks);
        placed.extend(blocks.iter().filter_map(|(block, &at)| Some((at?, Site::Block(block)))));
        placed.sort_unstable();
        placed
    }
}

/// Whether a block other than the entry block holds nothing but a trap.
fn only_traps(function: &ir::Function, block: Block) -> bool {
    let first = function.layout.first_inst(block);
    Some(block) != function.layout.entry_block()
        && first.is_some_and(|first| function.dfg.insts[first].opcode() == Opcode::Trap)
}

/// Gives a block that has no code the offset of its successor, if its jump is the only way into
/// that successor. The two then run equally often. Inlining a call at the start of a block leaves
/// such an empty block behind.
fn share_with_empty_predecessors(function: &ir::Function, offsets: &mut BlockOffsets) {
    #[derive(Clone, Copy, Default)]
    enum WaysIn {
        #[default]
        None,
        OneJump(Block),
        Others,
    }
    let mut ways_in = SecondaryMap::<Block, WaysIn>::new();
    for block in function.layout.blocks() {
        let jumps = last_opcode(function, block) == Some(Opcode::Jump);
        for successor in successors(function, block) {
            let is_first = matches!(ways_in[successor], WaysIn::None);
            ways_in[successor] =
                if jumps && is_first { WaysIn::OneJump(block) } else { WaysIn::Others };
        }
    }
    for (mut block, &offset) in offsets.clone().iter().filter(|entry| entry.1.is_some()) {
        while let WaysIn::OneJump(predecessor) = ways_in[block]
            && offsets[predecessor].is_none()
        {
            offsets[predecessor] = offset;
            block = predecessor;
        }
    }
}
