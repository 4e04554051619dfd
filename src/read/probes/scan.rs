//! The first pass: checks the probe sections and cuts them into records, without keeping a probe.

use super::Reason;
use super::code::Code;
use crate::format::probe::Guid;
use crate::format::probe::decode::Address;
use crate::format::probe::walk::{Anchor, Step, Tree, Walker};
use crate::read::ReadError;
use crate::read::elf::{File, Section};
use crate::util::hash::{Map, Set};

/// Consecutive trees that are placed together.
#[derive(Clone, Copy, Debug)]
pub(super) struct Record {
    /// The hash of its symbol's name. An absolute record has none, and this means nothing.
    pub owner: Guid,
    pub section: u32,
    pub start: u32,
    pub end: u32,
    pub probes: u32,
    /// The largest offset of a probe from the symbol; `u32::MAX` if one is negative or larger.
    pub extent: u32,
    pub fate: Fate,
    /// Whether it has several trees, none of them the symbol's own. They could be two namesakes'.
    pub may_be_several: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    /// It counts from a symbol that is not chosen yet.
    Open,
    /// It counts from the candidate at this position.
    Placed(u32),
    Discarded(Reason),
    /// It starts at an absolute address, and its deltas run on from tree to tree.
    Absolute,
}

/// Follows absolute addresses and the deltas after them.
pub(super) struct AbsoluteCursor {
    /// In a relocatable object, what each relocated address field points to, by its offset.
    relocated: Map<u64, (u32, u64)>,
    pointer_size: usize,
    pub place: (u32, u64),
}

impl AbsoluteCursor {
    pub fn new(file: &File, relocations: Option<u32>) -> Result<Self, ReadError> {
        let mut relocated = Map::default();
        if let Some(index) = relocations {
            for relocation in file.relocations(&file.section(index)?)? {
                let symbol = file.symbol(relocation.r_sym)?;
                let value = file.address_of(&symbol).wrapping_add_signed(relocation.r_addend);
                relocated.insert(relocation.r_offset, (symbol.sym.section.unwrap_or(0), value));
            }
        }
        Ok(Self { relocated, pointer_size: file.pointer_size(), place: (0, 0) })
    }

    /// Moves to the probe that was read from `bytes` of its section.
    pub fn advance(&mut self, address: Address, bytes: std::ops::Range<usize>) {
        self.place = match address {
            Address::Delta(delta) => (self.place.0, self.place.1.wrapping_add_signed(delta)),
            Address::Absolute(value) => {
                let mut fields = bytes.start as u64..=(bytes.end - self.pointer_size) as u64;
                let (section, base) = fields
                    .find_map(|field| self.relocated.get(&field).copied())
                    .unwrap_or_default();
                (section, base.wrapping_add(value))
            }
        };
    }
}

/// The relocation section of each probe section that has one. Only old objects do.
pub(super) fn relocation_sections(
    file: &File,
    probe_sections: &[u32],
) -> Result<Map<u32, u32>, ReadError> {
    let mut found = Map::default();
    if file.is_relocatable() {
        for section in file
            .sections_of_type(object::elf::SHT_RELA)
            .chain(file.sections_of_type(object::elf::SHT_REL))
        {
            let section = section?;
            if probe_sections.binary_search(&section.header.sh_info).is_ok() {
                found.insert(section.header.sh_info, section.index);
            }
        }
    }
    Ok(found)
}

struct Scanner<'a> {
    file: &'a File<'a>,
    code: &'a Code,
    records: Vec<Record>,
    /// The root of the last tree.
    last_root: Guid,
    /// Whether the last record has a tree of its symbol's own.
    has_own_tree: bool,
    /// The roots that an absolute record puts in a function of their own name.
    at_home: Set<Guid>,
    /// Whether `at_home` is complete, from an earlier scan.
    knows_homes: bool,
    nodes: usize,
}

