//! Says what each line of a text dump is. Lines are bytes, as the names in them are.

use std::ops::Range;

use bstr::ByteSlice;

use crate::read::groups::NO_GROUPS;

pub(super) struct Line<'a> {
    /// From 1.
    pub number: usize,
    /// Its place in the text, with its line break.
    pub place: Range<usize>,
    /// A FileCheck prefix up to its colon, such as `# CHECK-NEXT`, or nothing.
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
    NoGroups,
    Heading(Heading<'a>),
    /// It starts as a heading does, but is not one.
    BrokenHeading,
    /// `[Index] Name`
    Columns,
    /// `[4] .text.foo`. Other tables of readelf have such rows too.
    Row {
        index: u32,
        name: &'a [u8],
    },
    /// A comment or a warning, which may stand anywhere.
    Remark,
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Heading<'a> {
    pub comdat: bool,
    pub index: u32,
    pub name: &'a [u8],
    pub signature: &'a [u8],
    pub count: u32,
}

pub(super) fn lines(text: &[u8]) -> impl Iterator<Item = Line<'_>> {
    let (mut start, mut number, mut is_in_dump) = (0, 0, false);
    std::iter::from_fn(move || {
        let rest = Some(&text[start..]).filter(|rest| !rest.is_empty())?;
        let length = rest.find_byteset(b"\r\n").unwrap_or(rest.len());
        let line_break = if rest[length..].starts_with(b"\r\n") { 2 } else { 1 };
        let place = start..text.len().min(start + length + line_break);
        (start, number) = (place.end, number + 1);

        let is_last = || text[place.end..].trim_ascii_start().is_empty();
        let (directive, text) = split_directive(&rest[..length]);
        let kind = match classify(text) {
            _ if expects_nothing(directive) => Kind::Remark,
            Kind::Other if is_start_of_heading(text) && (is_in_dump || is_last()) => {
                Kind::BrokenHeading
            }
            kind => kind,
        };
        is_in_dump |= matches!(kind, Kind::Heading(_));
        Some(Line { number, place, directive, text, kind })
    })
}

/// Text copied from a web page is indented with no-break spaces, so ASCII's are not enough.
fn trim(text: &[u8]) -> &[u8] {
    text.trim_with(char::is_whitespace)
}

fn is_comment_mark(c: char) -> bool {
    "#;/!@*".contains(c)
}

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

/// Any word can be a prefix, but one with small letters is more often prose, as in `Note:`.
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

/// A negative check, one of FileCheck's comments, or a command for lit.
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

fn is_heading_with_pattern(text: &[u8]) -> bool {
    text.contains_str("{{") && (text.starts_with(b"COMDAT") || text.contains_str("] contains "))
}

fn is_warning(text: &[u8]) -> bool {
    text.contains_str(": warning: ") || text.contains_str(": Warning: ")
}

fn is_start_of_heading(text: &[u8]) -> bool {
    let openings = ["COMDAT group section", "(unknown) group section", "group section"];
    openings.iter().any(|opening| opening.as_bytes().starts_with(text))
}

/// What follows `words`, however they are spaced.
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

/// ``COMDAT group section [3] `.group' [foo] contains 2 sections:``. A signature may hold anything,
/// so its end is found from the right.
fn heading(text: &[u8]) -> Option<Heading<'_>> {
    let comdat = after_words(text, "COMDAT");
    let rest = comdat.or_else(|| after_words(text, "(unknown)")).unwrap_or(text);
    let (index, rest) = bracketed_index(after_words(rest, "group section")?)?;
    let (name, rest) = rest.strip_prefix(b"`")?.split_once_str("'")?;
    let (signature, rest) = trim(rest).strip_prefix(b"[")?.rsplit_once_str("]")?;
    let (count, end) = after_words(trim(rest), "contains")?.split_once_str("section")?;
    let heading =
        Heading { comdat: comdat.is_some(), index, name, signature, count: number(count)? };
    matches!(end, b"s:" | b":").then_some(heading)
}
