//! Turns the bytes of a file into text.

#[cfg(feature = "spec")]
pub(crate) const NOT_TEXT: &str = "this is not UTF-8 text; save the file as UTF-8";

/// Decodes a file that is in UTF-8, or in UTF-16 with a byte-order mark.
///
/// On failure it returns the text before the first bad byte, from which the caller can work out the
/// line and column.
#[cfg(feature = "utf-16")]
pub(crate) fn decode(bytes: &[u8]) -> Result<std::borrow::Cow<'_, str>, String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, _, true) => Err(text.split(char::REPLACEMENT_CHARACTER).take(1).collect()),
    }
}

/// Without the feature, only UTF-8 is read.
#[cfg(not(feature = "utf-16"))]
pub(crate) fn decode(bytes: &[u8]) -> Result<std::borrow::Cow<'_, str>, String> {
    match str::from_utf8(bytes) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').into()),
        Err(error) => Err(String::from_utf8_lossy(&bytes[..error.valid_up_to()]).into_owned()),
    }
}
