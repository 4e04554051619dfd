//! Finds the files in a folder that a command can use.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context;
use walkdir::WalkDir;

use super::escape::shown;

/// The regular files at any depth, sorted by path. Links to files are followed, but not those to
/// folders.
pub fn files_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter();
    let paths: Result<Vec<_>, _> = entries.map(|entry| entry.map(|it| it.into_path())).collect();
    let paths = paths.with_context(|| format!("cannot read {}", shown(folder)))?;
    Ok(paths.into_iter().filter(|path| path.is_file()).collect())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// ELF, XCOFF or an archive.
    Binary,
    Bitcode,
    Other,
}

/// What a file is, judged by its first bytes.
pub fn kind_of(path: &Path) -> anyhow::Result<Kind> {
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(16).read_to_end(&mut start));
    read.with_context(|| format!("cannot read {}", shown(path)))?;
    let magics: [&[u8]; 6] =
        [b"\x7fELF", b"\x01\xdf", b"\x01\xf7", b"!<arch>\n", b"!<thin>\n", b"<bigaf>\n"];
    Ok(match start.starts_with(b"BC\xc0\xde") {
        true => Kind::Bitcode,
        false if magics.iter().any(|magic| start.starts_with(magic)) => Kind::Binary,
        false => Kind::Other,
    })
}
