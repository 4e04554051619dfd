//! Decides which of several records belongs to the one symbol of their name.
//!
//! Say that `a.c` and `b.c` both define a weak `hook`. The linker keeps both records and the code
//! of both, but only one symbol. The losing code is then a gap. If that gap has 10 bytes, and one
//! record has a probe at offset 30, that record cannot be the loser's. Where sizes do not tell, the
//! first record wins, if the records are evidently in link order.
//!
//! Local functions come here too, when the linker has dropped all but one.

use super::evidence::Evidence;
use super::in_order::{Outcome, Pairing};
use super::link::{Linker, Sorting};
use super::matcher::Matcher;
use super::shuffle::Direction;
use crate::read::probes::code::Candidate;

pub(super) fn choose(
    matcher: &Matcher,
    records: &[u32],
    symbol: u32,
    evidence: &Evidence,
) -> Option<Pairing> {
    let candidate = matcher.symbol(symbol);
    by_gaps(matcher, records, symbol, evidence).or_else(|| {
        let first_wins = first_wins(records, candidate, evidence);
        matcher.pair_in_order(records, &[symbol], |record, _| match first_wins {
            true => record == records[0],
            false => evidence.may_share_input(record, candidate),
        })
    })
}

/// A loser keeps its code, so a record that is too large for every gap is not a loser's.
fn by_gaps(
    matcher: &Matcher,
    records: &[u32],
    symbol: u32,
    evidence: &Evidence,
) -> Option<Pairing> {
    if evidence.orphans.may_lack_gaps() {
        return None;
    }
    // If the records are sorted, the gap must also be on the record's side of the winner.
    let (before, after) = match evidence.gaps.around(matcher.symbol(symbol).address) {
        sides if evidence.link.sorting == Sorting::All => sides,
        (before, after) => (before.max(after), before.max(after)),
    };
    let exceeds = |gap: u64| move |&at: &u32| u64::from(matcher.record(at).extent.max(1)) > gap;
    let last = records.iter().position(exceeds(before)).unwrap_or(records.len() - 1);
    let first = records.iter().rposition(exceeds(after)).unwrap_or(0);
    let may_win = |record: u32, _| (records[first]..=records[last]).contains(&record);
    let pairing = matcher.pair_in_order(records, &[symbol], may_win)?;
    pairing.contains(&Outcome::Paired(symbol)).then_some(pairing)
}

/// Of several weak definitions, the linker keeps the first. Whether that is the first record.
fn first_wins(records: &[u32], symbol: &Candidate, evidence: &Evidence) -> bool {
    let Evidence { link, gaps, orphans, addresses, orderliness, .. } = evidence;
    let is_in_place = |&record: &u32| addresses.admits((record, symbol.address));
    let is_in_link_order = match link.linker {
        Linker::Gold => true,
        Linker::Gnu => is_in_place(&records[0]) && gaps.around(symbol.address).0 == 0,
        Linker::Lld | Linker::Mold => {
            is_in_place(&records[0])
                && orderliness.direction == Direction::Forward
                && orderliness.suffices_alone()
        }
    };
    // It may be that of a local function which was dropped, unless it alone is where the code is.
    let may_be_dead = orphans.may_lack_gaps()
        && (!is_in_place(&records[0]) || records[1..].iter().any(is_in_place));
    symbol.is_weak && is_in_link_order && !may_be_dead
}
