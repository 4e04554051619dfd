//! Decides which groups and members of two files are the same ones.

use std::borrow::Cow;

use twox_hash::XxHash3_64;

use super::Options;
use super::pairing::{ACTUAL, EXPECTED, Pairing};
use super::spelling::Spelling;
use crate::format::names::PROBES;
use crate::read::groups::{Dump, FileGroups};
use crate::util::hash::Map;

/// One file, with the keys that it is compared by.
pub(super) struct Side<'a> {
    pub dump: &'a Dump,
    pub file: &'a FileGroups,
    /// By group.
    signatures: Vec<&'a [u8]>,
    /// By member.
    pub names: Vec<Cow<'a, [u8]>>,
    /// By member: the position of its group.
    pub homes: Vec<usize>,
}

impl<'a> Side<'a> {
    pub fn new(dump: &'a Dump, file: &'a FileGroups, spelling: Spelling, options: Options) -> Self {
        let signatures =
            file.groups.iter().map(|group| spelling.signature(dump, file, group)).collect();
        let mut names: Vec<_> =
            file.members.iter().map(|member| spelling.section(dump.text(member.name))).collect();
        let mut homes = Vec::with_capacity(names.len());
        for (position, group) in file.groups.iter().enumerate() {
            homes.resize(group.members.end, position);
            if options.ignore_naming {
                let suffixed = spelling.suffixed_probes(dump.text(group.signature));
                let names = names[group.members.clone()].iter_mut();
                names
                    .filter(|name| ***name == *suffixed)
                    .for_each(|name| *name = PROBES.as_bytes().into());
            }
        }
        Self { dump, file, signatures, names, homes }
    }

    fn names_in(&self, group: usize) -> &[Cow<'a, [u8]>] {
        &self.names[self.file.groups[group].members.clone()]
    }

    /// A hash of a group's members' names, whatever their order.
    fn contents(&self, group: usize) -> u64 {
        self.names_in(group).iter().map(|name| XxHash3_64::oneshot(name)).fold(0, u64::wrapping_add)
    }
}

/// Among groups of one signature, those most alike go together.
pub(super) fn groups(sides: &[Side; 2]) -> Pairing {
    let signature = |side: usize, group: usize| sides[side].signatures[group];
    let comdat = |side: usize, group: usize| sides[side].file.groups[group].comdat;

    // Most comparisons find nothing, and need no hashing.
    let whole =
        |side, group| (signature(side, group), comdat(side, group), sides[side].names_in(group));
    let counts = sides.each_ref().map(|side| side.signatures.len());
    let abreast = (0..counts[EXPECTED]).zip(0..counts[ACTUAL]);
    let obvious = abreast.take_while(|&(old, new)| whole(EXPECTED, old) == whole(ACTUAL, new));
    let mut groups = Pairing::new(counts, obvious);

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
    // A group that both sides have, by its expected position.
    let home = |side: usize, member: usize| {
        let group = sides[side].homes[member];
        groups.partner(side, group).map(|partner| if side == EXPECTED { group } else { partner })
    };

    let list = |side: usize, group: usize| sides[side].file.groups[group].members.clone();
    let abreast = groups.pairs().flat_map(|(old, new)| list(EXPECTED, old).zip(list(ACTUAL, new)));
    let obvious = abreast.filter(|&(old, new)| name(EXPECTED, old) == name(ACTUAL, new));
    let mut members = Pairing::new(sides.each_ref().map(|side| side.names.len()), obvious);
    members.join_by(|side, at| Some((home(side, at)?, name(side, at))));

    let is_probes = |side, at| crate::format::names::is_probe_section(name(side, at));
    members.join_by(|side, at| home(side, at).filter(|_| is_probes(side, at)));
    members.join_by(|side, at| home(side, at).map(|_| name(side, at)));
    join_moves_of_whole_groups(sides, groups, &mut members);

    members.join_by(|side, at| Some((home(side, at)?, family(name(side, at)))));
    members.join_by(|side, at| Some((home(side, at)?, index(side, at))));
    members
}

/// Finds the members that moved into a new group or out of a missing one, as when a group is split
/// or two are merged. Every group has a `.pseudo_probe`, so only a name that a file has once shows
/// such a move. The others follow it.
fn join_moves_of_whole_groups(sides: &[Side; 2], groups: &Pairing, members: &mut Pairing) {
    if members.unpaired(EXPECTED).is_empty() || members.unpaired(ACTUAL).is_empty() {
        return;
    }
    let name = |side: usize, member: usize| &*sides[side].names[member];
    let home = |side: usize, member: usize| sides[side].homes[member];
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

/// `.text` for `.text.hot.foo`.
fn family(name: &[u8]) -> &[u8] {
    let dot = name.iter().skip(1).position(|&byte| byte == b'.');
    dot.map_or(name, |dot| &name[..=dot])
}
