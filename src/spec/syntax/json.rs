//! Reads JSON, with the pull parser `jiter`.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, NumberInt, Peek};

use super::{Mark, Opening, Value};
use crate::spec::Format;
use crate::spec::fault::Fault;

pub(crate) struct JsonReader<'a> {
    text: &'a str,
    /// The offset in `text` at which `parser` started.
    base: usize,
    parser: Jiter<'a>,
    /// Whether the parser still stands on the bracket of the latest value.
    is_at_bracket: bool,
    pub(super) mark: Mark,
    /// Where the parser stood before it read the latest key.
    before_key: usize,
}

impl<'a> JsonReader<'a> {
    pub fn new(text: &'a str, mark: Mark) -> Self {
        let parser = Jiter::new(&text.as_bytes()[mark.offset..]);
        Self { text, base: mark.offset, parser, is_at_bracket: false, mark, before_key: 0 }
    }

    #[inline]
    pub fn value(&mut self) -> Result<Value<'a>, Fault> {
        let (text, base) = (self.text, self.base);
        let fault = |error| fault(base, &error);
        let first = self.parser.peek().map_err(fault)?;
        self.mark = Mark { offset: self.offset(), opening: Opening::Inline };
        Ok(match first {
            Peek::String => Value::Text(lasting(text, self.parser.known_str().map_err(fault)?)),
            Peek::Array | Peek::Object => {
                self.is_at_bracket = true;
                if first == Peek::Array { Value::List } else { Value::Table }
            }
            Peek::True | Peek::False => Value::Bool(self.parser.known_bool(first).map_err(fault)?),
            Peek::Null => self.parser.known_null().map(|()| Value::Null).map_err(fault)?,
            _ => match self.parser.known_int(first) {
                Ok(NumberInt::Int(value)) => Value::Integer(value.into()),
                _ => self.unusual_number(first)?,
            },
        })
    }

    /// The parser's own integers stop at 63 bits, and a hash has 64.
    #[cold]
    fn unusual_number(&mut self, first: Peek) -> Result<Value<'a>, Fault> {
        let start = self.mark.offset;
        (self.base, self.parser) = (start, Jiter::new(&self.text.as_bytes()[start..]));
        self.parser.known_number_bytes(first).map_err(|error| fault(start, &error))?;
        let digits = &self.text[start..self.offset()];
        Ok(digits
            .parse()
            .map_or_else(|_| Value::Other(format!("floating point `{digits}`")), Value::Integer))
    }

    #[inline]
    pub fn key(&mut self) -> Result<Option<Cow<'a, str>>, Fault> {
        let (text, base) = (self.text, self.base);
        self.before_key = self.offset();
        let key = match std::mem::take(&mut self.is_at_bracket) {
            true => self.parser.known_object(),
            false => self.parser.next_key(),
        };
        Ok(key.map_err(|error| fault(base, &error))?.map(|key| lasting(text, key)))
    }

    #[inline]
    pub fn has_element(&mut self) -> Result<bool, Fault> {
        let element = match std::mem::take(&mut self.is_at_bracket) {
            true => self.parser.known_array(),
            false => self.parser.array_step(),
        };
        Ok(element.map_err(|error| fault(self.base, &error))?.is_some())
    }

    pub fn key_offset(&self) -> usize {
        self.before_key + self.text[self.before_key..].find('"').unwrap_or(0)
    }

    pub fn finish(&mut self) -> Result<(), Fault> {
        self.parser.finish().map_err(|error| fault(self.base, &error))
    }

    pub fn has_read_last_value(&self) -> bool {
        self.text[self.offset()..].trim_matches([' ', '\t', '\r', '\n']) == "}"
    }

    #[inline]
    fn offset(&self) -> usize {
        self.base + self.parser.current_index()
    }
}

/// Makes a string outlive the parser's next step. It is a part of `text` unless it had escapes.
#[inline]
fn lasting<'a>(text: &'a str, string: &str) -> Cow<'a, str> {
    let start = string.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
    let part = text.get(start..start.wrapping_add(string.len()));
    part.map_or_else(|| string.to_owned().into(), Cow::Borrowed)
}

#[cold]
fn fault(base: usize, error: &JiterError) -> Fault {
    let cause = match &error.error_type {
        jiter::JiterErrorType::JsonError(cause) => cause.to_string(),
        jiter::JiterErrorType::WrongType { .. } => "expected value".to_owned(),
    };
    Fault::in_syntax(Format::Json, base + error.index, cause)
}
