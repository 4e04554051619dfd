//! Lifts probes and descriptors.

use object::elf;

use super::survey::{Role, Survey};
use super::{unless, unrepresentable, utf8};
use crate::format::names;
use crate::format::probe::decode::{self, WireProbe};
use crate::format::probe::encode::ProbeList;
use crate::format::probe::walk::{Anchor, Step, Walker};
use crate::format::probe::{CfgHash, Guid, Inlinee, Probe, ProbeKind};
use crate::read::elf::{Section, Symbol};
use crate::read::{ReadError, ReadErrorKind};
use crate::spec::model::scalars::{Bits, Hash, Number, Signature, Text};
use crate::spec::model::{self, Item, Kind};
use crate::util::escape::Quoted;
use crate::util::hash::{Map, Set};
use crate::util::limits;
use crate::write::sections::derived::DescriptorSuffix;
use crate::write::{DescriptorKey, ProbeNaming};

/// The probes and descriptors of an object, held until the items that they belong to are made.
#[derive(Default)]
pub(super) struct ProbeData<'a> {
    /// The descriptor items, by the index of their section.
    descriptors: Map<u32, Vec<Item<'a>>>,
    /// The probes, by the index of their function symbol.
    probes: Map<u32, ProbeList>,
    /// The name and CFG hash of each function that has a descriptor.
    described: Map<Guid, (&'a str, CfgHash)>,
    /// The versioned symbols whose probes know them by their name alone, with its GUID.
    unversioned: Map<u32, Guid>,
    /// The GUID, section and index of each symbol that probes could count from, sorted.
    symbols: Vec<(Guid, u32, u32)>,
    stacks: StackBudget,
    // These three are options of the whole object. Each is `None` until a section shows its value.
    pub naming: Option<ProbeNaming>,
    pub key: Option<DescriptorKey>,
    pub retained: Option<bool>,
    /// Whether every function in the probes lifted so far has a descriptor.
    pub is_fully_described: bool,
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
        for section in with_role(Role::Descriptors) {
            this.read_descriptors(survey, section)?;
        }
        if with_role(Role::Probes).next().is_some() {
            let in_contents = |symbol: &&Symbol| {
                !symbol.name.is_empty()
                    && symbol
                        .sym
                        .section
                        .is_some_and(|at| survey.roles[at as usize] == Role::Contents)
            };
            let symbols = survey.symbols.iter().filter(in_contents);
            for symbol in symbols {
                let spellings =
                    [symbol.name].into_iter().chain(names::without_version(symbol.name));
                this.symbols.extend(
                    spellings.map(|name| {
                        (Guid::of(name), symbol.sym.section.unwrap_or(0), symbol.index)
                    }),
                );
            }
            this.symbols.sort_unstable();
        }
        for section in with_role(Role::Probes) {
            this.read_probes(survey, section)?;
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
        let mut items = Vec::with_capacity(descriptors.len());
        for descriptor in &descriptors {
            let name = utf8(descriptor.name, section)?;
            let refuse = |what| {
                Err(unrepresentable(section, format_args!("{what}, as {} has", Quoted(name))))
            };
            if descriptor.guid != Guid::of(name) {
                return refuse("a GUID that is not the hash of the name");
            }
            if self.described.insert(descriptor.guid, (name, descriptor.hash)).is_some() {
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
            items.push(Item {
                kind: Kind::Descriptor,
                name: name.into(),
                comdat: group.is_none().then_some(Signature::Own(false)),
                cfg_hash: Some(Hash(Bits(descriptor.hash.0))),
                ..Item::default()
            });
        }
        self.descriptors.insert(section.index, items);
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
        // `stack` is the inline stack of the current node. `sizes` has an entry for each node from
        // the root down to the current one: the memory that a probe's stack takes at that node.
        let (mut stack, mut sizes) = (Vec::new(), Vec::new());
        // The index of the current tree's symbol, once a probe has needed it.
        let mut symbol = None;
        while let Some(step) =
            walker.next().map_err(|error| ReadError::in_probe_data(section, &error))?
        {
            let tree = walker.tree();
            match step {
                Step::Node { function, call_site, depth } => {
                    stack.truncate(depth.saturating_sub(1));
                    stack.extend((depth > 0).then_some(Inlinee { function, call_site }));
                    sizes.truncate(depth);
                    sizes.push(
                        sizes.last().unwrap_or(&0)
                            + StackBudget::cost(&self.name(survey, function)),
                    );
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
                    self.stacks
                        .spend(sizes.last().copied().unwrap_or(0))
                        .map_err(|error| error.at(section))?;
                    let WireProbe { index, kind, reserved, discriminator, .. } = probe;
                    let probe = Probe { index, offset, kind, discriminator, reserved };
                    self.probes.entry(found).or_default().push(probe, Some(tree.root), &stack);
                }
                Step::End(_) => symbol = None,
            }
        }
        Ok(())
    }

    /// The section and index of each symbol with this GUID, starting with those in `section`.
    fn symbols_from(&self, guid: Guid, section: u32) -> impl Iterator<Item = (u32, u32)> + Clone {
        let start = self.symbols.partition_point(|entry| (entry.0, entry.1) < (guid, section));
        let namesakes = self.symbols[start..].iter().take_while(move |entry| entry.0 == guid);
        namesakes.map(|entry| (entry.1, entry.2))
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
        let linked = self.symbols_from(guid, link).take_while(|it| it.0 == link).map(|it| it.1);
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
            let name = survey.symbols[self.symbols_from(guid, 0).next()?.1 as usize].name;
            let plain = names::without_version(name).filter(|&plain| Guid::of(plain) == guid);
            str::from_utf8(plain.unwrap_or(name)).ok()
        };
        name_or_guid(self.described.get(&guid).map(|it| it.0).or_else(of_symbol), guid)
    }

    pub fn has_probes(&self, symbol: &Symbol) -> bool {
        self.probes.contains_key(&symbol.index)
    }

    /// Takes the descriptor items of a section. There are none if it is not a descriptor section.
    pub fn descriptor_items(&mut self, section: u32) -> Vec<Item<'a>> {
        self.descriptors.swap_remove(&section).unwrap_or_default()
    }

    /// Sets the `source` and `probes` of the function item of `symbol`.
    pub fn set_probes(&mut self, survey: &Survey<'a>, symbol: &Symbol, item: &mut Item<'a>) {
        let Some(list) = self.probes.swap_remove(&symbol.index) else { return };
        let own = Guid::of(symbol.name);
        // If all trees have the same root, that is the source function. Otherwise the source is
        // left as the symbol's name, and the probes of other roots name their own.
        let roots: Set<_> = list.with_paths(own).map(|(_, root, _)| root).collect();
        let plain = self.unversioned.get(&symbol.index).copied();
        let source = plain.unwrap_or(if roots.len() == 1 { roots[0] } else { own });
        item.source = unless(own, source).map(|source| self.name(survey, source));

        let mut probes = Vec::new();
        for (probe, root, stack) in list.with_paths(own) {
            let functions = || [root].into_iter().chain(stack.iter().map(|frame| frame.function));
            self.is_fully_described &= functions().all(|guid| self.described.contains_key(&guid));
            probes.push(spelled(probe, root, stack, source, |guid| self.name(survey, guid)));
        }
        item.probes = Some(probes.into());
    }
}

