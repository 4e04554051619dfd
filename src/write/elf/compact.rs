//! The relocation sections that are in the compact format, CREL.
//!
//! The size of such a section depends on the indices of its symbols, so all are encoded once the
//! symbols are numbered, and before the file's offsets are assigned.

use super::Layout;
use crate::format::crel;
use crate::format::target::RelocationFormat;
use crate::write::index::SectionIndex;

#[derive(Default)]
pub(super) struct CompactRelocations {
    /// The sections' contents, back to back.
    pub bytes: Vec<u8>,
    /// For each section that has them, in order, the size of its relocations.
    sizes: Vec<(SectionIndex, u64)>,
}

impl CompactRelocations {
    pub fn new(layout: &Layout) -> Self {
        let (model, mut this) = (&layout.model, Self::default());
        let is_used = model.target.relocation_format == RelocationFormat::Crel
            || model.sections.relocation_formats().any(|format| format == RelocationFormat::Crel);
        if !is_used {
            return this;
        }
        let (mut pieces, mut lists) = (layout.pieces().peekable(), Vec::new());
        for (index, section) in model.sections.iter() {
            lists.clear();
            while let Some(piece) = pieces.next_if(|piece| piece.section == index) {
                lists.push(piece.relocations);
            }
            if section.relocations > 0 && model.relocation_format(section) == RelocationFormat::Crel
            {
                let start = this.bytes.len();
                let relocations = lists.iter().copied().flatten().map(|it| layout.relocation(it));
                crel::encode(relocations, model.target.is_64(), &mut this.bytes);
                this.sizes.push((index, (this.bytes.len() - start) as u64));
            }
        }
        this
    }

    pub fn size_in(&self, section: SectionIndex) -> u64 {
        self.sizes[self.sizes.partition_point(|entry| entry.0 < section)].1
    }
}
