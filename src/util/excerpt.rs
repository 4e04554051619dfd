//! Quotes the start of users' text that may be long.

use std::fmt;

use super::escape::Quoted;

/// Like [`Quoted`], but long text is cut short and followed by `...`.
pub(crate) struct Excerpt<T>(pub T);

impl<T: AsRef<[u8]>> fmt::Display for Excerpt<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LONGEST: usize = 60;
        let text = self.0.as_ref();
        let is_inside_character = |at: usize| text.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);
        let end = (0..=text.len().min(LONGEST)).rfind(|&at| !is_inside_character(at)).unwrap_or(0);
        write!(f, "{}{}", Quoted(&text[..end]), if end < text.len() { "..." } else { "" })
    }
}
