//! Prints a dump byte for byte as `llvm-readelf -g` does.

use std::fmt;
use std::io::{self, BufWriter, Write};

use super::{Dump, FileGroups, Heading, NO_GROUPS};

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
        let mut printer = Printer::new(out);
        for dump in dumps {
            for file in &dump.files {
                if file.is_titled || dumps.len() > 1 {
                    printer.title(dump.text(file.title))?;
                }
                dump.print_groups(file, &mut printer)?;
            }
        }
        printer.finish()
    }

    fn print_groups(&self, file: &FileGroups, printer: &mut Printer<impl Write>) -> io::Result<()> {
        if file.groups.is_empty() {
            return printer.no_groups();
        }
        for group in &file.groups {
            printer.heading(&Heading {
                comdat: group.comdat,
                index: group.index,
                name: self.text(group.name),
                symbol: self.text(group.symbol),
                count: group.members.len(),
            })?;
            for member in &file.members[group.members.clone()] {
                printer.member(member.index, self.text(member.name))?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text).map_err(|_| fmt::Error)?;
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

/// Writes each kind of line. It avoids `write!`, which would take longer than all the rest.
pub(super) struct Printer<W: Write>(BufWriter<W>);

impl<W: Write> Printer<W> {
    pub fn new(out: W) -> Self {
        Self(BufWriter::with_capacity(1 << 16, out))
    }

    pub fn title(&mut self, title: &[u8]) -> io::Result<()> {
        [b"\nFile: ", title, b"\n"].iter().try_for_each(|part| self.put(part))
    }

    pub fn no_groups(&mut self) -> io::Result<()> {
        writeln!(self.0, "{NO_GROUPS}")
    }

    #[inline]
    pub fn heading(&mut self, heading: &Heading) -> io::Result<()> {
        match heading.comdat {
            true => self.put(b"\nCOMDAT group section [")?,
            false => self.put(b"\n(unknown) group section [")?,
        }
        self.put_index(heading.index)?;
        self.put(b"] `")?;
        self.put(heading.name)?;
        self.put(b"' [")?;
        self.put(heading.symbol)?;
        self.put(b"] contains ")?;
        self.put(itoa::Buffer::new().format(heading.count).as_bytes())?;
        self.put(b" sections:\n   [Index]    Name\n")
    }

    #[inline]
    pub fn member(&mut self, index: u32, name: &[u8]) -> io::Result<()> {
        self.put(b"   [")?;
        self.put_index(index)?;
        self.put(b"]   ")?;
        self.put(name)?;
        self.put(b"\n")
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }

    /// Writes an index, right-aligned.
    #[inline]
    fn put_index(&mut self, index: u32) -> io::Result<()> {
        const WIDTH: usize = 5;
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(index).as_bytes();
        (digits.len()..WIDTH).try_for_each(|_| self.put(b" "))?;
        self.put(digits)
    }

    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }
}
