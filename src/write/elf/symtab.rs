//! Decides which symbols are written, and gives each its index in `.symtab`.
//!
//! The builder's symbol table has an entry for every name that it has seen, and many of those are
//! not symbols. An entry is written if it was defined or declared, if something refers to it, or if
//! a group needs it as a signature. A section's `STT_SECTION` symbol is written only if it is
//! needed or was asked for.
//!
//! ELF requires all local symbols to come before the others. We use this order:
//!
//! 1. the null symbol;
//! 2. the local `STT_FILE` symbols;
//! 3. the section symbols;
//! 4. the other local symbols;
//! 5. the signatures of the descriptors' groups, which are local too;
//! 6. the symbols that are not local.
//!
//! A group names its signature by a symbol index, so every signature needs a symbol. A signature is
//! *bare* if nothing defines, declares or refers to a symbol of that name, and then we have to
//! supply one.

use super::Model;
use super::order::Order;
use crate::util::hash::{Map, Set};
use crate::write::defaults;
use crate::write::error::{Cause, Error};
use crate::write::index::{SectionIndex, SymbolIndex};
use crate::write::sections::{Referent, Referred};
use crate::write::symbols::{Binding, Entry, Place, SymbolKind};

/// The parts of `.symtab` that are filled from the builder's symbol table. Within a run, symbols
/// keep the order of that table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Run {
    Files,
    Locals,
    Globals,
}

/// The index of every symbol in `.symtab`.
pub(super) struct SymbolOrder {
    /// For each `SymbolIndex`, its index in the file, or 0 if it is not written.
    pub symbols: Vec<u32>,
    /// For each `SectionIndex`, the index of its section symbol, or 0 if that is not written.
    pub section_symbols: Vec<u32>,
    /// The bare signatures, each with the file index of its `.group` section. Each is written as a
    /// local symbol in that section.
    pub bare_signatures: Map<SymbolIndex, u32>,
    /// The bare signatures that are also the name of a section in their group. As in assemblers,
    /// that section's symbol serves as the signature, so these are not in `bare_signatures`.
    section_signatures: Map<SymbolIndex, SectionIndex>,
    /// The undefined symbols that only their relocations show to be thread-local. GNU ld refuses
    /// such a symbol unless it has that type.
    pub thread_locals: Set<SymbolIndex>,
    /// The number of symbols in [`Run::Files`].
    pub files: u32,
    pub first_local: u32,
    pub first_descriptor_signature: u32,
    pub first_global: u32,
    pub count: u32,
    /// Whether some symbol's section index is too large for `st_shndx`.
    pub needs_extended_indices: bool,
    pub uses_gnu_extensions: bool,
}

/// A placeholder index, which marks a symbol that must be written but has not been numbered yet.
const WANTED: u32 = u32::MAX;

/// An entry that `.symtab` must have, because something refers to it.
pub(super) enum Needed {
    SectionSymbol(SectionIndex),
    Symbol(SymbolIndex),
}

/// Visits what relocations and symbol lists refer to. It also checks that every section that is
/// referred to, linked to or listed in a hand-written group exists.
#[inline]
pub(super) fn visit_references(model: &Model, mut visit: impl FnMut(Needed)) -> Result<(), Error> {
    let Model { sections, symbols, lists, .. } = model;
    let blame = |section: SectionIndex, cause| {
        Error::new("section", sections.get(section).name().spelled(symbols), cause)
    };
    for (position, relocation) in sections.store.relocations.iter().enumerate() {
        visit_referent(relocation.referent, model, &mut visit)
            .map_err(|cause| blame(sections.store.section_of_relocation(position), cause))?;
    }
    for &referent in lists.address_significant.iter().flatten().chain(&lists.kept) {
        visit_referent(referent, model, &mut visit).map_err(Error::in_object)?;
    }
    for (index, symbol) in sections.links() {
        model.section_of(symbol).map_err(|cause| blame(index, cause))?;
    }
    for (&index, table) in &sections.raw_groups {
        for &member in &table.members {
            model.section_of(member).map_err(|cause| blame(index, cause))?;
        }
    }
    Ok(())
}

