//! The first pass: checks the probe sections and cuts them into records, without keeping any probe.
//!
//! A probe section is a series of *trees*. A tree is a source function, its *root*, with the
//! functions inlined into it. Its probes are offsets from a function symbol: the one named like the
//! root, unless the tree starts with a *sentinel* that names another. One symbol can have several
//! trees in a row, and together they are a *record*, which is placed or discarded as a whole.
//!
//! Nothing marks where a record ends. But a symbol's trees are written in ascending order of their
//! roots' GUIDs, so a new record starts where the symbol changes or the GUID fails to rise:
//!
//! ```text
//! symbol   root's GUID
//! foo      20            starts record 0
//! foo      70            continues it
//! bar      50            starts record 1: another symbol
//! bar      50            starts record 2: the GUID did not rise, so this is a second `bar`
//! ```
//!
//! LLVM up to 15 and BOLT use an older encoding. A probe gives an absolute address, and each later
//! one gives a delta from the probe before it, even across trees. Such a run of trees is an
//! *absolute* record. It needs no symbol to be matched, since `place` looks up each address.

use super::Reason;
use super::code::Code;
use super::producers::Producers;
use super::record::{Basis, Fate, Record};
use super::wire::Wire;
use crate::format::probe::Guid;
use crate::format::probe::decode::Address;
use crate::format::probe::walk::{Anchor, Step, Tree, Walker};
use crate::read::ReadError;
use crate::read::elf::File;
use crate::util::hash::{Map, Set};

/// Keeps track of the current address while reading probes in the older, absolute encoding.
pub(super) struct AbsoluteCursor {
    /// In a relocatable object, absolute addresses are filled in by relocations. This maps the
    /// offset of each such field to the section and the offset that its relocation points to.
    relocated: Map<u64, (u32, u64)>,
    pointer_size: usize,
    /// The section and address of the latest probe. The section is 0 in a linked file.
    pub place: (u32, u64),
}

impl AbsoluteCursor {
    /// Starts on a probe section. `relocations` is the index of its relocation section, if any.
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
                // We know where the probe's bytes are but not where its address field is among
                // them, so try each offset.
                let mut fields = bytes.start as u64..=(bytes.end - self.pointer_size) as u64;
                let (section, base) = fields
                    .find_map(|field| self.relocated.get(&field).copied())
                    .unwrap_or_default();
                (section, base.wrapping_add(value))
            }
        };
    }
}

