//! Prints a dump byte for byte as `llvm-readelf -g` does.

use std::fmt;
use std::io::{self, BufWriter, Write};

use super::{Dump, DumpedGroup, FileGroups, Heading, Member, NO_GROUPS};

impl Dump {
    /// Writes what `llvm-readelf -g` prints when given this one file.
    ///
    /// # Errors
    ///
    /// If writing fails.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        Self::write_all(std::slice::from_ref(self), out)
    }

    /// Writes what `llvm-readelf -g` prints when given all these files.
    ///
    /// # Errors
    ///
    /// If writing fails.
    pub fn write_all(dumps: &[Self], out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        for file in dumps.iter().flat_map(|dump| &dump.files) {
            if file.is_titled || dumps.len() > 1 {
                title(&mut out, &file.title)?;
            }
            groups(&mut out, file)?;
        }
        out.flush()
    }
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text).map_err(|_| fmt::Error)?;
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

fn groups(out: &mut impl Write, file: &FileGroups) -> io::Result<()> {
    for DumpedGroup { comdat, index, name, symbol, members, .. } in &file.groups {
        let count = members.len();
        heading(out, &Heading { comdat: *comdat, index: *index, name, symbol, count })?;
        for Member { index, name } in &file.members[members.clone()] {
            member(out, *index, name)?;
        }
    }
    if file.groups.is_empty() { no_groups(out) } else { Ok(()) }
}

pub(super) fn title(out: &mut impl Write, title: &[u8]) -> io::Result<()> {
    out.write_all(&[b"\nFile: ", title, b"\n"].concat())
}

pub(super) fn no_groups(out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{NO_GROUPS}")
}

pub(super) fn heading(out: &mut impl Write, heading: &Heading) -> io::Result<()> {
    out.write_all(if heading.comdat { b"\nCOMDAT" } else { b"\n(unknown)" })?;
    out.write_all(b" group section [")?;
    right_aligned(out, heading.index)?;
    for part in [b"] `", heading.name, b"' [", heading.symbol] {
        out.write_all(part)?;
    }
    writeln!(out, "] contains {} sections:\n   [Index]    Name", heading.count)
}

pub(super) fn member(out: &mut impl Write, index: u32, name: &[u8]) -> io::Result<()> {
    out.write_all(b"   [")?;
    right_aligned(out, index)?;
    out.write_all(b"]   ")?;
    out.write_all(name)?;
    out.write_all(b"\n")
}

/// The same as `{index:5}`, which would take a third of the time of a listing.
fn right_aligned(out: &mut impl Write, index: u32) -> io::Result<()> {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(index);
    out.write_all(b"     ".get(digits.len()..).unwrap_or_default())?;
    out.write_all(digits.as_bytes())
}
