//! Has gimli write its sections, and collects their relocations. Nothing here depends on the file
//! format.

use gimli::write::{self, EhFrame, EndianVec, FrameTable, RelocateWriter, Relocation, Sections};
use gimli::{RunTimeEndian, SectionId};

use crate::format::ByteOrder;
use crate::format::frames::FrameLayout;

/// A section as gimli wrote it. Each relocated field holds zero.
#[derive(Clone, Debug)]
pub(crate) struct Serialized {
    pub id: SectionId,
    pub bytes: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

impl Serialized {
    /// The sections that have any contents.
    pub fn of_dwarf(info: &mut impl Source, order: ByteOrder) -> write::Result<Vec<Self>> {
        let mut sections = Sections::new(Recorder::new(order));
        info.write_to(&mut sections)?;
        let mut all = Vec::new();
        sections.for_each_mut(|id, recorder| {
            all.push(recorder.take(id));
            write::Result::Ok(())
        })?;
        all.retain(|section| !section.bytes.is_empty());
        Ok(all)
    }

    pub fn of_frames(table: &FrameTable, order: ByteOrder) -> write::Result<Self> {
        let mut section = EhFrame(Recorder::new(order));
        table.write_eh_frame(&mut section)?;
        Ok(section.0.take(SectionId::EhFrame))
    }

    /// Any section but `.eh_frame` counts as one without entries.
    pub fn frame_layout(&self, order: ByteOrder) -> FrameLayout {
        FrameLayout::of(if self.id == SectionId::EhFrame { &self.bytes } else { &[] }, order)
    }
}

/// How a relocated field is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Base {
    Absolute,
    /// From the field's own address.
    PcRelative,
}

impl Base {
    pub fn of(relocation: &Relocation) -> Result<Self, String> {
        match relocation.eh_pe.map(gimli::DwEhPe::application) {
            None | Some(gimli::DW_EH_PE_absptr) => Ok(Self::Absolute),
            Some(gimli::DW_EH_PE_pcrel) => Ok(Self::PcRelative),
            Some(other) => Err(format!(
                "the pointer at offset {} has the encoding {other}, which no relocation computes",
                relocation.offset
            )),
        }
    }
}

/// Keeps [`DebugInfo`](super::DebugInfo) to gimli's two types.
pub trait Source {
    fn write_to(&mut self, sections: &mut Sections<Recorder>) -> write::Result<()>;
}

impl Source for write::Dwarf {
    fn write_to(&mut self, sections: &mut Sections<Recorder>) -> write::Result<()> {
        self.write(sections)
    }
}

impl Source for write::DwarfUnit {
    fn write_to(&mut self, sections: &mut Sections<Recorder>) -> write::Result<()> {
        self.write(sections)
    }
}

/// A writer for gimli that collects a section's bytes and its relocations.
#[derive(Clone)]
pub struct Recorder {
    bytes: EndianVec<RunTimeEndian>,
    relocations: Vec<Relocation>,
}

impl Recorder {
    fn new(order: ByteOrder) -> Self {
        let endian =
            if order == ByteOrder::Big { RunTimeEndian::Big } else { RunTimeEndian::Little };
        Self { bytes: EndianVec::new(endian), relocations: Vec::new() }
    }

    fn take(&mut self, id: SectionId) -> Serialized {
        Serialized {
            id,
            bytes: self.bytes.take(),
            relocations: std::mem::take(&mut self.relocations),
        }
    }
}

impl RelocateWriter for Recorder {
    type Writer = EndianVec<RunTimeEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.relocations.push(relocation);
    }
}
