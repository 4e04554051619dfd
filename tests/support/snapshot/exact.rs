//! Spells a file that may be damaged anywhere past its headers, with every index as it is.
//!
//! Only file offsets and the layout of string tables are left out.

use object::Endianness;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader, Sym};

/// `None` if the `object` crate cannot read the headers.
pub fn of(data: &[u8]) -> Option<String> {
    match data[4] {
        1 => spell::<FileHeader32<Endianness>>(data),
        _ => spell::<FileHeader64<Endianness>>(data),
    }
}

fn spell<Elf: FileHeader<Endian = Endianness>>(data: &[u8]) -> Option<String> {
    let header = Elf::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.section_headers(endian, data).ok()?;
    let contents = |index: u32| sections.get(index as usize)?.data(endian, data).ok();
    let name = |table: u32, offset: u32| {
        let is_strings =
            table != 0 && sections.get(table as usize)?.sh_type(endian) == elf::SHT_STRTAB;
        let rest = contents(table).filter(|_| is_strings)?.get(offset as usize..)?;
        Some(rest[..rest.iter().position(|&byte| byte == 0)?].escape_ascii().to_string())
    };
    let names = header.shstrndx(endian, data).unwrap_or(0);
    let ident = header.e_ident();
    let mut lines = vec![format!(
        "{:?} {:?} {:?}",
        (ident.class, ident.data, ident.version, ident.os_abi, ident.abi_version),
        (header.e_type(endian), header.e_machine(endian), header.e_flags(endian)),
        (header.e_version(endian), header.e_entry(endian).into(), header.e_phnum(endian), names),
    )];
    for (index, section) in (0..).zip(sections) {
        let (kind, link) = (section.sh_type(endian), section.sh_link(endian));
        let numbers: [u64; 3] =
            [section.sh_addr(endian), section.sh_addralign(endian), section.sh_entsize(endian)]
                .map(Into::into);
        let (flags, info) = (section.sh_flags(endian), section.sh_info(endian));
        let own_name = name(names, section.sh_name(endian));
        lines.push(format!("[{index}] {own_name:?} {kind:?} {flags:?} {link} {info} {numbers:?}"));
        let bytes = contents(index).filter(|_| index != 0);
        let symbols = bytes.and_then(|it| object::slice_from_all_bytes::<Elf::Sym>(it).ok());
        match (kind, bytes, symbols) {
            (elf::SHT_STRTAB, Some(bytes), _) => {
                lines.push(format!("{:?}", (bytes.first(), bytes.last())))
            }
            (elf::SHT_SYMTAB, _, Some(symbols)) => lines.extend(symbols.iter().map(|it| {
                let place =
                    (it.st_shndx(endian), it.st_value(endian).into(), it.st_size(endian).into());
                format!(
                    "{:?} {place:?} {:?}",
                    name(link, it.st_name(endian)),
                    (it.st_info(), it.st_other())
                )
            })),
            _ => lines.push(format!(
                "{} {:?}",
                section.sh_size(endian).into(),
                bytes.map(const_hex::encode)
            )),
        }
    }
    Some(lines.join("\n"))
}
