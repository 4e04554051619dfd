//! Resolves the names and ids by which a spec's items refer to one another.
//!
//! An item usually refers to another by name. But ELF lets local symbols and sections share a name,
//! so an item or label may also have an `id`, which is unique in the spec and never reaches the
//! file. A reference may point to a later item, so [`Names::new`] makes the handles of all sections
//! and of all symbols with ids before any item is added.
//!
//! A reference to a **symbol** means the first of these that exists:
//!
//! 1. the symbol with that id;
//! 2. for `__profc_<id>`, the counters of the function with that id;
//! 3. the symbol of that name that has an id, unless one without an id has the name too;
//! 4. the object's ordinary symbol of that name, which need not be defined.
//!
//! A reference to a **section** means the section of the item with that id, or else what
//! [`Names::index_sections`] finds under that name.
//!
//! In both cases, a name that fits several things equally well is an error.

use std::borrow::Cow;
use std::cell::OnceCell;

use crate::spec::fault::{Fault, unknown};
use crate::spec::model::{Item, Kind, list};
use crate::util::escape::Quoted;
use crate::util::hash::{Map, Set};
use crate::write::{Binding, Counters, Object, SectionId, SectionRef, SymbolId};

/// What an id stands for.
#[derive(Clone, Copy, PartialEq)]
enum Handle {
    Symbol(SymbolId),
    Section(SectionId),
}

/// Maps each name to what it stands for, or to `None` if it is ambiguous.
type Candidates<'s, T> = Map<Cow<'s, str>, Option<T>>;
type Sections<'s> = Candidates<'s, SectionRef>;

/// Records that `name` can mean `new`. If it can already mean something else, it becomes ambiguous.
fn add_candidate<'s, T: PartialEq>(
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
fn unambiguous<T>(candidate: Option<T>, name: &str) -> Result<T, Fault> {
    let message = || format!("several items are called {}; refer to one by its `id`", Quoted(name));
    candidate.ok_or_else(|| Fault::new(message()))
}

/// The tables that resolve references. Most specs have no ids, and then a symbol's name is simply
/// looked up in the object's own table.
pub(super) struct Names<'s> {
    items: &'s [Item<'s>],
    ids: Map<&'s str, Handle>,
    /// The symbols that have an id, by their names. A name is left out if a symbol without an id
    /// has it too, because the name then means that symbol.
    distinct_symbols: Candidates<'s, SymbolId>,
    /// The counters of the functions that have an id. They are declared in advance, so that any
    /// item can refer to them as `__profc_<id>`.
    counters: Map<SymbolId, Counters>,
    /// The handle of each section item, by the item's position in the spec.
    section_handles: Map<usize, SectionId>,
    /// The names by which a section can be referred to. It is built on first use.
    sections: Option<Sections<'s>>,
    /// The names of all symbols that items define. It is built on first use.
    defined: OnceCell<Set<&'s str>>,
}

/// A symbol that the spec defines: either an item's own symbol or one of its labels.
struct Definition<'s> {
    name: &'s str,
    id: Option<&'s str>,
    is_local: bool,
    /// The position of the item in the spec.
    item: usize,
    /// For a label, its position in the item's `symbols`.
    label: Option<usize>,
}

impl Definition<'_> {
    /// A fault at `key` of the item or label that makes this definition.
    fn blame(&self, key: &'static str, message: impl ToString) -> Fault {
        let fault = Fault::at(key, message);
        match self.label {
            Some(label) => fault.in_list("symbols", label),
            None => fault,
        }
        .in_list("item", self.item)
    }
}

