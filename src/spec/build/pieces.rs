//! What each kind of piece adds to its item.
//!
//! A new kind needs a [`PieceKind`], a key in [`PieceTable`] with its row in `model/kinds.rs`, and
//! an arm in `add_piece`.

use serde::Deserialize;
use serde::de::IntoDeserializer;

use super::assembly::{Assembly, Holder};
use super::site::Site;
use super::{Builder, xcoff};
use crate::format::probe::ProbeKind;
use crate::format::target::instructions::Instruction;
use crate::format::target::{Access, Architecture, RelocationType};
use crate::spec::fault::Fault;
use crate::spec::hex;
use crate::spec::model::scalars::{NameOrNumber, Number, Text};
use crate::spec::model::{self, Piece, PieceKind, PieceTable, Pieces};
use crate::write::{Cause, Reference};

impl<'s> Builder<'_, 's> {
    /// Appends the pieces of one of the item's keys.
    pub(super) fn assemble(
        &mut self,
        assembly: &mut Assembly<'_, 's>,
        key: &'static str,
        pieces: &Option<Pieces<'s>>,
    ) -> Result<(), Fault> {
        Pieces::each(pieces, key, |position, piece| match piece {
            Piece::Table(table) => {
                self.add_piece(assembly, table, assembly.site.in_list(key, position))
            }
            Piece::Bytes(bytes) => {
                assembly.contents().bytes.extend_from_slice(bytes);
                Ok(())
            }
            Piece::Text(text) => {
                self.mark_data(assembly, false)?;
                match hex::instruction(text) {
                    Some(instruction) => assembly.encode(&mut self.object, instruction),
                    None => hex::decode(text, &mut assembly.contents().bytes),
                }
            }
        })
    }

    fn add_piece(
        &mut self,
        assembly: &mut Assembly<'_, 's>,
        piece: &PieceTable<'s>,
        site: Site,
    ) -> Result<(), Fault> {
        let (kind, target) = (piece.kind()?, assembly.target);
        let blame = |cause: Cause| Fault::at(kind.name(), cause);
        let offset = u32::try_from(assembly.offset()).map_err(|_| blame(hex::too_long()))?;
        let addend = piece.addend();
        let at_key = |fault: Fault| fault.under(kind.name());
        let mut symbol = |name: &Option<Text>| {
            self.symbol_not_section(name.as_deref().unwrap_or_default()).map_err(at_key)
        };
        match kind {
            PieceKind::Call | PieceKind::Jump => {
                let (access, to) = match kind {
                    PieceKind::Call => (Access::Call, symbol(&piece.call)?),
                    _ => (Access::Jump, symbol(&piece.jump)?),
                };
                self.mark_data(assembly, false)?;
                assembly.access(&mut self.object, access, to, addend)?;
                // GNU ld heeds this only right after the relocation that it belongs to.
                if piece.relax == Some(true)
                    && matches!(
                        target.architecture(),
                        Architecture::Riscv32 | Architecture::Riscv64
                    )
                {
                    assembly.padder.pass(target, RelocationType::RISCV_RELAX, offset.into());
                    assembly.relocate(offset, RelocationType::RISCV_RELAX, Reference::None, 0);
                }
            }
            PieceKind::AddressOf => {
                let (access, to) =
                    (piece.via.unwrap_or_default().access(), symbol(&piece.address_of)?);
                self.mark_data(assembly, false)?;
                assembly.access(&mut self.object, access, to, addend).map_err(at_key)?;
            }
            PieceKind::Relocation => {
                let relocation =
                    self.relocation(&piece.to_relocation().unwrap_or_default(), offset);
                let relocation = relocation.map_err(|it| it.renaming("type", "relocation"))?;
                assembly.padder.pass(target, relocation.kind(), offset.into());
                let position = assembly.contents().relocations.len();
                assembly.contents().relocations.push(relocation);
                assembly.relocation_pieces.push((position, site));
                assembly.overridden.extend(piece.overrides.clone().map(|it| (position, site, it)));
            }
            PieceKind::Integer(kind) => {
                let integer = piece.integer(kind).expect("its key gave the kind");
                self.mark_data(assembly, true)?;
                self.add_integer(assembly, (kind, integer), addend, site).map_err(at_key)?;
            }
            PieceKind::Address => {
                let to = symbol(&piece.address)?;
                self.mark_data(assembly, true)?;
                assembly.push_pointer();
                assembly.relocate(offset, target.pointer_relocation(), to.into(), addend);
            }
            PieceKind::Return => {
                let result = returned(piece)?;
                self.mark_data(assembly, false)?;
                assembly.encode(&mut self.object, Instruction::LoadResult(result))?;
                assembly.encode(&mut self.object, Instruction::Return)?;
            }
            PieceKind::Probe => {
                let (Holder::Function(function), Some(("code", _))) =
                    (&mut assembly.holder, site.within)
                else {
                    return Err(Fault::at("probe", "only a function's `code` has probes in place"));
                };
                if target.is_xcoff() {
                    return Err(xcoff::no_probes().under("probe"));
                }
                self.probes.add_to(function, &probe(piece)?, offset, assembly.item)?;
                assembly.probes += 1;
            }
            PieceKind::Label => {
                let symbol = self.label(&piece.to_label().unwrap_or_default(), site)?;
                assembly.contents().labels.push((offset.into(), symbol));
            }
            PieceKind::String => {
                self.mark_data(assembly, true)?;
                let text = piece.string.as_deref().unwrap_or_default();
                assembly.contents().bytes.extend(text.bytes().chain([0]));
            }
            PieceKind::Zeros => {
                let count = self.zeros.spend(piece.zeros.unwrap_or_default().0);
                assembly.push_zeros(count.map_err(blame)?);
            }
            PieceKind::Align => {
                assembly.pad(piece.align.unwrap_or_default().0, &mut self.zeros).map_err(blame)?
            }
        }
        Ok(())
    }

    /// Adds or changes the symbols that tell whether the next bytes are code or data.
    fn mark_data(&mut self, assembly: &mut Assembly, is_data: bool) -> Result<(), Fault> {
        if let Some(name) = assembly.continue_with(is_data)
            && self.document.mapping_symbols != Some(false)
        {
            let symbol = self.object.distinct_symbol(name).map_err(Fault::new)?;
            let offset = assembly.offset();
            assembly.contents().labels.push((offset, symbol.into()));
            assembly.labels_passed += 1;
        }
        Ok(())
    }
}

/// The integer of a `return` piece.
fn returned(piece: &PieceTable) -> Result<i32, Fault> {
    let value = piece.returned.and_then(|bits| i32::try_from(bits.0 as i64).ok());
    value.filter(|value| Instruction::RESULTS.contains(value)).ok_or_else(|| {
        let (least, most) = Instruction::RESULTS.into_inner();
        Fault::at("return", format!("it must be between {least} and {most}"))
    })
}

/// The probe of a `probe` piece, all but its offset.
fn probe<'s>(piece: &PieceTable<'s>) -> Result<model::Probe<'s>, Fault> {
    let named = |word: &str| ProbeKind::deserialize(word.into_deserializer());
    let kind = piece.kind.as_ref().map(|kind| match kind {
        NameOrNumber::Name(name) => named(name),
        NameOrNumber::Number(Number(number)) => named(&number.to_string()),
    });
    Ok(model::Probe {
        index: piece.probe.unwrap_or_default(),
        kind: kind.transpose().map_err(|fault: Fault| fault.under("type"))?,
        discriminator: piece.discriminator,
        reserved: piece.reserved,
        function: piece.function.clone(),
        inlined_at: piece.inlined_at.clone(),
        ..model::Probe::default()
    })
}
