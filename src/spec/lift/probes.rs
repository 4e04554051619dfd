//! Lifts probes and descriptors.

use std::hash::BuildHasherDefault;
use std::ops::Range;
use std::sync::OnceLock;

use indexmap::IndexMap;
use object::elf;

use super::probe_spelling::{StackBudget, name_or_guid, spelled};
use super::survey::{Role, Survey};
use super::{unless, unrepresentable, utf8};
use crate::format::names;
use crate::format::probe::decode::{self, WireProbe};
use crate::format::probe::walk::{Anchor, Step, Walker};
use crate::format::probe::{CfgHash, Guid, Inlinee, Probe};
use crate::read::ReadError;
use crate::read::elf::{Section, Symbol};
use crate::spec::model::scalars::{Bits, Hash, Signature, Text};
use crate::spec::model::{Item, Kind};
use crate::util::escape::Quoted;
use crate::util::hash::{GuidHasher, Map};
use crate::write::sections::derived::DescriptorSuffix;
use crate::write::{DescriptorKey, ProbeNaming};

/// The probes and descriptors of an object, in a compact form that items are made from.
#[derive(Default)]
pub(super) struct ProbeData<'a> {
    /// Each function that has a descriptor, in the order of the sections.
    described: IndexMap<Guid, Described<'a>, BuildHasherDefault<GuidHasher>>,
    /// The nodes of all trees, and their probes, each with the index of its node.
    nodes: Vec<Node>,
    probes: Vec<(Probe, u32)>,
    /// Each tree that has probes: the index of its symbol, and its part of `probes`. They are
    /// sorted by symbol.
    trees: Vec<(u32, Range<usize>)>,
    /// For each symbol, the position of its first tree plus one, or 0.
    first_trees: Vec<u32>,
    /// The versioned symbols whose probes know them by their name alone, with its GUID.
    unversioned: Map<u32, Guid>,
    /// The section, GUID and index of each symbol that probes could count from, sorted.
    symbols: Vec<(u32, Guid, u32)>,
    /// The same symbols by GUID. It is made only if some function has no descriptor.
    symbols_by_guid: OnceLock<Map<Guid, u32>>,
    /// For each of those symbols, the GUID of its whole name.
    guids: Vec<Guid>,
    stacks: StackBudget,
    // These three are options of the whole object. Each is `None` until a section shows its value.
    pub naming: Option<ProbeNaming>,
    pub key: Option<DescriptorKey>,
    pub retained: Option<bool>,
    /// Whether every function in the probes has a descriptor.
    pub is_fully_described: bool,
}

struct Described<'a> {
    name: &'a str,
    hash: CfgHash,
    section: u32,
}

#[derive(Clone, Copy)]
struct Node {
    function: Guid,
    call_site: u32,
    /// The index of its parent. A root has its own.
    parent: u32,
}

/// Records the value that `section` has for an option of the whole object. It is an error if an
/// earlier section had another value, since a spec can state only one.
fn agree<T: PartialEq + Copy>(
    choice: &mut Option<T>,
    found: T,
    section: &Section,
    what: &str,
) -> Result<(), ReadError> {
    if *choice.get_or_insert(found) == found {
        return Ok(());
    }
    Err(unrepresentable(section, format_args!("an object that mixes {what}")))
}

/// Whether `symbol` is a version of the function whose name hashes to `guid`.
fn is_versioned_form(symbol: &[u8], guid: Guid) -> bool {
    names::without_version(symbol).is_some_and(|plain| Guid::of(plain) == guid)
}

