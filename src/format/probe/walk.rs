//! Walks the trees of a probe section. `probes`, `check` and `lift` all read probes through this,
//! so they agree on where each probe is and on what is malformed.
//!
//! The `decode` module reads the records one at a time. This module works out what they mean
//! together: where a tree ends, which symbol its addresses count from, and how far each probe is
//! from that symbol.

use std::ops::Range;

use super::Guid;
use super::decode::{Address, Encoding, Entry, EntryReader, Malformed, Problem, WireProbe};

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
    pub nodes: usize,
    /// The number of probes in all its nodes, not counting a sentinel.
    pub probes: usize,
    /// The lowest and the highest offset of a probe. Both are 0 if there is none.
    pub offsets: [i64; 2],
}

/// Yields the [`Step`]s of one probe section.
pub(crate) struct Walker<'a> {
    entries: EntryReader<'a>,
    /// The tree being walked, as far as it has been read.
    tree: Tree,
    is_in_tree: bool,
    /// The offset of the latest probe from the tree's symbol.
    offset: i64,
}

impl Tree {
    fn new(root: Guid, anchor: Anchor, start: usize) -> Self {
        let (bytes, offsets) = (start..start, [0; 2]);
        Self {
            root,
            symbol: root,
            has_sentinel: false,
            anchor,
            bytes,
            nodes: 0,
            probes: 0,
            offsets,
        }
    }
}

impl<'a> Walker<'a> {
    pub fn new(section: &'a [u8], encoding: Encoding) -> Self {
        let (entries, tree) =
            (EntryReader::new(section, encoding), Tree::new(Guid(0), Anchor::Symbol, 0));
        Self { entries, tree, is_in_tree: false, offset: 0 }
    }

    /// The tree that the last step was in, as far as it has been read. Its symbol is known by the
    /// time of its first probe.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The next step, or `None` at the end of the section.
    #[inline]
    pub fn next(&mut self) -> Result<Option<Step>, Malformed> {
        loop {
            let start = self.entries.offset();
            if self.is_in_tree && self.entries.is_between_trees() {
                (self.is_in_tree, self.tree.bytes.end) = (false, start);
                return Ok(Some(Step::End(self.tree.clone())));
            }
            match self.entries.next()? {
                None => return Ok(None),
                Some(Entry::Node { function, call_site, depth }) => {
                    if depth == 0 {
                        self.start_tree(function, start);
                    }
                    self.tree.nodes += 1;
                    return Ok(Some(Step::Node { function, call_site, depth }));
                }
                Some(Entry::Sentinel(symbol)) => self.take_sentinel(symbol, start)?,
                // A detour only moves the address: see `encode::relaxed`.
                Some(Entry::Probe(WireProbe {
                    is_marked_sentinel: true,
                    index: 0,
                    address: Address::Delta(delta),
                    ..
                })) if self.tree.anchor != Anchor::Absolute => {
                    self.offset = self.offset.wrapping_add(delta)
                }
                Some(Entry::Probe(probe)) => {
                    self.take_address(probe.address);
                    let bytes = start..self.entries.offset();
                    return Ok(Some(Step::Probe { probe, offset: self.offset, bytes }));
                }
            }
        }
    }

    fn start_tree(&mut self, root: Guid, start: usize) {
        let anchor = match self.tree.anchor {
            Anchor::Symbol => Anchor::Symbol,
            Anchor::Absolute | Anchor::AfterAbsolute => Anchor::AfterAbsolute,
        };
        (self.tree, self.is_in_tree, self.offset) = (Tree::new(root, anchor, start), true, 0);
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
        let summary = |tree: &Tree| (tree.symbol.0, tree.nodes, tree.probes, tree.offsets);
        assert_eq!(
            Vec::from_iter(found.iter().map(summary)),
            [(1, 2, 2, [5, 8]), (3, 1, 1, [2, 2])]
        );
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
