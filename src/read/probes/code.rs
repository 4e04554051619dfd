//! The symbols that probes can belong to.

use std::sync::OnceLock;

use object::elf;

use super::Descriptor;
use crate::format::names;
use crate::format::probe::Guid;
use crate::read::ReadError;
use crate::read::elf::{Budget, File};

/// A symbol that probes can belong to: a named function, or a label in an executable section.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    /// The hash of its name.
    pub guid: Guid,
    pub address: u64,
    /// 0 if the symbol does not say.
    pub size: u32,
    /// Its index in the symbol table.
    pub symbol: u32,
    /// The index of its section, or 0 in a linked file, where addresses are unique without it.
    pub section: u32,
    /// Which input of the link it came from, as the number of `STT_FILE` symbols before it. Only
    /// local symbols are listed after their file's symbol, so any other has `None`.
    pub input: Option<std::num::NonZeroU32>,
    pub is_local: bool,
    /// Whether `guid` leaves out a version, as in `api@@V1`. Such a symbol is a candidate twice:
    /// with its version and without.
    pub is_versioned: bool,
    pub is_weak: bool,
    /// Whether its visibility is anything but the default, or the linker evidently made it local.
    pub is_hidden: bool,
}

impl Candidate {
    /// Its section and address, which together locate code in any kind of file.
    pub fn place(&self) -> (u32, u64) {
        (self.section, self.address)
    }

    pub fn end(&self) -> u64 {
        self.address.saturating_add(self.size.into())
    }

    /// Whether it seems to have been local in its input object too.
    pub fn is_private(&self) -> bool {
        self.is_local && !self.is_hidden
    }

    /// Whether a probe at `offset` can belong to this symbol. The very end counts, since an empty
    /// last block has its probe there. A symbol of unknown size takes any valid offset.
    pub fn reaches(&self, offset: u64) -> bool {
        offset <= self.size.into() || (self.size == 0 && offset < u32::MAX.into())
    }
}

/// Whether a file was linked with `--gc-sections`. glibc's start-up code shows that: nothing uses
/// its `data_start`, so that is dropped unless it is exported.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Collection {
    Done,
    NotDone,
    Unknown,
}

/// All of a file's candidates, for looking up by name or by address.
pub(super) struct Code {
    /// Sorted by GUID, and then in symbol table order.
    pub candidates: Vec<Candidate>,
    /// Where a linked file's code starts.
    pub lowest_address: u64,
    /// Whether any candidate is private. None is after `strip -x`.
    pub has_private: bool,
    /// Whether there are several `STT_FILE` symbols, as after a link.
    pub has_several_files: bool,
    pub collection: Collection,
    /// The positions of the candidates that have a size, sorted by address. It is built on first
    /// use, since only absolute records need it.
    by_address: OnceLock<Vec<u32>>,
}

impl Code {
    pub fn read(file: &File) -> Result<Self, ReadError> {
        let mut candidates = Vec::new();
        let (mut inputs, mut budget) = (0_u32, Budget::for_size(file.size()));
        let (mut runtimes, mut is_in_runtime, mut is_past_inputs) = (0, false, false);
        let (mut starts_in_libc, mut has_data_start) = (false, false);
        for symbol in file.symbols() {
            let symbol = symbol?;
            budget.spend(symbol.name.len())?;
            starts_in_libc |= symbol.name.starts_with(b"__libc_start_main");
            has_data_start |= symbol.name == b"data_start";
            if symbol.kind() == elf::STT_FILE {
                // GNU ld and gold list the symbols that they made local after those of all inputs.
                // The one puts a nameless file first. With the other, the last file is the C
                // runtime's `crtstuff.c`, which is also among the first.
                runtimes += u32::from(symbol.name == b"crtstuff.c");
                is_past_inputs = !file.is_relocatable()
                    && (symbol.name.is_empty() || (symbol.name == b"crtstuff.c" && runtimes > 1));
                inputs += 1;
                // Objects without a file symbol would all seem to be part of the C runtime.
                is_in_runtime = !file.is_relocatable() && symbol.name == b"crtstuff.c";
            }
            let Some(section) = symbol.sym.section else { continue };
            // Hand-written assembly often gives a function no type, so untyped labels count.
            // Mapping symbols such as `$x` do not: they only tell code from data. Nor do the labels
            // that probes in relaxed code refer to.
            let is_label = symbol.kind() == elf::STT_NOTYPE
                && !symbol.name.starts_with(b"$")
                && symbol.name != names::PROBE_LABEL.as_bytes();
            let is_code = || file.section_flags(section).0 & elf::SHF_EXECINSTR.0 != 0;
            if !symbol.name.is_empty() && (symbol.is_function() || (is_label && is_code())) {
                let candidate = Candidate {
                    guid: Guid::of(symbol.name),
                    address: file.address_of(&symbol),
                    size: symbol.sym.st_size.try_into().unwrap_or(u32::MAX),
                    symbol: symbol.index,
                    section: if file.is_relocatable() { section } else { 0 },
                    input: inputs
                        .try_into()
                        .ok()
                        .filter(|_| symbol.is_local() && !is_past_inputs && !is_in_runtime),
                    is_local: symbol.is_local(),
                    is_versioned: false,
                    is_weak: symbol.is_weak(),
                    is_hidden: symbol.sym.st_other.visibility() != elf::STV_DEFAULT
                        || (is_past_inputs && symbol.is_local()),
                };
                candidates.push(candidate);
                if let Some(name) = names::without_version(symbol.name) {
                    candidates.push(Candidate {
                        guid: Guid::of(name),
                        is_versioned: true,
                        ..candidate
                    });
                }
            }
        }
        candidates.sort_unstable_by_key(|candidate| (candidate.guid, candidate.symbol));
        let lowest_address =
            candidates.iter().map(|candidate| candidate.address).min().unwrap_or(0);
        let has_private = candidates.iter().any(Candidate::is_private);
        let collection = match (starts_in_libc, has_data_start) {
            (true, false) if has_private => Collection::Done,
            (true, true) if !exports_data_start(file)? => Collection::NotDone,
            _ => Collection::Unknown,
        };
        Ok(Self {
            candidates,
            lowest_address,
            has_private,
            has_several_files: inputs > 1,
            collection,
            by_address: OnceLock::new(),
        })
    }

