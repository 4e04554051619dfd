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
//! In both cases, a name that fits several things equally well is an error. So if two local
//! functions are called `helper`, with the ids `a` and `b`, then `{ call = "a" }` calls the first,
//! `section = "b"` is the section of the second, and `{ call = "helper" }` is refused.

use super::directory::Directory;
use super::outline::{LazyOutline, Outline};
use crate::spec::fault::{Fault, unknown};
use crate::spec::model::scalars::Text;
use crate::spec::model::{Item, Kind};
use crate::util::escape::Quoted;
use crate::util::hash::{Map, Set};
use crate::write::{Counters, Error, Object, SectionId, SectionRef, SymbolId};

/// What an id stands for.
#[derive(Clone, Copy)]
enum Handle {
    Symbol(SymbolId),
    /// With the position of its item.
    Section(SectionId, usize),
}

/// What a name for a section can come from. Where it has several meanings, the last of these wins.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Rank {
    /// The `.text.<name>` of a function that has no `section` key.
    Implied,
    /// The `section` key of a function or data item.
    Mentioned,
    SectionWithId,
    /// A function or data item, which stands for the section that it is in.
    Symbol,
    PlainSection,
}

type Sections<'b> = Directory<'b, SectionRef, Rank>;

/// The tables that resolve references. Most specs have no ids, and then a symbol's name is simply
/// looked up in the object's own table.
pub(super) struct Names<'b, 's> {
    outline: &'b LazyOutline<'b, 's>,
    /// Whether the outline was known before the first item was added.
    is_prepared: bool,
    ids: Map<&'b str, Handle>,
    /// The symbols that have an id, by their names. A name is left out if a symbol without an id
    /// has it too, because the name then means that symbol.
    distinct_symbols: Directory<'b, SymbolId>,
    /// The counters of the functions that have an id. They are declared in advance, so that any
    /// item can refer to them as `__profc_<id>`.
    counters: Map<SymbolId, Counters>,
    /// The handle of each section item, by the item's position in the spec.
    section_handles: Map<usize, SectionId>,
    /// It is built on first use.
    sections: Option<Sections<'b>>,
}

impl<'b, 's> Names<'b, 's> {
    /// If the outline has been made, this makes the handles of everything that has an id, and checks
    /// that the ids are unique.
    pub fn new(outline: &'b LazyOutline<'b, 's>, object: &mut Object) -> Result<Self, Fault> {
        let mut names = Self {
            outline,
            is_prepared: outline.if_made().is_some(),
            ids: Map::default(),
            distinct_symbols: Directory::default(),
            counters: Map::default(),
            section_handles: Map::default(),
            sections: None,
        };
        if let Some(outline) = outline.if_made() {
            names.declare_ids(outline, object)?;
        }
        Ok(names)
    }

    fn declare_ids(&mut self, outline: &'b Outline<'s>, object: &mut Object) -> Result<(), Fault> {
        for entry in &outline.entries {
            let (Some(id), site) = (entry.id.as_deref(), entry.site) else { continue };
            let handle = if entry.kind == Kind::Section {
                Handle::Section(self.section_handle(site.item, object)?, site.item)
            } else {
                let name = &*entry.name;
                let symbol =
                    if entry.is_local { object.distinct_symbol(name) } else { object.symbol(name) };
                let symbol = symbol.map_err(|it| site.blame(Fault::at(site.name_key(), it)))?;
                self.distinct_symbols.add(name.into(), symbol, ());
                if let Some(count) = entry.counters {
                    let counters = object.declare_counters(symbol, count);
                    let counters = counters.map_err(|it| site.blame(Fault::at("counters", it)))?;
                    self.counters.insert(symbol, counters);
                }
                Handle::Symbol(symbol)
            };
            if self.ids.insert(id, handle).is_some() {
                return Err(site.blame(Fault::at("id", format!("the id {} is taken", Quoted(id)))));
            }
        }
        for entry in outline.entries.iter().filter(|it| it.id.is_none() && it.kind != Kind::Section)
        {
            if let Some(Handle::Symbol(_)) = self.ids.get(&*entry.name) {
                let name = Quoted(&*entry.name);
                let message = format!("{name} is another symbol's id; give this one an id too");
                return Err(entry.site.blame(Fault::at(entry.site.name_key(), message)));
            }
            self.distinct_symbols.remove(&entry.name);
        }
        Ok(())
    }

    /// It fails, so that the object is started again, if the outline turns out to have been needed
    /// from the start.
    pub fn outline(&self) -> Result<&'b Outline<'s>, Fault> {
        let outline = self.outline.get()?;
        if outline.affects_every_item && !self.is_prepared {
            return Err(Fault::new("the items need an outline"));
        }
        Ok(outline)
    }

