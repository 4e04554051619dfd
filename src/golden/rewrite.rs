//! Puts a new dump in the place of an old one, and keeps the text around it.

use std::borrow::Cow;
use std::path::Path;

use bstr::ByteSlice;

use super::error::{DumpError, DumpErrorKind::NotBlessable};
use super::lines::{Kind, Line, lines, raw_lines};
use super::parse::Mistake;
use super::sorted::{self, Parsed};
use super::source::Contents;

/// The contents of a golden file that is about to be blessed.
pub(super) struct Old<'a> {
    path: &'a Path,
    text: Cow<'a, [u8]>,
    /// What it holds, if it is in the sorted form.
    pub sorted: Option<Parsed>,
}

impl<'a> Old<'a> {
    pub fn read(path: &'a Path, contents: &'a [u8]) -> Result<Self, DumpError> {
        let text = match Contents::of(path, contents) {
            Contents::Binary => return Err(refusal(path, "an object or archive")),
            Contents::Spec(_) => return Err(refusal(path, "a spec")),
            Contents::Text(text) => text,
        };
        // Where a damaged sorted golden ends is not known, so blessing it could lose other text.
        let sorted = sorted::find(&text).then(|| sorted::parse(&text)).transpose();
        let sorted = sorted.map_err(|mistake| DumpError::located(NotBlessable, path, mistake))?;
        Ok(Self { path, text, sorted })
    }

    /// The file with `new` in place of its dump.
    pub fn replaced_by(&self, new: &[u8]) -> Result<Vec<u8>, DumpError> {
        let (path, old) = (self.path, &*self.text);
        let located = |mistake| DumpError::located(NotBlessable, path, mistake);
        let (place, prefix) = match &self.sorted {
            _ if old.trim_ascii().is_empty() => return Ok(new.to_vec()),
            Some(Parsed { comment: Some(line), .. }) => {
                return Err(located(Mistake::on(*line, WOULD_LOSE)));
            }
            Some(parsed) => (parsed.place.clone(), &[][..]),
            None => {
                let found = extent(old).map_err(located)?;
                let (first, end) =
                    found.ok_or_else(|| refusal(path, "this file, which holds none"))?;
                if !first.directive.is_empty() && sorted::find(new) {
                    let message = "the sorted form cannot have FileCheck prefixes";
                    return Err(located(Mistake::at(&first, message)));
                }
                (first.place.start..end, check_prefix(first.directive))
            }
        };
        let (before, after) = (&old[..place.start], &old[place.end..]);
        // readelf's output may start with a blank line. At the top of a file, that replaces the old
        // blank lines. After other text or with a prefix, the old spacing is kept instead.
        let is_at_top = before.trim_ascii().is_empty() && prefix.is_empty();
        let (before, new) =
            if is_at_top { (&[][..], new) } else { (before, new.trim_ascii_start()) };
        let first_line = raw_lines(&old[place.clone()]).next().map_or(0, |(line, _)| line.end);
        let line_break = if old[place][..first_line].ends_with(b"\r\n") { "\r\n" } else { "\n" };
        Ok([before, &styled(new, prefix, line_break), after].concat())
    }
}

const WOULD_LOSE: &str = "blessing would lose this line; move it above or below the dump";

fn refusal(path: &Path, what: &str) -> DumpError {
    DumpError::new(NotBlessable, path, format_args!("only a dump can be blessed, not {what}"))
}

/// Finds the dump in `text`, and returns its first line and the offset at which it ends.
///
/// This does not use `parse`, since a damaged dump can be blessed too. It fails if replacing the
/// dump would lose something: other text in the middle of it, or a second FileCheck prefix.
fn extent(text: &[u8]) -> Result<Option<(Line<'_>, usize)>, Mistake> {
    let (mut first, mut end, mut is_dump) = (None::<Line>, 0, false);
    // `foreign` is the first line after the dump's start that is not part of it. That is harmless
    // unless more of the dump follows.
    let (mut foreign, mut in_group) = (None, false);
    for line in lines(text) {
        match line.kind {
            Kind::Blank => continue,
            Kind::Heading(_) | Kind::NoGroups => is_dump = true,
            Kind::Title(_) | Kind::BrokenHeading | Kind::Columns => {}
            Kind::Row { .. } if in_group => {}
            Kind::Row { .. } | Kind::Remark | Kind::Other => {
                in_group &= line.kind == Kind::Remark;
                foreign = foreign.or(first.is_some().then_some(line));
                continue;
            }
        }
        if let Some(foreign) = &foreign {
            return Err(Mistake::at(foreign, WOULD_LOSE));
        }
        if first.as_ref().is_some_and(|first| {
            check_prefix(first.directive).trim_ascii() != check_prefix(line.directive).trim_ascii()
        }) {
            return Err(Mistake::at(&line, "blessing would lose this second FileCheck prefix"));
        }
        (end, in_group) = (line.place.end, true);
        first.get_or_insert(line);
    }
    Ok(first.filter(|_| is_dump).map(|first| (first, end)))
}

/// A directive without its suffix: `# CHECK` for `# CHECK-NEXT`.
fn check_prefix(directive: &[u8]) -> &[u8] {
    let suffixes = ["-NEXT", "-DAG", "-LABEL"];
    suffixes
        .iter()
        .find_map(|suffix| directive.strip_suffix(suffix.as_bytes()))
        .unwrap_or(directive)
}

/// Gives a dump the old file's line breaks and FileCheck prefix, if it had one. A line that
/// directly follows another gets `-NEXT`.
fn styled(dump: &[u8], prefix: &[u8], line_break: &str) -> Vec<u8> {
    let mut styled = Vec::with_capacity(dump.len());
    let mut follows_text = false;
    for line in dump.lines() {
        if !prefix.is_empty() && !line.is_empty() {
            styled.extend(prefix);
            styled.extend(if follows_text { b"-NEXT: " } else { b":      " });
        }
        styled.extend(line);
        styled.extend(line_break.as_bytes());
        follows_text = !line.is_empty();
    }
    styled
}
