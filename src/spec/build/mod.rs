//! Builds the object that a spec describes, through the library's ordinary API.

mod blame;
mod items;
mod names;
mod probes;

use twox_hash::XxHash3_64;

use super::fault::Fault;
use super::model::{Document, Item, Kind, list};
use super::scalars::Signature;
use super::vocabulary;
use crate::format::names::TEXT;
use crate::format::target::Target;
use crate::write::{
    Binding, CounterKey, DescriptorPlacement, Function, Object, Options, SymbolKind,
};
use names::Names;
use probes::ProbeReader;

/// The object under construction, and the state that is needed from one item to the next.
struct Builder<'s> {
    object: Object,
    names: Names<'s>,
    probes: ProbeReader<'s>,
    descriptor_placement: DescriptorPlacement,
    /// The previous item's `Function`, kept so that the next can reuse its allocations.
    spare_function: Option<Function>,
}

pub(crate) fn object(document: &Document) -> Result<Object, Fault> {
    object_of(document, list(&document.item))
}

/// Like `object`, but takes the items separately from the document, which is how `lift` stores
/// them.
pub(crate) fn object_of(document: &Document, items: &[Item]) -> Result<Object, Fault> {
    let options = options(document, items);
    let descriptor_placement = options.descriptor_placement;
    let mut object = Object::with_options(target(document)?, options);
    let names = Names::new(items, &mut object)?;
    let probes = ProbeReader::default();
    let mut builder = Builder { object, names, probes, descriptor_placement, spare_function: None };

    // Items are added in the order of the spec, with two exceptions. A section item for `.text`
    // goes first, because it can replace the implied `.text` only while that is unused. Aliases go
    // last, because the symbols that they name must be defined by then.
    let text = items.iter().position(is_plain_text_section);
    let is_alias = |&position: &usize| {
        items[position].kind == Kind::Symbol && items[position].alias_of.is_some()
    };
    let ordinary =
        (0..items.len()).filter(|position| Some(*position) != text && !is_alias(position));
    for position in text.into_iter().chain(ordinary).chain((0..items.len()).filter(is_alias)) {
        builder.add(position, &items[position]).map_err(|fault| fault.in_list("item", position))?;
    }

    if document.counter_bias == Some(true) {
        builder.object.counter_bias().map_err(|error| Fault::at("counter-bias", error))?;
    }
    if let Some(entries) = &document.address_significant {
        let references = entries.iter().enumerate().map(|(position, entry)| {
            let reference = builder.reference(entry.symbol.as_deref(), entry.section.as_deref());
            reference.map_err(|fault| fault.in_list("address-significant", position))
        });
        let references: Vec<_> = references.collect::<Result<_, _>>()?;
        builder.object.set_address_significant(references).map_err(Fault::new)?;
    }
    // Lay the object out once, so that any remaining error is reported as a mistake in the spec and
    // not later, as a failure to write.
    match builder.object.layout().err() {
        Some(error) => Err(blame::in_finished_object(&error, items, &mut builder.probes)),
        None => Ok(builder.object),
    }
}

fn is_plain_text_section(item: &Item) -> bool {
    item.kind == Kind::Section
        && &*item.name == TEXT
        && is_unset(&item.comdat)
        && is_unset(&item.group)
}

fn target(document: &Document) -> Result<Target, Fault> {
    let mut target =
        Target::of_any_abi(&document.target).map_err(|error| Fault::at("target", error))?;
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

fn options(document: &Document, items: &[Item]) -> Options {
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
        counter_linkage: document.counter_linkage.unwrap_or(default.counter_linkage),
        counter_key: document.counter_key.unwrap_or(CounterKey::Name),
        mapping_symbols: document.mapping_symbols.unwrap_or(default.mapping_symbols),
        unit_name: document
            .unit_name
            .as_deref()
            .map(str::to_owned)
            .or_else(|| default_unit_name(items)),
    }
}

/// The unit name of a spec that gives none, or `None` if no item has counters.
///
/// It is the name of the `file` symbol if there is one. Otherwise it is a hash of the names of the
/// global functions and data: objects that are linked together cannot have those in common, and
/// they stay the same when code is edited. If there are no such names either, all names and code
/// are hashed.
fn default_unit_name(items: &[Item]) -> Option<String> {
    items.iter().find(|item| item.counters.is_some())?;
    let is_file = |item: &&Item| {
        item.elf_type.as_ref().map(vocabulary::symbol_type) == Some(Ok(SymbolKind::File))
    };
    if let Some(file) = items.iter().find(is_file) {
        return Some(file.name.to_string());
    }
    let is_global = |item: &&Item| {
        matches!(item.kind, Kind::Function | Kind::Data)
            && matches!(item.binding, None | Some(Binding::Global))
            && is_unset(&item.comdat)
    };
    // Profiles hold this name, so the way it is hashed must never change.
    let mut hash = 0_u64;
    let mut add = |bytes: &[u8]| {
        hash = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ XxHash3_64::oneshot(bytes);
    };
    if items.iter().any(|item| is_global(&item)) {
        items.iter().filter(is_global).for_each(|item| add(item.name.as_bytes()));
    } else {
        for item in items {
            add(item.name.as_bytes());
            item.code.iter().for_each(|code| add(&code.0));
        }
    }
    Some(format!("unit-{hash:016x}"))
}

/// Whether a `comdat` or `group` key is absent or false.
fn is_unset(signature: &Option<Signature>) -> bool {
    matches!(signature, None | Some(Signature::Own(false)))
}

fn placement(grouped: bool) -> DescriptorPlacement {
    if grouped { DescriptorPlacement::OwnGroup } else { DescriptorPlacement::Shared }
}
