//! `probelf probes`: decodes a file's probes, and prints them as a tree, as JSON or as a summary.

mod json;
mod names;
mod summary;
mod tree;

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use probelf::Guid;
use probelf::probes::{Probes, Reason};

use super::diagnose;
use super::escape::Quoted;
use super::files::{self, Input};
use names::Names;

/// Decode the probes of an object, executable or shared library
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probelf probes --demangle --address 0x1140..0x1180 a.out")]
pub struct Args {
    /// An ELF file with its symbols
    file: PathBuf,
    /// Print one JSON object per line, per probe
    #[arg(long)]
    json: bool,
    /// Print counts and sizes, and what was discarded and why
    #[arg(long, conflicts_with = "address")]
    summary: bool,
    /// Only the probes at this address, or in START..END; decimal, or hex after 0x
    #[arg(long, value_name = "ADDR", value_parser = addresses)]
    address: Option<RangeInclusive<u64>>,
    /// Only the code of this symbol or source function, by mangled name or #GUID; may be repeated
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,
    /// Demangle C++ and Rust names
    #[arg(long)]
    demangle: bool,
}

/// Parses the value of `--address`: one address, or `START..END` with `END` excluded.
fn addresses(text: &str) -> Result<RangeInclusive<u64>, String> {
    let address = |text: &str| {
        let text = text.trim().to_ascii_lowercase();
        let (radix, digits) = text.strip_prefix("0x").map_or((10, &*text), |digits| (16, digits));
        u64::from_str_radix(digits, radix)
            .map_err(|_| "an address is decimal, or hex after 0x".to_owned())
    };
    match text.split_once("..") {
        Some((start, end)) if address(start)? < address(end)? => {
            Ok(address(start)?..=address(end)? - 1)
        }
        Some(_) => Err("the range is empty".to_owned()),
        None => Ok(address(text)?..=address(text)?),
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let input = Input::open(&args.file)?;
    // A name such as `#123` may be a GUID or a function's real name, so both are chosen.
    let chosen: Vec<_> = args
        .function
        .iter()
        .flat_map(|name| Guid::from_literal(name).into_iter().chain([Guid::of(name)]))
        .collect();
    let probes = if chosen.is_empty() {
        Probes::decode(&input)
    } else {
        Probes::decode_functions(&input, &chosen)
    };
    let probes = probes.with_context(|| input.to_string())?;

    let names = Names::new(&probes, args.demangle);
    let symbols = || {
        probes.symbols().filter_map(|mut symbol| {
            let wanted =
                |address| args.address.as_ref().is_none_or(|range| range.contains(&address));
            symbol.probes.retain(|probe| wanted(probe.address()));
            (!symbol.probes.is_empty()).then_some(symbol)
        })
    };
    files::print(|out| match (args.summary, args.json) {
        (true, true) => json::summary(probes.summary(), &names, out),
        (true, false) => summary::write(probes.summary(), &names, out),
        (false, true) => symbols().try_for_each(|it| json::probes(it, &names, out)),
        (false, false) => symbols().try_for_each(|it| tree::write(&it, &names, out)),
    })?;
    remark(args, &input, &probes, &names);
    Ok(ExitCode::SUCCESS)
}

/// Explains on stderr why the output is empty, lacks names, or leaves out probes of live code.
fn remark(args: &Args, input: &Input, probes: &Probes, names: &Names) {
    let summary = probes.summary();
    if summary.probe_bytes == 0 {
        diagnose(
            "note",
            format_args!(
                "{input}: the file has no probes; clang adds them with -fpseudo-probe-for-profiling"
            ),
        );
    } else if args.address.clone().is_some_and(|range| probes.in_range(range).len() == 0) {
        diagnose("note", format_args!("{input}: no probe is at that address"));
    } else if summary.probes == 0 && !args.function.is_empty() {
        diagnose("note", format_args!("{input}: no code with probes has that name"));
    }
    if let Some(first) = summary.undescribed.first() {
        let (first, count) = (first.literal(), summary.undescribed.len());
        diagnose(
            "warning",
            format_args!(
                "{input}: GUIDs with no descriptor are shown as numbers, such as {first} ({count} in all)"
            ),
        );
    }
    let causes = [
        (Reason::Ambiguous, "the file does not show which function they belong to"),
        (Reason::Unnamed, "their symbols are missing, as after `strip -x` or `-Wl,-x`"),
    ];
    for (reason, cause) in causes {
        let mut records = summary.discarded.iter().filter(|it| it.reason == reason);
        if let Some(first) = records.next().filter(|_| !args.summary) {
            let (name, count) =
                (Quoted(names.function(first.function).to_string()), 1 + records.count());
            diagnose(
                "warning",
                format_args!(
                    "{input}: left out {count} {reason} records, the first of {name}, since \
                     {cause}; --summary lists them"
                ),
            );
        }
    }
}
