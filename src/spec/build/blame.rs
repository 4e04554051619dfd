//! Works out which key of a spec caused an error from the builder, so that the message can point to
//! it.

use super::Builder;
use super::contents::PieceCounts;
use super::probes::call_site;
use crate::format::probe::Guid;
use crate::spec::fault::Fault;
use crate::spec::model::scalars::{Number, Text};
use crate::spec::model::{Item, Kind, List, Piece, Pieces, each};
use crate::util::escape::Quoted;
use crate::write::{Cause, Error};

/// Finds the key of `item` that caused `error` when the item was added.
pub(super) fn in_item(error: &Error, item: &Item, pieces: PieceCounts) -> Fault {
    let at = |key| Fault::at(key, error);
    let group_key = if item.group.is_some() { "group" } else { "comdat" };
    let contents_key = if item.kind == Kind::Function { "code" } else { "bytes" };
    // The builder counts what came from pieces first, and then the item's own list.
    let listed = |list, from_pieces, position: &usize, key| match position.checked_sub(from_pieces)
    {
        Some(position) => at(key).in_list(list, position),
        None => at(contents_key),
    };
    let probe = |position, key| listed("probes", pieces.probes, position, key);
    let relocation = |position, key| listed("relocations", pieces.relocations, position, key);
    match error.cause() {
        Cause::ProbeOutsideCode { position, .. } => probe(position, "offset"),
        Cause::InlinedTooDeep { position } => probe(position, "inlined-at"),
        Cause::RelocationOutside { position, .. } => relocation(position, "offset"),
        Cause::AddendNotStorable { position, .. } => relocation(position, "addend"),
        Cause::RelocationTooLargeForElf32 { position, field }
        | Cause::BadXcoffRelocation { position, field, .. } => relocation(position, field),
        Cause::LabelOutside { position, .. } => {
            listed("symbols", pieces.labels, position, "offset")
        }
        Cause::DuplicateDefinition { name } => {
            at_last_label(item, name, error).unwrap_or_else(|| at("name"))
        }
        Cause::NulInName { name } if item.section.as_deref() == Some(name) => at("section"),
        Cause::EmptyName | Cause::NulInName { .. } => at("name"),
        Cause::ConflictingDescriptors { .. } => at("cfg-hash"),
        Cause::ConflictingDescriptorPlacement
        | Cause::EmptySignature
        | Cause::ConflictingGroup { .. }
        | Cause::GroupMismatch { .. } => at(group_key),
        Cause::ProbeInRelaxedCode { position, .. } => probe(position, "offset"),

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
        Cause::TooLargeForElf32 { .. }
        | Cause::TooLargeForXcoff { .. }
        | Cause::LimitExceeded { .. } => {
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

/// A fault at the last label of `item` that has this name.
fn at_last_label(item: &Item, name: &str, error: &Error) -> Option<Fault> {
    let mut found = None;
    for (key, pieces) in [("code", &item.code), ("padding", &item.padding), ("bytes", &item.bytes)]
    {
        let Some(Pieces::Many(pieces)) = pieces else { continue };
        _ = pieces.visit(key, |place, piece| {
            if matches!(piece, Piece::Table(table) if table.label.as_deref() == Some(name)) {
                found = Some(("label", key, place.position));
            }
            Ok(())
        });
    }
    _ = each(&item.symbols, "symbols", |position, label| {
        found = (&*label.name == name).then_some(("name", "symbols", position)).or(found);
        Ok(())
    });
    found.map(|(key, list, position)| Fault::at(key, error).in_list(list, position))
}

impl<'s> Builder<'_, 's> {
    /// A fault at the last item that the error names. In XCOFF, the name may be that of the item's
    /// csect, which is its section's or has a dot in front.
    fn at_named_item(&self, error: &Error) -> Option<Fault> {
        let named = error.item().split_once(' ')?.1;
        let mut found = None;
        _ = self.items.each(&mut |place, item| {
            let names =
                [Some(&*item.name), Some(&format!(".{}", &*item.name)), item.section.as_deref()]
                    .map(|name| name.map(|name| Quoted(name).to_string()));
            found = names.iter().flatten().any(|name| name == named).then_some(place).or(found);
            Ok(())
        });
        Some(found?.blame("item", Fault::new(error)))
    }

    /// Finds the cause of an error that appears only once all items are added. For a missing
    /// descriptor, that is the first probe that needs it.
    pub(super) fn blame_finished_object(&mut self, error: &Error) -> Fault {
        let Cause::MissingDescriptor { guid, .. } = *error.cause() else {
            return self.at_named_item(error).unwrap_or_else(|| Fault::new(error));
        };
        let mut check_name = |name: &str| {
            if self.probes.guid(name) != guid && Guid::of(name) != guid {
                return Ok(());
            }
            Err(Fault::new(format!(
                "{} has probes of {}, which has no descriptor; give that a `cfg-hash` or a \
                 descriptor item, or set `require-descriptors = false`",
                error.item(),
                Quoted(name),
            )))
        };
        let search = self.needing_descriptors.iter().try_for_each(|&place| {
            self.items.again(place, &mut |_, item| {
                let source = item.source.as_deref().unwrap_or(&item.name);
                // The source's name may be long, so it is checked for one probe only.
                let mut source = Some(source);
                let mut check = |function: &Option<Text>, frames: &Option<List<'s, Text<'s>>>| {
                    each(frames, "inlined-at", |_, frame| check_name(call_site(frame)?.0))
                        .map_err(|fault| Fault::new(fault.message()))?;
                    function.as_deref().or_else(|| source.take()).map_or(Ok(()), &mut check_name)
                };
                item.code.iter().try_for_each(|code| {
                    code.visit("code", |piece| match piece {
                        Piece::Table(it) if it.probe.is_some() => {
                            check(&it.function, &it.inlined_at)
                        }
                        _ => Ok(()),
                    })
                })?;
                each(&item.probes, "probes", |_, probe| check(&probe.function, &probe.inlined_at))
            })
        });
        search.err().unwrap_or_else(|| Fault::new(error))
    }
}
