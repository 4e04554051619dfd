//! Turns a flat list of probes into the trees of the wire format.
//!
//! A code generator reports probes in any order, each with its inline stack. The format wants trees
//! instead: a node for each source function, holding that function's probes and then a child for
//! each function that was inlined into it. Nodes are written depth first, siblings ascend by GUID
//! and then by call site, and a node's probes keep the order in which they were given.
//!
//! Say that `foo` has its probe 1 at offset 0, then probe 1 of `bar`, inlined at its call 2, at
//! offset 4, and then its own probe 3 at offset 9. Each address counts from the one written before:
//!
//! ```text
//! GUID of foo, 2 probes, 1 child
//!     probe 1 at +0
//!     probe 3 at +9
//!     call site 2: GUID of bar, 1 probe, 0 children
//!         probe 1 at -5
//! ```
//!
//! [`ProbeList`] builds the trees as the probes arrive. [`TreeEncoder`] walks them, sorts each
//! node's children, and writes the bytes. Both reuse their vectors, so once those have grown,
//! encoding allocates nothing.

mod list;
mod relaxed;

use std::cmp::Reverse;
use std::ops::Range;

pub(crate) use list::ProbeList;
pub(crate) use relaxed::{OpenDelta, RelaxedCode};

use super::{CfgHash, Guid, Probe, info};
use crate::format::ByteOrder;
use list::Node;

/// Encodes probe lists, reusing its memory from one to the next.
#[derive(Clone, Debug, Default)]
pub(crate) struct TreeEncoder {
    /// A copy of the list in which every root has its GUID, if the list has several trees.
    resolved: ProbeList,
    /// The nodes that are still to be written, with the next one last.
    waiting: Vec<usize>,
    /// The function of each node that was written.
    functions: Vec<Guid>,
    open: Vec<OpenDelta>,
}

/// What the bytes of a function symbol's probes depend on, apart from the probes.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    /// The GUID of the symbol's name.
    pub symbol: Guid,
    /// The root of the probes that were added without one.
    pub source: Guid,
    pub byte_order: ByteOrder,
    /// `None` unless the linker may shorten the code.
    pub relaxed: Option<&'a RelaxedCode<'a>>,
}

impl Context<'_> {
    /// For code of a fixed size, whose symbol is named after its source function.
    pub fn plain(function: Guid, byte_order: ByteOrder) -> Self {
        Self { symbol: function, source: function, byte_order, relaxed: None }
    }
}

impl TreeEncoder {
    /// Appends the trees of one function symbol to `out`.
    ///
    /// If the context's two GUIDs are equal and [`ProbeList::is_own_tree`] holds, that GUID is the
    /// first eight bytes, and affects no others.
    pub fn encode(&mut self, list: &ProbeList, context: &Context, out: &mut Vec<u8>) {
        // The walk is compiled twice, so that the usual copy has no tests for relaxation.
        match context.relaxed {
            None => self.walk(list, Context { relaxed: None, ..*context }, out),
            Some(_) => self.walk(list, *context, out),
        }
    }

    #[inline(always)]
    fn walk(&mut self, list: &ProbeList, context: Context, out: &mut Vec<u8>) {
        let Self { resolved, waiting, functions, open } = self;
        let Context { symbol, source, byte_order, relaxed } = context;
        functions.clear();
        open.clear();
        let list = if list.is_own_tree() {
            waiting.push(ProbeList::OWN_ROOT);
            list
        } else {
            resolve_roots(list, source, resolved, waiting);
            resolved
        };
        let (start, mut roots_left, mut previous) = (out.len(), waiting.len(), 0);
        let mut next = waiting.pop();
        while let Some(index) = next {
            let node = list.node(index);
            let function =
                if index == ProbeList::OWN_ROOT { source } else { node.inlinee.function };
            functions.push(function);
            let is_root = waiting.len() < roots_left;
            if is_root {
                (roots_left, previous) = (roots_left - 1, 0);
            } else {
                unsigned(out, node.inlinee.call_site.into());
            }

            // A reader finds the symbol by the root's GUID. If they differ, a sentinel names it.
            let has_sentinel = is_root && function != symbol;
            let detours = relaxed.map_or(0, |it| it.count_detours(previous, list.probes_of(node)));
            let records = node.probes + detours + usize::from(has_sentinel);
            encode_heading(byte_order.u64_bytes(function.0), records, node.children, out);
            if has_sentinel {
                out.extend_from_slice(&[0, info::SENTINEL]);
                out.extend_from_slice(&byte_order.u64_bytes(symbol.0));
            }
            for probe in list.probes_of(node) {
                match relaxed {
                    None => encode_probe(probe, previous, out),
                    Some(code) => code.encode_probe(probe, previous, start, out, open),
                }
                previous = probe.offset;
            }

            // An only child comes next, and so need not wait.
            next = list.only_child(node).or_else(|| {
                if node.children > 0 {
                    enqueue_children(list, node, waiting);
                }
                waiting.pop()
            });
        }
    }

    /// The source functions in the trees last encoded, starting with the first root.
    #[inline]
    pub fn functions(&self) -> &[Guid] {
        &self.functions
    }

    /// The deltas in the trees last encoded that need relocations.
    pub fn open_deltas(&self) -> &[OpenDelta] {
        &self.open
    }
}

