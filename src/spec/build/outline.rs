//! What must be known of all items at once: their names and ids, and the default unit name.

use std::borrow::Cow;
use std::cell::OnceCell;

use super::site::Site;
use super::unit_name::UnitName;
use crate::format::names::TEXT;
use crate::spec::fault::Fault;
use crate::spec::items::Items;
use crate::spec::model::scalars::{Signature, Text};
use crate::spec::model::{Document, Item, Kind, Unwinding};
use crate::util::hash::{Map, Set};
use crate::write::Binding;

#[derive(Default)]
pub(super) struct Outline<'s> {
    /// The sections and symbols that the items define, in order.
    pub entries: Vec<Entry<'s>>,
    /// The names of symbols that look like a section's name, or like a boolean.
    pub misleading_names: Set<Cow<'s, str>>,
    /// For each name that is the `lsda` of some functions, the keys that name and group those.
    pub table_users: Map<Cow<'s, str>, Vec<Item<'s>>>,
    /// The position of the first item for the ungrouped `.text`.
    pub text: Option<usize>,
    /// The default unit name, if the spec needs one.
    pub unit_name: Option<String>,
    /// Whether it must be known before the first item is added.
    pub affects_every_item: bool,
}

/// A section item, the symbol of another item, or a label, which counts as a symbol item.
pub(super) struct Entry<'s> {
    pub site: Site,
    pub kind: Kind,
    pub name: Text<'s>,
    pub id: Option<Text<'s>>,
    /// The item's `section` key.
    pub section: Option<Box<str>>,
    pub counters: Option<u32>,
    pub is_local: bool,
    /// Whether the item has the key `comdat` or `group`.
    pub is_grouped: bool,
}

/// An outline that is made on first use.
pub(super) struct LazyOutline<'b, 's> {
    document: &'b Document<'s>,
    items: &'b dyn Items<'s>,
    made: OnceCell<Result<Outline<'s>, Fault>>,
}

impl<'b, 's> LazyOutline<'b, 's> {
    pub fn new(document: &'b Document<'s>, items: &'b dyn Items<'s>) -> Self {
        Self { document, items, made: OnceCell::new() }
    }

    pub fn get(&self) -> Result<&Outline<'s>, Fault> {
        let made = self.made.get_or_init(|| Outline::of(self.document, self.items));
        made.as_ref().map_err(|fault| fault.clone().sealed(true))
    }

    pub fn if_made(&self) -> Option<&Outline<'s>> {
        self.made.get()?.as_ref().ok()
    }
}

impl<'s> Outline<'s> {
    fn of(document: &Document, items: &dyn Items<'s>) -> Result<Self, Fault> {
        let (mut outline, mut unit) = (Self::default(), UnitName::default());
        let mut aliases = Map::default();
        items.each(&mut |position, item| {
            let own = item.id.as_ref().unwrap_or(&item.name);
            aliases.extend(item.alias_of.clone().map(|original| (own.0.clone(), original.0)));
            outline.text = outline.text.or(is_plain_text_section(item).then_some(position));
            outline.affects_every_item |= affects_every_item(document, item);
            outline.add_item(Site::of_item(position), item)?;
            unit.add(item)
        })?;
        outline.follow_aliases(aliases);
        Ok(Self { unit_name: unit.finish(), ..outline })
    }

    fn add_item(&mut self, site: Site, item: &Item<'s>) -> Result<(), Fault> {
        if item.kind != Kind::Descriptor {
            self.add(Entry {
                site,
                kind: item.kind,
                name: item.name.clone(),
                id: item.id.clone(),
                section: item.section.as_deref().map(Into::into),
                counters: item.counters.map(|count| count.0),
                is_local: item.binding == Some(Binding::Local),
                is_grouped: item.comdat.is_some() || item.group.is_some(),
            });
        }
        if let Some(table) = item.unwind.as_ref().and_then(Unwinding::lsda) {
            self.add_table_user(table, item);
        }
        item.each_label(|list, position, label| {
            self.add(Entry {
                site: site.in_list(list, position),
                kind: Kind::Symbol,
                name: label.name.clone(),
                id: label.id.clone(),
                section: None,
                counters: None,
                is_local: matches!(label.binding, None | Some(Binding::Local)),
                is_grouped: false,
            })
        })
    }

    fn add_table_user(&mut self, table: &Text<'s>, function: &Item<'s>) {
        let Item { name, id, comdat, group, .. } = function;
        let (name, id, comdat, group) = (name.clone(), id.clone(), comdat.clone(), group.clone());
        let user = Item { name, id, comdat, group, ..Item::default() };
        self.table_users.entry(table.0.clone()).or_default().push(user);
    }

    /// Makes the users of an alias those of the symbol that it leads to.
    fn follow_aliases(&mut self, mut aliases: Map<Cow<'s, str>, Cow<'s, str>>) {
        for (mut name, users) in std::mem::take(&mut self.table_users) {
            // Taking each step out ends a circle. Putting it back as a short cut keeps this linear.
            let mut passed = Vec::new();
            while let Some(original) = aliases.swap_remove(&name) {
                passed.push(std::mem::replace(&mut name, original));
            }
            aliases.extend(passed.into_iter().map(|alias| (alias, name.clone())));
            self.table_users.entry(name).or_default().extend(users);
        }
    }

    fn add(&mut self, entry: Entry<'s>) {
        let is_misleading = entry.name.starts_with('.') || matches!(&*entry.name, "true" | "false");
        if is_misleading && entry.kind != Kind::Section {
            self.misleading_names.insert(entry.name.0.clone());
        }
        self.affects_every_item |= entry.id.is_some();
        self.entries.push(entry);
    }
}

/// Whether `item` has a bearing on the items before it. A label with an id does too.
pub(super) fn affects_every_item(document: &Document, item: &Item) -> bool {
    item.id.is_some()
        || is_plain_text_section(item)
        || item.unwind.as_ref().and_then(Unwinding::lsda).is_some()
        || (item.counters.is_some() && document.unit_name.is_none())
}

fn is_plain_text_section(item: &Item) -> bool {
    item.kind == Kind::Section
        && &*item.name == TEXT
        && Signature::is_unset(&item.comdat)
        && Signature::is_unset(&item.group)
}
