//! The conditions under which a layout that is not valid ELF harms a link. The rules state them, and
//! `flaws` tests them.

use crate::read::check::Linker;

/// A finding about invalid ELF, and the ways in which it can harm a link.
#[derive(Debug)]
pub(super) struct Flaw {
    pub object: usize,
    /// A position among the checker's findings.
    pub finding: usize,
    pub harms: Vec<Harm>,
}

/// The linkers that go wrong, and when.
pub(in crate::read::check) type Harm = (&'static [Linker], When);

/// Groups are given by their positions in their object, and symbols by theirs among all globals.
#[derive(Debug)]
pub(in crate::read::check) enum When {
    /// The object is among the files, even as an archive member that nothing needs.
    Given,
    Loaded,
    Kept(u32),
    Discarded(u32),
    /// The group is the only copy that is loaded.
    Alone(u32),
    /// One group is discarded, while another stays. `None` stands for the sections in no group.
    Parted {
        dropped: u32,
        kept: Option<u32>,
    },
    /// The same, and no other object makes up for one of these symbols.
    Lost {
        dropped: u32,
        kept: Option<u32>,
        symbols: Vec<u32>,
    },
    /// One of these symbols is strong, and so is another definition of it that is kept.
    Clashing(Vec<u32>),
    /// The group has a part in one of the link's failures.
    Blamed(u32),
}
