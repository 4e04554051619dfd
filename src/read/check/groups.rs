//! The rules about an object's group tables and section headers.

use object::elf;

use super::Rule;
use super::harms::Harms;
use super::resolve::Inputs;
use super::subject::{CheckedGroup, Report, Subject};

use crate::read::ReadError;
use crate::read::elf::Section;

/// Also tells `inputs` when each finding about invalid ELF harms a link.
pub(super) fn check(
    subject: &Subject,
    inputs: &mut Inputs,
    report: &mut Report,
) -> Result<(), ReadError> {
    let harms = &Harms::of(subject);
    let mut listings = vec![0_u8; subject.sections.len()];
    for (position, group) in (0..).zip(&subject.groups) {
        check_table(subject, position, &mut listings, harms, inputs, report)?;
        check_descriptors(subject, group, report)?;
    }
    subject.sections.iter().try_for_each(|it| check_header(subject, it, harms, inputs, report))
}

/// Checks the signature and members of the group at `position`. `listings` counts, for each section,
/// how often groups have listed it so far.
fn check_table(
    subject: &Subject,
    position: u32,
    listings: &mut [u8],
    harms: &Harms,
    inputs: &mut Inputs,
    report: &mut Report,
) -> Result<(), ReadError> {
    let group = &subject.groups[position as usize];
    if group.signature.is_empty() {
        let culprit = format_args!("group [{}]", group.index);
        report.add(Rule::EmptySignature, culprit, "has an empty signature")?;
        inputs.add_flaw(report, harms.of_empty_signature(position, inputs));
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
        inputs.add_flaw(report, harms.of_invalid_members(position));
    }
    for section in group.table.members().filter_map(member) {
        let count = &mut listings[section.index as usize];
        *count = count.saturating_add(1);
        if let (2, Some(first)) = (*count, subject.home(section)) {
            let problem = match first == position {
                true => format!("is listed twice by {group}"),
                false => {
                    format!("is listed by both {} and {group}", subject.groups[first as usize])
                }
            };
            report.add(Rule::SectionInTwoGroups, section, problem)?;
            inputs.add_flaw(report, harms.of_sharing(section, [first, position], inputs));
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
    harms: &Harms,
    inputs: &mut Inputs,
    report: &mut Report,
) -> Result<(), ReadError> {
    let header = &section.header;
    if section.has(elf::SHF_GROUP) && subject.group_of(section).is_none() {
        report.add(Rule::GroupFlagWithoutGroup, section, "has SHF_GROUP, but no group lists it")?;
        inputs.add_flaw(report, harms.of_stray_flag(section, inputs));
    }
    if section.has(elf::SHF_LINK_ORDER) && subject.section(header.sh_link).is_none() {
        let problem = format_args!(
            "has SHF_LINK_ORDER, but its sh_link of {} names no section",
            header.sh_link
        );
        report.add(Rule::LinkOrderWithoutLink, section, problem)?;
    }
    if section.holds_relocations()
        && let Some(target) = subject.section(header.sh_info)
        && !subject.in_one_group(section, target)
    {
        let relation = ("applies to", target);
        subject.require_one_group(Rule::RelocationsOutsideGroup, section, relation, report)?;
        inputs.add_flaw(report, harms.of_stray_relocations(section));
    }
    Ok(())
}
