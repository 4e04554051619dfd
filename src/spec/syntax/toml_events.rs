//! Runs `toml_parser`'s event parser over a text, one piece at a time.
//!
//! The parser takes all of its tokens at once, and they are many times the size of the text. So it
//! is given one heading, the keys under one heading, or one element of a list. If that is still too
//! long, the contents of its lists are left out. The parser then sees
//!
//! ```toml
//! name = "f"
//! probes = [{ index = 1, offset = 0 }, { index = 2, offset = 4 }] # and thousands more
//! ```
//!
//! as `name = "f"` and `probes = []`, and the two brackets tell where the elements are to be found.

use std::borrow::Cow;

use toml_parser::decoder::{ScalarKind, StringBuilder};
use toml_parser::lexer::TokenKind::{self, *};
use toml_parser::lexer::{Lexer, Token};
use toml_parser::parser::{self, Event, EventKind, EventReceiver};
use toml_parser::{ErrorSink, Expected, ParseError, Raw, Span};

use super::{DEEPEST, KeyBudget, Value, too_deep};
use crate::spec::Format;
use crate::spec::fault::Fault;

/// Lists are left out of a piece once it has this many tokens.
const SHORT: usize = 1024;
/// No piece of a valid spec has this many tokens without its lists.
const LONGEST: usize = 8 * SHORT;

/// The parser's function for one kind of piece.
type Grammar = fn(&[Token], &mut dyn EventReceiver, &mut dyn ErrorSink);

pub(super) struct Scanner<'a> {
    text: &'a str,
    lexer: Lexer<'a>,
    /// The first token after the latest piece.
    next: Token,
    tokens: Vec<Token>,
    /// The keys, dots, scalars and brackets of the latest piece.
    events: Vec<Event>,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut lexer = toml_parser::Source::new(text).lex();
        let next = lexer.next().expect("even an empty text has a token for its end");
        Self { text, lexer, next, tokens: Vec::new(), events: Vec::new() }
    }

    /// Where the next piece starts.
    pub fn offset(&self) -> usize {
        self.next.span().start()
    }

    /// The text from there on.
    pub fn rest(&self) -> &'a str {
        &self.text[self.offset()..]
    }

    /// Moves past the next token if it is of this kind, and says whether it was.
    pub fn take(&mut self, kind: TokenKind) -> bool {
        let is_next = self.next.kind() == kind;
        if is_next {
            self.advance();
        }
        is_next
    }

    fn advance(&mut self) {
        self.next = self.lexer.next().unwrap_or(self.next);
    }

    /// Parses the heading that is next. There are no events at the end of the text.
    pub fn heading(&mut self) -> Result<Events<'_, 'a>, Fault> {
        self.tokens.clear();
        while !matches!(self.next.kind(), Newline | Comment | Eof) && self.tokens.len() < LONGEST {
            self.tokens.push(self.next);
            self.advance();
        }
        self.parse(parser::parse_document)
    }

    /// Parses the keys and values up to the next heading.
    pub fn keys(&mut self) -> Result<Events<'_, 'a>, Fault> {
        self.collect(false)?;
        self.parse(parser::parse_document)
    }

    /// Moves on to the next heading. Nothing is checked, as what is skipped is parsed in its turn.
    pub fn skip_keys(&mut self) {
        if let Some(offset) = sure_heading(self.rest()) {
            self.text = &self.rest()[offset..];
            self.lexer = toml_parser::Source::new(self.text).lex();
            return self.advance();
        }
        let (mut depth, mut starts_line) = (0_usize, true);
        loop {
            match self.next.kind() {
                Eof => return,
                LeftSquareBracket if depth == 0 && starts_line => return,
                LeftSquareBracket | LeftCurlyBracket => depth += 1,
                RightSquareBracket | RightCurlyBracket => depth = depth.saturating_sub(1),
                _ => {}
            }
            if self.next.kind() != Whitespace {
                starts_line = self.next.kind() == Newline;
            }
            self.advance();
        }
    }

    /// Parses the element of an inline list that is next, if there is one.
    pub fn element(&mut self) -> Result<Option<Events<'_, 'a>>, Fault> {
        self.collect(true)?;
        if self.tokens.is_empty() { Ok(None) } else { self.parse(parser::parse_value).map(Some) }
    }

    /// Gathers the tokens of an element, or else those up to the next heading.
    ///
    /// Comments, blank lines and white space are checked here and left out, so that any amount of
    /// them fits in a piece.
    fn collect(&mut self, is_element: bool) -> Result<(), Fault> {
        self.tokens.clear();
        // The brackets that are open, each with its position in `tokens`.
        let mut open: Vec<(TokenKind, usize)> = Vec::new();
        loop {
            self.take(Whitespace);
            let (token, kind) = (self.next, self.next.kind());
            let starts_line = self.tokens.last().is_none_or(|last| last.kind() == Newline);
            match kind {
                Eof => return Ok(()),
                Comma | RightSquareBracket if open.is_empty() && is_element => return Ok(()),
                LeftSquareBracket if open.is_empty() && !is_element && starts_line => return Ok(()),
                Comment => decode(self.text, token.span(), Raw::decode_comment)?,
                Newline => decode(self.text, token.span(), Raw::decode_newline)?,
                LeftSquareBracket | LeftCurlyBracket if open.len() == DEEPEST => {
                    return Err(too_deep(Format::Toml, self.rest()));
                }
                LeftSquareBracket | LeftCurlyBracket => open.push((kind, self.tokens.len())),
                _ => {}
            }
            self.advance();
            let is_idle_line = kind == Newline && (starts_line || is_element && open.is_empty());
            if kind == Comment || is_idle_line {
                continue;
            }
            self.tokens.push(token);
            if matches!(kind, RightSquareBracket | RightCurlyBracket)
                && open.pop().is_none_or(|(opener, _)| closer(opener) != kind)
            {
                // The parser will say what is wrong, here or earlier.
                return Ok(());
            } else if self.tokens.len() > SHORT
                && let Some(list) = open.iter().position(|it| it.0 == LeftSquareBracket)
            {
                let start = open[list].1;
                self.tokens.truncate(start + 1);
                self.skip_list(open.drain(list..).map(|it| it.0).collect())?;
            } else if self.tokens.len() > LONGEST {
                self.parse(if is_element { parser::parse_value } else { parser::parse_document })?;
                return Err(KeyBudget::exceeded(Format::Toml, self.rest()));
            }
        }
    }

    /// Skips the rest of the list whose `[` is the last of `tokens`, and adds its `]`. `open` has
    /// the brackets that are still to be closed.
    fn skip_list(&mut self, mut open: Vec<TokenKind>) -> Result<(), Fault> {
        loop {
            let kind = self.next.kind();
            match kind {
                LeftSquareBracket | LeftCurlyBracket if open.len() == DEEPEST => {
                    return Err(too_deep(Format::Toml, self.rest()));
                }
                LeftSquareBracket | LeftCurlyBracket => open.push(kind),
                RightSquareBracket | RightCurlyBracket if open.pop().map(closer) != Some(kind) => {
                    let cause = "this is not the bracket that is due";
                    return Err(Fault::in_syntax(Format::Toml, self.rest(), cause));
                }
                // The parser will say that the list is not closed.
                Eof => return Ok(()),
                _ => {}
            }
            if open.is_empty() {
                self.tokens.push(self.next);
                self.advance();
                return Ok(());
            }
            self.advance();
        }
    }

    fn parse(&mut self, grammar: Grammar) -> Result<Events<'_, 'a>, Fault> {
        use EventKind::*;
        let mut error = None;
        self.events.clear();
        let mut keep = |event: Event| {
            if !matches!(event.kind(), KeyValSep | ValueSep | Whitespace | Newline) {
                self.events.push(event);
            }
        };
        grammar(&self.tokens, &mut keep, &mut error);
        let events = Events { text: self.text, rest: &self.events };
        error.map_or(Ok(events), |error| Err(fault(self.text, &error)))
    }
}

