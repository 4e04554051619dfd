//! Recognises two files whose groups are the same to the letter.
//!
//! That is the usual outcome of a comparison, and seeing it takes no memory. Only other files need
//! their names respelled and paired.

use std::iter::zip;

use super::Options;
use crate::read::groups::{Attributes, Dump, DumpedGroup, FileGroups, Member, Span};

/// If this holds, a full comparison would find no change.
pub(super) fn are_identical(dumps: [&Dump; 2], files: [&FileGroups; 2], options: Options) -> bool {
    let [old, new] = files;
    let same_name = |old: Span, new: Span| dumps[0].text(old) == dumps[1].text(new);
    let same_index = |old: u32, new: u32| old == new || options.ignore_indices;
    let same_group = |old: &DumpedGroup, new: &DumpedGroup| {
        (old.comdat, &old.members) == (new.comdat, &new.members)
            && same_index(old.index, new.index)
            && same_name(old.name, new.name)
            && same_name(old.symbol, new.symbol)
            && same_name(old.signature, new.signature)
    };
    let same_member = |old: &Member, new: &Member| {
        same_index(old.index, new.index) && same_name(old.name, new.name)
    };
    let same_header = |old: &Attributes, new: &Attributes| {
        (old.kind, old.flags, old.align) == (new.kind, new.flags, new.align)
            && same_name(old.link, new.link)
    };
    let same_attributes = || {
        let [before, after] = files.map(|file| file.attributes.as_deref().unwrap_or_default());
        all_alike(before, after, same_header)
            && all_alike(&old.ungrouped, &new.ungrouped, |old, new| {
                same_name(old.0, new.0) && same_header(&old.1, &new.1)
            })
    };
    all_alike(&old.groups, &new.groups, same_group)
        && all_alike(&old.members, &new.members, same_member)
        && (!options.attributes || same_attributes())
}

fn all_alike<T>(old: &[T], new: &[T], is_alike: impl Fn(&T, &T) -> bool) -> bool {
    old.len() == new.len() && zip(old, new).all(|(old, new)| is_alike(old, new))
}
