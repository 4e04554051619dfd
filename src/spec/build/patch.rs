//! Applies a spec's overrides to the bytes of its finished object.
//!
//! An override changes one field and nothing else: the file is laid out as if it were not there.
//!
//! Take `override.group.sh-info = 99` on the function `f`. Adding `f` leaves a [`Patch`] with the
//! handle of its section. Once the file is written, the layout says that this is section 4, and the
//! file says that the group in section 3 lists it. So 99 goes into `sh_info` of the fourth header.

use object::elf;
use object::write::elf::Rel;

use super::finished::FinishedFile;
use super::site::Site;
use crate::format::fields::{Class, Field, Record, fits};
use crate::format::names;
use crate::read::ReadError;
use crate::read::elf::RawFile;
use crate::spec::fault::Fault;
use crate::spec::model::{Override, Overrides, Part};
use crate::util::hash::Map;
use crate::write::{Object, Output, SectionRef, SymbolId};

/// The overrides of one item, label or relocation.
pub(super) struct Patch {
    pub subject: Subject,
    pub overrides: Overrides,
    pub site: Site,
}

#[derive(Clone, Copy)]
pub(super) enum Subject {
    Item(Option<SectionRef>, Option<SymbolId>),
    /// By its position among those of its section.
    Relocation(SectionRef, usize),
}

/// The members of a hand-written group that are given as indices, each with its position.
pub(super) struct MemberIndices {
    pub group: SectionRef,
    pub indices: Vec<(u32, u32)>,
}

pub(super) fn apply(
    object: Object,
    patches: &[Patch],
    members: &[MemberIndices],
    top: Option<&Overrides>,
) -> Result<Object, Fault> {
    let Output::Elf(layout) = object.output().map_err(Fault::new)? else {
        let fault = Fault::new("`override` is for ELF, and the target is XCOFF");
        return Err(patches.iter().take(1).fold(fault, |fault, it| fault.in_item(it.site.item)));
    };
    let indices_of = |patch: &Patch| match patch.subject {
        Subject::Item(section, symbol) => {
            (section.map(|it| layout.section_index(it)), symbol.map(|it| layout.symbol_index(it)))
        }
        Subject::Relocation(section, _) => (Some(layout.section_index(section)), None),
    };
    let indices: Vec<_> = patches.iter().map(indices_of).collect();
    let groups: Vec<_> = members.iter().map(|it| layout.section_index(it.group)).collect();
    let (target, symtab) = (object.target(), layout.symtab_index());
    drop(layout);

    let bytes = object.into_bytes().map_err(Fault::new)?;
    let mut file = Patched::new(bytes, symtab).map_err(Fault::new)?;
    for (members, group) in members.iter().zip(groups) {
        for &(position, index) in &members.indices {
            let word = file.offset_of(group) + 4 * (1 + position as usize);
            file.class.byte_order.write(index.into(), &mut file.bytes[word..word + 4]);
        }
    }
    for (patch, (section, symbol)) in patches.iter().zip(indices) {
        match (patch.subject, section) {
            (Subject::Relocation(_, position), Some(section)) => {
                file.patch_relocation(section, position, &patch.overrides)
            }
            _ => patch.overrides.0.iter().try_for_each(|&it| file.patch_item(section, symbol, it)),
        }
        .map_err(|fault| patch.site.blame(fault))?;
    }
    top.iter().flat_map(|top| &top.0).try_for_each(|&it| file.patch_top_level(it))?;
    Ok(FinishedFile(file.bytes).into_object(target))
}

struct Patched {
    class: Class,
    bytes: Vec<u8>,
    symtab: u32,
    /// The offset of the section headers.
    table: usize,
    /// Each section's type and offset, as they were before any override.
    sections: Vec<(elf::SectionType, usize)>,
    /// The index of each part of each section.
    parts: Map<(u32, Part), u32>,
}

impl Patched {
    fn new(bytes: Vec<u8>, symtab: u32) -> Result<Self, ReadError> {
        let file = RawFile::parse(&bytes)?;
        let (class, table) = (file.class, file.header(Field::SectionsOffset) as usize);
        let strings = file.section_names().and_then(|it| file.contents(it)).unwrap_or_default();
        let (mut sections, mut parts) = (Vec::new(), Map::default());
        for index in 0..file.section_count() {
            let get = |field| file.field(index, field);
            sections.push((file.kind(index), get(Field::Offset) as usize));
            let mut add = |owner: u64, part| _ = parts.insert((owner as u32, part), index as u32);
            match file.kind(index) {
                elf::SHT_REL | elf::SHT_RELA | elf::SHT_CREL => {
                    add(get(Field::Info), Part::Relocations)
                }
                elf::SHT_GROUP => {
                    for word in file.contents(index).unwrap_or_default().chunks(4).skip(1) {
                        add(class.byte_order.read(word), Part::Group);
                    }
                }
                _ if strings[get(Field::Name) as usize..].starts_with(names::PROBES.as_bytes()) => {
                    add(get(Field::Link), Part::Probes)
                }
                _ => {}
            }
        }
        Ok(Self { class, bytes, symtab, table, sections, parts })
    }

