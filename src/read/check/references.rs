//! The rules about what an object's relocations point at.

use object::elf;

use super::Rule;
use super::subject::{Report, Subject};
use crate::format::counters;
use crate::read::ReadError;
use crate::read::elf::{Rel, Section, Symbol};
use crate::util::escape::Quoted;
use crate::util::hash::Set;

pub(super) fn check(subject: &Subject, report: &mut Report) -> Result<(), ReadError> {
    // Report each pair of a section and a group once, however many references go between them.
    let mut reported = Set::default();
    for table in subject.sections.iter().filter(|section| section.holds_relocations()) {
        let Some(source) = subject.section(table.header.sh_info) else { continue };
        let needs_live_targets = source.has(elf::SHF_ALLOC) && !may_refer_to_discarded_code(source);
        let is_loose_record = source.name == counters::RECORD_SECTION.as_bytes()
            && subject.comdat_of(source).is_none();
        if !needs_live_targets && !is_loose_record && !source.holds_probes() {
            continue;
        }
        for relocation in subject.file.relocations(table)? {
            let Some(symbol) = subject.symbols.get(relocation.r_sym as usize) else {
                return Err(ReadError::malformed(format_args!(
                    "there is no symbol {}",
                    relocation.r_sym
                ))
                .at(table));
            };
            if is_loose_record
                && symbol.is_weak()
                && is_counter_pointer(subject, &relocation, symbol)
            {
                let problem = format_args!(
                    "is in no COMDAT group, but points at the weak counters {}",
                    Quoted(symbol.name)
                );
                report.add(Rule::WeakCounters, source, problem)?;
            }
            let Some(target) = subject.section_of(symbol) else { continue };
            let group = subject.group_of(target);
            if subject.in_one_group(source, target) {
                continue;
            }
            let mut is_new = || reported.insert((source.index, group.map(|group| group.index)));
            if source.holds_probes() {
                // Up to LLVM 15, a probe section has no link, and its relocations are what show
                // which code it describes.
                if subject.section(source.header.sh_link).is_none() && is_new() {
                    subject.require_one_group(
                        Rule::ProbesOutsideGroup,
                        source,
                        ("describes", target),
                        report,
                    )?;
                }
            } else if let Some(group) = subject.comdat_of(target)
                && needs_live_targets
                && symbol.is_local()
                && is_new()
            {
                let name = Quoted(subject.file.name_of(symbol));
                let problem =
                    format_args!("refers to the local symbol {name} of {group} from outside it");
                report.add(Rule::ReferenceIntoGroup, source, problem)?;
            }
        }
    }
    Ok(())
}

/// Whether linkers tolerate references from this section to code that they discard. They drop or
/// ignore such references in unwind tables and in PowerPC's address tables.
fn may_refer_to_discarded_code(section: &Section) -> bool {
    let tables = [
        ".eh_frame",
        ".sframe",
        ".gcc_except_table",
        ".ARM.exidx",
        ".ARM.extab",
        ".toc",
        ".got2",
        ".opd",
    ];
    tables
        .iter()
        .any(|table| matches!(section.name.strip_prefix(table.as_bytes()), Some([] | [b'.', ..])))
}

/// Whether a relocation in a section of counter records is a record's pointer to its counters.
///
/// A record also points at its function, which is allowed to be weak. In the first record, the
/// offset tells the two apart. The size of a record depends on LLVM's version, so in later ones we
/// go by the name or the section of the target.
fn is_counter_pointer(subject: &Subject, relocation: &Rel, symbol: &Symbol) -> bool {
    relocation.r_offset == u64::from(counters::POINTER_OFFSET)
        || symbol.name.starts_with(counters::COUNTER_PREFIX.as_bytes())
        || subject
            .section_of(symbol)
            .is_some_and(|section| section.name == counters::COUNTER_SECTION.as_bytes())
}
