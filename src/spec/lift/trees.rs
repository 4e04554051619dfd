//! Reads trees of probes, and spells their probes as a spec gives them.
//!
//! A section stores each inlined call once, as a node. A spec repeats the whole stack for each probe:
//!
//! ```text
//! twice            probe 1    { index = 1, offset = 0 }
//! └ add, at call 2 probe 1    { index = 1, offset = 0, function = "add", inlined-at = ["twice:2"] }
//!                  probe 2    { index = 2, offset = 3, function = "add", inlined-at = ["twice:2"] }
//! ```
//!
//! So a small file could lift to a huge spec, and a [`StackBudget`] counts the cost beforehand.

use std::fmt::Display;
use std::iter;

use super::{non_empty, unless, unrepresentable};
use crate::format::probe::decode::{Encoding, WireProbe};
use crate::format::probe::walk::{Anchor, Step, Walker};
use crate::format::probe::{Guid, Probe, ProbeKind};
use crate::read::{ReadError, ReadErrorKind};
use crate::spec::model;
use crate::spec::model::scalars::{Number, Text};
use crate::util::hash::Map;
use crate::util::limits;

/// The names of source functions and of symbols, by their GUIDs.
#[derive(Default)]
pub(super) struct FunctionNames<'a>(Map<Guid, &'a str>);

impl<'a> FunctionNames<'a> {
    /// Returns the name's GUID.
    pub fn add(&mut self, name: &'a [u8]) -> Guid {
        let guid = Guid::of(name);
        // A name that looks like a GUID would be read as one, and a call site needs a caller.
        let is_usable = |name: &&str| !name.is_empty() && Guid::from_literal(name).is_none();
        if let Some(name) = str::from_utf8(name).ok().filter(is_usable) {
            self.0.entry(guid).or_insert(name);
        }
        guid
    }

    /// A function's name if it is known, or else `#<GUID>`.
    pub fn get(&self, guid: Guid) -> Text<'a> {
        self.0.get(&guid).map_or_else(|| guid.literal().to_string().into(), |&name| name.into())
    }
}

/// A tree that has probes.
pub(super) struct Tree {
    /// The GUID of the name of the symbol that offsets count from.
    pub symbol: Guid,
    pub root: Guid,
    /// The first offset that a spec cannot give, as it is negative or too large.
    pub stray_offset: Option<i64>,
    nodes: Vec<Node>,
    /// Each has the index of its node.
    probes: Vec<(Probe, usize)>,
}

struct Node {
    function: Guid,
    call_site: u32,
    parent: Option<usize>,
}

impl Tree {
    /// Reads the trees of a section, which has these `bytes`.
    pub fn all(
        section: impl Display + Copy,
        bytes: &[u8],
        encoding: Encoding,
    ) -> Result<Vec<Self>, ReadError> {
        let (mut walker, mut trees) = (Walker::new(bytes, encoding), Vec::new());
        let (mut nodes, mut probes, mut stray_offset) = (Vec::new(), Vec::new(), None);
        // The indices of the nodes from the root down to the current one.
        let mut open = Vec::new();
        while let Some(step) = walker.next().map_err(|it| ReadError::in_probe_data(section, &it))? {
            match step {
                Step::Node { function, call_site, depth } => {
                    open.truncate(depth);
                    nodes.push(Node { function, call_site, parent: open.last().copied() });
                    open.push(nodes.len() - 1);
                }
                Step::Probe { .. } if walker.tree().anchor != Anchor::Symbol => {
                    return Err(unrepresentable(section, "probes with absolute addresses"));
                }
                Step::Probe { probe, .. } if probe.is_marked_sentinel => {
                    return Err(unrepresentable(section, "a sentinel with an address"));
                }
                Step::Probe { probe, offset, .. } => {
                    stray_offset =
                        stray_offset.or(u32::try_from(offset).is_err().then_some(offset));
                    let WireProbe { index, kind, reserved, discriminator, .. } = probe;
                    let probe =
                        Probe { index, offset: offset as u32, kind, discriminator, reserved };
                    probes.push((probe, nodes.len() - 1));
                }
                Step::End(_) if probes.is_empty() => nodes.clear(),
                Step::End(tree) => trees.push(Self {
                    symbol: tree.symbol,
                    root: tree.root,
                    stray_offset: stray_offset.take(),
                    // Copies have no spare room, and the trees of a whole object are kept.
                    nodes: Vec::from_iter(nodes.drain(..)),
                    probes: Vec::from_iter(probes.drain(..)),
                }),
            }
        }
        Ok(trees)
    }

    /// A node, and then those above it.
    fn ancestry(&self, node: usize) -> impl Iterator<Item = &Node> + Clone {
        iter::successors(Some(&self.nodes[node]), |node| Some(&self.nodes[node.parent?]))
    }

    pub fn probe_count(&self) -> usize {
        self.probes.len()
    }

    /// The functions in the stack of each probe in turn.
    pub fn frames(&self) -> impl Iterator<Item = Guid> {
        self.probes.iter().flat_map(|&(_, node)| self.ancestry(node)).map(|node| node.function)
    }

    /// The probes, as they are given in an item whose source function is `source`.
    pub fn spell<'a>(
        &self,
        source: Guid,
        names: &FunctionNames<'a>,
    ) -> impl Iterator<Item = model::Probe<'a>> {
        let call = |(callee, caller): (&Node, &Node)| {
            let mut digits = itoa::Buffer::new();
            Text::from([&names.get(caller.function), ":", digits.format(callee.call_site)].concat())
        };
        self.probes.iter().map(move |&(probe, node)| {
            let stack = self.ancestry(node);
            let mut calls: Vec<_> = stack.clone().zip(stack.skip(1)).map(call).collect();
            calls.reverse();
            let function = self.nodes[node].function;
            model::Probe {
                index: Number(probe.index),
                offset: Number(probe.offset),
                kind: unless(ProbeKind::Block, probe.kind),
                discriminator: unless(0, probe.discriminator).map(Number),
                reserved: unless(false, probe.reserved),
                symbol: None,
                function: (function != source || !calls.is_empty()).then(|| names.get(function)),
                inlined_at: non_empty(calls),
            }
        })
    }
}

/// Counts the memory that inline stacks take in a spec.
#[derive(Default)]
pub(super) struct StackBudget(u64);

impl StackBudget {
    /// Adds an estimate for one frame, whose function has this name.
    pub fn spend(&mut self, name: &str) -> Result<(), ReadError> {
        self.0 += (name.len() + 2 * size_of::<Text>()) as u64;
        let limit = limits::LIFTED_STACKS;
        if self.0 > limit {
            let cause = format_args!("its inline stacks would take more than {limit} bytes in all");
            return Err(ReadError::new(ReadErrorKind::LimitExceeded, cause));
        }
        Ok(())
    }
}
