//! Works out which key of a spec caused an error from the builder, so that the message can point to
//! it.

use super::probes::{ProbeReader, call_site};
use crate::format::probe::Guid;
use crate::spec::fault::Fault;
use crate::spec::model::{Item, Kind, list};
use crate::spec::scalars::Number;
use crate::util::escape::Quoted;
use crate::write::{Cause, Error};

/// Finds the key of `item` that caused `error` when the item was added.
pub(super) fn in_item(error: &Error, item: &Item) -> Fault {
    let at = |key| Fault::at(key, error);
    let group_key = if item.group.is_some() { "group" } else { "comdat" };
    let label = |name: &str| list(&item.symbols).iter().rposition(|label| &*label.name == name);
    match error.cause() {
        Cause::ProbeOutsideCode { position, .. } => at("offset").in_list("probes", *position),
        Cause::InlinedTooDeep { position } => at("inlined-at").in_list("probes", *position),
        Cause::RelocationOutside { position, .. } => at("offset").in_list("relocations", *position),
        Cause::AddendNotStorable { position, .. } => at("addend").in_list("relocations", *position),
        Cause::RelocationTooLargeForElf32 { position, field } => {
            at(field).in_list("relocations", *position)
        }
        Cause::LabelOutside { position, .. } => at("offset").in_list("symbols", *position),
        Cause::DuplicateDefinition { name } => match label(name) {
            Some(position) => at("name").in_list("symbols", position),
            None => at("name"),
        },
        Cause::NulInName { name } if item.section.as_deref() == Some(name) => at("section"),
        Cause::EmptyName | Cause::NulInName { .. } => at("name"),
        Cause::ConflictingDescriptors { .. } => at("cfg-hash"),
        Cause::ConflictingDescriptorPlacement
        | Cause::EmptySignature
        | Cause::ConflictingGroup { .. }
        | Cause::GroupMismatch { .. } => at(group_key),
        Cause::ProbeInRelaxedCode { position, .. } => at("offset").in_list("probes", *position),
        Cause::UndefinedSection => Fault::at("section", "its section item must come before it"),
        Cause::ConflictingSection { .. } | Cause::UnsuitableSection { .. } => at("section"),
        Cause::ContentsInZeroFilled if item.section.is_some() => at("section"),
        Cause::Overlap { .. } | Cause::MisalignedOffset { .. } => at("offset"),
        Cause::BadAlignment { .. } => at("align"),
        Cause::BadMergeable { .. } => at("bytes"),
        Cause::MustNotBeLocal { .. } => at("binding"),
        Cause::UndefinedSymbol { .. } => at("alias-of"),
        Cause::CountersWithoutHash => Fault::at("counters", format!("{error}; add `cfg-hash`")),
        Cause::BadProfileName { .. } => at("counters"),
        Cause::ThumbOffArm => at("thumb"),
        Cause::TooLargeForElf32 { field: "value", .. } => at("value"),
        Cause::TooLargeForElf32 { field: "flags", .. } => at("flags"),
        Cause::TooLargeForElf32 { field: "entry size", .. } => at("entry-size"),
        Cause::TooLargeForElf32 { .. } | Cause::LimitExceeded { .. } => {
            // Something is too large. Blame the key with the largest value.
            let sizes = [
                ("size", item.size),
                ("offset", item.offset),
                ("align", item.align),
                ("counters", item.counters.map(|count| Number(u64::from(count.0) * 8))),
            ];
            let largest = sizes.into_iter().filter_map(|(key, value)| Some((value?.0, key))).max();
            largest.map_or_else(|| Fault::new(error), |(_, key)| at(key))
        }
        _ => Fault::new(error),
    }
}

/// Finds the cause of an error that appears only once all items are added. For a missing
/// descriptor, that is the first probe that needs it.
pub(super) fn in_finished_object<'s>(
    error: &Error,
    items: &'s [Item],
    reader: &mut ProbeReader<'s>,
) -> Fault {
    let Cause::MissingDescriptor { guid, .. } = *error.cause() else { return Fault::new(error) };
    for (position, item) in items.iter().enumerate().filter(|entry| entry.1.kind == Kind::Function)
    {
        let source = item.source.as_deref().unwrap_or(&item.name);
        for (at, probe) in list(&item.probes).iter().enumerate() {
            let callers = list(&probe.inlined_at).iter().filter_map(|frame| call_site(frame).ok());
            let mut functions =
                callers.map(|frame| frame.0).chain([probe.function.as_deref().unwrap_or(source)]);
            if let Some(name) =
                functions.find(|name| reader.guid(name) == guid || Guid::of(name) == guid)
            {
                let message = format!(
                    "{} has probes of {}, which has no descriptor; give that a `cfg-hash` or a \
                     descriptor item, or set `require-descriptors = false`",
                    error.item(),
                    Quoted(name),
                );
                return Fault::new(message).in_list("probes", at).in_list("item", position);
            }
        }
    }
    Fault::new(error)
}
