//! Carries a function's numbering through Cranelift's inliner.
//!
//! A probe must say which source block or call it stands for, and through which calls that was
//! inlined. The inliner gives the code that it copies new block and instruction numbers, so a table
//! on the side would not survive. Debug tags do: the inliner copies an instruction's tags, and puts
//! the tags of the inlined call in front of them.
//!
//! So we store the numbering in tags. A *mark* is four tags: [`MARK`], the function, the probe
//! index, and the callee. A call carries its own mark. A block's mark is on a `sequence_point` that
//! we insert at its start. For example, if call 3 of `f` calls `g`:
//!
//! ```text
//! the call in f                      [MARK f 3 g]
//! block 1 of g                       [MARK g 1 NO_CALLEE]
//! that block, once inlined into f    [MARK f 3 g] [MARK g 1 NO_CALLEE]
//! ```
//!
//! After inlining, an instruction's marks thus spell out its inline stack. [`write()`] adds the
//! marks, and [`Marks::take`] moves them into a table before the optimizer runs. The front end's
//! own tags may lie between marks, and are left as they were.

use std::collections::BTreeMap;
use std::iter;

use super::control_flow::calls_of;
use super::numbering::{Numbering, locate};
use super::prelude::*;
use super::references::declared_callee;
use crate::format::probe::CfgHash;
use crate::util::hash::Set;

/// The first tag of a mark. The function, the probe index and the callee follow.
const MARK: u32 = u32::from_be_bytes(*b"\xffprb");
/// The index in the mark of a call that the numbering leaves out.
const UNNUMBERED: u32 = 0;
/// The callee in the mark of a block, or of a call whose target is not a declared function.
const NO_CALLEE: u32 = u32::MAX;

/// A block or call of the function being compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Site {
    Block(Block),
    Call(Inst),
}

/// One level of an inline stack: a block or call of a source function, by its probe index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Frame {
    pub function: FuncId,
    pub index: u32,
}

/// Writes marks into a function, in place of any that it has.
pub(super) fn write(function: &mut ir::Function, id: FuncId, numbering: &Numbering) {
    Marks::take(function, id, |_| false);
    let mark = |index, callee| Mark { frame: Frame { function: id, index }, callee };
    for call in Vec::from_iter(calls_of(function)) {
        let index = numbering.call(call).unwrap_or(UNNUMBERED);
        let callee = declared_callee(function, call).map_or(NO_CALLEE, FuncId::as_bits);
        attach(function, Site::Call(call), [mark(index, callee)]);
    }
    for (&block, &index) in &numbering.blocks {
        attach(function, Site::Block(block), [mark(index, NO_CALLEE)]);
    }
}

/// Puts marks on a call after the tags that it has, or on a new sequence point in a block.
fn attach(function: &mut ir::Function, site: Site, marks: impl IntoIterator<Item = Mark>) {
    let inst = match site {
        Site::Call(call) => call,
        Site::Block(block) => {
            FuncCursor::new(function).at_first_insertion_point(block).ins().sequence_point()
        }
    };
    let mut tags = function.debug_tags.get(inst).to_vec();
    for Mark { frame, callee } in marks {
        tags.extend([MARK, frame.function.as_u32(), frame.index, callee].map(DebugTag::User));
    }
    function.debug_tags.set(inst, tags);
}

/// The inline stacks of each site. A block has several if the front end has merged blocks.
#[derive(Clone, Default)]
pub(super) struct Marks {
    /// Sorted by site.
    stacks: Vec<Stack>,
}

/// The calls through which a site was inlined, followed by the source block or call itself.
#[derive(Clone)]
struct Stack {
    site: Site,
    /// Outermost first.
    frames: Vec<Frame>,
    /// Whether every level is known. It is false if the stack passes through a call or a function
    /// that was not numbered. Such a stack gives no probe, but its block is still counted.
    is_whole: bool,
}

impl Marks {
    /// The numbering that these marks of `function` stand for.
    pub fn numbering(&self, function: &ir::Function, hash: CfgHash) -> Numbering {
        let (mut blocks, mut calls) = (BTreeMap::new(), Vec::new());
        // The function's own stacks have one frame. Of several at one site, the first counts.
        for stack in self.stacks.iter().rev().filter(|stack| stack.is_whole) {
            match (stack.site, &*stack.frames) {
                (Site::Block(block), [frame]) => _ = blocks.insert(block, frame.index),
                (Site::Call(call), [frame]) => calls.push((call, frame.index)),
                _ => {}
            }
        }
        Numbering { hash, blocks, calls: locate(function, calls) }
    }

    /// Adds a one-frame stack for each block and call in `numbering`, as if `function` had been
    /// marked with it and nothing had been inlined since.
    pub fn add(&mut self, function: FuncId, numbering: &Numbering) {
        let blocks = numbering.blocks.iter().map(|(&block, &index)| (Site::Block(block), index));
        let calls = numbering.calls.iter().map(|(&call, at)| (Site::Call(call), at.index));
        let stack =
            |(site, index)| Stack { site, frames: vec![Frame { function, index }], is_whole: true };
        self.stacks.extend(blocks.chain(calls).map(stack));
        self.stacks.sort_by_key(|stack| stack.site);
    }

