//! Turns matched files, groups and members into changes.

use twox_hash::XxHash3_64;

use super::matching::{self, Side};
use super::pairing::{ACTUAL, EXPECTED, Pairing};
use super::spelling::Spelling;
use super::{Change, ChangeKind, ChangedGroup, Name, Options, attributes};
use crate::read::groups::Dump;

/// Pairs the files of two dumps. Returns a change for each file that only one side has, and a
/// comparison for each that both have. Two single files are paired whatever their names.
pub(super) fn dumps<'a>(
    expected: &'a Dump,
    actual: &'a Dump,
    options: Options,
) -> (Vec<Change<'a>>, Vec<Comparison<'a>>) {
    let dumps = [expected, actual];
    let name = |side: usize, file: usize| Name(dumps[side].files[file].name());
    let is_one_file = Dump::are_one_file([&expected.files, &actual.files]);
    let spelling = Spelling::common_to(dumps, options);
    let spelled = |side: usize, file: usize| spelling.file(&dumps[side].files[file]);
    let mut files = Pairing::new(dumps.map(|dump| dump.files.len()));
    files.join(is_one_file.then_some((0, 0)));
    // An archive can hold several members of one name, so first pair those whose groups are also
    // the same, then those whose signatures are, and then those whose lowest signature is.
    for with_indices in [true, false] {
        files.join_by(|side, file| {
            let hashes = dumps[side].files[file].groups.iter().map(|group| {
                let seed = if with_indices { group.index.into() } else { 0 };
                XxHash3_64::oneshot_with_seed(seed, &spelling.mask(&group.symbol))
            });
            Some((spelled(side, file), hashes.fold(0, u64::wrapping_add)))
        });
    }
    files.join_by(|side, file| {
        let groups = dumps[side].files[file].groups.iter();
        Some((spelled(side, file), groups.map(|group| spelling.mask(&group.symbol)).min()))
    });
    files.join_by(|side, file| Some(spelled(side, file)));

    let mut changes = Vec::new();
    for (side, kind) in [(EXPECTED, ChangeKind::FileMissing), (ACTUAL, ChangeKind::FileAdded)] {
        let change = |&file: &usize| Change { file: Some(name(side, file)), kind: kind.clone() };
        changes.extend(files.unpaired(side).iter().map(change));
    }
    let compare = |(old, new): (usize, usize)| {
        // What one side does not hold cannot be compared.
        let files = [&expected.files[old], &actual.files[new]];
        let options = options
            .ignore_indices(options.ignore_indices || files.iter().any(|file| file.lacks_indices))
            .attributes(options.attributes && files.iter().all(|file| file.attributes.is_some()));
        let sides = files.map(|file| Side::new(file, spelling, options));
        let groups = matching::groups(&sides);
        let members = matching::members(&sides, &groups);
        let file = (!is_one_file).then(|| name(EXPECTED, old));
        Comparison { file, sides, groups, members, options }
    };
    (changes, files.pairs().map(compare).collect())
}

/// One file as the two sides have it, with its groups and members paired up.
pub(super) struct Comparison<'a> {
    file: Option<Name<'a>>,
    sides: [Side<'a>; 2],
    groups: Pairing,
    members: Pairing,
    options: Options,
}

