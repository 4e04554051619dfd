//! What a link that really ran shows, and no object could.
//!
//! A replay takes every section to be in the program, and knows only the objects. Suppose that it
//! finds that `unused` calls `extra`, whose only definition is discarded. The real link is still sound
//! if `--gc-sections` dropped `unused`, or if a shared library or a linker script supplies `extra`.
//! The symbols of the linked file show each of these, whatever options led to it.

use object::{Object, ObjectSymbol, elf};
use twox_hash::XxHash3_64;

use crate::format::names::without_version;
use crate::read::ReadError;
use crate::read::check::Linker;
use crate::read::check::subject::Subject;
use crate::read::elf::{File, Section, malformed};
use crate::util::hash::{Map, Set};

/// Names are kept as hashes, since a large link has millions.
#[derive(Debug)]
pub(in crate::read::check) struct Witness {
    pub linker: Linker,
    /// The names that the linked file defines, and whether one object can refer to another's by that
    /// name. `None` if the link failed.
    defined: Option<Map<u64, bool>>,
    /// What the shared libraries define.
    shared: Set<u64>,
}

fn key(name: &[u8]) -> u64 {
    XxHash3_64::oneshot(without_version(name).unwrap_or(name))
}

impl Witness {
    /// A linked file that is not ELF, such as a raw image, counts as stripped.
    pub fn new(linker: Linker, output: Option<&[u8]>) -> Self {
        let read = |bytes| {
            let mut defined = Map::default();
            let Ok(file) = File::parse(bytes) else { return defined };
            for symbol in file
                .symbols()
                .flatten()
                .filter(|it| it.sym.st_shndx != elf::SHN_UNDEF || it.sym.section.is_some())
            {
                // A linker makes hidden symbols local, and mold all that a program does not export.
                let is_hidden = symbol.sym.st_other.visibility() != elf::STV_DEFAULT;
                *defined.entry(key(symbol.name)).or_default() |=
                    !symbol.is_local() || is_hidden || linker == Linker::Mold;
            }
            defined
        };
        Self { linker, defined: output.map(read), shared: Set::default() }
    }

    pub fn add_shared_library(&mut self, bytes: &[u8]) -> Result<(), ReadError> {
        let file = object::File::parse(bytes).map_err(malformed)?;
        let defined = file.dynamic_symbols().filter(|it| !it.is_undefined());
        self.shared.extend(defined.filter_map(|it| it.name_bytes().ok()).map(key));
        Ok(())
    }

    pub fn has_succeeded(&self) -> bool {
        self.defined.is_some()
    }

    /// Whether the link found another definition of a name that the objects lost.
    pub fn supplies(&self, name: &[u8]) -> bool {
        // lld does not fall back on a shared library for a strong symbol, and then fails.
        let may_be_shared = self.has_succeeded() || self.linker != Linker::Lld;
        self.defined.as_ref().is_some_and(|defined| defined.get(&key(name)) == Some(&true))
            || (may_be_shared && self.shared.contains(&key(name)))
    }

    /// For each section of an object, whether the linked file has none of its symbols. For one without
    /// symbols that is not sure, but it is better to warn of a fault there than to refuse a sound link.
    pub fn dropped_sections(&self, subject: &Subject) -> Vec<bool> {
        let mut is_dropped = vec![None; subject.sections.len()];
        let Some(defined) = &self.defined else { return Vec::new() };
        // Linkers leave out other local symbols, such as labels.
        let lasting = subject.symbols.iter().filter(|it| {
            !it.is_local()
                || it.is_function()
                || matches!(it.kind(), elf::STT_OBJECT | elf::STT_TLS)
        });
        for symbol in lasting.filter(|it| !it.name.starts_with(b".L")) {
            if let Some(section) = subject.section_of(symbol) {
                let verdict = is_dropped[section.index as usize].get_or_insert(true);
                *verdict = *verdict && !defined.contains_key(&key(symbol.name));
            }
        }
        let verdicts = is_dropped.into_iter().zip(&subject.sections);
        verdicts
            .map(|(verdict, section)| verdict.unwrap_or_else(|| !is_always_kept(section)))
            .collect()
    }
}

/// Whether `--gc-sections` keeps it although nothing refers to it.
fn is_always_kept(section: &Section) -> bool {
    let kinds = [elf::SHT_INIT_ARRAY, elf::SHT_FINI_ARRAY, elf::SHT_PREINIT_ARRAY, elf::SHT_NOTE];
    let names = [".init", ".fini", ".ctors", ".dtors"];
    !section.has(elf::SHF_ALLOC)
        || section.has(elf::SHF_GNU_RETAIN)
        || kinds.contains(&section.header.sh_type)
        || names.iter().any(|name| section.name.starts_with(name.as_bytes()))
}
