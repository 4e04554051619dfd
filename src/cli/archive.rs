//! Writes objects as an archive with a symbol index.

use std::io::{self, BufWriter, Seek, SeekFrom, Write};

use ar_archive_writer::{
    ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, ObjectReader, write_archive_to_stream,
};
use object::{FileKind, Object, ObjectSymbol, SymbolKind};

/// Each object comes with its name. The format is GNU's, or AIX's if all are XCOFF.
pub fn write(objects: Vec<(String, Vec<u8>)>, out: &mut dyn Write) -> io::Result<()> {
    static READER: ObjectReader = ObjectReader { get_symbols, ..DEFAULT_OBJECT_READER };
    let is_aix = objects.iter().all(|(_, bytes)| {
        matches!(FileKind::parse(&bytes[..]), Ok(FileKind::Xcoff32 | FileKind::Xcoff64))
    });
    let member = |(name, bytes)| {
        NewArchiveMember::new(bytes, &READER, if is_aix { name } else { gnu_name(name) })
    };
    let members = Vec::from_iter(objects.into_iter().map(member));
    let kind = if is_aix { ArchiveKind::AixBig } else { ArchiveKind::Gnu };
    let mut out = Counted { out: BufWriter::new(out), position: 0 };
    write_archive_to_stream(&mut out, &members, kind, false, None)
}

/// Sends a name to the table of long names if it is not safe in a member's header. The crate pads
/// that field by characters and not by bytes, and LLVM cuts it at a space if it starts with `#`.
///
/// The crate uses the table for any name with a slash. Readers stop at the `/\n` that is added here,
/// which is what ends a name there.
fn gnu_name(name: String) -> String {
    if name.is_ascii() && !name.starts_with('#') { name } else { name + "/\n" }
}

/// Lists the symbols that the index gets. An object that is invalid on purpose gives what it can.
fn get_symbols(bytes: &[u8], add: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<bool> {
    let Ok(file) = object::File::parse(bytes) else { return Ok(false) };
    let defined = file.symbols().filter(|symbol| {
        let is_ordinary = !matches!(symbol.kind(), SymbolKind::File | SymbolKind::Section);
        is_ordinary && symbol.is_global() && !symbol.is_undefined()
    });
    // Any number of symbols can point to one long name, which the index would spell out for each.
    let mut room = 2 * bytes.len();
    let too_long = || io::Error::other("an object's index is past the limit of twice its size");
    for name in defined.map_while(|symbol| symbol.name_bytes().ok()) {
        room = room.checked_sub(name.len()).ok_or_else(too_long)?;
        add(name)?;
    }
    Ok(true)
}

/// Lets the crate write to a stream. It needs `Seek` only to ask for its position.
struct Counted<W> {
    out: W,
    position: u64,
}

impl<W: Write> Write for Counted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).inspect(|&count| self.position += count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

impl<W> Seek for Counted<W> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        (to == SeekFrom::Current(0))
            .then_some(self.position)
            .ok_or(io::ErrorKind::NotSeekable.into())
    }
}
