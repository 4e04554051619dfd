//! Predicts what a link will refuse, lose or misplace. `docs/check.md` explains each [`Rule`].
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
mod acceptance;
mod counters;
mod coverage;
mod data;
mod finding;
mod functions;
mod groups;
mod harms;
mod link;
mod linker;
mod probes;
mod profile_tools;
mod references;
mod resolve;
mod subject;
mod unwind;
mod vtables;
mod xcoff;

use std::cmp::Reverse;
use std::ops::Range;
use std::path::{Path, PathBuf};

use twox_hash::XxHash3_64;

pub use finding::{Finding, Level, Rule};
use link::Link;
pub use linker::Linker;
pub use resolve::Explanation;
use subject::{Report, Subject};

use crate::read::ReadError;
use crate::read::elf::{File, for_each_member, is_archive, is_bitcode, is_elf, is_xcoff};
use crate::util::escape::{Escaped, shown};
use crate::util::hash::{Map, Set};

/// The script with which lld and GNU ld merge [suffixed](crate::ProbeNaming::Suffixed) probe
/// sections. It adds to the linker's default layout. Pass it with `-T`.
pub const LINKER_SCRIPT: &str = "\
/* Merges suffixed probe sections into the one that profilers read. For lld and GNU ld. */
SECTIONS {
  .pseudo_probe 0 : { *(.pseudo_probe .pseudo_probe.*) }
} INSERT AFTER .comment;
";

/// Checks files, each by itself and all together as the inputs of one link. Add them in the order
/// in which the linker is given them.
#[derive(Debug, Default)]
pub struct Checker {
    findings: Vec<Finding>,
    together: Together,
    is_each_alone: bool,
    /// The findings of the file that a real link made.
    of_output: Vec<Finding>,
    watch: Option<resolve::Watch>,
    /// The objects of each archive so far, by its identity.
    archives: Map<ArchiveId, Range<usize>>,
    /// The levels that the caller chose for rules. `None` leaves a rule out.
    levels: Map<Rule, Option<Level>>,
}

/// What the rules about a whole link keep of its files.
#[derive(Debug, Default)]
struct Together {
    link: Link,
    counters: counters::Inputs,
    objects: resolve::Inputs,
    variables: resolve::Variables,
}

impl Together {
    fn finish(self, findings: &mut Vec<Finding>) {
        self.objects.finish(&self.variables, findings);
        self.link.finish(findings);
        self.counters.finish(findings);
    }
}

/// Two archives with equal bytes are the same to a linker, whatever their paths. A thin one only names
/// its members, so its folder counts too.
#[derive(Debug, PartialEq, Eq, Hash)]
struct ArchiveId {
    hash: u64,
    folder: Option<PathBuf>,
}

impl ArchiveId {
    fn of(path: &Path, data: &[u8]) -> Self {
        let folder = || path.with_file_name(".").canonicalize().unwrap_or_else(|_| path.to_owned());
        let is_thin = data.starts_with(&object::archive::THIN_MAGIC);
        Self { hash: XxHash3_64::oneshot(data), folder: is_thin.then(folder) }
    }
}

impl Checker {
    /// A checker that has seen no file.
    pub fn new() -> Self {
        Self::default()
    }

