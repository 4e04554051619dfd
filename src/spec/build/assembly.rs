//! The contents of one item, while its pieces are being appended.

use super::budget::Budget;
use super::padding::Padder;
use super::site::Site;
use crate::format::target::instructions::Instruction;
use crate::format::target::{Access, Architecture, RelaxedPadding, RelocationType, Target};
use crate::spec::fault::Fault;
use crate::spec::model::{Item, Kind, Overrides};
use crate::write::{
    Assembler, Cause, Contents, Error, Function, Object, Reference, Relocation, SymbolId,
    SymbolKind, check_alignment,
};

/// The item that contents are being assembled for.
pub(super) enum Holder<'a> {
    Function(&'a mut Function),
    /// A raw section that is executable.
    Code(&'a mut Contents),
    Data(&'a mut Contents),
}

/// How far an item's contents have got.
pub(super) struct Assembly<'a, 's> {
    pub holder: Holder<'a>,
    pub item: &'a Item<'s>,
    pub site: Site,
    /// The target whose instructions the item is written in.
    pub target: Target,
    /// The long runs of zeros, each with the number of other bytes before it, and their sum.
    runs: Vec<(usize, usize)>,
    zeros: usize,
    /// The alignment that suits its pointers or instructions, which the key `align` overrides.
    natural_align: u64,
    /// The alignment that its `align` pieces count on.
    needed_align: u64,
    pub padder: Padder,
    /// Whether the latest bytes were data.
    is_in_data: bool,
    /// The position and offset of the mapping symbol after ARM's latest literal.
    code_mark: Option<(usize, u64)>,
    /// How many labels came before the latest instruction or datum.
    pub labels_passed: usize,
    /// How many probes the pieces have given.
    pub probes: usize,
    /// Each `relocation` piece, by its position among the item's relocations.
    pub relocation_pieces: Vec<(usize, Site)>,
    /// The overrides of relocations, by those positions.
    pub overridden: Vec<(usize, Site, Overrides)>,
}

/// How many relocations, labels and probes came from pieces. They precede those of the item's
/// lists.
#[derive(Default)]
pub(super) struct PieceCounts {
    pub relocations: usize,
    /// See [`Assembly::relocation_pieces`].
    pub relocation_pieces: Vec<(usize, Site)>,
    pub labels: usize,
    pub probes: usize,
}

impl<'a, 's> Assembly<'a, 's> {
    pub fn new(
        holder: Holder<'a>,
        item: &'a Item<'s>,
        position: usize,
        mut target: Target,
    ) -> Self {
        target.is_thumb = item.thumb.unwrap_or(target.is_thumb);
        Self {
            holder,
            item,
            site: Site::of_item(position),
            target,
            runs: Vec::new(),
            zeros: 0,
            natural_align: 1,
            needed_align: 1,
            padder: Padder::default(),
            is_in_data: false,
            code_mark: None,
            labels_passed: 0,
            probes: 0,
            relocation_pieces: Vec::new(),
            overridden: Vec::new(),
        }
    }

    pub fn contents(&mut self) -> &mut Contents {
        match &mut self.holder {
            Holder::Function(function) => function.contents_mut(),
            Holder::Code(contents) | Holder::Data(contents) => contents,
        }
    }

    fn is_executable(&self) -> bool {
        !matches!(self.holder, Holder::Data(_))
    }

    /// Where the next piece goes.
    pub fn offset(&mut self) -> u64 {
        (self.contents().bytes.len() + self.zeros) as u64
    }

    pub fn encode(&mut self, object: &mut Object, instruction: Instruction) -> Result<(), Fault> {
        self.align_for_code();
        self.assemble(object, |it| it.instruction(instruction).map(drop))
    }

    pub fn access(
        &mut self,
        object: &mut Object,
        access: Access,
        symbol: SymbolId,
        addend: i64,
    ) -> Result<(), Fault> {
        self.align_for_code();
        let labels = self.contents().labels.len();
        self.assemble(object, |it| it.access(access, symbol, addend).map(drop))?;
        if self.target.architecture() == Architecture::Arm && self.contents().labels.len() > labels
        {
            self.code_mark = Some((self.contents().labels.len() - 1, self.offset()));
        }
        // The instructions may have brought labels and an alignment of their own.
        self.labels_passed = self.contents().labels.len();
        self.needed_align = self.contents().align.unwrap_or(1).max(self.needed_align);
        Ok(())
    }

    /// Takes back the symbol that says that code goes on after a literal, if none has.
    pub fn drop_idle_mark(&mut self) {
        if let Some((position, offset)) = self.code_mark.take()
            && offset == self.offset()
        {
            self.contents().labels.remove(position);
            self.labels_passed -= 1;
            self.is_in_data = true;
        }
    }

    fn align_for_code(&mut self) {
        if let Holder::Code(_) = self.holder {
            self.natural_align = self.natural_align.max(self.target.instruction_alignment());
        }
    }

    /// Appends what the library's own assembler can.
    pub fn assemble(
        &mut self,
        object: &mut Object,
        append: impl FnOnce(&mut Assembler) -> Result<(), Error>,
    ) -> Result<(), Fault> {
        let (target, is_executable, absent) = (self.target, self.is_executable(), self.zeros);
        append(&mut Assembler { object, contents: self.contents(), target, is_executable, absent })
            .map_err(|error| Fault::new(error.cause()))
    }

    pub fn relocate(&mut self, offset: u32, kind: RelocationType, to: Reference, addend: i64) {
        self.contents().relocations.push(Relocation::new(offset, kind, to, addend));
    }

    /// Appends room for a pointer.
    pub fn push_pointer(&mut self) {
        self.push_zeros(self.target.pointer_size());
        if self.item.kind != Kind::Function {
            self.natural_align = self.target.pointer_size() as u64;
        }
    }

    /// Appends the padding of an `align` piece. In code it is `nop`s, so that it can run through.
    pub fn pad(&mut self, align: u64, zeros: &mut Budget) -> Result<(), Cause> {
        self.needed_align = self.needed_align.max(check_alignment(align)?);
        let (target, offset) = (self.target, self.offset());
        let (gap, trimmed) = self.padder.gap(self.item, target, offset, align);
        let gap = zeros.spend(gap)?;
        if trimmed.is_none() && (self.is_in_data || !self.is_executable()) {
            self.push_zeros(gap);
            return Ok(());
        }
        let bytes = &mut self.contents().bytes;
        let start = bytes.len();
        bytes.resize(start + gap, 0);
        target.fill_with_nops(&mut bytes[start..]);
        if let Some(RelaxedPadding { start, size, kind }) = trimmed {
            self.relocate(start as u32, kind, Reference::None, size as i64);
        }
        Ok(())
    }

    /// Aligns the item as its key `align` and its pieces ask.
    pub fn set_alignment(&mut self) {
        let Self { item, natural_align, needed_align, .. } = *self;
        let usual = if item.kind == Kind::Function { self.target.function_alignment() } else { 1 };
        let align = &mut self.contents().align;
        *align = item.align.map(|it| it.0).or(Some(natural_align).filter(|&it| it > usual));
        if needed_align > align.unwrap_or(if item.offset.is_some() { 1 } else { usual }) {
            *align = Some(needed_align);
        }
    }

    /// Notes whether the next bytes are data or code. If that is a change which ARM or AArch64 marks
    /// with a mapping symbol, this returns the symbol's name.
    pub fn continue_with(&mut self, is_data: bool) -> Option<&'static str> {
        if is_data {
            self.drop_idle_mark();
        } else if self.target.is_thumb && self.is_executable() {
            self.make_labels_thumb();
        }
        self.labels_passed = self.contents().labels.len();
        let is_change = std::mem::replace(&mut self.is_in_data, is_data) != is_data;
        match self.target.architecture() {
            _ if !is_change || !self.is_executable() => None,
            Architecture::Arm | Architecture::Aarch64 if is_data => Some("$d"),
            Architecture::Arm if self.target.is_thumb => Some("$t"),
            Architecture::Arm => Some("$a"),
            Architecture::Aarch64 => Some("$x"),
            _ => None,
        }
    }

    /// Makes functions of the labels on the next instruction, with Thumb's bit in their value. A
    /// linker would otherwise take a branch to one for a switch to ARM code. In a raw section,
    /// as in assembly, only those that say they are functions count.
    fn make_labels_thumb(&mut self) {
        let (passed, is_in_function) = (self.labels_passed, self.item.kind == Kind::Function);
        for (offset, symbol) in &mut self.contents().labels[passed..] {
            symbol.kind = symbol.kind.or(is_in_function.then_some(SymbolKind::Function));
            if matches!(symbol.kind, Some(SymbolKind::Function | SymbolKind::IndirectFunction)) {
                *offset |= 1;
            }
        }
    }

    /// A long run is only noted, so that its memory is never touched.
    pub fn push_zeros(&mut self, count: usize) {
        const LONG: usize = 1 << 12;
        let length = self.contents().bytes.len();
        if count < LONG {
            self.contents().bytes.resize(length + count, 0);
        } else {
            self.runs.push((length, count));
            self.zeros += count;
        }
    }

    /// Moves the bytes apart, to make room for the long runs.
    pub fn insert_runs(&mut self) {
        if self.runs.is_empty() {
            return;
        }
        let mut all = vec![0; self.offset() as usize];
        let dense = std::mem::take(&mut self.contents().bytes);
        let (mut from, mut to) = (0, 0);
        for (end, count) in self.runs.drain(..).chain([(dense.len(), 0)]) {
            all[to..][..end - from].copy_from_slice(&dense[from..end]);
            (from, to) = (end, to + (end - from) + count);
        }
        (self.contents().bytes, self.zeros) = (all, 0);
    }
}
