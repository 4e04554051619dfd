//! Reads the groups of an ELF file into a dump.

use object::elf;

use super::{Attributes, FileGroups, Flags, Heading, Kind, UNREADABLE, mention_size};
use crate::read::ReadError;
use crate::read::elf::{Budget, File, Section};

pub(super) fn read(title: &[u8], file: &File) -> Result<FileGroups, ReadError> {
    let mut found = FileGroups { title: title.into(), ..FileGroups::default() };
    let (mut budget, mut of_members) = (Budget::for_size(file.size()), Vec::new());
    // For each section, whether it is a group or in one.
    let mut is_grouped = vec![false; file.section_count() as usize];
    for section in file.sections_of_type(elf::SHT_GROUP) {
        let section = section?;
        let (table, signer) = (file.group(&section)?, file.signature(&section));
        let symbol = signer.as_ref().map_or(UNREADABLE, |symbol| symbol.name);
        let signature = signer.as_ref().map_or(UNREADABLE, |symbol| file.name_of(symbol));
        let context = mention_size(title, signature);
        budget.spend(signature.len() + section.name.len() + context)?;
        is_grouped[section.index as usize] = true;
        let (index, name, count) = (section.index, section.name, table.members().len());
        let heading = Heading { comdat: table.is_comdat(), index, name, symbol, count };
        found.add_group(&heading, signature);
        for index in table.members() {
            let (name, attributes) = match file.section(index) {
                Ok(member) => (member.name, attributes(file, &member)),
                Err(_) => (UNREADABLE, Attributes { align: 1, ..Attributes::default() }),
            };
            budget.spend(name.len() + attributes.link.len() + context)?;
            found.add_member(index, name);
            of_members.push(attributes);
            is_grouped.get_mut(index as usize).into_iter().for_each(|it| *it = true);
        }
    }
    found.attributes = Some(of_members);

    for index in (1..file.section_count()).filter(|&index| !is_grouped[index as usize]) {
        let Ok(section) = file.section(index) else { continue };
        budget.spend(section.name.len())?;
        if section.holds_probes() || section.holds_descriptors() {
            let attributes = attributes(file, &section);
            budget.spend(section.name.len() + attributes.link.len() + mention_size(title, b""))?;
            found.ungrouped.push((section.name.into(), attributes));
        }
    }
    Ok(found)
}

fn attributes(file: &File, section: &Section) -> Attributes {
    let header = &section.header;
    let link = match header.sh_link {
        0 => b"",
        link => file.section(link).map_or(UNREADABLE, |it| it.name),
    };
    Attributes {
        kind: Kind(if section.is_compact { elf::SHT_CREL } else { header.sh_type }.0),
        flags: Flags(header.sh_flags.0),
        align: header.sh_addralign.max(1),
        link: link.into(),
    }
}