impl<'a> Comparison<'a> {
    /// The changes in this file. They are produced a group at a time and not stored, since one new
    /// section can change every index.
    pub fn changes(&self) -> impl Iterator<Item = Change<'a>> {
        let mut order = Order::default();
        let of_expected = (0..self.sides[EXPECTED].file.groups.len()).flat_map(move |position| {
            let mut changes = Vec::new();
            self.compare_group(position, &mut order, &mut changes);
            self.compare_paired_members(position, &mut changes);
            changes
        });
        let added = self.groups.unpaired(ACTUAL).iter().map(|&position| {
            let members = self.unpaired_members(ACTUAL, position).collect();
            ChangeKind::GroupAdded { group: self.group(ACTUAL, position), members }
        });
        let ungrouped = self.options.attributes.then(|| attributes::of_ungrouped(&self.sides));
        of_expected
            .chain(added)
            .chain(ungrouped.into_iter().flatten())
            .map(|kind| Change { file: self.file, kind })
    }

    /// Adds the changes to the expected group at `position` itself, and its lost and gained
    /// members.
    fn compare_group(&self, position: usize, order: &mut Order, changes: &mut Vec<ChangeKind<'a>>) {
        let [expected, actual] = &self.sides;
        let (group, missing) =
            (self.group(EXPECTED, position), self.unpaired_members(EXPECTED, position));
        let Some(partner) = self.groups.partner(EXPECTED, position) else {
            return changes.push(ChangeKind::GroupMissing { group, members: missing.collect() });
        };
        let (old, new) = (&expected.file.groups[position], &actual.file.groups[partner]);
        if old.comdat != new.comdat {
            changes.push(ChangeKind::ComdatChanged { group, comdat: new.comdat });
        }
        let (from, to) = (Name(&old.name), Name(&new.name));
        if from != to {
            changes.push(ChangeKind::GroupSectionRenamed { group, from, to });
        }
        if !self.options.ignore_indices {
            changes.extend(order.next(group, None, [old.index, new.index], partner));
        }
        let added = self.unpaired_members(ACTUAL, partner);
        changes.extend(missing.map(|member| ChangeKind::MemberMissing { group, member }));
        changes.extend(added.map(|member| ChangeKind::MemberAdded { group, member }));
    }

    /// Adds the changes to those of the group's members that both sides have.
    fn compare_paired_members(&self, position: usize, changes: &mut Vec<ChangeKind<'a>>) {
        let [expected, actual] = &self.sides;
        let group = self.group(EXPECTED, position);
        let mut order = Order::default();
        for old in expected.file.groups[position].members.clone() {
            let Some(new) = self.members.partner(EXPECTED, old) else { continue };
            let member = self.member(EXPECTED, old);
            if let (Some(before), Some(after)) = (expected.attributes, actual.attributes) {
                let headers = [&before[old], &after[new]];
                changes.extend(attributes::changes(&self.sides, Some(group), member, headers));
            }
            if self.groups.partner(EXPECTED, position) != Some(actual.homes[new]) {
                let to = self.group(ACTUAL, actual.homes[new]);
                changes.push(ChangeKind::MemberMoved { group, member, to });
                continue;
            }
            if expected.names[old] != actual.names[new] {
                changes.push(ChangeKind::MemberRenamed {
                    group,
                    member,
                    to: self.member(ACTUAL, new),
                });
            }
            if !self.options.ignore_indices {
                let indices = [expected.file.members[old].index, actual.file.members[new].index];
                changes.extend(order.next(group, Some(member), indices, new));
            }
        }
    }

    fn group(&self, side: usize, position: usize) -> ChangedGroup<'a> {
        let group = &self.sides[side].file.groups[position];
        ChangedGroup { signature: Name(&group.signature), index: group.index, comdat: group.comdat }
    }

    fn member(&self, side: usize, position: usize) -> Name<'a> {
        Name(&self.sides[side].file.members[position].name)
    }

    fn unpaired_members(&self, side: usize, group: usize) -> impl Iterator<Item = Name<'a>> {
        let members = self.sides[side].file.groups[group].members.clone();
        let unpaired = members.filter(move |&member| self.members.partner(side, member).is_none());
        unpaired.map(move |member| self.member(side, member))
    }
}

/// Detects changes of index and of order in a list of groups or members. It must be shown the items
/// in their expected order.
#[derive(Default)]
struct Order {
    /// The actual position of the last item that kept its index.
    previous: usize,
}

impl Order {
    /// Takes the next item, with its expected and actual section indices and its position in the
    /// actual list, and returns its change if it has one.
    fn next<'a>(
        &mut self,
        group: ChangedGroup<'a>,
        member: Option<Name<'a>>,
        [from, to]: [u32; 2],
        position: usize,
    ) -> Option<ChangeKind<'a>> {
        if from != to {
            return Some(ChangeKind::IndexChanged { group, member, from, to });
        }
        let is_early = position < std::mem::replace(&mut self.previous, position);
        is_early.then_some(ChangeKind::OrderChanged { group, member })
    }
}
