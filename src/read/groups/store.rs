//! Adds names and groups to a dump, in as little memory as it can. For a large file, getting fresh
//! memory takes longer than reading the groups does.

use super::{Dump, DumpedGroup, FileGroups, Heading, Member};
use crate::util::pages::will_fill;

/// A name in a [`Dump`]'s text: its start in the upper bits, and its length in the lower ones.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span(u64);

impl Span {
    /// That leaves 40 bits for the start, or a terabyte of names.
    const LENGTH_BITS: u32 = 24;

    /// Stands for this length or more. The text then has the real length in front of the name.
    const LONG: usize = (1 << Self::LENGTH_BITS) - 1;

    fn new(start: usize, length: usize) -> Self {
        Self((start as u64) << Self::LENGTH_BITS | length.min(Self::LONG) as u64)
    }
}

impl Dump {
    /// Stores a name, and returns the span with which [`Self::text`] gets it back. A name that is the
    /// end of the one before takes no room.
    #[inline]
    pub(crate) fn name(&mut self, name: &[u8]) -> Span {
        if name.len() >= Span::LONG {
            self.text.extend(name.len().to_ne_bytes().iter().chain(name));
        } else if !self.text.ends_with(name) {
            self.text.extend_from_slice(name);
        }
        Span::new(self.text.len() - name.len(), name.len())
    }

    #[inline]
    pub(crate) fn text(&self, Span(name): Span) -> &[u8] {
        let (before, rest) = self.text.split_at((name >> Span::LENGTH_BITS) as usize);
        match name as usize & Span::LONG {
            Span::LONG => &rest[..before.last_chunk().map_or(0, |it| usize::from_ne_bytes(*it))],
            length => &rest[..length],
        }
    }

    /// Adds a group to `file`, with the index and name of each of its members.
    pub(crate) fn add_group(
        &mut self,
        file: &mut FileGroups,
        heading: &Heading,
        signature: &[u8],
        members: &[(u32, &[u8])],
    ) {
        // Going backwards, `.rela.text.foo` is stored first, and then serves as `.text.foo` and `foo`.
        let first = file.members.len();
        let stored = |&(index, name): &(u32, &[u8])| Member { index, name: self.name(name) };
        file.members.extend(members.iter().rev().map(stored));
        file.members[first..].reverse();
        let symbol = self.name(heading.symbol);
        let is_symbol = std::ptr::eq(signature, heading.symbol);
        let signature = if is_symbol { symbol } else { self.name(signature) };
        let usual =
            file.groups.last().map(|it| it.name).filter(|&it| self.text(it) == heading.name);
        file.groups.push(DumpedGroup {
            index: heading.index,
            name: usual.unwrap_or_else(|| self.name(heading.name)),
            symbol,
            signature,
            comdat: heading.comdat,
            members: first..file.members.len(),
        });
    }

    /// To be called after each group is added to `file`, when `done` of `total` units of the input are
    /// read. Once there are enough groups to judge by, this makes room for the rest in huge pages.
    #[inline]
    pub(crate) fn plan_ahead(&mut self, file: &mut FileGroups, done: usize, total: usize) {
        const SAMPLE: usize = 4096;
        // With several files, what there is so far says little about the rest.
        if file.groups.len() == SAMPLE && self.files.is_empty() {
            let factor = total / done.max(1);
            make_room(&mut self.text, factor);
            make_room(&mut file.groups, factor);
            make_room(&mut file.members, factor);
            file.attributes.iter_mut().for_each(|all| make_room(all, factor));
        }
    }
}

/// Prepares for `vector` to become about `factor` times as long.
#[cold]
fn make_room<T>(vector: &mut Vec<T>, factor: usize) {
    /// Below this, too large a share would be wasted in the last huge page.
    const LARGE: usize = 4 << 20;
    // Room that is never used costs nothing, whereas too little would cost a copy.
    let generous = vector.len().saturating_mul(factor).saturating_mul(2);
    if size_of_val(&vector[..]).saturating_mul(factor) >= LARGE
        && vector.try_reserve_exact(generous).is_ok()
    {
        will_fill(vector);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_ends_the_one_before_takes_no_room() {
        let (mut dump, names) = (Dump::default(), [".rela.text.foo", ".text.foo", "", "foo"]);
        let spans = names.map(|name| dump.name(name.as_bytes()));
        assert_eq!(spans.map(|span| dump.text(span)), names.map(str::as_bytes));
        assert_eq!(dump.text, b".rela.text.foo");
    }

    #[test]
    fn names_too_long_for_a_span_come_back_whole() {
        let (mut dump, text) = (Dump::default(), vec![b'a'; Span::LONG + 1]);
        let names = [Span::LONG + 1, Span::LONG, Span::LONG - 1, 1].map(|length| &text[..length]);
        let spans = names.map(|name| dump.name(name));
        assert!(spans.map(|span| dump.text(span)) == names);
    }
}
