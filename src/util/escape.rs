//! Makes text from users safe to show in messages.

use std::fmt;
use std::path::Path;

/// Whether `c` acts on a terminal or an editor, and is not seen itself: a control character, a line
/// separator, a byte-order mark, or one that changes the direction of the text.
pub(crate) fn is_control(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text with its control characters escaped, so that it cannot break a line or drive a terminal.
pub struct Escaped<T>(pub T);

impl<T: AsRef<[u8]>> fmt::Display for Escaped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.as_ref().utf8_chunks() {
            let mut rest = chunk.valid();
            while let Some((at, c)) = rest.char_indices().find(|&(_, c)| is_control(c)) {
                write!(f, "{}{}", &rest[..at], c.escape_debug())?;
                rest = &rest[at + c.len_utf8()..];
            }
            f.write_str(rest)?;
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

/// [`Escaped`] text between backticks.
pub struct Quoted<T>(pub T);

impl<T: AsRef<[u8]>> fmt::Display for Quoted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", Escaped(&self.0))
    }
}

/// Escapes a path for use in a message.
pub fn shown(path: &Path) -> Escaped<&[u8]> {
    Escaped(path.as_os_str().as_encoded_bytes())
}
