//! Finds the sections that the keys `properties` and `unwind` would make.
//!
//! A key takes the place of a section only if it gives the same bytes, at the same index. Anything
//! else stays a raw section.

use object::elf;

use super::in_place::{Forms, kind_of};
use super::keys::Keys;
use super::plan::{Plans, header};
use super::survey::{Role, Survey};
use crate::format::frame_writer::FrameWriter;
use crate::format::properties::{self, Property};
use crate::format::target::RelocationFormat;
use crate::format::{frames, names};
use crate::read::elf::{Rel, Section, Symbol};
use crate::spec::model::scalars::{Signature, Word};
use crate::spec::model::{Item, Kind, UnwindKeys, Unwinding};
use crate::util::hash::{Map, Set};
use crate::write::sections::Header;
use crate::write::{DataKind, SectionFlags, SectionType, Visibility, defaults};

/// The sections that become items, in order.
fn listed<'s, 'a>(survey: &'s Survey<'a>) -> impl DoubleEndedIterator<Item = &'s Section<'a>> {
    let is_listed = |it: &&Section| {
        matches!(survey.roles[it.index as usize], Role::Contents | Role::Descriptors)
    };
    survey.sections.iter().filter(is_listed)
}

/// Whether `section` has this name and header, the alignment of a pointer, no link, and this many
/// symbols.
fn is_plain(
    survey: &Survey,
    section: &Section,
    name: &str,
    wanted: Header,
    symbols: usize,
) -> bool {
    section.name == name.as_bytes()
        && header(section) == wanted
        && (section.header.sh_addralign, section.header.sh_link)
            == (survey.target.pointer_size() as u64, 0)
        && survey.unusual_relocation_format(section.index).is_none()
        && survey.symbols_in(section.index).count() == symbols
}

fn is_any_linked_to(survey: &Survey, sections: &Set<u32>) -> bool {
    survey.sections.iter().any(|it| sections.contains(&it.header.sh_link))
}

/// The object's properties, if they are in its first section after `.text`. That then has no plan.
pub(super) fn properties(survey: &Survey, plans: &mut Plans) -> Option<Vec<Word<Property>>> {
    let mut sections = listed(survey).peekable();
    sections.next_if(|it| it.name == names::TEXT.as_bytes() && survey.group(it.index).is_none());
    let (section, target) = (sections.next()?, survey.target);
    let symbols = properties::is_marked_as_data(target).into();
    let is_mark =
        |it: &Symbol| it.name == b"$d" && it.sym.st_value == 0 && survey.is_plain_label(it, 0);
    let wanted = Header::new(SectionType::NOTE, SectionFlags::ALLOC);
    let note = survey
        .file
        .data(section)
        .ok()
        .filter(|_| is_plain(survey, section, names::GNU_PROPERTY, wanted, symbols))?;
    let features = target.byte_order().read(note.get(properties::FEATURES)?) as u32;
    let is_set = |it: &Property| it.place(target).is_some_and(|(_, bit)| features & bit != 0);
    let found = Vec::from_iter(Property::ALL.into_iter().filter(is_set));
    let is_same = properties::note(target, &found).ok()? == note
        && survey.group(section.index).is_none()
        && survey.symbols_in(section.index).all(is_mark)
        && survey.relocations(section.index).ok()?.is_empty()
        && !is_any_linked_to(survey, &Set::from_iter([section.index]));
    is_same.then(|| {
        plans[section.index as usize] = None;
        found.into_iter().map(Word).collect()
    })
}

/// The `unwind` keys of an object.
#[derive(Default)]
pub(super) struct Unwound<'a> {
    /// By the index of each function's symbol.
    functions: Map<u32, Unwinding<'a>>,
    /// The indices of the symbols that are exception tables.
    tables: Set<u32>,
}

impl<'a> Unwound<'a> {
    /// It is empty unless the object ends in just the `.eh_frame` and the pointers to personality
    /// functions that the writer would make. Those then have no plans.
    pub fn find(survey: &Survey<'a>, keys: &Keys<'a>, forms: &Forms, plans: &mut Plans) -> Self {
        let Some((unwound, sections)) = Reader { survey, keys, forms, plans }.read() else {
            return Self::default();
        };
        sections.into_iter().for_each(|index| plans[index as usize] = None);
        unwound
    }

