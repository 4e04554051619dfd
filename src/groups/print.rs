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
            let kind = if group.comdat { "COMDAT" } else { "(unknown)" };
            write!(out, "\n{kind} group section [{:5}] `", group.index)?;
            write_parts(out, [self.text(group.name), b"' [", self.text(group.symbol)])?;
            writeln!(out, "] contains {} sections:\n   [Index]    Name", group.members.len())?;
            for member in &file.members[group.members.clone()] {
                write!(out, "   [{:5}]   ", member.index)?;
                write_parts(out, [self.text(member.name), b"\n"])?;
            }
        }
        Ok(())
    }
}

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
