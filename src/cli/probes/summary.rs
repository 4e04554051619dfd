//! The text output of `probes --summary`.

use std::io::{self, Write};

use probelf::probes::{Discarded, Reason, Summary};

use super::names::Names;
use crate::cli::escape::Escaped;

/// How many discarded records are listed for each reason. Ambiguous records are all listed, since
/// they may be probes of live code.
const EXAMPLES: usize = 5;

pub fn write(summary: &Summary, names: &Names, out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        "probes:       {} in {} symbols, {} bytes",
        summary.probes, summary.symbols, summary.probe_bytes
    )?;
    if summary.placed_by_order > 0 {
        writeln!(out, "by order:     {} symbols", summary.placed_by_order)?;
    }
    writeln!(out, "descriptors:  {}, {} bytes", summary.descriptors, summary.descriptor_bytes)?;
    writeln!(out, "undescribed:  {} functions", summary.undescribed.len())?;
    writeln!(out, "discarded:    {}", totals(&summary.discarded))?;

    let mut discarded = summary.discarded.clone();
    discarded.sort_by_key(|it| it.reason);
    for records in discarded.chunk_by(|a, b| a.reason == b.reason) {
        let reason = records[0].reason;
        writeln!(out, "  {reason}: {}", totals(records))?;
        let shown = if reason == Reason::Ambiguous { records.len() } else { EXAMPLES };
        for record in records.iter().take(shown) {
            writeln!(out, "    {}", Escaped(&*names.function(record.function)))?;
        }
        if records.len() > shown {
            writeln!(out, "    and {} more", records.len() - shown)?;
        }
    }
    Ok(())
}

fn totals(records: &[Discarded]) -> String {
    let sum = |count: fn(&Discarded) -> u64| records.iter().map(count).sum::<u64>();
    format!(
        "{} probes in {} records, {} bytes",
        sum(|it| it.probes),
        records.len(),
        sum(|it| it.bytes)
    )
}
