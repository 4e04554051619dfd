//! Chooses among the objects of a spec, and gives each its keys.

use super::build::{self, Budget};
use super::fault::{Fault, unknown};
use super::items::ListedItems;
use super::model::scalars::{NameOrNumber, Text};
use super::model::{Document, List, Piece, Pieces, each};
use super::{NamedObject, Spec, parse};
use crate::util::escape::Quoted;
use crate::util::hash::Set;
use crate::util::limits;
use crate::write::Object;

impl<'s> Spec<'s> {
    /// Hands over the objects that are asked for. With `needs_one`, it is a fault if there are
    /// several.
    pub(super) fn objects(
        &self,
        text: &'s str,
        needs_one: bool,
        take: &mut dyn FnMut(NamedObject),
    ) -> Result<(), Fault> {
        let top = parse::document(text, self.format)?;
        if top.name.is_some() {
            return Err(Fault::at("name", "only an `object` or an `item` has a `name`"));
        } else if top.object.is_some() && top.item.is_none() {
            return self.several(top, text.len(), needs_one, take);
        }
        self.only(top).map(|object| take(NamedObject { name: None, object }))
    }

    /// Builds the object of a spec whose items, if any, are at the top level.
    fn only(&self, top: Document<'s>) -> Result<Object, Fault> {
        if top.object.is_some() {
            let message = "with several objects, each lists its own items, as `[[object.item]]`";
            return Err(Fault::at("item", message));
        } else if let Some(wanted) = self.object {
            let wanted = Quoted(wanted);
            let message = format!("there is no object {wanted}, as the spec has no `object` list");
            return Err(Fault::new(message));
        }
        self.build_one(top, &mut Budget::of_repeats())
    }

    /// Builds the objects of the `object` list.
    fn several(
        &self,
        mut top: Document<'s>,
        spec_size: usize,
        needs_one: bool,
        take: &mut dyn FnMut(NamedObject),
    ) -> Result<(), Fault> {
        if top.background.is_some() {
            return Err(Fault::at("background", "with several objects, each has its own"));
        }
        let objects = top.object.take().unwrap_or_default();
        check_count(&objects)?;
        let inherited = prepare_for_heirs(&mut top)?;
        let (mut names, mut repeats) = (Set::default(), Budget::of_repeats());
        let mut room = limits::SPEC_OUTPUT + limits::SPEC_FACTOR * spec_size as u64;
        let mut has_built = false;
        objects.visit("object", |_, keys| {
            let name = checked_name(keys)?;
            if !names.insert(name.to_owned()) {
                let message = format!("another object is called {}", Quoted(name));
                return Err(Fault::at("name", message));
            } else if !self.object.map_or(!needs_one || !has_built, |it| stem(it) == name) {
                return read_lists(keys);
            }
            repeats.spend(inherited as u64).map_err(Fault::new)?;
            let mut all_keys = keys.clone();
            let inherited_keys = all_keys.inherit(&top);
            let object = self.build_one(all_keys, &mut repeats).map_err(|fault| {
                // An inherited key is at the top level, and any other is within this object.
                let is_inherited =
                    fault.first_key().is_some_and(|key| inherited_keys.contains(&key));
                fault.sealed(is_inherited)
            })?;
            let size = object.output().map_err(Fault::new)?.size();
            room = room.checked_sub(size).ok_or_else(too_much_output)?;
            has_built = true;
            take(NamedObject { name: Some(name.to_owned()), object });
            Ok(())
        })?;
        let message = match self.object {
            Some(wanted) if !has_built => unknown("object", wanted, names.iter().map(|it| &**it)),
            None if !has_built => "the list is empty".to_owned(),
            None if needs_one && names.len() > 1 => {
                format!("the spec has {} objects, and none was chosen", names.len())
            }
            _ => return Ok(()),
        };
        Err(Fault::at("object", message))
    }

    fn build_one(&self, mut keys: Document<'s>, repeats: &mut Budget) -> Result<Object, Fault> {
        keys.probe_naming = self.probe_naming.or(keys.probe_naming);
        keys.target = self.target.map(Into::into).or(keys.target);
        let items = ListedItems::new(keys.item.take().unwrap_or_default(), self.threads);
        build::object(&keys, &items, repeats)
    }
}

