//! Finds the symbol that probes count from, given the hash of its name.

use std::cell::OnceCell;
use std::cmp::Reverse;

use object::elf;

use super::subject::Subject;
use crate::format::names;
use crate::format::probe::{Guid, guids};
use crate::read::elf::{Section, Symbol};
use crate::util::hash::Map;

/// How many symbols are copied and hashed at a time. They stay in the cache from one step to the next.
const BATCH: usize = 256;

/// A named symbol of code.
pub(super) struct Function<'s> {
    pub symbol: Symbol<'s>,
    pub section: &'s Section<'s>,
    pub guid: Guid,
    /// The symbol's size or, if it has none, the distance to the end of its section.
    pub size: u64,
}

/// Where to look for a function that is not in the section that its probes link to. Local functions
/// may share a name, so each is indexed under its group (or lack of one) and under the whole file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scope {
    Group(Option<u32>),
    File,
}

/// Where several functions have one name, the largest is found, so that a probe is reported as out
/// of range only if it fits none of them.
pub(super) struct Functions<'s> {
    subject: &'s Subject<'s>,
    /// In the order of their sections.
    pub all: Vec<Function<'s>>,
    /// Each function's section, name and position in `all`, sorted. Probe sections come in the order
    /// of their code, so searching this touches little memory, unlike a hash table.
    by_section: Vec<(u32, Guid, u32)>,
    /// For each section, where it starts in `by_section`.
    starts: Vec<u32>,
    /// Positions in `all`. It is built on first use, which most objects never get to.
    by_name: OnceCell<Map<(Guid, Scope), usize>>,
}

impl<'s> Functions<'s> {
    pub fn of(subject: &'s Subject<'s>) -> Self {
        let function = |symbol: Symbol<'s>| {
            let section = subject.section_of(&symbol)?;
            let is_code = symbol.is_function() || section.has(elf::SHF_EXECINSTR);
            (is_code && !symbol.name.is_empty()).then(|| {
                let end = section.header.sh_addr.saturating_add(section.header.sh_size);
                let size = match symbol.sym.st_size {
                    0 => end.saturating_sub(subject.file.address_of(&symbol)),
                    size => size,
                };
                Function { guid: Guid(0), symbol, section, size }
            })
        };
        // Symbols can be in any order. Copying them into that of their sections lets all that follows
        // go through memory from start to end.
        let places = subject.symbols.iter().filter_map(|it| Some((it.sym.section?, it.index)));
        let mut places: Vec<_> = places.collect();
        places.sort_unstable();
        let mut all = Vec::new();
        for places in places.chunks(BATCH) {
            let symbols: Vec<_> =
                places.iter().map(|place| subject.symbols[place.1 as usize].clone()).collect();
            let first = all.len();
            all.extend(symbols.into_iter().filter_map(function));
            let names: Vec<_> = all[first..].iter().map(|it| it.symbol.name).collect();
            all[first..]
                .iter_mut()
                .zip(guids::of_each(&names))
                .for_each(|(it, guid)| it.guid = guid);
        }
        let mut by_section = Vec::with_capacity(all.len());
        for (position, function) in (0..).zip(&all) {
            let plain = names::without_version(function.symbol.name).map(Guid::of);
            let guids = [function.guid].into_iter().chain(plain);
            by_section.extend(guids.map(|guid| (function.section.index, guid, position)));
        }
        by_section.sort_unstable_by_key(|&(section, guid, at)| {
            (section, guid, Reverse(all[at as usize].size), at)
        });
        let mut starts = Vec::with_capacity(subject.sections.len() + 1);
        for (position, entry) in (0..).zip(&by_section) {
            starts.resize(entry.0 as usize + 1, position);
        }
        starts.push(by_section.len() as u32);
        Self { subject, all, by_section, starts, by_name: OnceCell::new() }
    }

    /// Finds the function that the section `probes` means by `guid`. It looks in the section that
    /// `probes` links to, then in its group, and then in the whole file.
    pub fn find(&self, guid: Guid, probes: &Section) -> Option<&Function<'s>> {
        // In a linked file, the merged probe section links to an arbitrary section of code.
        let link = if self.subject.file.is_relocatable() { probes.header.sh_link } else { 0 };
        let elsewhere = || {
            let by_name = self.by_name.get_or_init(|| self.index_by_name());
            scopes(self.subject, probes).iter().find_map(|&it| by_name.get(&(guid, it)).copied())
        };
        self.find_in(link, guid).or_else(elsewhere).map(|at| &self.all[at])
    }

    fn find_in(&self, section: u32, guid: Guid) -> Option<usize> {
        let &[start, end] = self.starts.get(section as usize..)?.first_chunk()?;
        let entries = &self.by_section[start as usize..end as usize];
        let entry = entries.get(entries.partition_point(|entry| entry.1 < guid))?;
        (entry.1 == guid).then_some(entry.2 as usize)
    }

    fn index_by_name(&self) -> Map<(Guid, Scope), usize> {
        let mut by_name = Map::with_capacity_and_hasher(2 * self.all.len(), Default::default());
        let rank = |position: usize| (self.all[position].size, Reverse(position));
        for &(_, guid, position) in &self.by_section {
            let position = position as usize;
            for scope in scopes(self.subject, self.all[position].section) {
                let kept = by_name.entry((guid, scope)).or_insert(position);
                if rank(*kept) < rank(position) {
                    *kept = position;
                }
            }
        }
        by_name
    }
}

/// The scopes from narrow to wide: the group of `member`, and the file.
fn scopes(subject: &Subject, member: &Section) -> [Scope; 2] {
    [Scope::Group(subject.home(member)), Scope::File]
}
