//! Unwind entries that are written only for code that has no other by then.
//!
//! The Cranelift module makes an entry for each function. Its front end may then add its own, and
//! no linker accepts two for one function. So the module's entries wait here until the object is
//! written.

use gimli::write::{CommonInformationEntry, FrameDescriptionEntry, FrameTable};

use crate::write::{Error, Object, SymbolId};

#[derive(Clone, Debug, Default)]
pub(crate) struct FallbackFrames {
    pub common: Vec<CommonInformationEntry>,
    /// Each function, the position of its common entry, and its own entry.
    pub entries: Vec<(SymbolId, usize, FrameDescriptionEntry)>,
}

impl Object {
    /// Moves the entries that are still needed into `.eh_frame`.
    pub(crate) fn add_fallback_frames(&mut self) -> Result<(), Error> {
        let FallbackFrames { common, mut entries } = std::mem::take(&mut self.fallback_frames);
        if entries.is_empty() {
            return Ok(());
        }
        {
            let is_covered = self.unwind_coverage();
            entries.retain(|entry| !is_covered(entry.0));
        }
        let mut table = FrameTable::default();
        let common = Vec::from_iter(common.into_iter().map(|entry| table.add_cie(entry)));
        entries.into_iter().for_each(|(_, position, entry)| table.add_fde(common[position], entry));
        self.add_frame_table(&table)
    }

    /// If any entries are waiting, a copy of the object that has them.
    pub(crate) fn with_fallback_frames(&self) -> Result<Option<Self>, Error> {
        if self.fallback_frames.entries.is_empty() {
            return Ok(None);
        }
        let mut copy = self.duplicate();
        copy.add_fallback_frames()?;
        Ok(Some(copy))
    }
}
