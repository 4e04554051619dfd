//! Carries a function's numbering through Cranelift's inliner.
//!
//! A *mark* is a run of debug tags: on a call, or on a sequence point at the start of a block. The
//! inliner puts the tags of a call in front of those it copies from the callee, so that afterwards
//! an instruction's marks spell out its inline stack. The front end's own tags may lie between
//! them, and are left as they were.

use std::collections::BTreeMap;
use std::iter;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{self, Block, DebugTag, Inst, InstBuilder, Opcode};
use cranelift_module::FuncId;

use super::Numbering;
use super::numbering::{callee, calls_of};
use super::relocations::FUNCTIONS;

/// The first tag of a mark. The function, the index and the callee follow.
const MARK: u32 = u32::from_be_bytes(*b"\xffprb");
/// The index of a call that has none, and the callee of a block or an indirect call.
const UNNUMBERED: u32 = 0;
const NO_CALLEE: u32 = u32::MAX;

/// A block or call of the function being compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Site {
    Block(Block),
    Call(Inst),
}

/// A block or call of a source function.
#[derive(Clone, Copy, Debug)]
pub(super) struct Frame {
    pub function: FuncId,
    pub index: u32,
}

/// Writes marks into a function, in place of any that it has.
pub(super) fn write(function: &mut ir::Function, id: FuncId, numbering: &Numbering) {
    Marks::take(function, id, |_| false);
    let mark = |index, callee| [MARK, id.as_u32(), index, callee].map(DebugTag::User);
    for call in Vec::from_iter(calls_of(function)) {
        let index = numbering.call(call).unwrap_or(UNNUMBERED);
        let mut tags = function.debug_tags.get(call).to_vec();
        tags.extend(mark(index, declared_callee(function, call).unwrap_or(NO_CALLEE)));
        function.debug_tags.set(call, tags);
    }
    for (&block, &index) in &numbering.blocks {
        let point =
            FuncCursor::new(function).at_first_insertion_point(block).ins().sequence_point();
        function.debug_tags.set(point, mark(index, NO_CALLEE));
    }
}

fn declared_callee(function: &ir::Function, call: Inst) -> Option<u32> {
    let callee = function.dfg.ext_funcs.get(callee(&function.dfg, call)?)?;
    let ir::ExternalName::User(name) = callee.name else { return None };
    let name = function.params.user_named_funcs().get(name)?;
    (name.namespace == FUNCTIONS).then_some(name.index)
}

/// The inline stacks of each site. A block has several if the front end has merged blocks.
#[derive(Default)]
pub(super) struct Marks(BTreeMap<Site, Vec<Stack>>);

struct Stack {
    /// Outermost first.
    frames: Vec<Frame>,
    /// Not if it passes through a call or a function that was not numbered.
    is_whole: bool,
}

impl Marks {
    /// Adds those of a function's own blocks and calls.
    pub fn add(&mut self, function: FuncId, numbering: &Numbering) {
        let blocks = numbering.blocks.iter().map(|(&block, &index)| (Site::Block(block), index));
        let calls = numbering.calls.iter().map(|(&call, at)| (Site::Call(call), at.index));
        for (site, index) in blocks.chain(calls) {
            let stack = Stack { frames: vec![Frame { function, index }], is_whole: true };
            self.0.entry(site).or_default().push(stack);
        }
    }

    /// Removes all marks from the function `id`, and returns those of functions that pass
    /// `is_numbered`.
    pub fn take(
        function: &mut ir::Function,
        id: FuncId,
        is_numbered: impl Fn(FuncId) -> bool,
    ) -> Self {
        let mut marks = Self::default();
        if function.debug_tags.is_empty() {
            return marks;
        }
        let mut cursor = FuncCursor::new(function);
        while let Some(block) = cursor.next_block() {
            while let Some(inst) = cursor.next_inst() {
                let tags = Tags::split(cursor.func.debug_tags.get(inst));
                let stack =
                    tags.stack(id).filter(|it| it.frames.iter().all(|at| is_numbered(at.function)));
                let site = if cursor.func.dfg.insts[inst].opcode() != Opcode::SequencePoint {
                    Site::Call(inst)
                } else {
                    if tags.ends_in_mark {
                        cursor.remove_inst_and_step_back();
                    }
                    Site::Block(block)
                };
                if !tags.marks.is_empty() {
                    cursor.func.debug_tags.set(inst, tags.others);
                }
                if let Some(stack) = stack {
                    marks.0.entry(site).or_default().push(stack);
                }
            }
        }
        marks
    }

    pub fn has_whole_stack(&self) -> bool {
        self.0.values().flatten().any(|stack| stack.is_whole)
    }

    /// The whole stacks, outermost frame first.
    pub fn stacks_at(&self, site: Site) -> impl Iterator<Item = &[Frame]> {
        let stacks = self.0.get(&site).into_iter().flatten();
        stacks.filter(|stack| stack.is_whole).map(|stack| stack.frames.as_slice())
    }

    /// Each block with the source block that it is a copy of, however it came to be here.
    pub fn blocks(&self) -> impl Iterator<Item = (Block, Frame)> {
        let stacks = self.0.iter().flat_map(|(site, stacks)| iter::repeat(site).zip(stacks));
        stacks.filter_map(|(site, stack)| match *site {
            Site::Block(block) => Some((block, *stack.frames.last()?)),
            Site::Call(_) => None,
        })
    }
}

/// The tags of one instruction.
#[derive(Default)]
struct Tags {
    /// Each with its callee.
    marks: Vec<(Frame, u32)>,
    others: Vec<DebugTag>,
    /// If not, the marks are only those of the calls that the instruction was inlined through.
    ends_in_mark: bool,
}

impl Tags {
    fn split(mut tags: &[DebugTag]) -> Self {
        use DebugTag::User;
        let mut split = Self::default();
        loop {
            match *tags {
                [User(MARK), User(function), User(index), User(callee), ref rest @ ..] => {
                    split
                        .marks
                        .push((Frame { function: FuncId::from_bits(function), index }, callee));
                    (split.ends_in_mark, tags) = (true, rest);
                }
                [ref other, ref rest @ ..] => {
                    split.others.push(other.clone());
                    (split.ends_in_mark, tags) = (false, rest);
                }
                [] => return split,
            }
        }
    }

    fn stack(&self, root: FuncId) -> Option<Stack> {
        let callers_expect = iter::once(root.as_u32()).chain(self.marks.iter().map(|mark| mark.1));
        let is_whole = callers_expect.zip(&self.marks).all(|(callee, (frame, _))| {
            [NO_CALLEE, frame.function.as_bits()].contains(&callee) && frame.index != UNNUMBERED
        });
        let frames = self.marks.iter().map(|mark| mark.0).collect();
        self.ends_in_mark.then_some(Stack { frames, is_whole })
    }
}
