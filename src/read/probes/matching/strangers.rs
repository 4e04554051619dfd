//! Keeps orphans from being placed on strangers.
//!
//! Say that the linker drops the `helper` of `a.c` but keeps its record, which is then an *orphan*.
//! `b.c` was compiled without probes, so its own `helper` is a *stranger*. The file now has one record
//! and one symbol of that name, and they do not belong together. Only `second` gives that away: it
//! calls this `helper`, and has no probes either.
//!
//! An orphan and a stranger of one name look just like a function and its record. So where a file
//! may have orphans, a symbol must earn its record. A compiler gives probes to all of a unit's
//! functions or to none, and only its own unit can use a local function. So the users of a local
//! function show whether it has probes. For any other, there is only the place of its record.

use std::ops::Range;

use super::gaps::{Gap, Gaps};
use super::layout::{Function, Layout, Use};
use super::line::Line;
use super::order::{Linker, Sorting};
use super::{Contest, Matcher};
use crate::format::probe::Guid;
use crate::read::probes::Reason;
use crate::read::probes::code::{Candidate, Collection};
use crate::read::probes::record::Fate;
use crate::util::hash::{Map, Set};

/// What a file shows of orphans.
pub(super) struct Orphans {
    dead: DeadRecords,
    /// The gaps of which any may be the code of a record that seems to have a symbol; ascending.
    unexplained: Vec<Range<u64>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum DeadRecords {
    None,
    /// Code may have been dropped without its records.
    Possible,
    /// Code was dropped, and the linker keeps the records of such code.
    Expected,
}

/// How sure it is that a symbol is no stranger.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Doubtful,
    /// Nothing speaks against it.
    Likely,
    /// A function of its unit that has probes uses it.
    Probed,
}

/// Who uses each function of the [`Layout`], directly or through other functions of its unit.
pub(super) struct Company<'a> {
    layout: &'a Layout,
    used_with_probes: Vec<bool>,
    used_without_probes: Vec<bool>,
    /// Whether it is local only because mold made it so, as far as its users show.
    may_be_global: Vec<bool>,
    /// For each unit, how many of its functions have a record and no user without probes.
    probed_in_unit: Map<u32, u32>,
    /// The addresses of code that variables hold. They are read only if they can matter.
    pointers: Set<u64>,
}

impl Orphans {
    pub fn are_possible(&self) -> bool {
        self.may_be_dead() || !self.unexplained.is_empty()
    }

    pub fn may_be_dead(&self) -> bool {
        self.dead != DeadRecords::None
    }

    /// Whether code was dropped, so that a record without a symbol need have no gap.
    pub fn may_lack_gaps(&self) -> bool {
        self.dead == DeadRecords::Expected
    }
}

