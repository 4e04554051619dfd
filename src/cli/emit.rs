//! `probelf emit`: builds the object that a spec describes.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::anyhow;
use probelf::ProbeNaming;
use probelf::spec::{Format, Spec};

use super::files::{self, Input};

/// Write the object that a spec describes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probelf emit foo.toml -o foo.o")]
pub struct Args {
    /// The spec, in TOML or JSON
    spec: PathBuf,
    /// Where to write the object
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// What grouped probe sections are called, whatever the spec says
    #[arg(long, value_name = "NAMING")]
    probe_naming: Option<Naming>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Naming {
    /// .pseudo_probe
    Unique,
    /// .pseudo_probe.SIGNATURE
    Suffixed,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let input = Input::open(&args.spec)?;
    input.check_is_not(&args.output)?;
    let spec = Spec::new(&input, Format::of_file(&args.spec, &input));
    let spec = match args.probe_naming {
        Some(Naming::Unique) => spec.probe_naming(ProbeNaming::Unique),
        Some(Naming::Suffixed) => spec.probe_naming(ProbeNaming::Suffixed),
        None => spec,
    };
    let object = spec.build().map_err(|error| anyhow!("{input}:{error}"))?;
    files::write(&args.output, |out| object.write(out).map_err(io::Error::from))?;
    Ok(ExitCode::SUCCESS)
}
