//! The second pass: reads each record again, and gives its probes their addresses.
//!
//! By this point `scan` has checked the data and `matching` has decided each record's [`Fate`]:
//!
//! - A placed record's probes are offsets from its symbol. With the symbol at 0x1140, offsets 0 and
//!   4 become the addresses 0x1140 and 0x1144.
//! - A discarded record is only counted in the summary.
//! - An absolute record has addresses but no symbol, and can cover many functions. So each of its
//!   probes is judged by itself. It belongs to the function that contains its address, and is dead
//!   if there is none. If an earlier record has probes in that function, the linker folded two
//!   functions into one, and the later probes are discarded.
//!
//! The inline trees are kept as [`Node`]s that point to their parents, so that a probe needs only
//! the position of its node to give its function, its inline stack and its symbol.

use super::absolute::AbsoluteCursor;
use super::code::{Candidate, Code};
use super::record::{Basis, Fate, Record};
use super::sections::ProbeSection;
use super::{Discarded, Reason};
use crate::format::probe::decode::{Address, WireProbe};
use crate::format::probe::walk::{Step, Walker};
use crate::format::probe::{Guid, ProbeKind};
use crate::read::ReadError;
use crate::read::elf::File;
use crate::util::hash::{Map, Set};

#[derive(Default)]
pub(super) struct Placed<'a> {
    /// In file order.
    pub probes: Vec<Entry>,
    pub nodes: Vec<Node>,
    pub symbols: Vec<CodeSymbol<'a>>,
    /// Each with the record that it is, or is part of.
    pub discarded: Vec<(Discarded, Record)>,
}

/// What is kept of each probe.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub address: u64,
    /// How many of the decoded probes come before it in the file.
    pub position: u32,
    /// The position in [`Placed::nodes`] of the function that it belongs to.
    pub node: u32,
    pub index: u32,
    pub discriminator: u32,
    pub kind: ProbeKind,
    pub reserved: bool,
}

/// One copy of a source function in an inline tree.
#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub function: Guid,
    /// The position of the node that it was inlined into. A root is its own parent.
    pub parent: u32,
    /// The index of the call in its parent that it was inlined at.
    pub call_site: u32,
    /// The position in [`Placed::symbols`] of the symbol that its probes are in.
    pub symbol: u32,
}

/// A function symbol that has probes.
#[derive(Clone, Copy, Debug)]
pub(super) struct CodeSymbol<'a> {
    pub name: &'a [u8],
    pub address: u64,
    pub size: u32,
    /// The index of its section, or 0 in a linked file, where addresses are unique without it.
    pub section: u32,
    pub is_placed_by_order: bool,
}

/// The [`Node::symbol`] of a node that has no probes yet.
const NO_SYMBOL: u32 = u32::MAX;

struct Placer<'a, 'b> {
    file: &'b File<'a>,
    sections: &'b [ProbeSection<'a>],
    code: &'b Code,
    /// The functions to decode, or `None` for all.
    chosen: Option<&'b Set<Guid>>,
    out: Placed<'a>,
    /// For each of [`Code::candidates`], its position in `out.symbols` once it is there.
    listed: Vec<Option<u32>>,
    /// Maps the section and address of a function to the first absolute record that had a probe in
    /// it. The record is given by its section and its offset there.
    claims: Map<(u32, u64), (u32, u32)>,
    /// The nodes from the root down to the current one.
    path: Vec<u32>,
}

/// Places the probes of `records`, and counts those that are discarded.
pub(super) fn probes<'a>(
    file: &File<'a>,
    sections: &[ProbeSection<'a>],
    code: &Code,
    records: &[Record],
    chosen: Option<&Set<Guid>>,
) -> Result<Placed<'a>, ReadError> {
    let mut out = Placed::default();
    if chosen.is_none() {
        // This is most of the decoder's memory, and a vector that grows would take up to twice
        // that.
        out.probes.reserve_exact(records.iter().map(|record| record.probes as usize).sum());
    }
    let (listed, claims, path) = (vec![None; code.candidates.len()], Map::default(), Vec::new());
    let mut placer = Placer { file, sections, code, chosen, out, listed, claims, path };
    for records in records.chunk_by(|a, b| a.section == b.section) {
        let mut cursor = AbsoluteCursor::new(file, &sections[records[0].section as usize]);
        for record in records {
            match record.fate {
                Fate::Placed(symbol) => placer.relative(record, symbol as usize)?,
                Fate::Absolute | Fate::Open => placer.absolute(record, &mut cursor)?,
                Fate::Discarded(reason) => {
                    let (probes, bytes) =
                        (record.probes.into(), (record.end - record.start).into());
                    let discarded = Discarded { function: record.root, reason, probes, bytes };
                    placer.out.discarded.push((discarded, *record));
                }
            }
        }
    }
    Ok(placer.out)
}

impl Placer<'_, '_> {
    /// Places the probes of a record whose offsets count from `symbol`.
    fn relative(&mut self, record: &Record, symbol: usize) -> Result<(), ReadError> {
        let start = self.code.candidates[symbol].address;
        let mut walker = Walker::new(record.bytes(self.sections), self.file.probe_encoding());
        // There can be no error here, since `scan` has already read these bytes.
        while let Ok(Some(step)) = walker.next() {
            match step {
                _ if !self.is_chosen(walker.tree().root, record.owner) => {}
                Step::Node { function, call_site, depth } => {
                    self.open_node(function, call_site, depth)
                }
                Step::Probe { probe, offset, .. } => {
                    self.push(probe, start.wrapping_add_signed(offset), symbol, record.basis)?
                }
                Step::End(_) => {}
            }
        }
        Ok(())
    }

