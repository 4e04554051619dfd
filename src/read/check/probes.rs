//! The rules about a file's probes and descriptors.

use object::elf;

use super::Rule;
use super::functions::{Function, Functions};
use super::link::Link;
use super::subject::{Report, Subject};
use crate::format::names::PROBES;
use crate::format::probe::Guid;
use crate::format::probe::decode::{self, Address, Malformed, ProbeReader, Record, WireProbe};
use crate::read::elf::Section;
use crate::read::{ReadError, ReadErrorKind};
use crate::util::escape::Quoted;
use crate::util::hash::Set;

pub(super) fn check(
    subject: &Subject,
    link: &mut Link,
    report: &mut Report,
) -> Result<(), ReadError> {
    let functions = Functions::of(subject);
    let mut probed = Set::default();
    for section in &subject.sections {
        if !section.holds_probes() && !section.holds_descriptors() {
            continue;
        } else if section.has(elf::SHF_COMPRESSED) {
            return Err(ReadError::new(
                ReadErrorKind::Unsupported,
                "compressed probe data cannot be read",
            )
            .at(section));
        }
        let data = subject.file.data(section)?;
        let outcome = if section.holds_descriptors() {
            let descriptors = decode::descriptors(data, subject.file.byte_order());
            descriptors.map(|all| all.iter().for_each(|descriptor| link.describe(descriptor)))
        } else {
            let mut runs = Vec::new();
            let outcome = read_runs(subject, data, &mut runs, link);
            check_runs(subject, section, &runs, &functions, report)?;
            probed.extend(runs.iter().map(|run| run.symbol));
            outcome
        };
        if let Err(error) = outcome {
            report.add(Rule::MalformedProbes, section, format_args!("is malformed at {error}"))?;
        }
    }
    link.name_probed_functions(&functions.all);
    if !subject.file.is_relocatable() {
        return check_merged(subject, report);
    }
    for function in functions.all.iter().filter(|function| !function.symbol.is_local()) {
        let is_grouped = subject.comdat_of(function.section).is_some();
        link.define(function, is_grouped, probed.contains(&function.guid));
    }
    Ok(())
}

/// Probes that count from one symbol.
struct Run {
    /// The hash of its name.
    symbol: Guid,
    lowest: i64,
    highest: i64,
}

fn read_runs(
    subject: &Subject,
    data: &[u8],
    runs: &mut Vec<Run>,
    link: &mut Link,
) -> Result<(), Malformed> {
    let mut reader = ProbeReader::new(data, subject.file.byte_order(), subject.file.pointer_size());
    let (mut symbol, mut offset, mut is_new_run) = (Guid(0), 0_i64, true);
    // After an absolute address, as LLVM 14 and BOLT write, deltas count from no symbol.
    let mut is_absolute = false;
    while let Some(record) = reader.next()? {
        match record {
            Record::Node { function, depth, .. } => {
                link.want_descriptor(function);
                if depth == 0 {
                    (symbol, offset, is_new_run) = (function, 0, true);
                }
            }
            Record::Sentinel(guid) => (symbol, offset, is_new_run) = (guid, 0, true),
            Record::Probe(WireProbe { address: Address::Absolute(_), .. }) => is_absolute = true,
            Record::Probe(_) if is_absolute => {}
            Record::Probe(WireProbe { address: Address::Delta(delta), .. }) => {
                offset = offset.saturating_add(delta);
                match runs.last_mut() {
                    Some(run) if !is_new_run => {
                        (run.lowest, run.highest) =
                            (run.lowest.min(offset), run.highest.max(offset));
                    }
                    _ => runs.push(Run { symbol, lowest: offset, highest: offset }),
                }
                is_new_run = false;
            }
        }
    }
    Ok(())
}

fn check_runs(
    subject: &Subject,
    section: &Section,
    runs: &[Run],
    functions: &Functions,
    report: &mut Report,
) -> Result<(), ReadError> {
    let is_object = subject.file.is_relocatable();
    let linked = subject.section(section.header.sh_link).filter(|_| is_object);
    let (mut code, mut too_short, mut unknown) = (Set::default(), Set::default(), None);
    for run in runs {
        let Some(function) = functions.find(run.symbol, section) else {
            unknown.get_or_insert(run.symbol);
            continue;
        };
        code.insert(function.section.index);
        if let Some(offset) = stray_offset(run, &function)
            && too_short.insert(function.symbol.index)
        {
            let rule = if is_object { Rule::ProbeBeyondFunction } else { Rule::StaleProbes };
            let (name, size) = (Quoted(function.symbol.name), function.size);
            report.add(
                rule,
                section,
                format_args!("has a probe at offset {offset} of {name}, whose size is {size}"),
            )?;
        }
    }
    // In a linked file, probes rightly outlast symbols that are stripped or collected.
    if !is_object {
        return Ok(());
    }
    if let Some(guid) = unknown {
        let problem = format_args!(
            "has probes for `{}`, but no function's name has that hash",
            guid.literal()
        );
        report.add(Rule::ProbesWithoutSymbol, section, problem)?;
    }
    if code.is_empty() {
        code.extend(linked.map(|linked| linked.index));
    }
    for code in code.iter().filter_map(|&index| subject.section(index)) {
        subject.require_one_group(
            Rule::ProbesOutsideGroup,
            section,
            ("describes", code),
            report,
        )?;
        if let Some(linked) = linked.filter(|linked| linked.index != code.index) {
            let problem = format_args!("is linked to {linked}, but describes {code}");
            report.add(Rule::ProbesLinkedElsewhere, section, problem)?;
        }
    }
    Ok(())
}

/// An empty last block has its probe at the function's end, which is no fault.
fn stray_offset(run: &Run, function: &Function) -> Option<i64> {
    let is_within = |offset: i64| u64::try_from(offset).is_ok_and(|offset| offset <= function.size);
    [run.lowest, run.highest].into_iter().find(|&offset| !is_within(offset))
}

/// Besides suffixed sections, there may be several of the plain name: mold keeps apart those
/// whose flags differ.
fn check_merged(subject: &Subject, report: &mut Report) -> Result<(), ReadError> {
    let all = || subject.sections.iter().filter(|section| section.holds_probes());
    let merged =
        all().find(|section| section.name == PROBES.as_bytes()).map(|section| section.index);
    let mut others = all().filter(|section| Some(section.index) != merged);
    let Some(first) = others.next() else { return Ok(()) };
    let problem = format!("is not merged into one `{PROBES}`{}", super::and_others(others.count()));
    report.add(Rule::UnmergedProbeSections, first, problem)
}
