//! Recognises the lines that are spelled exactly as readelf prints them.
//!
//! `lines` allows for any spacing and for directives, and that takes several times as long. Nearly all
//! lines of a large dump need neither. This is only a short cut: it gives what `lines` would, or else
//! leaves the line to it.

use super::lines::Kind;
use crate::read::groups::Heading;

/// The trimmed text of a line, and its kind.
#[inline(always)]
pub(super) fn classify(line: &[u8]) -> Option<(&[u8], Kind<'_>)> {
    match line {
        b"" => Some((line, Kind::Blank)),
        b"   [Index]    Name" => Some((&line[3..], Kind::Columns)),
        [b' ', b' ', b' ', text @ ..] => Some((text, row(text)?)),
        _ => Some((line, Kind::Heading(heading(line)?))),
    }
}

#[inline(always)]
fn row(text: &[u8]) -> Option<Kind<'_>> {
    let (index, rest) = number(text.strip_prefix(b"[")?)?;
    let name = rest.strip_prefix(b"]   ")?;
    let needs_no_trimming = name.first()?.is_ascii_graphic() && name.last()?.is_ascii_graphic();
    needs_no_trimming.then_some(Kind::Row { index, name })
}

#[inline(always)]
fn heading(text: &[u8]) -> Option<Heading<'_>> {
    const NAME: &[u8] = b".group";
    let (comdat, rest) = match text.strip_prefix(b"COMDAT ") {
        Some(rest) => (true, rest),
        None => (false, text.strip_prefix(b"(unknown) ").unwrap_or(text)),
    };
    let (index, rest) = number(rest.strip_prefix(b"group section [")?)?;
    let rest = rest.strip_prefix(b"] `")?.strip_prefix(NAME)?.strip_prefix(b"' [")?;
    let (symbol, rest) = rest.split_at(rest.iter().rposition(|&byte| byte == b']')?);
    let (count, end) = number(rest.strip_prefix(b"] contains ")?)?;
    let count = count as usize;
    (end == b" sections:").then_some(Heading { comdat, index, name: NAME, symbol, count })
}

/// The number after any spaces at the start of `text`, and what follows it.
#[inline(always)]
fn number(mut text: &[u8]) -> Option<(u32, &[u8])> {
    while let [b' ', rest @ ..] = text {
        text = rest;
    }
    let (mut value, length) = (0_u32, text.len());
    while let [digit @ b'0'..=b'9', rest @ ..] = text {
        value = value.checked_mul(10)?.checked_add(u32::from(digit - b'0'))?;
        text = rest;
    }
    (text.len() < length).then_some((value, text))
}

#[cfg(test)]
mod tests {
    use super::super::lines::classify_any;
    use super::*;

    const LINES: [&str; 6] = [
        "",
        "   [Index]    Name",
        "   [    4]   .text.foo",
        "   [429496729]   x",
        "COMDAT group section [    3] `.group' [foo] contains 2 sections:",
        "(unknown) group section [123456] `.group' [a[1]] contains 10 sections:",
    ];

    #[test]
    fn what_readelf_prints_takes_the_short_cut() {
        assert!(LINES.iter().all(|line| classify(line.as_bytes()).is_some()));
    }

    #[test]
    fn a_changed_line_is_read_as_it_would_be_without_the_short_cut() {
        let pieces =
            ["", " ", "\t", "\x0b", "\u{a0}", "0", "9", "+", "[", "]", "'", "`", ":", "#", "s"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let mut line = LINES[random.usize(..LINES.len())].as_bytes().to_vec();
            for _ in 0..random.usize(..3) {
                let start = random.usize(..=line.len());
                let end = line.len().min(start + random.usize(..2));
                line.splice(start..end, pieces[random.usize(..pieces.len())].bytes());
            }
            if let Some((text, kind)) = classify(&line) {
                assert!(classify_any(&line) == (b"", text, kind), "{}", line.escape_ascii());
            }
        }
    }
}