#[inline(always)]
fn visit_referent(
    referent: Referent,
    model: &Model,
    visit: &mut impl FnMut(Needed),
) -> Result<(), Cause> {
    match referent.unpack() {
        Referred::SectionOf(symbol) => visit(Needed::SectionSymbol(model.section_of(symbol)?)),
        Referred::Symbol(symbol) => visit(Needed::Symbol(symbol)),
        Referred::Nothing => {}
    }
    Ok(())
}

fn thread_locals(model: &Model) -> Set<SymbolIndex> {
    let Model { target, symbols, sections, lists, .. } = model;
    let store = &sections.store;
    let types = Vec::from_iter(store.relocation_types().filter(|&it| target.is_thread_local(it)));
    if types.is_empty() {
        return Set::default();
    }
    let relocations = store.relocations.iter().filter(|it| types.contains(&store.detail(it).0));
    let referred = relocations.filter_map(|it| match it.referent.unpack() {
        Referred::Symbol(symbol) => Some(symbol),
        _ => None,
    });
    let is_open = |&symbol: &SymbolIndex| {
        let Entry { place, kind, .. } = symbols[symbol];
        matches!(place, Place::Unclaimed | Place::Undefined)
            && kind == SymbolKind::NoType
            && !lists.untyped.contains(&symbol)
    };
    referred.filter(is_open).collect()
}

impl SymbolOrder {
    #[inline(never)]
    pub fn new(model: &Model, order: &Order) -> Result<Self, Error> {
        let mut this = Self {
            symbols: vec![0; model.symbols.len()],
            section_symbols: vec![0; model.sections.len()],
            bare_signatures: Map::default(),
            section_signatures: Map::default(),
            thread_locals: thread_locals(model),
            files: 0,
            first_local: 0,
            first_descriptor_signature: 0,
            first_global: 0,
            count: 0,
            needs_extended_indices: false,
            uses_gnu_extensions: false,
        };
        this.want_referenced(model)?;
        this.want_signatures(model, order);
        this.number(model, order);
        Ok(this)
    }

    /// Marks the symbols that relocations and symbol lists refer to.
    fn want_referenced(&mut self, model: &Model) -> Result<(), Error> {
        let (of_sections, of_symbols) = (&mut self.section_symbols[..], &mut self.symbols[..]);
        visit_references(model, |needed| match needed {
            Needed::SectionSymbol(section) => of_sections[section.get()] = WANTED,
            Needed::Symbol(symbol) => of_symbols[symbol.get()] = WANTED,
        })
    }

    /// Finds the bare signatures, and marks the symbol that will stand for each.
    fn want_signatures(&mut self, model: &Model, order: &Order) {
        let Model { sections, symbols, .. } = model;
        let is_bare = |signature: SymbolIndex| {
            self.symbols[signature.get()] == 0 && symbols[signature].place == Place::Unclaimed
        };
        let managed = sections.groups.iter().zip(order.groups.iter().copied());
        let raw =
            sections.raw_groups.iter().map(|(at, table)| (&table.key, order.contents[at.get()]));
        for (key, group_index) in managed.chain(raw).filter(|(key, _)| is_bare(key.signature)) {
            self.bare_signatures.entry(key.signature).or_insert(group_index);
        }
        if self.bare_signatures.is_empty() {
            return;
        }
        for (index, section) in sections.iter() {
            let Some(group) = section.group else { continue };
            let signature = sections.groups[group.get()].signature;
            if section.name().is(symbols.name(signature), symbols)
                && self.bare_signatures.swap_remove(&signature).is_some()
            {
                self.section_signatures.insert(signature, index);
                self.section_symbols[index.get()] = WANTED;
            }
        }
        for signature in self.bare_signatures.keys() {
            self.symbols[signature.get()] = WANTED;
        }
    }

