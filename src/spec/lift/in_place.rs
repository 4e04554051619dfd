//! Puts an item's relocations among its bytes, so that those can be edited without recounting.
//!
//! A relocation becomes a `relocation` piece. Where several are just what an `address-of` piece or a
//! distance would make, with the bytes around them, they become that.

use std::ops::Range;

use object::elf;

use super::bytes::ByteSpeller;
use super::keys::Keys;
use super::survey::{Role, Survey};
use super::unless;
use crate::format::distance::Measured;
use crate::format::integer::IntegerKind;
use crate::format::probe::shrinkage::Shrinkage;
use crate::format::target::RelocationFormat;
use crate::format::target::access::{Operand, Sequence};
use crate::read::ReadError;
use crate::read::elf::{Rel, Section, Symbol};
use crate::spec::model::scalars::{Bits, Integer, Text};
use crate::spec::model::{Piece, PieceTable, Pieces, Via};
use crate::util::hash::{Map, Set};

/// A piece takes much more memory than an entry of a list, and nobody edits so long an item by hand.
const MOST_RELOCATIONS: usize = 4096;

/// What is known of the whole object.
pub(super) struct Forms {
    /// ARM's are left out, since they bring mapping symbols of their own.
    sequences: Vec<(Via, Sequence)>,
    /// The sections in which a linker may delete bytes, by their indices.
    pub relaxable: Map<u32, Shrinkage>,
}

impl Forms {
    pub fn new(survey: &Survey) -> Result<Self, ReadError> {
        let target = survey.target;
        let sequences =
            Via::ALL.into_iter().filter_map(|it| Some((it, target.sequence(it.access()).ok()?)));
        let mut relaxable = Map::default();
        for section in survey.with_role(Role::Contents).take_while(|_| target.has_relaxation()) {
            let all = survey.relocations(section.index)?;
            if all.iter().any(|it| target.permits_relaxation(kind_of(it))) {
                let marks = all.iter().filter_map(|it| {
                    Some((
                        it.r_offset as u32,
                        target.relaxation(kind_of(it), it.r_sym != 0, it.r_addend)?,
                    ))
                });
                relaxable.insert(section.index, Shrinkage::of(target, marks));
            }
        }
        Ok(Self { sequences: sequences.filter(|it| !it.1.ends_in_literal).collect(), relaxable })
    }
}

pub(super) fn kind_of(relocation: &Rel) -> crate::format::target::RelocationType {
    crate::format::target::RelocationType(relocation.r_type.0)
}

/// Whether the relocations of an item that ends at `end` can go among its bytes, in their order.
pub(super) fn fits(section: &Section, relocations: &[Rel], end: u64) -> bool {
    section.header.sh_type != elf::SHT_NOBITS
        && !section.has(elf::SHF_COMPRESSED)
        && relocations.len() <= MOST_RELOCATIONS
        && relocations.is_sorted_by_key(|it| it.r_offset)
        && relocations.last().is_none_or(|it| it.r_offset < end)
}

/// Spells the bytes of one section.
pub(super) struct Speller<'a, 'b> {
    pub survey: &'b Survey<'a>,
    pub keys: &'b Keys<'a>,
    pub forms: &'b Forms,
    pub bytes: &'b ByteSpeller,
    pub section: &'b Section<'a>,
    /// Whether the section is one item, so that no other has an offset that depends on its size.
    pub is_one_item: bool,
    /// The labels that pieces will make anew.
    pub implied_labels: Set<u32>,
}

/// A piece, the bytes that it stands for, and how many relocations.
struct Found<'a> {
    piece: PieceTable<'a>,
    bytes: Range<usize>,
    relocations: usize,
}

