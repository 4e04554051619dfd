//! Finds the files in a folder that a command can use.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context;
use walkdir::WalkDir;

use super::escape::shown;

/// All that is not a folder, at any depth, sorted by path. Links to folders are listed, but not
/// followed.
pub fn files_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter();
    let entries: Result<Vec<_>, _> = entries.collect();
    let entries = entries.with_context(|| format!("cannot read {}", shown(folder)))?;
    let files =
        entries.into_iter().filter(|entry| entry.depth() > 0 && !entry.file_type().is_dir());
    Ok(files.map(|entry| entry.into_path()).collect())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// ELF, XCOFF or an archive.
    Binary,
    /// What a user may count on being examined, but cannot be, with words for what it is.
    PassedOver(&'static str),
    Other,
}

/// Words for a file that [`is_bitcode`].
pub const BITCODE: &str = "LLVM bitcode, as -flto writes";

pub fn is_bitcode(bytes: &[u8]) -> bool {
    bytes.starts_with(b"BC\xc0\xde")
}

/// What a file is, judged by its first bytes.
pub fn kind_of(path: &Path) -> anyhow::Result<Kind> {
    let is_named_as_binary = path.extension().is_some_and(|it| it == "o" || it == "a");
    let other = |what| if is_named_as_binary { Kind::PassedOver(what) } else { Kind::Other };
    if path.is_dir() {
        return Ok(Kind::PassedOver("a link to a folder, which is not followed"));
    } else if !path.is_file() {
        return Ok(other("a broken link or a special file"));
    }
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(16).read_to_end(&mut start));
    read.with_context(|| format!("cannot read {}", shown(path)))?;
    let magics: [&[u8]; 6] =
        [b"\x7fELF", b"\x01\xdf", b"\x01\xf7", b"!<arch>\n", b"!<thin>\n", b"<bigaf>\n"];
    Ok(match is_bitcode(&start) {
        true => Kind::PassedOver(BITCODE),
        false if magics.iter().any(|magic| start.starts_with(magic)) => Kind::Binary,
        false if start.is_empty() => other("empty"),
        false => other("neither an ELF or XCOFF object nor an archive"),
    })
}
