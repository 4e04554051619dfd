//! The rules about unwind entries.
//!
//! An unwind entry covers one range of code, whose start is a relocation. `.eh_frame` is in no
//! group, so a linker drops the entries of a discarded copy one by one. It knows them by that
//! relocation, which must point into the discarded section. A global symbol leads to the winning
//! copy instead, whose code then has two entries.

use super::resolve::{Inputs, Tie, TieKind};
use super::subject::{Report, Subject};
use super::{Linker, Rule, and_others};
use crate::format::frames::entries;
use crate::read::ReadError;
use crate::util::escape::Quoted;
use crate::util::hash::Set;

/// The code that an entry covers. The fields are in the order for sorting.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Covered {
    section: u32,
    start: u64,
    size: u64,
}

pub(super) fn check(
    subject: &Subject,
    inputs: &mut Inputs,
    report: &mut Report,
) -> Result<(), ReadError> {
    let (mut covered, mut tied) = (Vec::new(), Set::default());
    for table in subject.sections.iter().filter(|section| section.holds_relocations()) {
        let frames = subject.section(table.header.sh_info).filter(|it| it.name == b".eh_frame");
        let Some(frames) = frames else { continue };
        let data = subject.file.data(frames)?;
        report.budget.spend(data.len())?;
        let mut relocations = subject.file.relocations(table)?;
        // The sort is stable: RISC-V can have a pair at one offset, of which the first is the code.
        relocations.sort_by_key(|relocation| relocation.r_offset);
        for entry in entries(data, subject.file.byte_order(), subject.file.pointer_size()) {
            let position = relocations.partition_point(|it| it.r_offset < entry.field);
            let relocation = relocations.get(position).filter(|it| it.r_offset == entry.field);
            let Some(relocation) = relocation else { continue };
            let Some(symbol) = subject.symbols.get(relocation.r_sym as usize) else { continue };
            let Some(code) = subject.section_of(symbol) else { continue };
            let has_addend = table.header.sh_type == object::elf::SHT_RELA;
            let addend = if has_addend { relocation.r_addend as u64 } else { entry.start };
            let start = subject.file.address_of(symbol).wrapping_add(addend);
            covered.push(Covered { section: code.index, start, size: entry.size });

            if let (Some(group), Some(to)) = (subject.comdat_of(code), subject.home(code))
                && let Some(global) = inputs.global(symbol.index)
                && !subject.in_one_group(frames, code)
                && tied.insert(global)
            {
                let name = Quoted(symbol.name);
                let problem =
                    format_args!("has an entry that points at the symbol {name} of {group}");
                let warning = report.finding(Rule::UnwindEntryBySymbol, frames, problem)?;
                let (from, warning) = (subject.home(frames), warning.of(Linker::ALL));
                inputs.add_tie(Tie { kind: TieKind::UnwindEntry(global), from, to, warning });
            }
        }
    }
    report_overlaps(subject, covered, inputs, report)
}

fn report_overlaps(
    subject: &Subject,
    mut covered: Vec<Covered>,
    inputs: &mut Inputs,
    report: &mut Report,
) -> Result<(), ReadError> {
    // An empty function starts where the next one does, and covers nothing.
    covered.retain(|it| it.size > 0);
    covered.sort_unstable();
    for entries in covered.chunk_by(|a, b| a.section == b.section) {
        let mut overlaps = entries.array_windows().filter(|[a, b]| b.start - a.start < a.size);
        let Some([_, second]) = overlaps.next() else { continue };
        let code = &subject.sections[second.section as usize];
        let (start, others) = (second.start, and_others(overlaps.count()));
        let problem = format_args!("has two unwind entries for the code at offset {start}{others}");
        inputs.confine(report.findings.len(), subject.home(code));
        // GNU ld fails, and the other two put both in the table that an unwinder searches.
        let linkers = [Linker::Bfd, Linker::Gold, Linker::Mold];
        report.add_for(&linkers, Rule::DuplicateUnwindEntry, code, problem)?;
    }
    Ok(())
}
