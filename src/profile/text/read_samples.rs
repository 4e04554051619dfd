//! The text form of a sample profile. Each space of indentation is one level of inlining.
//!
//! ```text
//! main:260:1              a function, its total and its entry count
//!  1: 1                   a probe's index and count
//!  5: 60 fast:50 slow:10  a call, with its targets
//!  6: step:199            a function inlined at call 6, and its total
//!   1: 199
//!   !CFGChecksum: 77      of `step`
//!  !CFGChecksum: 42       of `main`
//! ```

use super::lines::{Line, is_number, lines};
use crate::format::probe::CfgHash;
use crate::profile::error::ParseError;
use crate::profile::function::{FunctionProfile, Location, Site};
use crate::util::limits;

/// A function whose lines are being read, after the call that it was inlined at.
type Open = (Location, FunctionProfile);

pub(super) fn parse(text: &str) -> Result<Vec<FunctionProfile>, ParseError> {
    let mut records = Vec::new();
    // The function being read and those it is inlined into, each after its call site.
    let mut open = Vec::new();
    for line in lines(text) {
        close(&mut open, line.indent, &mut records);
        let depth = open.len();
        let opened = match open.last_mut() {
            _ if line.indent == 0 => Some((0.into(), header(&line)?)),
            None => return Err(line.error("an indented line comes before any function")),
            Some((_, function)) if line.indent == depth => body(&line, function)?,
            Some(_) => {
                let indent = line.indent;
                return Err(line.error(format!("indented by {indent}, where {depth} is the most")));
            }
        };
        if opened.is_some() && depth > limits::INLINE_DEPTH {
            let limit = limits::INLINE_DEPTH;
            return Err(line.error(format!("a function is inlined more than {limit} calls deep")));
        }
        open.extend(opened);
    }
    close(&mut open, 0, &mut records);
    Ok(records)
}

/// Ends the open functions until `depth` are left.
fn close(open: &mut Vec<Open>, depth: usize, records: &mut Vec<FunctionProfile>) {
    while open.len() > depth
        && let Some((call_site, mut function)) = open.pop()
    {
        function.sort_sites();
        match open.last_mut() {
            Some((_, caller)) => caller.inlinees.push((call_site, function)),
            None => records.push(function),
        }
    }
}

fn header(line: &Line) -> Result<FunctionProfile, ParseError> {
    let parts =
        name_and_count(line.text).and_then(|(rest, head)| Some((name_and_count(rest)?, head)));
    let ((name, total), head) =
        parts.ok_or_else(|| line.expected("`NAME:TOTAL:ENTRY_COUNT`", line.text))?;
    // Given call stacks, llvm-profgen writes a record per calling context: `[main:3 @ leaf]`.
    let frames = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
    let mut function =
        FunctionProfile::new(frames.and_then(|frames| frames.rsplit(" @ ").next()).unwrap_or(name));
    function.context = frames.map(|_| name.into());
    (function.total, function.head) = (saturated(total), saturated(head));
    Ok(function)
}

/// Reads digits. Totals only rank functions, so one that is too large is no error.
fn saturated(digits: &str) -> u64 {
    digits.parse().unwrap_or(u64::MAX)
}

/// Reads a line of `function`, and returns the inlined function that it opens, if any.
fn body(line: &Line, function: &mut FunctionProfile) -> Result<Option<Open>, ParseError> {
    if let Some(metadata) = line.text.strip_prefix('!') {
        if let Some(hash) = metadata.strip_prefix("CFGChecksum:") {
            let hash = CfgHash(line.number("a checksum", hash.trim_ascii())?);
            if function.cfg_hash.replace(hash).is_some() {
                return Err(line.error("the function has a checksum already"));
            }
        } else if let Some(attributes) = metadata.strip_prefix("Attributes:") {
            function.attributes = line.number("attributes", attributes.trim_ascii())?;
        }
        return Ok(None);
    }

    let (place, rest) =
        line.text.split_once(':').ok_or_else(|| line.expected("`INDEX: COUNT`", line.text))?;
    let (index, discriminator) = place.split_once('.').unwrap_or((place, "0"));
    let index = line.number("a probe index", index)?;
    let location =
        Location { index, discriminator: line.number("a discriminator", discriminator)? };

    let rest = rest.trim_ascii_start();
    let (first, targets) = rest.split_once(' ').unwrap_or((rest, ""));
    if is_number(first) {
        let mut site = Site::new(location, line.number("a count", first)?);
        let mut targets = targets.trim_ascii_start();
        while !targets.is_empty() {
            let (name, count, more) = first_target(targets)
                .ok_or_else(|| line.expected("a call target, `NAME:COUNT`", targets))?;
            site.targets.push((name.into(), line.number("a count", count)?));
            targets = more.trim_ascii_start();
        }
        function.sites.push(site);
        return Ok(None);
    }
    if first == "vtables" {
        return Ok(None); // The types seen at a C++ virtual call.
    }
    let (name, total) = name_and_count(rest)
        .ok_or_else(|| line.expected("a count, or an inlined `NAME:TOTAL`", rest))?;
    Ok(Some((location, FunctionProfile { total: saturated(total), ..FunctionProfile::new(name) })))
}

/// Splits at the last colon, since a name may hold others.
fn name_and_count(text: &str) -> Option<(&str, &str)> {
    text.rsplit_once(':').filter(|(name, count)| !name.is_empty() && is_number(count))
}

/// The first target's name and count, and the text after it. A name may hold spaces too, so a
/// target ends with the first word that ends in a count.
fn first_target(targets: &str) -> Option<(&str, &str, &str)> {
    let mut end = 0;
    targets.split_inclusive(' ').find(|word| {
        end += word.len();
        word.trim_ascii_end().rsplit_once(':').is_some_and(|(_, count)| is_number(count))
    })?;
    let (name, count) = name_and_count(targets[..end].trim_ascii_end())?;
    Some((name, count, &targets[end..]))
}
