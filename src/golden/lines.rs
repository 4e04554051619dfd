//! Splits a text dump into lines, and says what kind of line each is.
//!
//! A golden file is seldom just readelf's output. It may be pasted from a terminal or a web page,
//! or be part of an LLVM test, where each expected line follows a FileCheck *directive*:
//!
//! ```text
//! # RUN: llvm-readelf -g %t.o | FileCheck %s                                  Remark
//! # CHECK:      COMDAT group section [3] `.group' [foo] contains 1 sections:  Heading
//! # CHECK-NEXT:    [Index]    Name                                            Columns
//! # CHECK-NEXT:    [    4]   .text.foo                                        Row
//! ```
//!
//! So we first take off any directive, and then classify the rest, whatever its spacing. Whether
//! the lines add up to a dump is left to `parse`, and to `rewrite` when blessing. Lines are bytes
//! and not strings, because ELF names need not be UTF-8.

use std::ops::Range;

use bstr::ByteSlice;

use crate::read::groups::{Heading, NO_GROUPS};

pub(super) struct Line<'a> {
    /// The line number, counted from 1.
    pub number: usize,
    /// Its byte range in the text, including its line break.
    pub place: Range<usize>,
    /// Everything before the colon of its FileCheck directive, such as `# CHECK-NEXT`. It is empty
    /// if the line has no directive.
    pub directive: &'a [u8],
    /// What follows the directive, trimmed.
    pub text: &'a [u8],
    pub kind: Kind<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind<'a> {
    Blank,
    /// `File: lib.a(foo.o)`
    Title(&'a [u8]),
    /// `There are no section groups in this file.`
    NoGroups,
    Heading(Heading<'a>),
    /// A line that looks like a heading but cannot be parsed, such as one that is cut off.
    BrokenHeading,
    /// `[Index] Name`
    Columns,
    /// `[4] .text.foo`. Other tables of readelf have such rows too.
    Row {
        index: u32,
        name: &'a [u8],
    },
    /// A comment, a tool's warning, or a directive that expects no output. It may stand anywhere.
    Remark,
    Other,
}

/// The line of `text` that begins at `start`, with its byte range.
fn raw_line_at(text: &[u8], start: usize) -> Option<(Range<usize>, &[u8])> {
    let rest = Some(&text[start..]).filter(|rest| !rest.is_empty())?;
    let length = memchr::memchr2(b'\r', b'\n', rest).unwrap_or(rest.len());
    let line_break = if rest[length..].starts_with(b"\r\n") { 2 } else { 1 };
    Some((start..text.len().min(start + length + line_break), &rest[..length]))
}

/// The lines of `text`, which may end in LF, CRLF or CR. Each has its byte range, which unlike its
/// text includes the line break.
pub(super) fn raw_lines(text: &[u8]) -> impl Iterator<Item = (Range<usize>, &[u8])> {
    std::iter::successors(raw_line_at(text, 0), |(place, _)| raw_line_at(text, place.end))
}

/// The lines of `text`, classified.
pub(super) fn lines(text: &[u8]) -> impl Iterator<Item = Line<'_>> {
    let mut has_had_heading = false;
    raw_lines(text).zip(1..).map(move |((place, line), number)| {
        let is_last = || text[place.end..].trim_ascii_start().is_empty();
        let (directive, text) = split_directive(line);
        let kind = match classify(text) {
            _ if expects_nothing(directive) => Kind::Remark,
            // A fragment such as `COMDAT group` could be prose. It counts as a cut-off heading only
            // after another heading, or at the end of the text.
            Kind::Other if is_start_of_heading(text) && (has_had_heading || is_last()) => {
                Kind::BrokenHeading
            }
            kind => kind,
        };
        has_had_heading |= matches!(kind, Kind::Heading(_));
        Line { number, place, directive, text, kind }
    })
}

/// Trims all Unicode white space, since text copied from a web page may have no-break spaces.
fn trim(text: &[u8]) -> &[u8] {
    text.trim_with(char::is_whitespace)
}

fn is_comment_mark(c: char) -> bool {
    "#;/!@*".contains(c)
}

/// Splits a line into [`Line::directive`] and [`Line::text`].
fn split_directive(line: &[u8]) -> (&[u8], &[u8]) {
    // Blessing repeats a directive on every line, so its length must be bounded.
    const LONGEST: usize = 256;
    let word = line.trim_start_with(|c| c.is_whitespace() || is_comment_mark(c));
    let after = word.trim_start_with(|c| c.is_ascii_alphanumeric() || "-_{}".contains(c));
    let (directive, word) = (&line[..line.len() - after.len()], &word[..word.len() - after.len()]);
    match after.strip_prefix(b":").map(trim) {
        Some(text) if directive.len() <= LONGEST && is_check_prefix(word, text) => {
            (directive, text)
        }
        _ => (&[], trim(line)),
    }
}

