//! Compares group layouts: groups by signature, and their members by name.
//!
//! ```
//! use probelf::diff::{Diff, Options};
//! use probelf::{Function, Object, Target, groups::Dump};
//!
//! let mut object = Object::new(Target::X86_64);
//! let before = Dump::of_binary("foo.o".as_ref(), &object.to_bytes()?)?;
//! let mut function = Function::new(object.symbol("foo")?);
//! object.add_function(function.comdat().code(&[0xc3]))?;
//! let after = Dump::of_binary("foo.o".as_ref(), &object.to_bytes()?)?;
//!
//! let diff = Diff::new(&before, &after, Options::default());
//! assert_eq!(diff.to_string(), "+ group added: [3] `foo`, with `.text.foo`\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod change;
mod compare;
#[cfg(feature = "spec")]
mod golden;
mod matching;
mod pairing;
mod spelling;

use std::fmt;

pub use change::{Change, ChangeKind, Group, Name};
#[cfg(feature = "spec")]
pub use golden::{assert_groups, bless};

use crate::groups::Dump;

/// What a comparison overlooks. By default, nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    ignore_indices: bool,
    ignore_naming: bool,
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
}

/// How one dump differs from another.
///
/// It displays as one line per change, which starts with `-`, `+` or `~`. One new section shifts
/// every index after it, so changes of index are summed up.
#[derive(Clone, Debug)]
pub struct Diff<'a> {
    changes: Vec<Change<'a>>,
}

impl<'a> Diff<'a> {
    /// Compares two dumps, in time proportional to their size.
    pub fn new(expected: &'a Dump, actual: &'a Dump, options: Options) -> Self {
        Self { changes: compare::dumps(expected, actual, options) }
    }

    /// Whether the dumps are equal.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// Every change, each changed index included.
    pub fn changes(&self) -> &[Change<'a>] {
        &self.changes
    }
}

impl fmt::Display for Diff<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const INDICES_SHOWN: usize = 5;
        let is_index = |change: &&Change| matches!(change.kind, ChangeKind::IndexChanged { .. });
        let indices = self.changes.iter().filter(is_index);
        let count = indices.clone().count();
        // Beside another change they are most likely its effect, and only their number is news.
        let shown = match count {
            1 => 1,
            _ if count == self.changes.len() => count.min(INDICES_SHOWN),
            _ => 0,
        };
        for change in
            self.changes.iter().filter(|change| !is_index(change)).chain(indices.take(shown))
        {
            writeln!(f, "{change}")?;
        }
        match (shown, count - shown) {
            (_, 0) => Ok(()),
            (0, _) => writeln!(f, "~ index changed: {count} sections"),
            (_, more) => writeln!(f, "~ index changed: {more} more"),
        }
    }
}
