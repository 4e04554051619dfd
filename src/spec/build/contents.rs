//! Assembles an item's contents: its pieces, and its lists of symbols and relocations.

use super::Builder;
use super::padding::{Growth, Padder};
use super::patch::{Patch, Subject};
use crate::format::target::instructions::Instruction;
use crate::format::target::{Architecture, RelaxedPadding, RelocationType, Target};
use crate::spec::fault::Fault;
use crate::spec::hex;
use crate::spec::model::scalars::{NameOrNumber, Number, word};
use crate::spec::model::{self, Item, Kind, Piece, PieceKind, PieceTable, Pieces, Place, each};
use crate::util::limits;
use crate::write::{
    Cause, Contents, Function, Reference, Relocation, SectionRef, SymbolKind, check_alignment,
};

/// Counts the zeros that pieces ask for, since a few bytes of a spec can ask for any number.
#[derive(Default)]
pub(crate) struct ZeroBudget(u64);

impl ZeroBudget {
    pub fn spend(&mut self, count: u64) -> Result<usize, Cause> {
        if count > limits::FILL - self.0 {
            let unit = "bytes of padding and stored zeros";
            return Err(Cause::LimitExceeded { limit: limits::FILL, unit });
        }
        self.0 += count;
        Ok(count as usize)
    }
}