    /// Checks an ELF or XCOFF file, or each in an archive. `path` is the file's name in findings,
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
        let start = self.together.objects.object_count();
        let id = (is_archive(data) && !self.is_each_alone).then(|| ArchiveId::of(path, data));
        if let Some(members) = id.as_ref().and_then(|id| self.archives.get(id)) {
            self.together.objects.add_file(members.clone());
            return Ok(());
        }
        let outcome = self.add_members(path, data);
        let objects = start..self.together.objects.object_count();
        self.archives.extend(id.filter(|_| outcome.is_ok()).map(|id| (id, objects.clone())));
        self.together.objects.add_file(objects);
        outcome
    }

    fn add_members(&mut self, path: &Path, data: &[u8]) -> Result<(), ReadError> {
        let (path_shown, archive) = (shown(path).to_string(), self.together.objects.object_count());
        let (mut examined, mut skipped) = (0, coverage::Skipped::default());
        for_each_member(path, data, |member, bytes| {
            let name = match member {
                Some(member) => format!("{path_shown}({})", Escaped(member)),
                None => path_shown.clone(),
            };
            if is_xcoff(bytes) {
                xcoff::check(bytes, &mut Report::new(&name, bytes.len(), &mut self.findings))?;
            } else if is_elf(bytes) || member.is_none() {
                let outcome = self.add_file(&name, member.map(|_| archive), &File::parse(bytes)?);
                if self.is_each_alone {
                    std::mem::take(&mut self.together).finish(&mut self.findings);
                }
                outcome?;
            } else {
                *if is_bitcode(bytes) { &mut skipped.bitcode } else { &mut skipped.others } += 1;
                return Ok(());
            }
            examined += 1;
            Ok(())
        })?;
        let finding = |it| Finding::new(Rule::NotExamined, &path_shown, "the archive", it);
        self.findings.extend(skipped.problem(examined).map(finding));
        Ok(())
    }

    /// Records a file of the link that cannot be checked, so that it gets a finding of
    /// [`Rule::NotExamined`]. `what` says what it is, such as "LLVM bitcode".
    pub fn pass_over(&mut self, path: &Path, what: &str) {
        let (file, problem) = (shown(path).to_string(), format_args!("is {}", Escaped(what)));
        self.findings.push(Finding::new(Rule::NotExamined, &file, "the file", problem));
    }

    /// `archive` is the same number for all members of one archive.
    fn add_file(
        &mut self,
        name: &str,
        archive: Option<usize>,
        file: &File,
    ) -> Result<(), ReadError> {
        let Together { link, counters, objects, variables } = &mut self.together;
        if let Some(witness) = objects.witness.as_mut().filter(|_| !file.is_relocatable()) {
            return witness.add_shared_library(file.bytes());
        }
        let first_finding = self.findings.len();
        let report = &mut Report::new(name, file.size(), &mut self.findings);
        let subject = &Subject::read(file, report)?;
        link.start_file(name);
        coverage::check(subject, !self.is_each_alone, report)?;
        if file.is_relocatable() {
            objects.start_object(name, archive.filter(|_| !self.is_each_alone), subject);
            if let Some(watch) = &mut self.watch {
                watch.add(objects, subject, &mut report.budget)?;
            }
            variables.add(objects, subject, &mut report.budget)?;
            groups::check(subject, objects, report)?;
            acceptance::check(subject, objects, report)?;
            references::check(subject, objects, report)?;
            unwind::check(subject, objects, report)?;
            data::check(subject, report)?;
            abi::check(subject, report)?;
            objects.end_object(first_finding..report.findings.len());
        }
        counters.check(subject, report)?;
        probes::check(subject, link, report)
    }

    /// A checker for files that are not one link, such as those of a build folder. It checks each
    /// object, and each member of an archive, as if it were the only one.
    pub fn each_alone() -> Self {
        Self { is_each_alone: true, ..Self::default() }
    }

    /// Says that the link has really run, and with which linker. Call this first. Then [add](Self::add)
    /// the objects, archive members and shared libraries that the linker loaded, in its order.
    ///
    /// `output` is the name and the contents of the file that it made, or `None` if it failed. That
    /// file is checked too. Its symbols show what `--gc-sections` dropped, so if it is stripped,
    /// what a link loses in silence gives only a warning.
    ///
    /// ```
    /// use probelf::check::{Checker, Linker, Rule};
    /// use probelf::{Function, Group, Object, Target};
    ///
    /// let mut checker = Checker::new();
    /// checker.follow(Linker::Gold, None)?;
    /// for name in ["a.o", "libb.a(b.o)"] {
    ///     let mut object = Object::new(Target::X86_64);
    ///     let group = Group::Comdat(object.symbol(name)?);
    ///     let foo = probelf::Symbol::new(object.symbol("foo")?).binding(probelf::Binding::Global);
    ///     object.add_function(Function::new(foo).group(group).code(&[0xc3]))?;
    ///     checker.add(name.as_ref(), &object.to_bytes()?)?;
    /// }
    /// let finding = &checker.finish()[0];
    /// assert_eq!(finding.rule, Rule::DuplicateDefinition);
    /// assert_eq!(finding.linkers, [Linker::Gold]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `output` is an ELF file whose headers and tables cannot be read.
    pub fn follow(
        &mut self,
        linker: Linker,
        output: Option<(&Path, &[u8])>,
    ) -> Result<&mut Self, ReadError> {
        self.together.objects.witness = Some(resolve::Witness::new(linker, output.map(|it| it.1)));
        if let Some((path, data)) = output.filter(|output| is_elf(output.1)) {
            let mut alone = Self::each_alone();
            alone.add(path, data)?;
            self.of_output = alone.findings;
            for finding in self.of_output.iter_mut().filter(|it| !it.linkers.is_empty()) {
                if !finding.linkers.contains(&linker) {
                    finding.level = Level::Warning;
                }
            }
        }
        Ok(self)
    }

    /// The findings, by rule with errors first, and then in the order of the files.
    pub fn finish(mut self) -> Vec<Finding> {
        self.together.finish(&mut self.findings);
        // The output inherits the faults of its inputs, where they are easier to act on.
        let of_inputs = Set::from_iter(self.findings.iter().map(|finding| finding.rule));
        self.findings.extend(self.of_output.into_iter().filter(|it| !of_inputs.contains(&it.rule)));
        self.findings.retain_mut(|finding| match self.levels.get(&finding.rule) {
            Some(Some(level)) => {
                finding.level = *level;
                true
            }
            chosen => chosen.is_none(),
        });
        self.findings.sort_by_key(|finding| (Reverse(finding.level), finding.rule));
        self.findings
    }

    /// Makes the findings of `rule` errors. This undoes an earlier [`allow`](Self::allow).
    pub fn deny(&mut self, rule: Rule) -> &mut Self {
        self.levels.insert(rule, Some(Level::Error));
        self
    }

    /// Leaves out the findings of `rule`. This undoes an earlier [`deny`](Self::deny).
    pub fn allow(&mut self, rule: Rule) -> &mut Self {
        self.levels.insert(rule, None);
        self
    }

    /// A checker that also gathers an [`explanation`](Self::explanation) of the groups that have
    /// this signature.
    ///
    /// ```
    /// use probelf::{Function, Object, Target, check::Checker};
    ///
    /// let mut checker = Checker::explaining(b"foo");
    /// for path in ["a.o", "b.o"] {
    ///     let mut object = Object::new(Target::X86_64);
    ///     let mut foo = Function::new(object.symbol("foo")?);
    ///     object.add_function(foo.comdat().code(&[0xc3]))?;
    ///     checker.add(path.as_ref(), &object.to_bytes()?)?;
    /// }
    /// let text = checker.explanation().unwrap().to_string();
    /// assert!(text.ends_with("is the same as the copy in a.o\n"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn explaining(signature: &[u8]) -> Self {
        Self { watch: Some(resolve::Watch::new(signature)), ..Self::default() }
    }

    /// Each copy of the group named to [`explaining`](Self::explaining), which of them wins, and how
    /// they differ. `None` if no file so far has such a group.
    pub fn explanation(&self) -> Option<Explanation> {
        self.watch.as_ref()?.explanation(&self.together.objects)
    }
}

/// The text to append to a finding that also stands for `others` more of its kind.
fn and_others(others: usize) -> String {
    if others == 0 { String::new() } else { format!(" (and {others} more like it)") }
}
