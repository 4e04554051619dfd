//! Turns the bytes of a file into text.

use std::borrow::Cow;

#[cfg(feature = "spec")]
pub(crate) const NOT_TEXT: &str = "this is not UTF-8 text; save the file as UTF-8";

/// Decodes a file that is in UTF-8, or in UTF-16 with a byte-order mark.
///
/// On failure it returns the text before the first bad byte, from which the caller can work out the
/// line and column.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf_16(rest, u16::from_le_bytes).map(Cow::Owned),
        [0xfe, 0xff, rest @ ..] => utf_16(rest, u16::from_be_bytes).map(Cow::Owned),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest)
            .map(Cow::Borrowed)
            .map_err(|error| String::from_utf8_lossy(&rest[..error.valid_up_to()]).into_owned()),
    }
}

fn utf_16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::new();
    for c in char::decode_utf16(pairs.iter().copied().map(unit)) {
        let Ok(c) = c else { return Err(text) };
        text.push(c);
    }
    if odd_byte.is_empty() { Ok(text) } else { Err(text) }
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn a_byte_order_mark_chooses_the_encoding_and_is_dropped() {
        let files: [&[u8]; 4] =
            [b"a\xc3\xa9", b"\xef\xbb\xbfa\xc3\xa9", b"\xff\xfea\0\xe9\0", b"\xfe\xff\0a\0\xe9"];
        assert_eq!(files.map(|file| decode(file).unwrap()), ["aé"; 4]);
    }

    #[test]
    fn a_failure_gives_the_text_before_it() {
        let files: [&[u8]; 3] = [b"a\xffb", b"\xff\xfea\0\0\xd8b\0", b"\xff\xfea\0b"];
        assert_eq!(files.map(|file| decode(file).unwrap_err()), ["a"; 3]);
    }
}
