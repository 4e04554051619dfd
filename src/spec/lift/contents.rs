//! Cuts each section of code or data into items.

use std::ops::Range;

use object::elf;

use super::keys::Keys;
use super::probes::ProbeData;
use super::survey::{Role, Survey};
use super::{non_empty, symbols, unless, unrepresentable, utf8};
use crate::format::names;
use crate::format::target::RelocationType;
use crate::read::ReadError;
use crate::read::elf::{Rel, Section, Symbol};
use crate::spec::model::{Item, Kind, Relocation};
use crate::spec::scalars::{Bits, Hex, Number};
use crate::spec::vocabulary;
use crate::util::hash::Map;
use crate::write::defaults;
use crate::write::sections::Header;
use crate::write::sections::name::Prefix;
use crate::write::{SectionFlags, SectionType, SymbolKind};

/// How a section is cut up.
pub(super) struct Plan<'a> {
    name: &'a str,
    /// Whether a section item comes first, with whatever precedes the first owner.
    has_head: bool,
    /// Whether the owners are functions or data.
    kind: Kind,
    /// The symbols that become items, by address.
    owners: Vec<u32>,
}

/// By section index. A section with nothing to say has none.
pub(super) type Plans<'a> = Map<u32, Plan<'a>>;

/// The header as an item would ask for it, before its group is added.
fn header(section: &Section) -> Header {
    let flags = SectionFlags(section.header.sh_flags.0 & !SectionFlags::GROUP.0);
    Header {
        entry_size: section.header.sh_entsize,
        ..Header::new(SectionType(section.header.sh_type.0), flags)
    }
}

fn alignment(section: &Section) -> u64 {
    section.header.sh_addralign.max(1)
}

pub(super) fn plan<'a>(
    survey: &Survey<'a>,
    probe_data: &ProbeData,
    keys: &mut Keys<'a>,
) -> Result<Plans<'a>, ReadError> {
    let contents =
        || survey.sections.iter().filter(|at| survey.roles[at.index as usize] == Role::Contents);
    let identity = |section: &Section<'a>| {
        (section.name, survey.group(section.index).map(|group| group.section))
    };
    let mut namesakes: Map<_, u32> = Map::default();
    contents().for_each(|section| *namesakes.entry(identity(section)).or_default() += 1);
    let linked: crate::util::hash::Set<_> =
        contents().map(|section| section.header.sh_link).collect();

    let mut plans = Plans::default();
    for section in contents() {
        let name = utf8(section.name, section)?;
        let is_text = identity(section) == (names::TEXT.as_bytes(), None);
        let bare = Header {
            flags: SectionFlags(header(section).flags.0 & !SectionFlags::RETAIN.0),
            ..header(section)
        };
        // Whether items could make this very section just by naming it.
        let is_ordinary = namesakes[&identity(section)] == 1
            && !name.is_empty()
            && section.header.sh_link == 0
            && survey.unusual_relocation_format(section.index).is_none()
            && (!is_text || alignment(section) >= defaults::TEXT_ALIGNMENT)
            && survey
                .symbols_in(section.index)
                .all(|symbol| survey.file.address_of(symbol) <= section.header.sh_size);

        let functions = functions(survey, probe_data, section);
        let plan = if let Some(&first) = functions.first() {
            let starts_late = survey.file.address_of(&survey.symbols[first as usize]) > 0;
            let has_head = !is_ordinary
                || starts_late
                || bare != Header::TEXT
                || Header::conventional(name).is_some_and(|usual| usual != bare);
            Plan { name, has_head, kind: Kind::Function, owners: functions }
        } else if let Some(variable) = sole_variable(survey, section)
            && is_ordinary
            && Header::conventional(name) == Some(bare)
            && !bare.flags.contains(SectionFlags::MERGE)
        {
            Plan { name, has_head: false, kind: Kind::Data, owners: vec![variable] }
        } else if is_text
            && is_ordinary
            && (header(section), alignment(section), section.header.sh_size)
                == (Header::TEXT, defaults::TEXT_ALIGNMENT, 0)
            && survey.symbols_in(section.index).next().is_none()
            && survey.relocations(section.index)?.is_empty()
            && !linked.contains(&section.index)
        {
            continue;
        } else {
            Plan { name, has_head: true, kind: Kind::Section, owners: Vec::new() }
        };
        keys.sections[section.index as usize] = Some(match plan.owners.first() {
            Some(&owner) if !plan.has_head => keys.of_symbol(&survey.symbols[owner as usize]),
            _ => keys.section_id(section, name).unwrap_or(name.into()),
        });
        plans.insert(section.index, plan);
    }
    Ok(plans)
}