impl<'a> Company<'a> {
    pub fn new(matcher: &Matcher, layout: &'a Layout, orphans: &Orphans) -> Self {
        /// How far apart two functions of unknown units may be, to be taken for those of one.
        const NEAR: usize = 4;
        let (functions, order) = (&layout.functions, matcher.order);
        let is_mold = order.linker == Linker::Mold;
        let unit = |at: usize| order.unit(&functions[at].symbol);
        // Marks what the `roots` use within their units.
        let spread = |mut pending: Vec<usize>, follows: &dyn Fn(Use) -> bool| {
            let mut reached = vec![false; functions.len()];
            while let Some(user) = pending.pop() {
                for it in layout.uses_by(user).filter(|&it| follows(it)) {
                    let is_private = !functions[it.used].symbol.is_hidden;
                    if is_private && !std::mem::replace(&mut reached[it.used], true) {
                        pending.push(it.used);
                    }
                }
            }
            reached
        };
        let all = || 0..functions.len();
        let is_near = |it: Use| it.user.abs_diff(it.used) <= NEAR;
        // With mold, what seems to be a local function may be a global one of any unit.
        let is_in_one_unit = |it: Use| match (unit(it.user), unit(it.used)) {
            (Some(user), used) => Some(user) == used,
            (None, _) => !is_mold || (!functions[it.user].symbol.is_local && is_near(it)),
        };
        let is_true_local = |it: Use| {
            let user = &functions[it.user];
            let may_be_in_one_unit = orphans.dead == DeadRecords::Expected
                && (unit(it.user), unit(it.used)) == (None, None)
                && is_near(it)
                && !user.has_record;
            // mold lists the symbols that it made local after the true locals of their unit.
            let is_listed_first = functions[it.used].symbol.symbol < user.symbol.symbol;
            (is_in_one_unit(it) || may_be_in_one_unit)
                && (!is_mold || is_listed_first || user.has_record)
        };
        let unprobed = all().filter(|&at| !functions[at].has_record);
        let used_without_probes = spread(unprobed.collect(), &is_true_local);
        // A local function may itself be a stranger, and so cannot vouch for another.
        let is_root = |&at: &usize| {
            let Function { symbol, has_record, anchor, .. } = &functions[at];
            let is_sure =
                || !symbol.is_private() || (anchor.is_some() && matcher.is_never_dropped(symbol));
            *has_record && !used_without_probes[at] && (is_mold || is_sure())
        };
        let used_with_probes = spread(all().filter(is_root).collect(), &is_in_one_unit);

        let mut may_be_global = vec![false; functions.len()];
        for &it in layout.uses.iter().filter(|_| is_mold) {
            may_be_global[it.used] |= !is_true_local(it);
        }
        let mut probed_in_unit = Map::default();
        for at in all().filter(|&at| functions[at].has_record) {
            if let Some(unit) =
                unit(at).filter(|_| used_with_probes[at] || !used_without_probes[at])
            {
                *probed_in_unit.entry(unit).or_default() += 1;
            }
        }
        let needs_pointers = orphans.dead == DeadRecords::Possible && order.sorting != Sorting::All;
        let pointers = if needs_pointers { layout.pointers(matcher.file) } else { Set::default() };
        Self {
            layout,
            used_with_probes,
            used_without_probes,
            may_be_global,
            probed_in_unit,
            pointers,
        }
    }
}