    /// The run that a symbol is written in, if it is written.
    #[inline]
    fn run(&self, index: SymbolIndex, entry: &Entry) -> Option<Run> {
        match entry.place {
            Place::SectionHandle | Place::Renamed => None,
            Place::Unclaimed if self.symbols[index.get()] == 0 => None,
            Place::Unclaimed if self.bare_signatures.contains_key(&index) => Some(Run::Locals),
            _ if entry.binding != Binding::Local => Some(Run::Globals),
            _ if entry.kind == SymbolKind::File => Some(Run::Files),
            _ => Some(Run::Locals),
        }
    }

    /// Gives every symbol that is written its final index.
    fn number(&mut self, model: &Model, order: &Order) {
        // Where a run starts depends on the sizes of those before it. So we first store each
        // symbol's run in the top two bits and its position in that run, from 1, in the rest. Once
        // all runs are counted, a second pass turns these into indices.
        const RUN_SHIFT: u32 = 30;
        let mut counts = [0; 3];
        let mut last_section = None;
        for (index, entry) in model.symbols.iter() {
            let Some(run) = self.run(index, entry) else {
                // A renamed symbol may have been wanted, but only its new name is written.
                self.symbols[index.get()] = 0;
                continue;
            };
            counts[run as usize] += 1;
            self.symbols[index.get()] = (run as u32) << RUN_SHIFT | counts[run as usize];
            last_section = last_section.max(entry.section);
            self.uses_gnu_extensions |=
                defaults::is_gnu_extension(entry.binding as u8, entry.kind as u8);
        }
        let [files, locals, globals] = counts;
        self.files = files;

        let mut next = 1 + files;
        for (position, index) in self.section_symbols.iter_mut().enumerate() {
            if *index == WANTED {
                (*index, next) = (next, next + 1);
                last_section = last_section.max(Some(SectionIndex::new(position)));
            }
        }
        self.first_local = next;
        self.first_descriptor_signature = next + locals;
        self.first_global =
            self.first_descriptor_signature + order.grouped_descriptors.len() as u32;
        self.count = self.first_global + globals;

        let starts = [1, self.first_local, self.first_global];
        for index in self.symbols.iter_mut().filter(|index| **index != 0) {
            *index = starts[(*index >> RUN_SHIFT) as usize] + (*index & ((1 << RUN_SHIFT) - 1)) - 1;
        }

        // `.symtab_shndx` is needed if any symbol is in a section with too high an index.
        let highest = (last_section.map(|section| order.contents[section.get()]).into_iter())
            .chain(order.grouped_descriptors.last().map(|descriptor| descriptor.1))
            .chain(self.bare_signatures.values().copied())
            .max();
        self.needs_extended_indices = highest >= Some(object::elf::SHN_LORESERVE.into());
    }

    /// The symbols of one run, in order.
    #[inline]
    pub fn in_run(&self, run: Run) -> impl Iterator<Item = SymbolIndex> {
        let range = match run {
            Run::Files => 1..1 + self.files,
            Run::Locals => self.first_local..self.first_descriptor_signature,
            Run::Globals => self.first_global..self.count,
        };
        let count = range.len();
        let members =
            self.symbols.iter().enumerate().filter(move |(_, index)| range.contains(index));
        members.map(|(position, _)| SymbolIndex::new(position)).take(count)
    }

    /// The symbol index by which a relocation or `.llvm_addrsig` refers to `referent`.
    #[inline(always)]
    pub fn of_referent(&self, referent: Referent, model: &Model) -> u32 {
        match referent.unpack() {
            Referred::SectionOf(symbol) => {
                model.symbols[symbol].section.map_or(0, |at| self.section_symbols[at.get()])
            }
            Referred::Symbol(symbol) => match self.symbols[symbol.get()] {
                0 => self.symbols[model.symbols.written(symbol).get()],
                index => index,
            },
            Referred::Nothing => 0,
        }
    }

    /// The symbol index that goes in the `sh_info` of a group with this signature.
    #[inline(always)]
    pub fn of_signature(&self, signature: SymbolIndex, model: &Model) -> u32 {
        match self.symbols[signature.get()] {
            0 if model.symbols[signature].place == Place::Renamed => {
                self.symbols[model.symbols.written(signature).get()]
            }
            0 => self.section_symbols[self.section_signatures[&signature].get()],
            index => index,
        }
    }
}