/// Every symbol with probes, and of the other function symbols those that start new code. The rest
/// are aliases or inner entry points, and become labels.
fn functions(survey: &Survey, probe_data: &ProbeData, section: &Section) -> Vec<u32> {
    let file = &survey.file;
    let is_code = section.has(elf::SHF_EXECINSTR) && section.header.sh_type == elf::SHT_PROGBITS;
    let mut candidates: Vec<_> = survey
        .symbols_in(section.index)
        .filter(|symbol| {
            probe_data.has_probes(symbol)
                || (is_code && symbol.is_function() && !symbol.name.is_empty())
        })
        .filter(|symbol| file.address_of(symbol) <= section.header.sh_size)
        .collect();
    candidates.sort_by_key(|symbol| {
        let (probed, size) = (probe_data.has_probes(symbol), symbol.sym.st_size);
        // Of two probed symbols at one address, the first can only be empty.
        (file.address_of(symbol), !probed, if probed { size } else { !size }, symbol.is_local())
    });
    let mut free_from = 0;
    candidates.retain(|symbol| {
        let keep = probe_data.has_probes(symbol) || file.address_of(symbol) >= free_from;
        if keep {
            free_from = file.address_of(symbol).saturating_add(symbol.sym.st_size.max(1));
        }
        keep
    });
    candidates.iter().map(|symbol| symbol.index).collect()
}

/// The first variable that fills the section.
fn sole_variable(survey: &Survey, section: &Section) -> Option<u32> {
    let fills = |symbol: &&Symbol| {
        matches!(symbol.kind(), elf::STT_OBJECT | elf::STT_TLS)
            && !symbol.name.is_empty()
            && (symbol.sym.st_value, symbol.sym.st_size) == (0, section.header.sh_size)
    };
    survey.symbols_in(section.index).find(fills).map(|symbol| symbol.index)
}

/// Lifts one section.
pub(super) struct Cutter<'a, 'b> {
    pub survey: &'b Survey<'a>,
    pub keys: &'b Keys<'a>,
    pub section: &'b Section<'a>,
    pub plan: &'b Plan<'a>,
}

