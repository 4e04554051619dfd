//! Turns the model's sections and symbols into csects and labels, as clang lays them out with
//! `-ffunction-sections`.
//!
//! A section that holds just the item that it is named after becomes a csect with that item's
//! symbol. Any other becomes a private csect with the section's name, and its symbols become
//! labels.

use std::borrow::Cow;

use super::{Class, CsectIndex, Defined, Home, Name, NameIndex, Plan, Pointer, code_name};
use crate::format::counters::{COUNTER_SECTION, NAME_SECTION, RECORD_SECTION};
use crate::format::target::{Effect, RelocationType};
use crate::util::hash::{Map, Set};
use crate::write::index::{SectionIndex, SymbolIndex};
use crate::write::sections::name::Prefix;
use crate::write::sections::{Referred, SectionFlags, SectionRecord, SectionType};
use crate::write::symbols::{Binding, Entry, Place, SymbolKind, Visibility};

impl<'a> Plan<'a> {
    /// Adds a csect or a label for all that the object defines.
    pub(super) fn add_definitions(&mut self) {
        let (symbols, sections) = (self.model.symbols, self.model.sections);
        let mut members = vec![Vec::new(); sections.len()];
        for (index, entry) in symbols.iter() {
            match (entry.place, entry.section) {
                (Place::InSection, Some(section)) => members[section.get()].push(index),
                (Place::Common, _) => self.add_common(index, entry),
                _ => {}
            }
        }
        let (relocated, referred) = self.survey_relocations();
        for ((index, section), members) in sections.iter().zip(&members) {
            if section.size > 0 || !members.is_empty() || referred.contains(&index) {
                let class = self.class_of(section, members, relocated.contains(&index));
                self.add_section(index, class, members);
            }
        }
        for piece in (0..sections.store.piece_count()).map(|at| sections.store.piece(at)) {
            let csect = &mut self.csects[self.of_section[&piece.section].0];
            csect.bytes.extend_from_slice(&sections.store.bytes[piece.bytes]);
        }
        self.add_descriptors(members.into_iter().flatten());
    }

    /// The sections that hold an address which the loader must relocate, and those that a
    /// relocation refers to as a whole.
    fn survey_relocations(&self) -> (Set<SectionIndex>, Set<SectionIndex>) {
        let (store, mut found) = (&self.model.sections.store, (Set::default(), Set::default()));
        for piece in (0..store.piece_count()).map(|at| store.piece(at)) {
            for relocation in piece.relocations {
                let kind = self.model.target.xcoff_relocation(store.detail(relocation).0);
                if kind.is_some_and(|it| matches!(it.effect, Effect::Add | Effect::Subtract)) {
                    found.0.insert(piece.section);
                }
                if let Referred::SectionOf(symbol) = relocation.referent.unpack() {
                    found.1.extend(self.model.symbols[symbol].section);
                }
            }
        }
        found
    }

    fn class_of(
        &self,
        section: &SectionRecord,
        members: &[SymbolIndex],
        has_address: bool,
    ) -> Class {
        let header = self.model.sections.header(section);
        let is_local = |&symbol: &SymbolIndex| self.model.symbols[symbol].binding == Binding::Local;
        if header.flags.contains(SectionFlags::EXECUTE) {
            Class::Code
        } else if header.kind == SectionType::NOBITS {
            // A symbol in `.bss` that other objects see would be common: a second definition of it
            // would be no error.
            if members.iter().all(is_local) { Class::ZeroFilled } else { Class::Writable }
        } else if header.flags.contains(SectionFlags::WRITE) || has_address {
            // Constants go in `.text`, which the loader does not relocate.
            Class::Writable
        } else {
            Class::ReadOnly
        }
    }

    fn add_section(&mut self, index: SectionIndex, class: Class, members: &[SymbolIndex]) {
        let (symbols, section) = (self.model.symbols, self.model.sections.get(index));
        let name = section.name();
        let owner = members.iter().copied().find(|&symbol| {
            name.prefix != Prefix::None
                && symbols.interned(symbol) == symbols.interned(name.stem)
                && (symbols[symbol].value, symbols[symbol].size) == (0, section.size)
        });
        let own_name = match owner {
            Some(owner) => self.name_of_contents(owner),
            None => Name::private(name.spelled(symbols).into_bytes()),
        };
        let needs_words = class == Class::Code || name.is(NAME_SECTION, symbols);
        let align = section.align().max(if needs_words { 4 } else { 1 });
        let csect = self.add_csect(own_name, class, section.size, align);
        self.of_section.insert(index, csect);

        // `.bss` can have no labels. Counters and records get none, so that the binder has nothing
        // in their csects to take for another object's copy.
        let hides_locals = class == Class::ZeroFilled
            || [COUNTER_SECTION, RECORD_SECTION].iter().any(|it| name.is(it, symbols));
        for &symbol in members {
            let Entry { value, binding, .. } = symbols[symbol];
            let contents = if Some(symbol) == owner || (hides_locals && binding == Binding::Local) {
                Pointer { name: self.csects[csect.0].name, addend: value as i64 }
            } else {
                self.add_label(self.name_of_contents(symbol), csect, value).into()
            };
            self.defined.insert(symbol, Defined { contents, descriptor: None });
        }
    }

