//! Turns a flat list of probes into the trees of the wire format.
//!
//! A code generator reports probes in any order, each with its inline stack. The format wants trees
//! instead: a node for each source function, holding that function's probes and then a child for
//! each function that was inlined into it. Nodes are written depth first, siblings ascend by GUID
//! and then by call site, and a node's probes keep the order in which they were given.
//!
//! We call a root function together with an inline stack a *path*. Each path identifies one node.
//! [`ProbeList`] collects the probes and notes the path of each. [`TreeEncoder`] then works in
//! three steps, without building a linked tree:
//!
//! 1. It sorts the paths, which puts them in depth-first order, and makes the nodes from them.
//! 2. It groups the probes by node, with a counting sort.
//! 3. It writes the nodes and their probes.
//!
//! Both types reuse their vectors, so once those have grown, encoding allocates nothing.

mod relaxed;

use std::ops::Range;

pub(crate) use relaxed::{OpenDelta, RelaxedFunction};

use super::{CfgHash, Guid, Inlinee, Probe, info};
use crate::format::ByteOrder;

/// The probes of one function symbol, each with its inline stack.
#[derive(Clone, Debug, Default)]
pub(crate) struct ProbeList {
    /// The probes in the order given, each with the index of its path in `paths`.
    probes: Vec<(Probe, usize)>,
    /// The same path may appear more than once, since only the latest few are searched for a match.
    paths: Vec<Path>,
    /// The inline stacks of all paths, back to back.
    frames: Vec<Inlinee>,
    /// The index of the path with no inline stack and no other root. Most probes are on it, so it
    /// is found without a search.
    own_path: Option<usize>,
    /// The largest offset of any probe, which lets `first_beyond` skip its search.
    largest_offset: u32,
}

/// Identifies a node by the root of its tree and the inlined calls that lead down to it.
#[derive(Clone, Debug)]
struct Path {
    /// The root's function. `None` stands for the source function of the symbol being encoded.
    root: Option<Guid>,
    /// The path's inline stack, as a range of `ProbeList::frames`.
    frames: Range<usize>,
    /// How many probes are on this path.
    probes: usize,
}

impl ProbeList {
    /// How many of the latest paths are searched before a new one is added. Neighbouring probes
    /// tend to come from the same few nodes, and a duplicate path costs only a little memory.
    const RECENT_PATHS: usize = 4;

    #[inline]
    pub fn push(&mut self, probe: Probe, root: Option<Guid>, stack: &[Inlinee]) {
        let position = match self.own_path {
            Some(own) if root.is_none() && stack.is_empty() => own,
            _ => self.find_path(root, stack),
        };
        self.paths[position].probes += 1;
        self.probes.push((probe, position));
        self.largest_offset = self.largest_offset.max(probe.offset);
    }

    /// Returns the index of a recent path that matches, or else adds a new one.
    fn find_path(&mut self, root: Option<Guid>, stack: &[Inlinee]) -> usize {
        let oldest = self.paths.len().saturating_sub(Self::RECENT_PATHS);
        for (recent, path) in self.paths[oldest..].iter().enumerate() {
            let Range { start, end } = path.frames;
            if end - start == stack.len() && path.root == root && self.frames[start..end] == *stack
            {
                return oldest + recent;
            }
        }
        if root.is_none() && stack.is_empty() {
            self.own_path = Some(self.paths.len());
        }
        let start = self.frames.len();
        self.frames.extend(stack.iter().copied());
        self.paths.push(Path { root, frames: start..self.frames.len(), probes: 0 });
        self.paths.len() - 1
    }

    #[inline]
    pub fn clear(&mut self) {
        self.probes.clear();
        self.paths.clear();
        self.frames.clear();
        (self.own_path, self.largest_offset) = (None, 0);
    }

    pub fn is_empty(&self) -> bool {
        self.probes.is_empty()
    }

    /// The position and offset of the first probe whose offset is greater than `size`.
    #[inline]
    pub fn first_beyond(&self, size: u64) -> Option<(usize, u32)> {
        if u64::from(self.largest_offset) <= size {
            return None;
        }
        self.probes
            .iter()
            .map(|entry| entry.0.offset)
            .enumerate()
            .find(|entry| u64::from(entry.1) > size)
    }

    /// The position of the first probe whose stack is deeper than `depth`.
    #[inline]
    pub fn first_deeper_than(&self, depth: usize) -> Option<usize> {
        let path = self.paths.iter().position(|path| path.frames.len() > depth)?;
        self.probes.iter().position(|entry| entry.1 == path)
    }

    #[inline]
    fn path(&self, position: usize, source: Guid) -> (Guid, &[Inlinee]) {
        let path = &self.paths[position];
        (path.root.unwrap_or(source), &self.frames[path.frames.clone()])
    }
}