impl<'a> Cutter<'a, '_> {
    pub fn push_items(
        &self,
        probe_data: &mut ProbeData<'a>,
        items: &mut Vec<Item<'a>>,
    ) -> Result<(), ReadError> {
        let Self { survey, section, plan, .. } = *self;
        let owner = |&index: &u32| &survey.symbols[index as usize];
        let head = plan.has_head.then_some(0);
        let starts: Vec<_> = head
            .into_iter()
            .chain(plan.owners.iter().map(|at| survey.file.address_of(owner(at))))
            .collect();
        let range = |part: usize| {
            starts[part]..starts.get(part + 1).copied().unwrap_or(section.header.sh_size)
        };

        let first = items.len();
        if plan.has_head {
            items.push(self.head(range(0))?);
        }
        for symbol in plan.owners.iter().map(owner) {
            let mut item = self.owner(symbol, range(items.len() - first), items.len() == first)?;
            probe_data.set_probes(survey, symbol, &mut item);
            items.push(item);
        }

        // Each label and relocation goes to the last part that starts at or before it.
        let parts = &mut items[first..];
        let part_at = |offset: u64| match offset > section.header.sh_size {
            true => 0,
            false => starts.partition_point(|&start| start <= offset) - 1,
        };
        let mut owners = plan.owners.clone();
        owners.sort_unstable();
        for symbol in survey
            .symbols_in(section.index)
            .filter(|symbol| owners.binary_search(&symbol.index).is_err())
        {
            if symbol.kind() == elf::STT_SECTION {
                parts[0].section_symbol = unless(false, self.is_unasked_for(symbol));
            } else if probe_data.has_probes(symbol) {
                return Err(unrepresentable(symbol, "probes of a symbol outside its section"));
            } else {
                let part = part_at(symbol.sym.st_value);
                let kind = defaults::label_kind(section.has(elf::SHF_TLS));
                let mut label = symbols::label(symbol, self.keys, defaults::LABEL_BINDING, kind)?;
                label.offset = Some(Number(symbol.sym.st_value - starts[part]));
                parts[part].symbols.get_or_insert_default().push(label);
            }
        }
        for relocation in survey.relocations(section.index)? {
            let part = part_at(relocation.r_offset);
            parts[part]
                .relocations
                .get_or_insert_default()
                .push(self.relocation(&relocation, starts[part])?);
        }
        Ok(())
    }

    /// Whether a section symbol is there although nothing needs it.
    fn is_unasked_for(&self, symbol: &Symbol) -> bool {
        let is_signature = self
            .survey
            .group(self.section.index)
            .is_some_and(|group| group.signature == symbol.index);
        !self.survey.is_referenced[symbol.index as usize] && !is_signature
    }

    fn bytes(&self, range: Range<u64>) -> Result<Option<Hex>, ReadError> {
        let bytes =
            self.survey.file.data(self.section)?.get(range.start as usize..range.end as usize);
        Ok(non_empty(bytes.unwrap_or_default().to_vec()).map(Hex))
    }

    fn is_zero_filled(&self) -> bool {
        self.section.header.sh_type == elf::SHT_NOBITS
    }

    fn head(&self, range: Range<u64>) -> Result<Item<'a>, ReadError> {
        let Self { survey, keys, section, plan } = *self;
        let (found, usual) = (header(section), Header::of_raw(plan.name));
        let mut item = Item {
            kind: Kind::Section,
            name: plan.name.into(),
            id: keys.section_id(section, plan.name),
            elf_type: unless(usual.kind, found.kind)
                .map(|kind| vocabulary::section_type_name(survey.target, kind)),
            flags: (found.flags != usual.flags || found.flags.0 != 0)
                .then(|| vocabulary::flag_letters(found.flags)),
            entry_size: (found.entry_size != usual.entry_size || found.entry_size != 0)
                .then_some(Number(found.entry_size)),
            link: match section.header.sh_link {
                0 => None,
                link if link == survey.file.symtab_index() => Some(".symtab".into()),
                link => Some(keys.of_section(survey, link).map_err(|error| error.at(section))?),
            },
            align: unless(defaults::DATA_ALIGNMENT, alignment(section)).map(Number),
            size: self.is_zero_filled().then_some(Number(range.end)),
            bytes: self.bytes(range)?,
            relocation_format: survey.unusual_relocation_format(section.index),
            ..Item::default()
        };
        keys.set_group(survey, section, None, &mut item)?;
        Ok(item)
    }

    /// The function or data item of `symbol`. The `first` item of a section sets its attributes.
    fn owner(
        &self,
        symbol: &Symbol,
        range: Range<u64>,
        first: bool,
    ) -> Result<Item<'a>, ReadError> {
        let Self { survey, keys, section, plan } = *self;
        let is_comdat = survey.group(section.index).is_some_and(|group| group.comdat);
        let binding = defaults::item_binding(is_comdat);
        let (kind, default_alignment) = match plan.kind {
            Kind::Function => (SymbolKind::Function, survey.target.function_alignment()),
            _ => (defaults::data_kind(section.has(elf::SHF_TLS)), defaults::DATA_ALIGNMENT),
        };
        let mut item = symbols::item(plan.kind, symbols::label(symbol, keys, binding, kind)?);
        keys.set_group(survey, section, Some(symbol), &mut item)?;
        item.section = Some(if plan.has_head {
            keys.of_section(survey, section.index)?
        } else {
            plan.name.into()
        });
        if first {
            item.align = unless(default_alignment, alignment(section)).map(Number);
            item.retain = unless(false, section.has(elf::SHF_GNU_RETAIN));
        } else {
            item.offset = Some(Number(range.start));
        }

        if plan.kind == Kind::Data {
            item.size = self.is_zero_filled().then_some(Number(range.end));
            item.bytes = self.bytes(range)?;
            if item.bytes.is_none() {
                item.size = Some(Number(symbol.sym.st_size));
            }
            return Ok(item);
        }
        if first
            && plan.owners.len() == 1
            && plan.name.strip_prefix(Prefix::Text.text()) == Some(&item.name)
        {
            item.section = None;
        }
        let (size, room) = (symbol.sym.st_size, range.end - range.start);
        let code_end = range.start + if size == 0 { room } else { size.min(room) };
        item.size = unless(code_end - range.start, size).map(Number);
        item.code = Some(self.bytes(range.start..code_end)?.unwrap_or(Hex(Vec::new())));
        item.padding = self.bytes(code_end..range.end)?;
        item.thumb = unless(false, symbol.sym.st_value != range.start);
        Ok(item)
    }

    fn relocation(&self, relocation: &Rel, start: u64) -> Result<Relocation<'a>, ReadError> {
        let outside = || {
            unrepresentable(
                self.section,
                format_args!("a relocation at offset {}", relocation.r_offset),
            )
        };
        let (symbol, section) = self.keys.reference(self.survey, relocation.r_sym)?;
        Ok(Relocation {
            offset: Number(u32::try_from(relocation.r_offset - start).map_err(|_| outside())?),
            kind: vocabulary::relocation_name(
                self.survey.target,
                RelocationType(relocation.r_type.0),
            ),
            symbol,
            section,
            addend: unless(0, relocation.r_addend).map(|addend| Bits(addend as u64)),
        })
    }
}
