//! The methods of [`Object`] that are open to the rest of this crate, but are not public.

use std::borrow::Cow;
use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::{Builder, Object, SectionRef};
use crate::format::probe::CfgHash;
use crate::format::target::ObjectFormat;
use crate::write::elf::Layout;
use crate::write::error::Error;
use crate::write::index::SectionIndex;
use crate::write::options::{DescriptorPlacement, Options};
use crate::write::symbols::SymbolId;

/// Makes an object's file whenever that is written, for an owner that hands the [`Object`] on but
/// must have the last word.
pub(crate) trait Finisher: Debug + Send + Sync + UnwindSafe + RefUnwindSafe {
    /// It must not write `object` itself, but may write a [`duplicate`](Object::duplicate).
    fn file(&self, object: &Object) -> Result<Cow<'_, [u8]>, Error>;
}

/// The pairs of relocations that distances have gained, in order: each one's section, and how many of
/// the relocations that were given for that section come before it.
pub(crate) struct InsertedPairs(pub(super) Vec<(SectionIndex, u32)>);

impl Object {
    /// Writes the unwind entries and fills in the distances now, and not in a copy for each write.
    pub(crate) fn complete(&mut self) -> Result<InsertedPairs, Error> {
        self.builder.complete()
    }

    /// The fewest bytes that each distance needs, in the order given. `None` for one that cannot be
    /// stored at all.
    pub(crate) fn distance_sizes(&self) -> impl Iterator<Item = Option<u8>> {
        self.builder.distance_sizes()
    }

    /// Where the relocation that was given for `section` at `position` has ended up.
    pub(crate) fn relocation_position(
        &self,
        section: SectionRef,
        position: usize,
        InsertedPairs(pairs): &InsertedPairs,
    ) -> usize {
        let Some(index) = self.section_index(section) else { return position };
        let up_to =
            |place| pairs.partition_point(|&(section, before)| (section, before as usize) < place);
        position + 2 * (up_to((index, position + 1)) - up_to((index, 0)))
    }

    fn section_index(&self, section: SectionRef) -> Option<SectionIndex> {
        let symbols = &self.builder.symbols;
        symbols[symbols.resolve(section.0).ok()?].section
    }

    pub(crate) fn set_finisher(&mut self, finisher: Option<Box<dyn Finisher>>) {
        self.finisher = finisher;
    }

    /// A copy without a finisher. The same handles apply to it.
    pub(crate) fn duplicate(&self) -> Self {
        let Builder { target, options, symbols, sections, lists, mappings, .. } = &self.builder;
        let builder = Builder {
            symbols: symbols.clone(),
            sections: sections.clone(),
            lists: lists.clone(),
            mappings: mappings.clone(),
            distances: self.builder.distances.clone(),
            frames: self.builder.frames.clone(),
            personality_pointers: self.builder.personality_pointers.clone(),
            unit_hash: self.builder.unit_hash,
            ..Builder::new(*target, options.clone())
        };
        Self { builder, finisher: None }
    }

    /// Like `add_descriptor`, but overrides the placement that the options give.
    pub(crate) fn add_descriptor_in(
        &mut self,
        name: &str,
        hash: CfgHash,
        placement: DescriptorPlacement,
    ) -> Result<(), Error> {
        self.builder.add_descriptor(name, hash, placement)
    }

    /// Writes a section's symbol even if nothing refers to it, as some assemblers do.
    pub(crate) fn keep_section_symbol(&mut self, section: SectionRef) -> Result<(), Error> {
        let referent = self.builder.referent(section.into()).map_err(Error::in_object)?;
        self.builder.lists.kept.push(referent);
        Ok(())
    }

    /// Runs the checks that writing would.
    ///
    /// 64-bit ELF needs no layout for that, which would be made again when the file is written. The
    /// one field that can overflow there takes 4 GiB of names, and writing still refuses those.
    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.target().object_format() == ObjectFormat::Elf && self.target().is_64() {
            return Layout::check_references(&self.builder.model()?);
        }
        self.output().map(drop)
    }

    pub(crate) fn options(&self) -> &Options {
        &self.builder.options
    }

    /// Whether nothing has been added since it was made.
    pub(crate) fn is_empty(&self) -> bool {
        self.builder.symbols.len() == Self::new(self.target()).builder.symbols.len()
            && self.builder.lists.address_significant.is_none()
    }

    /// Whether `symbol` has a place that an alias can share.
    pub(crate) fn is_defined(&self, symbol: SymbolId) -> bool {
        let index = self.builder.symbols.resolve(symbol);
        index.is_ok_and(|index| self.builder.check_undefined(index).is_err())
    }

    /// How many relocations a section has so far.
    pub(crate) fn relocation_count(&self, section: SectionRef) -> usize {
        self.section_index(section)
            .map_or(0, |it| self.builder.sections.get(it).relocations as usize)
    }

    /// How many deltas of probes are left for the linker to compute.
    pub(crate) fn probe_distance_count(&self) -> usize {
        self.builder.sections.probe_distances.len()
    }

    pub(crate) fn has_added_mapping_symbols(&self) -> bool {
        self.builder.mappings.has_added
    }

    /// A test of whether some `.eh_frame` section has an entry that starts where a symbol is
    /// defined.
    pub(crate) fn unwind_coverage(&self) -> impl Fn(SymbolId) -> bool {
        self.builder.unwind_coverage()
    }
}
