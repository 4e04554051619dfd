//! Cuts each section of code or data into spec items.
//!
//! An object file has only sections and symbols, while a spec has functions and data items. We
//! recover those from the symbols. A symbol that becomes a function or data item is called an
//! *owner*, and its item covers the bytes from its address to the next owner or the end of the
//! section. The section's other symbols become labels of the item that they fall in.
//!
//! Function and data items cannot express everything about a section, such as unusual flags, a
//! link, or bytes before the first function. Such a section starts with a *head*: a `section` item
//! that gives the exact header and any leading bytes, and that the owners are then appended to. A
//! section with no owners is just a head.
//!
//! Take a `.text` of 32 bytes, with the functions `f` at 4 and `g` at 16, each 8 bytes long, and the
//! symbol `loop` at 18. Its head has bytes 0 to 4. `f` has 4 to 12 as its `code` and 12 to 16 as its
//! `padding`. `g` has the rest, and the label `loop` at its offset 2.
//!
//! The work takes two passes, because an item can refer to a later section, and the name for that
//! reference depends on how the section is cut. [`plan`] decides the cuts of all sections, and then
//! a [`Cutter`] makes the items of each.

use std::ops::Range;

use object::elf;

use super::bytes::ByteSpeller;
use super::keys::Keys;
use super::probes::ProbeData;
use super::raw_probes::RawProbeSpeller;
use super::survey::{Role, Survey};
use super::{symbols, unless, unrepresentable, utf8};
use crate::format::names;
use crate::read::ReadError;
use crate::read::elf::{Rel, Section, Symbol};
use crate::spec::model::scalars::{Bits, Number};
use crate::spec::model::{Item, Kind, Pieces, Relocation};
use crate::spec::vocabulary;
use crate::util::hash::Map;
use crate::write::defaults;
use crate::write::sections::Header;
use crate::write::sections::name::Prefix;
use crate::write::{SectionFlags, SectionType, SymbolKind};

/// How a section is cut up.
pub(super) struct Plan<'a> {
    name: &'a str,
    /// Whether the section starts with a `section` item, which holds any bytes before the first
    /// owner.
    has_head: bool,
    /// The kind of item that the owners become, or `Kind::Section` if there are none.
    kind: Kind,
    /// The indices of the symbols that become items, sorted by address.
    owners: Box<[u32]>,
}

/// The plan of each section of contents, by its index. An empty `.text` that the writer would add
/// anyway has none.
pub(super) type Plans<'a> = Vec<Option<Plan<'a>>>;

/// The section's header without `SHF_GROUP`, which the writer adds by itself.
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

/// Decides how to cut up every section of contents, and records in `keys` the name by which items
/// can refer to each.
pub(super) fn plan<'a>(
    survey: &Survey<'a>,
    probe_data: &ProbeData,
    keys: &mut Keys<'a>,
) -> Result<Plans<'a>, ReadError> {
    let contents = || survey.with_role(Role::Contents);
    let identity = |section: &Section<'a>| {
        (section.name, survey.group(section.index).map(|group| group.section))
    };
    let mut namesakes: Map<_, u32> = Map::default();
    for section in contents() {
        *namesakes.entry(identity(section)).or_default() += 1;
    }
    let is_linked_to = |index| contents().any(|section| section.header.sh_link == index);

    let mut plans = Plans::new();
    plans.resize_with(survey.sections.len(), || None);
    for section in contents() {
        let name = utf8(section.name, section)?;
        let is_text = identity(section) == (names::TEXT.as_bytes(), None);
        // An item can ask for `SHF_GNU_RETAIN` with its `retain` key, so that flag needs no head.
        let bare = Header {
            flags: SectionFlags(header(section).flags.0 & !SectionFlags::RETAIN.0),
            ..header(section)
        };
        // Whether function or data items could recreate this section just by giving its name,
        // provided that its type and flags are the usual ones.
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
            Plan { name, has_head, kind: Kind::Function, owners: functions.into() }
        } else if let Some(variable) = sole_variable(survey, section)
            && is_ordinary
            && Header::conventional(name) == Some(bare)
            && !bare.flags.contains(SectionFlags::MERGE)
        {
            Plan { name, has_head: false, kind: Kind::Data, owners: Box::new([variable]) }
        } else if is_text
            && is_ordinary
            && (header(section), alignment(section), section.header.sh_size)
                == (Header::TEXT, defaults::TEXT_ALIGNMENT, 0)
            && survey.symbols_in(section.index).next().is_none()
            && survey.relocations(section.index)?.is_empty()
            && !is_linked_to(section.index)
        {
            // This is the empty `.text` that every object gets, so the spec need not mention it.
            continue;
        } else {
            Plan { name, has_head: true, kind: Kind::Section, owners: Box::default() }
        };
        keys.sections[section.index as usize] = Some(match plan.owners.first() {
            Some(&owner) if !plan.has_head => keys.of_symbol(&survey.symbols[owner as usize]),
            _ => keys.section_id(section, name).unwrap_or(name.into()),
        });
        plans[section.index as usize] = Some(plan);
    }
    Ok(plans)
}

