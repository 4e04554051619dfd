//! Decides which symbols must not get a record, since they may be *strangers*: functions that have
//! a record's name, but were compiled without probes.
//!
//! Say that the linker drops the `helper` of `a.c` but keeps its record, and that `b.c` has no
//! probes. The file now has one record and one symbol called `helper`, and they do not belong
//! together.
//!
//! That looks just like a function and its record. So where `orphans` says that it can have
//! happened, a symbol must earn its record. `users` settles that for most local functions. For the
//! others, we ask whether the record's call probes are on calls, and whether the code is where the
//! records around it lead us to expect.

use super::addresses::SureAddresses;
use super::link::Linker;
use super::matcher::{Matcher, Namesakes};
use super::orphans::DeadRecords;
use super::users::{HasProbes, Users, is_never_dropped};
use crate::read::probes::Reason;
use crate::read::probes::code::Candidate;

impl Matcher<'_> {
    /// Withdraws the records that were placed by name, but may have found a stranger.
    pub(super) fn doubt_strangers(&mut self, users: &Users) {
        let review = Review::new(self, users);
        let doubted = self.sure_records().filter(|&(record, symbol)| review.doubts(record, symbol));
        for (record, _) in Vec::from_iter(doubted) {
            self.discard(record, Reason::Ambiguous);
        }
    }

    /// Where counting cannot show that every symbol has a record, keeps only those that are known
    /// to. Returns whether it left any out.
    pub(super) fn drop_strangers(&self, namesakes: &mut Namesakes, users: &Users) -> bool {
        let (Namesakes { records, symbols }, orphans) = (namesakes, users.orphans);
        let has_probes = |&at: &u32| users.has_probes(self.symbol(at));
        let mut probed = symbols.clone();
        probed.retain(|at| has_probes(at) == HasProbes::Surely);
        let has_strangers = symbols.len() > records.len();
        let has_global = symbols.iter().any(|&at| !self.symbol(at).is_private());
        let may_be_weak = has_global || self.link.linker == Linker::Mold;
        let may_hide_orphan = (may_be_weak && !orphans.unexplained.is_empty())
            || (has_global && orphans.dead != DeadRecords::None);
        let must_drop = match orphans.are_possible() {
            true if has_strangers || (symbols.len() > 1 && may_hide_orphan) => true,
            true => symbols.iter().any(|at| has_probes(at) == HasProbes::Doubtful),
            false => has_strangers && probed.len() == records.len(),
        };
        let drops_any = must_drop && probed.len() < symbols.len();
        if drops_any {
            *symbols = probed;
        }
        drops_any
    }
}

/// What it takes to judge the records that were placed by name.
struct Review<'a> {
    matcher: &'a Matcher<'a>,
    users: &'a Users<'a>,
    addresses: SureAddresses,
    /// Whether the file shows that it has orphans, and does not just fail to rule them out.
    are_orphans_evident: bool,
    trusts_calls: bool,
    /// The size of the longest unexplained gap.
    longest_gap: Option<u64>,
}

impl<'a> Review<'a> {
    fn new(matcher: &'a Matcher, users: &'a Users) -> Self {
        let orphans = users.orphans;
        let are_orphans_evident = orphans.may_lack_gaps() || !orphans.unexplained.is_empty();
        let sample = matcher.sure_records().filter(|(_, symbol)| !is_suspect(users, symbol));
        Self {
            matcher,
            users,
            addresses: SureAddresses::of(matcher, users.layout),
            are_orphans_evident,
            trusts_calls: matcher.are_call_probes_on_calls(sample).unwrap_or(are_orphans_evident),
            longest_gap: orphans.unexplained.iter().map(|gap| gap.end - gap.start).max(),
        }
    }

    fn doubts(&self, record: u32, symbol: &Candidate) -> bool {
        let Some(at) = self.users.layout.position(symbol) else { return false };
        match self.users.has_probes(symbol) {
            HasProbes::Doubtful => true,
            HasProbes::Surely => false,
            HasProbes::Likely if is_never_dropped(self.matcher.file, symbol) => false,
            HasProbes::Likely => {
                self.misses_calls(record, symbol)
                    || self.may_describe_dropped_code(record, symbol, at)
                    || self.may_describe_gap(record, symbol)
            }
        }
    }

    fn misses_calls(&self, record: u32, symbol: &Candidate) -> bool {
        self.trusts_calls
            && is_suspect(self.users, symbol)
            && !self.matcher.text.has_calls(symbol, &self.matcher.first_calls(record))
    }

    /// Whether the code is not where the records around this one have theirs.
    fn is_astray(&self, record: u32, symbol: &Candidate) -> bool {
        !self.users.layout.is_moved(symbol) && !self.addresses.admits((record, symbol.address))
    }

    /// `at` is the symbol's position in the layout.
    fn may_describe_dropped_code(&self, record: u32, symbol: &Candidate, at: usize) -> bool {
        let (users, link) = (self.users, self.matcher.link);
        // The records of one section can be in any order, but then their code is together.
        let input = link.input(symbol).filter(|_| link.linker == Linker::Mold);
        let is_alone = input.is_some_and(|it| !users.has_several_with_probes(it))
            || !users.layout.neighbours(at).any(|it| it.has_record);
        users.orphans.dead != DeadRecords::None
            && self.are_orphans_evident
            && self.is_astray(record, symbol)
            && is_alone
    }

    /// Whether the record may be that of a weak function which lost to a stranger, and so lies in a
    /// gap. That gap would be where the neighbouring records have their code.
    fn may_describe_gap(&self, record: u32, symbol: &Candidate) -> bool {
        let (matcher, orphans) = (self.matcher, self.users.orphans);
        let fits_a_gap = self.longest_gap > Some(matcher.record(record).extent.into());
        // Once the local symbols are removed, there are gaps everywhere.
        if !fits_a_gap || !matcher.code.has_private {
            return false;
        }
        let is_beside_gap = [record.wrapping_sub(1), record + 1]
            .into_iter()
            .filter_map(|at| matcher.sure_symbol(matcher.records.get(at as usize)?))
            .any(|neighbour| orphans.has_gap_at(neighbour.address..neighbour.end()));
        let is_suspect = is_suspect(self.users, symbol);
        if self.is_astray(record, symbol) {
            return is_suspect || is_beside_gap;
        }
        let (low, high) = self.addresses.room(record);
        (is_suspect && is_beside_gap)
            || orphans.has_gap_at(low.saturating_add(1)..high.saturating_sub(1))
    }
}

/// Whether neither its users nor its place vouch for the symbol. Between functions with probes, a
/// stranger would have to be a whole input.
fn is_suspect(users: &Users, symbol: &Candidate) -> bool {
    users.layout.position(symbol).is_some_and(|at| {
        let is_between_probes = users.layout.neighbours(at).filter(|it| it.has_record).count() == 2;
        !users.used_with_probes[at] && (!is_between_probes || users.is_private(at))
    })
}
