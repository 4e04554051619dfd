//! Runs `toml_parser`'s event parser over a text, a batch of tokens at a time.
//!
//! The parser takes all of its tokens at once, and they are many times the size of the text. So we
//! cut the text into batches, and parse each as a document of its own. A batch usually ends with a
//! line. In a long inline list it ends at a comma instead. Made-up tokens then close the open
//! brackets, and open them again in the next batch, and the events of those tokens are dropped.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use toml_parser::decoder::Encoding;
use toml_parser::lexer::{Lexer, Token, TokenKind};
use toml_parser::parser::{EventReceiver, parse_document};
use toml_parser::{ErrorSink, Expected, ParseError, Raw, Span};

use super::toml_definitions::Definitions;
use super::{DEEPEST, too_deep};
use crate::spec::Format;
use crate::spec::fault::Fault;

/// A batch ends at the first chance after this many tokens.
const BATCH: usize = 512;
/// The first batches are shorter, since a reader may have been started for one small item.
const FIRST_BATCH: usize = 16;
/// No valid spec goes on for this many tokens without such a chance.
const LONGEST_BATCH: usize = 16 * BATCH;
/// A thread that parses ahead hands over this many events at once, and is at most [`LEAD`] such
/// parcels ahead.
const PARCEL: usize = 4096;
const LEAD: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// The `[` of a heading.
    TableHeading,
    /// The `[[` of a heading.
    ListHeading,
    Key,
    /// The dot between two keys.
    Dot,
    Scalar,
    List,
    Table,
    /// The end of an inline list or table.
    Close,
    /// The end of the text.
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Event {
    pub kind: Kind,
    encoding: Option<Encoding>,
    pub span: Span,
}

pub(super) struct Events<'a> {
    pub text: &'a str,
    /// The offset in `text` at which `lexer` started.
    base: usize,
    lexer: Lexer<'a>,
    /// Whether to stop after one inline value.
    is_one_value: bool,
    /// The brackets that are open at the end of the latest batch.
    open: Vec<TokenKind>,
    tokens: Vec<Token>,
    /// How many tokens the next batch should have.
    batch: usize,
    /// The events of the latest batch, and the position of the next to be read.
    events: Vec<Event>,
    next: usize,
    /// What stopped the parser after the last of `events`.
    failure: Option<Fault>,
    /// Where events and the failure come from, if another thread has taken over the parsing.
    parcels: Option<Receiver<(Vec<Event>, Option<Fault>)>>,
    definitions: Definitions<'a>,
    /// The offset up to which `definitions` has seen the events.
    checked: usize,
    /// Why it refused the key at that offset, if it did.
    refusal: Option<Fault>,
}

impl<'a> Events<'a> {
    /// Starts at a heading or the start of the text, or with `is_one_value`, at an inline value.
    pub fn new(text: &'a str, offset: usize, is_one_value: bool) -> Self {
        let lexer = toml_parser::Source::new(&text[offset..]).lex();
        let (open, tokens, events) = Default::default();
        Self {
            text,
            base: offset,
            lexer,
            is_one_value,
            open,
            tokens,
            batch: FIRST_BATCH,
            events,
            next: 0,
            failure: None,
            parcels: None,
            definitions: Definitions::new(offset > 0),
            checked: offset,
            refusal: None,
        }
    }

    /// Goes back to a heading that has been passed.
    pub fn rewind(&mut self, offset: usize) {
        let former = std::mem::replace(self, Self::new(self.text, offset, false));
        (self.definitions, self.checked) = (former.definitions, former.checked);
        // The check is not made again, so its verdict must still be there when we get that far.
        self.refusal = former.refusal;
    }

