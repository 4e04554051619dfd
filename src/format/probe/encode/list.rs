//! Collects the probes of one function symbol, and sorts them into trees as they arrive.
//!
//! The trees are linked through indices into two vectors. Each node knows its first and last probe
//! and its newest child, each probe the next one of its node, and each child the one before it.

use std::ops::Range;
use std::{iter, mem};

use crate::format::probe::{Guid, Inlinee, Probe};
use crate::util::hash::Map;

/// Ends a chain of probes or of children. No vector has such an index.
const NONE: usize = usize::MAX;

/// The probes of one function symbol, each with its inline stack.
#[derive(Clone, Debug)]
pub(crate) struct ProbeList {
    /// In the order given.
    probes: Vec<Entry>,
    /// The first is [`Self::OWN_ROOT`].
    nodes: Vec<Node>,
    /// The inline stacks of the nodes. One that directly follows its parent's shares those frames.
    frames: Vec<Inlinee>,
    /// A node that stands for no function. Its children are the roots that were given by GUID.
    named_roots: Option<usize>,
    /// Finds the children that are not among their parent's [`Self::RECENT_CHILDREN`].
    older_children: Map<(usize, Inlinee), usize>,
    /// The largest offset of any probe, which lets `first_beyond` skip its search.
    largest_offset: u32,
}

#[derive(Clone, Debug)]
struct Entry {
    probe: Probe,
    node: usize,
    next_in_node: usize,
}

/// A source function, at one place in a tree.
#[derive(Clone, Debug)]
pub(super) struct Node {
    /// A root's call site is 0, and so is the function of [`ProbeList::OWN_ROOT`].
    pub inlinee: Inlinee,
    pub probes: usize,
    pub children: usize,
    first_probe: usize,
    last_probe: usize,
    newest_child: usize,
    older_sibling: usize,
    /// The index of its tree's root.
    root: usize,
    /// Its inline stack, as a range of `ProbeList::frames`.
    frames: Range<usize>,
}

impl Node {
    #[inline]
    const fn new(
        inlinee: Inlinee,
        older_sibling: usize,
        root: usize,
        frames: Range<usize>,
    ) -> Self {
        Self {
            inlinee,
            probes: 0,
            children: 0,
            first_probe: NONE,
            last_probe: NONE,
            newest_child: NONE,
            older_sibling,
            root,
            frames,
        }
    }
}

impl Default for ProbeList {
    fn default() -> Self {
        let (probes, frames, named_roots, older_children, largest_offset) = Default::default();
        let nodes = vec![Self::EMPTY_ROOT];
        Self { probes, nodes, frames, named_roots, older_children, largest_offset }
    }
}

impl ProbeList {
    /// The node of the symbol's source function, whose GUID the list does not know.
    pub(super) const OWN_ROOT: usize = 0;

    /// How many of a node's children are found by following their chain. Neighbouring probes tend
    /// to come from the same few nodes.
    const RECENT_CHILDREN: usize = 8;

    const UNNAMED: Inlinee = Inlinee { function: Guid(0), call_site: 0 };
    const EMPTY_ROOT: Node = Node::new(Self::UNNAMED, NONE, Self::OWN_ROOT, 0..0);

    /// Adds a probe to the tree of `root`, or else to that of the symbol's source function.
    #[inline(always)]
    pub fn push(&mut self, probe: Probe, root: Option<Guid>, stack: &[Inlinee]) {
        let mut index = root.map_or(Self::OWN_ROOT, |root| self.named_root(root));
        for &inlinee in stack {
            index = self.child(index, inlinee);
        }
        let (node, position) = (&mut self.nodes[index], self.probes.len());
        match self.probes.get_mut(node.last_probe) {
            Some(last) => last.next_in_node = position,
            None => node.first_probe = position,
        }
        node.last_probe = position;
        node.probes += 1;
        self.largest_offset = self.largest_offset.max(probe.offset);
        self.probes.push(Entry { probe, node: index, next_in_node: NONE });
    }

    #[inline(never)]
    fn named_root(&mut self, function: Guid) -> usize {
        let parent = *self.named_roots.get_or_insert_with(|| {
            self.nodes.push(Node::new(Self::UNNAMED, NONE, NONE, 0..0));
            self.nodes.len() - 1
        });
        let index = self.child(parent, Inlinee { function, call_site: 0 });
        (self.nodes[index].root, self.nodes[index].frames) = (index, 0..0);
        index
    }

    /// Finds or makes a child of `parent`.
    #[inline(always)]
    fn child(&mut self, parent: usize, inlinee: Inlinee) -> usize {
        let newest = self.nodes[parent].newest_child;
        let found = match self.nodes.get(newest) {
            None => None,
            Some(child) if child.inlinee == inlinee => return newest,
            Some(_) => self.older_child(parent, inlinee),
        };
        found.unwrap_or_else(|| self.add_child(parent, inlinee))
    }

