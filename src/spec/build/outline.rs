//! What must be known of all items at once: their names and ids, and the default unit name.

use twox_hash::XxHash3_64;

use crate::format::names::TEXT;
use crate::spec::fault::Fault;
use crate::spec::items::Items;
use crate::spec::model::scalars::{Signature, Text};
use crate::spec::model::{Item, Kind, Label, Piece, Pieces, Place, each};
use crate::spec::{hex, vocabulary};
use crate::write::{Binding, SymbolKind};

pub(super) struct Outline<'s> {
    /// The sections and symbols that the items define, in order.
    pub entries: Vec<Entry<'s>>,
    /// The first item for the ungrouped `.text`.
    pub text: Option<Place>,
    /// The unit name for a spec that gives none, or `None` if no item has counters.
    pub unit_name: Option<String>,
}

/// A section item, the symbol of another item, or a label.
pub(super) struct Entry<'s> {
    pub name: Text<'s>,
    pub id: Option<Text<'s>>,
    /// The item's `section` key.
    pub section: Option<Box<str>>,
    pub item: Place,
    pub role: Role,
    pub counters: Option<u32>,
    pub is_local: bool,
    /// Whether the item has the key `comdat` or `group`.
    pub is_grouped: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Item(Kind),
    /// A label, by the index of its list in [`LABEL_LISTS`] and its position there.
    Label(u8, u32),
}

const LABEL_LISTS: [&str; 4] = ["symbols", "code", "padding", "bytes"];

impl Entry<'_> {
    pub fn is_section(&self) -> bool {
        self.role == Role::Item(Kind::Section)
    }

    /// A fault at `key` of the item or label.
    pub fn blame(&self, key: &'static str, message: impl ToString) -> Fault {
        let fault = match self.role {
            Role::Item(_) => Fault::at(key, message),
            Role::Label(list, position) => {
                let key = if list > 0 && key == "name" { "label" } else { key };
                Fault::at(key, message).in_list(LABEL_LISTS[usize::from(list)], position as usize)
            }
        };
        self.item.blame("item", fault)
    }
}

impl<'s> Outline<'s> {
    pub fn of(items: &dyn Items<'s>) -> Result<Self, Fault> {
        let mut outline = Self { entries: Vec::new(), text: None, unit_name: None };
        let mut unit = UnitName::default();
        items.each(&mut |place, item| {
            outline.text = outline.text.or(is_plain_text_section(item).then_some(place));
            outline.add(place, item)?;
            unit.add(item)
        })?;
        Ok(Self { unit_name: unit.finish(), ..outline })
    }

    /// Whether it matters from the first item on.
    pub fn affects_every_item(&self) -> bool {
        self.text.is_some() || self.entries.iter().any(|entry| entry.id.is_some())
    }

    fn add(&mut self, place: Place, item: &Item<'s>) -> Result<(), Fault> {
        if item.kind != Kind::Descriptor {
            self.entries.push(Entry {
                name: item.name.clone(),
                id: item.id.clone(),
                section: item.section.as_deref().map(Into::into),
                item: place,
                role: Role::Item(item.kind),
                counters: item.counters.map(|count| count.0),
                is_local: item.binding == Some(Binding::Local),
                is_grouped: item.comdat.is_some() || item.group.is_some(),
            });
        }
        let mut add_label = |list, position: usize, label: &Label<'s>| {
            self.entries.push(Entry {
                name: label.name.clone(),
                id: label.id.clone(),
                section: None,
                item: place,
                role: Role::Label(list, position as u32),
                counters: None,
                is_local: matches!(label.binding, None | Some(Binding::Local)),
                is_grouped: false,
            });
            Ok(())
        };
        each(&item.symbols, "symbols", |position, label| add_label(0, position, label))?;
        for (list, pieces) in (1..).zip([&item.code, &item.padding, &item.bytes]) {
            let Some(Pieces::Many(pieces)) = pieces else { continue };
            pieces.visit(LABEL_LISTS[usize::from(list)], |at, piece| {
                let Piece::Table(table) = piece else { return Ok(()) };
                table.to_label(0).map_or(Ok(()), |label| add_label(list, at.position, &label))
            })?;
        }
        Ok(())
    }
}

#[inline]
pub(super) fn is_plain_text_section(item: &Item) -> bool {
    item.kind == Kind::Section
        && &*item.name == TEXT
        && is_unset(&item.comdat)
        && is_unset(&item.group)
}

/// Whether a `comdat` or `group` key is absent or false.
fn is_unset(signature: &Option<Signature>) -> bool {
    matches!(signature, None | Some(Signature::Own(false)))
}

/// Works out the unit name of a spec that gives none.
///
/// It is the name of the `file` symbol if there is one. Otherwise it is a hash of the names of the
/// global functions and data: objects that are linked together cannot have those in common, and
/// they stay the same when code is edited. If there are no such names either, all names and code
/// are hashed.
#[derive(Default)]
struct UnitName {
    has_counters: bool,
    file: Option<String>,
    of_globals: Option<u64>,
    of_everything: u64,
}

impl UnitName {
    fn add(&mut self, item: &Item) -> Result<(), Fault> {
        // Profiles hold this name, so the way it is hashed must never change.
        let mix = |hash: &mut u64, bytes: &[u8]| {
            *hash = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ XxHash3_64::oneshot(bytes);
        };
        self.has_counters |= item.counters.is_some();
        let is_file = |kind| matches!(vocabulary::symbol_type(kind), Ok(SymbolKind::File));
        if item.kind != Kind::Section && item.elf_type.as_ref().is_some_and(is_file) {
            self.file.get_or_insert_with(|| item.name.to_string());
        }
        if matches!(item.kind, Kind::Function | Kind::Data)
            && matches!(item.binding, None | Some(Binding::Global))
            && is_unset(&item.comdat)
        {
            mix(self.of_globals.get_or_insert(0), item.name.as_bytes());
        }
        mix(&mut self.of_everything, item.name.as_bytes());
        let Some(code) = item.code.as_ref().filter(|_| self.of_globals.is_none()) else {
            return Ok(());
        };
        code.visit("code", |piece| {
            let mut bytes = Vec::new();
            match piece {
                Piece::Text(text) if hex::instruction(text).is_none() => {
                    hex::decode(text, &mut bytes)?
                }
                Piece::Text(name) => bytes.extend(name.bytes()),
                Piece::Table(table) => bytes.extend(table.keys().flat_map(str::bytes)),
                Piece::Bytes(_) => {}
            }
            mix(&mut self.of_everything, &bytes);
            Ok(())
        })
    }

    fn finish(self) -> Option<String> {
        let hash = self.of_globals.unwrap_or(self.of_everything);
        self.has_counters.then(|| self.file.unwrap_or_else(|| format!("unit-{hash:016x}")))
    }
}