    /// Makes the symbols called `api` candidates for `api@@V1` too, if probes know a function by
    /// such a name and no symbol has it. Most linkers drop the version from a symbol's name.
    pub fn restore_versions(&mut self, descriptors: &[Descriptor]) {
        let mut restored = Vec::new();
        for descriptor in descriptors {
            let Some(name) = names::without_version(descriptor.name) else { continue };
            if !self.has(descriptor.guid) && restored.len() < self.candidates.len() {
                let versioned =
                    |it: &Candidate| Candidate { guid: descriptor.guid, is_versioned: true, ..*it };
                restored.extend(self.candidates[self.named(Guid::of(name))].iter().map(versioned));
            }
        }
        if !restored.is_empty() {
            self.candidates.append(&mut restored);
            self.candidates.sort_unstable_by_key(|candidate| (candidate.guid, candidate.symbol));
        }
    }

    /// The positions of the symbols whose names hash to `guid`.
    pub fn named(&self, guid: Guid) -> std::ops::Range<usize> {
        let start = self.candidates.partition_point(|candidate| candidate.guid < guid);
        start..self.candidates.partition_point(|candidate| candidate.guid <= guid)
    }

    pub fn address_of(&self, name: &str) -> Option<u64> {
        self.candidates[self.named(Guid::of(name))].first().map(|it| it.address)
    }

    pub fn has(&self, guid: Guid) -> bool {
        self.candidates.binary_search_by_key(&guid, |candidate| candidate.guid).is_ok()
    }

    /// The position of the function whose code contains `place`. If several do, as aliases do, one
    /// whose name hashes to `guid` is preferred.
    pub fn containing(&self, place: (u32, u64), guid: Guid) -> Option<usize> {
        const ALIASES_TRIED: usize = 16;
        let by_address = self.by_address.get_or_init(|| {
            let mut order: Vec<_> = (0..self.candidates.len() as u32).collect();
            order.retain(|&at| self.candidates[at as usize].size > 0);
            order.sort_unstable_by_key(|&at| {
                (self.candidates[at as usize].place(), !self.candidates[at as usize].symbol)
            });
            order
        });
        let end = by_address.partition_point(|&at| self.candidates[at as usize].place() <= place);
        let mut near =
            by_address[..end].iter().rev().take(ALIASES_TRIED).map(|&at| at as usize).filter(
                |&at| {
                    let candidate = &self.candidates[at];
                    candidate.section == place.0 && candidate.reaches(place.1 - candidate.address)
                },
            );
        near.clone().find(|&at| self.candidates[at].guid == guid).or_else(|| near.next())
    }
}

fn exports_data_start(file: &File) -> Result<bool, ReadError> {
    let Some(symbols) = file.sections_of_type(elf::SHT_DYNSYM).next() else { return Ok(false) };
    let names = file.data(&file.section(symbols?.header.sh_link)?)?;
    Ok(memchr::memmem::find(names, b"data_start\0").is_some())
}
