//! The rules about unwind entries.
//!
//! `.eh_frame` is a list of records, each with its length in front. A *CIE* holds what many
//! functions share. An *FDE*, or unwind entry, names a CIE and covers one range of code, whose start
//! is a relocation. The section is in no group, so a linker drops the entries of a discarded copy
//! one by one. It knows them by that relocation, which must point into the discarded section. A
//! global symbol leads to the winning copy instead, whose code then has two entries.

use super::resolve::{Inputs, Tie, TieKind};
use super::subject::{Report, Subject};
use super::{Linker, Rule, and_others};
use crate::format::ByteOrder;
use crate::read::ReadError;

use crate::util::escape::Quoted;
use crate::util::hash::{Map, Set};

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

/// An unwind entry as it is stored.
struct Entry {
    /// Where in `.eh_frame` the start of its code is.
    field: u64,
    start: u64,
    size: u64,
}

/// The entries of an `.eh_frame` section, as far as it can be read.
fn entries(data: &[u8], byte_order: ByteOrder, pointer_size: usize) -> Vec<Entry> {
    let number = |bytes: &[u8], at: usize, width| Some(byte_order.read(bytes.get(at..at + width)?));
    let (mut all, mut widths, mut start) = (Vec::new(), Map::default(), 0);
    while let Some(length) = number(data, start, 4).filter(|&length| length >= 4)
        && let Some(record) = data[start + 4..].get(..length as usize)
    {
        match byte_order.read(&record[..4]) as usize {
            0 => drop(widths.insert(start, address_width(&record[4..], pointer_size))),
            distance => {
                let width = (start + 4).checked_sub(distance).and_then(|cie| *widths.get(&cie)?);
                all.extend(width.and_then(|width| {
                    let (address, size) =
                        (number(record, 4, width)?, number(record, 4 + width, width)?);
                    Some(Entry { field: start as u64 + 8, start: address, size })
                }));
            }
        }
        start += 4 + record.len();
    }
    all
}

/// How many bytes an address takes in the entries of a CIE. The CIE has a string of letters, and
/// then a field for some of them. That of `R` is the encoding of addresses.
fn address_width(cie: &[u8], pointer_size: usize) -> Option<usize> {
    let width_of = |encoding: u8| match encoding & 7 {
        0 => Some(pointer_size),
        2 => Some(2),
        3 => Some(4),
        4 => Some(8),
        _ => None,
    };
    let (&version, rest) = cie.split_first()?;
    let (letters, rest) = rest.split_at(memchr::memchr(0, rest)?);
    let Some(letters) = letters.strip_prefix(b"z") else { return Some(pointer_size) };
    // Pass over two alignments, the return address's register, and the length of the fields.
    let mut rest = &rest[1..];
    for is_byte in [false, false, version == 1, false] {
        rest = &rest[rest.iter().position(|byte| is_byte || byte & 0x80 == 0)? + 1..];
    }
    for letter in letters {
        rest = match letter {
            b'R' => return width_of(*rest.first()?),
            b'L' => rest.get(1..)?,
            b'P' => rest.get(1 + width_of(*rest.first()?)?..)?,
            _ => rest,
        };
    }
    Some(pointer_size)
}
