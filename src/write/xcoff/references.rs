//! Finds the symbol that each relocation refers to, and makes the symbols that only references
//! need: undefined ones and TOC entries.
//!
//! A caller names a function as `f`, whatever the format. A branch then means its code, `.f`, and
//! any other relocation its descriptor. A caller may also write `.f` to mean the code.

use std::borrow::Cow;

use object::xcoff;

use super::{Class, CsectIndex, Field, Home, Name, NameIndex, Plan, Pointer, code_name};
use crate::format::counters::{COUNTER_PREFIX, COUNTER_SECTION, NAME_SECTION, RECORD_SECTION};
use crate::format::target::{Effect, RelocationType};
use crate::util::hash::{Map, Set};
use crate::util::limits;
use crate::write::error::{Cause, Error};
use crate::write::index::SymbolIndex;
use crate::write::sections::{Referred, StoredRelocation};
use crate::write::symbols::{Place, SymbolKind};

impl<'a> Plan<'a> {
    pub(super) fn add_references(&mut self) -> Result<(), Error> {
        self.keep_records_with_counters();
        let (symbols, store) = (self.model.symbols, &self.model.sections.store);
        let mut called = Set::default();
        for relocation in &store.relocations {
            let kind = self.model.target.xcoff_relocation(store.detail(relocation).0);
            if let Referred::Symbol(symbol) = relocation.referent.unpack()
                && kind.is_some_and(|it| it.effect == Effect::Branch)
            {
                called.insert(symbol);
            }
        }
        // Finding a pointer takes as long as its name is, so each is found once.
        let mut pointers = Map::default();
        for piece in (0..store.piece_count()).map(|at| store.piece(at)) {
            let csect = self.of_section[&piece.section];
            for relocation in piece.relocations {
                self.add_relocation(csect, relocation, &called, &mut pointers)
                    .map_err(|cause| self.blame(&self.csects[csect.0], cause))?;
            }
        }
        // A declared symbol is written even if nothing refers to it.
        for (symbol, entry) in symbols.iter() {
            if entry.place == Place::Undefined && !called.contains(&symbol) {
                self.pointer_to(symbol, false, &called);
            }
        }
        Ok(())
    }

    /// Code refers only to counters, so the binder would drop their records and names as unused.
    fn keep_records_with_counters(&mut self) {
        let csects_called = |name: &str| {
            let is_called = |at| self.model.sections.get(at).name().is(name, self.model.symbols);
            let found = self.of_section.iter().filter(|entry| is_called(*entry.0));
            Vec::from_iter(found.map(|entry| *entry.1).filter(|at| self.csects[at.0].size > 0))
        };
        let kept = [RECORD_SECTION, NAME_SECTION].map(csects_called).concat();
        let Some(&counters) = csects_called(COUNTER_SECTION).first() else { return };
        for csect in kept {
            self.add_field(
                counters,
                0,
                RelocationType::XCOFF_REF,
                self.csects[csect.0].name.into(),
            );
        }
    }

    pub(super) fn add_field(
        &mut self,
        csect: CsectIndex,
        offset: u64,
        kind: RelocationType,
        to: Pointer,
    ) {
        let kind = self.model.target.xcoff_relocation(kind).expect("the builder checked the type");
        self.csects[csect.0].fields.push(Field { offset, kind, to });
    }

