//! Walks the trees of a probe section. `probes`, `check` and `lift` all read probes through this,
//! so they agree on where each probe is and on what is malformed.
//!
//! A tree is stored depth first. A node has its function's GUID, two counts, its probes and then
//! its children. Each probe has a delta from the probe before it. For `foo`, with `bar` inlined at
//! call 2:
//!
//! ```text
//! stored                                   step
//! foo, 1 probe, 1 child                    Node { foo, depth 0 }
//!   probe 1, delta 8                       Probe { offset 8 }
//!   call 2: bar, 1 probe, no children      Node { bar, call site 2, depth 1 }
//!     probe 1, delta -3                    Probe { offset 5 }
//!                                          End
//! ```

use std::ops::Range;

use super::Guid;
use super::decode::{Address, Cursor, Encoding, Entry, Malformed, Problem, WireProbe};
use crate::util::limits;

/// The fewest bytes that a probe takes: one each for its index, info and delta.
const SMALLEST_PROBE: u64 = 3;
/// The fewest bytes that a child takes: a call site, an 8-byte GUID and two counts.
const SMALLEST_CHILD: u64 = 11;

/// One event in a walk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// The node of a source function. The probes that follow, up to the next node, belong to it.
    Node {
        function: Guid,
        /// The call in its parent that it was inlined at. 0 for a root.
        call_site: u32,
        /// How many nodes are above it. 0 for a root.
        depth: usize,
    },
    Probe {
        probe: WireProbe,
        /// Its distance from the tree's symbol. This means nothing unless the tree is anchored at
        /// [`Anchor::Symbol`].
        offset: i64,
        /// The bytes of the section that encode the probe.
        bytes: Range<usize>,
    },
    /// The end of a tree, with a summary of it.
    End(Tree),
}

/// What a tree's addresses count from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Anchor {
    /// The function symbol whose name hashes to [`Tree::symbol`].
    Symbol,
    /// An absolute address in the tree itself, as LLVM up to 15 and BOLT write.
    Absolute,
    /// The tree has only deltas, but comes after a tree with an absolute address, so it is
    /// ambiguous. In the old encoding, its deltas continue from the previous tree. If it came from
    /// a newer object in the same link, they count from its own symbol. Nothing in the section says
    /// which is the case.
    AfterAbsolute,
}

/// A summary of one tree, which is a root node and all the nodes below it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tree {
    /// The source function of the root.
    pub root: Guid,
    /// The GUID of the name of the tree's function symbol. It comes from the sentinel if there is
    /// one, and otherwise equals `root`.
    pub symbol: Guid,
    pub has_sentinel: bool,
    pub anchor: Anchor,
    /// The bytes of the section that encode the tree.
    pub bytes: Range<usize>,
    /// The number of probes in all its nodes, not counting a sentinel.
    pub probes: usize,
    /// The lowest and the highest offset of a probe. Both are 0 if there is none.
    pub offsets: [i64; 2],
}

/// Yields the [`Step`]s of one probe section.
pub(crate) struct Walker<'a> {
    cursor: Cursor<'a>,
    pointer_size: usize,
    /// How many probes of the current node have not been read yet.
    probes_left: u64,
    /// For each node from the root down to the current one, how many children remain to be read.
    children_left: Vec<u64>,
    /// The tree being walked, as far as it has been read.
    tree: Tree,
    /// The offset of the latest probe from the tree's symbol.
    offset: i64,
}

impl Tree {
    fn new(root: Guid, anchor: Anchor, start: usize) -> Self {
        let (bytes, offsets) = (start..start, [0; 2]);
        Self { root, symbol: root, has_sentinel: false, anchor, bytes, probes: 0, offsets }
    }
}

impl<'a> Walker<'a> {
    pub fn new(section: &'a [u8], encoding: Encoding) -> Self {
        Self {
            cursor: Cursor::new(section, encoding.byte_order),
            pointer_size: encoding.pointer_size,
            probes_left: 0,
            children_left: Vec::new(),
            tree: Tree::new(Guid(0), Anchor::Symbol, 0),
            offset: 0,
        }
    }

    /// The tree that the last step was in, as far as it has been read. Its symbol is known by the
    /// time of its first probe.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The next step, or `None` at the end of the section.
    #[inline]
    pub fn next(&mut self) -> Result<Option<Step>, Malformed> {
        while self.probes_left > 0 {
            self.probes_left -= 1;
            let start = self.cursor.offset();
            match Entry::read(&mut self.cursor, self.pointer_size)? {
                Entry::Sentinel(symbol) => self.take_sentinel(symbol, start)?,
                // A detour only moves the address: see `encode::relaxed`.
                Entry::Probe(WireProbe {
                    is_marked_sentinel: true,
                    index: 0,
                    address: Address::Delta(delta),
                    ..
                }) if self.tree.anchor != Anchor::Absolute => {
                    self.offset = self.offset.wrapping_add(delta)
                }
                Entry::Probe(probe) => {
                    self.take_address(probe.address);
                    let bytes = start..self.cursor.offset();
                    return Ok(Some(Step::Probe { probe, offset: self.offset, bytes }));
                }
            }
        }
        let was_in_tree = !self.children_left.is_empty();
        // Close the nodes that have been read in full.
        while self.children_left.pop_if(|left| *left == 0).is_some() {}
        match self.children_left.len() {
            0 if was_in_tree => {
                self.tree.bytes.end = self.cursor.offset();
                Ok(Some(Step::End(self.tree.clone())))
            }
            0 if self.cursor.is_at_end() => Ok(None),
            depth => self.open_node(depth).map(Some),
        }
    }