    /// Leaves the parsing to a new thread, if one can be started. No event may have been read yet.
    /// The thread ends when `self` is dropped.
    pub fn parse_ahead<'scope>(&mut self, scope: &'scope thread::Scope<'scope, '_>)
    where
        'a: 'scope,
    {
        let mut ahead = Self::new(self.text, self.base, self.is_one_value);
        let (sender, parcels) = sync_channel(LEAD);
        let parse = move || while sender.send(ahead.parcel()).is_ok() {};
        self.parcels = thread::Builder::new().spawn_scoped(scope, parse).ok().map(|_| parcels);
    }

    fn parcel(&mut self) -> (Vec<Event>, Option<Fault>) {
        let mut events = Vec::with_capacity(PARCEL + BATCH);
        let has_ended = |events: &[Event]| events.last().is_some_and(|it| it.kind == Kind::End);
        while events.len() < PARCEL && self.failure.is_none() && !has_ended(&events) {
            self.parse_batch();
            events.extend_from_slice(self.events.get(self.next..).unwrap_or_default());
        }
        (events, self.failure.clone())
    }

    #[inline]
    pub fn peek(&mut self) -> Result<Event, Fault> {
        match self.events.get(self.next) {
            Some(&event) => Ok(event),
            None => self.peek_in_next_batch(),
        }
    }

    /// Moves past the event that `peek` gave.
    #[inline]
    pub fn advance(&mut self) {
        self.next += 1;
    }

    /// The text of a key or scalar, ready to be decoded.
    #[inline]
    pub fn raw(&self, event: Event) -> Raw<'a> {
        let text = &self.text[event.span.start()..event.span.end()];
        Raw::new_unchecked(text, event.encoding, event.span)
    }

    /// Decodes a key.
    #[inline]
    pub fn key(&self, event: Event) -> Result<Cow<'a, str>, Fault> {
        let raw = self.raw(event);
        // Nearly all keys are made of these, and need no decoder.
        let is_usual = |byte: &u8| byte.is_ascii_lowercase() || *byte == b'-';
        if !raw.is_empty() && raw.as_bytes().iter().all(is_usual) {
            return Ok(raw.as_str().into());
        }
        let (mut key, mut error) = (Cow::Borrowed(""), None);
        raw.decode_key(&mut key, &mut error);
        error.map_or(Ok(key), |error| Err(fault(0, &error)))
    }

    fn peek_in_next_batch(&mut self) -> Result<Event, Fault> {
        while self.next >= self.events.len() {
            if let Some(failure) = &self.failure {
                return Err(failure.clone());
            }
            match &self.parcels {
                Some(parcels) => {
                    (self.events, self.failure) = parcels.recv().expect("the parser panicked");
                    self.next = 0;
                }
                None => self.parse_batch(),
            }
            self.check_definitions();
        }
        Ok(self.events[self.next])
    }

    /// Ends the events of the latest batch at the first key that TOML does not allow there.
    fn check_definitions(&mut self) {
        for position in self.next..self.events.len() {
            let event = self.events[position];
            if event.span.start() < self.checked {
                continue;
            } else if self.refusal.is_none() && event.kind == Kind::Key {
                let is_last = self.events.get(position + 1).is_none_or(|it| it.kind != Kind::Dot);
                let defined = self
                    .key(event)
                    .and_then(|name| self.definitions.define(name, is_last, event.span.start()));
                self.refusal = defined.err();
            }
            if self.refusal.is_some() {
                self.events.truncate(position);
                self.failure = self.refusal.clone();
                return;
            }
            self.definitions.pass(event);
            self.checked = event.span.end();
        }
    }

    fn parse_batch(&mut self) {
        self.tokens.clear();
        self.events.clear();
        self.next = self.reopen_brackets();
        let ending = self.lex_batch();
        self.batch = BATCH.min(2 * self.batch);
        let is_cut = matches!(ending, Ok(false));
        if is_cut {
            let closer = |&kind: &TokenKind| if is_list(kind) { "]" } else { "}" };
            self.tokens.extend(self.open.iter().rev().flat_map(|kind| made_up(closer(kind))));
        }

        let (has_failed, mut first_error) = (Cell::new(false), None);
        let mut collector =
            Collector { events: &mut self.events, base: self.base, has_failed: &has_failed };
        parse_document(&self.tokens, &mut collector, &mut |error: ParseError| {
            has_failed.set(true);
            first_error.get_or_insert(error);
        });
        match (ending, first_error) {
            (Err(fault), _) => self.failure = Some(fault),
            (_, Some(error)) => self.failure = Some(fault(self.base, &error)),
            _ if is_cut => self.events.truncate(self.events.len() - self.open.len()),
            _ => {
                let span = Span::new_unchecked(self.text.len(), self.text.len());
                self.events.push(Event { kind: Kind::End, encoding: None, span });
            }
        }
    }

    /// Starts a batch that is inside a value with tokens such as `x = [ { x = [`. Returns how many
    /// events they will make.
    fn reopen_brackets(&mut self) -> usize {
        if self.open.is_empty() && !self.is_one_value {
            return 0;
        }
        self.tokens.extend(made_up("x="));
        for (position, &kind) in self.open.iter().enumerate() {
            let is_innermost = position + 1 == self.open.len();
            let table = if is_innermost { "{" } else { "{x=" };
            self.tokens.extend(made_up(if is_list(kind) { "[" } else { table }));
        }
        self.tokens.iter().filter(|token| token.kind() != TokenKind::Equals).count()
    }

    /// Appends the tokens of the next batch. Returns whether it is the last.
    ///
    /// Comments, blank lines and most white space are checked here and left out, so that any amount
    /// of them fits in a batch.
    fn lex_batch(&mut self) -> Result<bool, Fault> {
        use TokenKind::*;
        let (mut previous, mut is_heading) = (Newline, false);
        if !self.tokens.is_empty() {
            previous = Comma;
        }
        while let Some(token) = self.lexer.next() {
            let kind = token.kind();
            match kind {
                // `[ [` does not start a heading as `[[` does.
                Whitespace if !is_heading => continue,
                Comment => {
                    self.check(token, Raw::decode_comment)?;
                    continue;
                }
                Newline => {
                    self.check(token, Raw::decode_newline)?;
                    is_heading = false;
                    if previous == Newline {
                        continue;
                    }
                }
                LeftSquareBracket | LeftCurlyBracket => {
                    is_heading |= previous == Newline && self.open.is_empty();
                    self.open.push(kind);
                    if self.open.len() > DEEPEST {
                        return Err(too_deep(Format::Toml, self.base + token.span().start()));
                    }
                }
                RightSquareBracket | RightCurlyBracket => _ = self.open.pop(),
                _ => {}
            }
            self.tokens.push(token);
            previous = kind;
            if self.is_one_value && self.open.is_empty() {
                return Ok(true);
            } else if self.tokens.len() >= self.batch && kind != Eof {
                if kind == if self.open.is_empty() { Newline } else { Comma } {
                    return Ok(false);
                } else if self.tokens.len() > LONGEST_BATCH {
                    let offset = self.base + token.span().start();
                    return Err(Fault::in_syntax(
                        Format::Toml,
                        offset,
                        "a comma or a bracket is missing before this",
                    ));
                }
            }
        }
        Ok(true)
    }

    fn check(&self, token: Token, decode: fn(&Raw<'a>, &mut dyn ErrorSink)) -> Result<(), Fault> {
        let span = token.span() + self.base;
        let mut error = None;
        decode(&self.raw(Event { kind: Kind::Scalar, encoding: None, span }), &mut error);
        error.map_or(Ok(()), |error| Err(fault(0, &error)))
    }
}