    /// `called` has the symbols that some branch refers to.
    fn add_relocation(
        &mut self,
        csect: CsectIndex,
        relocation: &StoredRelocation,
        called: &Set<SymbolIndex>,
        pointers: &mut Map<(SymbolIndex, bool), Pointer>,
    ) -> Result<(), Cause> {
        let (kind, addend) = self.model.sections.store.detail(relocation);
        let effect = self.model.target.xcoff_relocation(kind).map(|it| it.effect);
        let (base, symbol) = match relocation.referent.unpack() {
            Referred::Symbol(symbol) if self.model.symbols[symbol].kind == SymbolKind::File => {
                return super::support::refuse("a relocation against a file symbol");
            }
            Referred::Symbol(symbol) => {
                let is_branch = effect == Some(Effect::Branch);
                let known = pointers.entry((symbol, is_branch));
                (*known.or_insert_with(|| self.pointer_to(symbol, is_branch, called)), Some(symbol))
            }
            Referred::SectionOf(symbol) => {
                let csect = self.of_section[&self.model.section_of(symbol)?];
                (self.csects[csect.0].name.into(), None)
            }
            Referred::Nothing => unreachable!("the builder refuses a relocation with no symbol"),
        };
        let mut to = Pointer { addend: base.addend.wrapping_add(addend), ..base };
        if let Some(Effect::Toc | Effect::TocUpper | Effect::TocLower) = effect {
            let entry = self.toc_entry(to, symbol, addend)?;
            if effect == Some(Effect::Toc) {
                self.csects[entry.0].class = Class::TocEntry;
            }
            to = self.csects[entry.0].name.into();
        }
        self.add_field(csect, relocation.offset.into(), kind, to);
        Ok(())
    }

    fn pointer_to(
        &mut self,
        symbol: SymbolIndex,
        is_branch: bool,
        called: &Set<SymbolIndex>,
    ) -> Pointer {
        let symbols = self.model.symbols;
        if let Some(defined) = self.defined.get(&symbol) {
            return defined.descriptor.filter(|_| !is_branch).map_or(defined.contents, Into::into);
        }
        // The code of a function shares the attributes that were declared for the function.
        let function = symbols.name(symbol).strip_prefix(b".");
        let function = function.map(|name| symbols.find(name));
        if let Some(defined) = function.flatten().and_then(|function| self.defined.get(&function))
            && defined.descriptor.is_some()
        {
            return defined.contents;
        }
        let is_declared = |&symbol: &SymbolIndex| symbols[symbol].place == Place::Undefined;
        let declared = [symbol].into_iter().chain(function.flatten()).find(is_declared);
        let own_text = Cow::Borrowed(symbols.name(symbol));
        let (text, class) = if function.is_some() {
            (own_text, xcoff::XMC_PR)
        } else if is_branch {
            (code_name(&own_text), xcoff::XMC_PR)
        } else if symbols[symbol].kind == SymbolKind::Function || called.contains(&symbol) {
            (own_text, xcoff::XMC_DS)
        } else {
            (own_text, xcoff::XMC_UA)
        };
        self.undefined_name(Name { text, ..self.name_of(declared.unwrap_or(symbol)) }, class).into()
    }

    fn undefined_name(&mut self, name: Name<'a>, class: xcoff::CsectAuxClass) -> NameIndex {
        if let Some(&known) = self.undefined.get(&name.text) {
            return known;
        }
        let (text, index) = (name.text.clone(), self.add_name(name, Home::Elsewhere(class)));
        self.undefined.insert(text, index);
        index
    }

    /// The TOC entry that holds `pointer`, which the caller gave as `symbol` and `addend`.
    ///
    /// The binder merges entries of one name that point to one symbol, so an addend is part of the
    /// name.
    fn toc_entry(
        &mut self,
        pointer: Pointer,
        symbol: Option<SymbolIndex>,
        addend: i64,
    ) -> Result<CsectIndex, Cause> {
        if let Some(&entry) = self.toc.get(&pointer) {
            return Ok(entry);
        }
        let plain = match symbol {
            Some(symbol) => self.model.symbols.name(symbol),
            None => &self.names[pointer.name.0].text,
        };
        self.toc_name_bytes += plain.len() as u64;
        if self.toc_name_bytes > limits::REPEATED {
            let unit = "bytes of names of TOC entries";
            return Err(Cause::LimitExceeded { limit: limits::REPEATED, unit });
        }
        // This is how clang names the entries of symbols that it does not write.
        let prefix = if plain.starts_with(COUNTER_PREFIX.as_bytes()) { "L.." } else { "" };
        let suffix = if addend == 0 { String::new() } else { format!("{addend:+}") };
        let name = Name::private([prefix.as_bytes(), plain, suffix.as_bytes()].concat());
        self.toc_anchor();
        let entry = self.add_pointers(name, Class::FarTocEntry, &[pointer], 1);
        self.toc.insert(pointer, entry);
        Ok(entry)
    }
}
