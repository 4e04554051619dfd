//! Decides the order of the section headers, and with it the index of every section.
//!
//! We use LLVM's order, so that a dump of our object can be compared with a dump of clang's:
//!
//! 1. The null section and `.strtab`.
//! 2. The sections of code and data and the raw sections, in the order they were first needed. Each
//!    is preceded by its `.group` if it is the first member, and followed by its relocations.
//! 3. The probe sections, in the order of their code, each followed by any relocations.
//! 4. `.llvm_addrsig`, `.symtab` and `.symtab_shndx`.
//!
//! An implied `.ARM.attributes` comes after all of those, so that the other sections have the same
//! indices on every ARM target.
//!
//! Descriptor sections fall within step 2. An *explicit* descriptor, which was added by a call of
//! its own, goes where it was added. The *implied* ones, which come from functions' CFG hashes,
//! follow the last function or data item, and `.note.GNU-stack` follows them.
//!
//! The order is never stored as a list. [`for_each_slot`] generates it, once here to number the
//! sections and once more to write their headers.

use super::Model;
use crate::format::names;
use crate::write::index::{DescriptorIndex, GroupIndex, SectionIndex};
use crate::write::options::DescriptorPlacement;
use crate::write::sections::{ItemEnd, name};

/// One of the section headers between `.strtab` and `.symtab`.
#[derive(Clone, Copy, Debug)]
pub(super) enum Slot {
    Group(GroupIndex),
    /// A section of code or data, or a raw section.
    Contents(SectionIndex),
    /// The relocations of this section.
    Relocations(SectionIndex),
    /// The group that holds just this descriptor.
    DescriptorGroup(DescriptorIndex),
    Descriptor(DescriptorIndex),
    /// The one section that holds all ungrouped descriptors.
    SharedDescriptors,
    GnuStack,
    /// The probes of this section.
    Probes(SectionIndex),
    /// The relocations of the probes of this section.
    ProbeRelocations(SectionIndex),
    AddressSignificance,
}

pub(super) const STRTAB_INDEX: u32 = 1;

/// The index in the file of every section, and the member lists of the groups.
pub(super) struct Order {
    /// For each `SectionIndex`, the file index of that section.
    pub contents: Vec<u32>,
    /// For each `GroupIndex`, the file index of its `.group` section.
    pub groups: Vec<u32>,
    /// The descriptors that have a group, in file order, each with the file index of its `.group`.
    pub grouped_descriptors: Vec<(DescriptorIndex, u32)>,
    pub shared_descriptors: Vec<DescriptorIndex>,
    /// Whether we add `.note.GNU-stack`: the options ask for it, and the caller did not add one.
    pub implies_gnu_stack: bool,
    /// The contents of the `.ARM.attributes` that we add. It is empty if the target has none, or the
    /// caller added one.
    pub arm_attributes: Vec<u8>,
    /// The contents of the `.group` sections, back to back: for each, a flag word and then its
    /// members' file indices. Descriptors' groups and hand-written groups are not included.
    pub group_words: Vec<u32>,
    /// Where each group ends in `group_words`.
    pub group_ends: Vec<u32>,
    /// The file indices of the probe sections that have relocations.
    pub relocated_probes: Vec<u32>,
    /// The file index of `.symtab`. While sections are being numbered, it is the next free index.
    pub symtab: u32,
}

impl Order {
    #[inline(never)]
    pub fn new(model: &Model) -> Self {
        let sections = model.sections;
        let mut has_gnu_stack = false;
        // Count the words of each group: one for its flags, and one for each member.
        let mut group_sizes = vec![1; sections.groups.len()];
        for (_, section) in sections.iter() {
            has_gnu_stack |= section.name().prefix == name::Prefix::None
                && section.name().is(names::GNU_STACK, model.symbols);
            if let Some(group) = section.group {
                group_sizes[group.get()] += 1
                    + u32::from(section.relocations > 0)
                    + u32::from(section.probe_bytes > 0)
                    + u32::from(section.has_probe_distances);
            }
        }
        // Replace each size with the group's start in `group_words`. `number` advances that
        // position for every word it stores, so it finishes as the group's end.
        let mut words = 0;
        for size in &mut group_sizes {
            words += std::mem::replace(size, words);
        }

        let mut order = Self {
            contents: Vec::with_capacity(sections.len()),
            groups: Vec::with_capacity(sections.groups.len()),
            grouped_descriptors: Vec::with_capacity(sections.descriptors.len()),
            shared_descriptors: Vec::new(),
            implies_gnu_stack: model.options.gnu_stack && !has_gnu_stack,
            arm_attributes: implied_arm_attributes(model),
            group_words: vec![0; words as usize],
            group_ends: group_sizes,
            relocated_probes: Vec::new(),
            symtab: STRTAB_INDEX + 1,
        };
        for_each_slot(
            model,
            order.implies_gnu_stack,
            #[inline(always)]
            |slot| order.number(slot, model),
        );
        order.shared_descriptors = shared_descriptors(model);
        order
    }

