//! The rules about data that some linkers refuse: thread-local and mergeable.

use object::elf;

use super::Linker::{Gold, Lld, Mold};
use super::subject::{Report, Subject};
use super::{Linker, Rule, and_others};
use crate::read::ReadError;
use crate::read::elf::{Section, Symbol};

pub(super) fn check(subject: &Subject, report: &mut Report) -> Result<(), ReadError> {
    let stray = |symbol: &'_ Symbol| {
        let section = subject.section_of(symbol).filter(|_| symbol.kind() == elf::STT_TLS)?;
        (!section.has(elf::SHF_TLS) && section.has(elf::SHF_ALLOC)).then_some(section)
    };
    let mut strays = subject.symbols.iter().filter_map(|symbol| Some((symbol, stray(symbol)?)));
    if let Some((symbol, section)) = strays.next() {
        let others = and_others(strays.count());
        let problem = format_args!("is thread-local, but {section} lacks SHF_TLS{others}");
        // Those that do not refuse it give it a wrong address.
        report.add_for(Linker::ALL, Rule::TlsOutsideTlsSection, symbol, problem)?;
    }
    for section in subject.sections.iter().filter(|section| is_merged(section)) {
        if let Some((problem, linkers)) = merge_fault(subject, section)? {
            report.add_for(linkers, Rule::MalformedMergeable, section, problem)?;
        }
    }
    Ok(())
}

/// Linkers make their own tables, and so ignore `SHF_MERGE` on those of an input.
fn is_merged(section: &Section) -> bool {
    let tables = [elf::SHT_SYMTAB, elf::SHT_STRTAB, elf::SHT_SYMTAB_SHNDX, elf::SHT_GROUP];
    section.has(elf::SHF_MERGE)
        && !section.holds_relocations()
        && !tables.contains(&section.header.sh_type)
}

fn merge_fault(
    subject: &Subject,
    section: &Section,
) -> Result<Option<(String, &'static [Linker])>, ReadError> {
    let (size, entry) = (section.header.sh_size, section.header.sh_entsize);
    // Linkers do not merge a section without entries, and a compressed one has another size.
    if size == 0 || entry == 0 || section.has(elf::SHF_COMPRESSED) {
        return Ok(None);
    }
    let data = subject.file.data(section)?;
    let last_entry = &data[data.len().saturating_sub(entry.min(8) as usize)..];
    Ok(if !size.is_multiple_of(entry) {
        Some((format!("has {size} bytes, but entries of {entry}"), &[Lld, Mold]))
    } else if section.has(elf::SHF_STRINGS) && last_entry.iter().any(|&byte| byte != 0) {
        Some(("has no NUL after its last string".to_owned(), &[Lld, Gold, Mold]))
    } else if section.has(elf::SHF_WRITE) {
        Some(("is both mergeable and writable".to_owned(), &[Lld]))
    } else {
        None
    })
}