    fn offset_of(&self, section: u32) -> usize {
        self.sections[section as usize].1
    }

    fn patch_top_level(&mut self, it: Override) -> Result<(), Fault> {
        let section = match (it.part, it.field.record()) {
            (None, Record::FileHeader) => return set(self.class, it, &mut self.bytes),
            (Some(Part::NullSection), _) => 0,
            (Some(Part::Strtab), _) => 1,
            (Some(Part::Symtab), _) => self.symtab,
            _ => return Err(it.blame("this belongs in the `override` of an item")),
        };
        self.patch_section(section, it)
    }

    fn patch_item(
        &mut self,
        section: Option<u32>,
        symbol: Option<u32>,
        it: Override,
    ) -> Result<(), Fault> {
        let part_of = |part: Part| {
            let found = section.and_then(|section| self.parts.get(&(section, part)));
            found
                .copied()
                .ok_or_else(|| it.blame(format!("there is no `{}` section here", part.name())))
        };
        match (it.part, it.field.record(), section, symbol) {
            (Some(Part::NullSection | Part::Symtab | Part::Strtab), ..)
            | (None, Record::FileHeader, ..) => {
                Err(it.blame("this belongs in the top-level `override`"))
            }
            (Some(part), ..) => self.patch_section(part_of(part)?, it),
            (None, Record::Symbol, _, Some(symbol)) => {
                let size = self.class.size_of(Record::Symbol);
                let start = self.offset_of(self.symtab) + symbol as usize * size;
                set(self.class, it, &mut self.bytes[start..])
            }
            (None, Record::Group, Some(section), _) if !self.is_group(section) => {
                self.patch_section(part_of(Part::Group)?, it)
            }
            (None, _, Some(section), _) => self.patch_section(section, it),
            _ => Err(misplaced(it)),
        }
    }

    fn is_group(&self, section: u32) -> bool {
        self.sections[section as usize].0 == elf::SHT_GROUP
    }

    fn patch_section(&mut self, section: u32, it: Override) -> Result<(), Fault> {
        let start = match it.field.record() {
            Record::SectionHeader => {
                self.table + section as usize * self.class.size_of(Record::SectionHeader)
            }
            Record::Group if self.is_group(section) => self.offset_of(section),
            _ => return Err(misplaced(it)),
        };
        set(self.class, it, &mut self.bytes[start..])
    }

    fn patch_relocation(
        &mut self,
        section: u32,
        position: usize,
        overrides: &Overrides,
    ) -> Result<(), Fault> {
        // The writer puts a section's relocations right after it.
        let (kind, start) = self.sections[section as usize + 1];
        if kind == elf::SHT_CREL {
            let message = "a CREL relocation has no fields of its own; use `unchecked`, or `exact`";
            return Err(Fault::at("override", message));
        }
        let (class, has_addend) = (self.class, kind == elf::SHT_RELA);
        let size = class.relocation_size(has_addend);
        let entry = &mut self.bytes[start + position * size..][..size];
        let mut relocation = class.read_relocation(entry, false);
        set_in_relocation(class, overrides, has_addend, &mut relocation)?;
        class.write_relocation(&relocation, entry, false);
        Ok(())
    }
}

/// Writes an override into the record that `bytes` starts with.
pub(super) fn set(class: Class, it: Override, bytes: &mut [u8]) -> Result<(), Fault> {
    class.set(it.field, it.value, bytes).map_err(|bits| too_wide(it, bits))
}

pub(super) fn set_in_relocation(
    class: Class,
    overrides: &Overrides,
    has_addend: bool,
    relocation: &mut Rel,
) -> Result<(), Fault> {
    for &it in &overrides.0 {
        match it.field {
            _ if it.part.is_some() => return Err(misplaced(it)),
            Field::RelocationOffset => relocation.r_offset = it.value,
            Field::RelocationSymbol => relocation.r_sym = it.value as u32,
            Field::RelocationType => relocation.r_type = elf::RelocationType(it.value as u32),
            Field::RelocationAddend if has_addend => relocation.r_addend = it.value as i64,
            _ => return Err(misplaced(it)),
        }
        let bits = class.relocation_bits(it.field);
        fits(it.value, bits).then_some(()).ok_or_else(|| too_wide(it, bits))?;
    }
    Ok(())
}

pub(super) fn misplaced(it: Override) -> Fault {
    let record = match it.field.record() {
        Record::FileHeader => "the file's header",
        Record::SectionHeader => "a section's header",
        Record::Symbol => "a symbol",
        Record::Group => "a group",
        Record::Relocation if it.field == Field::RelocationAddend => "a RELA relocation",
        Record::Relocation => "a relocation",
    };
    it.blame(format!("`{}` is a field of {record}, and this is not one", it.field.key()))
}

fn too_wide(it: Override, bits: u32) -> Fault {
    it.blame(format!("{:#x} does not fit in the field's {bits} bits", it.value))
}
