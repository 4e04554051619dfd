//! Turns matched files, groups and members into changes.

use super::matching::{self, Side};
use super::pairing::{ACTUAL, EXPECTED, Pairing};
use super::spelling::{Spelling, file_name};
use super::{Change, ChangeKind, Group, Name, Options};
use crate::groups::Dump;

pub(super) fn dumps<'a>(expected: &'a Dump, actual: &'a Dump, options: Options) -> Vec<Change<'a>> {
    let dumps = [expected, actual];
    let name =
        |side: usize, file: usize| Name(file_name(dumps[side].text(dumps[side].files[file].title)));
    let is_one_file = expected.files.len() == 1 && actual.files.len() == 1;
    let mut files = Pairing::new(dumps.map(|dump| dump.files.len()), is_one_file.then_some((0, 0)));
    files.join_by(|side, file| Some(name(side, file)));

    let mut changes = Vec::new();
    for (side, kind) in [(EXPECTED, ChangeKind::FileMissing), (ACTUAL, ChangeKind::FileAdded)] {
        let change = |&file: &usize| Change { file: Some(name(side, file)), kind: kind.clone() };
        changes.extend(files.unpaired(side).iter().map(change));
    }
    let spelling = Spelling::common_to(dumps);
    for (old, new) in files.pairs() {
        let sides = [(expected, old), (actual, new)]
            .map(|(dump, file)| Side::new(dump, &dump.files[file], spelling, options));
        let groups = matching::groups(&sides);
        let members = matching::members(&sides, &groups);
        let file = (!is_one_file).then(|| name(EXPECTED, old));
        let comparison = Comparison { sides, groups, members, options };
        comparison.report(&mut |kind| changes.push(Change { file, kind }));
    }
    changes
}

struct Comparison<'a> {
    sides: [Side<'a>; 2],
    groups: Pairing,
    members: Pairing,
    options: Options,
}

impl<'a> Comparison<'a> {
    fn report(&self, report: &mut impl FnMut(ChangeKind<'a>)) {
        let [expected, actual] = &self.sides;
        let mut order = Order::default();
        for (position, old) in expected.file.groups.iter().enumerate() {
            let group = self.group(EXPECTED, position);
            let partner = self.groups.partner(EXPECTED, position);
            if let Some(partner) = partner {
                let new = &actual.file.groups[partner];
                if old.comdat != new.comdat {
                    report(ChangeKind::ComdatChanged { group, comdat: new.comdat });
                }
                let (from, to) =
                    (Name(expected.dump.text(old.name)), Name(actual.dump.text(new.name)));
                if from != to {
                    report(ChangeKind::GroupSectionRenamed { group, from, to });
                }
                if !self.options.ignore_indices {
                    order.next(group, None, [old.index, new.index], partner).map(&mut *report);
                }
                for member in self.unpaired_members(EXPECTED, position) {
                    report(ChangeKind::MemberMissing { group, member });
                }
                for member in self.unpaired_members(ACTUAL, partner) {
                    report(ChangeKind::MemberAdded { group, member });
                }
            } else {
                let members = self.unpaired_members(EXPECTED, position).collect();
                report(ChangeKind::GroupMissing { group, members });
            }
            self.report_paired_members(position, report);
        }
        for &position in self.groups.unpaired(ACTUAL) {
            let members = self.unpaired_members(ACTUAL, position).collect();
            report(ChangeKind::GroupAdded { group: self.group(ACTUAL, position), members });
        }
    }

    fn report_paired_members(&self, position: usize, report: &mut impl FnMut(ChangeKind<'a>)) {
        let [expected, actual] = &self.sides;
        let group = self.group(EXPECTED, position);
        let mut order = Order::default();
        for old in expected.file.groups[position].members.clone() {
            let Some(new) = self.members.partner(EXPECTED, old) else { continue };
            let member = self.member(EXPECTED, old);
            if self.groups.partner(EXPECTED, position) != Some(actual.homes[new]) {
                let to = self.group(ACTUAL, actual.homes[new]);
                report(ChangeKind::MemberMoved { group, member, to });
                continue;
            }
            if expected.names[old] != actual.names[new] {
                report(ChangeKind::MemberRenamed { group, member, to: self.member(ACTUAL, new) });
            }
            if !self.options.ignore_indices {
                let indices = [expected.file.members[old].index, actual.file.members[new].index];
                order.next(group, Some(member), indices, new).map(&mut *report);
            }
        }
    }

    fn group(&self, side: usize, position: usize) -> Group<'a> {
        let Side { dump, file, .. } = self.sides[side];
        let group = &file.groups[position];
        Group { signature: Name(dump.text(group.signature)), index: group.index }
    }

    fn member(&self, side: usize, position: usize) -> Name<'a> {
        let Side { dump, file, .. } = self.sides[side];
        Name(dump.text(file.members[position].name))
    }

    fn unpaired_members(&self, side: usize, group: usize) -> impl Iterator<Item = Name<'a>> {
        let members = self.sides[side].file.groups[group].members.clone();
        let unpaired = members.filter(move |&member| self.members.partner(side, member).is_none());
        unpaired.map(move |member| self.member(side, member))
    }
}

/// Follows a list in its expected order, to see what has another index or place.
#[derive(Default)]
struct Order {
    /// The actual position of the last item that kept its index.
    previous: usize,
}

impl Order {
    fn next<'a>(
        &mut self,
        group: Group<'a>,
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
