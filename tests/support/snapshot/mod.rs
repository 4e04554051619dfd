//! Everything that an object means, spelled as lines to compare. It shares no code with probelf's
//! readers, so that a mistake of theirs cannot hide itself.

mod exact;
mod lifted;
mod profile_data;
mod tables;

use object::elf;

#[allow(unused_imports, reason = "not every test program lifts")]
pub use lifted::{assert_lifted, assert_lifts, before_and_after};
use tables::{Contents, Relocation, Section, Tables};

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
    let by_name = identify == Identify::ByName;
    let speller = Speller::new(Tables::read(data, false), identify);
    let Speller { tables, labels } = &speller;

    let mut lines = vec![tables.header.clone()];
    for (index, section) in tables.sections.iter().enumerate().skip(1) {
        if matches!(section.contents, Contents::Table) {
            lines.extend((!by_name).then(|| labels[index].clone()));
            continue;
        }
        let (mut flags, mut contents) = (section.flags, speller.contents(section));
        if by_name {
            contents.sort();
            // GNU as sets it on grouped relocations too.
            flags &= !elf::SHF_INFO_LINK.0;
        }
        let head = speller.attributes(&Section { flags, contents: Contents::Table, ..*section });
        lines.push(block(format!("{} {head}", labels[index]), contents));
    }
    if by_name {
        lines.sort();
    }

    let symbols = (1..tables.symbols.len()).filter(|&index| !speller.maps_profile_data(index));
    let mut table: Vec<_> = symbols.map(|index| speller.symbol(index)).collect();
    table.sort();
    [lines, table].concat().join("\n")
}

#[track_caller]
pub fn assert_same(expected: &[u8], actual: &[u8], identify: Identify, context: &str) {
    let (expected, actual) = (of(expected, identify), of(actual, identify));
    similar_asserts::assert_eq!(expected, actual, "{context}");
}

fn block(head: String, contents: Vec<String>) -> String {
    [vec![head], contents].concat().join("\n  ")
}

/// Spells the parts of an object, with labels in place of indices.
struct Speller<'a> {
    tables: Tables<'a>,
    /// By section index.
    labels: Vec<String>,
}

impl<'a> Speller<'a> {
    fn new(tables: Tables<'a>, identify: Identify) -> Self {
        let label = |(index, section): (usize, &Section)| {
            let is_group = matches!(section.contents, Contents::Group { .. });
            let group = section.group.or(is_group.then_some(index)).map(|group| {
                format!("{{{}}}", tables.symbols[tables.sections[group].info].name.escape_ascii())
            });
            let index = if identify == Identify::ByIndex { index } else { 0 };
            format!("{}[{index}]{}", group.unwrap_or_default(), section.name.escape_ascii())
        };
        let labels = tables.sections.iter().enumerate().map(label).collect();
        Self { tables, labels }
    }

    fn attributes(&self, section: &Section) -> String {
        let Section { kind, flags, align, entry_size, .. } = *section;
        let relocates = matches!(kind, elf::SHT_REL | elf::SHT_RELA | elf::SHT_CREL);
        let info = if relocates { &self.labels[section.info] } else { "" };
        let link = self.labels.get(section.link).map_or("no section", String::as_str);
        format!(
            "{kind:?} flags {flags:#x} link {link} info {info} align {align} entry {entry_size}"
        )
    }

    fn contents(&self, section: &Section) -> Vec<String> {
        match &section.contents {
            Contents::Table => Vec::new(),
            Contents::Group { flags, members } => {
                let members = members.iter().map(|&member| self.labels[member].clone());
                members.chain([format!("{flags} {}", self.symbol(section.info))]).collect()
            }
            Contents::Relocations(all) => all.iter().map(|it| self.relocation(it)).collect(),
            Contents::AddressSignificant(all) => all.iter().map(|&at| self.symbol(at)).collect(),
            Contents::Probes(bytes) => {
                let trees = profile_data::trees(bytes, self.tables.endian).into_iter();
                let mut trees: Vec<_> = trees.map(|tree| const_hex::encode(tree.bytes)).collect();
                trees.sort();
                trees
            }
            Contents::Descriptors(bytes) | Contents::Bytes(bytes) => {
                let rows = bytes.chunks(256).map(const_hex::encode).enumerate();
                let rows = rows.map(|(row, hex)| format!("{row} {hex}"));
                rows.chain([format!("size {}", section.size)]).collect()
            }
        }
    }

    fn relocation(&self, &Relocation { offset, kind, symbol, addend }: &Relocation) -> String {
        format!("{offset} type {kind} {} addend {addend:?}", self.symbol(symbol))
    }

    fn symbol(&self, index: usize) -> String {
        if index == 0 {
            return "none".to_owned();
        }
        let symbol = &self.tables.symbols[index];
        let place = match symbol.section {
            Some(section) => self.labels[section].clone(),
            None => format!("{:#x}", symbol.shndx),
        };
        let tables::Symbol { value, size, info, other, .. } = *symbol;
        let name = symbol.name.escape_ascii();
        format!("`{name}` {place}+{value} size {size} info {} other {other}", info.0)
    }

    /// Whether a symbol is an assembler's mark that a probe or descriptor section holds data.
    fn maps_profile_data(&self, index: usize) -> bool {
        let symbol = &self.tables.symbols[index];
        let home = &self.tables.sections[symbol.section.unwrap_or(0)];
        matches!(symbol.name, b"$d" | [b'$', b'd', b'.', ..])
            && matches!(home.contents, Contents::Probes(_) | Contents::Descriptors(_))
    }
}
