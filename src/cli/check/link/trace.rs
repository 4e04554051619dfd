//! Reads the list of files that a linker prints for `--trace`.
//!
//! | Linker | An object | A member | A member of a thin archive |
//! |---|---|---|---|
//! | lld | `a.o` | `lib.a(b.o)` | `dir/lib.a(b.o)` |
//! | GNU ld | `a.o` | `(lib.a)b.o` | `dir/b.o` |
//! | gold | `a.o` | `lib.a(b.o)` | `dir/lib.a(dir/b.o)` |
//! | mold | `trace: a.o` | `trace: lib.a(b.o)` | `trace: dir/lib.a(dir/b.o)` |
//!
//! Nothing is quoted, and names can have parentheses. So a line is split where its path is a file.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;

/// One line of the trace.
pub struct Named {
    pub path: PathBuf,
    pub member: Option<Vec<u8>>,
}

impl Named {
    /// As lld and mold print it.
    pub fn spelled(&self) -> Vec<u8> {
        let path = self.path.as_os_str().as_encoded_bytes();
        self.member.as_ref().map_or(path.to_vec(), |member| [path, b"(", member, b")"].concat())
    }
}

/// Returns the files, and the lines that are about something else.
pub fn read(stdout: &[u8], scratch: &Path) -> (Vec<Named>, Vec<u8>) {
    let (mut named, mut others) = (Vec::new(), Vec::new());
    for whole in stdout.lines_with_terminator() {
        let line = whole.strip_suffix(b"\n").unwrap_or(whole);
        let line = line.strip_prefix(b"trace: ").unwrap_or(line);
        let path = line.to_path_lossy();
        match file_in(line) {
            Some(file) => named.push(file),
            // This is a temporary object that is gone again.
            None if path.starts_with(scratch) => {
                named.push(Named { path: path.into(), member: None })
            }
            None => others.extend(whole),
        }
    }
    (named, others)
}

fn file_in(line: &[u8]) -> Option<Named> {
    let in_front = line.strip_suffix(b")").into_iter().flat_map(|rest| splits(rest, "("));
    let enclosed = line.strip_prefix(b"(").into_iter().flat_map(|rest| splits(rest, ")"));
    let members = in_front.chain(enclosed).map(|(path, member)| (path, Some(member)));
    let (path, member) =
        [(line, None)].into_iter().chain(members).find(|it| it.0.to_path_lossy().is_file())?;
    Some(Named { path: path.to_path_lossy().into(), member: member.map(Vec::from) })
}

fn splits<'a>(text: &'a [u8], mark: &'a str) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
    text.find_iter(mark).map(|at| (&text[..at], &text[at + 1..]))
}