    fn open_node(&mut self, depth: usize) -> Result<Step, Malformed> {
        let start = self.cursor.offset();
        if depth > limits::INLINE_DEPTH {
            return Err(Malformed { offset: start, problem: Problem::TooDeep });
        }
        let mut call_site = 0;
        if let Some(left) = self.children_left.last_mut() {
            *left -= 1;
            call_site = self.cursor.u32("a call site")?;
        }
        let function = Guid(self.cursor.fixed(8, "a GUID")?);
        self.probes_left = self.cursor.count("a probe count", SMALLEST_PROBE)?;
        self.children_left.push(self.cursor.count("an inlinee count", SMALLEST_CHILD)?);
        if depth == 0 {
            self.start_tree(function, start);
        }
        Ok(Step::Node { function, call_site, depth })
    }

    fn start_tree(&mut self, root: Guid, start: usize) {
        let anchor = match self.tree.anchor {
            Anchor::Symbol => Anchor::Symbol,
            Anchor::Absolute | Anchor::AfterAbsolute => Anchor::AfterAbsolute,
        };
        (self.tree, self.offset) = (Tree::new(root, anchor, start), 0);
    }

    fn take_sentinel(&mut self, symbol: Guid, start: usize) -> Result<(), Malformed> {
        let tree = &mut self.tree;
        if tree.probes > 0 || tree.has_sentinel {
            return Err(Malformed { offset: start, problem: Problem::LateSentinel });
        }
        // The old encoding has no sentinels, so this tree is in the new one. We take the trees
        // after it to be new as well, until another absolute address appears.
        (tree.symbol, tree.has_sentinel, tree.anchor) = (symbol, true, Anchor::Symbol);
        Ok(())
    }

    #[inline]
    fn take_address(&mut self, address: Address) {
        let tree = &mut self.tree;
        match address {
            Address::Delta(delta) => self.offset = self.offset.wrapping_add(delta),
            Address::Absolute(_) => tree.anchor = Anchor::Absolute,
        }
        let [lowest, highest] = if tree.probes == 0 { [self.offset; 2] } else { tree.offsets };
        tree.offsets = [lowest.min(self.offset), highest.max(self.offset)];
        tree.probes += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::probe::test_support::{LITTLE_64, node};

    fn trees(section: &[u8]) -> Result<Vec<Tree>, Malformed> {
        let (mut walker, mut trees) = (Walker::new(section, LITTLE_64), Vec::new());
        while let Some(step) = walker.next()? {
            if let Step::End(tree) = step {
                trees.push(tree);
            }
        }
        Ok(trees)
    }

    const SENTINEL: &[u8] = &[0, 0x20, 9, 0, 0, 0, 0, 0, 0, 0];
    const ABSOLUTE: &[u8] = &[1, 0x00, 0, 0x10, 0, 0, 0, 0, 0, 0];

    #[test]
    fn offsets_run_through_a_tree_and_start_again_in_the_next() {
        let inlinee = [&[7][..], &node(2, &[&[1, 0x80, 0x7d]], &[])].concat();
        let first = node(1, &[&[1, 0x80, 8]], &[&inlinee]);
        let found = trees(&[first.clone(), node(3, &[&[1, 0x80, 2]], &[])].concat()).unwrap();
        let summary = |tree: &Tree| (tree.symbol.0, tree.probes, tree.offsets);
        assert_eq!(Vec::from_iter(found.iter().map(summary)), [(1, 2, [5, 8]), (3, 1, [2, 2])]);
        assert_eq!(found[0].bytes, 0..first.len());
    }

    #[test]
    fn a_sentinel_names_the_symbol_and_must_come_first() {
        let tree = trees(&node(1, &[SENTINEL, &[1, 0x80, 0]], &[])).unwrap().remove(0);
        assert_eq!((tree.root, tree.symbol, tree.probes), (Guid(1), Guid(9), 1));

        let late = trees(&node(1, &[&[1, 0x80, 0], SENTINEL], &[])).unwrap_err();
        assert_eq!(late, Malformed { offset: 13, problem: Problem::LateSentinel });
    }

    #[test]
    fn only_a_sentinel_ends_a_run_of_absolute_trees() {
        let delta: &[u8] = &[1, 0x80, 0];
        let section = [&[ABSOLUTE][..], &[delta], &[SENTINEL, delta], &[delta]]
            .map(|probes| node(1, probes, &[]));
        let anchors =
            Vec::from_iter(trees(&section.concat()).unwrap().iter().map(|tree| tree.anchor));
        assert_eq!(
            anchors,
            [Anchor::Absolute, Anchor::AfterAbsolute, Anchor::Symbol, Anchor::Symbol]
        );
    }
}
