//! The text form of an instrumentation profile: flags such as `:ir`, then one value per line.
//!
//! A record is a name, a checksum, a number of counters and their values. Coverage bitmaps and
//! value profiles may follow, and are skipped.

use std::iter::Peekable;

use super::FunctionProfile;
use super::lines::{Line, ParseError, is_number, lines};
use crate::format::probe::CfgHash;
use crate::util::escape::Quoted;

/// The flags under which a record holds plain counts.
const FLAGS: [&str; 6] =
    [":fe", ":ir", ":csir", ":entry_first", ":not_entry_first", ":instrument_loop_entries"];

/// Only here does a number stand alone on a line, or a flag on the first.
pub(super) fn recognizes(text: &str) -> bool {
    lines(text).take(2).any(|line| is_number(line.text) || is_flag(&line))
}

fn is_flag(line: &Line) -> bool {
    line.text.strip_prefix(':').is_some_and(|flag| !flag.contains(':'))
}

pub(super) fn parse(text: &str) -> Result<Vec<FunctionProfile>, ParseError> {
    let mut lines = lines(text).peekable();
    while let Some(flag) = lines.next_if(is_flag) {
        if !FLAGS.iter().any(|known| flag.text.eq_ignore_ascii_case(known)) {
            return Err(flag.expected("the flag of a profile of counts, such as `:ir`", flag.text));
        }
    }
    let mut records = Vec::new();
    while let Some(name) = lines.next() {
        records.push(Record { name, lines: &mut lines }.read()?);
    }
    Ok(records)
}

struct Record<'a, 'text, I: Iterator> {
    name: Line<'text>,
    lines: &'a mut Peekable<I>,
}

impl<'text, I: Iterator<Item = Line<'text>>> Record<'_, 'text, I> {
    fn read(mut self) -> Result<FunctionProfile, ParseError> {
        let mut function = FunctionProfile::new(self.name.text);
        function.cfg_hash = Some(CfgHash(self.number("a checksum")?));
        for index in 1..=self.number("the number of counters")? {
            function.site(index).add_count(self.number("a count")?);
        }
        if let Some(line) = self.lines.next_if(|line| is_bitmap_size(line.text)) {
            self.skip(line.number("the size of a bitmap", &line.text[1..])?, "a bitmap byte")?;
        }
        if self.lines.peek().is_some_and(|line| is_number(line.text)) {
            self.skip_value_profiles()?;
        }
        Ok(function)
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
