//! Decides which symbol each record belongs to, or else why it is set aside.
//!
//! A record (see `scan`) gives only the hash of its symbol's name, and offsets from that symbol.
//! That is enough if the name is unique. This module is for the other cases, and its rule is that
//! a record is better set aside than placed wrongly.
//!
//! # An example
//!
//! Two objects, the *inputs* of a link, each have a local `helper` and a function that calls it:
//!
//! ```text
//! a.c:  static int helper(void) { ... }    int first(void) { return helper(); }
//! b.c:  static int helper(void) { ... }    int second(void) { return helper(); }
//! ```
//!
//! The linked file has four records and four symbols, and nothing that leads from one to the other:
//!
//! ```text
//! record  name    last probe at      symbol  name    address  size
//! 0       first   4                  0       helper  0x1010   16
//! 1       helper  8                  1       helper  0x1030   48
//! 2       second  4                  2       first   0x1000   16
//! 3       helper  12                 3       second  0x1020   16
//! ```
//!
//! We try three things in turn:
//!
//! 1. **The name** (`by_name`). There is one `first` and one `second`, so records 0 and 2 go to
//!    symbols 2 and 3. Such records are *sure*, and serve as evidence for the rest. That leaves
//!    records 1 and 3 and symbols 0 and 1, which are a set of *namesakes*.
//! 2. **What fits** (`by_fit`). If record 3 had a probe at offset 40, it could not be in the 16
//!    bytes of symbol 0. It would go to symbol 1, and record 1 would get the other. But here both
//!    fit both.
//! 3. **The order** (`by_order`). `first` calls symbol 0, which is local, so the two are from one
//!    input. We say that record 0 *escorts* that symbol, and likewise record 2 escorts symbol 1.
//!    The records, the code and the symbol table all have `a.c` before `b.c`. So record 1 goes to
//!    symbol 0 and record 3 to symbol 1, and both are marked as placed by order. Had the file's
//!    orders disagreed, both would be set aside as ambiguous. So they would if a shuffle could have
//!    produced this order by chance, as with mold in so small a file.
//!
//! # When even a unique name misleads
//!
//! Now compile `b.c` without probes, and let gold drop the `helper` of `a.c` as unused. gold keeps
//! record 1, which is now an *orphan*: a record whose own symbol is gone. The `helper` that is left
//! is a *stranger*: a symbol that has a record's name, but never had probes. One record, one
//! symbol, and they do not belong together. So where a file may have orphans, `strangers` reviews
//! what step 1 placed. Here it finds that this `helper` is called by `second`, which has no probes.
//!
//! # The files
//!
//! These decide the fates of records, in the order in which [`settle`] calls them:
//!
//! | File | Decides |
//! |---|---|
//! | `by_name` | the records whose name leaves no choice |
//! | `in_object` | which code a record can describe in a relocatable object, by links and groups |
//! | `strangers` | which symbols must not get a record, since they may have no probes |
//! | `by_fit` | the namesakes that fit in only one way |
//! | `by_order` | the other namesakes, by way of `readings` and `trust`, or of `one_symbol` |
//! | `unnamed` | whether a record without a symbol lost its code, or only its name |
//!
//! The others only answer questions. `matcher` holds the records, `text` reads instructions, `link`
//! knows the linkers' habits, and `in_order` pairs two ordered lists. `gaps`, `layout`, `orphans`,
//! `users`, `addresses`, `escorts` and `shuffle` each work out one fact about the whole file, and
//! `evidence` gathers those that bear on its order.
//!
//! Everywhere, a record is given by its position in the list of records, and a symbol by its
//! position in [`Code::candidates`].

mod addresses;
mod by_fit;
mod by_name;
mod by_order;
mod escorts;
mod evidence;
mod gaps;
mod in_object;
mod in_order;
mod layout;
mod link;
mod matcher;
mod one_symbol;
mod orphans;
mod readings;
mod shuffle;
mod strangers;
mod text;
mod trust;
mod unnamed;
mod users;

use super::code::Code;
use super::record::{Fate, Record};
use super::sections::Sections;
use super::{Descriptor, Reason};
use crate::read::ReadError;
use crate::read::elf::File;
use evidence::Evidence;
use gaps::Gaps;
use layout::Layout;
use matcher::{Matcher, Namesakes};
use orphans::Orphans;
use users::Users;

/// Places or discards every record whose fate is still [`Fate::Open`].
pub(super) fn settle(
    file: &File,
    sections: &Sections,
    code: &Code,
    records: &mut [Record],
) -> Result<(), ReadError> {
    let mut matcher = Matcher::new(file, &sections.probes, code, records)?;
    let gaps = Gaps::new(&matcher.text, code);
    let shared = matcher.settle_by_name();
    if file.is_relocatable() {
        settle_in_object(&mut matcher, shared)?;
    } else {
        settle_in_linked_file(&mut matcher, shared, &gaps, &sections.descriptors);
    }
    matcher.discard_folded();
    matcher.tell_unnamed_from_dead(&gaps);
    Ok(())
}

/// `shared` has the namesakes of each name that did not settle itself.
fn settle_in_object(matcher: &mut Matcher, shared: Vec<Namesakes>) -> Result<(), ReadError> {
    let mut shared = matcher.split_by_links_and_groups(shared)?;
    matcher.drop_aliases(&mut shared);
    matcher.doubt_strangers_in_object(&shared)?;
    for namesakes in &shared {
        if !matcher.settle_by_fit(namesakes, false) {
            matcher.settle_by_order(namesakes, None);
        }
    }
    Ok(())
}

fn settle_in_linked_file(
    matcher: &mut Matcher,
    mut shared: Vec<Namesakes>,
    gaps: &Gaps,
    descriptors: &[Descriptor],
) {
    matcher.drop_aliases(&mut shared);
    let orphans = Orphans::look_for(matcher, &shared, gaps);
    if shared.is_empty() && !orphans.are_possible() {
        return;
    }
    // A folded function has the address of another, which is no evidence.
    matcher.discard_folded();
    let layout = Layout::new(matcher);
    let users = Users::new(matcher, &layout, &orphans);
    if orphans.are_possible() {
        matcher.doubt_strangers(&users);
    }
    if shared.is_empty() {
        return;
    }
    let trusts_calls = matcher.are_call_probes_on_calls(matcher.sure_records()) != Some(false);
    let evidence = Evidence::gather(matcher, &layout, gaps, &orphans, descriptors);
    for mut namesakes in shared {
        let has_dropped = matcher.drop_strangers(&mut namesakes, &users);
        if !namesakes.symbols.is_empty() && !matcher.settle_by_fit(&namesakes, trusts_calls) {
            matcher.settle_by_order(&namesakes, Some(&evidence));
        }
        // A record that is left over may belong to a symbol that was left out.
        for &record in &namesakes.records {
            if has_dropped && !matches!(matcher.record(record).fate, Fate::Placed(_)) {
                matcher.discard(record, Reason::Ambiguous);
            }
        }
    }
}