/// Refuses too many objects before any is built.
fn check_count(objects: &List<Document>) -> Result<(), Fault> {
    let List::InText(objects) = objects else { return Ok(()) };
    let mut count = 0;
    objects.each_node(&mut |_| {
        count += 1;
        let message = || format!("the spec is past the limit of {} objects", limits::OBJECTS);
        if count > limits::OBJECTS { Err(Fault::at("object", message())) } else { Ok(()) }
    })
}

/// Reads all the lists of an object that is not built, so that a mistake in them is still found.
fn read_lists(object: &Document) -> Result<(), Fault> {
    fn read<'a, T: serde::Deserialize<'a>>(
        list: &Option<List<'a, T>>,
        key: &'static str,
    ) -> Result<(), Fault> {
        each(list, key, |_, _| Ok(()))
    }
    let read_pieces = |pieces: &Option<Pieces>, key| {
        Pieces::each(pieces, key, |_, piece| match piece {
            Piece::Table(table) => read(&table.inlined_at, "inlined-at"),
            _ => Ok(()),
        })
    };
    read(&object.address_significant, "address-significant")?;
    read(&object.properties, "properties")?;
    read_pieces(&object.background, "background")?;
    each(&object.item, "item", |_, item| {
        item.contents().into_iter().try_for_each(|(key, pieces)| read_pieces(pieces, key))?;
        read(&item.members, "members")?;
        read(&item.symbols, "symbols")?;
        read(&item.relocations, "relocations")?;
        each(&item.probes, "probes", |_, probe| read(&probe.inlined_at, "inlined-at"))
    })
}

/// Makes the top-level keys quick to inherit, and returns about how many bytes each heir repeats.
fn prepare_for_heirs(top: &mut Document) -> Result<usize, Fault> {
    /// What a symbol takes in memory, apart from its name.
    const ENTRY: usize = 64;
    let length = |text: &Option<Text>| text.as_ref().map_or(0, |text| text.len());
    let mut size = length(&top.target) + length(&top.unit_name) + length(&top.section_names);
    if let Some(NameOrNumber::Name(machine)) = &top.e_machine {
        size += machine.len();
    }
    // A list that stayed in the text would be parsed again for each object.
    let mut entries = Vec::new();
    each(&top.address_significant, "address-significant", |_, entry| {
        size += ENTRY + length(&entry.symbol) + length(&entry.section);
        entries.push(entry.clone());
        Ok(())
    })?;
    top.address_significant = top.address_significant.is_some().then(|| entries.into());
    let mut properties = Vec::new();
    each(&top.properties, "properties", |_, &property| {
        properties.push(property);
        Ok(())
    })?;
    size += properties.len();
    top.properties = top.properties.is_some().then(|| properties.into());
    Ok(size)
}

fn too_much_output() -> Fault {
    Fault::new(format!(
        "the objects so far are past the limit of {} MiB, plus {} times the size of the spec",
        limits::SPEC_OUTPUT >> 20,
        limits::SPEC_FACTOR
    ))
}

/// An object's name without the `.o` that its file has.
fn stem(name: &str) -> &str {
    name.strip_suffix(".o").unwrap_or(name)
}

/// Checks the keys that make a table one of several objects, and returns its name.
fn checked_name<'d>(keys: &'d Document) -> Result<&'d str, Fault> {
    parse::check_version(keys.version)?;
    if keys.object.is_some() {
        return Err(Fault::at("object", "an object holds items, not further objects"));
    }
    let name = stem(keys.name.as_deref().ok_or_else(|| Fault::missing("name"))?);
    if name.is_empty() || name.contains(|c: char| c.is_control() || c == '/' || c == '\\') {
        let rule = "it names a file, so it is not empty, and has no slash or control character";
        return Err(Fault::at("name", format!("{} will not do: {rule}", Quoted(name))));
    }
    Ok(name)
}
