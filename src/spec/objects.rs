//! Chooses among the objects of a spec, and gives each its keys.

use super::build::{self, Repeats};
use super::fault::{Fault, unknown};
use super::items::ListedItems;
use super::model::scalars::{NameOrNumber, Text};
use super::model::{Document, List, Piece, Pieces, each};
use super::{NamedObject, Spec, parse};
use crate::util::escape::Quoted;
use crate::util::hash::Set;
use crate::util::limits;
use crate::write::Object;

impl<'a> Spec<'a> {
    /// Hands over the objects that are asked for. With `needs_one`, it is a fault if there are
    /// several.
    pub(super) fn objects<'s>(
        &self,
        text: &'s str,
        needs_one: bool,
        take: &mut dyn FnMut(NamedObject),
    ) -> Result<(), Fault>
    where
        'a: 's,
    {
        let top = parse::document(text, self.format)?;
        check_has_no_name(&top)?;
        if top.object.is_some() && top.item.is_none() {
            return self.several(top, text.len(), needs_one, take);
        }
        self.only(top).map(|object| take(NamedObject { name: None, object }))
    }

    /// Builds the object of a spec whose items, if any, are at the top level.
    fn only<'s>(&self, top: Document<'s>) -> Result<Object, Fault>
    where
        'a: 's,
    {
        if top.object.is_some() {
            let message = "with several objects, each lists its own items, as `[[object.item]]`";
            return Err(Fault::at("item", message));
        } else if let Some(wanted) = self.object {
            let wanted = Quoted(wanted);
            let message = format!("there is no object {wanted}, as the spec has no `object` list");
            return Err(Fault::new(message));
        }
        self.build_one(top, &mut Repeats::default())
    }

    /// Builds the objects of the `object` list.
    fn several<'s>(
        &self,
        mut top: Document<'s>,
        spec_size: usize,
        needs_one: bool,
        take: &mut dyn FnMut(NamedObject),
    ) -> Result<(), Fault>
    where
        'a: 's,
    {
        if top.background.is_some() {
            return Err(Fault::at("background", "with several objects, each has its own"));
        }
        let objects = top.object.take().unwrap_or_default();
        check_count(&objects)?;
        let inherited = prepare_for_heirs(&mut top)?;
        let (mut names, mut repeats) = (Set::default(), Repeats::default());
        let mut room = limits::SPEC_OUTPUT + limits::SPEC_FACTOR * spec_size as u64;
        let (mut has_built, mut top_level_fault) = (false, None);
        let visited = objects.visit("object", |_, keys| {
            let name = checked_name(keys)?;
            if !names.insert(name.to_owned()) {
                let message = format!("another object is called {}", Quoted(name));
                return Err(Fault::at("name", message));
            } else if !self.object.map_or(!needs_one || !has_built, |it| stem(it) == name) {
                return read_lists(keys);
            }
            repeats.spend(inherited)?;
            let mut all_keys = keys.clone();
            let inherited_keys = all_keys.inherit(&top);
            let object = self.build_one(all_keys, &mut repeats).inspect_err(|fault| {
                let is_inherited =
                    fault.first_key().is_some_and(|key| inherited_keys.contains(&key));
                top_level_fault = is_inherited.then(|| fault.clone());
            })?;
            let size = object.output().map_err(Fault::new)?.size();
            room = room.checked_sub(size).ok_or_else(too_much_output)?;
            has_built = true;
            take(NamedObject { name: Some(name.to_owned()), object });
            Ok(())
        });
        visited.map_err(|fault| top_level_fault.unwrap_or(fault))?;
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

    fn build_one<'s>(&self, mut keys: Document<'s>, repeats: &mut Repeats) -> Result<Object, Fault>
    where
        'a: 's,
    {
        keys.probe_naming = self.probe_naming.or(keys.probe_naming);
        keys.target = self.target.map(Into::into).or(keys.target);
        let items = ListedItems::new(keys.item.take().unwrap_or_default(), self.threads);
        build::object(&keys, &items, repeats)
    }
}

fn check_has_no_name(top: &Document) -> Result<(), Fault> {
    let misplaced = || Fault::at("name", "only an `object` or an `item` has a `name`");
    top.name.as_ref().map_or(Ok(()), |_| Err(misplaced()))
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
        let Some(pieces) = pieces else { return Ok(()) };
        pieces.visit(key, |piece| match piece {
            Piece::Table(table) => read(&table.inlined_at, "inlined-at"),
            _ => Ok(()),
        })
    };
    read(&object.address_significant, "address-significant")?;
    read_pieces(&object.background, "background")?;
    each(&object.item, "item", |_, item| {
        read_pieces(&item.code, "code")?;
        read_pieces(&item.padding, "padding")?;
        read_pieces(&item.bytes, "bytes")?;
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
