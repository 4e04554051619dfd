//! Writes a sample profile, in the form that `read_samples` describes.
//!
//! The format has no quoting, and LLVM rejects a whole file for one line that it cannot read. So
//! whatever cannot be spelled is first taken out, or moved to where it can be.

use std::io::{self, Write};

use super::omission::{OmissionKind, Omissions, fits_on_a_line, nothing_left};
use crate::format::probe::LARGEST_PROFILE_INDEX;
use crate::profile::function::{ENTRY, FunctionProfile, Location};
use crate::profile::merge;
use crate::util::hash::Set;

pub(super) fn write(records: &[FunctionProfile], out: &mut impl Write) -> io::Result<Omissions> {
    let mut omissions = Omissions::default();
    let mut records = made_writable(records.to_vec(), &mut omissions);
    if records.is_empty() {
        return Err(nothing_left());
    }

    records.sort_by(|a, b| b.total.cmp(&a.total).then_with(|| heading(a).cmp(heading(b))));
    let mut written = Set::default();
    for record in &records {
        if written.insert(heading(record)) {
            writeln!(out, "{}:{}:{}", heading(record), record.total, record.head)?;
            write_body(record, 1, out)?;
        } else {
            omissions.note(OmissionKind::OtherVersion, record.name());
        }
    }
    Ok(omissions)
}

fn heading(record: &FunctionProfile) -> &str {
    record.context.as_deref().unwrap_or(record.name())
}

fn write_body(function: &FunctionProfile, indent: usize, out: &mut impl Write) -> io::Result<()> {
    for site in &function.sites {
        write_location(site.location, indent, out)?;
        write!(out, "{}", site.count)?;
        for (name, count) in site.ranked_targets() {
            write!(out, " {name}:{count}")?;
        }
        out.write_all(b"\n")?;
    }
    let mut inlinees = Vec::from_iter(&function.inlinees);
    inlinees.sort_by_key(|(location, inlinee)| (location, inlinee.name()));
    for (location, inlinee) in inlinees {
        write_location(*location, indent, out)?;
        writeln!(out, "{}:{}", inlinee.name, inlinee.total)?;
        write_body(inlinee, indent + 1, out)?;
    }
    if let Some(hash) = function.cfg_hash {
        writeln!(out, "{:indent$}!CFGChecksum: {}", "", hash.0)?;
    }
    if function.attributes != 0 {
        writeln!(out, "{:indent$}!Attributes: {}", "", function.attributes)?;
    }
    Ok(())
}

fn write_location(location: Location, indent: usize, out: &mut impl Write) -> io::Result<()> {
    write!(out, "{:indent$}{}", "", location.index)?;
    if location.discriminator != 0 {
        write!(out, ".{}", location.discriminator)?;
    }
    out.write_all(b": ")
}

/// A heading that starts with a bracket is read as a calling context.
fn can_head(record: &FunctionProfile) -> bool {
    fits_on_a_line(heading(record)) && (record.context.is_some() || !record.name.starts_with('['))
}

/// After the index, a digit starts a count, and `vtables` a list of types.
fn can_nest(location: Location, inlinee: &FunctionProfile) -> bool {
    let name = inlinee.name();
    let is_misread = name.starts_with(|c: char| c.is_ascii_digit()) || name.starts_with("vtables ");
    location.index <= LARGEST_PROFILE_INDEX && fits_on_a_line(name) && !is_misread
}

/// A call target ends at the first colon that has a whole word of digits after it.
fn can_be_target(name: &str) -> bool {
    let ends_early =
        name.split(' ').rev().skip(1).any(|word| {
            word.rsplit_once(':').is_some_and(|(_, count)| count.parse::<u128>().is_ok())
        });
    fits_on_a_line(name) && !name.starts_with(':') && !ends_early
}

fn made_writable(
    mut pending: Vec<FunctionProfile>,
    omissions: &mut Omissions,
) -> Vec<FunctionProfile> {
    let mut records = Vec::new();
    while let Some(mut record) = pending.pop() {
        if can_head(&record) {
            trim(&mut record, &mut pending, omissions);
            records.push(record);
        } else {
            omissions.note(OmissionKind::UnwritableName, record.name());
            pending.extend(record.inlinees.into_iter().filter_map(|(_, it)| outlined(it)));
        }
    }
    merge::records(records)
}

/// Takes out of `function` what cannot be written there. Inlined copies move to `records`.
/// Returns whether any counts went, without which the total stays as it was given.
fn trim(
    function: &mut FunctionProfile,
    records: &mut Vec<FunctionProfile>,
    omissions: &mut Omissions,
) -> bool {
    let FunctionProfile { name, sites, inlinees, .. } = function;
    let mut has_changed = false;
    for (location, inlinee) in inlinees.extract_if(.., |(at, inlinee)| !can_nest(*at, inlinee)) {
        omissions.note(OmissionKind::InlineContext, inlinee.name());
        sites.extend(inlinee.as_call(location).filter(|_| location.index <= LARGEST_PROFILE_INDEX));
        records.extend(outlined(inlinee));
        has_changed = true;
    }
    for _ in sites.extract_if(.., |site| site.location.index > LARGEST_PROFILE_INDEX) {
        omissions.note(OmissionKind::LargeIndex, name);
        has_changed = true;
    }
    for site in sites {
        for (target, _) in site.targets.extract_if(.., |target| !can_be_target(&target.0)) {
            omissions.note(OmissionKind::UnwritableName, &target);
        }
    }
    for (_, inlinee) in inlinees {
        has_changed |= trim(inlinee, records, omissions);
    }
    if has_changed {
        function.sum_up();
    }
    has_changed
}

/// An inlined copy as a record of its own, unless its counts are in such a record already.
fn outlined(mut inlinee: FunctionProfile) -> Option<FunctionProfile> {
    inlinee.head = inlinee.count(ENTRY).unwrap_or(0);
    (!inlinee.is_duplicated_into_base()).then_some(inlinee)
}
