//! Tells whether a function was compiled with probes, by the functions that use it and lie beside
//! it.
//!
//! A compiler gives probes to all of an input's functions or to none, and only its own input can
//! use a local function. So a `helper` that is called by `first`, which has a record, has probes
//! too. One that is called by `second`, which has no record, has none. That carries on down a chain
//! of local functions. Of a function that nothing is seen to use, only its neighbours can give a
//! hint.

use super::layout::{Function, Layout, Use};
use super::link::{Link, Linker, Sorting};
use super::matcher::Matcher;
use super::orphans::{DeadRecords, Orphans};
use crate::format::probe::Guid;
use crate::read::elf::File;
use crate::read::probes::code::Candidate;
use crate::util::hash::{Map, Set};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HasProbes {
    Doubtful,
    /// Nothing speaks against it.
    Likely,
    /// A function of its input that has probes uses it.
    Surely,
}

/// Who uses each function of the [`Layout`], directly or through other functions of its input.
pub(super) struct Users<'a> {
    file: &'a File<'a>,
    link: Link,
    pub layout: &'a Layout,
    pub orphans: &'a Orphans,
    pub used_with_probes: Vec<bool>,
    used_without_probes: Vec<bool>,
    /// Whether it is local only because mold made it so, as far as its users show.
    may_be_global: Vec<bool>,
    /// For each input, how many of its functions have a record and no user without probes.
    probed_in_input: Map<u32, u32>,
    /// The addresses of code that variables hold. They are read only if they can matter.
    pointers: Set<u64>,
}

impl<'a> Users<'a> {
    pub fn new<'m: 'a>(matcher: &Matcher<'m>, layout: &'a Layout, orphans: &'a Orphans) -> Self {
        /// How far apart two functions of unknown inputs may be, to be taken for those of one.
        const NEAR: usize = 4;
        let (functions, file, link) = (&layout.functions, matcher.file, matcher.link);
        let all = || 0..functions.len();
        let is_mold = link.linker == Linker::Mold;
        let input = |at: usize| link.input(&functions[at].symbol);
        let is_near = |it: Use| it.user.abs_diff(it.used) <= NEAR;
        // With mold, what seems to be a local function may be a global one of any input.
        let is_in_one_input = |it: Use| match (input(it.user), input(it.used)) {
            (Some(user), used) => Some(user) == used,
            (None, _) => !is_mold || (!functions[it.user].symbol.is_local && is_near(it)),
        };
        let is_true_local = |it: Use| {
            let user = &functions[it.user];
            let may_be_in_one_input = orphans.dead == DeadRecords::Expected
                && (input(it.user), input(it.used)) == (None, None)
                && is_near(it)
                && !user.has_record;
            // mold lists the symbols that it made local after the true locals of their input.
            let is_listed_first = functions[it.used].symbol.symbol < user.symbol.symbol;
            (is_in_one_input(it) || may_be_in_one_input)
                && (!is_mold || is_listed_first || user.has_record)
        };
        let unprobed = all().filter(|&at| !functions[at].has_record);
        let used_without_probes = reached(layout, unprobed.collect(), is_true_local);
        // A local function may itself be a stranger, and so cannot vouch for another.
        let can_vouch = |&at: &usize| {
            let Function { symbol, has_record, sure_record, .. } = &functions[at];
            let is_no_stranger = || {
                !symbol.is_private() || (sure_record.is_some() && is_never_dropped(file, symbol))
            };
            *has_record && !used_without_probes[at] && (is_mold || is_no_stranger())
        };
        let used_with_probes = reached(layout, all().filter(can_vouch).collect(), is_in_one_input);

        let mut may_be_global = vec![false; functions.len()];
        for &it in layout.uses.iter().filter(|_| is_mold) {
            may_be_global[it.used] |= !is_true_local(it);
        }
        let mut probed_in_input = Map::default();
        let is_probed = |&at: &usize| {
            functions[at].has_record && (used_with_probes[at] || !used_without_probes[at])
        };
        for input in all().filter(is_probed).filter_map(input) {
            *probed_in_input.entry(input).or_default() += 1;
        }
        let needs_pointers = orphans.dead == DeadRecords::Possible && link.sorting != Sorting::All;
        let pointers = if needs_pointers { layout.pointers(file) } else { Set::default() };
        Self {
            file,
            link,
            layout,
            orphans,
            used_with_probes,
            used_without_probes,
            may_be_global,
            probed_in_input,
            pointers,
        }
    }

    /// What the symbol's users and neighbours say of it, whichever record is its own.
    pub fn has_probes(&self, symbol: &Candidate) -> HasProbes {
        let Some(at) = self.layout.position(symbol) else { return HasProbes::Likely };
        if self.used_with_probes[at] {
            return HasProbes::Surely;
        }
        let input = self.link.input(symbol);
        let is_in_probed_input = input.is_some_and(|it| self.has_several_with_probes(it));
        // An input without a file symbol looks like the end of the input before it.
        let may_be_unprobed_mate = |Function { symbol, has_record, .. }: &Function| {
            let may_share_input = match (self.link.input(symbol), input) {
                (Some(theirs), Some(ours)) => theirs == ours,
                _ => self.link.linker != Linker::Mold || !symbol.is_local,
            };
            !has_record && may_share_input && symbol.guid != Guid::of("_start")
        };
        let mut neighbours = self.layout.neighbours(at);
        let is_likely = match self.orphans.dead {
            DeadRecords::None => true,
            _ if self.used_without_probes[at] => false,
            _ if !self.is_private(at) => true,
            DeadRecords::Possible => {
                // To stay, a stranger needs a user, or must share its section with another one.
                let may_have_stayed =
                    neighbours.any(may_be_unprobed_mate) || self.pointers.contains(&symbol.address);
                self.link.sorting == Sorting::All || is_in_probed_input || !may_have_stayed
            }
            DeadRecords::Expected => is_in_probed_input && neighbours.any(|it| it.has_record),
        };
        if is_likely { HasProbes::Likely } else { HasProbes::Doubtful }
    }

    /// Whether more than one function of this input seems to have probes. One alone may be a
    /// stranger.
    pub fn has_several_with_probes(&self, input: u32) -> bool {
        self.probed_in_input.get(&input) > Some(&1)
    }

    /// Whether only its own input can use the function at this position.
    pub fn is_private(&self, at: usize) -> bool {
        let symbol = &self.layout.functions[at].symbol;
        symbol.is_private() && !is_never_dropped(self.file, symbol) && !self.may_be_global[at]
    }
}

/// For each function, whether the `pending` ones use it, by a chain of uses that all `count`.
fn reached(layout: &Layout, mut pending: Vec<usize>, counts: impl Fn(Use) -> bool) -> Vec<bool> {
    let mut reached = vec![false; layout.functions.len()];
    while let Some(user) = pending.pop() {
        for Use { used, .. } in layout.uses_by(user).filter(|&it| counts(it)) {
            if !layout.functions[used].symbol.is_hidden && !reached[used] {
                reached[used] = true;
                pending.push(used);
            }
        }
    }
    reached
}

/// Whether the function starts the program or a C++ file. No dead function has such a name.
pub(super) fn is_never_dropped(file: &File, symbol: &Candidate) -> bool {
    let name = file.symbol(symbol.symbol).map_or(&[][..], |it| it.name);
    // mold gives a shared library an entry too, at whatever code comes first.
    matches!(name, b"main" | b"_start")
        || name.starts_with(b"_GLOBAL__sub_I_")
        || (file.header.e_type == object::elf::ET_EXEC && symbol.address == file.header.e_entry)
}
