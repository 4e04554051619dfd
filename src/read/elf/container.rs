//! Finds the ELF files in an archive, and recognises files of other formats.

use std::path::Path;

use object::archive;
use object::read::archive::ArchiveFile;

use super::{File, is_elf, malformed, member_place};
use crate::read::{ReadError, ReadErrorKind};
use crate::util::escape::shown;

pub(crate) fn is_archive(data: &[u8]) -> bool {
    data.starts_with(&archive::MAGIC) || data.starts_with(&archive::THIN_MAGIC)
}

/// Calls `visit` on `data` if it is an ELF file. If it is an archive, calls it on each ELF member,
/// with the member's name. Other members are skipped, as llvm-readelf skips them. A thin archive's
/// members are files of their own, which are looked for relative to the directory of `path`.
pub(crate) fn for_each_file(
    path: &Path,
    data: &[u8],
    mut visit: impl FnMut(Option<&[u8]>, &File) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    if !is_archive(data) {
        return visit(None, &File::parse(data)?);
    }
    for member in ArchiveFile::parse(data).map_err(malformed)?.members() {
        let member = member.map_err(malformed)?;
        let mut read = || {
            let external;
            let bytes = if member.is_thin() {
                external = read_thin_member(path, member.name())?;
                &external
            } else {
                member.data(data).map_err(malformed)?
            };
            if is_elf(bytes) { visit(Some(member.name()), &File::parse(bytes)?) } else { Ok(()) }
        };
        read().map_err(|error| error.at(member_place(member.name())))?;
    }
    Ok(())
}

fn read_thin_member(archive: &Path, name: &[u8]) -> Result<Vec<u8>, ReadError> {
    let path = archive.with_file_name(String::from_utf8_lossy(name).as_ref());
    let cannot_read = |cause: &dyn std::fmt::Display| {
        ReadError::new(ReadErrorKind::Io, format_args!("cannot read {}: {cause}", shown(&path)))
    };
    // An archive could name a device or a pipe, and reading that might never end.
    if path.exists() && !path.is_file() {
        return Err(cannot_read(&"not a regular file"));
    }
    std::fs::read(&path).map_err(|error| cannot_read(&error))
}

/// Guesses what a file that is not ELF is. The result is worded to follow "not an ELF file", and is
/// empty if the format is unknown.
pub(crate) fn what_else(data: &[u8]) -> &'static str {
    match data {
        [] => ": it is empty",
        _ if is_archive(data) => " but an archive",
        [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..]
        | [0xfe, 0xed, 0xfa, 0xce | 0xcf, ..]
        | [0xca, 0xfe, 0xba, 0xbe | 0xbf, ..] => " but a Mach-O file",
        [b'M', b'Z', ..] => " but a PE/COFF file",
        [0x64, 0x86 | 0xaa, ..] | [0x4c | 0xc4, 0x01, ..] | [0, 0, 0xff, 0xff, ..] => {
            " but a COFF file"
        }
        [b'B', b'C', 0xc0, 0xde, ..] => " but LLVM bitcode, as -flto writes",
        [0, b'a', b's', b'm', ..] => " but a WebAssembly module",
        _ => "",
    }
}
