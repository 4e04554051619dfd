//! Finds the ELF files in an archive, and recognises files of other formats.

use std::path::Path;

use object::read::archive::ArchiveFile;
use object::{archive, xcoff};

use super::{Budget, is_elf, malformed, member_place};
use crate::read::{ReadError, ReadErrorKind};
use crate::util::escape::shown;

pub(crate) fn is_archive(data: &[u8]) -> bool {
    let magics = [archive::MAGIC, archive::THIN_MAGIC, archive::AIX_BIG_MAGIC];
    magics.iter().any(|magic| data.starts_with(magic))
}

pub(crate) fn is_xcoff(data: &[u8]) -> bool {
    [xcoff::MAGIC_32, xcoff::MAGIC_64].iter().any(|magic| data.starts_with(&magic.to_be_bytes()))
}

/// Whether this is LLVM bitcode, bare or in its wrapper.
pub(crate) fn is_bitcode(data: &[u8]) -> bool {
    matches!(data, [b'B', b'C', 0xc0, 0xde, ..] | [0xde, 0xc0, 0x17, 0x0b, ..])
}

/// Calls `visit` on `data`, which should be an ELF file. If it is an archive, calls it on each ELF
/// member, with the member's name. Other members are skipped, as llvm-readelf skips them. XCOFF is
/// passed on all the same, since its reader is to say that it needs ELF.
pub(crate) fn for_each_file(
    path: &Path,
    data: &[u8],
    mut visit: impl FnMut(Option<&[u8]>, &[u8]) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    for_each_member(path, data, |member, bytes| {
        let is_wanted = member.is_none() || is_elf(bytes) || is_xcoff(bytes);
        if is_wanted { visit(member, bytes) } else { Ok(()) }
    })
}

/// Calls `visit` on `data` or, if that is an archive, on each member with its name. A thin archive's
/// members are files of their own, which are looked for relative to the directory of `path`.
pub(crate) fn for_each_member(
    path: &Path,
    data: &[u8],
    mut visit: impl FnMut(Option<&[u8]>, &[u8]) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    if !is_archive(data) {
        return visit(None, data);
    }
    // AIX's archives have an index of their members, which could list the same bytes many times.
    let mut budget = Budget::for_size(data.len());
    for member in ArchiveFile::parse(data).map_err(malformed)?.members() {
        let member = member.map_err(malformed)?;
        let mut read = || {
            if member.is_thin() {
                return visit(Some(member.name()), &read_thin_member(path, member.name())?);
            }
            let bytes = member.data(data).map_err(malformed)?;
            budget.spend(bytes.len())?;
            visit(Some(member.name()), bytes)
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
        _ if is_bitcode(data) => " but LLVM bitcode, as -flto writes",
        _ if is_xcoff(data) => {
            " but an XCOFF file, which has no section groups or pseudo probes; this needs ELF, and \
             only `probelf check` reads XCOFF"
        }
        [0, b'a', b's', b'm', ..] => " but a WebAssembly module",
        _ => "",
    }
}
