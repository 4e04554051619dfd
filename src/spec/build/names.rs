//! Resolves the names and ids by which a spec's items refer to one another.
//!
//! An item usually refers to another by name. But ELF lets local symbols and sections share a name,
//! so an item or label may also have an `id`, which is unique in the spec and never reaches the
//! file. A reference may point to a later item, so [`Names::new`] makes the handles of everything
//! with an id before any item is added.
//!
//! A reference to a **symbol** means the first of these that exists:
//!
//! 1. the symbol with that id;
//! 2. for `__profc_<id>`, the counters of the function with that id;
//! 3. the symbol of that name that has an id, unless one without an id has the name too;
//! 4. the object's ordinary symbol of that name, which need not be defined.
//!
//! A reference to a **section** means the section of the item with that id, or else what has that
//! name and the highest [`Rank`].
//!
//! In both cases, a name that fits several things equally well is an error.

use std::borrow::Cow;

use super::outline::{Outline, Role};
use crate::spec::fault::{Fault, unknown};
use crate::spec::items::Items;
use crate::spec::model::{Kind, Place};
use crate::util::escape::Quoted;
use crate::util::hash::{Map, Set};
use crate::write::{Counters, Object, SectionId, SectionRef, SymbolId};

/// What an id stands for.
#[derive(Clone, Copy)]
enum Handle {
    Symbol(SymbolId),
    /// With the place of its item.
    Section(SectionId, Place),
}

/// Maps each name to what it stands for, or to `None` if it is ambiguous.
pub(super) type Candidates<'s, T> = Map<Cow<'s, str>, Option<T>>;

/// What a name for a section can come from. Where it has several meanings, the last of these wins.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Rank {
    /// The `section` key of a function or data item.
    Mentioned,
    SectionWithId,
    /// A function or data item, which stands for the section that it is in.
    Symbol,
    PlainSection,
}

/// The names by which a section can be referred to.
#[derive(Default)]
struct Sections<'s> {
    ranked: Map<Cow<'s, str>, (Rank, Option<SectionRef>)>,
    /// The functions that have no `section` key, which `.text.<name>` refers to as a last resort.
    own_text: Candidates<'s, SectionRef>,
}

impl<'s> Sections<'s> {
    fn add(&mut self, name: Cow<'s, str>, rank: Rank, section: SectionRef) {
        let known = self.ranked.entry(name).or_insert((rank, Some(section)));
        if rank > known.0 {
            *known = (rank, Some(section));
        } else if rank == known.0 && known.1 != Some(section) {
            known.1 = None;
        }
    }

    fn get(&self, name: &str) -> Option<Option<SectionRef>> {
        let own_text = || self.own_text.get(name.strip_prefix(".text.")?).copied();
        self.ranked.get(name).map(|known| known.1).or_else(own_text)
    }
}

/// Records that `name` can mean `new`. If it can already mean something else, it becomes ambiguous.
pub(super) fn add_candidate<'s, T: PartialEq>(
    candidates: &mut Candidates<'s, T>,
    name: impl Into<Cow<'s, str>>,
    new: T,
) {
    let name = name.into();
    match candidates.get_mut(&name) {
        Some(old) if old.as_ref() != Some(&new) => *old = None,
        Some(_) => {}
        None => drop(candidates.insert(name, Some(new))),
    }
}

/// Unwraps a value of [`Candidates`], or reports that `name` is ambiguous.
pub(super) fn unambiguous<T>(candidate: Option<T>, name: &str) -> Result<T, Fault> {
    let message = || format!("several items are called {}; refer to one by its `id`", Quoted(name));
    candidate.ok_or_else(|| Fault::new(message()))
}

/// The tables that resolve references. Most specs have no ids, and then a symbol's name is simply
/// looked up in the object's own table.
pub(super) struct Names<'b, 's> {
    items: &'b dyn Items<'s>,
    /// It is made on first use, unless it was given.
    outline: Option<Outline<'s>>,
    /// Whether the outline was known before the first item was added.
    is_prepared: bool,
    /// Whether something has been met that needs it to have been.
    needs_preparing: bool,
    ids: Map<Cow<'s, str>, Handle>,
    /// The symbols that have an id, by their names. A name is left out if a symbol without an id
    /// has it too, because the name then means that symbol.
    distinct_symbols: Candidates<'s, SymbolId>,
    /// The counters of the functions that have an id. They are declared in advance, so that any
    /// item can refer to them as `__profc_<id>`.
    counters: Map<SymbolId, Counters>,
    /// The handle of each section item, by the item's position in the spec.
    section_handles: Map<usize, SectionId>,
    /// It is built on first use.
    sections: Option<Sections<'s>>,
    /// The defined symbols whose names could be taken for something else. It is built on first use.
    doubtful: Option<Set<Cow<'s, str>>>,
}

