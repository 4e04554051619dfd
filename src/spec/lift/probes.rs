//! Decodes probe and descriptor sections into the `probes` of functions, and descriptor items.
//!
//! A tree of probes does not point to its function. It has the GUID of a symbol's name, and its
//! section links to the code that has the symbol. The tree for `api` may also belong to `api@@V1`,
//! whose item then gets `source = "api"`.

use object::elf;

use super::survey::{Role, Survey};
use super::trees::{FunctionNames, StackBudget, Tree};
use super::{unless, unrepresentable, utf8};
use crate::format::names;
use crate::format::probe::{CfgHash, Guid, decode};
use crate::read::ReadError;
use crate::read::elf::{Section, Symbol};
use crate::spec::model::scalars::{Bits, Hash, Signature};
use crate::spec::model::{Item, Kind};
use crate::util::escape::Quoted;
use crate::util::hash::Map;
use crate::write::sections::derived::DescriptorSuffix;
use crate::write::{DescriptorKey, ProbeNaming};

/// The probes and descriptors of an object, in a compact form that items are made from.
#[derive(Default)]
pub(super) struct ProbeData<'a> {
    /// Each function that has a descriptor, in the order of the sections.
    described: Map<Guid, Described<'a>>,
    /// The trees of each symbol that has probes, by its index.
    trees: Map<u32, Vec<Tree>>,
    /// They are sorted.
    candidates: Vec<Candidate>,
    names: FunctionNames<'a>,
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

/// A symbol that probes could count from.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    /// The index of its section, and a GUID by which a tree may know it.
    known_as: (u32, Guid),
    fit: Fit,
    symbol: u32,
}

/// How a symbol's name fits the GUID of `api`. The best comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// `api`
    Exact,
    /// `api@@V1`, which beside `api` is an alias or another function.
    DefaultVersion,
    /// `api@V0`
    OtherVersion,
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

impl<'a> ProbeData<'a> {
    pub fn read(survey: &Survey<'a>) -> Result<Self, ReadError> {
        let mut this = Self { is_fully_described: true, ..Self::default() };
        for section in survey.with_role(Role::Descriptors) {
            this.read_descriptors(survey, section)?;
        }
        if survey.with_role(Role::Probes).next().is_some() {
            this.list_candidates(survey);
        }
        for section in survey.with_role(Role::Probes) {
            this.check_header(survey, section)?;
            this.read_trees(survey, section)?;
        }
        Ok(this)
    }

    fn list_candidates(&mut self, survey: &Survey<'a>) {
        for symbol in survey.symbols.iter().filter(|symbol| !symbol.name.is_empty()) {
            let in_contents = |&at: &u32| survey.roles[at as usize] == Role::Contents;
            let Some(section) = symbol.sym.section.filter(in_contents) else { continue };
            let mut add = |name, fit| {
                let known_as = (section, self.names.add(name));
                self.candidates.push(Candidate { known_as, fit, symbol: symbol.index });
            };
            add(symbol.name, Fit::Exact);
            if let Some(plain) = names::without_version(symbol.name) {
                let is_default = symbol.name.windows(2).any(|pair| pair == b"@@");
                add(plain, if is_default { Fit::DefaultVersion } else { Fit::OtherVersion });
            }
        }
        self.candidates.sort_unstable();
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
            if descriptor.guid != self.names.add(descriptor.name) {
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

    /// Checks a probe section's flags and link, and notes which naming it uses.
    fn check_header(&mut self, survey: &Survey<'a>, section: &Section) -> Result<(), ReadError> {
        check_flags(section, elf::SHF_LINK_ORDER)?;
        if section.header.sh_link == 0 {
            return Err(unrepresentable(section, "probes with no link to their code"));
        }
        let naming = match (survey.group(section.index), &section.name[names::PROBES.len()..]) {
            (None, []) => return Ok(()),
            (Some(_), []) => ProbeNaming::Unique,
            (Some(group), [b'.', suffix @ ..]) if suffix == survey.signature(group) => {
                ProbeNaming::Suffixed
            }
            _ => {
                return Err(unrepresentable(section, "a suffix that is not the group's signature"));
            }
        };
        agree(&mut self.naming, naming, section, "probe namings")
    }

    fn read_trees(&mut self, survey: &Survey<'a>, section: &Section) -> Result<(), ReadError> {
        let data = (survey.distances)
            .resolve(&survey.file, section.index, survey.file.data(section)?.into())
            .map_err(|error| ReadError::in_probe_data(section, &error))?;
        for tree in Tree::all(section, &data, survey.file.probe_encoding())? {
            let symbol = self.find_symbol(survey, section, tree.symbol)?;
            if let Some(offset) = tree.stray_offset {
                let function = &survey.symbols[symbol as usize];
                let what = format_args!("a probe at offset {offset} of {function}");
                return Err(unrepresentable(section, what));
            }
            for function in tree.frames() {
                self.stacks.spend(&self.names.get(function)).map_err(|error| error.at(section))?;
                self.is_fully_described &= self.described.contains_key(&function);
            }
            // Nearly every symbol has just one.
            self.trees.entry(symbol).or_insert_with(|| Vec::with_capacity(1)).push(tree);
        }
        Ok(())
    }

    /// Finds the symbol with this GUID that a tree in `section` counts from. One in the linked
    /// section must fit best, and that section must be in the same group.
    fn find_symbol(
        &self,
        survey: &Survey,
        section: &Section,
        guid: Guid,
    ) -> Result<u32, ReadError> {
        let link = section.header.sh_link;
        let first = self.candidates.partition_point(|it| it.known_as < (link, guid));
        let mut found =
            self.candidates[first..].iter().take_while(|it| it.known_as == (link, guid));
        let what = match (found.next(), found.next()) {
            (None, _) => "whose function symbol is not in their code's section",
            _ if !survey.same_group(link, section.index) => "outside the group of their code",
            (Some(best), Some(next)) if best.fit == next.fit => {
                "that could belong to several symbols"
            }
            (Some(best), _) => return Ok(best.symbol),
        };
        let name = self.names.get(guid);
        Err(unrepresentable(section, format_args!("probes of {} {what}", Quoted(&*name))))
    }

    pub fn has_probes(&self, symbol: &Symbol) -> bool {
        self.trees.contains_key(&symbol.index)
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

    /// Sets the `source` and `probes` of the function item of `symbol`.
    pub fn set_probes(&self, symbol: &Symbol, item: &mut Item<'a>) {
        let Some(trees) = self.trees.get(&symbol.index) else { return };
        let own = Guid::of(symbol.name);
        let unversioned = trees.iter().map(|tree| tree.symbol).find(|&guid| guid != own);
        // If all trees have the same root, that is the source function. Otherwise the source is
        // left as the symbol's name, and the probes of other roots name their own.
        let only_root = Some(trees[0].root).filter(|&root| trees.iter().all(|it| it.root == root));
        let source = unversioned.or(only_root).unwrap_or(own);
        item.source = unless(own, source).map(|source| self.names.get(source));
        let mut probes = Vec::new();
        trees.iter().for_each(|tree| probes.extend(tree.spell(source, &self.names)));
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