/// Encodes probe lists, reusing its memory from one to the next.
#[derive(Debug, Default)]
pub(crate) struct TreeEncoder {
    /// Indices into `ProbeList::paths`, sorted into depth-first order.
    paths: Vec<usize>,
    /// The nodes of all trees, in the depth-first order in which they are written.
    nodes: Vec<Node>,
    /// While the nodes are being made, the indices of those from the root down to the latest.
    open: Vec<usize>,
    /// For each path, the index of its node.
    node_of_path: Vec<usize>,
    /// Indices into `ProbeList::probes`, grouped by node.
    order: Vec<usize>,
}

#[derive(Debug)]
struct Node {
    function: Guid,
    /// `None` for a root.
    call_site: Option<u32>,
    /// The node's probes, as a range of `TreeEncoder::order`. It starts empty, and grows as
    /// `encode` assigns probes to the node.
    probes: Range<usize>,
    children: usize,
}

impl Node {
    /// Appends all that comes before the node's probes. `detours` records will be among those.
    #[inline(always)]
    fn encode_start(&self, detours: usize, symbol: Guid, byte_order: ByteOrder, out: &mut Vec<u8>) {
        if let Some(call_site) = self.call_site {
            unsigned(out, call_site.into());
        }
        // A reader finds the symbol by the root's GUID. If they differ, a sentinel names it.
        let sentinel = self.call_site.is_none() && self.function != symbol;
        let probes = self.probes.len() + detours + usize::from(sentinel);
        out.extend_from_slice(&byte_order.u64_bytes(self.function.0));
        // Usually both counts fit in one byte of LEB128 each.
        if probes | self.children < 0x80 {
            out.extend_from_slice(&[probes as u8, self.children as u8]);
        } else {
            unsigned(out, probes as u64);
            unsigned(out, self.children as u64);
        }
        if sentinel {
            out.extend_from_slice(&[0, info::SENTINEL]);
            out.extend_from_slice(&byte_order.u64_bytes(symbol.0));
        }
    }
}

impl TreeEncoder {
    /// Appends the trees of one function symbol to `out`.
    ///
    /// `symbol` is the GUID of the symbol's name. `source` is the root of the probes that were
    /// added without one.
    pub fn encode(
        &mut self,
        list: &ProbeList,
        symbol: Guid,
        source: Guid,
        byte_order: ByteOrder,
        out: &mut Vec<u8>,
    ) {
        self.arrange(list, source);
        let mut previous_offset = 0;
        for node in &self.nodes {
            if node.call_site.is_none() {
                previous_offset = 0;
            }
            node.encode_start(0, symbol, byte_order, out);
            for &position in &self.order[node.probes.clone()] {
                let probe = &list.probes[position].0;
                encode_probe(probe, previous_offset, out);
                previous_offset = probe.offset;
            }
        }
    }

    /// Makes the nodes of `list`, and groups its probes by node.
    #[inline(always)]
    fn arrange(&mut self, list: &ProbeList, source: Guid) {
        self.build_trees(list, source);
        if self.order.len() < list.probes.len() {
            self.order.resize(list.probes.len(), 0);
        }
        // `build_trees` left room for a node's probes after the start of its range.
        for (position, &(_, path)) in list.probes.iter().enumerate() {
            let probes = &mut self.nodes[self.node_of_path[path]].probes;
            self.order[probes.end] = position;
            probes.end += 1;
        }
    }

    /// The source functions in the trees last encoded.
    pub fn functions(&self) -> impl Iterator<Item = Guid> {
        self.nodes.iter().map(|node| node.function)
    }

    /// Fills `nodes` and `node_of_path` from the paths of `list`.
    ///
    /// Sorted paths are in depth-first order, with siblings ascending as the format requires. Each
    /// path therefore shares some leading frames with the one before it, and needs a new node for
    /// each frame after those.
    #[inline(always)]
    fn build_trees(&mut self, list: &ProbeList, source: Guid) {
        let Self { paths, nodes, open, node_of_path, .. } = self;
        paths.clear();
        nodes.clear();
        paths.extend(0..list.paths.len());
        paths.sort_unstable_by_key(|&position| list.path(position, source));
        if node_of_path.len() < paths.len() {
            node_of_path.resize(paths.len(), 0);
        }

        let mut previous: Option<(Guid, &[Inlinee])> = None;
        let mut probes_before = 0;
        for &position in paths.iter() {
            let (root, stack) = list.path(position, source);
            let node = |function, call_site| Node {
                function,
                call_site,
                probes: probes_before..probes_before,
                children: 0,
            };
            let shared = match previous {
                Some((previous_root, previous_stack)) if previous_root == root => {
                    stack.iter().zip(previous_stack).take_while(|(a, b)| a == b).count()
                }
                _ => {
                    open.clear();
                    open.push(nodes.len());
                    nodes.push(node(root, None));
                    0
                }
            };
            open.truncate(shared + 1);
            let mut current = open[shared];
            for frame in &stack[shared..] {
                nodes[current].children += 1;
                current = nodes.len();
                open.push(current);
                nodes.push(node(frame.function, Some(frame.call_site)));
            }
            node_of_path[position] = current;
            probes_before += list.paths[position].probes;
            previous = Some((root, stack));
        }
    }
}