    /// Gives `slot` the next file index, and lists it in its group if it has one.
    #[inline(always)]
    fn number(&mut self, slot: Slot, model: &Model) {
        let index = self.symtab;
        self.symtab += 1;
        let mut push_word = |group: GroupIndex, word| {
            let cursor = &mut self.group_ends[group.get()];
            self.group_words[*cursor as usize] = word;
            *cursor += 1;
        };
        match slot {
            Slot::Group(group) => {
                push_word(group, model.sections.groups[group.get()].comdat.into());
                self.groups.push(index);
            }
            Slot::Contents(section) | Slot::Relocations(section) | Slot::Probes(section) => {
                if let Some(group) = model.sections.get(section).group {
                    push_word(group, index);
                }
                if matches!(slot, Slot::Contents(_)) {
                    self.contents.push(index);
                }
            }
            Slot::ProbeRelocations(section) => {
                if let Some(group) = model.sections.get(section).group {
                    push_word(group, index);
                }
                self.relocated_probes.push(index - 1);
            }
            Slot::DescriptorGroup(descriptor) => self.grouped_descriptors.push((descriptor, index)),
            _ => {}
        }
    }

    /// The number of words in a group section, flags included.
    #[inline]
    pub fn group_size(&self, group: GroupIndex) -> u32 {
        let start = group.get().checked_sub(1).map_or(0, |previous| self.group_ends[previous]);
        self.group_ends[group.get()] - start
    }
}

fn implied_arm_attributes(Model { target, sections, symbols, .. }: &Model) -> Vec<u8> {
    let has_own = || sections.iter().any(|it| it.1.name().is(names::ARM_ATTRIBUTES, symbols));
    target.arm.filter(|_| !has_own()).map_or_else(Vec::new, |it| it.encode(target.byte_order()))
}

/// The descriptors of the shared section, in the order that [`for_each_slot`] comes to them.
fn shared_descriptors(model: &Model) -> Vec<DescriptorIndex> {
    let descriptors = &model.sections.descriptors;
    let explicit = &descriptors.explicit;
    let explicit_before = model.sections.after_last_item.map_or(0, |end| end.explicit_descriptors);
    let (before, after) = explicit.split_at(explicit_before);
    let implied = descriptors.iter().filter(|entry| !entry.1.explicit).map(|entry| entry.0);
    (before.iter().map(|entry| entry.1).chain(implied).chain(after.iter().map(|entry| entry.1)))
        .filter(|&index| descriptors.get(index).placement == DescriptorPlacement::Shared)
        .collect()
}

/// Visits the slots in file order, which the module's documentation describes. `gnu_stack` says
/// whether to include an implied `.note.GNU-stack`.
#[inline]
pub(super) fn for_each_slot(model: &Model, gnu_stack: bool, visit: impl FnMut(Slot)) {
    let sections = model.sections;
    let explicit = &sections.descriptors.explicit[..];
    let ItemEnd { sections: last_item, explicit_descriptors: explicit_before } = sections
        .after_last_item
        .unwrap_or(ItemEnd { sections: sections.len(), explicit_descriptors: explicit.len() });
    let mut walk = Walk { model, visit, next_section: 0, groups_seen: 0, shared_seen: false };

    walk.up_to(last_item, &explicit[..explicit_before]);
    for (index, descriptor) in sections.descriptors.iter() {
        if !descriptor.explicit {
            walk.descriptor(index);
        }
    }
    if gnu_stack {
        (walk.visit)(Slot::GnuStack);
    }
    walk.up_to(sections.len(), &explicit[explicit_before..]);

    for (index, section) in sections.iter() {
        if section.probe_bytes > 0 {
            (walk.visit)(Slot::Probes(index));
            if section.has_probe_distances {
                (walk.visit)(Slot::ProbeRelocations(index));
            }
        }
    }
    if model.lists.address_significant.is_some() {
        (walk.visit)(Slot::AddressSignificance);
    }
}

/// How far [`for_each_slot`] has got.
struct Walk<'a, V> {
    model: &'a Model<'a>,
    visit: V,
    next_section: usize,
    groups_seen: usize,
    /// Whether the shared descriptor section has been visited. It goes where its first descriptor
    /// does.
    shared_seen: bool,
}

impl<V: FnMut(Slot)> Walk<'_, V> {
    /// Visits the remaining sections before `end`, and each of the `explicit` descriptors at the
    /// point among them where it was added.
    fn up_to(&mut self, end: usize, explicit: &[(u32, DescriptorIndex)]) {
        for &(sections_before, descriptor) in explicit {
            self.sections(sections_before as usize);
            self.descriptor(descriptor);
        }
        self.sections(end);
    }

    fn sections(&mut self, end: usize) {
        for index in (self.next_section..end).map(SectionIndex::new) {
            let section = self.model.sections.get(index);
            // Groups are numbered in the order of their first members, so this section is a first
            // member exactly if its group has the next number.
            if let Some(group) = section.group.filter(|group| group.get() == self.groups_seen) {
                self.groups_seen += 1;
                (self.visit)(Slot::Group(group));
            }
            (self.visit)(Slot::Contents(index));
            if section.relocations > 0 {
                (self.visit)(Slot::Relocations(index));
            }
        }
        self.next_section = end;
    }

    #[inline(always)]
    fn descriptor(&mut self, index: DescriptorIndex) {
        if self.model.sections.descriptors.get(index).placement == DescriptorPlacement::OwnGroup {
            (self.visit)(Slot::DescriptorGroup(index));
            (self.visit)(Slot::Descriptor(index));
        } else if !std::mem::replace(&mut self.shared_seen, true) {
            (self.visit)(Slot::SharedDescriptors);
        }
    }
}
