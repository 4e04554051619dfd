//! The default output: each symbol's probes, with inlined functions indented below their callers.

use std::io::{self, Write};

use probelf::probes::ProbedSymbol;

use super::names::{self, Names};
use crate::cli::escape::Escaped;

pub fn write(symbol: &ProbedSymbol, names: &Names, out: &mut dyn Write) -> io::Result<()> {
    let is_by_order = symbol.probes.iter().any(|probe| probe.is_placed_by_order());
    writeln!(
        out,
        "{} at {:#x}, {} bytes{}",
        Escaped(&*names.symbol(symbol.name)),
        symbol.address,
        symbol.size,
        if is_by_order { ", placed by order" } else { "" }
    )?;
    // The inline path of the previous probe, as pairs of a function and its call site. A probe
    // needs headings only for the part of its own path that differs.
    let mut shown = Vec::new();
    for probe in &symbol.probes {
        let context = probe.inline_context();
        let functions = context.iter().map(|site| site.caller).chain([probe.function()]);
        let path =
            functions.zip([None].into_iter().chain(context.iter().map(|site| Some(site.index))));
        shown.truncate(path.clone().zip(&shown).take_while(|(step, known)| step == *known).count());
        for (function, call_site) in path.skip(shown.len()) {
            shown.push((function, call_site));
            write!(out, "{:1$}", "", 2 * shown.len())?;
            if let Some(index) = call_site {
                write!(out, "inlined at {index}: ")?;
            }
            write!(out, "{}", Escaped(&*names.function(function)))?;
            match names.probes.descriptor(function).filter(|_| call_site.is_none()) {
                Some(descriptor) => writeln!(out, ", CFG hash {}", descriptor.cfg_hash)?,
                None => writeln!(out)?,
            }
        }
        let indent = 2 * shown.len() + 2;
        write!(
            out,
            "{:indent$}{:#x}  {} {}",
            "",
            probe.address(),
            names::kind(probe.kind()),
            probe.index()
        )?;
        match probe.discriminator() {
            0 => writeln!(out)?,
            discriminator => writeln!(out, ", discriminator {discriminator}")?,
        }
    }
    Ok(())
}
