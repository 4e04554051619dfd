//! Finds the symbol that probes count from, given the hash of its name.

use object::elf;

use super::subject::Subject;
use crate::format::names;
use crate::format::probe::Guid;
use crate::read::elf::{Section, Symbol};
use crate::util::hash::Map;

/// A named symbol of code.
pub(super) struct Function<'s> {
    pub symbol: &'s Symbol<'s>,
    pub section: &'s Section<'s>,
    pub guid: Guid,
    /// The symbol's size or, if it has none, the distance to the end of its section.
    pub size: u64,
}

/// Where to look for a function. Local functions may share a name, so each is indexed under its
/// section, under its group (or lack of one), and under the whole file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scope {
    Section(u32),
    Group(Option<u32>),
    File,
}

/// Where several functions have one name, the largest is found, so that a probe is reported as out
/// of range only if it fits none of them.
pub(super) struct Functions<'s> {
    subject: &'s Subject<'s>,
    /// In the order of their sections.
    pub all: Vec<Function<'s>>,
    /// Positions in `all`.
    by_name: Map<(Guid, Scope), usize>,
}

impl<'s> Functions<'s> {
    pub fn of(subject: &'s Subject<'s>) -> Self {
        let function = |symbol: &'s Symbol<'s>| {
            let section = subject.section_of(symbol)?;
            let is_code = symbol.is_function() || section.has(elf::SHF_EXECINSTR);
            (is_code && !symbol.name.is_empty()).then(|| {
                let end = section.header.sh_addr.saturating_add(section.header.sh_size);
                let size = match symbol.sym.st_size {
                    0 => end.saturating_sub(subject.file.address_of(symbol)),
                    size => size,
                };
                Function { guid: Guid::of(symbol.name), symbol, section, size }
            })
        };
        let mut all = Vec::from_iter(subject.symbols.iter().filter_map(function));
        all.sort_by_key(|function| function.section.index);

        let mut by_name = Map::<_, usize>::default();
        for (position, function) in all.iter().enumerate() {
            let plain = names::without_version(function.symbol.name).map(Guid::of);
            for guid in [function.guid].into_iter().chain(plain) {
                for scope in scopes(subject, function.section.index, function.section) {
                    let kept = by_name.entry((guid, scope)).or_insert(position);
                    if all[*kept].size < function.size {
                        *kept = position;
                    }
                }
            }
        }
        Self { subject, all, by_name }
    }

    /// Finds the function that the section `probes` means by `guid`. It looks in the section that
    /// `probes` links to, then in its group, and then in the whole file.
    pub fn find(&self, guid: Guid, probes: &Section) -> Option<&Function<'s>> {
        // In a linked file, the merged probe section links to an arbitrary section of code.
        let link = if self.subject.file.is_relocatable() { probes.header.sh_link } else { 0 };
        let scopes = scopes(self.subject, link, probes);
        scopes.iter().find_map(|&scope| self.by_name.get(&(guid, scope))).map(|&at| &self.all[at])
    }
}

/// The scopes from narrow to wide: the section at index `code`, the group of `member`, and the file.
fn scopes(subject: &Subject, code: u32, member: &Section) -> [Scope; 3] {
    [Scope::Section(code), Scope::Group(subject.home(member)), Scope::File]
}
