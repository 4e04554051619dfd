//! The rule that says when a file gave nothing to examine, so that silence always means "sound".

use object::elf;

use super::Rule;
use super::subject::{Report, Subject};
use crate::format::counters::{COUNTER_SECTION, RECORD_SECTION};
use crate::read::ReadError;

/// `is_asked_for` is false for a linked file that only comes along with the objects to be checked.
pub(super) fn check(
    subject: &Subject,
    is_asked_for: bool,
    report: &mut Report,
) -> Result<(), ReadError> {
    let has_profile_data = || {
        let counters = [COUNTER_SECTION, RECORD_SECTION].map(str::as_bytes);
        subject.sections.iter().any(|it| it.holds_probes() || counters.contains(&it.name))
    };
    let is_slim = || {
        let mut common = subject.symbols.iter().filter(|it| it.sym.st_shndx == elf::SHN_COMMON);
        common.any(|symbol| symbol.name == b"__gnu_lto_slim")
    };
    let problem = match subject.file.is_relocatable() {
        true if is_slim() => "holds only GCC's bytecode, as -flto writes",
        false if !is_asked_for && !has_profile_data() => return Ok(()),
        false if subject.symbols.is_empty() => "is stripped, so no probe or counter can be placed",
        false if !has_profile_data() => "is linked, and has neither probes nor counters",
        _ => return Ok(()),
    };
    report.add(Rule::NotExamined, "the file", problem)
}

/// The members of one archive that are of no format that `check` reads.
#[derive(Default)]
pub(super) struct Skipped {
    pub bitcode: usize,
    pub others: usize,
}

impl Skipped {
    /// Archives often hold a file of metadata beside their objects, so other members matter only if
    /// there is nothing else.
    pub fn problem(&self, examined: usize) -> Option<String> {
        let all = examined + self.bitcode + self.others;
        match self.bitcode {
            0 if examined > 0 => None,
            0 => Some("holds no ELF or XCOFF object".to_owned()),
            some => Some(format!("has LLVM bitcode, as -flto writes, in {some} of {all} members")),
        }
    }
}
