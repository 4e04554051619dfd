//! Everything that an object means, read with the `object` crate and spelled as lines to compare.

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, Rel, Rela, SectionHeader, Sym};
use object::{Endianness, SectionIndex, SymbolIndex};

#[derive(Clone, Copy, PartialEq)]
pub enum Identify {
    /// Sections must have the same indices.
    ByIndex,
    /// Sections are known by name and group, in any order, as are relocations.
    ByName,
}

/// Leaves out what may differ: string tables, symbol order, file offsets, mapping symbols among
/// profile data, and the order of functions in a probe section.
pub fn of(data: &[u8], identify: Identify) -> String {
    match data[4] {
        1 => of_class::<FileHeader32<Endianness>>(data, identify),
        _ => of_class::<FileHeader64<Endianness>>(data, identify),
    }
    .unwrap()
}

fn of_class<Elf: FileHeader<Endian = Endianness>>(
    data: &[u8],
    identify: Identify,
) -> object::Result<String> {
    let by_name = identify == Identify::ByName;
    let header = Elf::parse(data)?;
    let endian = header.endian()?;
    let sections = header.sections(endian, data)?;
    let symbols = sections.symbols(endian, data, elf::SHT_SYMTAB)?;
    let name = |index: SectionIndex| {
        sections
            .section_name(endian, sections.section(index).unwrap())
            .unwrap()
            .escape_ascii()
            .to_string()
    };

    let mut labels: Vec<_> =
        (0..sections.len()).map(|index| format!("[{}]", if by_name { 0 } else { index })).collect();
    for (index, section) in sections.enumerate().skip(1) {
        labels[index.0] += &name(index);
        if let Some((_, members)) = section.group(endian, data)? {
            let signature = symbols.symbol_name(
                endian,
                symbols.symbol(SymbolIndex(section.sh_info(endian) as usize))?,
            )?;
            for at in members.iter().map(|member| member.get(endian) as usize).chain([index.0]) {
                labels[at].insert_str(0, &format!("{{{}}}", signature.escape_ascii()));
            }
        }
    }
    let symbol = |index: u32| {
        if index == 0 {
            return "none".to_owned();
        }
        let index = SymbolIndex(index as usize);
        let symbol = symbols.symbol(index).unwrap();
        let place = match symbols.symbol_section(endian, symbol, index).unwrap() {
            Some(section) => labels[section.0].clone(),
            None => format!("{:?}", symbol.st_shndx(endian)),
        };
        let (value, size): (u64, u64) =
            (symbol.st_value(endian).into(), symbol.st_size(endian).into());
        let name = symbols.symbol_name(endian, symbol).unwrap().escape_ascii();
        format!(
            "`{name}` {place}+{value} size {size} info {} other {}",
            symbol.st_info().0,
            symbol.st_other().0
        )
    };

    let ident = header.e_ident();
    let mut lines = vec![format!(
        "{:?}",
        (ident.class, ident.data, ident.os_abi, header.e_machine(endian), header.e_flags(endian))
    )];
    for (index, section) in sections.enumerate().skip(1) {
        let (kind, bytes) = (section.sh_type(endian), section.data(endian, data)?);
        let mut flags = section.sh_flags(endian).0;
        let mut contents: Vec<String> = if matches!(kind, elf::SHT_STRTAB | elf::SHT_SYMTAB) {
            if !by_name {
                lines.push(labels[index.0].clone());
            }
            continue;
        } else if let Some((flags, members)) = section.group(endian, data)? {
            let members = members.iter().map(|member| labels[member.get(endian) as usize].clone());
            members.chain([format!("{flags:?} {}", symbol(section.sh_info(endian)))]).collect()
        } else if let Some((entries, _)) = section.rela(endian, data)? {
            let spell = |entry: &Elf::Rela| {
                let (offset, addend): (u64, i64) =
                    (entry.r_offset(endian).into(), entry.r_addend(endian).into());
                format!(
                    "{offset} {:?} {} {addend}",
                    entry.r_type(endian, false),
                    symbol(entry.r_sym(endian, false))
                )
            };
            entries.iter().map(spell).collect()
        } else if let Some((entries, _)) = section.rel(endian, data)? {
            let spell = |entry: &Elf::Rel| {
                format!(
                    "{} {:?} {}",
                    entry.r_offset(endian).into(),
                    entry.r_type(endian),
                    symbol(entry.r_sym(endian))
                )
            };
            entries.iter().map(spell).collect()
        } else if name(index) == ".llvm_addrsig" {
            let mut rest = bytes;
            std::iter::from_fn(|| leb128::read::unsigned(&mut rest).ok())
                .map(|at| symbol(at as u32))
                .collect()
        } else if name(index) == ".pseudo_probe" {
            sorted_trees(bytes)
        } else {
            let rows = bytes
                .chunks(256)
                .enumerate()
                .map(|(row, bytes)| format!("{row} {}", const_hex::encode(bytes)));
            rows.chain([format!("size {}", section.sh_size(endian).into())]).collect()
        };
        let relocates = matches!(kind, elf::SHT_REL | elf::SHT_RELA);
        if by_name {
            contents.sort();
            // GNU as sets it on grouped relocations too.
            flags &= !elf::SHF_INFO_LINK.0;
        }
        let info = if relocates { &labels[section.sh_info(endian) as usize] } else { "" };
        let (align, entry_size): (u64, u64) =
            (section.sh_addralign(endian).into(), section.sh_entsize(endian).into());
        let (label, link) = (&labels[index.0], &labels[section.sh_link(endian) as usize]);
        let head = format!(
            "{label} {kind:?} flags {flags:#x} link {link} info {info} align {align} entry {entry_size}"
        );
        lines.push([head].into_iter().chain(contents).collect::<Vec<_>>().join("\n  "));
    }
    if by_name {
        lines.sort();
    }

    let is_mapping = |line: &String| line.starts_with("`$d") && line.contains("].pseudo_probe");
    let mut table: Vec<_> =
        (1..symbols.len() as u32).map(symbol).filter(|line| !is_mapping(line)).collect();
    table.sort();
    Ok([lines, table].concat().join("\n"))
}

/// The top-level nodes of a probe section.
fn sorted_trees(mut rest: &[u8]) -> Vec<String> {
    fn number(rest: &mut &[u8]) -> u64 {
        leb128::read::unsigned(rest).unwrap()
    }
    fn skip_node(rest: &mut &[u8]) {
        *rest = &rest[8..];
        let (probes, children) = (number(rest), number(rest));
        for _ in 0..probes {
            number(rest);
            let info = *rest.split_off_first().unwrap();
            match info & 0x80 {
                0 => *rest = &rest[8..],
                _ => drop(leb128::read::signed(rest).unwrap()),
            }
            if info & 0x40 != 0 {
                number(rest);
            }
        }
        for _ in 0..children {
            number(rest);
            skip_node(rest);
        }
    }
    let mut trees = Vec::new();
    while !rest.is_empty() {
        let start = rest;
        skip_node(&mut rest);
        trees.push(const_hex::encode(&start[..start.len() - rest.len()]));
    }
    trees.sort();
    trees
}

#[track_caller]
pub fn assert_same(expected: &[u8], actual: &[u8], identify: Identify, context: &str) {
    let (expected, actual) = (of(expected, identify), of(actual, identify));
    similar_asserts::assert_eq!(expected, actual, "{context}");
}
