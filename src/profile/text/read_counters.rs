//! The text form of an instrumentation profile: flags such as `:ir`, then one value per line.
//!
//! A record is a name, a checksum, a number of counters and their values. Coverage bitmaps and
//! value profiles may follow, and are skipped.

use std::iter::Peekable;

use super::lines::{Line, is_number, lines};
use crate::format::probe::CfgHash;
use crate::profile::error::ParseError;
use crate::profile::function::{FunctionProfile, Site};
use crate::profile::merge::Records;
use crate::profile::{Profile, ProfileKind};
use crate::util::escape::Quoted;

/// Whether `text` is in this format. A sample profile has no flags, and no number alone on a line.
pub(super) fn recognizes(text: &str) -> bool {
    lines(text).take(2).any(|line| is_number(line.text) || is_flag(&line))
}

fn is_flag(line: &Line) -> bool {
    line.text.strip_prefix(':').is_some_and(|flag| !flag.contains(':'))
}

pub(super) fn parse(text: &str) -> Result<Profile, ParseError> {
    let (mut lines, mut profile) =
        (lines(text).peekable(), Profile::new(ProfileKind::Counters, Vec::new()));
    while let Some(flag) = lines.next_if(is_flag) {
        let unknown = || flag.expected("the flag of a profile of counts, such as `:ir`", flag.text);
        profile.instrumentation =
            profile.instrumentation.with_flag(flag.text).ok_or_else(unknown)?;
    }
    let mut functions = Vec::new();
    while let Some(name) = lines.next() {
        let mut record = RecordReader { name, lines: &mut lines };
        functions.push(record.read_counts()?);
        profile.has_unread_data |= record.skip_the_rest()?;
    }
    Ok(Profile { records: Records::new(functions), ..profile })
}

/// Reads the lines that follow a function's name.
struct RecordReader<'a, 'text, I: Iterator> {
    name: Line<'text>,
    lines: &'a mut Peekable<I>,
}

impl<'text, I: Iterator<Item = Line<'text>>> RecordReader<'_, 'text, I> {
    fn read_counts(&mut self) -> Result<FunctionProfile, ParseError> {
        let mut function = FunctionProfile::new(self.name.text);
        function.cfg_hash = Some(CfgHash(self.number("a checksum")?));
        for index in 1..=self.number::<u32>("the number of counters")? {
            function.sites.push(Site::new(index, self.number("a count")?));
        }
        function.sum_up();
        Ok(function)
    }

    /// Skips the bitmap and the value profiles, and returns whether there were any.
    fn skip_the_rest(&mut self) -> Result<bool, ParseError> {
        let bitmap = self.lines.next_if(|line| is_bitmap_size(line.text));
        if let Some(line) = bitmap {
            self.skip(line.number("the size of a bitmap", &line.text[1..])?, "a bitmap byte")?;
        }
        let has_values = self.lines.peek().is_some_and(|line| is_number(line.text));
        if has_values {
            self.skip_value_profiles()?;
        }
        Ok(bitmap.is_some() || has_values)
    }

    fn skip_value_profiles(&mut self) -> Result<(), ParseError> {
        for _ in 0..self.number::<u32>("the number of value kinds")? {
            self.number::<u32>("a value kind")?;
            for _ in 0..self.number::<u32>("the number of value sites")? {
                let values = self.number("the number of values")?;
                self.skip(values, "a value")?;
            }
        }
        Ok(())
    }

    fn skip(&mut self, lines: u32, what: &str) -> Result<(), ParseError> {
        (0..lines).try_for_each(|_| self.next(what).map(drop))
    }

    fn number<T: std::str::FromStr>(&mut self, what: &str) -> Result<T, ParseError> {
        let line = self.next(what)?;
        line.number(what, line.text)
    }

    fn next(&mut self, what: &str) -> Result<Line<'text>, ParseError> {
        self.lines.next().ok_or_else(|| {
            let name = Quoted(self.name.text);
            self.name.error(format!("the text ends where the record of {name} needs {what}"))
        })
    }
}

fn is_bitmap_size(text: &str) -> bool {
    text.strip_prefix('$').is_some_and(is_number)
}
