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

use super::code::Code;
use super::record::{Basis, Fate, Record};
use super::scan::{AbsoluteCursor, relocation_sections};
use super::wire::Wire;
use super::{CodeSymbol, Discarded, Entry, Node, Probes, Reason};
use crate::format::probe::Guid;
use crate::format::probe::decode::Address;
use crate::format::probe::walk::{Step, Walker};
use crate::read::ReadError;
use crate::read::elf::File;
use crate::util::hash::{Map, Set};

/// The [`Node::symbol`] of a node that has no probes yet.
const NO_SYMBOL: u32 = u32::MAX;

struct Placer<'a, 'b> {
    file: &'b File<'a>,
    wire: &'b Wire<'a>,
    code: &'b Code,
    /// The functions to decode, or `None` for all.
    chosen: Option<&'b Set<Guid>>,
    out: &'b mut Probes<'a>,
    /// For each of [`Code::candidates`], its position in `out.symbols` once it is there.
    listed: Vec<Option<u32>>,
    /// Maps the section and address of a function to the first absolute record that had a probe in
    /// it. The record is given by its section and its offset there.
    claims: Map<(u32, u64), (u32, u32)>,
    /// The nodes from the root down to the current one.
    path: Vec<u32>,
    /// The record that each entry of the summary's `discarded` is, or is part of.
    discarded: Vec<Record>,
}

/// Adds the probes of `records` to `out`, with their nodes and symbols, and counts those discarded.
/// Returns the record of each entry that it adds to the summary's `discarded`.
pub(super) fn probes<'a>(
    file: &File<'a>,
    wire: &Wire<'a>,
    code: &Code,
    records: &[Record],
    chosen: Option<&Set<Guid>>,
    out: &mut Probes<'a>,
) -> Result<Vec<Record>, ReadError> {
    let has_absolute = records.iter().any(|record| record.fate == Fate::Absolute);
    let relocations = if has_absolute { relocation_sections(file, wire)? } else { Map::default() };
    let (listed, claims, path) = (vec![None; code.candidates.len()], Map::default(), Vec::new());
    let mut placer =
        Placer { file, wire, code, chosen, out, listed, claims, path, discarded: Vec::new() };
    for records in records.chunk_by(|a, b| a.section == b.section) {
        let section = records[0].section;
        let data = wire.section(section).unwrap_or_default();
        let mut cursor = AbsoluteCursor::new(file, relocations.get(&section).copied())?;
        for record in records {
            placer.record(
                record,
                &data[record.start as usize..record.end as usize],
                &mut cursor,
            )?;
            placer.discarded.resize(placer.out.summary.discarded.len(), *record);
        }
    }
    Ok(placer.discarded)
}

impl Placer<'_, '_> {
    /// Places or discards the probes of one record, whose bytes are `data`.
    fn record(
        &mut self,
        record: &Record,
        data: &[u8],
        cursor: &mut AbsoluteCursor,
    ) -> Result<(), ReadError> {
        let mut walker = Walker::new(data, self.file.probe_encoding());
        let mut is_live = true;
        // There can be no error here, since `scan` has already read these bytes.
        while let Ok(Some(step)) = walker.next() {
            let root = walker.tree().root;
            match (step, record.fate) {
                (_, Fate::Discarded(reason)) => {
                    self.discard(root, reason, record.probes.into(), data.len(), false);
                    break;
                }
                (Step::Node { function, call_site, depth }, fate) => {
                    if fate == Fate::Absolute || self.is_chosen(root, record.owner) {
                        self.open_node(function, call_site, depth);
                    }
                }
                (Step::Probe { offset, bytes, .. }, Fate::Placed(symbol)) => {
                    if self.is_chosen(root, record.owner) {
                        let start = self.code.candidates[symbol as usize].address;
                        self.push(
                            &data[bytes],
                            start.wrapping_add_signed(offset),
                            symbol as usize,
                            record.basis,
                        )?;
                    }
                }
                (Step::Probe { probe, bytes, .. }, _) => {
                    let base = record.start as usize;
                    cursor.advance(probe.address, base + bytes.start..base + bytes.end);
                    if let Address::Absolute(_) = probe.address {
                        // A linker resolves the address of dropped code to about 0. The deltas that
                        // follow could still reach live code, so they are all taken as dead.
                        is_live = self.is_in_code(cursor.place);
                    }
                    match self.home(record, cursor.place, root, is_live) {
                        Ok(symbol) if self.is_chosen(root, self.code.candidates[symbol].guid) => {
                            self.push(&data[bytes], cursor.place.1, symbol, Basis::Certain)?;
                        }
                        Ok(_) => {}
                        Err(reason) => self.discard(root, reason, 1, bytes.len(), true),
                    }
                }
                (Step::End(_), _) => {}
            }
        }
        Ok(())
    }

    fn is_chosen(&self, root: Guid, symbol: Guid) -> bool {
        self.chosen.is_none_or(|chosen| chosen.contains(&root) || chosen.contains(&symbol))
    }

    fn is_in_code(&self, place: (u32, u64)) -> bool {
        self.file.is_relocatable() || place.1 >= self.code.lowest_address
    }

    /// Finds the function that contains a probe of an absolute record, and claims it for that
    /// record. Returns its position in [`Code::candidates`], or the reason to discard the probe.
    fn home(
        &mut self,
        record: &Record,
        place: (u32, u64),
        root: Guid,
        is_live: bool,
    ) -> Result<usize, Reason> {
        let symbol = self.code.containing(place, root).filter(|_| is_live).ok_or(Reason::Dead)?;
        let candidate = &self.code.candidates[symbol];
        let claimant = (record.section, record.start);
        // A probe at the very end of one function has the address at which the next one starts. It
        // must not claim that function, or the function's own probes would be discarded as folded.
        if candidate.guid != root && place == candidate.place() && !self.claims.contains_key(&place)
        {
            return Ok(symbol);
        }
        let is_first = *self.claims.entry(candidate.place()).or_insert(claimant) == claimant;
        if is_first { Ok(symbol) } else { Err(Reason::Folded) }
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

    /// Adds a probe to the current node. `probe` is its bytes, and `candidate` the symbol that it
    /// is in, which is added to the output on its first use.
    fn push(
        &mut self,
        probe: &[u8],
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
        self.out.probes.push(Entry { address, node: *node, offset: self.wire.offset_of(probe) });
        Ok(())
    }

    /// Counts discarded probes in the summary. Absolute probes come here one at a time, so with
    /// `merge` they are added to the last entry if it has the same function and reason.
    fn discard(&mut self, function: Guid, reason: Reason, probes: u64, bytes: usize, merge: bool) {
        let discarded = &mut self.out.summary.discarded;
        match discarded
            .last_mut()
            .filter(|last| merge && (last.function, last.reason) == (function, reason))
        {
            Some(last) => {
                (last.probes, last.bytes) = (last.probes + probes, last.bytes + bytes as u64)
            }
            None => discarded.push(Discarded { function, reason, probes, bytes: bytes as u64 }),
        }
    }
}
