//! Decoded probes and their symbols, as users see them.

use std::fmt;

use super::Probes;
use super::place::{CodeSymbol, Entry, Node};
use crate::format::probe::{Guid, ProbeKind};

/// A probe, placed in the code.
#[derive(Clone, Copy)]
pub struct DecodedProbe<'a> {
    file: &'a Probes<'a>,
    entry: Entry,
}

/// A call that was inlined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallSite {
    /// The source function that made the call.
    pub caller: Guid,
    /// The index of its call probe.
    pub index: u32,
}

impl<'a> DecodedProbe<'a> {
    pub(super) fn new(file: &'a Probes<'a>, entry: Entry) -> Self {
        Self { file, entry }
    }

    /// Its node, and then each node that it was inlined into, up to the root.
    fn nodes(&self) -> impl Iterator<Item = &'a Node> {
        let nodes = &self.file.nodes;
        let parent = |&at: &u32| Some(nodes[at as usize].parent).filter(|&parent| parent != at);
        std::iter::successors(Some(self.entry.node), parent).map(|at| &nodes[at as usize])
    }

    /// Its address; in a relocatable object, its offset in its section.
    pub fn address(&self) -> u64 {
        self.entry.address
    }

    /// The name of the function symbol whose code it is in.
    pub fn symbol(&self) -> &'a [u8] {
        self.file.symbols[symbol_of(self.file, &self.entry)].name
    }

    /// Whether several functions have its symbol's name, and only the order of the file says that
    /// it belongs to this one. The rest of the file bears that order out.
    pub fn is_placed_by_order(&self) -> bool {
        self.file.symbols[symbol_of(self.file, &self.entry)].is_placed_by_order
    }

    /// The source function whose block or call it marks.
    pub fn function(&self) -> Guid {
        self.file.nodes[self.entry.node as usize].function
    }

    /// The number of that block or call.
    pub fn index(&self) -> u32 {
        self.entry.index
    }

    /// What it marks.
    pub fn kind(&self) -> ProbeKind {
        self.entry.kind
    }

    /// Tells copies of one block apart; 0 for none.
    pub fn discriminator(&self) -> u32 {
        self.entry.discriminator
    }

    /// Whether the reserved attribute bit, which has no meaning, is set.
    pub fn reserved(&self) -> bool {
        self.entry.reserved
    }

    /// The calls through which its function was inlined here, outermost first.
    pub fn inline_context(&self) -> Vec<CallSite> {
        let calls = self.nodes().zip(self.nodes().skip(1));
        let mut context: Vec<_> = calls
            .map(|(callee, caller)| CallSite { caller: caller.function, index: callee.call_site })
            .collect();
        context.reverse();
        context
    }
}

#[cfg(feature = "recordings")]
impl DecodedProbe<'_> {
    /// The outermost function of its inline stack.
    pub(crate) fn root(&self) -> Guid {
        self.nodes().last().map_or(self.function(), |root| root.function)
    }

    /// Whether the two have the same function and inline stack, as neighbours often do.
    pub(crate) fn is_in_same_node(&self, other: &Self) -> bool {
        self.entry.node == other.entry.node
    }
}

impl fmt::Debug for DecodedProbe<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DecodedProbe")
            .field("address", &self.address())
            .field("function", &self.function())
            .field("index", &self.index())
            .field("kind", &self.kind())
            .finish_non_exhaustive()
    }
}

/// A function symbol and the probes in its code.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProbedSymbol<'a> {
    /// The symbol's name.
    pub name: &'a [u8],
    /// Its address; in a relocatable object, its offset in its section.
    pub address: u64,
    /// Its size in bytes.
    pub size: u64,
    /// Depth first: a function's own probes, then those of each function inlined into it.
    pub probes: Vec<DecodedProbe<'a>>,
}

fn symbol_of(file: &Probes, entry: &Entry) -> usize {
    file.nodes[entry.node as usize].symbol as usize
}

/// Groups the probes by symbol, and lists the symbols in the order of their code.
pub(super) fn by_symbol<'a>(file: &'a Probes<'a>) -> impl Iterator<Item = ProbedSymbol<'a>> {
    let mut groups = Vec::from_iter(file.symbols.iter().map(|symbol| (symbol, Vec::new())));
    for entry in &file.probes {
        groups[symbol_of(file, entry)].1.push(entry);
    }
    groups.sort_by_key(|(symbol, _)| (symbol.section, symbol.address));
    groups.into_iter().map(|(&CodeSymbol { name, address, size, .. }, mut entries)| {
        entries.sort_unstable_by_key(|entry| entry.position);
        let probes = entries.into_iter().map(|&entry| DecodedProbe::new(file, entry)).collect();
        ProbedSymbol { name, address, size: size.into(), probes }
    })
}
