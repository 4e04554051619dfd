//! Writes a spec in a layout that people can read: one key per line, one probe or relocation per
//! line, and in TOML, hex in rows. General-purpose writers would put either everything on one line
//! or every value on its own.
//!
//! TOML and JSON spell strings and numbers alike, so one [`Renderer`] writes both, with the
//! punctuation of each.

use std::io::{self, Write};

use super::Format;
use super::fault::Fault;
use super::items::Items;
use super::model::Document;
use super::model::table::Table;
use super::syntax::needs_escapes;
use crate::util::escape::{Escaped, is_control};

/// Something that a key of a spec can hold.
pub(crate) trait Render {
    fn render(&self, out: &mut Renderer);
}

pub(crate) struct Renderer<'a> {
    is_toml: bool,
    /// What starts each line of the outermost table that is open.
    indent: &'static str,
    /// How many tables and lists are open. At 1, each key of the table gets a line. At 2, each
    /// element of a list gets a line. Anything deeper stays on its element's line.
    depth: usize,
    /// Whether the innermost of them is still empty.
    is_first: bool,
    text: Vec<u8>,
    sink: &'a mut dyn Write,
    /// The first failure of `sink`, after which the text is thrown away.
    outcome: io::Result<()>,
}

/// Writes the top-level keys of `head`, and then `items`. `head.item` must be unset.
pub(crate) fn write(
    head: &Document,
    items: &dyn Items,
    format: Format,
    sink: &mut dyn Write,
) -> io::Result<()> {
    let (is_toml, text) = (format == Format::Toml, Vec::new());
    let mut renderer =
        Renderer { is_toml, indent: "", depth: 0, is_first: true, text, sink, outcome: Ok(()) };
    let rendered = renderer.document(head, items);
    renderer.outcome?;
    rendered.map_err(|fault| io::Error::other(fault.message()))?;
    sink.flush()
}

