//! Builds the object that a spec describes, through the library's ordinary API.
//!
//! Each item is added as soon as it is parsed. But a later item can bear on an earlier one:
//!
//! ```toml
//! item = [
//!   { kind = "function", name = "f", code = [{ call = "second" }] },
//!   { kind = "function", name = "g", id = "second", binding = "local", code = "ret" },
//! ]
//! ```
//!
//! When `f` is added, `second` looks like an undefined symbol. Most specs have no ids, so reading
//! all items first to find out would double their time. Instead, when the builder meets the id, it
//! makes an [`Outline`](outline::Outline) of the items and starts again, and this time knows of
//! `second`. The same goes for an item for `.text`, for an exception table, and for counters without a
//! unit name.

mod aliases;
mod assembly;
mod blame;
mod budget;
mod contents;
mod directory;
mod distances;
pub(crate) mod exact;
mod finished;
mod items;
mod names;
mod outline;
mod padding;
mod patch;
mod pieces;
pub(crate) mod probes;
mod references;
mod site;
mod unit_name;
mod unwind;
mod xcoff;

pub(crate) use budget::Budget;
use distances::Distances;
use names::Names;
use outline::LazyOutline;
use patch::{MemberIndices, Patch, Subject};
use probes::ProbeReader;

use super::fault::Fault;
use super::items::Items;
use super::model::scalars::Word;
use super::model::{Document, Item, Kind, each};
use crate::format::target::Target;
use crate::util::hash::Set;
use crate::write::{Cause, DescriptorPlacement, Function, Object, Options};

/// The object under construction, and the state that is needed from one item to the next.
struct Builder<'b, 's> {
    document: &'b Document<'s>,
    items: &'b dyn Items<'s>,
    object: Object,
    names: Names<'b, 's>,
    probes: ProbeReader,
    zeros: Budget,
    /// Whether the target is a triple of PowerPC's ELFv1. `e-flags` has no bearing on it, since
    /// assemblers leave those 0 for ELFv2 too.
    is_elf_v1: bool,
    repeats: Budget,
    /// The previous item's `Function`, kept so that the next can reuse its allocations.
    spare_function: Option<Function>,
    /// The positions of the section items that were added before their turn.
    added_early: Set<usize>,
    // What is left to do once all other items are in.
    aliases: Vec<usize>,
    distances: Distances,
    patches: Vec<Patch>,
    member_indices: Vec<MemberIndices>,
}

/// Builds one object from its keys and its items. `document.item` is not used.
pub(crate) fn object<'s>(
    document: &Document<'s>,
    items: &dyn Items<'s>,
    repeats: &mut Budget,
) -> Result<Object, Fault> {
    if document.exact == Some(true) {
        return exact::object(document, items);
    }
    let given = [
        ("e-machine", document.e_machine.is_some()),
        ("section-names", document.section_names.is_some()),
        ("background", document.background.is_some()),
    ];
    if let Some(&(key, _)) = given.iter().find(|key| key.1) {
        return Err(only_exact(key));
    }
    let outline = LazyOutline::new(document, items);
    let builder = Distances::settle(|distances| {
        let mut attempt = || {
            let mut builder = Builder::new(document, items, &outline, *repeats)?;
            builder.distances = distances.restarted();
            let added = builder.add_items(outline.if_made().and_then(|outline| outline.text));
            *distances = std::mem::take(&mut builder.distances);
            added.map(|()| builder)
        };
        attempt().or_else(|fault: Fault| {
            // What the key `section` gives may be no name at all, but the id of a later item.
            let may_be_mended = outline.if_made().is_some() || fault.last_key() == Some("section");
            if may_be_mended && outline.get()?.affects_every_item { attempt() } else { Err(fault) }
        })
    })?;
    *repeats = builder.repeats;
    builder.finish()
}

impl<'b, 's> Builder<'b, 's> {
    fn new(
        document: &'b Document<'s>,
        items: &'b dyn Items<'s>,
        outline: &'b LazyOutline<'b, 's>,
        repeats: Budget,
    ) -> Result<Self, Fault> {
        let mut options = options(document);
        options.unit_name = options.unit_name.or_else(|| outline.if_made()?.unit_name.clone());
        let mut object = Object::with_options(target(document)?, options);
        Ok(Self {
            is_elf_v1: named_target(document)?.is_elf_v1(),
            names: Names::new(outline, &mut object)?,
            document,
            items,
            object,
            probes: ProbeReader::default(),
            zeros: Budget::of_zeros(),
            repeats,
            spare_function: None,
            added_early: Set::default(),
            aliases: Vec::new(),
            distances: Distances::default(),
            patches: Vec::new(),
            member_indices: Vec::new(),
        })
    }

