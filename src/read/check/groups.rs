//! The rules about an object's group tables and section headers.

use object::elf;

use super::Rule;
use super::subject::{CheckedGroup, Report, Subject};

use crate::read::ReadError;
use crate::read::elf::Section;

pub(super) fn check(subject: &Subject, report: &mut Report) -> Result<(), ReadError> {
    let mut listings = vec![0_u8; subject.sections.len()];
    for group in &subject.groups {
        check_table(subject, group, &mut listings, report)?;
        check_descriptors(subject, group, report)?;
    }
    subject.sections.iter().try_for_each(|section| check_header(subject, section, report))
}

/// Checks a group's signature and members. `listings` counts, for each section, how often groups
/// have listed it so far.
fn check_table(
    subject: &Subject,
    group: &CheckedGroup,
    listings: &mut [u8],
    report: &mut Report,
) -> Result<(), ReadError> {
    if group.signature.is_empty() {
        let culprit = format_args!("group [{}]", group.index);
        report.add(Rule::EmptySignature, culprit, "has an empty signature")?;
    }
    let member =
        |index| subject.section(index).filter(|member| member.header.sh_type != elf::SHT_GROUP);
    if let Some(index) = group.table.members().find(|&index| member(index).is_none()) {
        let what = if subject.section(index).is_some() { "is a group" } else { "does not exist" };
        report.add(
            Rule::InvalidGroupMember,
            group,
            format_args!("lists section [{index}], which {what}"),
        )?;
    }
    for section in group.table.members().filter_map(member) {
        let count = &mut listings[section.index as usize];
        *count = count.saturating_add(1);
        if let (2, Some(first)) = (*count, subject.group_of(section)) {
            let problem = match first.index == group.index {
                true => format!("is listed twice by {group}"),
                false => format!("is listed by both {first} and {group}"),
            };
            report.add(Rule::SectionInTwoGroups, section, problem)?;
        }
    }
    Ok(())
}

/// Reports a group that holds both descriptors and code.
fn check_descriptors(
    subject: &Subject,
    group: &CheckedGroup,
    report: &mut Report,
) -> Result<(), ReadError> {
    let members = || group.table.members().filter_map(|index| subject.section(index));
    let descriptors = members().find(|member| member.holds_descriptors());
    let code = members().find(|member| member.has(elf::SHF_EXECINSTR));
    let (Some(descriptors), Some(code)) = (descriptors, code) else { return Ok(()) };
    let problem = format_args!("is in {group}, and so is dropped with {code}");
    report.add(Rule::DescriptorInFunctionGroup, descriptors, problem)
}

/// Checks that a section's flags, `sh_link` and `sh_info` agree with the groups and other sections.
fn check_header(
    subject: &Subject,
    section: &Section,
    report: &mut Report,
) -> Result<(), ReadError> {
    let header = &section.header;
    if section.has(elf::SHF_GROUP) && subject.group_of(section).is_none() {
        report.add(Rule::GroupFlagWithoutGroup, section, "has SHF_GROUP, but no group lists it")?;
    }
    if section.has(elf::SHF_LINK_ORDER) && subject.section(header.sh_link).is_none() {
        let problem = format_args!(
            "has SHF_LINK_ORDER, but its sh_link of {} names no section",
            header.sh_link
        );
        report.add(Rule::LinkOrderWithoutLink, section, problem)?;
    }
    match subject.section(header.sh_info) {
        Some(target) if section.holds_relocations() => subject.require_one_group(
            Rule::RelocationsOutsideGroup,
            section,
            ("applies to", target),
            report,
        ),
        _ => Ok(()),
    }
}
