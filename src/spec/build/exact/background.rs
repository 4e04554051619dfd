//! Places the parts of an exact spec's file over its `background`.

use std::ops::Range;

use crate::format::fields::{Class, Field, Record};
use crate::spec::fault::Fault;

/// The bytes of the file's header that belong to no field, and so are part of the background.
pub(crate) const IDENT_PADDING: Range<usize> = 9..16;

/// Writes the file's header, the section headers and each item's contents where the headers say
/// that they are.
pub(super) fn overlay<'c>(
    class: Class,
    mut file: Vec<u8>,
    header: &[u8],
    section_headers: &[u8],
    contents: impl Iterator<Item = &'c [u8]>,
) -> Result<Vec<u8>, Fault> {
    let length = file.len();
    let mut put = |what: &str, offset: u64, bytes: &[u8]| {
        let rest = usize::try_from(offset).ok().and_then(|offset| file.get_mut(offset..));
        let room = rest.and_then(|rest| rest.get_mut(..bytes.len())).ok_or_else(|| {
            let size = bytes.len();
            format!("a background of {length} bytes has no room for {what}: {size} at {offset}")
        });
        room.map(|room| room.copy_from_slice(bytes))
    };
    let records = section_headers.chunks(class.size_of(Record::SectionHeader)).skip(1);
    for (position, (bytes, record)) in contents.zip(records).enumerate() {
        if !bytes.is_empty() {
            put("its contents", class.get(Field::Offset, record), bytes)
                .map_err(|message| Fault::new(message).in_list("item", position))?;
        }
    }
    let table = class.get(Field::SectionsOffset, header);
    let parts = [
        ("the section headers", table, if table == 0 { &[] } else { section_headers }),
        ("the header", 0, &header[..IDENT_PADDING.start]),
        ("the header", IDENT_PADDING.end as u64, &header[IDENT_PADDING.end..]),
    ];
    for (what, offset, bytes) in parts {
        put(what, offset, bytes).map_err(|message| Fault::at("background", message))?;
    }
    Ok(file)
}