/// The offset of the next heading, if that can be told without tokens. Every item of a spec is skipped
/// once before any is built, and its tokens would take a fifth of `emit`'s time.
///
/// The first line that starts with a bracket is a heading, unless it is within a string of several lines
/// or within a list. `[[item` starts no valid element of a list.
fn sure_heading(text: &str) -> Option<usize> {
    let mut lines = text.split_inclusive('\n');
    let found = lines.find(|line| line.trim_ascii_start().starts_with('['))?;
    let offset = found.as_ptr().addr() - text.as_ptr().addr();
    let has_long_string = ["\"\"\"", "'''"].iter().any(|quotes| text[..offset].contains(quotes));
    let is_sure = ["[[item", "[[object"].iter().any(|start| found.starts_with(start));
    (is_sure && !has_long_string).then_some(offset)
}

fn closer(opener: TokenKind) -> TokenKind {
    if opener == LeftSquareBracket { RightSquareBracket } else { RightCurlyBracket }
}

/// The events of a piece whose grammar is right.
#[derive(Clone, Copy)]
pub(super) struct Events<'e, 'a> {
    text: &'a str,
    rest: &'e [Event],
}

impl<'a> Events<'_, 'a> {
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// The text from the next event on.
    pub fn rest(&self) -> &'a str {
        &self.text[self.rest.first().map_or(self.text.len(), |next| next.span().start())..]
    }

    /// Moves past the next event if it is of this kind.
    pub fn take(&mut self, kind: EventKind) -> Option<Event> {
        let (&next, rest) = self.rest.split_first().filter(|it| it.0.kind() == kind)?;
        self.rest = rest;
        Some(next)
    }

    fn raw(&mut self, kind: EventKind, expected: &str) -> Result<Raw<'a>, Fault> {
        let Some(event) = self.take(kind) else {
            return Err(Fault::in_syntax(Format::Toml, self.rest(), expected));
        };
        let span = event.span();
        Ok(Raw::new_unchecked(&self.text[span.start()..span.end()], event.encoding(), span))
    }

    /// Decodes the key that is next.
    pub fn key(&mut self) -> Result<Cow<'a, str>, Fault> {
        let raw = self.raw(EventKind::SimpleKey, "expected a key")?;
        // Nearly all keys are made of these, and need no decoder.
        let is_usual = |byte: &u8| byte.is_ascii_lowercase() || *byte == b'-';
        if !raw.is_empty() && raw.as_bytes().iter().all(is_usual) {
            return Ok(raw.as_str().into());
        }
        let (mut key, mut error) = (Cow::Borrowed(""), None);
        raw.decode_key(&mut key, &mut error);
        error.map_or(Ok(key), |error| Err(fault(self.text, &error)))
    }

    /// Decodes the scalar that is next.
    pub fn scalar(&mut self) -> Result<Value<'a>, Fault> {
        let raw = self.raw(EventKind::Scalar, "expected a value")?;
        if let Some(text) = plain_string(raw.as_str()) {
            return Ok(Value::Text(text.into()));
        }
        let (mut decoded, mut error) = (Decoded { whole: raw.as_str(), text: "".into() }, None);
        let kind = raw.decode_scalar(&mut decoded, &mut error);
        if let Some(error) = error {
            return Err(fault(self.text, &error));
        }
        let other = |what| Value::Other(format!("{what} `{}`", raw.as_str()));
        Ok(match kind {
            ScalarKind::String => Value::Text(decoded.text),
            ScalarKind::Boolean(value) => Value::Bool(value),
            ScalarKind::Integer(radix) => i128::from_str_radix(&decoded.text, radix.value())
                .map_or_else(|_| other("oversized integer"), Value::Integer),
            ScalarKind::Float => other("floating point"),
            ScalarKind::DateTime => other("date or time"),
        })
    }
}

