//! Fills in the distances between symbols, once every item is there.

use super::Builder;
use super::contents::Contents;
use crate::format::distance::Measured;
use crate::format::integer::IntegerKind;
use crate::format::probe::shrinkage::Shrinkage;
use crate::format::target::{Architecture, RelocationFormat};
use crate::util::escape::Quoted;
use crate::util::hash::Map;
use crate::write::error::{Cause, Error};
use crate::write::index::{SectionIndex, SymbolIndex};
use crate::write::sections::{Insertion, Referent, Referred};
use crate::write::symbols::{Place, SymbolKind};

/// A field that waits for its distance.
#[derive(Clone, Copy, Debug)]
pub(super) struct OpenDistance {
    /// Where it is in the store's bytes, and in its section.
    pub stored_at: u32,
    offset: u32,
    /// Where among the store's relocations its own would go.
    relocations_at: u32,
    kind: IntegerKind,
    size: u8,
    ends: [SymbolIndex; 2],
    addend: i64,
}

impl Builder {
    /// Notes the distances of contents that were just copied to `start` in the store, with their
    /// relocations. `offset` is where they start in their section.
    #[inline(never)]
    pub(super) fn stage_distances(
        &mut self,
        contents: &Contents,
        start: usize,
        offset: u64,
    ) -> Result<(), Cause> {
        let first_relocation = self.sections.store.relocations.len() - contents.relocations.len();
        for it in &contents.distances {
            self.distances.push(OpenDistance {
                stored_at: start as u32 + it.offset,
                offset: offset as u32 + it.offset,
                relocations_at: first_relocation as u32 + it.relocations_before,
                kind: it.kind,
                size: it.size,
                ends: [self.symbols.resolve(it.ends[0])?, self.symbols.resolve(it.ends[1])?],
                addend: it.addend,
            });
        }
        Ok(())
    }

    /// The fewest bytes that each distance needs. `None` for one that cannot be stored at all.
    pub(super) fn distance_sizes(&self) -> impl Iterator<Item = Option<u8>> {
        let sites = self.relaxation_sites();
        self.distances.iter().map(move |it| self.measure(it, &sites).ok()?.size(it.kind))
    }

    /// Returns, for each pair of relocations that this adds, its section and how many of that
    /// section's other relocations come before it.
    pub(super) fn fill_distances(&mut self) -> Result<Vec<(SectionIndex, u32)>, Error> {
        if self.distances.is_empty() {
            return Ok(Vec::new());
        }
        let (sites, mut insertions) = (self.relaxation_sites(), Vec::new());
        for (position, open) in std::mem::take(&mut self.distances).iter().enumerate() {
            let piece = self.sections.store.piece_of_byte(open.stored_at);
            self.fill_distance(open, &sites, piece, &mut insertions).map_err(|why| {
                let [from, to] = open.ends.map(|it| Quoted(self.symbols.owned_name(it)));
                let why = format!("the distance from {from} to {to} {why}");
                let section = self.sections.get(self.sections.store.piece(piece).section);
                let name = section.name().spelled(&self.symbols);
                Error::new("section", name, Cause::BadDistance { position, why })
            })?;
        }
        Ok(self.sections.insert_relocations(&insertions))
    }

    fn fill_distance(
        &mut self,
        open: &OpenDistance,
        sites: &Map<SectionIndex, Shrinkage>,
        piece: usize,
        insertions: &mut Vec<Insertion>,
    ) -> Result<(), String> {
        let &OpenDistance { kind, size, ends: [from, to], offset, .. } = open;
        let measured = self.measure(open, sites)?;
        if measured.size(kind).is_none_or(|needed| needed > size) {
            return Err(format!("is {}, which does not fit in {}", measured.value(), kind.name()));
        }
        let stored = measured.store(self.target, kind, size)?;
        let field = &mut self.sections.store.bytes[open.stored_at as usize..][..size.into()];
        // A REL relocation of the same bytes has left its addend there.
        let held = match kind.fixed_size() {
            Some(_) => self.target.byte_order().read(field),
            None if field.iter().all(|&byte| byte == 0) => 0,
            None => return Err("shares its bytes with the addend of a relocation".to_owned()),
        };
        kind.write(stored.value + i128::from(held), self.target.byte_order(), field);
        let Some((pair, addend)) = stored.relocations else { return Ok(()) };

        let header =
            self.sections.header(self.sections.get(self.sections.store.piece(piece).section));
        let format = header.relocation_format.unwrap_or(self.target.relocation_format);
        let fits = self.target.is_64() || i32::try_from(addend).is_ok();
        if addend != 0 && (format == RelocationFormat::Rel || !fits) {
            return Err(format!("needs the addend {addend}, which its relocations cannot hold"));
        }
        for (kind, symbol, addend) in [(pair.to, to, addend), (pair.from, from, 0)] {
            let (referent, before) = (Referent::symbol(symbol), open.relocations_at);
            insertions.push(Insertion { piece, before, offset, referent, kind, addend });
        }
        Ok(())
    }

    fn measure(
        &self,
        open: &OpenDistance,
        sites: &Map<SectionIndex, Shrinkage>,
    ) -> Result<Measured, String> {
        let ((section, from), (other, to)) =
            (self.place_of(open.ends[0])?, self.place_of(open.ends[1])?);
        if section != other {
            return Err("is not known, since they are in different sections".to_owned());
        }
        let deletable =
            sites.get(&section).map_or(0, |it| it.deletable_between(from as u32, to as u32));
        Ok(Measured { distance: to.wrapping_sub(from) as i64, addend: open.addend, deletable })
    }

    /// The section that defines a symbol, and its offset there, without Thumb's bit.
    pub(super) fn place_of(&self, symbol: SymbolIndex) -> Result<(SectionIndex, u64), String> {
        let entry = &self.symbols[self.symbols.written(symbol)];
        let may_be_thumb = self.target.architecture() == Architecture::Arm
            && matches!(entry.kind, SymbolKind::Function | SymbolKind::IndirectFunction);
        match (entry.place, entry.section) {
            (Place::InSection, Some(section)) => {
                Ok((section, entry.value & !u64::from(may_be_thumb)))
            }
            _ => Err(format!(
                "is not known, since no section of this object defines {}",
                Quoted(self.symbols.name(symbol))
            )),
        }
    }

    /// Where a linker may delete bytes, in each section that has such places.
    fn relaxation_sites(&self) -> Map<SectionIndex, Shrinkage> {
        let store = &self.sections.store;
        let mut marks: Map<SectionIndex, Vec<_>> = Map::default();
        let pieces = (0..store.piece_count()).map(|position| store.piece(position));
        for piece in pieces.filter(|it| self.sections.relaxable.contains(&it.section)) {
            marks.entry(piece.section).or_default().extend(piece.relocations.iter().filter_map(
                |it| {
                    let (kind, addend) = store.detail(it);
                    let has_symbol = !matches!(it.referent.unpack(), Referred::Nothing);
                    Some((it.offset, self.target.relaxation(kind, has_symbol, addend)?))
                },
            ));
        }
        marks
            .into_iter()
            .map(|(section, marks)| (section, Shrinkage::of(self.target, marks)))
            .collect()
    }
}