/// Maps each probe section that has relocations to its relocation section, which the absolute
/// encoding needs.
pub(super) fn relocation_sections(file: &File, wire: &Wire) -> Result<Map<u32, u32>, ReadError> {
    let mut found = Map::default();
    if file.is_relocatable() {
        for section in file
            .sections_of_type(object::elf::SHT_RELA)
            .chain(file.sections_of_type(object::elf::SHT_REL))
        {
            let section = section?;
            if wire.section(section.header.sh_info).is_some() {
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
    /// Whether the last record has a tree whose root is named like the record's symbol.
    has_own_tree: bool,
    /// The roots that have a probe inside a function of their own name, when their trees are read
    /// as absolute. [`Self::is_relative`] needs this.
    at_home: Set<Guid>,
    /// Whether this is the second scan, in which `at_home` is complete.
    knows_homes: bool,
    /// The last trees of the current absolute record, for as long as none of them has shown that it
    /// is in the older encoding. Each could also be the relative record of a dead function.
    doubtful: Vec<Record>,
    /// Whether the file is known to have both encodings.
    is_mixed: bool,
    /// How many nodes all the trees have.
    nodes: usize,
}

/// Returns the records of the probe sections in file order, and the number of nodes in them.
///
/// A file that has absolute records is scanned twice, because finding where they end takes facts
/// that the first scan collects.
pub(super) fn records(
    file: &File,
    wire: &Wire,
    code: &Code,
) -> Result<(Vec<Record>, usize), ReadError> {
    let relocations = relocation_sections(file, wire)?;
    let (records, at_home) = Default::default();
    let mut scanner = Scanner {
        file,
        code,
        records,
        last_root: Guid(0),
        has_own_tree: false,
        at_home,
        knows_homes: false,
        doubtful: Vec::new(),
        is_mixed: false,
        nodes: 0,
    };
    loop {
        for (index, data) in wire.sections() {
            scanner.section(index, data, relocations.get(&index).copied())?;
        }
        if scanner.knows_homes || scanner.records.iter().all(|record| record.fate != Fate::Absolute)
        {
            return Ok((scanner.records, scanner.nodes));
        }
        let producers = Producers::of(file)?;
        scanner.is_mixed = scanner.records.iter().any(|record| record.fate != Fate::Absolute)
            || (producers.has_clang(0..=15) && producers.has_clang(16..=u32::MAX));
        scanner.records.clear();
        (scanner.knows_homes, scanner.nodes) = (true, 0);
    }
}

impl Scanner<'_> {
    fn section(
        &mut self,
        index: u32,
        data: &[u8],
        relocations: Option<u32>,
    ) -> Result<(), ReadError> {
        let file = self.file;
        let blame = |error| match file.section(index) {
            Ok(section) => ReadError::in_probe_data(section, &error),
            Err(other) => other,
        };
        let mut walker = Walker::new(data, self.file.probe_encoding());
        let mut cursor = AbsoluteCursor::new(self.file, relocations)?;
        let mut has_seen_absolute = false;
        while let Some(step) = walker.next().map_err(blame)? {
            match step {
                Step::Node { .. } => {}
                Step::Probe { probe, bytes, .. } => {
                    has_seen_absolute |= walker.tree().anchor == Anchor::Absolute;
                    if has_seen_absolute && !self.knows_homes {
                        cursor.advance(probe.address, bytes);
                        self.note_home(cursor.place, walker.tree().root);
                    }
                }
                Step::End(tree) => self.add(index, &tree),
            }
        }
        self.end_doubt(self.is_mixed);
        Ok(())
    }

    /// Adds `root` to `at_home` if the function that contains `place` is named like it.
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
                // One symbol's roots ascend. If this one does not, it is another symbol's.
                _ => last.owner == tree.symbol && self.last_root < tree.root,
            });
        self.last_root = tree.root;
        self.has_own_tree = (continues && self.has_own_tree) || tree.root == tree.symbol;
        self.nodes += tree.nodes;

        let (end, probes) = (tree.bytes.end as u32, tree.probes as u32);
        let [lowest, highest] = tree.offsets.map(|offset| offset.try_into().unwrap_or(u32::MAX));
        let extent = lowest.max(highest);
        let record = Record {
            owner: tree.symbol,
            section,
            start: tree.bytes.start as u32,
            end,
            probes,
            extent,
            fate: if is_absolute { Fate::Absolute } else { Fate::Open },
            basis: Basis::Certain,
            may_be_several: false,
        };
        if self.knows_homes && !self.file.is_relocatable() {
            let is_in_run = self.records.last().is_some_and(|last| last.fate == Fate::Absolute);
            if continues && is_in_run && !self.at_home.contains(&tree.root) {
                return self.doubtful.push(record);
            }
            // A tree that lands in its own function shows that the run had not ended before it.
            self.end_doubt(!continues && (self.is_mixed || !is_absolute));
        }
        match self.records.last_mut().filter(|_| continues) {
            Some(last) => {
                (last.end, last.probes) = (end, last.probes + probes);
                last.extent = last.extent.max(extent);
                last.may_be_several = !self.has_own_tree;
            }
            None => self.records.push(record),
        }
    }

    /// Discards the doubtful trees if they may be relative, and else joins them to their record.
    fn end_doubt(&mut self, may_be_relative: bool) {
        for tree in self.doubtful.drain(..) {
            match self.records.last_mut().filter(|_| !may_be_relative) {
                Some(last) => (last.end, last.probes) = (tree.end, last.probes + tree.probes),
                None => {
                    self.records.push(Record { fate: Fate::Discarded(Reason::Ambiguous), ..tree })
                }
            }
        }
    }

    /// Whether a tree that follows an absolute record counts from its own symbol.
    ///
    /// A tree that starts with a delta may continue the absolute record, or may come from a newer
    /// object in the same link. Only the newer encoding has sentinels, but otherwise nothing marks
    /// the difference. So we look at where the probes would land. If an old tree's root has a
    /// symbol, some probes of that root lie inside it. If none do, the tree is from a newer object.
    fn is_relative(&self, tree: &Tree) -> bool {
        tree.has_sentinel
            || (self.knows_homes && !self.at_home.contains(&tree.root) && self.code.has(tree.root))
    }
}
