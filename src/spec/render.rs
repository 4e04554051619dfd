//! Writes a spec in a layout that people can read: one key per line, one probe or relocation per
//! line, and in TOML, hex in rows. General-purpose writers would put either everything on one line
//! or every value on its own.
//!
//! TOML and JSON spell strings and numbers alike, so serde_json writes both, and [`Layout`] gives it
//! the punctuation of each.

use std::io::{self, BufWriter, Write};

use serde::Serialize;
use serde_json::ser::Formatter;

use super::Format;
use super::fault::Fault;
use super::items::Items;
use super::model::Document;
use crate::util::escape::{Escaped, is_control};

/// Writes the top-level keys of `head`, and then `items`. `head.item` must be unset.
pub(crate) fn write(
    head: &Document,
    items: &dyn Items,
    format: Format,
    sink: &mut dyn Write,
) -> io::Result<()> {
    let (is_toml, out) = (format == Format::Toml, &mut BufWriter::with_capacity(1 << 16, sink));
    if is_toml {
        // Only JSON needs a key for comments. Lifted items have none.
        for line in head.comment.iter().flat_map(|comment| comment.split('\n')) {
            writeln!(out, "# {}", Escaped(line))?;
        }
        lines(out, format, ["", "", ""], &Document { comment: None, ..head.clone() })?;
    } else {
        lines(out, format, ["{\n", "  ", ",\n  \"item\": ["], head)?;
    }
    let mut written = Ok(());
    let visited = items.each(&mut |position, item| {
        let frame = match position {
            _ if is_toml => ["\n\n[[item]]\n", "", ""],
            0 => ["\n    {\n", "      ", "\n    }"],
            _ => [",\n    {\n", "      ", "\n    }"],
        };
        written = lines(out, format, frame, item);
        written.as_ref().map(drop).map_err(Fault::new)
    });
    written?;
    visited.map_err(io::Error::other)?;
    out.write_all(if is_toml { b"\n" } else { b"\n  ]\n}\n" })?;
    out.flush()
}

/// Writes the keys of a table, a line each, between `before` and `after`.
fn lines(
    out: &mut impl Write,
    format: Format,
    [before, indent, after]: [&'static str; 3],
    table: &impl Serialize,
) -> io::Result<()> {
    let is_toml = format == Format::Toml;
    let layout = Layout { is_toml, indent, depth: 0, is_bare: false, is_empty: false };
    out.write_all(before.as_bytes())?;
    table.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, layout))?;
    out.write_all(after.as_bytes())
}

struct Layout {
    is_toml: bool,
    /// What starts each line of the outermost table.
    indent: &'static str,
    /// How many tables and lists are open. At 1, each key of the table gets a line. At 2, each
    /// element of a list gets a line. Anything deeper stays on one line. An inner table counts
    /// twice, so that it does too.
    depth: usize,
    /// Whether the string that is being written is a TOML key, which has no quotes.
    is_bare: bool,
    /// Whether the latest list has had no element yet.
    is_empty: bool,
}

/// Writes the parts one after another.
fn put<W: Write + ?Sized>(out: &mut W, parts: &[&str]) -> io::Result<()> {
    parts.iter().try_for_each(|part| out.write_all(part.as_bytes()))
}

impl Formatter for Layout {
    fn begin_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.depth += if self.depth == 0 { 1 } else { 2 };
        if self.depth == 1 { Ok(()) } else { out.write_all(b"{ ") }
    }

    fn end_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.depth = self.depth.saturating_sub(2);
        if self.depth == 0 { Ok(()) } else { out.write_all(b" }") }
    }

    fn begin_object_key<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.is_bare = self.is_toml;
        match (self.depth, first) {
            (1, true) => put(out, &[self.indent]),
            (1, false) => put(out, &[if self.is_toml { "\n" } else { ",\n" }, self.indent]),
            (_, true) => Ok(()),
            (_, false) => out.write_all(b", "),
        }
    }

    fn begin_object_value<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.is_bare = false;
        if self.is_toml { out.write_all(b" = ") } else { out.write_all(b": ") }
    }

    fn begin_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        (self.depth, self.is_empty) = (self.depth + 1, true);
        out.write_all(b"[")
    }

    fn begin_array_value<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        match (self.depth, first) {
            (2, _) => put(out, &[if first { "\n" } else { ",\n" }, self.indent, "  "]),
            (_, true) => Ok(()),
            (_, false) => out.write_all(b", "),
        }
    }

    fn end_array_value<W: Write + ?Sized>(&mut self, _: &mut W) -> io::Result<()> {
        self.is_empty = false;
        Ok(())
    }

    fn end_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.depth -= 1;
        if self.depth == 1 && !self.is_empty {
            put(out, &[if self.is_toml { ",\n" } else { "\n" }, self.indent])?;
        }
        out.write_all(b"]")
    }

    fn begin_string<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        if self.is_bare { Ok(()) } else { out.write_all(b"\"") }
    }

    fn end_string<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.begin_string(out)
    }

    /// JSON itself escapes only the control characters below the space.
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.is_ascii() && !text.contains('\x7f') {
            return out.write_all(text.as_bytes());
        }
        text.chars().try_for_each(|c| match is_control(c) {
            true => write!(out, "\\u{:04x}", u32::from(c)),
            false => write!(out, "{c}"),
        })
    }

    fn write_byte_array<W: Write + ?Sized>(&mut self, out: &mut W, bytes: &[u8]) -> io::Result<()> {
        const ROW: usize = 32;
        const WORD: usize = 4;
        let has_rows = self.is_toml && bytes.len() > ROW;
        let (quotes, row_end) = if has_rows { ("\"\"\"", "\n") } else { ("\"", "") };
        put(out, &[quotes, row_end])?;
        for row in bytes.chunks(ROW) {
            let digits = const_hex::encode(row);
            let word_length = 2 * if self.is_toml { WORD } else { ROW };
            for (position, word) in digits.as_bytes().chunks(word_length).enumerate() {
                out.write_all(if position == 0 { b"" } else { b" " })?;
                out.write_all(word)?;
            }
            put(out, &[row_end])?;
        }
        put(out, &[quotes])
    }
}
