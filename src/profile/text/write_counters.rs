//! Writes a profile of counters, in the form that `read_counters` describes.

use std::io::{self, Write};

use super::lines::is_number;
use super::omission::{OmissionKind, Omissions, fits_on_a_line, nothing_left};
use crate::profile::{Profile, merge};

pub(super) fn write(profile: &Profile, out: &mut impl Write) -> io::Result<Omissions> {
    let mut omissions = Omissions::default();
    if profile.has_unread_data {
        omissions.note(OmissionKind::ValuesAndBitmaps, "");
    }
    let mut records = merge::records(profile.records().to_vec());
    records.retain(|record| {
        // A reader would take these for a flag, a bitmap or a value profile.
        let name = record.name();
        let fits = !record.sites.is_empty()
            && fits_on_a_line(name)
            && !name.starts_with([':', '$'])
            && !is_number(name);
        if !fits {
            omissions.note(OmissionKind::UnwritableName, name);
        }
        fits
    });
    if records.is_empty() {
        return Err(nothing_left());
    }
    records.sort_by(|a, b| a.name.cmp(&b.name));

    // LLVM knows a text profile by its first few bytes being ASCII, which a name's may not be.
    writeln!(out, "# Each record: name, checksum, number of counters, and their values")?;
    profile.instrumentation.flags().try_for_each(|flag| writeln!(out, "{flag}"))?;
    for record in records {
        let hash = record.cfg_hash.map_or(0, |hash| hash.0);
        writeln!(out, "{}\n{hash}\n{}", record.name, record.sites.len())?;
        record.sites.iter().try_for_each(|site| writeln!(out, "{}", site.count))?;
        writeln!(out)?;
    }
    Ok(omissions)
}
