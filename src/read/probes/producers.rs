//! Which compilers and linker made a file, going by the comments and notes that they leave.

use std::ops::RangeInclusive;

use crate::read::ReadError;
use crate::read::elf::File;

pub(super) struct Producers<'a> {
    /// The contents of `.comment`: a zero-terminated line from each tool.
    comment: &'a [u8],
    pub is_gold: bool,
}

impl<'a> Producers<'a> {
    pub fn of(file: &File<'a>) -> Result<Self, ReadError> {
        let mut this = Self { comment: &[], is_gold: false };
        for section in file.sections() {
            let section = section?;
            match section.name {
                b".note.gnu.gold-version" => this.is_gold = true,
                b".comment" => this.comment = file.data(&section)?,
                _ => {}
            }
        }
        Ok(this)
    }

    fn lines(&self) -> impl Iterator<Item = &'a str> {
        self.comment.split(|&byte| byte == 0).filter_map(|line| str::from_utf8(line).ok())
    }

    pub fn has_line(&self, start: &str) -> bool {
        self.lines().any(|line| line.starts_with(start))
    }

    /// Whether a clang of one of these major versions compiled any of the file.
    pub fn has_clang(&self, versions: RangeInclusive<u32>) -> bool {
        let major =
            |line: &str| line.split_once("clang version ")?.1.split('.').next()?.parse().ok();
        self.lines().filter_map(major).any(|major| versions.contains(&major))
    }
}