    /// Places or discards each probe of an absolute record.
    fn absolute(&mut self, record: &Record, cursor: &mut AbsoluteCursor) -> Result<(), ReadError> {
        let mut walker = Walker::new(record.bytes(self.sections), self.file.probe_encoding());
        let (base, mut is_live) = (record.start as usize, true);
        while let Ok(Some(step)) = walker.next() {
            if let Step::Node { function, call_site, depth } = step {
                self.open_node(function, call_site, depth);
            }
            let Step::Probe { probe, bytes, .. } = step else { continue };
            let root = walker.tree().root;
            let place = cursor.advance(probe.address, base + bytes.start..base + bytes.end);
            if let Address::Absolute(_) = probe.address {
                // A linker resolves the address of dropped code to about 0. The deltas that follow
                // could still reach live code, so they are all taken as dead.
                is_live = self.file.is_relocatable() || place.1 >= self.code.lowest_address;
            }
            let Some(symbol) = self.code.containing(place, root).filter(|_| is_live) else {
                self.discard_probe(record, root, Reason::Dead, bytes.len());
                continue;
            };
            let function = &self.code.candidates[symbol];
            if !self.claim(record, function, place, root) {
                self.discard_probe(record, root, Reason::Folded, bytes.len());
            } else if self.is_chosen(root, function.guid) {
                self.push(probe, place.1, symbol, Basis::Sure)?;
            }
        }
        Ok(())
    }

    fn is_chosen(&self, root: Guid, symbol: Guid) -> bool {
        self.chosen.is_none_or(|chosen| chosen.contains(&root) || chosen.contains(&symbol))
    }

    /// Claims a function for the absolute record that has a probe of `root` at `place` in it.
    /// Returns `false` if an earlier record has claimed it.
    fn claim(
        &mut self,
        record: &Record,
        function: &Candidate,
        place: (u32, u64),
        root: Guid,
    ) -> bool {
        // A probe at the very end of one function has the address at which the next one starts. It
        // must not claim that function, or the function's own probes would be discarded as folded.
        if function.guid != root && place == function.place() && !self.claims.contains_key(&place) {
            return true;
        }
        let claimant = (record.section, record.start);
        *self.claims.entry(function.place()).or_insert(claimant) == claimant
    }

    /// Adds a node at `depth` in the current tree, and makes it the current node.
    fn open_node(&mut self, function: Guid, call_site: u32, depth: usize) {
        self.path.truncate(depth);
        let node = self.out.nodes.len() as u32;
        self.out.nodes.push(Node {
            function,
            parent: self.path.last().copied().unwrap_or(node),
            call_site,
            symbol: NO_SYMBOL,
        });
        self.path.push(node);
    }

    /// Adds a probe to the current node. `candidate` is the symbol that it is in, which is added to
    /// the output on its first use.
    fn push(
        &mut self,
        probe: WireProbe,
        address: u64,
        candidate: usize,
        basis: Basis,
    ) -> Result<(), ReadError> {
        let symbol = *self.listed[candidate].get_or_insert(self.out.symbols.len() as u32);
        if symbol as usize == self.out.symbols.len() {
            let found = &self.code.candidates[candidate];
            let name = self.file.symbol(found.symbol)?.name;
            self.out.symbols.push(CodeSymbol {
                name,
                address: found.address,
                size: found.size,
                section: found.section,
                is_placed_by_order: basis == Basis::Order,
            });
        }
        let Some(node) = self.path.last_mut() else { return Ok(()) };
        let current = self.out.nodes[*node as usize];
        if current.symbol == NO_SYMBOL {
            self.out.nodes[*node as usize].symbol = symbol;
        } else if current.symbol != symbol {
            // In an absolute record, one node's probes can lie in several symbols. A node stores
            // only one symbol, so continue with a copy of it.
            let copy = self.out.nodes.len() as u32;
            let parent = if current.parent == *node { copy } else { current.parent };
            self.out.nodes.push(Node { parent, symbol, ..current });
            *node = copy;
        }
        let WireProbe { index, discriminator, kind, reserved, .. } = probe;
        let (position, node) = (self.out.probes.len() as u32, *node);
        self.out.probes.push(Entry {
            address,
            position,
            node,
            index,
            discriminator,
            kind,
            reserved,
        });
        Ok(())
    }

    /// Counts one probe of an absolute record as discarded, with those before it if they are alike.
    fn discard_probe(&mut self, record: &Record, function: Guid, reason: Reason, size: usize) {
        let bytes = size as u64;
        match self.out.discarded.last_mut() {
            Some((last, _)) if (last.function, last.reason) == (function, reason) => {
                (last.probes, last.bytes) = (last.probes + 1, last.bytes + bytes)
            }
            _ => {
                let discarded = Discarded { function, reason, probes: 1, bytes };
                self.out.discarded.push((discarded, *record))
            }
        }
    }
}
