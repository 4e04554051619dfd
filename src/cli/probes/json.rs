//! The output of `probes --json`: one object per line.

use std::io::{self, Write};

use probelf::ProbeKind;
use probelf::probes::{ProbedSymbol, Summary};
use serde::Serialize;
use serde_json::json;

use super::names::Names;

/// One probe.
#[derive(Serialize)]
struct Line<'a> {
    address: u64,
    symbol: &'a str,
    function: &'a str,
    /// A string, because many JSON readers round large numbers.
    guid: String,
    index: u32,
    #[serde(rename = "type")]
    kind: ProbeKind,
    discriminator: u32,
    /// The calls through which the probe was inlined, as `caller:index`, outermost first.
    inlined_at: Vec<String>,
    /// Whether only the order of the file says that the probe is in this symbol.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    by_order: bool,
}

pub fn probes(mut symbol: ProbedSymbol, names: &Names, out: &mut dyn Write) -> io::Result<()> {
    let name = names.symbol(symbol.name);
    symbol.probes.sort_by_key(|probe| probe.address());
    for probe in symbol.probes {
        let context = probe.inline_context().into_iter();
        let line = Line {
            address: probe.address(),
            symbol: &name,
            function: &names.function(probe.function()),
            guid: probe.function().to_string(),
            index: probe.index(),
            kind: probe.kind(),
            discriminator: probe.discriminator(),
            inlined_at: context
                .map(|site| format!("{}:{}", names.function(site.caller), site.index))
                .collect(),
            by_order: probe.is_placed_by_order(),
        };
        writeln!(out, "{}", serde_json::to_string(&line)?)?;
    }
    Ok(())
}

pub fn summary(summary: &Summary, names: &Names, out: &mut dyn Write) -> io::Result<()> {
    let discarded = summary.discarded.iter().map(|it| {
        let function = names.function(it.function);
        json!({"function": function, "reason": it.reason.to_string(), "probes": it.probes, "bytes": it.bytes})
    });
    let object = json!({
        "probes": summary.probes,
        "symbols": summary.symbols,
        "placed_by_order": summary.placed_by_order,
        "descriptors": summary.descriptors,
        "probe_bytes": summary.probe_bytes,
        "descriptor_bytes": summary.descriptor_bytes,
        "undescribed": summary.undescribed.len(),
        "discarded": discarded.collect::<Vec<_>>(),
    });
    writeln!(out, "{object}")
}
