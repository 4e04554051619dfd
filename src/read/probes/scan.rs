//! The first pass: checks the probe sections and cuts them into records, without keeping any probe.
//!
//! A probe section is a series of *trees*. A tree is a source function, its *root*, with the
//! functions inlined into it. Its probes are offsets from a function symbol: the one named like the
//! root, unless the tree starts with a *sentinel* that names another. One symbol can have several
//! trees in a row, and together they are a *record*, which is placed or discarded as a whole.
//!
//! Nothing marks where a record ends. But a symbol's trees are written in ascending order of their
//! roots' GUIDs, so a new record starts where the symbol changes or the GUID fails to rise:
//!
//! ```text
//! symbol   root's GUID
//! foo      20            starts record 0
//! foo      70            continues it
//! bar      50            starts record 1: another symbol
//! bar      50            starts record 2: the GUID did not rise, so this is a second `bar`
//! ```
//!
//! A run of trees in the older encoding is one record, whatever its roots: see `absolute`.

use super::Reason;
use super::absolute::Hints;
use super::code::Code;
use super::record::{Basis, Fate, Record};
use super::sections::ProbeSection;
use crate::format::probe::Guid;
use crate::format::probe::walk::{Anchor, Step, Tree, Walker};
use crate::read::ReadError;
use crate::read::elf::File;

/// Returns the records of the probe sections, in file order.
///
/// A file that turns out to have absolute records is scanned again, with hints of where they end.
pub(super) fn records(
    file: &File,
    sections: &[ProbeSection],
    code: &Code,
) -> Result<Vec<Record>, ReadError> {
    let records = Scanner::new(file, code, None).scan(sections)?;
    let absolute = records.iter().filter(|record| record.fate == Fate::Absolute).count();
    if absolute == 0 {
        return Ok(records);
    }
    let hints = Hints::gather(file, sections, code, absolute < records.len())?;
    Scanner::new(file, code, Some(&hints)).scan(sections)
}

struct Scanner<'a> {
    file: &'a File<'a>,
    code: &'a Code,
    hints: Option<&'a Hints>,
    records: Vec<Record>,
    /// The root of the last tree.
    last_root: Guid,
    /// Whether the last record has a tree whose root is named like the record's symbol.
    has_own_tree: bool,
    /// The last trees of the current absolute record, for as long as none of them has shown that it
    /// is in the older encoding. Each could also be the relative record of a dead function.
    doubtful: Vec<Record>,
}

impl<'a> Scanner<'a> {
    fn new(file: &'a File, code: &'a Code, hints: Option<&'a Hints>) -> Self {
        let (records, doubtful) = (Vec::new(), Vec::new());
        Self { file, code, hints, records, last_root: Guid(0), has_own_tree: false, doubtful }
    }

    fn scan(mut self, sections: &[ProbeSection]) -> Result<Vec<Record>, ReadError> {
        for (position, section) in (0..).zip(sections) {
            let header = self.file.section(section.index)?;
            let blame = |error| ReadError::in_probe_data(&header, &error);
            let mut walker = Walker::new(&section.bytes, self.file.probe_encoding());
            while let Some(step) = walker.next().map_err(blame)? {
                if let Step::End(tree) = step {
                    self.add(position, &tree);
                }
            }
            self.end_doubt(self.hints.is_some_and(|hints| hints.is_mixed));
        }
        Ok(self.records)
    }

    /// Makes a tree the end of the last record, or else the start of a new one.
    fn add(&mut self, section: u32, tree: &Tree) {
        let is_absolute = tree.anchor == Anchor::Absolute;
        let last = self.records.last().filter(|last| last.section == section);
        let follows_absolute = last.is_some_and(|last| last.fate == Fate::Absolute);
        let continues = match last {
            _ if is_absolute => false,
            _ if follows_absolute => !self.is_relative(tree),
            // One symbol's roots ascend. If this one does not, it is another symbol's.
            Some(last) => last.owner == tree.symbol && self.last_root < tree.root,
            None => false,
        };
        self.last_root = tree.root;
        self.has_own_tree = (continues && self.has_own_tree) || tree.root == tree.symbol;

        let [lowest, highest] = tree.offsets.map(|offset| offset.try_into().unwrap_or(u32::MAX));
        let record = Record {
            owner: tree.symbol,
            root: tree.root,
            section,
            start: tree.bytes.start as u32,
            end: tree.bytes.end as u32,
            probes: tree.probes as u32,
            extent: lowest.max(highest),
            fate: if is_absolute { Fate::Absolute } else { Fate::Open },
            basis: Basis::Sure,
            may_be_several: false,
        };
        if let Some(hints) = self.hints.filter(|_| !self.file.is_relocatable()) {
            if continues && follows_absolute && !hints.lands_in_own_code.contains(&tree.root) {
                return self.doubtful.push(record);
            }
            // A tree that lands in its own function shows that the run had not ended before it.
            self.end_doubt(!continues && (hints.is_mixed || !is_absolute));
        }
        match self.records.last_mut().filter(|_| continues) {
            Some(last) => {
                (last.end, last.probes) = (record.end, last.probes + record.probes);
                last.extent = last.extent.max(record.extent);
                last.may_be_several = !self.has_own_tree;
            }
            None => self.records.push(record),
        }
    }

    /// Discards the doubtful trees if they may be relative, and else joins them to their record.
    fn end_doubt(&mut self, may_be_relative: bool) {
        for tree in self.doubtful.drain(..) {
            match self.records.last_mut().filter(|_| !may_be_relative) {
                Some(last) => (last.end, last.probes) = (tree.end, last.probes + tree.probes),
                None => {
                    self.records.push(Record { fate: Fate::Discarded(Reason::Ambiguous), ..tree })
                }
            }
        }
    }

    /// Whether a tree that follows an absolute record counts from its own symbol. Only the newer
    /// encoding has sentinels. And a tree whose probes would all miss its own function is not old.
    fn is_relative(&self, tree: &Tree) -> bool {
        let misses = |hints: &Hints| !hints.lands_in_own_code.contains(&tree.root);
        tree.has_sentinel || (self.hints.is_some_and(misses) && self.code.has(tree.root))
    }
}
