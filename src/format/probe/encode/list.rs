//! Collects the probes of one function symbol, and sorts them into trees as they arrive.
//!
//! The trees are linked through indices into two vectors. Each node knows its first and last probe
//! and its newest child, each probe the next one of its node, and each child the one before it.

use std::iter;
use std::ops::Range;

use crate::format::probe::{Guid, Inlinee, Probe};
use crate::util::hash::Map;

/// Ends a chain of probes or of children. No vector has such an index.
const NONE: usize = usize::MAX;

/// The probes of one function symbol, each with its inline stack.
#[derive(Clone, Debug, Default)]
pub(crate) struct ProbeList {
    /// In the order given.
    probes: Vec<Entry>,
    /// Empty until there is a probe. The first is then [`Self::OWN_ROOT`].
    nodes: Vec<Node>,
    /// The inline stacks of the nodes that have probes, back to back.
    frames: Vec<Inlinee>,
    /// A node that stands for no function. Its children are the roots that were given by GUID.
    named_roots: Option<usize>,
    /// Finds the children that are not among their parent's [`Self::RECENT_CHILDREN`].
    older_children: Map<(usize, Inlinee), usize>,
    /// These two let `first_beyond` and `first_deeper_than` skip their searches.
    largest_offset: u32,
    largest_depth: usize,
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
    /// Once the node has a probe, the root that it was given and its range of `ProbeList::frames`.
    root: Option<Guid>,
    frames: Range<usize>,
}

impl ProbeList {
    /// The node of the symbol's source function, whose GUID the list does not know.
    pub(super) const OWN_ROOT: usize = 0;

    /// How many of a node's children are found by following their chain. Neighbouring probes tend
    /// to come from the same few nodes.
    const RECENT_CHILDREN: usize = 8;

    const UNNAMED: Inlinee = Inlinee { function: Guid(0), call_site: 0 };

    /// Adds a probe to the tree of `root`, or else to that of the symbol's source function.
    #[inline]
    pub fn push(&mut self, probe: Probe, root: Option<Guid>, stack: &[Inlinee]) {
        let is_own = root.is_none() && stack.is_empty() && !self.nodes.is_empty();
        let index = if is_own { Self::OWN_ROOT } else { self.node_at(root, stack) };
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

    /// Finds or makes the node that is about to get a probe.
    fn node_at(&mut self, root: Option<Guid>, stack: &[Inlinee]) -> usize {
        if self.nodes.is_empty() {
            self.add_node(Self::UNNAMED, NONE);
        }
        let mut index = root.map_or(Self::OWN_ROOT, |root| self.named_root(root));
        for &inlinee in stack {
            index = self.child(index, inlinee);
        }
        let node = &mut self.nodes[index];
        if node.probes == 0 {
            let start = self.frames.len();
            (node.root, node.frames) = (root, start..start + stack.len());
            self.frames.extend_from_slice(stack);
            self.largest_depth = self.largest_depth.max(stack.len());
        }
        index
    }

    #[inline(never)]
    fn named_root(&mut self, function: Guid) -> usize {
        let parent = self.named_roots.unwrap_or_else(|| self.add_node(Self::UNNAMED, NONE));
        self.named_roots = Some(parent);
        self.child(parent, Inlinee { function, call_site: 0 })
    }

    /// Finds or makes a child of `parent`.
    #[inline(always)]
    fn child(&mut self, parent: usize, inlinee: Inlinee) -> usize {
        let Node { children, newest_child, .. } = self.nodes[parent];
        let (mut next, mut oldest_seen) = (newest_child, NONE);
        for _ in 0..children.min(Self::RECENT_CHILDREN) {
            let child = &self.nodes[next];
            if child.inlinee == inlinee {
                return next;
            }
            (oldest_seen, next) = (next, child.older_sibling);
        }
        if children >= Self::RECENT_CHILDREN
            && let Some(child) = self.older_child(parent, inlinee, oldest_seen)
        {
            return child;
        }
        let child = self.add_node(inlinee, newest_child);
        let parent = &mut self.nodes[parent];
        (parent.newest_child, parent.children) = (child, children + 1);
        child
    }

    /// Looks among the children that are no longer recent. If `inlinee` is not there either, it is
    /// about to be added, and so `oldest_recent` joins them.
    #[inline(never)]
    fn older_child(&mut self, parent: usize, inlinee: Inlinee, oldest_recent: usize) -> Option<usize> {
        let found = self.older_children.get(&(parent, inlinee)).copied();
        if found.is_none() {
            self.older_children.insert((parent, self.nodes[oldest_recent].inlinee), oldest_recent);
        }
        found
    }

    #[inline(always)]
    fn add_node(&mut self, inlinee: Inlinee, older_sibling: usize) -> usize {
        let index = self.nodes.len();
        self.nodes.push(Node {
            inlinee,
            probes: 0,
            children: 0,
            first_probe: NONE,
            last_probe: NONE,
            newest_child: NONE,
            older_sibling,
            root: None,
            frames: 0..0,
        });
        index
    }

    #[inline]
    pub fn clear(&mut self) {
        self.probes.clear();
        self.nodes.clear();
        self.frames.clear();
        if !self.older_children.is_empty() {
            self.older_children.clear();
        }
        (self.named_roots, self.largest_offset, self.largest_depth) = (None, 0, 0);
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
        if self.largest_depth <= depth {
            return None;
        }
        self.probes.iter().position(|entry| self.nodes[entry.node].frames.len() > depth)
    }

    /// Yields each probe with the root of its tree and its inline stack. `source` is the root of
    /// the probes that were added without one.
    pub fn with_paths(&self, source: Guid) -> impl Iterator<Item = (&Probe, Guid, &[Inlinee])> {
        self.probes.iter().map(move |entry| {
            let node = &self.nodes[entry.node];
            (&entry.probe, node.root.unwrap_or(source), &self.frames[node.frames.clone()])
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

    /// The indices of a node's children, newest first.
    #[inline]
    pub(super) fn children_of(&self, node: &Node) -> impl Iterator<Item = usize> {
        let mut next = node.newest_child;
        iter::from_fn(move || {
            let older = self.nodes.get(next)?.older_sibling;
            Some(std::mem::replace(&mut next, older))
        })
    }

    /// A node's probes, in the order given.
    #[inline]
    pub(super) fn probes_of(&self, node: &Node) -> impl Iterator<Item = &Probe> + Clone {
        let mut next = node.first_probe;
        iter::from_fn(move || {
            let entry = self.probes.get(next)?;
            next = entry.next_in_node;
            Some(&entry.probe)
        })
    }
}
