//! Finds the oddities in an object's own tables that the writer would silently put right.
//!
//! The writer makes the file's header, `.symtab`, the string table, groups and relocation sections
//! by itself. A linker may reject an object in which these are wrong, and must then reject its
//! copy too.

use object::elf;

use super::survey::{Role, Survey};
use super::unrepresentable;
use crate::format::target::RelocationFormat;
use crate::read::ReadError;
use crate::read::elf::Section;
use crate::spec::build::exact::usual_header;
use crate::write::sections::SectionType;

fn has_usual_flags(table: &Section) -> bool {
    let flags = table.header.sh_flags.0;
    match table.header.sh_type {
        elf::SHT_REL | elf::SHT_RELA => flags & !(elf::SHF_GROUP.0 | elf::SHF_INFO_LINK.0) == 0,
        kind if kind.0 == SectionType::LLVM_ADDRSIG.0 => flags == elf::SHF_EXCLUDE.0,
        _ => flags == 0,
    }
}

pub(super) fn check_tables(survey: &Survey) -> Result<(), ReadError> {
    let class = survey.class();
    for (field, usual) in class.fixed_fields() {
        if class.get(field, survey.file.bytes()) != usual {
            return Err(unrepresentable("the ELF header", format_args!("this `{}`", field.key())));
        }
    }
    if survey.file.symtab_index() == 0 && survey.sections.iter().any(Section::holds_probes) {
        return Err(unrepresentable("the file", "probes with no symbol table"));
    }
    for section in &survey.sections {
        let oddity = match survey.roles[section.index as usize] {
            Role::Contents | Role::Probes | Role::Descriptors => None,
            _ => oddity_of_table(survey, section)?,
        };
        if let Some(oddity) = oddity {
            return Err(unrepresentable(section, oddity));
        }
    }
    Ok(())
}

fn oddity_of_table(survey: &Survey, section: &Section) -> Result<Option<&'static str>, ReadError> {
    let header = &section.header;
    let data = if section.index == 0 { &[] } else { survey.file.data(section)? };
    let kind = survey.stored_type(section.index);
    let usual = usual_header("", kind, survey.class(), 0);
    let has_usual_shape = header.sh_addr == 0
        && header.sh_entsize == usual.sh_entsize
        && header.sh_addralign.max(1) == usual.sh_addralign;
    let unless = |is_regular: bool, oddity| (!is_regular).then_some(oddity);
    Ok(match kind {
        _ if section.index == 0 => unless(
            kind == elf::SHT_NULL && (header.sh_flags.0, header.sh_info) == (0, 0),
            "a first section that is not null",
        ),
        _ if !has_usual_flags(section) => Some("a table with these flags"),
        _ if !has_usual_shape => Some("a table with this address, alignment or entry size"),
        elf::SHT_STRTAB if (header.sh_link, header.sh_info) != (0, 0) => {
            Some("a string table with `sh_link` or `sh_info`")
        }
        elf::SHT_STRTAB => unless(
            (data.first(), data.last()) == (Some(&0), Some(&0)),
            "a string table that does not start and end with a NUL",
        ),
        elf::SHT_SYMTAB => unless(
            (1..=survey.symbols.len()).contains(&(header.sh_info as usize))
                && survey.symbols.iter().all(|it| it.is_local() == (it.index < header.sh_info)),
            "local symbols that are not just the first `sh_info`",
        ),
        elf::SHT_GROUP if section.name != b".group" => Some("a group with this name"),
        elf::SHT_GROUP => unless(
            survey.file.group(section)?.members().all(|member| member > section.index),
            "a group that comes after one of its members",
        ),
        elf::SHT_CREL if header.sh_type == elf::SHT_REL => Some("CREL without addends"),
        elf::SHT_REL | elf::SHT_RELA | elf::SHT_CREL => {
            let prefix = survey.relocation_format(section.index).map(RelocationFormat::prefix);
            let rest = section.name.strip_prefix(prefix.unwrap_or_default().as_bytes());
            let is_empty = data.len() <= usize::from(kind == elf::SHT_CREL);
            unless(
                rest == Some(survey.sections[header.sh_info as usize].name) && !is_empty,
                "relocations that are empty, or not named after their section",
            )
        }
        _ => None,
    })
}