fn is_list(bracket: TokenKind) -> bool {
    bracket == TokenKind::LeftSquareBracket
}

/// Tokens that are not in the text. The parser looks only at their kinds.
fn made_up(text: &'static str) -> impl Iterator<Item = Token> {
    toml_parser::Source::new(text).lex().filter(|token| token.kind() != TokenKind::Eof)
}

/// Converts an error whose spans count from `base`.
#[cold]
pub(super) fn fault(base: usize, error: &ParseError) -> Fault {
    let expected = error.expected().unwrap_or_default().iter().map(|expected| match expected {
        Expected::Literal("\n") => "newline".to_owned(),
        Expected::Literal(literal) => format!("`{literal}`"),
        Expected::Description(description) => (*description).to_owned(),
        _ => "something else".to_owned(),
    });
    let expected = expected.collect::<Vec<_>>().join(", ");
    let joint = if expected.is_empty() { "" } else { ", expected " };
    let offset = base + error.unexpected().or(error.context()).map_or(0, |span| span.start());
    Fault::in_syntax(Format::Toml, offset, format_args!("{}{joint}{expected}", error.description()))
}

/// Keeps the events that matter, up to the first error.
struct Collector<'a> {
    events: &'a mut Vec<Event>,
    base: usize,
    has_failed: &'a Cell<bool>,
}

impl Collector<'_> {
    #[inline]
    fn push(&mut self, kind: Kind, span: Span, encoding: Option<Encoding>) -> bool {
        if !self.has_failed.get() {
            self.events.push(Event { kind, encoding, span: span + self.base });
        }
        true
    }
}

impl EventReceiver for Collector<'_> {
    fn std_table_open(&mut self, span: Span, _: &mut dyn ErrorSink) {
        self.push(Kind::TableHeading, span, None);
    }

    fn array_table_open(&mut self, span: Span, _: &mut dyn ErrorSink) {
        self.push(Kind::ListHeading, span, None);
    }

    fn inline_table_open(&mut self, span: Span, _: &mut dyn ErrorSink) -> bool {
        self.push(Kind::Table, span, None)
    }

    fn inline_table_close(&mut self, span: Span, _: &mut dyn ErrorSink) {
        self.push(Kind::Close, span, None);
    }

    fn array_open(&mut self, span: Span, _: &mut dyn ErrorSink) -> bool {
        self.push(Kind::List, span, None)
    }

    fn array_close(&mut self, span: Span, _: &mut dyn ErrorSink) {
        self.push(Kind::Close, span, None);
    }

    fn simple_key(&mut self, span: Span, encoding: Option<Encoding>, _: &mut dyn ErrorSink) {
        self.push(Kind::Key, span, encoding);
    }

    fn key_sep(&mut self, span: Span, _: &mut dyn ErrorSink) {
        self.push(Kind::Dot, span, None);
    }

    fn scalar(&mut self, span: Span, encoding: Option<Encoding>, _: &mut dyn ErrorSink) {
        self.push(Kind::Scalar, span, encoding);
    }
}