impl<'b, 's> Names<'b, 's> {
    /// Makes the handles of everything in `outline` that has an id, and checks that the ids are
    /// unique.
    pub fn new(
        items: &'b dyn Items<'s>,
        outline: Option<Outline<'s>>,
        object: &mut Object,
    ) -> Result<Self, Fault> {
        let (ids, distinct_symbols, counters, section_handles) = Default::default();
        let mut names = Self {
            items,
            outline: None,
            is_prepared: outline.is_some(),
            needs_preparing: false,
            ids,
            distinct_symbols,
            counters,
            section_handles,
            sections: None,
            doubtful: None,
        };
        if let Some(outline) = &outline {
            names.declare_ids(outline, object)?;
        }
        Ok(Self { outline, ..names })
    }

    fn declare_ids(&mut self, outline: &Outline<'s>, object: &mut Object) -> Result<(), Fault> {
        for entry in &outline.entries {
            let Some(id) = &entry.id else { continue };
            let handle = if entry.is_section() {
                Handle::Section(self.section_handle(entry.item.position, object)?, entry.item)
            } else {
                let name = &*entry.name;
                let symbol =
                    if entry.is_local { object.distinct_symbol(name) } else { object.symbol(name) };
                let symbol = symbol.map_err(|error| entry.blame("name", error))?;
                add_candidate(&mut self.distinct_symbols, entry.name.0.clone(), symbol);
                if let Some(count) = entry.counters {
                    let counters = object.declare_counters(symbol, count);
                    self.counters
                        .insert(symbol, counters.map_err(|it| entry.blame("counters", it))?);
                }
                Handle::Symbol(symbol)
            };
            if self.ids.insert(id.0.clone(), handle).is_some() {
                return Err(entry.blame("id", format!("the id {} is taken", Quoted(&**id))));
            }
        }
        for entry in outline.entries.iter().filter(|it| it.id.is_none() && !it.is_section()) {
            if let Some(Handle::Symbol(_)) = self.ids.get(&*entry.name) {
                let name = Quoted(&*entry.name);
                let message = format!("{name} is another symbol's id; give this one an id too");
                return Err(entry.blame("name", message));
            }
            self.distinct_symbols.swap_remove(&*entry.name);
        }
        Ok(())
    }

    /// Fails, so that the object is started again, unless the outline was known from the start.
    pub fn require_outline(&mut self) -> Result<(), Fault> {
        self.needs_preparing |= !self.is_prepared;
        if self.is_prepared { Ok(()) } else { Err(Fault::new("the items need an outline")) }
    }

    /// Whether `fault` may be only for want of the outline. Besides those of `require_outline`, that
    /// is so of one in the key `section`, whose value may be the id of a later item.
    pub fn may_be_mended_by_outline(&self, fault: &Fault) -> bool {
        self.needs_preparing || (self.outline.is_none() && fault.last_key() == Some("section"))
    }

