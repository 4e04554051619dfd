//! The rules about counters that another object, or the profile runtime, would misread.
//!
//! The runtime reads all of a program's counters in one way. Its version fixes the layout of their
//! records, and any one object can switch the whole program to another mode. So each file leaves in
//! [`Inputs`] what it assumes and what it imposes, and [`Inputs::finish`] compares them.

use object::elf;

use super::subject::{Report, Subject};
use super::{Finding, Rule, and_others};
use crate::format::counters::{
    BIAS, CONTEXT_SENSITIVE, COUNTER_SECTION, RECORD_PREFIX, RECORD_SECTION, Record, StoredRecord,
};
use crate::read::ReadError;
use crate::read::elf::{Section, Symbol};
use crate::util::escape::Quoted;
use crate::util::hash::Map;

/// A word that holds the version of the profile format, and in its top bits the runtime's mode.
const VERSION: &str = "__llvm_profile_raw_version";
/// The profile's default name, in which `%c` asks for continuous mode.
const FILE_NAME: &str = "__llvm_profile_filename";
/// Up to this version, which is LLVM 17's, a record is shorter than ours.
const LAST_SHORT_VERSION: u32 = 8;

/// The mode in which clang keeps the records out of the running program.
const CORRELATED: u64 = 1 << 59;
/// The modes that misread ordinary counters: the bit of each in [`VERSION`], and what it does.
const MODES: [(u64, &str); 3] = [
    (1 << 63, "temporal profiling, which takes a function's first counter for a time stamp"),
    (1 << 60, "single-byte coverage, which takes each counter for one byte"),
    (CORRELATED, "profile correlation, which does not read records from the program"),
];

/// What the files so far assume of the runtime, and impose on it.
#[derive(Debug, Default)]
pub(super) struct Inputs {
    /// The objects that have counter records.
    counted: Vec<Counted>,
    /// For each of [`MODES`], the first file that turns it on.
    modes: [Option<String>; MODES.len()],
    /// The first file that turns on continuous mode.
    continuous: Option<String>,
    /// The first file that needs, or is part of, a runtime with short records.
    old: Option<String>,
    /// For each COMDAT group of counters, the size of the first copy's and the file that it is in.
    groups: Map<Box<[u8]>, (u64, String)>,
}

#[derive(Debug)]
struct Counted {
    file: String,
    /// Its first section of records, as a finding shows it.
    section: String,
    /// The bits of the modes that it was compiled for.
    modes: u64,
    has_bias: bool,
    has_short_records: bool,
}

impl Inputs {
    pub fn check(&mut self, subject: &Subject, report: &mut Report) -> Result<(), ReadError> {
        let word = contents_of(subject, VERSION).and_then(|bytes| bytes.get(..8));
        let word = word.map(|bytes| subject.file.byte_order().read(bytes));
        let is_old = word.is_some_and(|word| word as u32 <= LAST_SHORT_VERSION);
        if !subject.file.is_relocatable() {
            return check_linked(subject, word.unwrap_or(0), is_old, report);
        }
        let [mut counters, mut records, mut comments] =
            [COUNTER_SECTION, RECORD_SECTION, ".comment"]
                .map(|name| subject.sections.iter().filter(move |it| it.name == name.as_bytes()));
        self.compare_groups(subject, counters.clone(), report)?;
        check_hashes(subject, report)?;

        let (records, is_compiled) = (records.next(), comments.next().is_some());
        let is_correlated = is_compiled && records.is_none() && counters.next().is_some();
        let modes = word.unwrap_or(0) | if is_correlated { CORRELATED } else { 0 };
        let has_short_records = records.is_some_and(|it| starts_with_short_record(subject, it));
        // A compiler defines the bias only when it is asked to, but our Cranelift module always
        // does.
        let bias = records.and_then(|_| symbol_named(subject, BIAS));
        let is_continuous = (is_compiled && bias.is_some())
            || contents_of(subject, FILE_NAME)
                .is_some_and(|it| it.windows(2).any(|it| it == b"%c"));

        let note = |first: &mut Option<String>, is_so: bool| {
            if is_so {
                first.get_or_insert_with(|| report.file.to_owned());
            }
        };
        note(&mut self.continuous, is_continuous);
        note(&mut self.old, is_old || has_short_records);
        for (first, (bit, _)) in self.modes.iter_mut().zip(MODES) {
            note(first, modes & bit != 0);
        }
        self.counted.extend(records.map(|section| Counted {
            file: report.file.to_owned(),
            section: section.to_string(),
            modes,
            has_bias: bias.is_some(),
            has_short_records,
        }));
        Ok(())
    }

