//! The two text formats of LLVM's tools: one for samples, and one for counters.

mod lines;
mod omission;
mod read_counters;
mod read_samples;
mod write_counters;
mod write_samples;

use std::io::{self, BufWriter, Write};
use std::num::NonZeroU64;

pub use omission::{Omission, OmissionKind};

use super::error::ParseError;
use super::{Profile, ProfileKind, Unit};
use crate::util::excerpt::Excerpt;

/// Starts the last line of a sample profile that states its unit. To LLVM it is a comment.
const UNIT: &str = "# probelf unit: ";
/// Comes between the unit and its period, unless that is the usual one.
const PERIOD: &str = ", period ";

pub(super) fn parse(bytes: &[u8]) -> Result<Profile, ParseError> {
    let text = lines::decode(bytes)?;
    if read_counters::recognizes(&text) {
        read_counters::parse(&text)
    } else {
        let profile = Profile::new(ProfileKind::Samples, read_samples::parse(&text)?);
        let (unit, period) = stated_unit(&text)?.unzip();
        Ok(Profile { unit, period: period.flatten(), ..profile })
    }
}

/// Profiles that were joined as text state a unit each.
fn stated_unit(text: &str) -> Result<Option<(Unit, Option<NonZeroU64>)>, ParseError> {
    let mut statements = (text.lines().zip(1..))
        .filter_map(|(line, number)| Some((line.trim_ascii().strip_prefix(UNIT)?, number)));
    let Some((first, number)) = statements.next() else { return Ok(None) };
    if let Some((other, number)) = statements.find(|&(other, _)| other != first) {
        let cause = format_args!("it mixes the units {} and {}", Excerpt(first), Excerpt(other));
        return Err(ParseError::on_line(number, cause));
    }
    let stated = match first.split_once(PERIOD) {
        Some((unit, period)) => Unit::parse(unit).zip(period.parse().ok().map(Some)),
        None => Unit::parse(first).map(|unit| (unit.clone(), unit.usual_period())),
    };
    let cause = || format!("expected a unit, found {}", Excerpt(first));
    stated.map(Some).ok_or_else(|| ParseError::on_line(number, cause()))
}

pub(super) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<Vec<Omission>> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    let omissions = match profile.kind {
        ProfileKind::Samples => write_samples::write(profile.records(), &mut out)?,
        ProfileKind::Counters => write_counters::write(profile, &mut out)?,
    };
    if let Some(unit) = &profile.unit {
        match profile.period.filter(|&period| Some(period) != unit.usual_period()) {
            Some(period) => writeln!(out, "{UNIT}{unit}{PERIOD}{period}")?,
            None => writeln!(out, "{UNIT}{unit}")?,
        }
    }
    out.flush()?;
    Ok(omissions.into_list())
}
