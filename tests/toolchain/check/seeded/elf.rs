//! Writes x86-64 objects exactly as told, however wrong. probelf's writer plays no part, so the test
//! does not depend on it.

use object::elf::*;

#[derive(Clone, Default)]
pub struct Section {
    pub name: String,
    pub kind: u32,
    pub flags: u64,
    pub bytes: Vec<u8>,
    pub link: Link,
    pub info: Info,
    pub entry_size: u64,
    pub relocations: Vec<Relocation>,
}

#[derive(Clone, Default)]
pub enum Link {
    #[default]
    None,
    Symbols,
    Section(usize),
}

#[derive(Clone, Default)]
pub enum Info {
    #[default]
    None,
    Number(usize),
    Symbol(SymbolRef),
}

#[derive(Clone, PartialEq)]
pub enum SymbolRef {
    Named(String),
    OfSection(usize),
}

/// A 32-bit field for the address of a symbol, or the distance to it.
#[derive(Clone)]
pub struct Relocation {
    pub offset: usize,
    pub target: SymbolRef,
    pub addend: i64,
    pub is_absolute: bool,
}

pub struct Symbol {
    pub id: SymbolRef,
    pub binding: SymbolBind,
    pub kind: SymbolType,
    /// 0 if it is undefined.
    pub section: usize,
}

/// Sections are numbered from 1 in the order of adding.
#[derive(Default)]
pub struct File {
    pub sections: Vec<Section>,
    pub symbols: Vec<Symbol>,
}

impl File {
    pub fn add(&mut self, section: Section) -> usize {
        self.sections.push(section);
        self.sections.len()
    }

    pub fn section(&mut self, index: usize) -> &mut Section {
        &mut self.sections[index - 1]
    }

    /// Adds a section and its relocations, and returns both indices.
    pub fn add_relocated(&mut self, section: Section, relocations: Vec<Relocation>) -> Vec<usize> {
        let table = Section {
            name: format!(".rela{}", section.name),
            kind: SHT_RELA.0,
            flags: section.flags & SHF_GROUP.0,
            link: Link::Symbols,
            info: Info::Number(self.sections.len() + 1),
            entry_size: 24,
            relocations,
            ..Section::default()
        };
        let table = (!table.relocations.is_empty()).then_some(table);
        [section].into_iter().chain(table).map(|it| self.add(it)).collect()
    }

    /// Gives a symbol to whatever is referred to and has none.
    fn complete_symbols(&mut self) {
        for section in &self.sections {
            let signature = if let Info::Symbol(id) = &section.info { Some(id) } else { None };
            for id in section.relocations.iter().map(|it| &it.target).chain(signature) {
                let (binding, kind, section) = match *id {
                    _ if self.symbols.iter().any(|symbol| symbol.id == *id) => continue,
                    SymbolRef::Named(_) => (STB_GLOBAL, STT_NOTYPE, 0),
                    SymbolRef::OfSection(index) => (STB_LOCAL, STT_SECTION, index),
                };
                self.symbols.push(Symbol { id: id.clone(), binding, kind, section });
            }
        }
        self.symbols.sort_by_key(|symbol| symbol.binding != STB_LOCAL);
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        self.complete_symbols();
        let mut strings = b"\0.symtab\0.strtab\0".to_vec();
        let mut string = |text: &str| {
            let offset = strings.len() as u64;
            strings.extend(text.bytes().chain([0]));
            offset
        };
        let mut symtab = vec![0; 24];
        for Symbol { id, binding, kind, section } in &self.symbols {
            let name = if let SymbolRef::Named(name) = id { string(name) } else { 0 };
            let info = binding.0 << 4 | kind.0;
            put(&mut symtab, &[(name, 4), (info.into(), 2), (*section as u64, 2), (0, 8), (0, 8)]);
        }
        let number =
            |id: &SymbolRef| self.symbols.iter().position(|it| it.id == *id).unwrap() as u64 + 1;
        let symtab_index = self.sections.len() as u64 + 1;

        let (mut out, mut headers) = (vec![0; 64], vec![0; 64]);
        let mut add = |name, kind: u32, flags, bytes: &[u8], link, info, entry_size| {
            let place = [(0, 8), (out.len() as u64, 8), (bytes.len() as u64, 8)];
            put(&mut headers, &[(name, 4), (kind.into(), 4), (flags, 8)]);
            put(&mut headers, &place);
            put(&mut headers, &[(link, 4), (info, 4), (8, 8), (entry_size, 8)]);
            out.extend(bytes);
            out.resize(out.len().next_multiple_of(8), 0);
        };
        for it in &self.sections {
            let mut bytes = it.bytes.clone();
            for Relocation { offset, target, addend, is_absolute } in &it.relocations {
                let kind = if *is_absolute { R_X86_64_32 } else { R_X86_64_PC32 };
                let info = number(target) << 32 | u64::from(kind.0);
                put(&mut bytes, &[(*offset as u64, 8), (info, 8), (*addend as u64, 8)]);
            }
            let link = match it.link {
                Link::None => 0,
                Link::Symbols => symtab_index,
                Link::Section(index) => index as u64,
            };
            let info = match &it.info {
                Info::None => 0,
                Info::Number(number) => *number as u64,
                Info::Symbol(id) => number(id),
            };
            add(string(&it.name), it.kind, it.flags, &bytes, link, info, it.entry_size);
        }
        let locals = self.symbols.iter().filter(|it| it.binding == STB_LOCAL).count() as u64;
        add(1, SHT_SYMTAB.0, 0, &symtab, symtab_index + 1, locals + 1, 24);
        add(9, SHT_STRTAB.0, 0, &strings, 0, 0, 0);

        let mut header = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
        put(&mut header, &[(ET_REL.0.into(), 2), (EM_X86_64.0.into(), 2), (1, 4), (0, 8), (0, 8)]);
        put(&mut header, &[(out.len() as u64, 8), (0, 4), (64, 2), (0, 4), (64, 2)]);
        put(&mut header, &[(symtab_index + 2, 2), (symtab_index + 1, 2)]);
        [&header, &out[64..], &headers].concat()
    }
}

/// Appends numbers, each with its width in bytes.
pub fn put(out: &mut Vec<u8>, fields: &[(u64, usize)]) {
    out.extend(
        fields.iter().flat_map(|&(value, width)| value.to_le_bytes().into_iter().take(width)),
    );
}