/// The item that contents are being assembled for.
pub(super) enum Holder<'a> {
    Function(&'a mut Function),
    /// A raw section that is executable.
    Code(&'a mut Contents),
    Data(&'a mut Contents),
}

/// How far an item's contents have got.
pub(super) struct Assembly<'a, 's> {
    holder: Holder<'a>,
    item: &'a Item<'s>,
    place: Place,
    /// The target whose instructions the item is written in.
    target: Target,
    /// The long runs of zeros, each with the number of other bytes before it, and their sum.
    runs: Vec<(usize, usize)>,
    zeros: usize,
    /// The alignment that suits its pointers or instructions, which the key `align` overrides.
    natural_align: u64,
    /// The alignment that its `align` pieces count on.
    needed_align: u64,
    padder: Padder,
    /// Whether the latest bytes were data.
    is_in_data: bool,
    /// How many labels came before the latest instruction or datum.
    labels_passed: usize,
    /// The list and position of the piece that is being added.
    piece: (&'static str, usize),
    pub counts: PieceCounts,
}

/// How many relocations, labels and probes came from pieces. They precede those of the item's
/// lists.
#[derive(Clone, Copy, Default)]
pub(super) struct PieceCounts {
    pub relocations: usize,
    pub labels: usize,
    pub probes: usize,
}

impl<'a, 's> Assembly<'a, 's> {
    #[inline]
    pub fn new(holder: Holder<'a>, item: &'a Item<'s>, place: Place, mut target: Target) -> Self {
        target.is_thumb = item.thumb.unwrap_or(target.is_thumb);
        let (runs, zeros, is_in_data, piece, counts) = Default::default();
        Self {
            holder,
            item,
            place,
            target,
            runs,
            zeros,
            natural_align: 1,
            needed_align: 1,
            padder: Padder::default(),
            is_in_data,
            labels_passed: 0,
            piece,
            counts,
        }
    }

    #[inline]
    fn contents(&mut self) -> &mut Contents {
        match &mut self.holder {
            Holder::Function(function) => function.contents_mut(),
            Holder::Code(contents) | Holder::Data(contents) => contents,
        }
    }

    fn is_executable(&self) -> bool {
        !matches!(self.holder, Holder::Data(_))
    }

    /// Where the next piece goes.
    #[inline]
    pub fn offset(&mut self) -> u64 {
        (self.contents().bytes.len() + self.zeros) as u64
    }

    fn encode(&mut self, instruction: Instruction) -> Result<(), Fault> {
        self.target.lacks(instruction).map_or(Ok(()), |why| Err(Fault::new(why)))?;
        if let Holder::Code(_) = self.holder {
            self.natural_align = self.natural_align.max(self.target.instruction_alignment());
        }
        self.target.encode(instruction, &mut self.contents().bytes);
        Ok(())
    }

    /// Appends the padding of an `align` piece. In code it is `nop`s, so that it can run through.
    fn pad(&mut self, align: u64, zeros: &mut ZeroBudget) -> Result<(), Cause> {
        self.needed_align = self.needed_align.max(check_alignment(align)?);
        let (target, offset) = (self.target, self.offset());
        let (gap, trimmed) = self.padder.gap(self.item, target, offset, align);
        let gap = zeros.spend(gap)?;
        if trimmed.is_none() && (self.is_in_data || !self.is_executable()) {
            self.push_zeros(gap);
            return Ok(());
        }
        let Contents { bytes, relocations, .. } = self.contents();
        let start = bytes.len();
        bytes.resize(start + gap, 0);
        target.fill_with_nops(&mut bytes[start..]);
        if let Some(RelaxedPadding { start, size, kind }) = trimmed {
            relocations.push(Relocation::new(start as u32, kind, Reference::None, size as i64));
        }
        Ok(())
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
    fn push_zeros(&mut self, count: usize) {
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
    fn insert_runs(&mut self) {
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

impl<'s> Builder<'_, 's> {
    /// Appends the pieces of one of the item's keys.
    #[inline]
    pub(super) fn assemble(
        &mut self,
        assembly: &mut Assembly<'_, 's>,
        key: &'static str,
        pieces: &Option<Pieces<'s>>,
    ) -> Result<(), Fault> {
        let Some(pieces) = pieces else { return Ok(()) };
        assembly.piece = (key, 0);
        pieces.visit(key, |piece| {
            match piece {
                Piece::Table(table) => self.add_piece(assembly, table)?,
                Piece::Bytes(bytes) => assembly.contents().bytes.extend_from_slice(bytes),
                Piece::Text(text) => {
                    self.mark_data(assembly, false)?;
                    match hex::instruction(text) {
                        Some(instruction) => assembly.encode(instruction)?,
                        None => hex::decode(text, &mut assembly.contents().bytes)?,
                    }
                }
            }
            assembly.piece.1 += 1;
            Ok(())
        })
    }

    fn add_piece(
        &mut self,
        assembly: &mut Assembly<'_, 's>,
        piece: &PieceTable<'s>,
    ) -> Result<(), Fault> {
        let (kind, target, offset) = (piece.kind()?, assembly.target, assembly.offset());
        let blame = |cause: Cause| Fault::at(kind.name(), cause);
        let narrow_offset = u32::try_from(offset).map_err(|_| blame(hex::too_long()))?;
        let addend = piece.addend.map_or(0, |bits| bits.0 as i64);
        if let Some(name) = piece.call.as_ref().or(piece.jump.as_ref()).or(piece.address.as_ref()) {
            let symbol = self.symbol_not_section(name).map_err(|it| it.under(kind.name()))?;
            self.mark_data(assembly, kind == PieceKind::Address)?;
            let relocation = if kind == PieceKind::Address {
                assembly.push_zeros(target.pointer_size());
                if assembly.item.kind != Kind::Function {
                    assembly.natural_align = target.pointer_size() as u64;
                }
                Relocation::new(narrow_offset, target.pointer_relocation(), symbol, addend)
            } else {
                let is_call = kind == PieceKind::Call;
                assembly.encode(if is_call { Instruction::Call } else { Instruction::Jump })?;
                let branch = target.branch(is_call);
                let addend = addend.wrapping_add(branch.addend);
                Relocation::new(narrow_offset + branch.offset, branch.kind, symbol, addend)
            };
            assembly.contents().relocations.push(relocation);
            // GNU ld heeds this only right after the relocation that it belongs to.
            if piece.relax == Some(true)
                && matches!(target.architecture(), Architecture::Riscv32 | Architecture::Riscv64)
            {
                assembly.padder.follows_relaxable_piece = true;
                let relax = RelocationType::RISCV_RELAX;
                assembly.contents().relocations.push(Relocation::new(
                    narrow_offset,
                    relax,
                    Reference::None,
                    0,
                ));
            }
        } else if let Some(value) = piece.returned {
            let value = i32::try_from(value.0 as i64).ok();
            let Some(value) = value.filter(|value| Instruction::RESULTS.contains(value)) else {
                let (least, most) = Instruction::RESULTS.into_inner();
                return Err(Fault::at("return", format!("it must be between {least} and {most}")));
            };
            self.mark_data(assembly, false)?;
            assembly.encode(Instruction::LoadResult(value))?;
            assembly.encode(Instruction::Return)?;
        } else if let Some(index) = piece.probe {
            let (Holder::Function(function), "code") = (&mut assembly.holder, assembly.piece.0)
            else {
                return Err(Fault::at("probe", "only a function's `code` has probes in place"));
            };
            if target.is_xcoff() {
                return Err(super::xcoff::no_probes().under("probe"));
            }
            let probe = probe_of(piece, index, narrow_offset)?;
            self.probes.add_to(function, &probe, narrow_offset, assembly.item)?;
            assembly.counts.probes += 1;
        } else if let Some(label) = piece.to_label(offset) {
            let symbol = self.label(&label, assembly.place, assembly.piece)?;
            assembly.contents().labels.push((offset, symbol));
        } else if let Some(text) = &piece.string {
            self.mark_data(assembly, true)?;
            assembly.contents().bytes.extend(text.bytes().chain([0]));
        } else if let Some(Number(count)) = piece.zeros {
            assembly.push_zeros(self.zeros.spend(count).map_err(blame)?);
        } else if let Some(Number(align)) = piece.align {
            assembly.pad(align, &mut self.zeros).map_err(blame)?;
        }
        Ok(())
    }

    /// Adds or changes the symbols that tell whether the next bytes are code or data.
    #[inline]
    fn mark_data(&mut self, assembly: &mut Assembly, is_data: bool) -> Result<(), Fault> {
        if assembly.target.is_thumb && assembly.is_executable() && !is_data {
            assembly.make_labels_thumb();
        }
        self.add_mapping_symbol(assembly, is_data)?;
        assembly.labels_passed = assembly.contents().labels.len();
        Ok(())
    }

    /// On ARM and AArch64, marks where executable contents change between code and data.
    #[inline]
    fn add_mapping_symbol(&mut self, assembly: &mut Assembly, is_data: bool) -> Result<(), Fault> {
        if std::mem::replace(&mut assembly.is_in_data, is_data) == is_data
            || !assembly.is_executable()
            || self.document.mapping_symbols == Some(false)
        {
            return Ok(());
        }
        let name = match assembly.target.architecture() {
            Architecture::Arm | Architecture::Aarch64 if is_data => "$d",
            Architecture::Arm if assembly.target.is_thumb => "$t",
            Architecture::Arm => "$a",
            Architecture::Aarch64 => "$x",
            _ => return Ok(()),
        };
        let symbol = self.object.distinct_symbol(name).map_err(Fault::new)?;
        let offset = assembly.offset();
        assembly.contents().labels.push((offset, symbol.into()));
        Ok(())
    }

    /// Ends the pieces, and applies the keys `align`, `symbols` and `relocations`.
    #[inline]
    pub(super) fn finish_contents(
        &mut self,
        mut assembly: Assembly<'_, 's>,
    ) -> Result<Assembled, Fault> {
        if !assembly.runs.is_empty() {
            assembly.insert_runs();
        }
        let Assembly { item, place, natural_align, needed_align, target, counts, .. } = assembly;
        let growth = std::mem::take(&mut assembly.padder.growth);
        let usual = if item.kind == Kind::Function { target.function_alignment() } else { 1 };
        let contents = assembly.contents();
        contents.align = item.align.map(|it| it.0).or(Some(natural_align).filter(|&it| it > usual));
        if needed_align > contents.align.unwrap_or(if item.offset.is_some() { 1 } else { usual }) {
            contents.align = Some(needed_align);
        }
        let (relocations, labels) = (contents.relocations.len(), contents.labels.len());

        each(&item.symbols, "symbols", |position, label| {
            let symbol = self.label(label, place, ("symbols", position))?;
            contents.labels.push((growth.moved(label.offset.unwrap_or_default().0), symbol));
            Ok(())
        })?;
        let mut overridden = Vec::new();
        each(&item.relocations, "relocations", |position, relocation| {
            contents.relocations.push(self.relocation(relocation, &growth)?);
            overridden.extend(relocation.overrides.clone().map(|it| (position, it)));
            Ok(())
        })?;
        let listed_relocations = contents.relocations.len() - relocations;
        let counts = PieceCounts { relocations, labels, ..counts };
        Ok(Assembled { counts, growth, listed_relocations, overridden })
    }

    /// Notes the overrides of the relocations of the item that was just added to `section`.
    #[inline]
    pub(super) fn patch_relocations(&mut self, done: Assembled, place: Place, section: SectionRef) {
        for (listed, overrides) in done.overridden {
            let position = self.object.relocation_count(section) - done.listed_relocations + listed;
            let (subject, within) =
                (Subject::Relocation(section, position), ("relocations", listed));
            self.patches.push(Patch { subject, overrides, place, within: Some(within) });
        }
    }
}

/// What is still needed of an item's contents once they are in the item.
pub(super) struct Assembled {
    pub counts: PieceCounts,
    pub growth: Growth,
    listed_relocations: usize,
    /// The overrides of the listed relocations, by their positions.
    overridden: Vec<(usize, model::Overrides)>,
}

fn probe_of<'s>(
    piece: &PieceTable<'s>,
    index: Number<u32>,
    offset: u32,
) -> Result<model::Probe<'s>, Fault> {
    let kind = piece.kind.as_ref().map(|kind| match kind {
        NameOrNumber::Name(name) => word(&name.0),
        NameOrNumber::Number(number) => word(&number.0.to_string()),
    });
    Ok(model::Probe {
        index,
        offset: Number(offset),
        kind: kind.transpose().map_err(|fault| fault.under("type"))?,
        discriminator: piece.discriminator,
        reserved: piece.reserved,
        symbol: None,
        function: piece.function.clone(),
        inlined_at: piece.inlined_at.clone(),
    })
}
