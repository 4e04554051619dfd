//! Decides which groups and members of two files are the same ones.
//!
//! Section indices are no guide, because one new section shifts all that follow. Names are not
//! unique either: groups can share a signature, and most groups have a `.pseudo_probe`. So we pair
//! in rounds, from the strictest key to the loosest, and each round sees only what is still
//! unpaired. What is left at the end is reported as missing or added.
//!
//! Groups are paired first, and only ever with a group of the same signature. Members follow:
//!
//! ```text
//! expected                  actual
//! foo: .text.foo            foo: .text.hot.foo     renamed: same group, and both are `.text`
//!      .pseudo_probe             .pseudo_probe     unchanged: same group and name
//!      .data.foo            bar: .data.foo         moved: same name in another group
//! ```
//!
//! Groups and members are given by their positions in the lists of their [`FileGroups`].

use std::borrow::Cow;

use twox_hash::XxHash3_64;

use super::Options;
use super::pairing::{ACTUAL, EXPECTED, Pairing};
use super::spelling::Spelling;
use crate::format::names::PROBES;
use crate::read::groups::{Attributes, FileGroups};
use crate::util::hash::Map;

/// The expected or the actual file, with its names in the spelling in which they are compared.
pub(super) struct Side<'a> {
    pub file: &'a FileGroups,
    /// The signature of each group.
    signatures: Vec<Cow<'a, [u8]>>,
    /// The name of each member. With `ignore_naming`, a probe section's suffix is removed.
    pub names: Vec<Cow<'a, [u8]>>,
    /// The position of each member's group.
    pub homes: Vec<usize>,
    /// The attributes of each member, if they are compared.
    pub attributes: Option<&'a [Attributes]>,
    spelling: Spelling,
}

impl<'a> Side<'a> {
    pub fn new(file: &'a FileGroups, spelling: Spelling, options: Options) -> Self {
        let signatures = file.groups.iter().map(|group| spelling.signature(file, group)).collect();
        let mut names = Vec::from_iter(file.members.iter().map(|it| spelling.section(&it.name)));
        let mut homes = Vec::new();
        for (position, group) in file.groups.iter().enumerate() {
            homes.resize(group.members.end, position);
            if options.ignore_naming {
                let suffixed = spelling.suffixed_probes(&group.signature);
                let names = names[group.members.clone()].iter_mut();
                names
                    .filter(|name| ***name == *suffixed)
                    .for_each(|name| *name = PROBES.as_bytes().into());
            }
        }
        let attributes = file.attributes.as_deref().filter(|_| options.attributes);
        Self { file, signatures, names, homes, attributes, spelling }
    }

