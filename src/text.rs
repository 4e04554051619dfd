//! Reads users' text from files, and shows it in messages.

use std::fmt;

/// Text with its control characters escaped, so that it cannot break a line or drive a terminal.
pub(crate) struct Escaped<T>(pub T);

impl<T: AsRef<[u8]>> fmt::Display for Escaped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.as_ref().utf8_chunks() {
            let mut rest = chunk.valid();
            while let Some((at, c)) = rest.char_indices().find(|(_, c)| c.is_control()) {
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
pub(crate) struct Quoted<T>(pub T);

impl<T: AsRef<[u8]>> fmt::Display for Quoted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", Escaped(&self.0))
    }
}

#[cfg(feature = "spec")]
pub(crate) const NOT_TEXT: &str = "this is not UTF-8 text; save the file as UTF-8";

/// The text of a file in UTF-8, or in UTF-16 after a byte-order mark. The error is the text before
/// the first bad byte.
#[cfg(feature = "spec")]
pub(crate) fn decode(bytes: &[u8]) -> Result<std::borrow::Cow<'_, str>, String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, _, true) => Err(text.split(char::REPLACEMENT_CHARACTER).take(1).collect()),
    }
}
