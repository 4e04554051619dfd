//! Writes a spec in a layout that people can read: one key per line, one probe or relocation per
//! line, and in TOML, hex in rows. General-purpose writers would put either everything on one line
//! or every value on its own.
//!
//! TOML and JSON spell strings and numbers alike, so both are written with `serde_json`, through a
//! formatter that supplies the punctuation of each.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use super::Format;
use super::model::{Document, Item, List};
use crate::util::escape::Escaped;

/// Writes the top-level keys of `head`, and then `items`. `head.item` must be unset.
pub(crate) fn write(
    head: &Document,
    items: &List<Item>,
    format: Format,
    out: &mut impl Write,
) -> io::Result<()> {
    let List::Held(items) = items else { unreachable!("only lifted specs are written") };
    match format {
        Format::Toml => {
            // Only JSON needs a key for comments. Lifted items have none.
            for line in head.comment.iter().flat_map(|comment| comment.split('\n')) {
                writeln!(out, "# {}", Escaped(line))?;
            }
            keys(&Document { comment: None, ..head.clone() }, format, "", out)?;
            for item in items {
                out.write_all(b"\n\n[[item]]\n")?;
                keys(item, format, "", out)?;
            }
            out.write_all(b"\n")
        }
        Format::Json => {
            out.write_all(b"{\n")?;
            keys(head, format, "  ", out)?;
            out.write_all(b",\n  \"item\": [")?;
            for (position, item) in items.iter().enumerate() {
                out.write_all(if position == 0 { b"\n    {\n" } else { b",\n    {\n" })?;
                keys(item, format, "      ", out)?;
                out.write_all(b"\n    }")?;
            }
            out.write_all(b"\n  ]\n}\n")
        }
    }
}

/// Writes the keys of a table, without braces or a final newline.
fn keys(
    table: &impl Serialize,
    format: Format,
    indent: &str,
    out: &mut impl Write,
) -> io::Result<()> {
    let style = Style {
        toml: format == Format::Toml,
        indent,
        depth: 0,
        in_key: false,
        list_is_empty: true,
    };
    Ok(table.serialize(&mut Serializer::with_formatter(out, style))?)
}

/// The formatter for one table, which is the top-level keys or an item.
struct Style<'a> {
    toml: bool,
    indent: &'a str,
    /// How many tables and lists are open. At 1, each key of the table gets a line. At 2, each
    /// element of a list gets a line. Anything deeper stays on its element's line.
    depth: usize,
    /// Whether a key is being written. TOML's keys go without quotes.
    in_key: bool,
    /// Whether the current list has no elements so far, and so can close on the same line.
    list_is_empty: bool,
}

impl Style<'_> {
    fn quote<W: ?Sized + Write>(&self, out: &mut W) -> io::Result<()> {
        out.write_all(if self.toml && self.in_key { b"" } else { b"\"" })
    }
}

impl Formatter for Style<'_> {
    fn begin_object<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.depth += 1;
        out.write_all(if self.depth == 1 { b"" } else { b"{ " })
    }

    fn end_object<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.depth -= 1;
        out.write_all(if self.depth == 0 { b"" } else { b" }" })
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.in_key = true;
        match (self.depth, first) {
            (1, true) => out.write_all(self.indent.as_bytes()),
            (1, false) => write!(out, "{}\n{}", if self.toml { "" } else { "," }, self.indent),
            (_, true) => Ok(()),
            (_, false) => out.write_all(b", "),
        }
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.in_key = false;
        out.write_all(if self.toml { b" = " } else { b": " })
    }

    fn begin_array<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.depth += 1;
        self.list_is_empty |= self.depth == 2;
        out.write_all(b"[")
    }

    fn begin_array_value<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.list_is_empty = false;
        match (self.depth, first) {
            (2, _) => write!(out, "{}\n{}  ", if first { "" } else { "," }, self.indent),
            (_, true) => Ok(()),
            (_, false) => out.write_all(b", "),
        }
    }

    fn end_array<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.depth -= 1;
        if self.depth == 1 && !self.list_is_empty {
            write!(out, "{}\n{}", if self.toml { "," } else { "" }, self.indent)?;
        }
        out.write_all(b"]")
    }

    fn begin_string<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.quote(out)
    }

    fn end_string<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.quote(out)
    }

    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        // DEL is the one character that JSON allows in a string and TOML does not.
        for (position, part) in fragment.split('\x7f').enumerate() {
            out.write_all(if position == 0 { b"" } else { b"\\u007f" })?;
            out.write_all(part.as_bytes())?;
        }
        Ok(())
    }

    fn write_byte_array<W: ?Sized + Write>(&mut self, out: &mut W, bytes: &[u8]) -> io::Result<()> {
        const ROW: usize = 32;
        const WORD: usize = 4;
        if !self.toml {
            return write!(out, "\"{}\"", const_hex::encode(bytes));
        }
        let has_rows = bytes.len() > ROW;
        out.write_all(if has_rows { b"\"\"\"\n" } else { b"\"" })?;
        for (position, word) in const_hex::encode(bytes).as_bytes().chunks(2 * WORD).enumerate() {
            let starts_row = (position * WORD).is_multiple_of(ROW);
            out.write_all(if position == 0 {
                b""
            } else if starts_row {
                b"\n"
            } else {
                b" "
            })?;
            out.write_all(word)?;
        }
        out.write_all(if has_rows { b"\n\"\"\"" } else { b"\"" })
    }
}
