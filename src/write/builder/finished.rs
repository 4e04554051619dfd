//! What a spec needs in order to write files that the builder itself never would.
//!
//! A spec's overrides change the bytes of a file that is already laid out, and an exact spec does
//! not use the builder at all. Either gives an [`Object`] that only hands those bytes on.

use super::{Object, SectionRef};
use crate::format::target::{ObjectFormat, Target};
use crate::write::elf::Layout;
use crate::write::error::{Cause, Error};
use crate::write::output::Output;
use crate::write::symbols::SymbolId;

impl Object {
    /// An object whose file is `bytes`.
    pub(crate) fn finished(target: Target, bytes: Vec<u8>) -> Self {
        Self { finished: Some(bytes), ..Self::new(target) }
    }

    /// The file, if the object is a finished one. It is an error if something has been added.
    pub(super) fn finished_bytes(&self) -> Result<Option<&[u8]>, Error> {
        let Some(bytes) = &self.finished else { return Ok(None) };
        let is_untouched = self.symbols.len() == Self::new(self.target).symbols.len()
            && self.lists.address_significant.is_none();
        is_untouched.then_some(Some(&bytes[..])).ok_or_else(|| Error::in_object(Cause::Finished))
    }

    /// Runs the checks that writing would.
    ///
    /// 64-bit ELF needs no layout for that, which would be made again when the file is written. The
    /// one field that can overflow there takes 4 GiB of names, and writing still refuses those.
    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.target.object_format() == ObjectFormat::Elf && self.target.is_64() {
            return Layout::check_references(&self.model()?);
        }
        self.layout().map(drop)
    }

    /// The size of the file that writing would give.
    pub(crate) fn file_size(&self) -> Result<u64, Error> {
        match self.finished_bytes()? {
            Some(bytes) => Ok(bytes.len() as u64),
            None => Ok(match self.layout()? {
                Output::Elf(layout) => layout.file_size(),
                Output::Xcoff(bytes) => bytes.len() as u64,
            }),
        }
    }

    pub(crate) fn unit_name_length(&self) -> usize {
        self.options.unit_name.as_ref().map_or(0, String::len)
    }

    /// How many relocations a section has so far.
    pub(crate) fn relocation_count(&self, section: SectionRef) -> usize {
        let index = self.symbols.resolve(section.0).ok().and_then(|it| self.symbols[it].section);
        index.map_or(0, |index| self.sections.get(index).relocations as usize)
    }

    /// The number of functions whose descriptors the probes so far need from other items.
    pub(crate) fn wanted_descriptor_count(&self) -> usize {
        self.sections.descriptors.wanted_count()
    }

    /// Whether `symbol` has a place that an alias can share.
    pub(crate) fn is_defined(&self, symbol: SymbolId) -> bool {
        self.symbols.resolve(symbol).is_ok_and(|index| self.check_undefined(index).is_err())
    }
}