    pub fn take_outline(&mut self) -> Option<Outline<'s>> {
        self.outline.take()
    }

    /// Makes the outline if there is none yet.
    fn outline(&mut self) -> Result<&Outline<'s>, Fault> {
        if self.outline.is_none() {
            // A fault in another item is found again, and blamed rightly, after the new start.
            self.outline = Outline::of(self.items).ok();
            if self.outline.as_ref().is_none_or(Outline::affects_every_item) {
                self.require_outline()?;
            }
        }
        self.outline.as_ref().ok_or_else(|| Fault::new("the items have no outline"))
    }

    /// The item for `.text`, which goes before all others.
    pub fn text_item(&self) -> Option<Place> {
        self.outline.as_ref()?.text
    }

    /// The handle of the symbol that an item or label with this name and id defines.
    #[inline]
    pub fn defined(
        &self,
        name: &str,
        id: Option<&str>,
        object: &mut Object,
    ) -> Result<SymbolId, Fault> {
        match id.and_then(|id| self.ids.get(id)) {
            Some(&Handle::Symbol(handle)) => Ok(handle),
            _ => object.symbol(name).map_err(|error| Fault::at("name", error)),
        }
    }

    /// The counters of a function item. They are declared here unless `new` has declared them.
    pub fn counters(
        &self,
        function: SymbolId,
        count: u32,
        object: &mut Object,
    ) -> Result<Counters, Fault> {
        match self.counters.get(&function) {
            Some(&declared) => Ok(declared),
            None => object
                .declare_counters(function, count)
                .map_err(|error| Fault::at("counters", error)),
        }
    }

    /// The handle of the section item at this position in the spec.
    pub fn section_handle(
        &mut self,
        position: usize,
        object: &mut Object,
    ) -> Result<SectionId, Fault> {
        if let Some(&handle) = self.section_handles.get(&position) {
            return Ok(handle);
        }
        let handle = object.declare_section().map_err(Fault::new)?;
        self.section_handles.insert(position, handle);
        Ok(handle)
    }

    /// The section item with this id.
    #[inline]
    pub fn section_item(&self, id: &str) -> Option<(SectionId, Place)> {
        match *self.ids.get(id)? {
            Handle::Section(handle, place) => Some((handle, place)),
            Handle::Symbol(_) => None,
        }
    }

    /// Resolves a reference to a symbol, by the rules at the top of this file.
    #[inline]
    pub fn symbol(&self, name: &str, object: &mut Object) -> Result<SymbolId, Fault> {
        if !self.counters.is_empty()
            && !self.ids.contains_key(name)
            && let Some(function) = name.strip_prefix("__profc_")
            && let Some(counters) = self.counters.get(&self.plain_symbol(function, object)?)
        {
            return Ok(counters.symbol());
        }
        self.plain_symbol(name, object)
    }

    /// Like `symbol`, but without the rule for `__profc_<id>`.
    #[inline]
    fn plain_symbol(&self, name: &str, object: &mut Object) -> Result<SymbolId, Fault> {
        match (self.ids.get(name), self.distinct_symbols.get(name)) {
            (Some(&Handle::Symbol(handle)), _) => Ok(handle),
            (_, Some(&candidate)) => unambiguous(candidate, name),
            _ => object.symbol(name).map_err(Fault::new),
        }
    }

    /// Whether some item or label has this name, which is `true` or `false` or starts with a dot.
    pub fn is_defined(&mut self, name: &str) -> Result<bool, Fault> {
        if self.doubtful.is_none() {
            let symbols = self.outline()?.entries.iter().filter(|entry| !entry.is_section());
            let names = symbols.map(|entry| &entry.name.0);
            let is_doubtful =
                |name: &str| name.starts_with('.') || matches!(name, "true" | "false");
            self.doubtful = Some(names.filter(|name| is_doubtful(name)).cloned().collect());
        }
        Ok(self.doubtful.as_ref().is_some_and(|names| names.contains(name)))
    }

    /// Whether `name`, given where a symbol is expected, is clearly a section.
    #[inline]
    pub fn is_only_a_section(&mut self, name: &str, object: &mut Object) -> Result<bool, Fault> {
        Ok(self.section_item(name).is_some()
            || (name.starts_with('.')
                && !self.is_defined(name)?
                && self.sections(object)?.get(name).is_some()))
    }

    /// Whether some item is, or is in, a section of this name.
    pub fn has_section(&mut self, name: &str, object: &mut Object) -> Result<bool, Fault> {
        Ok(self.sections(object)?.get(name).is_some())
    }

    /// The section of the item with this id or name, or else the section with this name.
    pub fn section(&mut self, name: &str, object: &mut Object) -> Result<SectionRef, Fault> {
        match self.ids.get(name) {
            Some(&Handle::Section(handle, _)) => return Ok(handle.into()),
            Some(&Handle::Symbol(handle)) => return Ok(SectionRef::of(handle)),
            None => {}
        }
        let sections = self.sections(object)?;
        let Some(candidate) = sections.get(name) else {
            let texts: Vec<_> = sections.own_text.keys().map(|it| format!(".text.{it}")).collect();
            let known = texts.iter().map(|it| &**it).chain(sections.ranked.keys().map(|it| &**it));
            return Err(Fault::new(unknown("item or section", name, known)));
        };
        unambiguous(candidate, name)
    }

    fn sections(&mut self, object: &mut Object) -> Result<&Sections<'s>, Fault> {
        if self.sections.is_none() {
            self.outline()?;
            let outline = self.outline.take();
            let sections = outline.as_ref().map(|it| self.index_sections(it, object)).transpose();
            self.outline = outline;
            self.sections = sections?;
        }
        Ok(self.sections.get_or_insert_default())
    }

    fn index_sections(
        &mut self,
        outline: &Outline<'s>,
        object: &mut Object,
    ) -> Result<Sections<'s>, Fault> {
        let (mut sections, mut seen) = (Sections::default(), Set::default());
        for entry in &outline.entries {
            let name = entry.name.0.clone();
            if entry.is_section() {
                let rank =
                    if entry.id.is_none() { Rank::PlainSection } else { Rank::SectionWithId };
                sections.add(name, rank, self.section_handle(entry.item.position, object)?.into());
            } else if let Role::Item(kind @ (Kind::Function | Kind::Data)) = entry.role {
                let symbol = self.defined(&name, entry.id.as_deref(), object);
                let section = SectionRef::of(symbol.map_err(|fault| Fault::new(fault.message()))?);
                sections.add(name.clone(), Rank::Symbol, section);
                match entry.section.as_deref() {
                    None if kind == Kind::Function => {
                        add_candidate(&mut sections.own_text, name, section)
                    }
                    // Ungrouped items that name the same section share it, so only the first is
                    // recorded. A grouped item may be in another section of that name.
                    Some(name) if entry.is_grouped || seen.insert(name) => {
                        sections.add(name.to_owned().into(), Rank::Mentioned, section)
                    }
                    _ => {}
                }
            }
        }
        Ok(sections)
    }
}