    fn at(&self, site: Site) -> impl Iterator<Item = &Stack> {
        let first = self.stacks.partition_point(|stack| stack.site < site);
        self.stacks[first..].iter().take_while(move |stack| stack.site == site)
    }

    /// Removes all marks from the function `id`, along with the sequence points that were inserted
    /// for them. Returns the stacks in which every function passes `is_numbered`.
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
                let site = if cursor.func.dfg.insts[inst].opcode() != Opcode::SequencePoint {
                    Site::Call(inst)
                } else {
                    if tags.ends_in_mark {
                        cursor.remove_inst_and_step_back();
                    }
                    Site::Block(block)
                };
                let frames = tags.marks.iter().map(|mark| mark.frame);
                if tags.ends_in_mark && frames.clone().all(|frame| is_numbered(frame.function)) {
                    let (frames, is_whole) = (frames.collect(), tags.is_whole(id));
                    marks.stacks.push(Stack { site, frames, is_whole });
                }
                if !tags.marks.is_empty() {
                    cursor.func.debug_tags.set(inst, tags.others);
                }
            }
        }
        marks.stacks.sort_by_key(|stack| stack.site);
        marks
    }

    /// Undoes [`take`](Self::take), for the sites that the function `id` still has.
    pub fn put_back(&self, function: &mut ir::Function, id: FuncId) {
        let unknown = Frame { function: id, index: UNNUMBERED };
        let marks = |stack: Option<&Stack>| {
            let gap = stack.is_none_or(|it| !it.is_whole).then_some(&unknown);
            let frames = gap.into_iter().chain(stack.into_iter().flat_map(|it| &it.frames));
            Vec::from_iter(frames.map(|&frame| Mark { frame, callee: NO_CALLEE }))
        };
        for site in Vec::from_iter(calls_of(function).map(Site::Call)) {
            attach(function, site, marks(self.at(site).next()));
        }
        for site in Vec::from_iter(function.layout.blocks().map(Site::Block)) {
            self.at(site).for_each(|stack| attach(function, site, marks(Some(stack))));
        }
    }

    /// Drops the stacks of these blocks, whose work other code now does. A copy of such a block
    /// loses its stack too, since its count would be taken for the whole.
    pub fn forget(&mut self, blocks: &[Block]) {
        let stacks = blocks.iter().flat_map(|&block| self.at(Site::Block(block)));
        let forgotten = Set::from_iter(stacks.map(|stack| stack.frames.clone()));
        self.stacks.retain(|stack| !forgotten.contains(&stack.frames));
    }

    /// Whether any site has a whole stack. If none does, the function itself was not marked.
    pub fn has_whole_stack(&self) -> bool {
        self.stacks.iter().any(|stack| stack.is_whole)
    }

    /// The whole stacks of a site, each with its outermost frame first.
    pub fn stacks_at(&self, site: Site) -> impl Iterator<Item = &[Frame]> {
        self.at(site).filter(|stack| stack.is_whole).map(|stack| &*stack.frames)
    }

    /// Pairs each marked block with the source block that it is a copy of. This needs only the
    /// innermost frame, so it includes stacks that are not whole.
    pub fn blocks(&self) -> impl Iterator<Item = (Block, Frame)> {
        self.stacks.iter().filter_map(|stack| match stack.site {
            Site::Block(block) => Some((block, *stack.frames.last()?)),
            Site::Call(_) => None,
        })
    }
}

/// The debug tags of one instruction, separated into our marks and the front end's tags.
#[derive(Default)]
struct Tags {
    /// Outermost first.
    marks: Vec<Mark>,
    others: Vec<DebugTag>,
    /// Whether the last tag belongs to a mark. If not, the instruction has no mark of its own, and
    /// `marks` holds only those of the calls that it was inlined through.
    ends_in_mark: bool,
}

struct Mark {
    frame: Frame,
    /// The `FuncId` that the marked call targets, or [`NO_CALLEE`].
    callee: u32,
}

impl Tags {
    fn split(mut tags: &[DebugTag]) -> Self {
        use DebugTag::User;
        let mut split = Self::default();
        loop {
            match *tags {
                [User(MARK), User(function), User(index), User(callee), ref rest @ ..] => {
                    let frame = Frame { function: FuncId::from_bits(function), index };
                    split.marks.push(Mark { frame, callee });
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

    /// Whether the marks give every level of this instruction's inline stack in the function `root`.
    fn is_whole(&self, root: FuncId) -> bool {
        // The first frame should be in `root`, and each later one in the callee of the one before.
        // Otherwise a function between them was not marked.
        let expected = iter::once(root.as_u32()).chain(self.marks.iter().map(|mark| mark.callee));
        expected.zip(&self.marks).all(|(callee, Mark { frame, .. })| {
            [NO_CALLEE, frame.function.as_bits()].contains(&callee) && frame.index != UNNUMBERED
        })
    }
}
