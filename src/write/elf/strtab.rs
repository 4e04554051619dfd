//! The string table. As in LLVM's output, one table holds both section names and symbol names.
//!
//! ELF refers to a name by its offset in this table, and the name runs to the next NUL. A name that
//! is the tail of another can therefore point into it and take no room. The usual way to find such
//! tails is to sort all names, which would take most of the time of writing a large object. We know
//! the useful ones without a search, from how the names are built: `.rela.text.foo` ends in
//! `.text.foo`, which ends in `foo`.
//!
//! The table holds, in order:
//!
//! 1. the empty string, and those [`Fixed`] names that the file needs;
//! 2. each section's name, with `.rel` or `.rela` in front if it has relocations, followed by the
//!    name of its probe section if that is suffixed;
//! 3. the signatures of the descriptors' groups;
//! 4. the symbol names that are not the tail of any string above.
//!
//! The table is never built in memory. [`Strings::new`] only assigns offsets, and
//! [`Strings::write`] goes through the names in the same order to write them. When several sections
//! or symbols share a string, only the first finds that its offset is the current position, so the
//! string is written once.

use object::write::WritableBuffer;

use super::Model;
use super::order::Order;
use super::symtab::SymbolOrder;
use crate::format::names;
use crate::util::hash::Map;
use crate::write::index::{DescriptorIndex, GroupIndex, SymbolIndex};
use crate::write::options::{DescriptorKey, ProbeNaming};
use crate::write::sections::SectionRecord;
use crate::write::sections::derived::DescriptorSuffix;
use crate::write::sections::name::{self, Prefix};

/// The names of the sections that the writer adds by itself, in the order of `FIXED_NAMES`.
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
    ArmAttributes,
}

const FIXED_NAMES: [&str; 9] = [
    ".strtab",
    ".symtab",
    ".symtab_shndx",
    ".group",
    names::PROBES,
    names::DESCRIPTORS,
    names::GNU_STACK,
    ".llvm_addrsig",
    names::ARM_ATTRIBUTES,
];

/// The offset of each name in the table.
pub(super) struct Strings {
    /// For each [`Fixed`] name, its offset, or 0 if the file does not need it.
    fixed: [u32; FIXED_NAMES.len()],
    /// For each section, the offset of its name, including any `.rel` or `.rela` in front.
    sections: Vec<u32>,
    /// For each group, the offset of the name of its probe sections, or 0 if it has none. The
    /// vector is empty unless probe sections are suffixed.
    suffixed_probes: Vec<u32>,
    /// What the table has before the name of every probe section: `.rela` if any of them has
    /// relocations, and else nothing. The offsets above are those of the names themselves.
    probe_prefix: &'static str,
    /// The offset of the first descriptor group's signature. The others follow it in order.
    pub first_descriptor_signature: u32,
    /// For each `SymbolIndex`, the offset of its name, or 0 if it has none.
    pub symbols: Vec<u32>,
    pub size: u64,
}

