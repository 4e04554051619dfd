//! Compares two dumps: groups by signature, and their members by name.

mod attributes;
mod change;
mod compare;
mod matching;
mod pairing;
mod spelling;

use std::fmt;

pub use change::{Attribute, Change, ChangeKind, ChangedGroup, Name};
use compare::Comparison;

use crate::read::groups::Dump;

/// What a comparison looks at. By default, that is all that `llvm-readelf -g` prints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    ignore_indices: bool,
    ignore_naming: bool,
    pub(crate) ignore_hashes: bool,
    pub(crate) attributes: bool,
    pub(crate) sorted: bool,
}

impl Options {
    /// Whether to overlook section indices, and the order of groups and of their members.
    pub fn ignore_indices(self, ignore_indices: bool) -> Self {
        Self { ignore_indices, ..self }
    }

    /// Whether `.pseudo_probe.<group signature>` equals `.pseudo_probe`.
    pub fn ignore_naming(self, ignore_naming: bool) -> Self {
        Self { ignore_naming, ..self }
    }

    /// Whether to overlook the hashes after `.__uniq.` and `.llvm.` in names, and those in the names of a
    /// Rust library's members.
    pub fn ignore_hashes(self, ignore_hashes: bool) -> Self {
        Self { ignore_hashes, ..self }
    }

    /// Whether to compare sections' types, flags, links and alignments too, and the probe sections
    /// that are in no group. Both dumps must [have them](Dump::has_attributes).
    pub fn attributes(self, attributes: bool) -> Self {
        Self { attributes, ..self }
    }

    /// Whether blessing writes the sorted form of golden, which has no indices.
    /// [`attributes`](Self::attributes) implies this. It makes no difference to a comparison.
    pub fn sorted(self, sorted: bool) -> Self {
        Self { sorted, ..self }
    }
}

/// How one dump differs from another.
///
/// It displays as one line per change, which starts with `-`, `+` or `~`. One new section shifts
/// every index after it, so the display counts changes of index instead of listing them all.
pub struct Diff<'a> {
    unpaired_files: Vec<Change<'a>>,
    files: Vec<Comparison<'a>>,
}

impl<'a> Diff<'a> {
    /// Compares two dumps, in time proportional to their size.
    pub fn new(expected: &'a Dump, actual: &'a Dump, options: Options) -> Self {
        let (unpaired_files, mut files) = compare::dumps(expected, actual, options);
        files.retain(|file| file.changes().next().is_some());
        Self { unpaired_files, files }
    }

    /// Whether the dumps are equal.
    pub fn is_empty(&self) -> bool {
        self.unpaired_files.is_empty() && self.files.is_empty()
    }

    /// Every change. Unlike the display, this includes each change of index.
    ///
    /// ```
    /// use probelf::diff::{ChangeKind, Diff, Options};
    /// use probelf::{Function, Object, Target, groups::Dump};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let before = Dump::of_binary("foo.o".as_ref(), &object.to_bytes()?)?;
    /// let mut foo = Function::new(object.symbol("foo")?);
    /// object.add_function(foo.comdat().code(&[0xc3]))?;
    /// let after = Dump::of_binary("foo.o".as_ref(), &object.to_bytes()?)?;
    ///
    /// let diff = Diff::new(&before, &after, Options::default());
    /// let change = diff.changes().next().unwrap();
    /// let ChangeKind::GroupAdded { group, .. } = change.kind else { panic!("{change}") };
    /// assert_eq!(group.signature.0, b"foo");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn changes(&self) -> impl Iterator<Item = Change<'a>> {
        self.unpaired_files.iter().cloned().chain(self.files.iter().flat_map(Comparison::changes))
    }
}

impl fmt::Debug for Diff<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.changes()).finish()
    }
}

impl fmt::Display for Diff<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const INDICES_SHOWN: usize = 5;
        let (mut shown, mut indices, mut has_others) = (Vec::new(), 0, false);
        for change in self.changes() {
            if let ChangeKind::IndexChanged { .. } = change.kind {
                indices += 1;
                shown.extend((indices <= INDICES_SHOWN).then_some(change));
            } else {
                has_others = true;
                writeln!(f, "{change}")?;
            }
        }
        // If something else changed, that most likely shifted the indices, so only count them.
        if has_others && indices > 1 {
            return writeln!(f, "~ index changed: {indices} sections");
        }
        shown.iter().try_for_each(|change| writeln!(f, "{change}"))?;
        match indices - shown.len() {
            0 => Ok(()),
            more => writeln!(f, "~ index changed: {more} more"),
        }
    }
}
