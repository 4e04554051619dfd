//! Shortens a report that would not fit on a screen.
//!
//! The short form opens with how many items there are of each kind. A few of each follow, as many as
//! there is room for:
//!
//! ```text
//! 2003 changes; --all lists them all
//!   2000  member renamed: `.pseudo_probe` to `.pseudo_probe.*`
//!      3  group added
//!
//! ~ a.o: member renamed: `.pseudo_probe` to `.pseudo_probe.foo` in group [3] `foo`
//! ~ a.o: member renamed: `.pseudo_probe` to `.pseudo_probe.bar` in group [6] `bar`
//!   and 1998 more
//! ...
//! ```

use std::io::{self, Write};

use anstyle::Style;

use super::demangle::with_names_replaced;

/// The most lines that a report has without `--all`.
const SCREEN: usize = 40;
/// The same in bytes, since a line with C++ names can wrap many times.
const SCREEN_BYTES: usize = 160 * SCREEN;
/// The most items of one kind that the short form shows.
pub const EXAMPLES: usize = 3;
/// The most kinds that it counts one by one.
pub const KINDS: usize = SCREEN / 3;

/// Whether a report with these lines needs the short form. It looks at no more than fit.
pub fn is_long(lines: impl Iterator<Item = String>) -> bool {
    let lengths = Vec::from_iter(lines.take(SCREEN + 1).map(|line| line.len()));
    lengths.len() > SCREEN
        || (lengths.len() > EXAMPLES && lengths.iter().sum::<usize>() > SCREEN_BYTES)
}

/// Items that are alike.
pub struct Kind {
    pub title: String,
    pub style: Style,
    pub count: usize,
    /// The lines of the first few.
    pub examples: Vec<String>,
    /// A line to follow them.
    pub advice: Option<String>,
}

/// `total` counts the items in words. `kinds` are in the order of their importance.
pub fn write(total: &str, kinds: &[Kind], out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{total}; --all lists them all")?;
    let (listed, rest) = kinds.split_at(kinds.len().min(KINDS));
    let count_of = |kinds: &[Kind]| kinds.iter().map(|kind| kind.count).sum::<usize>();
    let width = count_of(kinds).to_string().len();
    for Kind { title, style, count, .. } in listed {
        writeln!(out, "  {count:width$}  {style}{}{style:#}", shortened(title))?;
    }
    if !rest.is_empty() {
        writeln!(out, "  {:width$}  of {} other kinds", count_of(rest), rest.len())?;
    }
    writeln!(out)?;

    let mut room = SCREEN - listed.len() - 3;
    let height = |examples| listed.iter().map(|kind| kind.lines(examples).len()).sum::<usize>();
    let examples = (1..=EXAMPLES).rfind(|&examples| height(examples) <= room).unwrap_or(1);
    for lines in listed.iter().map(|kind| kind.lines(examples)) {
        let Some(left) = room.checked_sub(lines.len()) else { break };
        lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        room = left;
    }
    Ok(())
}

impl Kind {
    fn lines(&self, examples: usize) -> Vec<String> {
        let mut lines = Vec::from_iter(self.examples.iter().take(examples).map(|it| shortened(it)));
        let more = self.count - lines.len();
        lines.extend((more > 0 && !lines.is_empty()).then(|| format!("  and {more} more")));
        lines.extend(self.advice.clone());
        lines
    }
}

/// `line` with the middle cut from each long name, and from itself if it lists many.
fn shortened(line: &str) -> String {
    fn cut(text: &str, kept: usize) -> String {
        if text.len() <= 2 * kept + 3 {
            return text.to_owned();
        }
        let (start, end) =
            (text.floor_char_boundary(kept), text.ceil_char_boundary(text.len() - kept));
        format!("{}...{}", &text[..start], &text[end..])
    }
    cut(&with_names_replaced(line, |name| cut(name, 60)), 300)
}