impl Strings {
    /// Assigns the offsets. They wrap around if `size` exceeds 32 bits, which the caller must
    /// check.
    #[inline(never)]
    pub fn new(model: &Model, order: &Order, symtab: &SymbolOrder) -> Self {
        let sections = model.sections;
        let suffixed = model.options.probe_naming == ProbeNaming::Suffixed;
        let mut this = Self {
            fixed: [0; FIXED_NAMES.len()],
            sections: Vec::with_capacity(sections.len()),
            suffixed_probes: vec![0; if suffixed { sections.groups.len() } else { 0 }],
            probe_prefix: if sections.probe_distances.is_empty() { "" } else { ".rela" },
            first_descriptor_signature: 0,
            symbols: vec![0; model.symbols.len()],
            size: 1,
        };
        // One entry for each of `FIXED_NAMES`.
        let needed = [
            true,
            true,
            symtab.needs_extended_indices,
            !sections.groups.is_empty() || !order.grouped_descriptors.is_empty(),
            !sections.store.probes.is_empty(),
            sections.descriptors.len() > 0,
            order.implies_gnu_stack,
            model.lists.address_significant.is_some(),
            !order.arm_attributes.is_empty(),
        ];
        for position in (0..FIXED_NAMES.len()).filter(|&position| needed[position]) {
            this.size += this.fixed_prefix(position).len() as u64;
            this.fixed[position] = this.reserve(FIXED_NAMES[position].len());
        }
        this.place_sections(model);

        this.first_descriptor_signature = this.size as u32;
        for &(descriptor, _) in &order.grouped_descriptors {
            let start = this.reserve(descriptor_signature_size(model, descriptor));
            // The function's name is a tail of the signature only if no hash follows it.
            if model.options.descriptor_key == DescriptorKey::Name {
                let name = sections.descriptors.get(descriptor).name;
                this.share(
                    name,
                    start.wrapping_add(names::DESCRIPTOR_SIGNATURE_PREFIX.len() as u32),
                );
            }
        }

        // Place the remaining names of the symbols that are written. Distinct symbols with the same
        // name share one string, whose offset is kept under the interned entry of that name.
        for position in (0..symtab.symbols.len()).filter(|&position| symtab.symbols[position] != 0)
        {
            let symbol = SymbolIndex::new(position);
            if this.symbols[position] == 0 && !model.symbols.name(symbol).is_empty() {
                let interned = model.symbols.interned(symbol).get();
                if this.symbols[interned] == 0 {
                    this.symbols[interned] = this.reserve(model.symbols.name_length(symbol));
                }
                this.symbols[position] = this.symbols[interned];
            }
        }
        this
    }

    fn place_sections(&mut self, model: &Model) {
        // Names such as `.debug_types`, or a `.text` in each group, often repeat, so we look them
        // up in this map. A name like `.text.foo` whose stem has no offset yet cannot be a repeat,
        // and skips the map.
        let mut repeats: Map<(name::Name, &str), u32> = Map::default();
        for (_, section) in model.sections.iter() {
            let name = section.name();
            let relocation_prefix = relocation_prefix(model, section);
            let stem_start = relocation_prefix.len() + name.prefix.text().len();
            let length = stem_start + model.symbols.name_length(name.stem);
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
                self.size += self.probe_prefix.len() as u64;
                let start = self.reserve(
                    names::SUFFIXED_PROBES_PREFIX.len() + model.symbols.name_length(signature),
                );
                self.suffixed_probes[group.get()] = start;
                self.share(
                    signature,
                    start.wrapping_add(names::SUFFIXED_PROBES_PREFIX.len() as u32),
                );
            }
        }
    }

    /// What the table has before the fixed name at this position.
    fn fixed_prefix(&self, position: usize) -> &'static str {
        if position == Fixed::Probes as usize { self.probe_prefix } else { "" }
    }

    /// Makes room for a string of `length` bytes and its NUL, and returns its offset.
    #[inline]
    fn reserve(&mut self, length: usize) -> u32 {
        let start = self.size as u32;
        self.size += length as u64 + 1;
        start
    }

    /// Points a symbol's name at `offset`, which is within a longer string, unless the name has an
    /// offset already.
    #[inline]
    fn share(&mut self, symbol: SymbolIndex, offset: u32) {
        if self.symbols[symbol.get()] == 0 {
            self.symbols[symbol.get()] = offset;
        }
    }

    /// The group whose signature is the suffix of this section's probe section, if there is one.
    #[inline]
    fn suffixed_group(&self, section: &SectionRecord) -> Option<GroupIndex> {
        section.group.filter(|_| section.probe_bytes > 0 && !self.suffixed_probes.is_empty())
    }

    #[inline]
    pub fn fixed(&self, name: Fixed) -> u32 {
        self.fixed[name as usize]
    }

    /// The offset of the name of a section's relocations. The section's own name starts after the
    /// [`relocation_prefix`], which is empty if it has no relocations.
    #[inline]
    pub fn of_relocations(&self, section: crate::write::index::SectionIndex) -> u32 {
        self.sections[section.get()]
    }

    /// The offset of the name of the probe section that describes `text`.
    #[inline]
    pub fn of_probes(&self, text: &SectionRecord) -> u32 {
        self.suffixed_group(text)
            .map_or(self.fixed(Fixed::Probes), |group| self.suffixed_probes[group.get()])
    }

    /// The offset of the name of the relocations of the probes that describe `text`.
    pub fn of_probe_relocations(&self, text: &SectionRecord) -> u32 {
        self.of_probes(text) - self.probe_prefix.len() as u32
    }

    /// Writes the table, in the order in which `new` assigned the offsets.
    #[inline(never)]
    pub fn write(&self, model: &Model, order: &Order, out: &mut impl WritableBuffer) {
        let mut out = Appender { out, position: 0 };
        out.string_at(0, &[]);
        for (position, (name, &start)) in FIXED_NAMES.iter().zip(&self.fixed).enumerate() {
            let prefix = self.fixed_prefix(position);
            out.string_at(start - prefix.len() as u32, &[prefix.as_bytes(), name.as_bytes()]);
        }
        for ((_, section), &start) in model.sections.iter().zip(&self.sections) {
            let name = section.name();
            if start == out.position {
                match (relocation_prefix(model, section), name.prefix) {
                    // Most sections are these. A constant is copied without a call.
                    (".rela", Prefix::Text) => out.append(b".rela.text."),
                    (relocations, prefix) => {
                        out.append(relocations.as_bytes());
                        out.append(prefix.text().as_bytes());
                    }
                }
                out.append(model.symbols.name(name.stem));
                out.append(&[0]);
            }
            if let Some(group) = self.suffixed_group(section) {
                let signature = model.symbols.name(model.sections.groups[group.get()].signature);
                let prefixes =
                    [self.probe_prefix, names::SUFFIXED_PROBES_PREFIX].map(str::as_bytes);
                out.string_at(
                    self.of_probe_relocations(section),
                    &[prefixes[0], prefixes[1], signature],
                );
            }
        }
        for &(descriptor, _) in &order.grouped_descriptors {
            let descriptor = model.sections.descriptors.get(descriptor);
            let suffix = DescriptorSuffix::new(model.options.descriptor_key, descriptor.hash);
            out.append(names::DESCRIPTOR_SIGNATURE_PREFIX.as_bytes());
            out.append(model.symbols.name(descriptor.name));
            if !suffix.as_bytes().is_empty() {
                out.append(suffix.as_bytes());
            }
            out.append(&[0]);
        }
        // The remaining names must be sorted by offset. That is not always the order of their
        // entries, because an interned entry that is not written itself gets its offset only when a
        // later, distinct symbol of that name does.
        let rest = out.position;
        let mut own: Vec<_> =
            (0..self.symbols.len()).filter(|&at| self.symbols[at] >= rest).collect();
        own.sort_unstable_by_key(|&at| self.symbols[at]);
        for at in own {
            out.string_at(self.symbols[at], &[model.symbols.name(SymbolIndex::new(at))]);
        }
    }
}