impl<'a> ProbeData<'a> {
    pub fn read(survey: &Survey<'a>) -> Result<Self, ReadError> {
        let mut this = Self { is_fully_described: true, ..Self::default() };
        let with_role =
            |role| survey.sections.iter().filter(move |at| survey.roles[at.index as usize] == role);
        this.described.reserve(with_role(Role::Descriptors).count());
        for section in with_role(Role::Descriptors) {
            this.read_descriptors(survey, section)?;
        }
        if with_role(Role::Probes).next().is_none() {
            return Ok(this);
        }
        this.guids = vec![Guid(0); survey.symbols.len()];
        for symbol in survey.symbols.iter().filter(|symbol| !symbol.name.is_empty()) {
            let in_contents = |&at: &u32| survey.roles[at as usize] == Role::Contents;
            let Some(section) = symbol.sym.section.filter(in_contents) else { continue };
            this.guids[symbol.index as usize] = Guid::of(symbol.name);
            let plain = names::without_version(symbol.name).map(Guid::of);
            let spellings = [this.guids[symbol.index as usize]].into_iter().chain(plain);
            this.symbols.extend(spellings.map(|guid| (section, guid, symbol.index)));
        }
        this.symbols.sort_unstable();
        for section in with_role(Role::Probes) {
            this.read_probes(survey, section)?;
        }
        this.trees.sort_by_key(|tree| tree.0);
        this.first_trees = vec![0; survey.symbols.len()];
        for (position, tree) in this.trees.iter().enumerate().rev() {
            this.first_trees[tree.0 as usize] = position as u32 + 1;
        }
        Ok(this)
    }

    fn read_descriptors(
        &mut self,
        survey: &Survey<'a>,
        section: &Section,
    ) -> Result<(), ReadError> {
        let descriptors = decode::descriptors(survey.file.data(section)?, survey.file.byte_order())
            .map_err(|error| ReadError::in_probe_data(section, &error))?;
        check_flags(section, elf::SHF_GNU_RETAIN)?;
        agree(
            &mut self.retained,
            section.has(elf::SHF_GNU_RETAIN),
            section,
            "retained and unretained descriptors",
        )?;

        let group = survey.group(section.index);
        for descriptor in &descriptors {
            let name = utf8(descriptor.name, section)?;
            let refuse = |what| {
                Err(unrepresentable(section, format_args!("{what}, as {} has", Quoted(name))))
            };
            if descriptor.guid != Guid::of(name) {
                return refuse("a GUID that is not the hash of the name");
            }
            let described = Described { name, hash: descriptor.hash, section: section.index };
            if self.described.insert(descriptor.guid, described).is_some() {
                return refuse("two descriptors of one function");
            }
            if let Some(group) = group {
                let signature = survey
                    .signature(group)
                    .strip_prefix(names::DESCRIPTOR_SIGNATURE_PREFIX.as_bytes());
                if !group.comdat || group.size > 1 || descriptors.len() > 1 {
                    return refuse("a descriptor that is not alone in a COMDAT group");
                }
                let suffix = signature.and_then(|rest| rest.strip_prefix(descriptor.name));
                let fits = |&key: &_| {
                    suffix == Some(DescriptorSuffix::new(key, descriptor.hash).as_bytes())
                };
                let Some(key) =
                    [DescriptorKey::Name, DescriptorKey::NameAndHash].into_iter().find(fits)
                else {
                    return refuse("a descriptor whose group is not named after it");
                };
                agree(&mut self.key, key, section, "the two keys of descriptor groups")?;
            }
        }
        Ok(())
    }

    /// Checks a probe section's flags, notes which naming it uses, and reads its trees.
    fn read_probes(&mut self, survey: &Survey<'a>, section: &Section) -> Result<(), ReadError> {
        check_flags(section, elf::SHF_LINK_ORDER)?;
        if section.header.sh_link == 0 {
            return Err(unrepresentable(section, "probes with no link to their code"));
        }
        match (survey.group(section.index), &section.name[names::PROBES.len()..]) {
            (None, []) => {}
            (Some(_), []) => {
                agree(&mut self.naming, ProbeNaming::Unique, section, "probe namings")?
            }
            (Some(group), [b'.', suffix @ ..]) if suffix == survey.signature(group) => {
                agree(&mut self.naming, ProbeNaming::Suffixed, section, "probe namings")?;
            }
            _ => {
                return Err(unrepresentable(section, "a suffix that is not the group's signature"));
            }
        }
        self.read_trees(survey, section)
    }

