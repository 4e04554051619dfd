//! Builds a [`Dump`] from the classified lines of a text dump.
//!
//! Apart from blank lines and remarks, a dump has this shape, in the terms of [`Kind`]:
//!
//! ```text
//! dump  = file+
//! file  = Title? (NoGroups | group+)
//! group = Heading Columns? Row*        with as many rows as the heading counts
//! ```
//!
//! Other text around the groups is skipped, so that a whole terminal log can serve as a golden. But
//! a damaged dump must be an error, or a test would quietly compare against only a part of it.
//!
//! The hard case is a row, because readelf's section table has rows of the same form. A row is a
//! member while the last heading still lacks some. After that, `[7] .text.bar` is an error: either
//! the heading's count is too low, or a heading is missing. A row is skipped as part of another
//! table only if no group is open, and it has more columns or follows unrelated text.

use bstr::ByteSlice;

use super::lines::{Kind, Line, lines};
use crate::read::elf::Budget;
use crate::read::groups::{Dump, FileGroups, Heading, mention_size};
use crate::util::escape::{Escaped, Quoted};

/// What is wrong with a text dump, and on which line.
#[derive(Debug, thiserror::Error)]
#[error("{line}: {message}")]
pub(super) struct Mistake {
    line: usize,
    message: String,
}

impl Mistake {
    pub fn on(line: usize, message: &str) -> Self {
        Self { line, message: message.to_owned() }
    }

    /// A mistake on `line`. If that has a FileCheck pattern, the likely cause, it adds a hint.
    pub fn at(line: &Line, message: &str) -> Self {
        let has_pattern = line.text.contains_str("{{") || line.text.contains_str("[[");
        let hint = if has_pattern { "; write FileCheck patterns out in full" } else { "" };
        Self { line: line.number, message: format!("{message}{hint}") }
    }
}

/// Parses a text dump. Returns `None` if `text` has neither a group nor the line that says there
/// are none.
pub(super) fn parse(text: &[u8]) -> Result<Option<Dump>, Mistake> {
    let mut parser = Parser::default();
    let mut budget = Budget::for_size(text.len());
    for line in lines(text) {
        parser.read(&line)?;
        if let (Kind::Heading(_) | Kind::Row { .. }, Some((heading, _))) = (line.kind, &parser.open)
        {
            let spent = budget.spend(mention_size(&parser.file.title, heading.symbol));
            spent.map_err(|error| Mistake::at(&line, &error.to_string()))?;
        }
    }
    parser.finish()
}

#[derive(Default)]
struct Parser<'a> {
    /// The files that are complete.
    dump: Dump,
    /// The file being read.
    file: FileGroups,
    /// Whether that file has the line that says it has no groups.
    says_no_groups: bool,
    /// The line number of the last `File:` title, until a heading or a no-groups line follows it.
    bare_title: Option<usize>,
    /// The heading of the group being read, and its line number. The group stays open after its
    /// last member, until a heading, a title or other text comes, so that extra rows are noticed.
    open: Option<(Heading<'a>, usize)>,
    /// How many members the open group has so far.
    members: usize,
    /// Whether unrelated text has come since the last heading. Rows then belong to some other
    /// table.
    in_other_text: bool,
}

impl<'a> Parser<'a> {
    fn read(&mut self, line: &Line<'a>) -> Result<(), Mistake> {
        const NO_HEADING: &str = "the heading of this group is missing";
        match line.kind {
            Kind::Blank | Kind::Remark => {}
            Kind::Columns if self.open.is_some() && self.members == 0 => {}
            Kind::Columns => return Err(Mistake::at(line, NO_HEADING)),
            Kind::Row { index, name } if self.members_awaited() > 0 => {
                self.file.add_member(index, name);
                self.members += 1;
            }
            // No group needs this row. It is an error unless it can be part of another table, such
            // as the section table, whose rows have more columns.
            Kind::Row { name, .. }
                if self.open.is_some()
                    || (!self.in_other_text && name.find_byteset(b" \t").is_none()) =>
            {
                return Err(match self.open {
                    Some((heading, _)) => Mistake::at(line, &miscounted(&heading, "more follow")),
                    None => Mistake::at(line, NO_HEADING),
                });
            }
            Kind::Other if self.members_awaited() > 0 && !line.directive.is_empty() => {
                return Err(Mistake::at(line, "expected a member, such as `[4] .text.foo`"));
            }
            Kind::Row { .. } | Kind::Other => {
                self.close_group()?;
                self.in_other_text = true;
            }
            Kind::BrokenHeading => {
                let message =
                    format!("this group heading is cut off or malformed: {}", Escaped(line.text));
                return Err(Mistake::at(line, &message));
            }
            Kind::Title(title) => {
                self.close_file()?;
                (self.file.title, self.file.is_titled) = (title.into(), true);
                self.bare_title = Some(line.number);
            }
            Kind::Heading(heading) if !self.says_no_groups => self.open_group(heading, line)?,
            Kind::NoGroups if self.file.groups.is_empty() => {
                (self.says_no_groups, self.bare_title) = (true, None);
            }
            Kind::Heading(_) | Kind::NoGroups => {
                return Err(Mistake::at(
                    line,
                    "the dump both lists groups and says there are none",
                ));
            }
        }
        Ok(())
    }

    /// How many members the open group still lacks, by its heading's count.
    fn members_awaited(&self) -> usize {
        self.open.map_or(0, |(heading, _)| heading.count - self.members)
    }

    fn open_group(&mut self, heading: Heading<'a>, line: &Line) -> Result<(), Mistake> {
        self.close_group()?;
        self.file.add_group(&heading, heading.symbol);
        (self.open, self.bare_title, self.in_other_text) =
            (Some((heading, line.number)), None, false);
        Ok(())
    }

    /// Ends the open group, if any. It is an error if members are missing.
    fn close_group(&mut self) -> Result<(), Mistake> {
        let Some((heading, line)) = self.open.take() else { return Ok(()) };
        if self.members < heading.count {
            let found = format!("the dump is cut off after {}", self.members);
            return Err(Mistake { line, message: miscounted(&heading, &found) });
        }
        self.members = 0;
        Ok(())
    }

    /// Ends the current file. One that has only a title is dropped, because GNU readelf prints just
    /// that for an archive member that is not ELF.
    fn close_file(&mut self) -> Result<(), Mistake> {
        self.close_group()?;
        let file = std::mem::take(&mut self.file);
        if std::mem::take(&mut self.says_no_groups) || !file.groups.is_empty() {
            self.dump.files.push(file);
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Option<Dump>, Mistake> {
        self.close_file()?;
        match self.bare_title {
            _ if self.dump.files.is_empty() => Ok(None),
            Some(line) => {
                Err(Mistake { line, message: "the dump is cut off after this title".to_owned() })
            }
            None => {
                self.dump.is_from_text = true;
                Ok(Some(self.dump))
            }
        }
    }
}

fn miscounted(heading: &Heading, found: &str) -> String {
    format!("group {} counts {} sections, but {found}", Quoted(heading.symbol), heading.count)
}
