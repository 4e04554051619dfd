//! Builds the object that a spec describes, through the library's ordinary API.

mod blame;
mod items;
mod names;
mod probes;

use super::fault::Fault;
use super::model::{Document, Item, Kind, list};
use super::scalars::Signature;
use crate::sections::name;
use crate::{DescriptorPlacement, Function, Object, Options, Target};
use names::Names;
use probes::ProbeReader;
pub(crate) use probes::literal_guid;

struct Builder<'s> {
    object: Object,
    names: Names<'s>,
    probes: ProbeReader<'s>,
    descriptor_placement: DescriptorPlacement,
    /// Kept for its memory.
    spare_function: Option<Function>,
}

pub(crate) fn object(document: &Document) -> Result<Object, Fault> {
    object_of(document, list(&document.item))
}

/// Takes the items apart from their document, as `lift` keeps them.
pub(crate) fn object_of(document: &Document, items: &[Item]) -> Result<Object, Fault> {
    let options = options(document);
    let descriptor_placement = options.descriptor_placement;
    let mut object = Object::with_options(target(document)?, options);
    let names = Names::new(items, &mut object)?;
    let probes = ProbeReader::default();
    let mut builder = Builder { object, names, probes, descriptor_placement, spare_function: None };

    // An explicit `.text` comes first, as the one it replaces does. Aliases come last, after
    // whatever they name.
    let text = items.iter().position(is_plain_text_section);
    let is_alias = |&position: &usize| {
        items[position].kind == Kind::Symbol && items[position].alias_of.is_some()
    };
    let ordinary =
        (0..items.len()).filter(|position| Some(*position) != text && !is_alias(position));
    for position in text.into_iter().chain(ordinary).chain((0..items.len()).filter(is_alias)) {
        builder.add(position, &items[position]).map_err(|fault| fault.in_list("item", position))?;
    }

    if let Some(entries) = &document.address_significant {
        let references = entries.iter().enumerate().map(|(position, entry)| {
            let reference = builder.reference(entry.symbol.as_deref(), entry.section.as_deref());
            reference.map_err(|fault| fault.in_list("address-significant", position))
        });
        let references: Vec<_> = references.collect::<Result<_, _>>()?;
        builder.object.set_address_significant(references).map_err(Fault::new)?;
    }
    match builder.object.layout().err() {
        Some(error) => Err(blame::in_finished_object(&error, items, &mut builder.probes)),
        None => Ok(builder.object),
    }
}

fn is_plain_text_section(item: &Item) -> bool {
    let is_unset =
        |signature: &Option<Signature>| matches!(signature, None | Some(Signature::Own(false)));
    item.kind == Kind::Section
        && &*item.name == name::TEXT
        && is_unset(&item.comdat)
        && is_unset(&item.group)
}

fn target(document: &Document) -> Result<Target, Fault> {
    let mut target: Target = document.target.parse().map_err(|error| Fault::at("target", error))?;
    if let Some(flags) = document.e_flags {
        target = target.with_flags(flags.0);
    }
    if let Some(os_abi) = document.os_abi {
        target = target.with_os_abi(os_abi.0);
    }
    if let Some(format) = document.relocation_format {
        target = target.with_relocation_format(format);
    }
    Ok(target)
}

fn options(document: &Document) -> Options {
    let default = Options::default();
    Options {
        probe_naming: document.probe_naming.unwrap_or(default.probe_naming),
        descriptor_key: document.descriptor_key.unwrap_or(default.descriptor_key),
        descriptor_placement: document
            .group_descriptors
            .map_or(default.descriptor_placement, placement),
        require_descriptors: document.require_descriptors.unwrap_or(default.require_descriptors),
        retain_descriptors: document.retain_descriptors.unwrap_or(default.retain_descriptors),
        gnu_stack: document.gnu_stack.unwrap_or(default.gnu_stack),
    }
}

fn placement(grouped: bool) -> DescriptorPlacement {
    if grouped { DescriptorPlacement::OwnGroup } else { DescriptorPlacement::Shared }
}
