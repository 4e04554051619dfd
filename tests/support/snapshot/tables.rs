//! The sections and symbols of an ELF file of either class, as the `object` crate reads them.

use object::Endianness;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, Rel, Rela, SectionHeader, Sym};

const SHT_LLVM_ADDRSIG: elf::SectionType = elf::SectionType(0x6fff_4c03);

/// The lists are indexed as in the file.
pub struct Tables<'a> {
    pub header: String,
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
    pub endian: Endianness,
}

pub struct Section<'a> {
    pub name: &'a [u8],
    pub kind: elf::SectionType,
    pub flags: u64,
    pub link: usize,
    pub info: usize,
    pub align: u64,
    pub entry_size: u64,
    pub size: u64,
    /// The index of the group section that lists it.
    pub group: Option<usize>,
    pub contents: Contents<'a>,
}

pub enum Contents<'a> {
    /// The null section, the symbols, or names.
    Table,
    Group {
        flags: u32,
        members: Vec<usize>,
    },
    Relocations(Vec<Relocation>),
    AddressSignificant(Vec<usize>),
    Probes(&'a [u8]),
    Descriptors(&'a [u8]),
    Bytes(&'a [u8]),
}

#[derive(Clone, Copy)]
pub struct Relocation {
    pub offset: u64,
    pub kind: u32,
    pub symbol: usize,
    pub addend: Option<i64>,
}

pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub section: Option<usize>,
    /// Says what it is if it has no section.
    pub shndx: u16,
    pub value: u64,
    pub size: u64,
    pub info: elf::SymbolInfo,
    pub other: u8,
}

impl Symbol<'_> {
    pub fn is_section(&self) -> bool {
        self.info.st_type() == elf::STT_SECTION
    }
}

impl<'a> Tables<'a> {
    /// With `is_raw`, probes and descriptors are bytes like any others.
    pub fn read(data: &'a [u8], is_raw: bool) -> Self {
        match data[4] {
            1 => Self::read_class::<FileHeader32<Endianness>>(data, is_raw),
            _ => Self::read_class::<FileHeader64<Endianness>>(data, is_raw),
        }
        .unwrap()
    }

    fn read_class<Elf: FileHeader<Endian = Endianness>>(
        data: &'a [u8],
        is_raw: bool,
    ) -> object::Result<Self> {
        let header = Elf::parse(data)?;
        let endian = header.endian()?;
        let section_table = header.sections(endian, data)?;
        let symbol_table = section_table.symbols(endian, data, elf::SHT_SYMTAB)?;
        let symtab = symbol_table.section().0;
        let names = [header.shstrndx(endian, data)? as usize, symbol_table.string_section().0];

        let mut sections = Vec::new();
        for (index, section) in section_table.enumerate() {
            let name = section_table.section_name(endian, section)?;
            let (kind, link) = (section.sh_type(endian), section.sh_link(endian) as usize);
            let links_symbols = symtab != 0 && link == symtab;
            let contents = if [0, symtab].contains(&index.0)
                || (kind == elf::SHT_STRTAB && names.contains(&index.0))
                || (kind == elf::SHT_SYMTAB_SHNDX && links_symbols)
            {
                Contents::Table
            } else if kind == SHT_LLVM_ADDRSIG && links_symbols {
                let mut rest = section.data(endian, data)?;
                let symbols = std::iter::from_fn(|| leb128::read::unsigned(&mut rest).ok());
                Contents::AddressSignificant(symbols.map(|index| index as usize).collect())
            } else {
                contents::<Elf>(section, if is_raw { b"" } else { name }, endian, data)?
            };
            sections.push(Section {
                name,
                kind,
                flags: section.sh_flags(endian).0,
                link,
                info: section.sh_info(endian) as usize,
                align: section.sh_addralign(endian).into(),
                entry_size: section.sh_entsize(endian).into(),
                size: section.sh_size(endian).into(),
                group: None,
                contents,
            });
        }
        for index in 0..sections.len() {
            if let Contents::Group { members, .. } = &sections[index].contents {
                members.clone().into_iter().for_each(|at| sections[at].group = Some(index));
            }
        }

        let mut symbols = Vec::new();
        for (index, symbol) in symbol_table.enumerate() {
            symbols.push(Symbol {
                name: symbol_table.symbol_name(endian, symbol)?,
                section: symbol_table.symbol_section(endian, symbol, index)?.map(|at| at.0),
                shndx: symbol.st_shndx(endian).0,
                value: symbol.st_value(endian).into(),
                size: symbol.st_size(endian).into(),
                info: symbol.st_info(),
                other: symbol.st_other().0,
            });
        }

        let ident = header.e_ident();
        let header = format!(
            "{:?} {:?}",
            (ident.class, ident.data, ident.os_abi, ident.abi_version),
            (header.e_type(endian), header.e_machine(endian), header.e_flags(endian))
        );
        Ok(Self { header, sections, symbols, endian })
    }
}

fn contents<'a, Elf: FileHeader<Endian = Endianness>>(
    section: &Elf::SectionHeader,
    name: &[u8],
    endian: Endianness,
    data: &'a [u8],
) -> object::Result<Contents<'a>> {
    let bytes = section.data(endian, data)?;
    Ok(if let Some((flags, members)) = section.group(endian, data)? {
        let members = members.iter().map(|member| member.get(endian) as usize).collect();
        Contents::Group { flags: flags.0, members }
    } else if let Some((entries, _)) = section.rela(endian, data)? {
        let read = |entry: &Elf::Rela| Relocation {
            offset: entry.r_offset(endian).into(),
            kind: entry.r_type(endian, false).0,
            symbol: entry.r_sym(endian, false) as usize,
            addend: Some(entry.r_addend(endian).into()),
        };
        Contents::Relocations(entries.iter().map(read).collect())
    } else if let Some((entries, _)) = section.rel(endian, data)? {
        let read = |entry: &Elf::Rel| Relocation {
            offset: entry.r_offset(endian).into(),
            kind: entry.r_type(endian).0,
            symbol: entry.r_sym(endian) as usize,
            addend: None,
        };
        Contents::Relocations(entries.iter().map(read).collect())
    } else if let Some((entries, _)) = section.crel(endian, data)? {
        let narrow =
            |addend: i64| if size_of::<Elf::Word>() == 4 { (addend as i32).into() } else { addend };
        let read = |entry: object::read::elf::Crel| Relocation {
            offset: entry.r_offset & (u64::MAX >> (64 - 8 * size_of::<Elf::Word>())),
            kind: entry.r_type.0,
            symbol: entry.r_sym as usize,
            addend: Some(narrow(entry.r_addend)),
        };
        Contents::Relocations(entries.map(|entry| entry.map(read)).collect::<Result<_, _>>()?)
    } else if name == b".pseudo_probe" || name.starts_with(b".pseudo_probe.") {
        Contents::Probes(bytes)
    } else if name == b".pseudo_probe_desc" {
        Contents::Descriptors(bytes)
    } else {
        Contents::Bytes(bytes)
    })
}