    /// Searches all children of `parent`. If `inlinee` is not among them, it must be added next.
    #[inline(never)]
    fn older_child(&mut self, parent: usize, inlinee: Inlinee) -> Option<usize> {
        let mut oldest_recent = NONE;
        for child in self.children_of(&self.nodes[parent]).take(Self::RECENT_CHILDREN) {
            if self.nodes[child].inlinee == inlinee {
                return Some(child);
            }
            oldest_recent = child;
        }
        if self.nodes[parent].children < Self::RECENT_CHILDREN {
            return None;
        }
        let found = self.older_children.get(&(parent, inlinee)).copied();
        if found.is_none() {
            // The new child is about to push this one out of the recent ones.
            self.older_children.insert((parent, self.nodes[oldest_recent].inlinee), oldest_recent);
        }
        found
    }

    #[inline(always)]
    fn add_child(&mut self, parent: usize, inlinee: Inlinee) -> usize {
        let index = self.nodes.len();
        let parent = &mut self.nodes[parent];
        let older_sibling = mem::replace(&mut parent.newest_child, index);
        parent.children += 1;
        let (root, Range { mut start, end }) = (parent.root, parent.frames.clone());
        if end != self.frames.len() {
            let copy = self.frames.len();
            self.frames.extend_from_within(start..end);
            start = copy;
        }
        self.frames.push(inlinee);
        self.nodes.push(Node::new(inlinee, older_sibling, root, start..self.frames.len()));
        index
    }

    #[inline]
    pub fn clear(&mut self) {
        self.probes.clear();
        self.nodes.truncate(1);
        self.nodes[Self::OWN_ROOT] = Self::EMPTY_ROOT;
        self.frames.clear();
        if !self.older_children.is_empty() {
            self.older_children.clear();
        }
        (self.named_roots, self.largest_offset) = (None, 0);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.probes.is_empty()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.probes.len()
    }

    /// Whether there is exactly one tree, which is that of the symbol's source function.
    #[inline]
    pub fn is_own_tree(&self) -> bool {
        self.named_roots.is_none() && !self.is_empty()
    }

    /// The offset of each probe, in the order given.
    pub(super) fn offsets(&self) -> impl Iterator<Item = u32> {
        self.probes.iter().map(|entry| entry.probe.offset)
    }

    /// The position and offset of the first probe whose offset is greater than `size`.
    #[inline]
    pub fn first_beyond(&self, size: u64) -> Option<(usize, u32)> {
        if u64::from(self.largest_offset) <= size {
            return None;
        }
        self.offsets().enumerate().find(|entry| u64::from(entry.1) > size)
    }

    /// The position of the first probe whose stack is deeper than `depth`.
    #[inline]
    pub fn first_deeper_than(&self, depth: usize) -> Option<usize> {
        if self.frames.len() <= depth {
            return None;
        }
        self.probes.iter().position(|entry| self.nodes[entry.node].frames.len() > depth)
    }

    /// Yields each probe with the root of its tree and its inline stack. `source` is the root of
    /// the probes that were added without one.
    pub fn with_paths(&self, source: Guid) -> impl Iterator<Item = (&Probe, Guid, &[Inlinee])> {
        self.probes.iter().map(move |entry| {
            let node = &self.nodes[entry.node];
            let is_own = node.root == Self::OWN_ROOT;
            let root = if is_own { source } else { self.nodes[node.root].inlinee.function };
            (&entry.probe, root, &self.frames[node.frames.clone()])
        })
    }

    #[inline]
    pub(super) fn node(&self, index: usize) -> &Node {
        &self.nodes[index]
    }

    /// The parent of the roots that were given by GUID, if there are any.
    pub(super) fn named_roots(&self) -> Option<&Node> {
        self.named_roots.map(|index| self.node(index))
    }

    #[inline]
    pub(super) fn only_child(&self, node: &Node) -> Option<usize> {
        (node.children == 1).then_some(node.newest_child)
    }

    /// The indices of a node's children, newest first.
    #[inline]
    pub(super) fn children_of(&self, node: &Node) -> impl Iterator<Item = usize> {
        let mut next = node.newest_child;
        iter::from_fn(move || {
            let older = self.nodes.get(next)?.older_sibling;
            Some(mem::replace(&mut next, older))
        })
    }

    /// A node's probes, in the order given.
    #[inline]
    pub(super) fn probes_of(&self, node: &Node) -> impl Iterator<Item = &Probe> {
        let mut next = node.first_probe;
        iter::from_fn(move || {
            let entry = self.probes.get(next)?;
            next = entry.next_in_node;
            Some(&entry.probe)
        })
    }
}