/// Appends what starts a node.
#[inline(always)]
fn encode_heading(guid: [u8; 8], probes: usize, children: usize, out: &mut Vec<u8>) {
    // Usually both counts fit in one byte of LEB128 each.
    if probes | children < 0x80 {
        let mut heading = [0; 10];
        heading[..8].copy_from_slice(&guid);
        heading[8..].copy_from_slice(&[probes as u8, children as u8]);
        out.extend_from_slice(&heading);
    } else {
        out.extend_from_slice(&guid);
        unsigned(out, probes as u64);
        unsigned(out, children as u64);
    }
}

/// Copies `list` with `source` as the root of the probes that have none, and enqueues the roots.
/// Only now can we tell where that tree goes among the others, and whether it is one of them.
#[inline(never)]
fn resolve_roots(list: &ProbeList, source: Guid, copy: &mut ProbeList, waiting: &mut Vec<usize>) {
    copy.clear();
    list.with_paths(source).for_each(|(&probe, root, stack)| copy.push(probe, Some(root), stack));
    if let Some(parent) = copy.named_roots() {
        enqueue_children(copy, parent, waiting);
    }
}

#[inline(never)]
fn enqueue_children(list: &ProbeList, parent: &Node, waiting: &mut Vec<usize>) {
    let start = waiting.len();
    waiting.extend(list.children_of(parent));
    waiting[start..].sort_unstable_by_key(|&child| Reverse(list.node(child).inlinee));
}

/// A probe's info byte, without the bit that announces a discriminator.
#[inline]
fn info_of(probe: &Probe) -> u8 {
    info::DELTA | probe.kind as u8 | if probe.reserved { info::RESERVED } else { 0 }
}

#[inline(always)]
fn encode_probe(probe: &Probe, previous_offset: u32, out: &mut Vec<u8>) {
    let delta = i64::from(probe.offset) - i64::from(previous_offset);
    // Most probes are three numbers of one byte each, and in most others the delta takes two.
    if probe.index < 0x80 && probe.discriminator == 0 {
        let (index, info) = (probe.index as u8, info_of(probe));
        if (-0x40..0x40).contains(&delta) {
            return out.extend_from_slice(&[index, info, delta as u8 & 0x7f]);
        } else if (-0x2000..0x2000).contains(&delta) {
            let [low, high] = [delta as u8 | 0x80, (delta >> 7) as u8 & 0x7f];
            return out.extend_from_slice(&[index, info, low, high]);
        }
    }
    encode_long_probe(probe, delta, out);
}

/// Appends any probe, and returns where its delta is in `out`.
#[inline(never)]
fn encode_long_probe(probe: &Probe, delta: i64, out: &mut Vec<u8>) -> Range<usize> {
    let info = info_of(probe);
    unsigned(out, probe.index.into());
    out.push(if probe.discriminator == 0 { info } else { info | info::DISCRIMINATOR });
    let field = out.len();
    let width = leb128::write::signed(out, delta).expect("a Vec takes any write");
    if probe.discriminator != 0 {
        unsigned(out, probe.discriminator.into());
    }
    field..field + width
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
    let words = [guid.0, hash.0].map(|word| byte_order.u64_bytes(word));
    if name.len() < 0x80 {
        let mut start = [name.len() as u8; 17];
        start[..16].copy_from_slice(words.as_flattened());
        write(&start);
    } else {
        let mut length = [0; 10];
        let size = leb128::write::unsigned(&mut &mut length[..], name.len() as u64);
        write(words.as_flattened());
        write(&length[..size.expect("ten bytes hold any length")]);
    }
    write(name);
}

/// The number of bytes that [`descriptor`] writes for a function whose name is this long.
#[inline]
pub(crate) fn descriptor_size(name_length: usize) -> u64 {
    let prefix =
        if name_length < 0x80 { 1 } else { leb128::write::unsigned_len(name_length as u64) };
    (16 + prefix + name_length) as u64
}

/// Appends a ULEB128 number.
#[inline(always)]
pub(crate) fn unsigned(out: &mut Vec<u8>, value: u64) {
    match u8::try_from(value) {
        Ok(byte @ ..0x80) => out.push(byte),
        _ => drop(leb128::write::unsigned(out, value).expect("a Vec takes any write")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::probe::test_support::node;
    use crate::format::probe::{Inlinee, ProbeSite};

    fn encoded(probes: &[(Probe, &[Inlinee])], symbol: Guid, source: Guid) -> Vec<u8> {
        let (mut list, mut bytes) = (ProbeList::default(), Vec::new());
        probes.iter().for_each(|(probe, stack)| list.push(*probe, None, stack));
        let context = Context { source, ..Context::plain(symbol, ByteOrder::Little) };
        TreeEncoder::default().encode(&list, &context, &mut bytes);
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
    fn a_node_with_many_children_finds_each_again() {
        let stack = |call_site| [Inlinee { function: Guid(2), call_site }];
        let stacks = Vec::from_iter((1..40).rev().chain(1..40).map(stack));
        let probes = Vec::from_iter(stacks.iter().map(|it| (ProbeSite::block(1).at(0), &it[..])));
        let child = |call_site| [&[call_site][..], &node(2, &[&[1, 0x80, 0][..]; 2], &[])].concat();
        let children = Vec::from_iter((1..40).map(child));
        let children = Vec::from_iter(children.iter().map(Vec::as_slice));
        assert_eq!(encoded(&probes, Guid(1), Guid(1)), node(1, &[], &children));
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
            assert_eq!((bytes.len() as u64, bytes[7], bytes[15]), (descriptor_size(length), 7, 9));
            assert!(bytes.ends_with(&name));
        }
    }
}
