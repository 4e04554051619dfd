//! What a linked file says about itself as a running program: where its code is loaded, and which
//! build it is.

use std::ops::Range;
use std::path::Path;

use object::{Object, ObjectKind, ObjectSegment, ReadCache};

use super::malformed;
use crate::read::ReadError;

pub(crate) struct Image<'a> {
    pub build_id: Option<&'a [u8]>,
    /// The name of its separate debug file, from `.gnu_debuglink`.
    pub debug_link: Option<&'a [u8]>,
    /// Whether it can be loaded at any address, as a PIE or a shared library can.
    pub is_position_independent: bool,
    /// The executable segments.
    pub code: Vec<Segment>,
}

pub(crate) struct Segment {
    pub addresses: Range<u64>,
    /// Where it is in the file. `None` in a debug file, which keeps the segment but not its bytes.
    pub offset: Option<u64>,
}

impl<'a> Image<'a> {
    pub fn parse(data: &'a [u8]) -> Result<Self, ReadError> {
        let file = object::File::parse(data).map_err(malformed)?;
        let code = file.segments().filter(|it| it.permissions().executable()).map(|segment| {
            let (address, (offset, stored)) = (segment.address(), segment.file_range());
            let addresses = address..address.saturating_add(segment.size());
            Segment { addresses, offset: (stored == segment.size()).then_some(offset) }
        });
        Ok(Self {
            build_id: file.build_id().map_err(malformed)?,
            debug_link: file.gnu_debuglink().map_err(malformed)?.map(|(name, _crc)| name),
            is_position_independent: file.kind() == ObjectKind::Dynamic,
            code: code.collect(),
        })
    }

    pub fn has_code_at(&self, address: u64) -> bool {
        self.code.iter().any(|segment| segment.addresses.contains(&address))
    }

    /// The address of the code at this offset in the file.
    pub fn address_of_offset(&self, offset: u64) -> Option<u64> {
        self.code.iter().find_map(|segment| {
            let distance = offset.checked_sub(segment.offset?)?;
            let address = segment.addresses.start.checked_add(distance)?;
            segment.addresses.contains(&address).then_some(address)
        })
    }
}

/// The build ID of the ELF file at `path`, if there is such a file. Little of it is read.
pub(crate) fn build_id_on_disk(path: &Path) -> Option<Vec<u8>> {
    // Opening a device or a pipe could block.
    let file = ReadCache::new(path.is_file().then(|| std::fs::File::open(path))?.ok()?);
    Some(object::File::parse(&file).ok()?.build_id().ok()??.to_vec())
}
