//! `probelf lift`: writes the spec of an existing object.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use probelf::lift::Lifted;
use probelf::spec::Format;

use super::files::{self, Input};

/// Write the spec of an existing object
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probelf lift foo.o -o foo.json")]
pub struct Args {
    /// A relocatable ELF file
    object: PathBuf,
    /// Where to write the spec: as JSON if the name ends in .json, and otherwise as TOML
    #[arg(short, long, value_name = "SPEC", default_value = "-")]
    output: PathBuf,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let input = Input::open(&args.object)?;
    input.check_is_not(&args.output)?;
    super::memory::blame(&input);
    let lifted = Lifted::with_threads(&input, super::cores()).with_context(|| input.to_string())?;
    files::write(&args.output, |out| lifted.write(Format::of_path(&args.output), out))?;
    for note in lifted.notes() {
        super::diagnose("note", format_args!("{input}: {note}"));
    }
    Ok(ExitCode::SUCCESS)
}
