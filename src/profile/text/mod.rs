//! The two text formats of LLVM's tools: one for samples, and one for counters.

mod lines;
mod omission;
mod read_counters;
mod read_samples;
mod write_counters;
mod write_samples;

use std::io::{self, BufWriter, Write};

pub use omission::{Omission, OmissionKind};

use super::error::ParseError;
use super::{Profile, ProfileKind};

pub(super) fn parse(bytes: &[u8]) -> Result<Profile, ParseError> {
    let text = lines::decode(bytes)?;
    if read_counters::recognizes(&text) {
        read_counters::parse(&text)
    } else {
        Ok(Profile::new(ProfileKind::Samples, read_samples::parse(&text)?))
    }
}

pub(super) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<Vec<Omission>> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    let omissions = match profile.kind {
        ProfileKind::Samples => write_samples::write(&profile.records, &mut out)?,
        ProfileKind::Counters => write_counters::write(profile, &mut out)?,
    };
    out.flush()?;
    Ok(omissions.into_list())
}