impl<'a> Speller<'a, '_> {
    /// The bytes in `range`, with those of `relocations` that are there. `None` if there are no bytes.
    pub fn spell(
        &mut self,
        range: Range<u64>,
        relocations: &[Rel],
    ) -> Result<Option<Pieces<'a>>, ReadError> {
        let (data, flags) = (self.survey.file.data(self.section)?, self.section.header.sh_flags.0);
        let Some(data) = data.get(..range.end as usize).filter(|_| !range.is_empty()) else {
            return Ok(None);
        };
        let position = |offset| relocations.partition_point(|it| it.r_offset < offset);
        let (mut rest, mut done) =
            (&relocations[position(range.start)..position(range.end)], range.start as usize);
        let mut pieces = Vec::new();
        while !rest.is_empty() {
            let known = self.address_of(data, done, rest).or_else(|| self.distance(data, rest));
            let found = known.map_or_else(|| self.relocation(&rest[0]), Ok)?;
            self.bytes.push(&data[done..found.bytes.start], flags, &mut pieces);
            pieces.push(Piece::Table(Box::new(found.piece)));
            (done, rest) = (found.bytes.end, &rest[found.relocations..]);
        }
        self.bytes.push(&data[done..], flags, &mut pieces);
        Ok(Some(ByteSpeller::join(pieces)))
    }

    fn relocation(&self, relocation: &Rel) -> Result<Found<'a>, ReadError> {
        let (symbol, section) = self.keys.reference(self.survey, relocation.r_sym)?;
        let piece = PieceTable {
            relocation: Some(self.survey.relocation_names.spell(relocation.r_type.0)),
            symbol,
            section,
            addend: addend(relocation.r_addend),
            ..PieceTable::default()
        };
        let at = relocation.r_offset as usize;
        Ok(Found { piece, bytes: at..at, relocations: 1 })
    }

    /// The symbol of a relocation, unless it is a section's or none, and what a piece calls it.
    fn named(&self, relocation: &Rel) -> Option<(&Symbol<'a>, Text<'a>)> {
        let symbol = &self.survey.symbols[relocation.r_sym as usize];
        (symbol.index != 0 && symbol.kind() != elf::STT_SECTION)
            .then(|| (symbol, self.keys.of_symbol(symbol)))
    }

    /// An `address-of` that has the first of `rest`, and starts at `done` or later.
    fn address_of(&mut self, data: &[u8], done: usize, rest: &[Rel]) -> Option<Found<'a>> {
        let (target, header) = (self.survey.target, &self.section.header);
        // In a raw section, the piece would raise a lower alignment.
        if !self.section.has(elf::SHF_EXECINSTR)
            || header.sh_addralign.max(1) < target.instruction_alignment()
        {
            return None;
        }
        let has_these_types = |(_, sequence): &&(Via, Sequence)| {
            let found = rest.iter().take(sequence.fixups.len()).map(kind_of);
            sequence.fixups.iter().map(|it| it.kind).eq(found)
        };
        // On PowerPC, the types of `got` start with those of `pc`.
        let &(via, Sequence { ref code, ref fixups, .. }) =
            self.forms.sequences.iter().rfind(has_these_types)?;
        let start = (rest[0].r_offset as usize).checked_sub(fixups[0].offset as usize)?;
        let (own, bytes) = (rest.get(..fixups.len())?, start..start + code.len());
        let (main, relocation) = fixups.iter().zip(own).find(|it| it.0.to == Operand::Symbol)?;
        let is_rel = self.survey.relocation_format_of(self.section.index) == RelocationFormat::Rel;
        let extra = if is_rel { 0 } else { relocation.r_addend.wrapping_sub(main.addend) };

        let (mut expected, mut label) = (code.clone(), None);
        for (fixup, it) in fixups.iter().zip(own) {
            let (symbol, name) = self.named(it)?;
            let (is_right, mut addend) = match fixup.to {
                Operand::Symbol => (it.r_sym == relocation.r_sym, fixup.addend.wrapping_add(extra)),
                Operand::Linker(known) => (&*name == known, fixup.addend),
                Operand::Start => (self.is_own_label(label.insert(symbol), start), fixup.addend),
            };
            if is_rel && addend != 0 {
                let field = &mut expected[fixup.offset as usize..];
                target.add_in_place(fixup.kind, std::mem::take(&mut addend), field)?;
            }
            let place = start as u64 + u64::from(fixup.offset);
            (is_right && (it.r_offset, kind_of(it), it.r_addend) == (place, fixup.kind, addend))
                .then_some(())?;
        }
        let is_exact = start >= done
            && data.get(bytes.clone()) == Some(&expected)
            && (extra == 0 || via.access().takes_addend())
            && is_clear(rest, fixups.len(), bytes.end);
        let (label, name) =
            (label.map(|it| it.index), self.named(relocation).filter(|_| is_exact)?.1);
        self.implied_labels.extend(label);
        let (via, addend) = (unless(Via::default(), via), addend(extra));
        let piece = PieceTable { address_of: Some(name), via, addend, ..PieceTable::default() };
        Some(Found { piece, bytes, relocations: fixups.len() })
    }

    /// Whether `symbol` is just like the label that an `address-of` at `offset` makes for itself.
    fn is_own_label(&self, symbol: &Symbol, offset: usize) -> bool {
        symbol.name == Sequence::LABEL.as_bytes()
            && self.survey.is_plain_label(symbol, 1)
            && (symbol.sym.section, symbol.sym.st_value)
                == (Some(self.section.index), offset as u64)
    }

    /// A distance that has the first two of `rest`.
    fn distance(&self, data: &[u8], rest: &[Rel]) -> Option<Found<'a>> {
        let [first, second, ..] = rest else { return None };
        (second.r_offset == first.r_offset && second.r_addend == 0).then_some(())?;
        let ((to, to_name), (from, from_name)) = (self.named(first)?, self.named(second)?);
        let code = to.sym.section.filter(|&it| from.sym.section == Some(it))?;
        let (to, from) =
            (u32::try_from(to.sym.st_value).ok()?, u32::try_from(from.sym.st_value).ok()?);
        let deletable = self.forms.relaxable.get(&code)?.deletable_between(from, to);
        let measured = Measured {
            distance: i64::from(to) - i64::from(from),
            addend: first.r_addend,
            deletable,
        };
        // A LEB128 field has its size only after some rounds, which must not move what is measured.
        let is_code = |index: u32| self.survey.sections[index as usize].has(elf::SHF_EXECINSTR);
        let may_grow = self.is_one_item && !is_code(self.section.index) && is_code(code);

        let start = first.r_offset as usize;
        let end_if_right = |kind: IntegerKind| {
            let size = measured.size(kind).filter(|_| may_grow || kind.fixed_size().is_some())?;
            let stored = measured.store(self.survey.target, kind, size).ok()?;
            let (pair, addend) = stored.relocations?;
            let mut expected = vec![0; size.into()];
            kind.write(stored.value, self.survey.target.byte_order(), &mut expected);
            let is_same =
                (pair.to, pair.from, addend) == (kind_of(first), kind_of(second), first.r_addend);
            (is_same && data[start..].starts_with(&expected))
                .then_some((kind, start + expected.len()))
        };
        let (kind, end) = IntegerKind::ALL.into_iter().find_map(end_if_right)?;
        let text = format!("{} - {}", &*to_name, &*from_name);
        (is_clear(rest, 2, end) && Integer::ends(&text) == Some((&to_name, &from_name)))
            .then_some(())?;
        let piece =
            PieceTable::of_integer(kind, Integer::Distance { from: from_name, to: to_name });
        Some(Found {
            piece: PieceTable { addend: addend(first.r_addend), ..piece },
            bytes: start..end,
            relocations: 2,
        })
    }
}

/// Whether no relocation but the first `count` comes before `end`.
fn is_clear(relocations: &[Rel], count: usize, end: usize) -> bool {
    relocations.get(count).is_none_or(|next| next.r_offset >= end as u64)
}

pub(super) fn addend(addend: i64) -> Option<Bits> {
    unless(0, addend).map(|addend| Bits(addend as u64))
}
