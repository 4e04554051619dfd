//! Chooses the writer of the target's file format.

use std::io;

use super::error::Error;
use super::model::Model;
use super::{elf, xcoff};
use crate::format::target::ObjectFormat;

/// An object that has passed every check, so that only I/O can still fail.
#[expect(clippy::large_enum_variant, reason = "there is only ever one, on the stack")]
pub(crate) enum Output<'a> {
    Elf(elf::Layout<'a>),
    /// The whole file, since the `object` crate's writer has no separate step for the layout.
    Xcoff(Vec<u8>),
}

impl<'a> Output<'a> {
    pub fn new(model: Model<'a>) -> Result<Self, Error> {
        match model.target.object_format() {
            ObjectFormat::Elf => elf::Layout::new(model).map(Self::Elf),
            ObjectFormat::Xcoff => xcoff::to_bytes(&model).map(Self::Xcoff),
        }
    }

    pub fn stream(&self, mut writer: impl io::Write) -> io::Result<()> {
        match self {
            Self::Elf(layout) => layout.stream(writer),
            Self::Xcoff(bytes) => writer.write_all(bytes).and_then(|()| writer.flush()),
        }
    }

    /// `contents`, if any, must come from `SectionManager::take_ordered_contents`.
    pub fn into_bytes(self, contents: Option<Vec<u8>>) -> io::Result<Vec<u8>> {
        match (self, contents) {
            (Self::Elf(layout), Some(contents)) => layout.to_bytes_reusing(contents),
            (Self::Elf(layout), None) => layout.to_bytes(),
            (Self::Xcoff(bytes), _) => Ok(bytes),
        }
    }
}
