//! Resolves the names and ids by which a spec's items refer to one another.

use std::borrow::Cow;
use std::cell::OnceCell;

use crate::spec::fault::{Fault, unknown};
use crate::spec::model::{Item, Kind, list};
use crate::util::escape::Quoted;
use crate::util::hash::{Map, Set};
use crate::write::{Binding, Counters, Object, SectionId, SectionRef, SymbolId};

#[derive(Clone, Copy, PartialEq)]
enum Handle {
    Symbol(SymbolId),
    Section(SectionId),
}

/// What a name stands for; `None` if for several things.
type Candidates<'s, T> = Map<Cow<'s, str>, Option<T>>;
type Sections<'s> = Candidates<'s, SectionRef>;

fn nominate<'s, T: PartialEq>(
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

fn only<T>(candidate: Option<T>, name: &str) -> Result<T, Fault> {
    let message = || format!("several items are called {}; refer to one by its `id`", Quoted(name));
    candidate.ok_or_else(|| Fault::new(message()))
}

/// Most specs have no ids, and then a symbol's name goes straight to the object's own table.
pub(super) struct Names<'s> {
    items: &'s [Item<'s>],
    ids: Map<&'s str, Handle>,
    /// Local symbols that have an id, unless one without an id has the same name.
    distinct_symbols: Candidates<'s, SymbolId>,
    /// Those of functions that have an id, which `__profc_<id>` reaches too.
    counters: Map<SymbolId, Counters>,
    /// By the item's position.
    section_handles: Map<usize, SectionId>,
    /// What `section = "name"` may mean, made on first use.
    sections: Option<Sections<'s>>,
    /// The names of all symbols that items define, made on first use.
    defined: OnceCell<Set<&'s str>>,
}

/// A symbol that an item defines, as itself or as one of its labels.
struct Definition<'s> {
    name: &'s str,
    id: Option<&'s str>,
    is_local: bool,
    item: usize,
    label: Option<usize>,
}

impl Definition<'_> {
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
            nominate(&mut names.distinct_symbols, name, handle);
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

    /// The handle that an item or label defines.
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

    /// The counters of a function item.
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

    /// The symbol with this id or else this name, defined or not.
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

    #[inline]
    fn plain_symbol(&self, name: &str, object: &mut Object) -> Result<SymbolId, Fault> {
        match (self.ids.get(name), self.distinct_symbols.get(name)) {
            (Some(&Handle::Symbol(handle)), _) => Ok(handle),
            (_, Some(&candidate)) => only(candidate, name),
            _ => object.symbol(name).map_err(Fault::new),
        }
    }

    /// Whether some item or label has this name.
    pub fn is_defined(&self, name: &str) -> bool {
        self.defined
            .get_or_init(|| definitions(self.items).map(|it| it.name).collect())
            .contains(name)
    }

    /// Whether a name that is given as a symbol's can only be meant as a section's.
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
            Some(&candidate) => only(candidate, name),
            None => {
                Err(Fault::new(unknown("item or section", name, sections.keys().map(|key| &**key))))
            }
        }
    }

    fn sections(&mut self, object: &mut Object) -> Result<&Sections<'s>, Fault> {
        let sections = self.sections.take().map_or_else(|| self.index_sections(object), Ok)?;
        Ok(self.sections.insert(sections))
    }

    /// Each kind of name hides the kinds after it.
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
                    nominate(tier, &*item.name, self.section_handle(position).into());
                }
                Kind::Function | Kind::Data => {
                    let handle = self.defined(&item.name, item.id.as_deref(), object);
                    let section =
                        SectionRef::of(handle.map_err(|fault| Fault::new(fault.message))?);
                    nominate(&mut symbols, &*item.name, section);
                    if item.kind == Kind::Function && item.section.is_none() {
                        nominate(&mut own_text, format!(".text.{}", &*item.name), section);
                    }
                    // Items of one section name share a section unless their groups differ.
                    let is_grouped = item.comdat.is_some() || item.group.is_some();
                    if let Some(name) =
                        item.section.as_deref().filter(|&name| is_grouped || seen.insert(name))
                    {
                        nominate(&mut mentioned, name, section);
                    }
                }
                Kind::Descriptor | Kind::Symbol => {}
            }
        }
        own_text
            .extend([mentioned, sections_with_ids, symbols, plain_sections].into_iter().flatten());
        Ok(own_text)
    }
}
