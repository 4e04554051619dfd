//! Makes the items of a section of code or data, as its [`Plan`] cuts it.

use std::ops::Range;

use object::elf;

use super::bytes::ByteSpeller;
use super::implied::Unwound;
use super::in_place::{self, Forms, Speller};
use super::keys::Keys;
use super::plan::{Plan, alignment, header};
use super::probes::ProbeData;
use super::raw_probes::RawProbeSpeller;
use super::survey::Survey;
use super::{non_empty, symbols, unless, unrepresentable};
use crate::read::ReadError;
use crate::read::elf::{Rel, Section, Symbol};
use crate::spec::model::scalars::Number;
use crate::spec::model::{Item, Kind, Pieces, Relocation};
use crate::spec::vocabulary;
use crate::util::hash::Set;
use crate::write::SymbolKind;
use crate::write::defaults;
use crate::write::sections::Header;
use crate::write::sections::name::Prefix;

/// Makes the items of one section, following its [`Plan`].
pub(super) struct Cutter<'a, 'b> {
    pub survey: &'b Survey<'a>,
    pub keys: &'b Keys<'a>,
    pub bytes: &'b ByteSpeller,
    pub forms: &'b Forms,
    pub unwound: &'b Unwound<'a>,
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

        // Each label and relocation goes to the last item that starts at or before it. One that
        // lies past the end of the section goes to the first item.
        let part_at = |offset: u64| match offset > section.header.sh_size {
            true => 0,
            false => starts.partition_point(|&start| start <= offset) - 1,
        };
        let mut relocations = vec![Vec::new(); starts.len()];
        for relocation in survey.relocations(section.index)? {
            relocations[part_at(relocation.r_offset)].push(relocation);
        }
        let is_in_place = |part: usize| {
            !section.holds_probes() && in_place::fits(section, &relocations[part], range(part).end)
        };
        let Self { keys, forms, bytes, .. } = *self;
        let (is_one_item, implied_labels) = (starts.len() == 1, Set::default());
        let mut speller =
            Speller { survey, keys, forms, bytes, section, is_one_item, implied_labels };
        let mut spell = |part: usize, range| {
            speller.spell(range, if is_in_place(part) { &relocations[part] } else { &[] })
        };

        let first = items.len();
        if plan.has_head {
            let mut head = Item { bytes: spell(0, range(0))?, ..self.head(range(0))? };
            if let Some(speller) = raw_probes.filter(|_| section.holds_probes() && is_one_item) {
                head.probes = speller.spell(survey.file.data(section)?);
                head.bytes = head.bytes.filter(|_| head.probes.is_none());
            }
            items.push(head);
        }
        for symbol in plan.owners.iter().map(owner) {
            let part = items.len() - first;
            let mut item = self.owner(symbol, range(part), part == 0, &mut |it| spell(part, it))?;
            self.unwound.set_keys(symbol, &mut item);
            probe_data.set_probes(symbol, &mut item);
            items.push(item);
        }

        let parts = &mut items[first..];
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
            } else if !speller.implied_labels.contains(&symbol.index) {
                let part = part_at(symbol.sym.st_value);
                let kind = defaults::label_kind(section.has(elf::SHF_TLS));
                let mut label = symbols::label(symbol, self.keys, defaults::LABEL_BINDING, kind)?;
                label.offset = Some(Number(symbol.sym.st_value - starts[part]));
                parts[part].symbols.get_or_insert_default().push(label);
            }
        }
        for part in (0..parts.len()).filter(|&part| !is_in_place(part)) {
            let listed = relocations[part].iter().map(|it| self.relocation(it, starts[part]));
            parts[part].relocations = non_empty(listed.collect::<Result<_, _>>()?);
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
        !self.survey.is_referenced(symbol) && !is_signature
    }

    fn is_zero_filled(&self) -> bool {
        self.section.header.sh_type == elf::SHT_NOBITS
    }

    /// Makes the `section` item that gives the section's header and covers `range`, without its bytes.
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
        spell: &mut dyn FnMut(Range<u64>) -> Result<Option<Pieces<'a>>, ReadError>,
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
            item.bytes = spell(range)?;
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
        item.code = Some(spell(range.start..code_end)?.unwrap_or_else(|| self.bytes.spell(&[], 0)));
        item.padding = spell(code_end..range.end)?;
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
            addend: in_place::addend(relocation.r_addend),
            ..Relocation::default()
        })
    }
}
