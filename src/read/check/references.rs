//! The rules about what an object's relocations point at.

use object::elf;

use super::resolve::{Inputs, Tie, TieKind};
use super::subject::{Report, Subject};
use super::{Linker, Rule};
use crate::format::counters;
use crate::read::ReadError;
use crate::read::elf::{Rel, Section, Symbol};
use crate::util::escape::Quoted;
use crate::util::hash::Set;

/// Also tells `inputs` which symbols and groups each section depends on.
pub(super) fn check(
    subject: &Subject,
    inputs: &mut Inputs,
    report: &mut Report,
) -> Result<(), ReadError> {
    tie_linked_sections(subject, inputs, report)?;
    // Report each pair of a section and a group once, however many references go between them.
    let mut reported = Set::default();
    for table in subject.sections.iter().filter(|section| section.holds_relocations()) {
        let Some(source) = subject.section(table.header.sh_info) else { continue };
        let needs_live_targets = !may_refer_to_discarded_code(source);
        let is_loaded = source.has(elf::SHF_ALLOC);
        let is_loose_record = source.name == counters::RECORD_SECTION.as_bytes()
            && subject.comdat_of(source).is_none();
        let holds_handlers = is_named(source, ".gcc_except_table");
        if !needs_live_targets && !holds_handlers && !is_loose_record && !source.holds_probes() {
            continue;
        }
        for relocation in subject.file.relocations(table)? {
            if let Some(global) = inputs.global(relocation.r_sym) {
                if needs_live_targets && is_loaded {
                    inputs.add_use(subject, source, global);
                }
                if !is_loose_record && !source.holds_probes() {
                    continue;
                }
            }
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
                let finding = report.finding(Rule::WeakCounters, source, problem)?;
                inputs.if_defined_twice.extend(inputs.global(symbol.index).map(|it| (it, finding)));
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
            } else if let (Some(group), Some(to)) =
                (subject.comdat_of(target), subject.home(target))
                && (needs_live_targets || holds_handlers)
                && symbol.is_local()
                && is_new()
            {
                let name = Quoted(subject.file.name_of(symbol));
                let problem =
                    format_args!("refers to the local symbol {name} of {group} from outside it");
                let (kind, linkers) = match is_loaded {
                    _ if inputs.is_dropped(source) && !holds_handlers => {
                        (TieKind::DroppedReference, Linker::ALL)
                    }
                    _ if holds_handlers => (TieKind::HandlerReference, &[Linker::Lld][..]),
                    true => (TieKind::Reference, Linker::ALL),
                    false => (TieKind::UnloadedReference, &[Linker::Bfd, Linker::Gold][..]),
                };
                let warning =
                    report.finding(Rule::ReferenceIntoGroup, source, problem)?.of(linkers);
                inputs.add_tie(Tie { kind, from: subject.home(source), to, warning });
            }
        }
    }
    Ok(())
}

/// Finds the sections whose `sh_link` leads into a COMDAT group from outside it.
fn tie_linked_sections(
    subject: &Subject,
    inputs: &mut Inputs,
    report: &mut Report,
) -> Result<(), ReadError> {
    // For probes, this is `probes-outside-group`.
    let is_linked = |it: &&Section| it.has(elf::SHF_LINK_ORDER) && !it.holds_probes();
    for source in subject.sections.iter().filter(is_linked) {
        if let Some(target) = subject.section(source.header.sh_link)
            && let (Some(group), Some(to)) = (subject.comdat_of(target), subject.home(target))
            && !subject.in_one_group(source, target)
        {
            let problem = format_args!("is linked to {target} of {group} from outside it");
            let warning = report.finding(Rule::ReferenceIntoGroup, source, problem)?;
            let (from, warning) = (subject.home(source), warning.of(&[Linker::Lld]));
            inputs.add_tie(Tie { kind: TieKind::LinkOrder, from, to, warning });
        }
    }
    Ok(())
}

/// Whether linkers tolerate references from this section to code that they discard. They drop or
/// ignore such references in debug info, in unwind tables and in PowerPC's address tables. Only lld
/// makes an exception, of the tables of exception handlers.
pub(super) fn may_refer_to_discarded_code(section: &Section) -> bool {
    let tables = [
        ".eh_frame",
        ".sframe",
        ".gcc_except_table",
        ".ARM.exidx",
        ".ARM.extab",
        ".toc",
        ".got2",
        ".opd",
        ".gnu.build.attributes",
    ];
    let debug_info = [".debug", ".zdebug", ".gnu.debuglto_", ".stab", ".line", ".pdr"];
    let is_debug_info = debug_info.iter().any(|start| section.name.starts_with(start.as_bytes()));
    section.has(elf::SHF_EXCLUDE)
        || (is_debug_info && !section.has(elf::SHF_ALLOC))
        || tables.iter().any(|table| is_named(section, table))
}

/// Whether a section has this name, with or without a suffix that starts with a dot.
fn is_named(section: &Section, name: &str) -> bool {
    matches!(section.name.strip_prefix(name.as_bytes()), Some([] | [b'.', ..]))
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
