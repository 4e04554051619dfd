//! The one string table, which holds section names and symbol names alike.
//!
//! Searching for shared tails would take most of a large write. They are known by construction
//! instead: `.rela.text.foo` ends in `.text.foo`, which ends in `foo`.

use object::write::WritableBuffer;

use super::Model;
use super::order::Order;
use super::symtab::SymbolOrder;
use crate::format::names;
use crate::format::target::RelocationFormat;
use crate::util::hash::Map;
use crate::write::index::{DescriptorIndex, GroupIndex, SymbolIndex};
use crate::write::options::{DescriptorKey, ProbeNaming};
use crate::write::sections::SectionRecord;
use crate::write::sections::derived::DescriptorSuffix;
use crate::write::sections::name::{self, Prefix};

/// The names of the sections that the writer makes up itself.
#[derive(Clone, Copy)]
pub(super) enum Fixed {
    Strtab,
    Symtab,
    ExtendedIndices,
    Group,
    Probes,
    Descriptors,
    GnuStack,
    AddressSignificance,
}

const FIXED_NAMES: [&str; 8] = [
    ".strtab",
    ".symtab",
    ".symtab_shndx",
    ".group",
    names::PROBES,
    names::DESCRIPTORS,
    names::GNU_STACK,
    ".llvm_addrsig",
];

/// Where each name is in the table. A string is written by whichever user comes first, which on
/// the second walk is the one whose offset is the current position.
pub(super) struct Strings {
    /// 0 for a name that is not needed.
    fixed: [u32; FIXED_NAMES.len()],
    sections: Vec<u32>,
    /// Empty unless probe sections are suffixed.
    suffixed_probes: Vec<u32>,
    pub first_descriptor_signature: u32,
    pub symbols: Vec<u32>,
    pub size: u64,
}

impl Strings {
    /// Offsets are meaningless if `size` comes out beyond 32 bits.
    pub fn new(model: &Model, order: &Order, symtab: &SymbolOrder) -> Self {
        let sections = model.sections;
        let suffixed = model.options.probe_naming == ProbeNaming::Suffixed;
        let mut this = Self {
            fixed: [0; FIXED_NAMES.len()],
            sections: Vec::with_capacity(sections.len()),
            suffixed_probes: vec![0; if suffixed { sections.groups.len() } else { 0 }],
            first_descriptor_signature: 0,
            symbols: vec![0; model.symbols.len()],
            size: 1,
        };
        let needed = [
            true,
            true,
            symtab.needs_extended_indices,
            !sections.groups.is_empty() || !order.grouped_descriptors.is_empty(),
            !sections.store.probes.is_empty(),
            sections.descriptors.len() > 0,
            order.implies_gnu_stack,
            model.lists.address_significant.is_some(),
        ];
        for position in (0..FIXED_NAMES.len()).filter(|&position| needed[position]) {
            this.fixed[position] = this.reserve(FIXED_NAMES[position].len());
        }
        this.place_sections(model);

        this.first_descriptor_signature = this.size as u32;
        for &(descriptor, _) in &order.grouped_descriptors {
            let start = this.reserve(descriptor_signature_size(model, descriptor));
            if model.options.descriptor_key == DescriptorKey::Name {
                let name = sections.descriptors.get(descriptor).name;
                this.share(
                    name,
                    start.wrapping_add(names::DESCRIPTOR_SIGNATURE_PREFIX.len() as u32),
                );
            }
        }

        for position in (0..symtab.symbols.len()).filter(|&position| symtab.symbols[position] != 0)
        {
            let symbol = SymbolIndex::new(position);
            if this.symbols[position] == 0 && !model.symbols.name(symbol).is_empty() {
                let interned = model.symbols.interned(symbol).get();
                if this.symbols[interned] == 0 {
                    this.symbols[interned] = this.reserve(model.symbols.name(symbol).len());
                }
                this.symbols[position] = this.symbols[interned];
            }
        }
        this
    }

    fn place_sections(&mut self, model: &Model) {
        // Names that are not a symbol's own often repeat: `.debug_types`, or `.text` in each group.
        let mut repeats: Map<(name::Name, &str), u32> = Map::default();
        for (_, section) in model.sections.iter() {
            let name = section.name();
            let relocation_prefix = relocation_prefix(model, section);
            let stem_start = relocation_prefix.len() + name.prefix.text().len();
            let length = stem_start + model.symbols.name(name.stem).len();
            let start = if name.prefix != Prefix::None && self.symbols[name.stem.get()] == 0 {
                self.reserve(length)
            } else {
                *repeats.entry((name, relocation_prefix)).or_insert_with(|| self.reserve(length))
            };
            self.sections.push(start);
            self.share(name.stem, start.wrapping_add(stem_start as u32));

            if let Some(group) = self.suffixed_group(section)
                && self.suffixed_probes[group.get()] == 0
            {
                let signature = model.sections.groups[group.get()].signature;
                let start = self.reserve(
                    names::SUFFIXED_PROBES_PREFIX.len() + model.symbols.name(signature).len(),
                );
                self.suffixed_probes[group.get()] = start;
                self.share(
                    signature,
                    start.wrapping_add(names::SUFFIXED_PROBES_PREFIX.len() as u32),
                );
            }
        }
    }

