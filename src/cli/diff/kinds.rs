//! Sorts changes into kinds, for the short form of a report.
//!
//! Two changes are alike if they read the same once each group's own name is left out: in the group
//! `foo`, the loss of `.text.foo` counts as that of `.text.*`.

use std::cmp::Reverse;

use anstyle::Style;
use bstr::ByteSlice;
use indexmap::IndexMap;
use probelf::diff::{Change, ChangeKind, ChangedGroup, Diff, Name};

use super::filter::DESCRIPTOR_PREFIX;
use crate::cli::escape::Quoted;
use crate::cli::summary::{EXAMPLES, KINDS, Kind};

/// What happened, and to what.
type Title = (&'static str, String);

const INDEX: &str = "index changed";

/// The most common come first. Changes of index, which other changes bring about, come last and have
/// no examples.
pub fn of(diff: &Diff, line: impl Fn(&Change) -> String) -> Vec<Kind> {
    let mut counts = IndexMap::<Title, usize>::new();
    diff.changes().for_each(|change| *counts.entry(title(&change.kind)).or_default() += 1);
    // If there are too many, the rarer ones are counted only by what happened.
    if counts.len() > KINDS {
        counts.sort_by_key(|_, &count| Reverse(count));
        counts.truncate(KINDS / 2);
        counts.retain(|_, count| *count > EXAMPLES);
    }
    let mut kinds = IndexMap::<Title, Kind>::new();
    for change in diff.changes() {
        let (what, mut detail) = title(&change.kind);
        if !counts.contains_key(&(what, detail.clone())) {
            detail.clear();
        }
        let kind = kinds.entry((what, detail)).or_insert_with_key(|(what, detail)| Kind {
            title: if detail.is_empty() { (*what).to_owned() } else { format!("{what}: {detail}") },
            style: Style::new(),
            count: 0,
            examples: Vec::new(),
            advice: None,
        });
        kind.count += 1;
        kind.examples.extend((kind.count <= EXAMPLES && what != INDEX).then(|| line(&change)));
    }
    kinds.sort_by_key(|title, kind| (title.0 == INDEX, Reverse(kind.count)));
    kinds.into_values().collect()
}

fn title(change: &ChangeKind) -> Title {
    use ChangeKind::*;
    let bare = |what| (what, String::new());
    match change {
        FileMissing => bare("file missing"),
        FileAdded => bare("file added"),
        GroupMissing { group, .. } if group.comdat => ("group missing", sort_of(group)),
        GroupMissing { .. } => bare("plain group missing"),
        GroupAdded { group, .. } if group.comdat => ("group added", sort_of(group)),
        GroupAdded { .. } => bare("plain group added"),
        ComdatChanged { comdat: true, .. } => bare("group is now COMDAT"),
        ComdatChanged { comdat: false, .. } => bare("group is no longer COMDAT"),
        GroupSectionRenamed { .. } => bare("group section renamed"),
        MemberMissing { group, member } => ("member missing", general(Some(group), member)),
        MemberAdded { group, member } => ("member added", general(Some(group), member)),
        MemberMoved { group, member, .. } => ("member moved", general(Some(group), member)),
        MemberRenamed { group, member, to } => {
            let [from, to] = [member, to].map(|name| general(Some(group), name));
            ("member renamed", format!("{from} to {to}"))
        }
        IndexChanged { .. } => bare(INDEX),
        OrderChanged { .. } => bare("order changed"),
        AttributeChanged { group, member, from, to } => {
            use probelf::diff::Attribute::*;
            let member = general(group.as_ref(), member);
            let values = format!("{member} from {from} to {to}");
            match from {
                Type(_) => ("type changed", values),
                Flags(_) => ("flags changed", values),
                Align(_) => ("align changed", values),
                _ => ("link changed", member),
            }
        }
        SectionMissing { section, .. } => ("section missing", general(None, section)),
        SectionAdded { section, .. } => ("section added", general(None, section)),
        _ => bare("other change"),
    }
}

/// Sets the groups of descriptors apart from the others.
fn sort_of(group: &ChangedGroup) -> String {
    let is_descriptor = group.signature.0.starts_with_str(DESCRIPTOR_PREFIX);
    if is_descriptor { format!("`{DESCRIPTOR_PREFIX}*`") } else { String::new() }
}

/// A section's name with `*` for the signature in it, or else for a mangled name.
fn general(group: Option<&ChangedGroup>, Name(name): &Name) -> String {
    let signature = group.map_or(&[][..], |group| group.signature.0);
    let prefix = name.strip_suffix(signature).filter(|it| it.ends_with(b"."));
    let mangled = ["._Z", "._R"].iter().find_map(|start| Some(&name[..=name.find(start)?]));
    Quoted(prefix.or(mangled).map_or(name.to_vec(), |prefix| [prefix, b"*"].concat())).to_string()
}
