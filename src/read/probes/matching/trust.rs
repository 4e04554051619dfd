//! Decides whether to believe either of the two `readings` of some namesakes.
//!
//! `link` says which reading to expect: by address if the linker sorts records, and else by input.
//! But that is never taken on trust. Even a linker that sorts leaves some records by input, since
//! `ld -r` joins probe sections, and joins the sections of code that have one name. And a linker
//! can be asked to rearrange the code, the records, or both.
//!
//! So the expected reading needs a second witness: the other reading, the order of the symbol
//! table, the addresses of the sure records, or a file so orderly that nothing can have been
//! rearranged. With the two `helper`s of the parent module and lld, both readings and the symbol
//! table agree, which is more than enough. If the two readings differ, the one by address stands
//! only if both the symbol table and every sure record bear it out.

use super::escorts::Span;
use super::evidence::Evidence;
use super::in_order::{Pairing, pairs};
use super::link::{Linker, Sorting};
use super::readings::Readings;
use super::shuffle::Direction;

/// The pairing that the file bears out, if there is one.
pub(super) fn believed(readings: &Readings) -> Option<Pairing> {
    if readings.evidence.link.sorting == Sorting::All {
        return readings.by_address().filter(|it| holds_in_sorted_file(readings, it));
    } else if !readings.is_code_by_input() {
        return None;
    }
    match readings.in_order_of_escorts() {
        Some((symbols, escorts)) => readings.by_input().filter(|pairing| {
            holds_with_escorts(readings, pairing, &symbols)
                && !may_have_left_its_input(readings, pairing, &symbols, &escorts)
        }),
        None => readings.by_address().filter(|_| holds_without_escorts(readings)),
    }
}

/// Whether to believe `pairing`, the reading by address, where all records should be sorted.
fn holds_in_sorted_file(readings: &Readings, pairing: &Pairing) -> bool {
    /// With fewer, the sure records of rearranged code can be in order by chance.
    const ENOUGH_SURE_RECORDS: usize = 10;
    let Evidence { addresses, orderliness, sure_records, .. } = readings.evidence;
    let is_listed_so = readings.are_listed_in_order(&readings.symbols, Direction::Forward);
    let is_in_order_with_all = readings.addresses(pairing).all(|it| addresses.admits(it));
    match readings.by_input() {
        Some(other) if other == *pairing => {
            is_listed_so || is_in_order_with_all || readings.is_code_by_input()
        }
        Some(_) => is_listed_so && is_in_order_with_all,
        None if is_in_order_with_all => is_listed_so || *sure_records >= ENOUGH_SURE_RECORDS,
        None if !is_listed_so => false,
        None if readings.symbols.iter().any(|&at| readings.is_moved(at)) => {
            were_moved_along(readings, pairing)
        }
        None => {
            orderliness.suffices_alone() || (orderliness.is_perfect && readings.is_code_by_input())
        }
    }
}

/// Whether the records of the moved symbols were moved along with them. If one stayed with its
/// input, each record before it would seem to be that of the previous input's symbol.
fn were_moved_along(readings: &Readings, pairing: &Pairing) -> bool {
    let is_moved = |address: u64| !readings.evidence.layout.unmoved.contains(&address);
    pairs(readings.records, pairing).all(|(record, symbol)| {
        let address = readings.matcher.symbol(symbol).address;
        let (before, after) = readings.evidence.addresses.room(record);
        if is_moved(address) {
            (before <= address || is_moved(before)) && (after >= address || is_moved(after))
        } else {
            let escorts = readings.escorts.get(&symbol);
            before <= address || escorts.is_some_and(|it| it.records.last > record.into())
        }
    })
}

/// Whether to believe the reading by address where records are not sorted. The code must then be in
/// link order, and so must all the records.
fn holds_without_escorts(readings: &Readings) -> bool {
    let Evidence { link, orderliness, .. } = readings.evidence;
    link.sorting == Sorting::None
        && readings.are_listed_in_order(&readings.symbols, Direction::Forward)
        && !readings.symbols.iter().any(|&at| readings.is_moved(at))
        && (orderliness.suffices_alone() || (orderliness.is_perfect && !link.can_shuffle()))
}

/// Whether to believe `pairing`, the reading by input, which has `symbols` in this order.
fn holds_with_escorts(readings: &Readings, pairing: &Pairing, symbols: &[u32]) -> bool {
    let Evidence { link, orderliness, .. } = readings.evidence;
    // lld can shuffle the records alone, which only their own order shows.
    let must_follow_code = (link.linker, link.sorting) == (Linker::Lld, Sorting::None);
    (!link.can_shuffle() || orderliness.suffices_with_escorts())
        && (!must_follow_code || readings.by_address().as_ref() == Some(pairing))
        && (link.sorting == Sorting::Some
            || readings.are_listed_in_order(symbols, orderliness.direction))
}

/// Whether the record of a moved symbol may have left its input, so that every record that it
/// passed seems to be of the next input. Its address cannot show that.
///
/// `escorts` has the records that the escorts of each of `symbols` span.
fn may_have_left_its_input(
    readings: &Readings,
    pairing: &Pairing,
    symbols: &[u32],
    escorts: &[Span],
) -> bool {
    let Evidence { link, addresses, .. } = readings.evidence;
    let placed = Vec::from_iter(readings.addresses(pairing));
    let is_moved = |at: usize| readings.is_moved(symbols[at]);
    if placed.len() < symbols.len() {
        return (0..symbols.len()).any(is_moved);
    }
    let record = |at: usize| u64::from(placed[at].0);
    let leads = |at: usize| record(at) < escorts[at].first;
    let trails = |at: usize| record(at) > escorts[at].last;
    // Sorting takes such a record ahead.
    let may_go_ahead = |at| link.sorting == Sorting::Some && is_moved(at) && leads(at);
    // `-r` of lld takes it behind the records of the ordinary code.
    let may_go_behind = |at: usize| {
        let previous_may_open_input = record(at - 1) + 1 == escorts[at].first;
        let may_pass = trails(at) && (!addresses.admits(placed[at]) || previous_may_open_input);
        is_moved(at - 1) && trails(at - 1) && !is_moved(at) && may_pass
    };
    (1..symbols.len()).any(|at| may_go_ahead(at) || may_go_behind(at))
}
