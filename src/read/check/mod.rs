//! Finds layouts that lose or misplace probes at link time. `docs/check.md` explains each [`Rule`].
//!
//! ```
//! use probelf::check::{Checker, Rule};
//! use probelf::{CfgHash, Function, Object, ProbeSite, Target};
//!
//! let mut checker = Checker::new();
//! for (path, hash) in [("a.o", 1), ("b.o", 2)] {
//!     let mut object = Object::new(Target::X86_64);
//!     let mut foo = Function::new(object.symbol("foo")?);
//!     foo.comdat().cfg_hash(CfgHash(hash)).code(&[0xc3]).probe(ProbeSite::block(1).at(0));
//!     object.add_function(&foo)?;
//!     checker.add(path.as_ref(), &object.to_bytes()?)?;
//! }
//! assert_eq!(checker.finish()[0].rule, Rule::ConflictingCfgHash);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod abi;
mod counters;
mod finding;
mod functions;
mod groups;
mod link;
mod probes;
mod references;
mod subject;

use std::cmp::Reverse;
use std::path::Path;

pub use finding::{Finding, Level, Rule};
use link::Link;
use subject::{Report, Subject};

use crate::read::ReadError;
use crate::read::elf::{Budget, File, for_each_file};
use crate::util::escape::{Escaped, shown};

/// The script with which lld and GNU ld merge [suffixed](crate::ProbeNaming::Suffixed) probe
/// sections. It adds to the linker's default layout. Pass it with `-T`.
pub const LINKER_SCRIPT: &str = "\
/* Merges suffixed probe sections into the one that profilers read. For lld and GNU ld. */
SECTIONS {
  .pseudo_probe 0 : { *(.pseudo_probe .pseudo_probe.*) }
} INSERT AFTER .comment;
";

/// Checks files, each by itself and all together as the inputs of one link.
#[derive(Debug, Default)]
pub struct Checker {
    findings: Vec<Finding>,
    link: Link,
    counters: counters::Inputs,
}

impl Checker {
    /// A checker that has seen no file.
    pub fn new() -> Self {
        Self::default()
    }

    /// Checks an ELF file, or each ELF member of an archive. `path` is the file's name in findings,
    /// and is also used to find the members of a thin archive.
    ///
    /// ```
    /// use probelf::{CfgHash, Function, Object, ProbeSite, Target, check::Checker};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let mut foo = Function::new(object.symbol("foo")?);
    /// foo.comdat().cfg_hash(CfgHash(1)).code(&[0xc3]).probe(ProbeSite::block(1).at(0));
    /// object.add_function(&foo)?;
    ///
    /// let mut checker = Checker::new();
    /// checker.add("foo.o".as_ref(), &object.to_bytes()?)?;
    /// assert!(checker.add("notes.txt".as_ref(), b"some text").is_err());
    /// assert!(checker.finish().is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `data` is neither, or its headers and tables cannot be read. What was found before that
    /// point is kept.
    pub fn add(&mut self, path: &Path, data: &[u8]) -> Result<(), ReadError> {
        let shown = shown(path);
        for_each_file(path, data, |member, file| match member {
            Some(member) => self.add_file(&format!("{shown}({})", Escaped(member)), file),
            None => self.add_file(&shown.to_string(), file),
        })
    }

    fn add_file(&mut self, name: &str, file: &File) -> Result<(), ReadError> {
        let report = &mut Report {
            file: name,
            findings: &mut self.findings,
            budget: Budget::for_size(file.size()),
        };
        let subject = &Subject::read(file, report)?;
        self.link.start_file(name);
        if file.is_relocatable() {
            groups::check(subject, report)?;
            references::check(subject, report)?;
            abi::check(subject, report)?;
        }
        self.counters.check(subject, report)?;
        probes::check(subject, &mut self.link, report)
    }

    /// The findings, by rule with errors first, and then in the order of the files.
    pub fn finish(mut self) -> Vec<Finding> {
        self.link.finish(&mut self.findings);
        self.counters.finish(&mut self.findings);
        self.findings.sort_by_key(|finding| (Reverse(finding.rule.level()), finding.rule));
        self.findings
    }
}

/// The text to append to a finding that also stands for `others` more of its kind.
fn and_others(others: usize) -> String {
    if others == 0 { String::new() } else { format!(" (and {others} more like it)") }
}
