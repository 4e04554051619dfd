//! Turns a flat list of probes into the trees of the wire format.

use super::{ByteOrder, CfgHash, Guid, Inlinee, Probe, info};

/// The probes of one function symbol, each with its inline stack.
#[derive(Clone, Debug, Default)]
pub(crate) struct ProbeList {
    entries: Vec<Entry>,
    stacks: Vec<Inlinee>,
}

#[derive(Clone, Debug)]
struct Entry {
    probe: Probe,
    /// The root of its tree, unless that is the function's own source.
    root: Option<Guid>,
    stack: std::ops::Range<usize>,
}

impl ProbeList {
    #[inline]
    pub fn push(&mut self, probe: Probe, root: Option<Guid>, stack: &[Inlinee]) {
        if !self.stacks.ends_with(stack) {
            self.stacks.extend_from_slice(stack);
        }
        let end = self.stacks.len();
        self.entries.push(Entry { probe, root, stack: end - stack.len()..end });
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.stacks.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Each probe with the depth of its inline stack.
    pub fn iter(&self) -> impl Iterator<Item = (&Probe, usize)> {
        self.entries.iter().map(|entry| (&entry.probe, entry.stack.len()))
    }

    /// Each probe with the root of its tree and its stack below that.
    #[cfg(feature = "spec")]
    pub fn with_paths(&self, source: Guid) -> impl Iterator<Item = (&Probe, Guid, &[Inlinee])> {
        self.entries.iter().enumerate().map(move |(position, entry)| {
            let (root, stack) = self.path(position, source);
            (&entry.probe, root, stack)
        })
    }

    #[inline]
    fn path(&self, position: usize, source: Guid) -> (Guid, &[Inlinee]) {
        let entry = &self.entries[position];
        (entry.root.unwrap_or(source), &self.stacks[entry.stack.clone()])
    }
}

/// Encodes probe lists, reusing its memory from one to the next.
#[derive(Debug, Default)]
pub(crate) struct TreeEncoder {
    /// Positions in the list, in the order they are written.
    order: Vec<usize>,
    /// Depth first.
    nodes: Vec<Node>,
    /// The nodes from a root down to the one being filled.
    open: Vec<usize>,
}

#[derive(Debug)]
struct Node {
    function: Guid,
    /// `None` for a root.
    call_site: Option<u32>,
    probes: usize,
    children: usize,
}

impl TreeEncoder {
    /// Appends the trees of the function whose symbol's name hashes to `symbol`.
    pub fn encode(
        &mut self,
        list: &ProbeList,
        symbol: Guid,
        source: Guid,
        byte_order: ByteOrder,
        out: &mut Vec<u8>,
    ) {
        self.build_trees(list, source);
        let mut probes = self.order.iter().map(|&position| &list.entries[position].probe);
        let mut previous_offset = 0;
        for node in &self.nodes {
            match node.call_site {
                Some(call_site) => unsigned(out, call_site.into()),
                None => previous_offset = 0,
            }
            let sentinel = node.call_site.is_none() && node.function != symbol;
            out.extend_from_slice(&byte_order.u64_bytes(node.function.0));
            unsigned(out, node.probes as u64 + u64::from(sentinel));
            unsigned(out, node.children as u64);
            if sentinel {
                out.extend_from_slice(&[0, info::SENTINEL]);
                out.extend_from_slice(&byte_order.u64_bytes(symbol.0));
            }
            for probe in probes.by_ref().take(node.probes) {
                encode_probe(probe, previous_offset, out);
                previous_offset = probe.offset;
            }
        }
    }

    /// The source functions in the trees last encoded.
    pub fn functions(&self) -> impl Iterator<Item = Guid> {
        self.nodes.iter().map(|node| node.function)
    }

    /// Sorting probes by their path from the root puts them in depth-first order, with siblings
    /// ascending as the format wants.
    fn build_trees(&mut self, list: &ProbeList, source: Guid) {
        let Self { order, nodes, open } = self;
        order.clear();
        nodes.clear();
        open.clear();
        order.extend(0..list.entries.len());
        order.sort_unstable_by_key(|&position| (list.path(position, source), position));

        let mut previous: Option<(Guid, &[Inlinee])> = None;
        for &position in order.iter() {
            let (root, stack) = list.path(position, source);
            let shared = match previous {
                Some((previous_root, previous_stack)) if previous_root == root => {
                    stack.iter().zip(previous_stack).take_while(|(a, b)| a == b).count()
                }
                _ => {
                    open.clear();
                    open.push(nodes.len());
                    nodes.push(Node { function: root, call_site: None, probes: 0, children: 0 });
                    0
                }
            };
            open.truncate(shared + 1);
            let mut current = open[shared];
            for &Inlinee { function, call_site } in &stack[shared..] {
                nodes[current].children += 1;
                current = nodes.len();
                open.push(current);
                nodes.push(Node { function, call_site: Some(call_site), probes: 0, children: 0 });
            }
            nodes[current].probes += 1;
            previous = Some((root, stack));
        }
    }
}

#[inline]
fn encode_probe(probe: &Probe, previous_offset: u32, out: &mut Vec<u8>) {
    let mut info = info::DELTA | probe.kind as u8;
    if probe.reserved {
        info |= info::RESERVED;
    }
    if probe.discriminator != 0 {
        info |= info::DISCRIMINATOR;
    }
    unsigned(out, probe.index.into());
    out.push(info);
    let delta = i64::from(probe.offset) - i64::from(previous_offset);
    leb128::write::signed(out, delta).expect("a Vec takes any write");
    if probe.discriminator != 0 {
        unsigned(out, probe.discriminator.into());
    }
}

/// Appends what comes before the name in a descriptor.
#[inline]
pub(crate) fn descriptor_head(
    guid: Guid,
    hash: CfgHash,
    name: &[u8],
    byte_order: ByteOrder,
    out: &mut Vec<u8>,
) {
    out.extend_from_slice(&byte_order.u64_bytes(guid.0));
    out.extend_from_slice(&byte_order.u64_bytes(hash.0));
    unsigned(out, name.len() as u64);
}

/// The length of a whole descriptor.
#[inline]
pub(crate) fn descriptor_size(name: &[u8]) -> u64 {
    (16 + leb128::write::unsigned_len(name.len() as u64) + name.len()) as u64
}

/// Appends a ULEB128 number.
#[inline]
pub(crate) fn unsigned(out: &mut Vec<u8>, value: u64) {
    leb128::write::unsigned(out, value).expect("a Vec takes any write");
}
