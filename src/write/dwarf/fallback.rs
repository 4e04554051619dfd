//! Unwind entries that are written only for code that has no other by then.
//!
//! The Cranelift module makes an entry for each function. Its front end may then add its own, and
//! no linker accepts two for one function. So the module's entries wait here until the object is
//! written.

use gimli::write::{CommonInformationEntry, FrameDescriptionEntry, FrameTable};

use super::corrections::name_b_key;
use crate::write::{Error, Object, SymbolId};

#[derive(Clone, Debug, Default)]
pub(crate) struct FallbackFrames {
    pub common: Vec<CommonInformationEntry>,
    /// Each function, the position of its common entry, and its own entry.
    pub entries: Vec<(SymbolId, usize, FrameDescriptionEntry)>,
    /// Whether the code signs return addresses with AArch64's B key.
    pub uses_b_key: bool,
}

impl Object {
    /// Moves the entries that are still needed into `.eh_frame`.
    pub(crate) fn add_fallback_frames(&mut self) -> Result<(), Error> {
        let FallbackFrames { mut common, mut entries, uses_b_key } =
            std::mem::take(&mut self.fallback_frames);
        if entries.is_empty() {
            return Ok(());
        }
        {
            let is_covered = self.unwind_coverage();
            entries.retain(|entry| !is_covered(entry.0));
        }
        common.iter_mut().for_each(|entry| entry.signal_trampoline = uses_b_key);
        let mut table = FrameTable::default();
        let common = Vec::from_iter(common.into_iter().map(|entry| table.add_cie(entry)));
        entries.into_iter().for_each(|(_, position, entry)| table.add_fde(common[position], entry));
        let mut section = self.serialize_frames(&table)?;
        if uses_b_key {
            name_b_key(&mut section.bytes);
        }
        self.add_serialized(&[section])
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