fn definitions<'s>(items: &'s [Item<'s>]) -> impl Iterator<Item = Definition<'s>> {
    items.iter().enumerate().flat_map(|(position, item)| {
        let own =
            matches!(item.kind, Kind::Function | Kind::Data | Kind::Symbol).then(|| Definition {
                name: &item.name,
                id: item.id.as_deref(),
                is_local: item.binding == Some(Binding::Local),
                item: position,
                label: None,
            });
        own.into_iter().chain(list(&item.symbols).iter().enumerate().map(move |(at, label)| {
            Definition {
                name: &label.name,
                id: label.id.as_deref(),
                is_local: matches!(label.binding, None | Some(Binding::Local)),
                item: position,
                label: Some(at),
            }
        }))
    })
}

impl<'s> Names<'s> {
    /// Makes the handles of all section items and of all symbols that have an id, and checks that
    /// the ids are unique.
    pub fn new(items: &'s [Item<'s>], object: &mut Object) -> Result<Self, Fault> {
        let (ids, distinct_symbols, counters, section_handles) = Default::default();
        let mut names = Self {
            items,
            ids,
            distinct_symbols,
            counters,
            section_handles,
            sections: None,
            defined: OnceCell::new(),
        };
        let taken = |id| format!("the id {} is taken", Quoted(id));

        for (position, item) in
            items.iter().enumerate().filter(|entry| entry.1.kind == Kind::Section)
        {
            let handle = object.declare_section().map_err(Fault::new)?;
            names.section_handles.insert(position, handle);
            if let Some(id) = item.id.as_deref()
                && names.ids.insert(id, Handle::Section(handle)).is_some()
            {
                return Err(Fault::at("id", taken(id)).in_list("item", position));
            }
        }
        for definition in definitions(items) {
            let Definition { name, id: Some(id), is_local, .. } = definition else { continue };
            let handle = if is_local { object.distinct_symbol(name) } else { object.symbol(name) };
            let handle = handle.map_err(|error| definition.blame("name", error))?;
            if names.ids.insert(id, Handle::Symbol(handle)).is_some() {
                return Err(definition.blame("id", taken(id)));
            }
            add_candidate(&mut names.distinct_symbols, name, handle);
            if let Some(count) =
                items[definition.item].counters.filter(|_| definition.label.is_none())
            {
                let counters = object.declare_counters(handle, count.0);
                names
                    .counters
                    .insert(handle, counters.map_err(|error| definition.blame("counters", error))?);
            }
        }
        if !names.distinct_symbols.is_empty() {
            for definition in definitions(items).filter(|definition| definition.id.is_none()) {
                if let Some(Handle::Symbol(_)) = names.ids.get(definition.name) {
                    let message = format!(
                        "{} is another symbol's id; give this one an id too",
                        Quoted(definition.name)
                    );
                    return Err(definition.blame("name", message));
                }
                names.distinct_symbols.swap_remove(definition.name);
            }
        }
        Ok(names)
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

    pub fn section_handle(&self, position: usize) -> SectionId {
        self.section_handles[&position]
    }

    /// The section item with this id.
    pub fn section_by_id(&self, id: &str) -> Option<SectionId> {
        match self.ids.get(id)? {
            Handle::Section(handle) => Some(*handle),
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

    /// Whether some item or label has this name.
    pub fn is_defined(&self, name: &str) -> bool {
        self.defined
            .get_or_init(|| definitions(self.items).map(|it| it.name).collect())
            .contains(name)
    }

    /// Whether `name`, given where a symbol is expected, is clearly a section. The caller reports
    /// that as a mistake, since it would otherwise silently become an undefined symbol.
    pub fn is_only_a_section(&mut self, name: &str, object: &mut Object) -> Result<bool, Fault> {
        Ok(self.section_by_id(name).is_some()
            || (name.starts_with('.')
                && !self.is_defined(name)
                && self.sections(object)?.contains_key(name)))
    }

    /// The section of the item with this id or name, or else the section with this name.
    pub fn section(&mut self, name: &str, object: &mut Object) -> Result<SectionRef, Fault> {
        match self.ids.get(name) {
            Some(&Handle::Section(handle)) => return Ok(handle.into()),
            Some(&Handle::Symbol(handle)) => return Ok(SectionRef::of(handle)),
            None => {}
        }
        let sections = self.sections(object)?;
        match sections.get(name) {
            Some(&candidate) => unambiguous(candidate, name),
            None => {
                Err(Fault::new(unknown("item or section", name, sections.keys().map(|key| &**key))))
            }
        }
    }

    fn sections(&mut self, object: &mut Object) -> Result<&Sections<'s>, Fault> {
        let sections = self.sections.take().map_or_else(|| self.index_sections(object), Ok)?;
        Ok(self.sections.insert(sections))
    }

    /// Builds the table of names that can refer to a section. Where a name has several meanings,
    /// the first in this list wins:
    ///
    /// 1. a section item without an id;
    /// 2. a function or data item, which stands for the section that it is in;
    /// 3. a section item with an id;
    /// 4. a section that a function or data item names in its `section` key;
    /// 5. `.text.<name>`, for a function that has no `section` key.
    fn index_sections(&self, object: &mut Object) -> Result<Sections<'s>, Fault> {
        let [mut plain_sections, mut symbols, mut sections_with_ids, mut mentioned, mut own_text] =
            [(); 5].map(|()| Map::default());
        let mut seen = Set::default();
        for (position, item) in self.items.iter().enumerate() {
            match item.kind {
                Kind::Section => {
                    let tier = if item.id.is_none() {
                        &mut plain_sections
                    } else {
                        &mut sections_with_ids
                    };
                    add_candidate(tier, &*item.name, self.section_handle(position).into());
                }
                Kind::Function | Kind::Data => {
                    let handle = self.defined(&item.name, item.id.as_deref(), object);
                    let section =
                        SectionRef::of(handle.map_err(|fault| Fault::new(fault.message))?);
                    add_candidate(&mut symbols, &*item.name, section);
                    if item.kind == Kind::Function && item.section.is_none() {
                        add_candidate(&mut own_text, format!(".text.{}", &*item.name), section);
                    }
                    // Ungrouped items that name the same section share it, so only the first is
                    // recorded. A grouped item may be in another section of that name.
                    let is_grouped = item.comdat.is_some() || item.group.is_some();
                    if let Some(name) =
                        item.section.as_deref().filter(|&name| is_grouped || seen.insert(name))
                    {
                        add_candidate(&mut mentioned, name, section);
                    }
                }
                Kind::Descriptor | Kind::Symbol => {}
            }
        }
        // Later entries overwrite earlier ones, so the tables are merged from weakest to strongest.
        own_text
            .extend([mentioned, sections_with_ids, symbols, plain_sections].into_iter().flatten());
        Ok(own_text)
    }
}