/// Writes strings to the table, and keeps track of the current offset in it.
struct Appender<'a, W> {
    out: &'a mut W,
    position: u32,
}

impl<W: WritableBuffer> Appender<'_, W> {
    /// Writes the string made of `parts`, unless it starts at an offset already passed.
    #[inline(always)]
    fn string_at(&mut self, start: u32, parts: &[&[u8]]) {
        if start == self.position {
            parts.iter().for_each(|part| self.append(part));
            self.append(&[0]);
        }
    }

    #[inline]
    fn append(&mut self, bytes: &[u8]) {
        self.out.write_bytes(bytes);
        self.position += bytes.len() as u32;
    }
}

/// What goes before a section's name to name its relocations, if it has any.
#[inline]
pub(super) fn relocation_prefix(model: &Model, section: &SectionRecord) -> &'static str {
    if section.relocations == 0 { "" } else { model.relocation_format(section).prefix() }
}

/// The length of a descriptor group's signature, without the NUL.
#[inline(always)]
pub(super) fn descriptor_signature_size(model: &Model, index: DescriptorIndex) -> usize {
    let descriptor = model.sections.descriptors.get(index);
    let suffix = DescriptorSuffix::new(model.options.descriptor_key, descriptor.hash);
    let suffix = suffix.as_bytes().len();
    names::DESCRIPTOR_SIGNATURE_PREFIX.len() + model.symbols.name_length(descriptor.name) + suffix
}