    /// Adds the items and what refers to them. `text` is the position of the item for `.text`.
    fn add_items(&mut self, text: Option<usize>) -> Result<(), Fault> {
        // It can replace the implied section only while that is unused.
        if let Some(text) = text {
            self.add_early(text)?;
        }
        self.add_properties()?;
        self.items.each(&mut |position, item| self.add_in_turn(position, item))?;
        self.add_aliases()?;

        if self.document.counter_bias == Some(true) {
            self.object.counter_bias().map_err(|error| Fault::at("counter-bias", error))?;
        }
        if self.document.address_significant.is_some() {
            let mut references = Vec::new();
            each(&self.document.address_significant, "address-significant", |_, entry| {
                references.push(self.reference(entry.symbol.as_deref(), entry.section.as_deref())?);
                Ok(())
            })?;
            self.object.set_address_significant(references).map_err(Fault::new)?;
        }
        Ok(())
    }

    fn add_properties(&mut self) -> Result<(), Fault> {
        let (mut properties, target) = (Vec::new(), self.object.target());
        each(&self.document.properties, "properties", |_, &Word(property)| {
            property
                .place(target)
                .ok_or_else(|| Fault::new(Cause::ForeignProperty { property }))?;
            properties.push(property);
            Ok(())
        })?;
        self.object.add_properties(&properties).map_err(|error| Fault::at("properties", error))
    }

    fn add_in_turn(&mut self, position: usize, item: &Item<'s>) -> Result<(), Fault> {
        if outline::affects_every_item(self.document, item) {
            self.names.outline()?;
        }
        if let Some((_, section)) =
            item.section.as_deref().and_then(|id| self.names.section_item(id))
            && section > position
        {
            self.add_early(section)?;
        }
        match item.kind {
            Kind::Section if self.added_early.contains(&position) => Ok(()),
            _ => self.add(position, item),
        }
    }

    fn add_early(&mut self, section: usize) -> Result<(), Fault> {
        match self.added_early.insert(section) {
            true => self.items.again(section, &mut |_, item| self.add(section, item)),
            false => Ok(()),
        }
    }

    /// Checks the object as a whole, so that any remaining error is reported as a mistake in the
    /// spec and not later, as a failure to write.
    fn finish(mut self) -> Result<Object, Fault> {
        let pairs = self.object.complete().map_err(|error| match error.cause() {
            Cause::BadDistance { position, why } => self.distances.blame(*position, why),
            Cause::UndefinedSymbol { name } => blame::at_missing_table(&error, name, self.items),
            _ => blame::in_object(&error, self.items),
        })?;
        for patch in &mut self.patches {
            if let Subject::Relocation(section, position) = &mut patch.subject {
                *position = self.object.relocation_position(*section, *position, &pairs);
            }
        }
        if let Err(error) = self.object.check() {
            return Err(blame::in_object(&error, self.items));
        }
        let Self { object, patches, member_indices, document, .. } = self;
        match patches.is_empty() && member_indices.is_empty() && document.overrides.is_none() {
            true => Ok(object),
            false => patch::apply(object, &patches, &member_indices, document.overrides.as_ref()),
        }
    }
}

fn only_exact(key: &'static str) -> Fault {
    Fault::at(key, format!("`{key}` needs `exact = true`; otherwise use `override`"))
}

fn named_target(document: &Document) -> Result<Target, Fault> {
    let name = document.target.as_deref().ok_or_else(|| Fault::missing("target"))?;
    if exact::class_named(name).is_some() {
        return Err(Fault::at("target", "a target without a machine needs `exact = true`"));
    }
    Target::of_any_abi(name).map_err(|error| Fault::at("target", error))
}

/// The target, with the keys that change it.
fn target(document: &Document) -> Result<Target, Fault> {
    let mut target = named_target(document)?;
    if target.is_xcoff() {
        xcoff::check_document(document)?;
    }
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
        descriptor_placement: placement(document.group_descriptors),
        require_descriptors: document.require_descriptors.unwrap_or(default.require_descriptors),
        retain_descriptors: document.retain_descriptors.unwrap_or(default.retain_descriptors),
        gnu_stack: document.gnu_stack.unwrap_or(default.gnu_stack),
        counter_linkage: document.counter_linkage.unwrap_or(default.counter_linkage),
        counter_key: document.counter_key.unwrap_or(default.counter_key),
        mapping_symbols: document.mapping_symbols.unwrap_or(default.mapping_symbols),
        unit_name: document.unit_name.as_deref().map(str::to_owned),
    }
}

fn placement(grouped: Option<bool>) -> DescriptorPlacement {
    match grouped {
        None => DescriptorPlacement::default(),
        Some(true) => DescriptorPlacement::OwnGroup,
        Some(false) => DescriptorPlacement::Shared,
    }
}