/// A function's name if it is known, or else `#<GUID>`.
pub(super) fn name_or_guid(name: Option<&str>, guid: Guid) -> Text<'_> {
    match name {
        // A name that looks like a GUID would be read as one, and a call site needs a caller.
        Some(name) if !name.is_empty() && Guid::from_literal(name).is_none() => name.into(),
        _ => guid.literal().to_string().into(),
    }
}

/// A probe of the tree of `root`, as a spec gives it in an item whose source function is `source`.
pub(super) fn spelled<'a>(
    probe: &Probe,
    root: Guid,
    stack: &[Inlinee],
    source: Guid,
    name: impl Fn(Guid) -> Text<'a>,
) -> model::Probe<'a> {
    let callers = [root].into_iter().chain(stack.iter().map(|frame| frame.function));
    let frames = callers.zip(stack).map(|(caller, frame)| {
        [&name(caller), ":", itoa::Buffer::new().format(frame.call_site)].concat().into()
    });
    model::Probe {
        index: Number(probe.index),
        offset: Number(probe.offset),
        kind: unless(ProbeKind::Block, probe.kind),
        discriminator: unless(0, probe.discriminator).map(Number),
        reserved: unless(false, probe.reserved),
        symbol: None,
        inlined_at: super::non_empty(frames.collect()),
        function: stack.last().map(|frame| frame.function).or(unless(source, root)).map(name),
    }
}

/// Counts the memory that inline stacks take in a spec. It repeats the whole stack for every probe,
/// so a small file could otherwise lift to a huge spec.
#[derive(Default)]
pub(super) struct StackBudget(u64);

impl StackBudget {
    /// An estimate for one frame.
    pub fn cost(name: &str) -> u64 {
        (name.len() + 2 * size_of::<Text>()) as u64
    }

    pub fn spend(&mut self, bytes: u64) -> Result<(), ReadError> {
        self.0 += bytes;
        let limit = limits::LIFTED_STACKS;
        if self.0 > limit {
            let cause = format_args!("its inline stacks would take more than {limit} bytes in all");
            return Err(ReadError::new(ReadErrorKind::LimitExceeded, cause));
        }
        Ok(())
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