/// Chooses the symbols of `section` that become function items, sorted by address.
///
/// Every symbol with probes is chosen. Any other function symbol is chosen only if it does not
/// start inside the previous function. The rest are aliases or inner entry points, and become
/// labels.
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
        // At one address, symbols with probes come first, the smaller before the larger, because
        // all but the last of them get no bytes. Among the others we prefer the largest, and then
        // one that is not local.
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

/// The first variable whose symbol covers the whole section, if there is one.
fn sole_variable(survey: &Survey, section: &Section) -> Option<u32> {
    let fills = |symbol: &&Symbol| {
        matches!(symbol.kind(), elf::STT_OBJECT | elf::STT_TLS)
            && !symbol.name.is_empty()
            && (symbol.sym.st_value, symbol.sym.st_size) == (0, section.header.sh_size)
    };
    survey.symbols_in(section.index).find(fills).map(|symbol| symbol.index)
}

/// Makes the items of one section, following its [`Plan`].
pub(super) struct Cutter<'a, 'b> {
    pub survey: &'b Survey<'a>,
    pub keys: &'b Keys<'a>,
    pub bytes: &'b ByteSpeller,
    pub section: &'b Section<'a>,
    pub plan: &'b Plan<'a>,
}

impl<'a> Cutter<'a, '_> {
    pub fn push_items(
        &self,
        probe_data: &ProbeData<'a>,
        raw_probes: Option<&mut RawProbeSpeller<'a>>,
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
            let mut head = self.head(range(0))?;
            if let Some(speller) =
                raw_probes.filter(|_| section.holds_probes() && starts.len() == 1)
            {
                head.probes = speller.spell(survey.file.data(section)?);
                head.bytes = head.bytes.filter(|_| head.probes.is_none());
            }
            items.push(head);
        }
        for symbol in plan.owners.iter().map(owner) {
            let mut item = self.owner(symbol, range(items.len() - first), items.len() == first)?;
            probe_data.set_probes(symbol, &mut item);
            items.push(item);
        }

        // Each label and relocation goes to the last item that starts at or before it. One that
        // lies past the end of the section goes to the first item.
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
                let sym = &symbol.sym;
                if !symbol.is_local() || (sym.st_value, sym.st_size, sym.st_other.0) != (0, 0, 0) {
                    return Err(unrepresentable(symbol, "a section symbol with attributes"));
                }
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

    /// Whether nothing uses this section symbol. The writer would then leave it out, unless the
    /// spec sets `section-symbol`.
    fn is_unasked_for(&self, symbol: &Symbol) -> bool {
        let is_signature = self
            .survey
            .group(self.section.index)
            .is_some_and(|group| group.signature == symbol.index);
        !self.survey.is_referenced[symbol.index as usize] && !is_signature
    }

    fn bytes(&self, range: Range<u64>) -> Result<Option<Pieces<'a>>, ReadError> {
        let bytes =
            self.survey.file.data(self.section)?.get(range.start as usize..range.end as usize);
        let bytes = bytes.filter(|bytes| !bytes.is_empty());
        Ok(bytes.map(|bytes| self.bytes.spell(bytes, self.section.header.sh_flags.0)))
    }

    fn is_zero_filled(&self) -> bool {
        self.section.header.sh_type == elf::SHT_NOBITS
    }

    /// Makes the `section` item that gives the section's header and holds the bytes in `range`.
    fn head(&self, range: Range<u64>) -> Result<Item<'a>, ReadError> {
        let Self { survey, keys, section, plan, .. } = *self;
        let (found, usual) = (header(section), Header::of_raw(plan.name));
        let mut item = Item {
            kind: Kind::Section,
            name: plan.name.into(),
            id: keys.section_id(section, plan.name),
            elf_type: unless(usual.kind, found.kind)
                .map(|kind| vocabulary::section_type_name(survey.target.machine(), kind)),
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

    /// Makes the function or data item of `symbol`, which covers `range` of the section.
    ///
    /// `first` means that no other item precedes it in the section. It then carries the section's
    /// alignment and `retain` flag. A later item gives its exact offset instead.
    fn owner(
        &self,
        symbol: &Symbol,
        range: Range<u64>,
        first: bool,
    ) -> Result<Item<'a>, ReadError> {
        let Self { survey, keys, section, plan, .. } = *self;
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
        // `.text.<name>` is a function's default section, so the key can be left out.
        if first
            && plan.owners.len() == 1
            && plan.name.strip_prefix(Prefix::Text.text()) == Some(&item.name)
        {
            item.section = None;
        }
        // The bytes that the symbol covers are `code`, and the rest of the range is `padding`. A
        // symbol of size 0 gets the whole range as code.
        let (size, room) = (symbol.sym.st_size, range.end - range.start);
        let code_end = range.start + if size == 0 { room } else { size.min(room) };
        item.size = unless(code_end - range.start, size).map(Number);
        item.code =
            Some(self.bytes(range.start..code_end)?.unwrap_or_else(|| self.bytes.spell(&[], 0)));
        item.padding = self.bytes(code_end..range.end)?;
        item.thumb = unless(survey.target.is_thumb, symbol.sym.st_value != range.start);
        Ok(item)
    }

    /// Lifts a relocation of the item that begins at offset `start` in the section.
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
            kind: self.survey.relocation_names.spell(relocation.r_type.0),
            symbol,
            section,
            addend: unless(0, relocation.r_addend).map(|addend| Bits(addend as u64)),
            ..Relocation::default()
        })
    }
}