    #[inline]
    fn reserve(&mut self, length: usize) -> u32 {
        let start = self.size as u32;
        self.size += length as u64 + 1;
        start
    }

    /// Lets a symbol use the tail of another string, unless it has a place already.
    #[inline]
    fn share(&mut self, symbol: SymbolIndex, offset: u32) {
        if self.symbols[symbol.get()] == 0 {
            self.symbols[symbol.get()] = offset;
        }
    }

    #[inline]
    fn suffixed_group(&self, section: &SectionRecord) -> Option<GroupIndex> {
        section.group.filter(|_| section.probe_bytes > 0 && !self.suffixed_probes.is_empty())
    }

    #[inline]
    pub fn fixed(&self, name: Fixed) -> u32 {
        self.fixed[name as usize]
    }

    /// The name of a section's relocations. The section's own name is its tail.
    #[inline]
    pub fn of_relocations(&self, section: crate::write::index::SectionIndex) -> u32 {
        self.sections[section.get()]
    }

    #[inline]
    pub fn of_probes(&self, text: &SectionRecord) -> u32 {
        self.suffixed_group(text)
            .map_or(self.fixed(Fixed::Probes), |group| self.suffixed_probes[group.get()])
    }

    pub fn write(&self, model: &Model, order: &Order, out: &mut impl WritableBuffer) {
        let mut out = Appender { out, position: 0 };
        out.string_at(0, &[]);
        for (name, &start) in FIXED_NAMES.iter().zip(&self.fixed) {
            out.string_at(start, &[name.as_bytes()]);
        }
        for ((_, section), &start) in model.sections.iter().zip(&self.sections) {
            let name = section.name();
            let prefixes =
                [relocation_prefix(model, section), name.prefix.text()].map(str::as_bytes);
            out.string_at(start, &[prefixes[0], prefixes[1], model.symbols.name(name.stem)]);
            if let Some(group) = self.suffixed_group(section) {
                let signature = model.symbols.name(model.sections.groups[group.get()].signature);
                out.string_at(
                    self.suffixed_probes[group.get()],
                    &[names::SUFFIXED_PROBES_PREFIX.as_bytes(), signature],
                );
            }
        }
        for &(descriptor, _) in &order.grouped_descriptors {
            let descriptor = model.sections.descriptors.get(descriptor);
            let suffix = DescriptorSuffix::new(model.options.descriptor_key, descriptor.hash);
            let prefix = names::DESCRIPTOR_SIGNATURE_PREFIX.as_bytes();
            out.string_at(
                out.position,
                &[prefix, model.symbols.name(descriptor.name), suffix.as_bytes()],
            );
        }
        // An interned name can take its place from a later, distinct symbol, so go by position.
        let rest = out.position;
        let mut own: Vec<_> =
            (0..self.symbols.len()).filter(|&at| self.symbols[at] >= rest).collect();
        own.sort_unstable_by_key(|&at| self.symbols[at]);
        for at in own {
            out.string_at(self.symbols[at], &[model.symbols.name(SymbolIndex::new(at))]);
        }
    }
}

struct Appender<'a, W> {
    out: &'a mut W,
    position: u32,
}

impl<W: WritableBuffer> Appender<'_, W> {
    /// Writes the string made of `parts`, unless it starts at an offset already passed.
    #[inline(always)]
    fn string_at(&mut self, start: u32, parts: &[&[u8]]) {
        if start == self.position {
            for part in parts.iter().filter(|part| !part.is_empty()) {
                self.out.write_bytes(part);
                self.position += part.len() as u32;
            }
            self.out.write_bytes(&[0]);
            self.position += 1;
        }
    }
}

/// What goes before a section's name to name its relocations, if it has any.
#[inline]
pub(super) fn relocation_prefix(model: &Model, section: &SectionRecord) -> &'static str {
    match model.relocation_format(section) {
        _ if section.relocations == 0 => "",
        RelocationFormat::Rel => ".rel",
        RelocationFormat::Rela => ".rela",
    }
}

/// The length of a descriptor group's signature, without the NUL.
#[inline]
pub(super) fn descriptor_signature_size(model: &Model, index: DescriptorIndex) -> usize {
    let descriptor = model.sections.descriptors.get(index);
    let suffix =
        DescriptorSuffix::new(model.options.descriptor_key, descriptor.hash).as_bytes().len();
    names::DESCRIPTOR_SIGNATURE_PREFIX.len() + model.symbols.name(descriptor.name).len() + suffix
}
