//! Prints a dump byte for byte as `llvm-readelf -g` does.

use std::fmt;
use std::io::{self, BufWriter, Write};

use super::{Dump, FileGroups, NO_GROUPS};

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
        let mut out = BufWriter::with_capacity(1 << 16, out);
        for dump in dumps {
            for file in &dump.files {
                if file.is_titled || dumps.len() > 1 {
                    write_parts(&mut out, [b"\nFile: ", dump.text(file.title), b"\n"])?;
                }
                dump.write_groups(file, &mut out)?;
            }
        }
        out.flush()
    }

    fn write_groups(&self, file: &FileGroups, out: &mut impl Write) -> io::Result<()> {
        if file.groups.is_empty() {
            return writeln!(out, "{NO_GROUPS}");
        }
        for group in &file.groups {
            let kind: &[u8] = if group.comdat { b"\nCOMDAT" } else { b"\n(unknown)" };
            write_parts(out, [kind, b" group section ["])?;
            write_number(out, group.index as usize, INDEX_WIDTH)?;
            write_parts(
                out,
                [b"] `", self.text(group.name), b"' [", self.text(group.symbol), b"] contains "],
            )?;
            write_number(out, group.members.len(), 1)?;
            out.write_all(b" sections:\n   [Index]    Name\n")?;
            for member in &file.members[group.members.clone()] {
                out.write_all(b"   [")?;
                write_number(out, member.index as usize, INDEX_WIDTH)?;
                write_parts(out, [b"]   ", self.text(member.name), b"\n"])?;
            }
        }
        Ok(())
    }
}

const INDEX_WIDTH: usize = 5;

/// Writes a number, right-aligned. `write!` would take as long as all the rest of the printing.
#[inline]
fn write_number(out: &mut impl Write, number: usize, width: usize) -> io::Result<()> {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number).as_bytes();
    write_parts(out, [&[b' '; INDEX_WIDTH][..width.saturating_sub(digits.len())], digits])
}

#[inline]
fn write_parts<const N: usize>(out: &mut impl Write, parts: [&[u8]; N]) -> io::Result<()> {
    parts.iter().try_for_each(|part| out.write_all(part))
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text).map_err(|_| fmt::Error)?;
        f.write_str(&String::from_utf8_lossy(&text))
    }
}