    /// Reports the groups whose counters differ in size from those of an earlier copy.
    fn compare_groups<'s>(
        &mut self,
        subject: &Subject,
        counters: impl Iterator<Item = &'s Section<'s>>,
        report: &mut Report,
    ) -> Result<(), ReadError> {
        for section in counters {
            let Some(group) = subject.comdat_of(section) else { continue };
            let size = section.header.sh_size;
            report.budget.spend(group.signature.len() + report.file.len())?;
            let new = || (size, report.file.to_owned());
            let (first, file) = self.groups.entry(group.signature.into()).or_insert_with(new);
            if *first != size {
                let problem = format_args!("has {size} bytes of counters, but {first} in {file}");
                report.add(Rule::ConflictingCounters, group, problem)?;
            }
        }
        Ok(())
    }

    pub fn finish(&self, findings: &mut Vec<Finding>) {
        for counted in &self.counted {
            let mut report = |rule, problem: String| {
                findings.push(Finding::new(rule, &counted.file, &counted.section, problem));
            };
            if let Some(other) = self.continuous.as_ref().filter(|_| !counted.has_bias) {
                let problem =
                    format!("is counted without `{BIAS}`, but {other} turns on continuous mode");
                report(Rule::CountersWithoutBias, problem);
            }
            if let Some(other) = self.old.as_ref().filter(|_| !counted.has_short_records) {
                let problem = format!("has records for LLVM 19 or later, but {other} is older");
                report(Rule::MisreadCounters, problem);
            }
            for (first, (bit, mode)) in self.modes.iter().zip(MODES) {
                if let Some(other) = first.as_ref().filter(|_| counted.modes & bit == 0) {
                    let problem = format!("has ordinary counters, but {other} turns on {mode}");
                    report(Rule::MisreadCounters, problem);
                }
            }
        }
    }
}

/// Reports a linked file whose runtime misreads the records that probelf wrote.
fn check_linked(
    subject: &Subject,
    mut modes: u64,
    is_old: bool,
    report: &mut Report,
) -> Result<(), ReadError> {
    let Some(section) = section_named(subject, RECORD_SECTION) else { return Ok(()) };
    if is_old {
        let mut records = subject.file.data(section)?.chunks(short_record_size(subject));
        if !records.all(|record| is_short_record(subject, record)) {
            let problem = "has records for LLVM 19 or later, but the profile runtime is older";
            report.add(Rule::MisreadCounters, section, problem)?;
        }
    }
    if section_named(subject, "__llvm_covdata").is_some() {
        modes |= CORRELATED;
    }
    for (_, mode) in MODES.into_iter().filter(|mode| modes & mode.0 != 0) {
        if let Some((symbol, _)) = own_records(subject).next() {
            let problem = format_args!("has ordinary counters, but the program uses {mode}");
            report.add(Rule::MisreadCounters, symbol, problem)?;
        }
    }
    Ok(())
}

fn check_hashes(subject: &Subject, report: &mut Report) -> Result<(), ReadError> {
    let mut marked = own_records(subject).filter(|it| it.1.hash.0 & CONTEXT_SENSITIVE != 0);
    let Some((symbol, record)) = marked.next() else { return Ok(()) };
    let (culprit, others) = (format!("record {}", Quoted(symbol.name)), and_others(marked.count()));
    let problem = format_args!("has the hash {}, in which bit 60 is set{others}", record.hash);
    report.add(Rule::ContextSensitiveHash, culprit, problem)
}

/// The records that probelf wrote. Unlike ours, a compiler's record has a symbol only if it is weak
/// and hidden, or if it profiles values.
fn own_records<'s>(subject: &'s Subject) -> impl Iterator<Item = (&'s Symbol<'s>, Record)> {
    let (byte_order, pointer_size) = (subject.file.byte_order(), subject.file.pointer_size());
    subject.symbols.iter().filter_map(move |symbol| {
        let is_own = symbol.name.starts_with(RECORD_PREFIX.as_bytes())
            && symbol.is_local()
            && symbol.sym.st_other.visibility() == elf::STV_DEFAULT;
        let bytes = is_own.then(|| contents(subject, symbol))??;
        let stored = StoredRecord::decode(
            bytes.get(..Record::size(pointer_size))?,
            byte_order,
            pointer_size,
        );
        (!stored.has_values).then_some((symbol, stored.record))
    })
}

fn short_record_size(subject: &Subject) -> usize {
    if subject.file.is_64() { 48 } else { 40 }
}

/// A short record has its number of counters, which is never 0, where ours has a null pointer.
fn is_short_record(subject: &Subject, bytes: &[u8]) -> bool {
    let count = 16 + 3 * subject.file.pointer_size();
    bytes.get(count..count + 4).is_some_and(|count| count != [0; 4])
}

fn starts_with_short_record(subject: &Subject, section: &Section) -> bool {
    subject.file.data(section).is_ok_and(|bytes| {
        bytes.len().is_multiple_of(short_record_size(subject)) && is_short_record(subject, bytes)
    })
}

fn section_named<'s>(subject: &'s Subject, name: &str) -> Option<&'s Section<'s>> {
    subject.sections.iter().find(|section| section.name == name.as_bytes())
}

fn symbol_named<'s>(subject: &'s Subject, name: &str) -> Option<&'s Symbol<'s>> {
    subject.symbols.iter().find(|symbol| symbol.name == name.as_bytes())
}

fn contents_of<'s>(subject: &'s Subject, name: &str) -> Option<&'s [u8]> {
    contents(subject, symbol_named(subject, name)?)
}

/// The bytes that a symbol covers, if the file has them.
fn contents<'s>(subject: &'s Subject, symbol: &Symbol) -> Option<&'s [u8]> {
    let section = subject.section_of(symbol)?;
    let start = symbol.sym.st_value.checked_sub(section.header.sh_addr)?.try_into().ok()?;
    subject.file.data(section).ok()?.get(start..)?.get(..symbol.sym.st_size.try_into().ok()?)
}