    /// A section's name in the spelling in which it is compared.
    pub fn spelled(&self, name: &'a [u8]) -> Cow<'a, [u8]> {
        self.spelling.section(name)
    }

    fn names_in(&self, group: usize) -> &[Cow<'a, [u8]>] {
        &self.names[self.file.groups[group].members.clone()]
    }

    /// A hash of a member's attributes, if they are compared.
    fn header(&self, member: usize) -> Option<u64> {
        let Attributes { kind, flags, align, link } = &self.attributes?[member];
        let fields = [kind.0.into(), flags.0, *align, XxHash3_64::oneshot(&self.spelled(link))];
        Some(XxHash3_64::oneshot(fields.map(u64::to_le_bytes).as_flattened()))
    }

    /// The same for all of a group's members, whatever their order.
    fn headers(&self, group: usize) -> Option<u64> {
        let mut members = self.file.groups[group].members.clone();
        members.try_fold(0_u64, |sum, member| Some(sum.wrapping_add(self.header(member)?)))
    }

    /// A hash of a group's members' names, whatever their order.
    fn contents(&self, group: usize) -> u64 {
        self.names_in(group).iter().map(|name| XxHash3_64::oneshot(name)).fold(0, u64::wrapping_add)
    }
}

/// Pairs groups by signature. If several share one, those that are most alike are paired first.
pub(super) fn groups(sides: &[Side; 2]) -> Pairing {
    let signature = |side: usize, group: usize| &*sides[side].signatures[group];
    let comdat = |side: usize, group: usize| sides[side].file.groups[group].comdat;
    let mut groups = Pairing::new(sides.each_ref().map(|side| side.signatures.len()));

    // A sorted golden lists groups in another order than their file does, so twins that differ only
    // in their headers must find each other by those.
    groups.join_by(|side, at| {
        Some((
            signature(side, at),
            sides[side].contents(at),
            comdat(side, at),
            sides[side].headers(at)?,
        ))
    });
    groups.join_by(|side, at| {
        Some((signature(side, at), sides[side].contents(at), comdat(side, at)))
    });
    groups.join_by(|side, at| Some((signature(side, at), sides[side].contents(at))));
    groups.join_by(|side, at| Some((signature(side, at), sides[side].names_in(at).first())));
    groups.join_by(|side, at| Some(signature(side, at)));
    groups
}

/// Pairs the members that stayed, then those that moved, then those that were renamed.
pub(super) fn members(sides: &[Side; 2], groups: &Pairing) -> Pairing {
    let name = |side: usize, member: usize| &*sides[side].names[member];
    let index = |side: usize, member: usize| sides[side].file.members[member].index;
    // Identifies a member's group on either side by its position on the expected side. `None` if
    // only one side has the group.
    let home = |side: usize, member: usize| {
        let group = sides[side].homes[member];
        groups.partner(side, group).map(|partner| if side == EXPECTED { group } else { partner })
    };

    // Members that stayed: the same name in the same group, and usually at the same position.
    let list = |side: usize, group: usize| sides[side].file.groups[group].members.clone();
    let abreast = groups.pairs().flat_map(|(old, new)| list(EXPECTED, old).zip(list(ACTUAL, new)));
    let whole = |side: usize, member| (name(side, member), sides[side].header(member));
    let mut members = Pairing::new(sides.each_ref().map(|side| side.names.len()));
    members.join(abreast.filter(|&(old, new)| whole(EXPECTED, old) == whole(ACTUAL, new)));
    members.join_by(|side, at| Some((home(side, at)?, name(side, at), sides[side].header(at)?)));
    members.join_by(|side, at| Some((home(side, at)?, name(side, at))));

    // Two probe sections in the same group are a renaming. This must come before the search for
    // moves, which would pair a `.pseudo_probe` with that of some other group.
    let is_probes = |side, at| crate::format::names::is_probe_section(name(side, at));
    members.join_by(|side, at| home(side, at).filter(|_| is_probes(side, at)));
    // Members that moved: first between groups that both sides have, and then the rest.
    members.join_by(|side, at| home(side, at).map(|_| name(side, at)));
    join_moves_of_whole_groups(sides, groups, &mut members);

    // Members that were renamed within a group: the name starts alike, or the index is the same.
    members.join_by(|side, at| Some((home(side, at)?, family(name(side, at)))));
    if !sides.iter().any(|side| side.file.lacks_indices) {
        members.join_by(|side, at| Some((home(side, at)?, index(side, at))));
    }
    members
}

/// Pairs the members that moved into a new group or out of a missing one, as when a group is split
/// or two are merged.
///
/// A common name such as `.pseudo_probe` is no evidence of a move, so we start from names that
/// occur exactly once on each side. If `.text.foo` went from group A to group B, then A's other
/// unpaired members are looked for in B too.
fn join_moves_of_whole_groups(sides: &[Side; 2], groups: &Pairing, members: &mut Pairing) {
    let name = |side: usize, member: usize| &*sides[side].names[member];
    let home = |side: usize, member: usize| sides[side].homes[member];
    // For each unpaired name and each side: how many members have the name, and the last of them.
    let mut bearers: Map<&[u8], [(usize, usize); 2]> = members
        .unpaired(EXPECTED)
        .iter()
        .map(|&at| (name(EXPECTED, at), Default::default()))
        .collect();
    for side in [EXPECTED, ACTUAL] {
        for member in 0..sides[side].names.len() {
            if let Some(found) = bearers.get_mut(name(side, member)) {
                found[side] = (found[side].0 + 1, member);
            }
        }
    }
    // One of the two groups must be on both sides. Otherwise this is reported as a missing group
    // and an added one.
    let stays = |side, member| groups.partner(side, home(side, member)).is_some();
    let is_free = |member| members.partner(ACTUAL, member).is_none();
    let moves = bearers.values().filter_map(|found| match *found {
        [(1, old), (1, new)] if is_free(new) && (stays(EXPECTED, old) || stays(ACTUAL, new)) => {
            Some((old, new))
        }
        _ => None,
    });
    let moves: Vec<_> = moves.collect();
    let routes: Map<_, _> =
        moves.iter().map(|&(old, new)| (home(EXPECTED, old), home(ACTUAL, new))).collect();
    members.join(moves);
    members.join_by(|side, at| {
        let destination =
            if side == EXPECTED { *routes.get(&home(side, at))? } else { home(side, at) };
        Some((destination, name(side, at)))
    });
}

/// The first component of a section's name: `.text` for `.text.hot.foo`.
fn family(name: &[u8]) -> &[u8] {
    let dot = name.iter().skip(1).position(|&byte| byte == b'.');
    dot.map_or(name, |dot| &name[..=dot])
}
