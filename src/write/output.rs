//! Chooses the writer of the target's file format.

use std::borrow::Cow;
use std::io;

use super::error::Error;
use super::model::Model;
use super::{elf, xcoff};
use crate::format::target::ObjectFormat;

/// An object that has passed every check, so that only I/O can still fail.
#[expect(clippy::large_enum_variant, reason = "there is only ever one, on the stack")]
pub(crate) enum Output<'a> {
    Elf(elf::Layout<'a>),
    /// The whole file. The `object` crate's XCOFF writer has no separate step for the layout.
    Bytes(Cow<'a, [u8]>),
}

impl<'a> Output<'a> {
    pub fn new(model: Model<'a>) -> Result<Self, Error> {
        match model.target.object_format() {
            ObjectFormat::Elf => elf::Layout::new(model).map(Self::Elf),
            ObjectFormat::Xcoff => xcoff::to_bytes(&model).map(|bytes| Self::Bytes(bytes.into())),
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Elf(layout) => layout.file_size(),
            Self::Bytes(bytes) => bytes.len() as u64,
        }
    }

    pub fn stream(&self, mut writer: impl io::Write) -> io::Result<()> {
        match self {
            Self::Elf(layout) => layout.stream(writer),
            Self::Bytes(bytes) => writer.write_all(bytes).and_then(|()| writer.flush()),
        }
    }

    /// `contents`, if any, must come from `SectionManager::take_ordered_contents`.
    pub fn into_bytes(self, contents: Option<Vec<u8>>) -> io::Result<Vec<u8>> {
        match (self, contents) {
            (Self::Elf(layout), Some(contents)) => layout.to_bytes_reusing(contents),
            (Self::Elf(layout), None) => layout.to_bytes(),
            (Self::Bytes(bytes), _) => Ok(bytes.into_owned()),
        }
    }
}