    pub fn set_keys(&self, symbol: &Symbol, item: &mut Item<'a>) {
        item.unwind = self.functions.get(&symbol.index).cloned();
        // It would otherwise join its function's group.
        if item.kind == Kind::Data && item.group.is_none() && self.tables.contains(&symbol.index) {
            item.comdat.get_or_insert(Signature::Own(false));
        }
    }
}

struct Reader<'a, 'b> {
    survey: &'b Survey<'a>,
    keys: &'b Keys<'a>,
    forms: &'b Forms,
    plans: &'b Plans<'b>,
}

impl<'a> Reader<'a, '_> {
    /// Guesses each entry's keys from its fields, and writes the table again to see if they are right.
    fn read(&self) -> Option<(Unwound<'a>, Set<u32>)> {
        let (survey, target) = (self.survey, self.survey.target);
        let section = listed(survey).next_back()?;
        let wanted =
            Header { kind: defaults::frame_type(target), ..Header::of_raw(names::EH_FRAME) };
        (is_plain(survey, section, names::EH_FRAME, wanted, 0)
            && survey.group(section.index).is_none())
        .then_some(())?;
        let (table, relocations) = self.without_addends(section)?;
        let mut fields = relocations.iter().peekable();
        let (mut writer, mut unwound) = (FrameWriter::new(target), Unwound::default());
        let (mut personalities, mut previous) = (Map::default(), None);

        for record in frames::records(&table, target.byte_order()) {
            let mut next_field =
                || fields.next_if(|it| record.range.contains(&(it.r_offset as usize)));
            if record.is_common() {
                personalities.extend(next_field().map(|it| (record.range.start, it)));
                continue;
            }
            let (code, lsda, pointer) =
                (next_field()?, next_field(), personalities.get(&record.common()?));
            let function = self.function_at(code)?;
            let place = Some((function.sym.section, code.r_addend));
            (std::mem::replace(&mut previous, place) < place).then_some(())?;

            let rules = table[record.rest()].get(if lsda.is_some() { 13 } else { 9 }..)?;
            let rules =
                &rules[..rules.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
            let size = function.sym.st_size.try_into().ok()?;
            let blanks = writer.entry(size, pointer.map(|it| it.r_sym), lsda.is_some(), rules);
            let offset = |it: &Rel| it.r_offset as u32;
            let is_same = writer.bytes.get(record.range.start..) == table.get(record.range.clone())
                && (blanks.code, blanks.table) == (offset(code), lsda.map(offset))
                && blanks.personality.is_none_or(|at| Some(at) == pointer.map(|it| offset(it)));
            is_same.then_some(())?;

            let mut keys = UnwindKeys::default();
            if let Some(pointer) = pointer {
                keys.personality = Some(self.keys.of_symbol(self.personality_of(pointer)?));
            }
            if let Some(lsda) = lsda {
                let symbol = self.table_at(lsda)?;
                unwound.tables.insert(symbol.index);
                keys.lsda = Some(self.keys.of_symbol(symbol));
            }
            keys.rules = (!rules.is_empty()).then(|| const_hex::encode(rules).into());
            let is_plain = pointer.is_none() && lsda.is_none() && rules.is_empty();
            let key =
                if is_plain { Unwinding::Plain(true) } else { Unwinding::Table(Box::new(keys)) };
            unwound.functions.insert(function.index, key);
        }
        (writer.bytes == table && fields.next().is_none() && previous.is_some()).then_some(())?;
        Some((unwound, self.last_sections(section, personalities.values().copied())?))
    }

    /// The bytes of a section and its relocations, as they would be if the format were RELA.
    fn without_addends(&self, section: &Section) -> Option<(Vec<u8>, Vec<Rel>)> {
        let (survey, relative) = (self.survey, self.survey.target.relative32_relocation());
        let mut bytes = survey.file.data(section).ok()?.to_vec();
        let mut relocations = survey.relocations(section.index).ok()?;
        for it in &mut relocations {
            let field = bytes.get_mut(usize::try_from(it.r_offset).ok()?..)?.get_mut(..4)?;
            (kind_of(it) == relative).then_some(())?;
            if survey.usual_format == RelocationFormat::Rel {
                it.r_addend = survey.target.byte_order().read(field) as i64;
                field.fill(0);
            }
        }
        Some((bytes, relocations))
    }

    /// The section whose symbol a relocation names, unless a linker may shorten it.
    fn section_at(&self, relocation: &Rel) -> Option<u32> {
        let symbol = &self.survey.symbols[relocation.r_sym as usize];
        let is_fixed = |index: &u32| !self.forms.relaxable.contains_key(index);
        symbol.sym.section.filter(|it| symbol.kind() == elf::STT_SECTION && is_fixed(it))
    }

    /// The function item that starts there, if its code is as long as its symbol says.
    fn function_at(&self, relocation: &Rel) -> Option<&Symbol<'a>> {
        let (section, offset) = (self.section_at(relocation)?, relocation.r_addend as u64);
        let (symbol, room) =
            self.plans[section as usize].as_ref()?.owner_at(self.survey, section, offset)?;
        let is_function = self.plans[section as usize].as_ref()?.kind == Kind::Function;
        (is_function && (1..=room).contains(&symbol.sym.st_size)).then_some(symbol)
    }

    /// The data item that starts there.
    fn table_at(&self, relocation: &Rel) -> Option<&Symbol<'a>> {
        let (section, offset) = (self.section_at(relocation)?, relocation.r_addend as u64);
        Some(self.plans[section as usize].as_ref()?.owner_at(self.survey, section, offset)?.0)
    }

    /// The function whose address is in the word that a common entry points to.
    fn personality_of(&self, field: &Rel) -> Option<&Symbol<'a>> {
        let (survey, size) = (self.survey, self.survey.target.pointer_size());
        let word = &survey.symbols[field.r_sym as usize];
        let section = &survey.sections[word.sym.section? as usize];
        let [address] = &survey.relocations(section.index).ok()?[..] else { return None };
        let personality = &survey.symbols[address.r_sym as usize];
        let (header, group) = (DataKind::RelocatedReadOnly.header(), survey.group(section.index)?);
        let is_same = is_plain(survey, section, names::PERSONALITY_SECTION, header, 1)
            && survey.file.data(section).ok()? == vec![0; size]
            && (address.r_offset, address.r_addend, field.r_addend) == (0, 0, 0)
            && kind_of(address) == survey.target.pointer_relocation()
            && word.name.strip_prefix(names::PERSONALITY_POINTER.as_bytes())
                == Some(personality.name)
            && (word.sym.st_info.st_bind(), word.kind()) == (elf::STB_WEAK, elf::STT_OBJECT)
            && word.sym.st_other.0 == Visibility::Hidden as u8
            && (group.comdat, group.signature, group.size) == (true, word.index, 2)
            && (word.sym.st_value, word.sym.st_size) == (0, size as u64)
            && !personality.is_local();
        is_same.then_some(personality)
    }

    /// The indices of `frames` and of the words that `fields` point to, if those come right before it
    /// in the order of their first use, and serve nothing else.
    fn last_sections<'r>(
        &self,
        frames: &Section,
        fields: impl Iterator<Item = &'r Rel>,
    ) -> Option<Set<u32>> {
        let (survey, mut uses) = (self.survey, Map::<u32, u32>::default());
        fields.for_each(|it| *uses.entry(it.r_sym).or_default() += 1);
        let word = |index: &u32| &survey.symbols[*index as usize];
        let sections =
            Set::from_iter(uses.keys().filter_map(|it| word(it).sym.section).chain([frames.index]));
        let is_same = listed(survey)
            .rev()
            .take(sections.len())
            .map(|it| it.index)
            .eq(sections.iter().rev().copied())
            && uses.iter().all(|(&index, &count)| survey.references[index as usize] == count)
            && listed(survey).filter(|it| it.name == frames.name).count() == 1
            && !is_any_linked_to(survey, &sections);
        is_same.then_some(sections)
    }
}
