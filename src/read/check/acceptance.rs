//! The rules about ways of writing a group that some linker does not accept. Which linker minds what
//! was found by trying each, and `tests/toolchain/check/seeded` keeps trying.

use std::cell::LazyCell;

use object::elf;

use super::Linker::{Bfd, Gold, Lld, Mold};
use super::resolve::{Inputs, Tie, TieKind};
use super::subject::{CheckedGroup, Report, Subject};
use super::{Linker, Rule};
use crate::read::ReadError;
use crate::read::elf::Section;
use crate::util::hash::Set;

pub(super) fn check(
    subject: &Subject,
    inputs: &mut Inputs,
    report: &mut Report,
) -> Result<(), ReadError> {
    subject.groups.iter().try_for_each(|group| check_header(subject, group, report))?;
    check_member_flags(subject, inputs, report)
}

fn check_header(
    subject: &Subject,
    group: &CheckedGroup,
    report: &mut Report,
) -> Result<(), ReadError> {
    let (header, flags) = (&subject.sections[group.index as usize].header, group.table.flags);
    if header.sh_size == 4 {
        report.add_for(&[Bfd], Rule::EmptyGroup, group, "has no members")?;
    }
    let mut reject = |linkers: &[Linker], problem: std::fmt::Arguments| {
        report.add_for(linkers, Rule::RejectedGroup, group, problem)
    };
    if header.sh_size == 0 || !header.sh_size.is_multiple_of(4) {
        let problem = format_args!("has {} bytes, not one or more words", header.sh_size);
        reject(&[Lld, Bfd, Mold], problem)?;
    }
    if header.sh_entsize != 4 {
        reject(&[Lld, Bfd], format_args!("has an sh_entsize of {}", header.sh_entsize))?;
    }
    if flags & !elf::GRP_COMDAT.0 != 0 {
        reject(&[Lld, Mold], format_args!("has the flags {flags:#x}"))?;
    }
    if header.sh_link != subject.file.symtab_index() {
        let problem = format_args!("has an sh_link of {}, not the symbol table", header.sh_link);
        reject(&[Bfd, Gold], problem)?;
    }
    if subject.signature_symbol(group).is_none() {
        let problem = format_args!("is signed by symbol {}, which does not exist", header.sh_info);
        reject(Linker::ALL, problem)?;
    }

    let members = || {
        let members = group.table.members().filter_map(|index| subject.section(index));
        members.filter(|member| member.header.sh_type != elf::SHT_GROUP)
    };
    if let Some(member) = members().find(|member| member.index < group.index) {
        reject(&[Gold], format_args!("comes after its member {member}"))?;
    }
    Ok(())
}

/// Reports the members that lack `SHF_GROUP`.
///
/// GNU ld looks at an object's groups when it meets the first section that has the flag, and from
/// then on supplies it to the members that lack it. Any earlier section stays outside its group.
fn check_member_flags(
    subject: &Subject,
    inputs: &mut Inputs,
    report: &mut Report,
) -> Result<(), ReadError> {
    // It reads relocations as a part of their section, and does not look at their flags.
    let is_contents =
        |it: &&Section| !it.holds_relocations() && it.header.sh_type != elf::SHT_GROUP;
    let first_flagged =
        subject.sections.iter().filter(is_contents).find(|it| it.has(elf::SHF_GROUP));
    let escapes = |section: &Section| first_flagged.is_none_or(|first| section.index < first.index);
    let with_strong_symbols: LazyCell<Set<_>, _> = LazyCell::new(|| {
        let strong =
            subject.symbols.iter().filter(|it| it.sym.st_info.st_bind() == elf::STB_GLOBAL);
        strong.filter_map(|symbol| symbol.sym.section).collect()
    });
    for (to, group) in (0..).zip(&subject.groups) {
        let members =
            || group.table.members().filter_map(|it| subject.section(it)).filter(is_contents);
        let own = &subject.sections[group.index as usize];
        if own.has(elf::SHF_GROUP) && escapes(own) {
            report.add_for(&[Bfd], Rule::RejectedGroup, group, "has SHF_GROUP itself")?;
        }
        let Some(member) = members().find(|member| !member.has(elf::SHF_GROUP)) else { continue };
        if members().all(escapes) {
            report.add_for(&[Bfd], Rule::RejectedGroup, group, "has no member with SHF_GROUP")?;
            continue;
        }
        let problem = format_args!("is in {group}, but lacks SHF_GROUP");
        let warning = report.finding(Rule::MemberWithoutGroupFlag, member, problem)?.of(&[Bfd]);
        match members().any(|it| escapes(it) && with_strong_symbols.contains(&it.index)) {
            true => inputs.add_tie(Tie { kind: TieKind::EscapedMember, from: None, to, warning }),
            false => report.findings.push(warning),
        }
    }
    Ok(())
}