    fn read_trees(&mut self, survey: &Survey<'a>, section: &Section) -> Result<(), ReadError> {
        let data = (survey.distances)
            .resolve(&survey.file, section.index, survey.file.data(section)?.into())
            .map_err(|error| ReadError::in_probe_data(section, &error))?;
        let mut walker = Walker::new(&data, survey.file.probe_encoding());
        // `open` has an entry for each node from the root down to the current one: its index, the
        // memory that a probe's stack takes there, and whether all functions so far are described.
        let mut open: Vec<(u32, u64, bool)> = Vec::new();
        // The index of the current tree's symbol, once a probe has needed it.
        let (mut symbol, mut first_probe) = (None, self.probes.len());
        while let Some(step) =
            walker.next().map_err(|error| ReadError::in_probe_data(section, &error))?
        {
            let tree = walker.tree();
            match step {
                Step::Node { function, call_site, depth } => {
                    open.truncate(depth);
                    let index = self.nodes.len() as u32;
                    let (parent, size, is_described) =
                        open.last().copied().unwrap_or((index, 0, true));
                    self.nodes.push(Node { function, call_site, parent });
                    let size = size + StackBudget::cost(&self.name(survey, function));
                    open.push((
                        index,
                        size,
                        is_described && self.described.contains_key(&function),
                    ));
                }
                Step::Probe { .. } if tree.anchor != Anchor::Symbol => {
                    return Err(unrepresentable(section, "probes with absolute addresses"));
                }
                Step::Probe { probe, .. } if probe.is_marked_sentinel => {
                    return Err(unrepresentable(section, "a sentinel with an address"));
                }
                Step::Probe { probe, offset, .. } => {
                    let found = symbol
                        .map_or_else(|| self.find_symbol(survey, section, tree.symbol), Ok)?;
                    let name = survey.symbols[found as usize].name;
                    if symbol.is_none() && is_versioned_form(name, tree.symbol) {
                        self.unversioned.insert(found, tree.symbol);
                    }
                    symbol = Some(found);
                    let offset = u32::try_from(offset).map_err(|_| {
                        let function = &survey.symbols[found as usize];
                        unrepresentable(
                            section,
                            format_args!("a probe at offset {offset} of {function}"),
                        )
                    })?;
                    let (node, size, is_described) = open.last().copied().unwrap_or_default();
                    self.stacks.spend(size).map_err(|error| error.at(section))?;
                    self.is_fully_described &= is_described;
                    let WireProbe { index, kind, reserved, discriminator, .. } = probe;
                    let probe = Probe { index, offset, kind, discriminator, reserved };
                    self.probes.push((probe, node));
                }
                Step::End(_) => {
                    let probes =
                        std::mem::replace(&mut first_probe, self.probes.len())..first_probe;
                    self.trees.extend(symbol.take().map(|symbol| (symbol, probes)));
                }
            }
        }
        Ok(())
    }

    /// Finds the symbol with this GUID that a tree in `section` counts from. There must be exactly
    /// one in the linked section, and that must be in the same group.
    fn find_symbol(
        &self,
        survey: &Survey,
        section: &Section,
        guid: Guid,
    ) -> Result<u32, ReadError> {
        let link = section.header.sh_link;
        let rest = &self.symbols[self.symbols.partition_point(|it| (it.0, it.1) < (link, guid))..];
        let linked = rest.iter().take_while(|it| (it.0, it.1) == (link, guid)).map(|it| it.2);
        let in_group = linked.clone().filter(|_| survey.same_group(link, section.index));
        // `api` is preferred to `api@@V1`, which is then an alias or another function, and that to
        // `api@V0`, which is not the default version.
        let rank = |index: u32| match survey.symbols[index as usize].name {
            name if !is_versioned_form(name, guid) => 0,
            name if name.windows(2).any(|pair| pair == b"@@") => 1,
            _ => 2,
        };
        let best = in_group.clone().map(rank).min();
        let mut in_group = in_group.filter(|&index| Some(rank(index)) == best);
        let what = match (in_group.next(), in_group.next()) {
            (Some(only), None) => return Ok(only),
            (Some(_), Some(_)) => "that could belong to several symbols",
            (None, _) if linked.count() > 0 => "outside the group of their code",
            (None, _) => "whose function symbol is not in their code's section",
        };
        Err(unrepresentable(
            section,
            format_args!("probes of {} {what}", Quoted(&*self.name(survey, guid))),
        ))
    }

