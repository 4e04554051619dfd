//! Chooses among the objects of a spec, and gives each its keys.

use super::build::{self, Built};
use super::fault::{Fault, unknown};
use super::model::{Document, Item, List};
use super::syntax::{Mark, Source};
use super::{NamedObject, Spec, parse};
use crate::util::escape::Quoted;
use crate::util::hash::Set;

impl<'a> Spec<'a> {
    /// Builds the objects that are asked for. With `needs_one`, it is a fault if there are several.
    pub(super) fn objects<'s>(
        &self,
        source: Source<'s>,
        needs_one: bool,
    ) -> Result<Vec<NamedObject>, Fault>
    where
        'a: 's,
    {
        let opening = parse::opening(source)?;
        let first_try = self.objects_of(opening.document, needs_one);
        let is_final = match &first_try {
            Ok((_, has_ended_spec)) => *has_ended_spec,
            // What can follow a heading has no bearing on the items.
            Err(fault) => fault.is_in_syntax() || opening.stopped_at.is_some_and(Mark::is_heading),
        };
        if opening.stopped_at.is_some() && !is_final {
            let whole = parse::head(source)?;
            if whole.has_late_keys {
                drop(first_try);
                return Ok(self.objects_of(whole.document, needs_one)?.0);
            }
        }
        Ok(first_try?.0)
    }

    /// Also returns whether top-level items turned out to end the spec.
    fn objects_of<'s>(
        &self,
        top: Document<'s>,
        needs_one: bool,
    ) -> Result<(Vec<NamedObject>, bool), Fault>
    where
        'a: 's,
    {
        if top.name.is_some() {
            return Err(Fault::at("name", "only an `object` or an `item` has a `name`"));
        }
        let Some(objects) = &top.object else {
            if let Some(wanted) = self.object {
                let message = format!(
                    "there is no object {}, as the spec has no `object` list",
                    Quoted(wanted)
                );
                return Err(Fault::new(message));
            }
            let Built { object, has_ended_spec } = self.build_one(top)?;
            return Ok((vec![NamedObject { name: None, object }], has_ended_spec));
        };
        if top.item.is_some() {
            let message = "with several objects, each lists its own items, as `[[object.item]]`";
            return Err(Fault::at("item", message));
        }

        let (mut names, mut built) = (Set::default(), Vec::new());
        let mut top_level_fault = None;
        let visited = objects.visit("object", |_, keys| {
            let name = checked_name(keys)?;
            if !names.insert(name.to_owned()) {
                return Err(Fault::at(
                    "name",
                    format!("another object is called {}", Quoted(name)),
                ));
            }
            if self.object.map_or(!needs_one || built.is_empty(), |wanted| stem(wanted) == name) {
                let mut all_keys = keys.clone();
                all_keys.inherit(&top);
                let Built { object, .. } = self.build_one(all_keys).inspect_err(|fault| {
                    let is_inherited = fault.first_key().is_some_and(|key| keys.lacks(key));
                    top_level_fault = is_inherited.then(|| fault.clone());
                })?;
                built.push(NamedObject { name: Some(name.to_owned()), object });
            }
            Ok(())
        });
        visited.map_err(|fault| top_level_fault.unwrap_or(fault))?;
        let message = match self.object {
            Some(wanted) if built.is_empty() => {
                unknown("object", wanted, names.iter().map(|it| &**it))
            }
            None if built.is_empty() => "the list is empty".to_owned(),
            None if needs_one && names.len() > 1 => {
                format!("the spec has {} objects, and none was chosen", names.len())
            }
            _ => return Ok((built, false)),
        };
        Err(Fault::at("object", message))
    }

    fn build_one<'s>(&self, mut keys: Document<'s>) -> Result<Built, Fault>
    where
        'a: 's,
    {
        keys.probe_naming = self.probe_naming.or(keys.probe_naming);
        keys.target = self.target.map(Into::into).or(keys.target);
        let items: List<Item> = keys.item.take().unwrap_or_default();
        build::object(&keys, &items)
    }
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
