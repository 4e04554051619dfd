//! What an exact spec means where it says nothing. `lift` leaves out the same values.

use object::elf;
use object::write::elf::SectionHeader;

use crate::format::fields::{Class, Record};
use crate::format::target::Target;
use crate::write::sections::Header;

/// The targets that give only a width and a byte order. Each stands for a real one that has those.
pub(crate) const CLASSES: [(&str, &str); 4] = [
    ("elf32-little", "i686"),
    ("elf32-big", "armeb"),
    ("elf64-little", "x86_64"),
    ("elf64-big", "s390x"),
];

pub(crate) fn class_named(name: &str) -> Option<Target> {
    CLASSES.iter().find(|class| class.0 == name)?.1.parse().ok()
}

/// The type of a section of this name.
pub(crate) fn usual_type(name: &str) -> elf::SectionType {
    match name {
        ".symtab" => elf::SHT_SYMTAB,
        ".symtab_shndx" => elf::SHT_SYMTAB_SHNDX,
        ".strtab" | ".shstrtab" => elf::SHT_STRTAB,
        ".group" => elf::SHT_GROUP,
        _ if name.starts_with(".rela.") => elf::SHT_RELA,
        _ if name.starts_with(".rel.") => elf::SHT_REL,
        _ if name.starts_with(".crel.") => elf::SHT_CREL,
        _ => elf::SectionType(Header::of_raw(name).kind.0),
    }
}

/// The flags, alignment and entry size of a section of this name and type.
pub(crate) fn usual_header(
    name: &str,
    sh_type: elf::SectionType,
    class: Class,
    sh_link: u32,
) -> SectionHeader {
    let by_name = Header::of_raw(name);
    let (align, entry_size) = match sh_type {
        elf::SHT_SYMTAB => (class.word_size(), class.size_of(Record::Symbol)),
        elf::SHT_REL => (class.word_size(), class.relocation_size(false)),
        elf::SHT_RELA => (class.word_size(), class.relocation_size(true)),
        elf::SHT_CREL => (1, 1),
        elf::SHT_GROUP | elf::SHT_SYMTAB_SHNDX => (4, 4),
        _ => (1, by_name.entry_size as usize),
    };
    SectionHeader {
        sh_type,
        sh_flags: elf::SectionFlags(by_name.flags.0),
        sh_link,
        sh_addralign: align as u64,
        sh_entsize: entry_size as u64,
        ..SectionHeader::default()
    }
}

/// Whether a section of this type is linked to the symbol table.
pub(crate) fn links_symbols(kind: elf::SectionType) -> bool {
    [elf::SHT_REL, elf::SHT_RELA, elf::SHT_CREL, elf::SHT_GROUP, elf::SHT_SYMTAB_SHNDX]
        .contains(&kind)
}
