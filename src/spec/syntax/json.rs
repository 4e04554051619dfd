//! Reads JSON, one value at a time.
//!
//! A large spec is millions of short keys, plain strings and small integers, and those are scanned
//! here, more cheaply than a general pull parser can. `serde_json` decodes the rest: strings with
//! escapes, and numbers of other forms.

use std::borrow::Cow;

use super::{Mark, Opening, Value};
use crate::spec::Format;
use crate::spec::fault::Fault;

pub(crate) struct JsonReader<'a> {
    text: &'a str,
    /// The offset of the first byte that has not been read.
    next: usize,
    /// Whether the open table or list is still empty, so that no comma is due.
    is_first: bool,
    pub(super) mark: Mark,
    key_offset: usize,
}

impl<'a> JsonReader<'a> {
    pub fn new(text: &'a str, mark: Mark) -> Self {
        Self { text, next: mark.offset, is_first: false, mark, key_offset: 0 }
    }

    #[inline(always)]
    pub fn value(&mut self) -> Result<Value<'a>, Fault> {
        let first = self.peek();
        self.mark = Mark { offset: self.next, opening: Opening::Inline };
        match first {
            Some(b'"') => self.string().map(Value::Text),
            Some(b'[' | b'{') => {
                (self.next, self.is_first) = (self.next + 1, true);
                Ok(if first == Some(b'[') { Value::List } else { Value::Table })
            }
            _ => self
                .small_integer()
                .map_or_else(|| self.other_scalar(), |it| Ok(Value::Integer(it.into()))),
        }
    }

    #[inline(always)]
    pub fn key(&mut self) -> Result<Option<Cow<'a, str>>, Fault> {
        if !self.has_more(b'}')? {
            return Ok(None);
        } else if self.peek() != Some(b'"') {
            return Err(self.expected("a key in quotes"));
        }
        self.key_offset = self.next;
        let key = self.string()?;
        if self.peek() != Some(b':') {
            return Err(self.expected("`:`"));
        }
        self.next += 1;
        Ok(Some(key))
    }

    #[inline(always)]
    pub fn has_element(&mut self) -> Result<bool, Fault> {
        self.has_more(b']')
    }

    pub fn key_offset(&self) -> usize {
        self.key_offset
    }

    pub fn finish(&mut self) -> Result<(), Fault> {
        self.peek().map_or(Ok(()), |_| Err(fault(self.next, "trailing characters")))
    }

    pub fn has_read_last_value(&self) -> bool {
        let blank = [' ', '\t', '\r', '\n'];
        let rest = self.text[self.next..].trim_start_matches(blank).strip_prefix('}');
        rest.is_some_and(|rest| rest.trim_start_matches(blank).is_empty())
    }

    /// Moves past white space, and returns the byte after it.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.next)? {
                byte @ b'!'.. => return Some(byte),
                b' ' | b'\t' | b'\r' | b'\n' => self.next += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Reads the comma before the next key or element, or else the bracket `closer`.
    #[inline(always)]
    fn has_more(&mut self, closer: u8) -> Result<bool, Fault> {
        let (is_first, byte) = (std::mem::take(&mut self.is_first), self.peek());
        if byte == Some(closer) {
            self.next += 1;
            return Ok(false);
        } else if !is_first {
            if byte != Some(b',') {
                return Err(self.expected(if closer == b']' {
                    "`,` or `]`"
                } else {
                    "`,` or `}`"
                }));
            }
            self.next += 1;
        }
        Ok(true)
    }

    /// Reads the string whose opening quote is next.
    #[inline(always)]
    fn string(&mut self) -> Result<Cow<'a, str>, Fault> {
        let start = self.next + 1;
        let end = start + plain_length(&self.text.as_bytes()[start..]);
        if self.text.as_bytes().get(end) != Some(&b'"') {
            return self.by_serde::<String>().map(Cow::Owned);
        }
        self.next = end + 1;
        Ok(self.text[start..end].into())
    }

    /// Reads an integer of up to 18 digits, if that is next.
    #[inline(always)]
    fn small_integer(&mut self) -> Option<i64> {
        let bytes = self.text.as_bytes();
        let is_negative = bytes.get(self.next) == Some(&b'-');
        let start = self.next + usize::from(is_negative);
        let (mut end, mut value) = (start, 0_i64);
        while let Some(digit @ b'0'..=b'9') = bytes.get(end) {
            value = value.wrapping_mul(10).wrapping_add((digit - b'0').into());
            end += 1;
        }
        let has_plain_digits =
            end - start == 1 || ((2..=18).contains(&(end - start)) && bytes[start] != b'0');
        if !has_plain_digits || matches!(bytes.get(end), Some(b'.' | b'e' | b'E')) {
            return None;
        }
        self.next = end;
        Some(if is_negative { -value } else { value })
    }

    fn other_scalar(&mut self) -> Result<Value<'a>, Fault> {
        let rest = &self.text[self.next..];
        for (word, value) in
            [("true", Value::Bool(true)), ("false", Value::Bool(false)), ("null", Value::Null)]
        {
            if rest.starts_with(word) {
                self.next += word.len();
                return Ok(value);
            }
        }
        if !rest.starts_with(|c: char| c == '-' || c.is_ascii_digit()) {
            return Err(self.expected("a value"));
        }
        let start = self.next;
        self.by_serde::<serde::de::IgnoredAny>()?;
        let digits = &self.text[start..self.next];
        Ok(digits
            .parse()
            .map_or_else(|_| Value::Other(format!("floating point `{digits}`")), Value::Integer))
    }

    /// Has `serde_json` read the scalar that is next.
    #[cold]
    fn by_serde<T: serde::de::DeserializeOwned>(&mut self) -> Result<T, Fault> {
        let mut values = serde_json::Deserializer::from_str(&self.text[self.next..]).into_iter();
        match values.next().ok_or_else(|| self.expected("a value"))? {
            Ok(value) => {
                self.next += values.byte_offset();
                Ok(value)
            }
            Err(error) => {
                let message = error.to_string();
                Err(fault(self.next, message.rsplit_once(" at line ").map_or(&message, |it| it.0)))
            }
        }
    }

    #[cold]
    fn expected(&self, what: &str) -> Fault {
        let is_after_comma = self.text[..self.next].trim_end().ends_with(',');
        match self.text.as_bytes().get(self.next) {
            None => fault(self.next, &format!("the text ends where {what} should be")),
            Some(b']' | b'}') if is_after_comma => fault(self.next, "trailing comma"),
            Some(_) => fault(self.next, &format!("expected {what}")),
        }
    }
}

/// The number of bytes before the first quote, backslash or control character. It looks at eight at
/// a time.
#[inline(always)]
fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    let (words, tail) = bytes.as_chunks::<8>();
    for (position, &word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(word);
        // Subtracting sets the top bit of each byte that is below the bound, and borrows only from
        // the bytes after it. XOR turns "equal to" into "below 1".
        let below = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound));
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let found = (below(word, b' ') | equal(b'"') | equal(b'\\')) & !word & (ONES << 7);
        if found != 0 {
            return 8 * position + found.trailing_zeros() as usize / 8;
        }
    }
    let is_plain = |byte: &&u8| !matches!(byte, ..b' ' | b'"' | b'\\');
    8 * words.len() + tail.iter().take_while(is_plain).count()
}

#[cold]
fn fault(offset: usize, cause: &str) -> Fault {
    Fault::in_syntax(Format::Json, offset, cause)
}