/// The inside of a string that needs no decoding. Most of a spec's bytes are in such strings, and
/// the decoder takes several times as long over them.
fn plain_string(raw: &str) -> Option<&str> {
    let inside = raw.strip_prefix('"')?.strip_suffix('"')?;
    // Looking at every byte, with no early exit, lets the compiler use vector instructions.
    let is_special = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\') | (byte == 0x7f);
    (inside.bytes().fold(0, |any, byte| any | u8::from(is_special(byte))) == 0).then_some(inside)
}

/// Checks a comment or a line end.
fn decode<'a>(
    text: &'a str,
    span: Span,
    decoder: fn(&Raw<'a>, &mut dyn ErrorSink),
) -> Result<(), Fault> {
    let mut error = None;
    decoder(&Raw::new_unchecked(&text[span.start()..span.end()], None, span), &mut error);
    error.map_or(Ok(()), |error| Err(fault(text, &error)))
}

#[cold]
fn fault(text: &str, error: &ParseError) -> Fault {
    let expected = error.expected().unwrap_or_default().iter().map(|expected| match expected {
        Expected::Literal("\n") => "newline".to_owned(),
        Expected::Literal(literal) => format!("`{literal}`"),
        Expected::Description(description) => (*description).to_owned(),
        _ => "something else".to_owned(),
    });
    let expected = expected.collect::<Vec<_>>().join(", ");
    let joint = if expected.is_empty() { "" } else { ", expected " };
    let offset = error.unexpected().or(error.context()).map_or(0, |span| span.start());
    let at = &text[text.floor_char_boundary(offset)..];
    Fault::in_syntax(Format::Toml, at, format_args!("{}{joint}{expected}", error.description()))
}

/// Receives a decoded scalar. The decoder hands over a long string line by line, and this joins
/// neighbouring lines without copying them.
struct Decoded<'a> {
    /// The scalar as it is written.
    whole: &'a str,
    text: Cow<'a, str>,
}

impl<'a> StringBuilder<'a> for Decoded<'a> {
    fn clear(&mut self) {
        self.text = "".into();
    }

    fn push_str(&mut self, more: &'a str) -> bool {
        // A line break in a string must not depend on how the file was saved. An escaped carriage
        // return does not come this way.
        if more.contains('\r') {
            return more.split('\r').all(|part| self.push_str(part));
        } else if let Cow::Borrowed(text) = self.text
            && text.as_bytes().as_ptr_range().end == more.as_ptr()
            && let Some(start) = text.as_ptr().addr().checked_sub(self.whole.as_ptr().addr())
            && let Some(joined) = self.whole.get(start..start + text.len() + more.len())
        {
            self.text = joined.into();
            return true;
        }
        more.is_empty() || StringBuilder::push_str(&mut self.text, more)
    }

    fn push_char(&mut self, more: char) -> bool {
        self.text.push_char(more)
    }
}
