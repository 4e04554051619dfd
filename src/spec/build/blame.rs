//! Works out which key of a spec caused an error from the builder, so that the message can point to
//! it.

use super::assembly::PieceCounts;
use super::probes::call_site;
use crate::format::probe::Guid;
use crate::spec::fault::Fault;
use crate::spec::items::Items;
use crate::spec::model::scalars::{Number, Text};
use crate::spec::model::{Item, Kind, List, Piece, Pieces, Unwinding, each};
use crate::util::escape::Quoted;
use crate::write::{Cause, Error};

/// Finds the key of `item` that caused `error` when the item was added.
pub(super) fn in_item(error: &Error, item: &Item, pieces: &PieceCounts) -> Fault {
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
    let relocation = |position: &usize, key| {
        let piece = pieces.relocation_pieces.iter().find(|piece| piece.0 == *position);
        match piece.and_then(|piece| piece.1.within) {
            Some((list, index)) => {
                let key = if matches!(key, "offset" | "type") { "relocation" } else { key };
                at(key).in_list(list, index)
            }
            None => listed("relocations", pieces.relocations, position, key),
        }
    };
    match error.cause() {
        Cause::ProbeOutsideCode { position, .. } | Cause::ProbeInRelaxedCode { position, .. } => {
            probe(position, "offset")
        }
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
        Cause::ConflictingSection { .. } | Cause::UnsuitableSection { .. } => at("section"),
        Cause::ContentsInZeroFilled if item.section.is_some() => at("section"),
        Cause::Overlap { .. } | Cause::MisalignedOffset { .. } => at("offset"),
        Cause::BadAlignment { .. } => at("align"),
        Cause::BadMergeable { .. } => at("bytes"),
        Cause::MustNotBeLocal { .. } => at("binding"),
        Cause::UndefinedSymbol { .. } => at("alias-of"),
        Cause::CountersWithoutHash => Fault::at("counters", format!("{error}; add `cfg-hash`")),
        Cause::BadProfileName { .. } => at("counters"),
        Cause::RulesInRelaxedCode => at("rules").under("unwind"),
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

/// A fault at the last label of `item` that has this name. Its `symbols` are added after its pieces.
fn at_last_label(item: &Item, name: &str, error: &Error) -> Option<Fault> {
    let (mut listed, mut piece) = (None, None);
    _ = item.each_label(|list, position, label| match list {
        _ if &*label.name != name => {}
        "symbols" => listed = Some(("name", list, position)),
        _ => piece = Some(("label", list, position)),
    });
    listed.or(piece).map(|(key, list, position)| Fault::at(key, error).in_list(list, position))
}

/// Finds the cause of an error that appears only once all items are added.
pub(super) fn in_object(error: &Error, items: &dyn Items) -> Fault {
    match *error.cause() {
        Cause::MissingDescriptor { guid, .. } => at_first_probe_of(guid, error, items),
        _ => at_named_item(error, items),
    }
    .unwrap_or_else(|| Fault::new(error))
}

/// A fault at the function whose `lsda` names a symbol that nothing defines.
pub(super) fn at_missing_table(error: &Error, name: &str, items: &dyn Items) -> Fault {
    let search = items.each(&mut |_, item| match item.unwind.as_ref().and_then(Unwinding::lsda) {
        Some(table) if &**table == name => {
            Err(Fault::at("lsda", format!("{error}, by a data item or a label")).under("unwind"))
        }
        _ => Ok(()),
    });
    search.err().unwrap_or_else(|| in_object(error, items))
}

/// A fault at the last item that the error names. In XCOFF, the name may be that of the item's
/// csect, which is its section's or has a dot in front.
fn at_named_item(error: &Error, items: &dyn Items) -> Option<Fault> {
    let named = error.item().split_once(' ')?.1;
    let mut found = None;
    _ = items.each(&mut |position, item| {
        let names =
            [Some(&*item.name), Some(&format!(".{}", &*item.name)), item.section.as_deref()];
        if names.into_iter().flatten().any(|name| Quoted(name).to_string() == named) {
            found = Some(position);
        }
        Ok(())
    });
    Some(Fault::new(error).in_item(found?))
}

/// A fault at the first probe that needs the descriptor of `guid`.
fn at_first_probe_of<'s>(guid: Guid, error: &Error, items: &dyn Items<'s>) -> Option<Fault> {
    let check_name = |name: &str| {
        if Guid::from_literal(name) != Some(guid) && Guid::of(name) != guid {
            return Ok(());
        }
        Err(Fault::new(format!(
            "{} has probes of {}, which has no descriptor; give that a `cfg-hash` or a \
             descriptor item, or set `require-descriptors = false`",
            error.item(),
            Quoted(name),
        )))
    };
    let search = items.each(&mut |_, item| {
        if item.kind != Kind::Function {
            return Ok(());
        }
        // The source's name may be long, so it is checked for one probe only.
        let mut source = Some(item.source.as_deref().unwrap_or(&item.name));
        let mut check = |function: &Option<Text>, frames: &Option<List<'s, Text<'s>>>| {
            each(frames, "inlined-at", |_, frame| check_name(call_site(frame)?.0))
                .map_err(Fault::new)?;
            function.as_deref().or_else(|| source.take()).map_or(Ok(()), check_name)
        };
        Pieces::each(&item.code, "code", |_, piece| match piece {
            Piece::Table(it) if it.probe.is_some() => check(&it.function, &it.inlined_at),
            _ => Ok(()),
        })?;
        each(&item.probes, "probes", |_, probe| check(&probe.function, &probe.inlined_at))
    });
    search.err()
}