impl Renderer<'_> {
    const BUFFER: usize = 1 << 16;

    fn document(&mut self, head: &Document, items: &dyn Items) -> Result<(), Fault> {
        if self.is_toml {
            // Only JSON needs a key for comments. Lifted items have none.
            for line in head.comment.iter().flat_map(|comment| comment.split('\n')) {
                self.put(&format!("# {}\n", Escaped(line)));
            }
            self.lines("", &Document { comment: None, ..head.clone() });
        } else {
            self.put("{\n");
            self.lines("  ", head);
            self.put(",\n  \"item\": [");
        }
        items.each(&mut |place, item| {
            if self.is_toml {
                self.put("\n\n[[item]]\n");
                self.lines("", item);
            } else {
                self.put(if place.position == 0 { "\n    {\n" } else { ",\n    {\n" });
                self.lines("      ", item);
                self.put("\n    }");
            }
            self.outcome.as_ref().map(drop).map_err(Fault::new)
        })?;
        self.put(if self.is_toml { "\n" } else { "\n  ]\n}\n" });
        self.pass_on(0);
        Ok(())
    }

    #[inline]
    fn put(&mut self, text: &str) {
        self.text.extend_from_slice(text.as_bytes());
    }

    /// Hands the text to the sink if there are at least `least` bytes of it.
    #[inline]
    fn pass_on(&mut self, least: usize) {
        if self.text.len() >= least {
            if self.outcome.is_ok() {
                self.outcome = self.sink.write_all(&self.text);
            }
            self.text.clear();
        }
    }

    /// Writes the keys of a table, a line each, without braces or a final newline.
    fn lines<'a>(&mut self, indent: &'static str, table: &impl Table<'a>) {
        (self.indent, self.depth, self.is_first) = (indent, 1, true);
        table.render_keys(self);
        self.pass_on(Self::BUFFER);
    }

    /// Writes a table on one line. `keys` must call [`Self::entry`] for each key.
    #[inline]
    pub fn table(&mut self, keys: impl FnOnce(&mut Self)) {
        self.put("{ ");
        // A table is on one line even as the value of a key that has a line of its own.
        (self.depth, self.is_first) = (self.depth + 2, true);
        keys(self);
        (self.depth, self.is_first) = (self.depth - 2, false);
        self.put(" }");
    }

    #[inline(always)]
    pub fn entry(&mut self, key: &str, value: &impl Render) {
        self.start_entry();
        self.put(key);
        if self.is_toml {
            self.put(" = ")
        } else {
            self.put("\": ")
        }
        value.render(self);
    }

    fn start_entry(&mut self) {
        match (self.depth, std::mem::take(&mut self.is_first)) {
            (1, true) => self.put(self.indent),
            (1, false) if self.is_toml => self.put("\n"),
            (1, false) => self.new_line(","),
            (_, true) => {}
            (_, false) => self.put(", "),
        }
        if !self.is_toml {
            self.put("\"");
        }
    }

    fn new_line(&mut self, after: &str) {
        self.put(after);
        self.put("\n");
        self.put(self.indent);
    }

    pub fn list<T: Render>(&mut self, elements: &[T]) {
        self.put("[");
        self.depth += 1;
        for (position, element) in elements.iter().enumerate() {
            if self.depth == 2 {
                self.new_line(if position == 0 { "" } else { "," });
                self.put("  ");
                self.pass_on(Self::BUFFER);
            } else if position > 0 {
                self.put(", ");
            }
            element.render(self);
        }
        self.depth -= 1;
        if self.depth == 1 && !elements.is_empty() {
            self.new_line(if self.is_toml { "," } else { "" });
        }
        self.put("]");
    }

    pub fn string(&mut self, text: &str) {
        if needs_escapes(text) || !text.is_ascii() {
            // JSON itself escapes only the control characters below the space.
            for c in serde_json::Value::from(text).to_string().chars() {
                match is_control(c) {
                    true => self.put(&format!("\\u{:04x}", u32::from(c))),
                    false => self.put(c.encode_utf8(&mut [0; 4])),
                }
            }
            return;
        }
        self.text.push(b'"');
        self.put(text);
        self.text.push(b'"');
    }

    /// Writes an integer as a number, or as a hex string if its magnitude is 2^53 or more. Some
    /// JSON readers hold numbers as doubles, and would round it.
    pub fn integer(&mut self, value: i128) {
        match value.unsigned_abs() {
            0..0x20_0000_0000_0000 => self.put(itoa::Buffer::new().format(value as i64)),
            _ => self.hex_number(value as u64),
        }
    }

    pub fn hex_number(&mut self, value: u64) {
        let digits = const_hex::const_encode::<8, false>(&value.to_be_bytes());
        self.put("\"0x");
        self.put(&digits.as_str()[(value.leading_zeros() as usize / 4).min(15)..]);
        self.put("\"");
    }

    pub fn hex(&mut self, bytes: &[u8]) {
        const ROW: usize = 32;
        const WORD: usize = 4;
        let has_rows = self.is_toml && bytes.len() > ROW;
        self.put(if has_rows { "\"\"\"\n" } else { "\"" });
        for row in bytes.chunks(ROW) {
            let mut digits = [0; 2 * ROW];
            let digits = &mut digits[..2 * row.len()];
            const_hex::encode_to_slice(row, digits).expect("each byte has room for two digits");
            if self.is_toml {
                for word in digits.chunks(2 * WORD) {
                    self.text.extend_from_slice(word);
                    self.text.push(b' ');
                }
                self.text.pop();
                self.text.extend(has_rows.then_some(b'\n'));
            } else {
                self.text.extend_from_slice(digits);
            }
            self.pass_on(Self::BUFFER);
        }
        self.put(if has_rows { "\"\"\"" } else { "\"" });
    }

    /// Writes what serde spells as one word or boolean.
    pub fn word(&mut self, word: &impl serde::Serialize) {
        serde_json::to_writer(&mut self.text, word).expect("a vector takes any bytes");
    }
}