/// A probe's info byte, without the bit that announces a discriminator.
#[inline]
fn info_of(probe: &Probe) -> u8 {
    info::DELTA | probe.kind as u8 | if probe.reserved { info::RESERVED } else { 0 }
}

#[inline]
fn encode_probe(probe: &Probe, previous_offset: u32, out: &mut Vec<u8>) {
    let info = info_of(probe);
    let delta = i64::from(probe.offset) - i64::from(previous_offset);
    // Most probes are three numbers of one byte each.
    if probe.index < 0x80 && (-0x40..0x40).contains(&delta) && probe.discriminator == 0 {
        return out.extend_from_slice(&[probe.index as u8, info, delta as u8 & 0x7f]);
    }
    unsigned(out, probe.index.into());
    out.push(if probe.discriminator == 0 { info } else { info | info::DISCRIMINATOR });
    leb128::write::signed(out, delta).expect("a Vec takes any write");
    if probe.discriminator != 0 {
        unsigned(out, probe.discriminator.into());
    }
}

/// Encodes a descriptor, and passes its bytes to `write` in several parts.
#[inline]
pub(crate) fn descriptor(
    guid: Guid,
    hash: CfgHash,
    name: &[u8],
    byte_order: ByteOrder,
    mut write: impl FnMut(&[u8]),
) {
    write([guid.0, hash.0].map(|word| byte_order.u64_bytes(word)).as_flattened());
    let mut length = [0; 10];
    match leb128::write::unsigned(&mut &mut length[..], name.len() as u64)
        .expect("ten bytes hold any length")
    {
        1 => write(&length[..1]),
        size => write(&length[..size]),
    }
    write(name);
}

/// The number of bytes that [`descriptor`] writes for a function with this name.
#[inline]
pub(crate) fn descriptor_size(name: &[u8]) -> u64 {
    (16 + leb128::write::unsigned_len(name.len() as u64) + name.len()) as u64
}

/// Appends a ULEB128 number.
#[inline]
pub(crate) fn unsigned(out: &mut Vec<u8>, value: u64) {
    match u8::try_from(value) {
        Ok(byte @ ..0x80) => out.push(byte),
        _ => drop(leb128::write::unsigned(out, value).expect("a Vec takes any write")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::probe::ProbeSite;
    use crate::format::probe::test_support::node;

    fn encoded(probes: &[(Probe, &[Inlinee])], symbol: Guid, source: Guid) -> Vec<u8> {
        let (mut list, mut bytes) = (ProbeList::default(), Vec::new());
        probes.iter().for_each(|(probe, stack)| list.push(*probe, None, stack));
        TreeEncoder::default().encode(&list, symbol, source, ByteOrder::Little, &mut bytes);
        bytes
    }

    #[test]
    fn probes_keep_their_order_and_count_from_the_one_before() {
        let call = ProbeSite::direct_call(200).at(4).with_discriminator(3);
        let probes = [ProbeSite::block(1).at(100), call].map(|probe| (probe, &[][..]));
        let expected = node(1, &[&[1, 0x80, 0xe4, 0], &[0xc8, 1, 0xc2, 0xa0, 0x7f, 3]], &[]);
        assert_eq!(encoded(&probes, Guid(1), Guid(1)), expected);
    }

    #[test]
    fn inlinees_ascend_by_guid_and_then_by_call_site() {
        let stacks = [(3, 1), (2, 9), (2, 8)]
            .map(|(guid, call_site)| [Inlinee { function: Guid(guid), call_site }]);
        let probes = stacks.each_ref().map(|stack| (ProbeSite::block(1).at(0), &stack[..]));
        let child =
            |guid, call_site| [&[call_site][..], &node(guid, &[&[1, 0x80, 0]], &[])].concat();
        assert_eq!(
            encoded(&probes, Guid(1), Guid(1)),
            node(1, &[], &[&child(2, 8), &child(2, 9), &child(3, 1)])
        );
    }

    #[test]
    fn a_tree_under_another_symbol_opens_with_a_sentinel() {
        let expected = node(1, &[&[0, 0x20, 9, 0, 0, 0, 0, 0, 0, 0], &[1, 0x80, 0]], &[]);
        assert_eq!(encoded(&[(ProbeSite::block(1).at(0), &[])], Guid(9), Guid(1)), expected);
    }

    #[test]
    fn a_descriptor_is_as_long_as_promised() {
        for length in [1, 127, 128, 20_000] {
            let (name, mut bytes) = (vec![b'x'; length], Vec::new());
            descriptor(Guid(7), CfgHash(9), &name, ByteOrder::Big, |part| bytes.extend(part));
            assert_eq!((bytes.len() as u64, bytes[7], bytes[15]), (descriptor_size(&name), 7, 9));
            assert!(bytes.ends_with(&name));
        }
    }
}