    /// The handle of the symbol that an item or label with this name and id defines.
    pub fn defined(
        &self,
        name: &str,
        id: Option<&str>,
        object: &mut Object,
    ) -> Result<SymbolId, Error> {
        match id.and_then(|id| self.ids.get(id)) {
            Some(&Handle::Symbol(handle)) => Ok(handle),
            _ => object.symbol(name),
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

    /// The functions whose `lsda` is this data item, or a label in it.
    pub fn users_of_table(&self, data: &Item) -> Result<Vec<&'b Item<'s>>, Fault> {
        let all = self.outline.if_made().map(|it| &it.table_users);
        let Some(all) = all.filter(|it| !it.is_empty()) else { return Ok(Vec::new()) };
        let mut users = Vec::new();
        let mut add = |id: &Option<Text>, name: &Text| {
            users.extend(id.iter().chain([name]).flat_map(|key| all.get(&**key)).flatten())
        };
        add(&data.id, &data.name);
        data.each_label(|_, _, label| add(&label.id, &label.name))?;
        Ok(users)
    }

    /// The handle and position of the section item with this id.
    pub fn section_item(&self, id: &str) -> Option<(SectionId, usize)> {
        match *self.ids.get(id)? {
            Handle::Section(handle, position) => Some((handle, position)),
            Handle::Symbol(_) => None,
        }
    }

    /// Resolves a reference to a symbol, by the rules at the top of this file.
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
    fn plain_symbol(&self, name: &str, object: &mut Object) -> Result<SymbolId, Fault> {
        if let Some(&Handle::Symbol(handle)) = self.ids.get(name) {
            return Ok(handle);
        }
        self.distinct_symbols.get(name).unwrap_or_else(|| object.symbol(name).map_err(Fault::new))
    }

    /// Whether some item or label has this name, which is `true` or `false` or starts with a dot.
    pub fn is_defined(&self, name: &str) -> Result<bool, Fault> {
        Ok(self.outline()?.misleading_names.contains(name))
    }

    /// Whether `name`, given where a symbol is expected, is clearly a section.
    pub fn is_only_a_section(&mut self, name: &str, object: &mut Object) -> Result<bool, Fault> {
        Ok(self.section_item(name).is_some()
            || (name.starts_with('.')
                && !self.is_defined(name)?
                && self.has_section(name, object)?))
    }

    /// Whether some item is, or is in, a section of this name.
    pub fn has_section(&mut self, name: &str, object: &mut Object) -> Result<bool, Fault> {
        Ok(self.sections(object)?.get(name).is_some())
    }

    /// The section of the item with this id or name, or else the section with this name.
    pub fn section(&mut self, name: &str, object: &mut Object) -> Result<SectionRef, Fault> {
        match self.ids.get(name) {
            Some(&Handle::Section(handle, _)) => Ok(handle.into()),
            Some(&Handle::Symbol(handle)) => Ok(SectionRef::of(handle)),
            None => {
                let sections = self.sections(object)?;
                let missing = || Fault::new(unknown("item or section", name, sections.names()));
                sections.get(name).ok_or_else(missing)?
            }
        }
    }

    fn sections(&mut self, object: &mut Object) -> Result<&Sections<'b>, Fault> {
        if self.sections.is_none() {
            self.sections = Some(self.index_sections(object)?);
        }
        Ok(self.sections.get_or_insert_default())
    }

    fn index_sections(&mut self, object: &mut Object) -> Result<Sections<'b>, Fault> {
        let (mut sections, mut seen) = (Sections::default(), Set::default());
        for entry in &self.outline()?.entries {
            let name = &*entry.name;
            if entry.kind == Kind::Section {
                let rank =
                    if entry.id.is_none() { Rank::PlainSection } else { Rank::SectionWithId };
                sections.add(
                    name.into(),
                    self.section_handle(entry.site.item, object)?.into(),
                    rank,
                );
            } else if matches!(entry.kind, Kind::Function | Kind::Data) {
                let symbol = self.defined(name, entry.id.as_deref(), object);
                let section = SectionRef::of(symbol.map_err(Fault::new)?);
                sections.add(name.into(), section, Rank::Symbol);
                match entry.section.as_deref() {
                    None if entry.kind == Kind::Function => {
                        sections.add([".text.", name].concat().into(), section, Rank::Implied)
                    }
                    // Ungrouped items that name the same section share it, so only the first is
                    // recorded. A grouped item may be in another section of that name.
                    Some(name) if entry.is_grouped || seen.insert(name) => {
                        sections.add(name.into(), section, Rank::Mentioned)
                    }
                    _ => {}
                }
            }
        }
        Ok(sections)
    }
}