    /// The name of a source function, from its descriptor or from a symbol, or else `#<GUID>`.
    fn name(&self, survey: &Survey<'a>, guid: Guid) -> Text<'a> {
        let of_symbol = || {
            let by_guid = || self.symbols.iter().rev().map(|it| (it.1, it.2)).collect();
            let name = survey.symbols
                [*self.symbols_by_guid.get_or_init(by_guid).get(&guid)? as usize]
                .name;
            let plain = names::without_version(name).filter(|&plain| Guid::of(plain) == guid);
            str::from_utf8(plain.unwrap_or(name)).ok()
        };
        name_or_guid(self.described.get(&guid).map(|it| it.name).or_else(of_symbol), guid)
    }

    pub fn has_probes(&self, symbol: &Symbol) -> bool {
        self.first_trees.get(symbol.index as usize).is_some_and(|&first| first > 0)
    }

    /// The items of a descriptor section.
    pub fn descriptor_items(
        &self,
        survey: &Survey,
        section: u32,
    ) -> impl Iterator<Item = Item<'a>> {
        let start = self.described.partition_point(|_, described| described.section < section);
        let comdat = survey.group(section).is_none().then_some(Signature::Own(false));
        self.described[start..].values().take_while(move |it| it.section == section).map(
            move |it| Item {
                kind: Kind::Descriptor,
                name: it.name.into(),
                comdat: comdat.clone(),
                cfg_hash: Some(Hash(Bits(it.hash.0))),
                ..Item::default()
            },
        )
    }

    /// Sets `stack` to the inline stack of a node, and returns the function at its root.
    fn path(&self, mut index: u32, stack: &mut Vec<Inlinee>) -> Guid {
        stack.clear();
        loop {
            let Node { function, call_site, parent } = self.nodes[index as usize];
            if std::mem::replace(&mut index, parent) == parent {
                stack.reverse();
                return function;
            }
            stack.push(Inlinee { function, call_site });
        }
    }

    /// Sets the `source` and `probes` of the function item of `symbol`.
    pub fn set_probes(&self, survey: &Survey<'a>, symbol: &Symbol, item: &mut Item<'a>) {
        if !self.has_probes(symbol) {
            return;
        }
        let (index, mut stack) = (symbol.index as usize, Vec::new());
        let trees = self.trees[self.first_trees[index] as usize - 1..].iter();
        let trees =
            trees.take_while(|tree| tree.0 == symbol.index).map(|it| &self.probes[it.1.clone()]);
        // If all trees have the same root, that is the source function. Otherwise the source is
        // left as the symbol's name, and the probes of other roots name their own.
        let own = self.guids[index];
        let mut roots = trees.clone().map(|probes| self.path(probes[0].1, &mut stack));
        let only_root = roots.next().filter(|&first| roots.all(|root| root == first));
        let source = self.unversioned.get(&symbol.index).copied().or(only_root).unwrap_or(own);
        item.source = unless(own, source).map(|source| self.name(survey, source));

        // Most frames start at the symbol's own function, whose name needs no search.
        let own_name = str::from_utf8(survey.symbols[index].name).ok();
        let name =
            |guid| if guid == own { name_or_guid(own_name, own) } else { self.name(survey, guid) };
        let mut probes = Vec::with_capacity(trees.clone().map(<[_]>::len).sum());
        for (probe, node) in trees.flatten() {
            let root = self.path(*node, &mut stack);
            probes.push(spelled(probe, root, &stack, source, name));
        }
        item.probes = Some(probes.into());
    }
}

/// Refuses a probe or descriptor section with an unusual type or flags. A spec cannot set those,
/// because the section manager chooses them. Only `SHF_GROUP` and `optional` may be set.
fn check_flags(section: &Section, optional: elf::SectionFlags) -> Result<(), ReadError> {
    let header = &section.header;
    let other_flags = header.sh_flags.0 & !(optional.0 | elf::SHF_GROUP.0);
    if header.sh_type != elf::SHT_PROGBITS || other_flags != 0 {
        return Err(unrepresentable(section, "profile data with this section type or these flags"));
    } else if header.sh_addralign > 1 || header.sh_entsize != 0 {
        return Err(unrepresentable(section, "profile data with an alignment or an entry size"));
    } else if header.sh_link != 0 && !section.has(elf::SHF_LINK_ORDER) {
        return Err(unrepresentable(section, "`sh_link` without `SHF_LINK_ORDER`"));
    } else if header.sh_size == 0 {
        return Err(unrepresentable(section, "profile data that is empty"));
    }
    Ok(())
}