    fn add_common(&mut self, symbol: SymbolIndex, entry: &Entry) {
        let csect = self.add_csect(self.name_of(symbol), Class::Common, entry.size, entry.value);
        let contents = self.csects[csect.0].name.into();
        self.defined.insert(symbol, Defined { contents, descriptor: None });
    }

    /// Gives each function among `symbols` its descriptor. Aliases share one, so that pointers to
    /// them are equal.
    fn add_descriptors(&mut self, symbols: impl Iterator<Item = SymbolIndex>) {
        let mut by_code: Map<_, CsectIndex> = Map::default();
        for symbol in symbols {
            if !self.is_function(symbol) {
                continue;
            }
            let Entry { section, value, size, .. } = self.model.symbols[symbol];
            let name = self.name_of(symbol);
            let descriptor = match by_code.get(&(section, value, size)) {
                Some(&csect) => self.add_label(name, csect, 0),
                None => {
                    let pointers = [self.defined[&symbol].contents, self.toc_anchor().into()];
                    let csect = self.add_pointers(name, Class::Descriptor, &pointers, 3);
                    by_code.insert((section, value, size), csect);
                    self.csects[csect.0].name
                }
            };
            self.defined[&symbol].descriptor = Some(descriptor);
        }
    }

    /// Adds a csect of `slots` pointers, of which those after `pointers` are null.
    pub(super) fn add_pointers(
        &mut self,
        name: Name<'a>,
        class: Class,
        pointers: &[Pointer],
        slots: u64,
    ) -> CsectIndex {
        let size = self.model.target.pointer_size() as u64;
        let csect = self.add_csect(name, class, slots * size, size);
        self.csects[csect.0].bytes.resize((slots * size) as usize, 0);
        for (slot, &to) in (0..).zip(pointers) {
            self.add_field(csect, slot * size, RelocationType::XCOFF_POS, to);
        }
        csect
    }

    /// The symbol of the TOC's start, which is added on first use.
    pub(super) fn toc_anchor(&mut self) -> NameIndex {
        if let Some(anchor) = self.toc_anchor {
            return anchor;
        }
        let csect = self.add_csect(Name::private(b"TOC"), Class::TocAnchor, 0, 4);
        *self.toc_anchor.insert(self.csects[csect.0].name)
    }

    fn is_function(&self, symbol: SymbolIndex) -> bool {
        let (entry, sections) = (self.model.symbols[symbol], self.model.sections);
        let is_code = |at| sections.header(sections.get(at)).flags.contains(SectionFlags::EXECUTE);
        entry.kind == SymbolKind::Function && entry.section.is_some_and(is_code)
    }

    /// A symbol of the model, under its own name.
    ///
    /// XCOFF has no groups and no unique symbols. A weak symbol does their job: of several copies,
    /// the binder uses the first.
    pub(super) fn name_of(&self, symbol: SymbolIndex) -> Name<'a> {
        let (entry, sections) = (self.model.symbols[symbol], self.model.sections);
        let is_comdat = entry.section.is_some_and(|at| sections.get(at).group.is_some());
        let text = Cow::Borrowed(self.model.symbols.name(symbol));
        let binding = match entry.binding {
            Binding::Local => return Name::private(text),
            Binding::Global if !is_comdat => Binding::Global,
            _ => Binding::Weak,
        };
        let visibility = Visibility::of(entry.other);
        Name { text, binding, visibility, home: Home::Elsewhere(object::xcoff::XMC_UA) }
    }

    /// The symbol of the code or data itself.
    fn name_of_contents(&self, symbol: SymbolIndex) -> Name<'a> {
        let name = self.name_of(symbol);
        if self.is_function(symbol) { Name { text: code_name(&name.text), ..name } } else { name }
    }
}