/// Whether `word`, which is followed by a colon and `text`, is a FileCheck prefix.
///
/// FileCheck allows any word, but one with lower-case letters is more often prose, as in `Note:`.
/// Such a word counts only if it starts with `CHECK`, has a suffix such as `-NEXT`, or is followed
/// by a line of a dump.
fn is_check_prefix(word: &[u8], text: &[u8]) -> bool {
    let has_suffix =
        || ["-NEXT", "-DAG", "-LABEL", "-EMPTY", "-NOT"].iter().any(|it| word.ends_with_str(it));
    let leads_dump_text = || match classify(text) {
        Kind::Row { name, .. } => !name.contains(&b' '),
        Kind::Blank | Kind::Remark | Kind::Other => false,
        _ => true,
    };
    !word.is_empty()
        && (word.starts_with(b"CHECK")
            || !word.iter().any(u8::is_ascii_lowercase)
            || has_suffix()
            || leads_dump_text())
}

/// Whether a directive is something other than a line of expected output: a `-NOT` check, a
/// FileCheck comment (`COM`), or a command for the test runner lit (`RUN`).
fn expects_nothing(directive: &[u8]) -> bool {
    let word =
        directive.rsplit(|&byte| byte.is_ascii_whitespace() || is_comment_mark(byte.into())).next();
    directive.ends_with(b"-NOT") || matches!(word, Some(b"COM" | b"RUN"))
}

fn classify(text: &[u8]) -> Kind<'_> {
    if text.is_empty() {
        Kind::Blank
    } else if let Some((index, name)) = bracketed_index(text) {
        Kind::Row { index, name }
    } else if after_words(text, "[Index] Name").is_some_and(<[u8]>::is_empty) {
        Kind::Columns
    } else if let Some(heading) = heading(text) {
        Kind::Heading(heading)
    } else if let Some(title) = after_words(text, "File:") {
        Kind::Title(title)
    } else if after_words(text, NO_GROUPS).is_some() {
        Kind::NoGroups
    } else if is_comment_mark(text[0].into()) || is_warning(text) {
        Kind::Remark
    } else if text.contains_str("group section [") || is_heading_with_pattern(text) {
        Kind::BrokenHeading
    } else {
        Kind::Other
    }
}

/// Whether this looks like a heading in which a FileCheck pattern, `{{...}}`, replaces some part.
fn is_heading_with_pattern(text: &[u8]) -> bool {
    text.contains_str("{{") && (text.starts_with(b"COMDAT") || text.contains_str("] contains "))
}

fn is_warning(text: &[u8]) -> bool {
    text.contains_str(": warning: ") || text.contains_str(": Warning: ")
}

/// Whether `text` is the opening words of a heading, cut off at any point.
fn is_start_of_heading(text: &[u8]) -> bool {
    let openings = ["COMDAT group section", "(unknown) group section", "group section"];
    openings.iter().any(|opening| opening.as_bytes().starts_with(text))
}

/// If `text` starts with `words`, with any spacing between them, returns the rest of it.
fn after_words<'a>(text: &'a [u8], words: &str) -> Option<&'a [u8]> {
    words.split(' ').try_fold(text, |rest, word| rest.strip_prefix(word.as_bytes()).map(trim))
}

fn number(digits: &[u8]) -> Option<u32> {
    trim(digits).to_str().ok()?.parse().ok()
}

/// The number in a leading `[  12]`, and what follows it.
fn bracketed_index(text: &[u8]) -> Option<(u32, &[u8])> {
    let (digits, rest) = text.strip_prefix(b"[")?.split_once_str("]")?;
    Some((number(digits)?, trim(rest)))
}

/// Whether the flags that open a heading say COMDAT, and what follows them. For flags that it has no
/// word for, GNU readelf prints the number, as in `[0x100001: <OS specific>]`.
fn group_flags(text: &[u8]) -> Option<(bool, &[u8])> {
    if let Some(rest) = text.strip_prefix(b"[0x") {
        let (flags, rest) = rest.split_once_str("]")?;
        let flags = u32::from_str_radix(flags.split_once_str(":")?.0.to_str().ok()?, 16).ok()?;
        return Some((flags & object::elf::GRP_COMDAT.0 != 0, trim(rest)));
    }
    let comdat = after_words(text, "COMDAT");
    Some((comdat.is_some(), comdat.or_else(|| after_words(text, "(unknown)")).unwrap_or(text)))
}

/// Parses a line such as ``COMDAT group section [3] `.group' [foo] contains 2 sections:``. A
/// signature may itself contain `]`, so its end is searched for from the right.
fn heading(text: &[u8]) -> Option<Heading<'_>> {
    let (comdat, rest) = group_flags(text)?;
    let (index, rest) = bracketed_index(after_words(rest, "group section")?)?;
    let (name, rest) = rest.strip_prefix(b"`")?.split_once_str("'")?;
    let (symbol, rest) = trim(rest).strip_prefix(b"[")?.rsplit_once_str("]")?;
    let (count, end) = after_words(trim(rest), "contains")?.split_once_str("section")?;
    let heading = Heading { comdat, index, name, symbol, count: number(count)? as usize };
    matches!(end, b"s:" | b":").then_some(heading)
}
