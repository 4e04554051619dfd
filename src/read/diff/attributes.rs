//! Compares the headers of sections, and the probe sections that are in no group.

use super::matching::Side;
use super::pairing::{ACTUAL, EXPECTED, Pairing};
use super::{Attribute, ChangeKind, ChangedGroup, Name};
use crate::read::groups::Attributes;

/// The changes between the two sides' headers of the section `member`.
pub(super) fn changes<'a>(
    sides: &[Side<'a>; 2],
    group: Option<ChangedGroup<'a>>,
    member: Name<'a>,
    headers: [&'a Attributes; 2],
) -> impl Iterator<Item = ChangeKind<'a>> + use<'a> {
    let [old, new] = [EXPECTED, ACTUAL].map(|side| {
        let Attributes { kind, flags, align, ref link } = *headers[side];
        [
            Attribute::Type(kind.0),
            Attribute::Flags(flags.0),
            Attribute::Link(linked(link)),
            Attribute::Align(align),
        ]
    });
    let link = |side: usize| sides[side].spelled(&headers[side].link);
    let is_same_link = link(EXPECTED) == link(ACTUAL);
    old.into_iter()
        .zip(new)
        .filter(
            move |(from, to)| {
                if let Attribute::Link(_) = from { !is_same_link } else { from != to }
            },
        )
        .map(move |(from, to)| ChangeKind::AttributeChanged { group, member, from, to })
}

fn linked(link: &[u8]) -> Option<Name<'_>> {
    Some(Name(link)).filter(|name| !name.0.is_empty())
}

/// The changes to the probe sections outside groups. Most have one name, so they are told apart by
/// the code that they link to.
pub(super) fn of_ungrouped<'a>(sides: &[Side<'a>; 2]) -> Vec<ChangeKind<'a>> {
    let section = |side: usize, at: usize| &sides[side].file.ungrouped[at];
    let name = |side: usize, at| sides[side].spelled(&section(side, at).0);
    let link = |side: usize, at| sides[side].spelled(&section(side, at).1.link);
    let mut pairing = Pairing::new(sides.each_ref().map(|side| side.file.ungrouped.len()));
    let whole = |side, at| {
        let Attributes { kind, flags, align, .. } = section(side, at).1;
        (kind.0, flags.0, align)
    };
    pairing.join_by(|side, at| Some((name(side, at), link(side, at), whole(side, at))));
    pairing.join_by(|side, at| Some((name(side, at), link(side, at))));
    // Of the rest, a section that has lost or gained its link is still the same one. Two that link to
    // different code are not.
    for unlinked in [EXPECTED, ACTUAL] {
        pairing.join_by(|side, at| {
            (link(side, at).is_empty() == (side == unlinked)).then(|| name(side, at))
        });
    }

    let shown = |side: usize, at| Name(&section(side, at).0);
    let place = |side: usize, at| (shown(side, at), linked(&section(side, at).1.link));
    let missing = pairing.unpaired(EXPECTED).iter().map(|&at| place(EXPECTED, at));
    let added = pairing.unpaired(ACTUAL).iter().map(|&at| place(ACTUAL, at));
    let changed = pairing.pairs().flat_map(|(old, new)| {
        let headers = [&section(EXPECTED, old).1, &section(ACTUAL, new).1];
        changes(sides, None, shown(EXPECTED, old), headers)
    });
    missing
        .map(|(section, link)| ChangeKind::SectionMissing { section, link })
        .chain(added.map(|(section, link)| ChangeKind::SectionAdded { section, link }))
        .chain(changed)
        .collect()
}