impl Matcher<'_> {
    /// How many records have no symbol of their name, and how many more outnumber their symbols.
    pub(super) fn count_orphans(&self, contests: &[Contest]) -> [usize; 2] {
        let dead = self.records.iter().filter(|it| it.fate == Fate::Discarded(Reason::Dead));
        let spare = contests.iter().map(|it| it.records.len().saturating_sub(it.symbols.len()));
        [dead.count(), spare.sum()]
    }

    pub(super) fn look_for_orphans(&self, contests: &[Contest], gaps: &Gaps) -> Orphans {
        /// More gaps than this show a library whose local symbols were removed.
        const FEW_GAPS: usize = 8;
        let [dead, spare] = self.count_orphans(contests);

        // A gap after a symbol without a size is that symbol's code, and a debug file has no code.
        let is_code =
            |gap: &&Gap| !gap.follows_unsized && !self.text.at(gap.addresses.start).is_empty();
        let mut gaps: Vec<_> = gaps.iter().filter(is_code).map(|it| it.addresses.clone()).collect();
        let has_lost_code = dead + spare > 0 && gaps.is_empty();
        if gaps.len() > FEW_GAPS {
            let edges: Set<_> = self.anchors().flat_map(|(_, it)| [it.address, it.end()]).collect();
            gaps.retain(|gap| edges.contains(&gap.start) || edges.contains(&gap.end));
        }
        // `-x` removes the symbols of the C runtime's code, which follows `_start`.
        let collection = self.code.collection;
        if collection != Collection::Unknown && self.code.address_of("frame_dummy").is_none() {
            let start = self.code.candidates[self.code.named(Guid::of("_start"))].first();
            gaps.retain(|gap| Some(gap.start) != start.map(Candidate::end));
        }
        if gaps.len() <= spare + if collection == Collection::Done { 0 } else { dead } {
            gaps.clear();
        }
        let dead = match (collection, self.order.sorting) {
            _ if has_lost_code || (dead > 0 && collection != Collection::NotDone) => {
                DeadRecords::Expected
            }
            (Collection::NotDone, _) | (Collection::Unknown, Sorting::All) => DeadRecords::None,
            // `-r` of GNU ld joins the records of many sections, which then stay or go together.
            (Collection::Unknown, _) | (Collection::Done, Sorting::All) => DeadRecords::Possible,
            (Collection::Done, _) => DeadRecords::Expected,
        };
        Orphans { dead, unexplained: gaps }
    }

    /// Whether only its own unit can use the function at this position.
    fn is_private(&self, company: &Company, at: usize) -> bool {
        let symbol = &company.layout.functions[at].symbol;
        symbol.is_private() && !self.is_never_dropped(symbol) && !company.may_be_global[at]
    }

    /// Whether the function starts the program or a C++ unit. No dead function has such a name.
    fn is_never_dropped(&self, symbol: &Candidate) -> bool {
        let name = self.file.symbol(symbol.symbol).map_or(&[][..], |it| it.name);
        // mold gives a shared library an entry too, at whatever code comes first.
        let header = &self.file.header;
        matches!(name, b"main" | b"_start")
            || name.starts_with(b"_GLOBAL__sub_I_")
            || (header.e_type == object::elf::ET_EXEC && symbol.address == header.e_entry)
    }

    /// What the symbol's users and neighbours say of it, whichever record is its own.
    pub(super) fn standing(
        &self,
        symbol: &Candidate,
        company: &Company,
        orphans: &Orphans,
    ) -> Standing {
        let Some(at) = company.layout.position(symbol) else { return Standing::Likely };
        if company.used_with_probes[at] {
            return Standing::Probed;
        }
        let unit = self.order.unit(symbol);
        let is_in_probed_unit = unit.and_then(|it| company.probed_in_unit.get(&it)) > Some(&1);
        // A unit without a file symbol looks like the end of the unit before it.
        let mut neighbours = company.layout.neighbours(at);
        let is_beside_probes = neighbours.clone().any(|it| it.has_record);
        let is_beside_unprobed = neighbours.any(|Function { symbol, has_record, .. }| {
            let is_mate = match (self.order.unit(symbol), unit) {
                (Some(theirs), Some(ours)) => theirs == ours,
                _ => self.order.linker != Linker::Mold || !symbol.is_local,
            };
            !has_record && is_mate && symbol.guid != Guid::of("_start")
        });
        let is_likely = match orphans.dead {
            DeadRecords::None => true,
            _ if company.used_without_probes[at] => false,
            _ if !self.is_private(company, at) => true,
            DeadRecords::Possible => {
                // To stay, a stranger needs a user, or must share its section with another one.
                let may_have_stayed =
                    is_beside_unprobed || company.pointers.contains(&symbol.address);
                self.order.sorting == Sorting::All || is_in_probed_unit || !may_have_stayed
            }
            DeadRecords::Expected => is_in_probed_unit && is_beside_probes,
        };
        if is_likely { Standing::Likely } else { Standing::Doubtful }
    }

    /// Withdraws the uncontested records that may have found a stranger.
    pub(super) fn doubt_strangers(&mut self, company: &Company, orphans: &Orphans) {
        let layout = company.layout;
        // Between functions with probes, a stranger would have to be a whole unit.
        let is_suspect = |symbol: &Candidate| match layout.position(symbol) {
            Some(at) if !company.used_with_probes[at] => {
                layout.neighbours(at).filter(|it| it.has_record).count() < 2
                    || self.is_private(company, at)
            }
            _ => false,
        };
        let are_evident = orphans.dead == DeadRecords::Expected || !orphans.unexplained.is_empty();
        let trusts_calls = self.sample_has_calls(self.anchors().filter(|it| !is_suspect(it.1)));
        let trusts_calls = trusts_calls.unwrap_or(are_evident);
        let line = self.line(layout);
        let longest_gap = orphans.unexplained.iter().map(|gap| gap.end - gap.start).max();

        let is_doubtful = |&(record, symbol): &(u32, &Candidate)| {
            let Some(at) = layout.position(symbol) else { return false };
            let is_astray = !layout.is_moved(symbol) && !line.admits((record, symbol.address));
            // The records of one section can be in any order, but then their code is together.
            let is_alone = || {
                let unit = self.order.unit(symbol).filter(|_| self.order.linker == Linker::Mold);
                unit.is_some_and(|it| company.probed_in_unit.get(&it) <= Some(&1))
                    || !layout.neighbours(at).any(|it| it.has_record)
            };
            let may_be_in_gap = || {
                longest_gap > Some(self.record(record).extent.into())
                    && self.may_describe_gap(record, is_astray, is_suspect(symbol), &line, orphans)
            };
            match self.standing(symbol, company, orphans) {
                Standing::Doubtful => true,
                Standing::Probed => false,
                Standing::Likely if self.is_never_dropped(symbol) => false,
                Standing::Likely => {
                    let misses_calls = || !self.text.has_calls(symbol, &self.first_calls(record));
                    (trusts_calls && is_suspect(symbol) && misses_calls())
                        || (orphans.dead != DeadRecords::None
                            && are_evident
                            && is_astray
                            && is_alone())
                        || may_be_in_gap()
                }
            }
        };
        let doubted: Vec<_> = self.anchors().filter(is_doubtful).map(|it| it.0).collect();
        doubted.into_iter().for_each(|record| self.discard(record, Reason::Ambiguous));
    }

    /// Whether a record may be that of a weak function which lost to a stranger, and so lies in a
    /// gap. That gap would be where the neighbouring records have their code.
    fn may_describe_gap(
        &self,
        record: u32,
        is_astray: bool,
        is_suspect: bool,
        line: &Line,
        orphans: &Orphans,
    ) -> bool {
        let gaps = &orphans.unexplained;
        let has_gap = |within: Range<u64>| {
            let first = gaps.partition_point(|gap| gap.end < within.start);
            gaps.get(first).is_some_and(|gap| gap.start <= within.end)
        };
        let (after, before) = line.room(record);
        let neighbours = [record.wrapping_sub(1), record + 1].into_iter();
        let mut neighbours =
            neighbours.filter_map(|at| self.anchor(self.records.get(at as usize)?));
        let is_beside_gap = neighbours.any(|it| has_gap(it.address..it.end()));
        // Once the local symbols are removed, there are gaps everywhere.
        self.code.has_private
            && match is_astray {
                true => is_suspect || is_beside_gap,
                false => {
                    (is_suspect && is_beside_gap)
                        || has_gap(after.saturating_add(1)..before.saturating_sub(1))
                }
            }
    }

    /// Where counting cannot show that every symbol of a contest has a record, leaves in it only
    /// those that are known to. Returns the others.
    pub(super) fn drop_strangers(
        &self,
        contest: &mut Contest,
        company: &Company,
        orphans: &Orphans,
    ) -> Vec<u32> {
        let standing = |&at: &u32| self.standing(self.symbol(at), company, orphans);
        let Contest { records, symbols } = contest;
        let has_strangers = symbols.len() > records.len();
        let probed = symbols.iter().filter(|at| standing(at) == Standing::Probed).count();
        let has_global = symbols.iter().any(|&at| !self.symbol(at).is_private());
        let may_be_weak = has_global || self.order.linker == Linker::Mold;
        let may_hide_orphan = (may_be_weak && !orphans.unexplained.is_empty())
            || (has_global && orphans.may_be_dead());
        let must_drop = match orphans.are_possible() {
            true if has_strangers || (symbols.len() > 1 && may_hide_orphan) => true,
            true => symbols.iter().any(|at| standing(at) == Standing::Doubtful),
            false => has_strangers && probed == records.len(),
        };
        symbols.extract_if(.., |at| must_drop && standing(at) != Standing::Probed).collect()
    }
}
