//! The sorted form of a golden dump.
//!
//! readelf's form gives every section's index, so one new section rewrites every line after it. This
//! form has no index and no count, and sorts files, groups and sections by name. A change to a group
//! then touches only that group's lines:
//!
//! ```text
//! probelf-groups 1 attributes masked
//!
//! file lib.a(foo.o)
//!
//! comdat foo
//!   section .pseudo_probe type=PROGBITS flags=LG align=1 link=.text.foo
//!   section .text.foo type=PROGBITS flags=AXG align=16
//!
//! plain __profc_bar
//!   section __llvm_prf_cnts type=NOBITS flags=WAG align=8
//!
//! ungrouped
//!   section .pseudo_probe type=PROGBITS flags=L align=1 link=.text.bar
//!
//! end
//! ```
//!
//! Every line starts with a keyword and a name holds no space, so no name can be taken for syntax.
//! With no counts, it is `end` that shows that nothing was cut off.

mod parse;
mod write;

use bstr::{ByteSlice, ByteVec};
pub(super) use parse::{Parsed, find, parse};

const HEADER: &str = "probelf-groups";
const VERSION: &str = "1";
/// The name that a group's own section has unless its line gives another.
const GROUP_SECTION: &[u8] = b".group";
const EMPTY_NAME: &str = "\"\"";

/// What the header says that a golden holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Holds {
    pub attributes: bool,
    /// Whether the hashes in its names are masked.
    pub masks: bool,
}

/// A name as one word. Spaces, control characters, quotes and stray bytes become escapes.
fn word(name: &[u8]) -> String {
    let mut word = String::with_capacity(name.len());
    for c in name.escape_bytes() {
        if c == '"' || c == '\u{feff}' || c.is_whitespace() || c.is_control() {
            let bytes = c.encode_utf8(&mut [0; 4]).as_bytes().to_vec();
            word.extend(bytes.iter().map(|byte| format!("\\x{byte:02X}")));
        } else {
            word.push(c);
        }
    }
    if word.is_empty() { EMPTY_NAME.to_owned() } else { word }
}

fn name_in(word: &str) -> Vec<u8> {
    if word == EMPTY_NAME { Vec::new() } else { Vec::unescape_bytes(word) }
}