/// Also returns the number of nodes.
pub(super) fn records(
    file: &File,
    sections: &[u32],
    code: &Code,
) -> Result<(Vec<Record>, usize), ReadError> {
    let relocations = relocation_sections(file, sections)?;
    let (records, at_home) = Default::default();
    let mut scanner = Scanner {
        file,
        code,
        records,
        last_root: Guid(0),
        has_own_tree: false,
        at_home,
        knows_homes: false,
        nodes: 0,
    };
    loop {
        for &index in sections {
            scanner.section(&file.section(index)?, relocations.get(&index).copied())?;
        }
        if scanner.knows_homes || scanner.records.iter().all(|record| record.fate != Fate::Absolute)
        {
            scanner.records.shrink_to_fit();
            return Ok((scanner.records, scanner.nodes));
        }
        scanner.records.clear();
        (scanner.knows_homes, scanner.nodes) = (true, 0);
    }
}

impl Scanner<'_> {
    fn section(&mut self, section: &Section, relocations: Option<u32>) -> Result<(), ReadError> {
        let data = self.file.data(section)?;
        let mut walker = Walker::new(data, self.file.probe_encoding());
        let mut cursor = AbsoluteCursor::new(self.file, relocations)?;
        let mut has_seen_absolute = false;
        while let Some(step) =
            walker.next().map_err(|error| ReadError::in_probe_data(section, &error))?
        {
            match step {
                Step::Node { .. } => {}
                Step::Probe { probe, bytes, .. } => {
                    has_seen_absolute |= walker.tree().anchor == Anchor::Absolute;
                    if has_seen_absolute && !self.knows_homes {
                        cursor.advance(probe.address, bytes);
                        self.note_home(cursor.place, walker.tree().root);
                    }
                }
                Step::End(tree) => self.add(section.index, &tree),
            }
        }
        Ok(())
    }

    fn note_home(&mut self, place: (u32, u64), root: Guid) {
        let home = self.code.containing(place, root).map(|at| self.code.candidates[at].guid);
        self.at_home.extend(home.filter(|&home| home == root));
    }

    /// Makes a tree the end of the last record, or else the start of a new one.
    fn add(&mut self, section: u32, tree: &Tree) {
        let is_absolute = tree.anchor == Anchor::Absolute;
        let last = self.records.last().filter(|last| last.section == section);
        let continues = !is_absolute
            && last.is_some_and(|last| match last.fate {
                Fate::Absolute => !self.is_relative(tree),
                // One symbol's trees ascend, so any other step leads to a namesake's.
                _ => last.owner == tree.symbol && self.last_root < tree.root,
            });
        self.last_root = tree.root;
        self.has_own_tree = (continues && self.has_own_tree) || tree.root == tree.symbol;
        self.nodes += tree.nodes;

        let (end, probes) = (tree.bytes.end as u32, tree.probes as u32);
        let [lowest, highest] = tree.offsets.map(|offset| offset.try_into().unwrap_or(u32::MAX));
        let extent = lowest.max(highest);
        match self.records.last_mut().filter(|_| continues) {
            Some(last) => {
                (last.end, last.probes) = (end, last.probes + probes);
                last.extent = last.extent.max(extent);
                last.may_be_several = !self.has_own_tree;
            }
            None => self.records.push(Record {
                owner: tree.symbol,
                section,
                start: tree.bytes.start as u32,
                end,
                probes,
                extent,
                fate: if is_absolute { Fate::Absolute } else { Fate::Open },
                may_be_several: false,
            }),
        }
    }

    /// After an absolute address, a tree that starts with a delta either runs on from there, or is
    /// from a newer object in the same link. Nothing marks which. But an old tree's function, if it
    /// has a symbol, has probes there too.
    fn is_relative(&self, tree: &Tree) -> bool {
        tree.has_sentinel
            || (self.knows_homes && !self.at_home.contains(&tree.root) && self.code.has(tree.root))
    }
}
