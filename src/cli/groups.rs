//! `probelf groups`: prints section groups as `llvm-readelf -g` does.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use probelf::groups::Dump;

use super::files::{self, Input};

/// Print section groups exactly as `llvm-readelf -g` does
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probelf groups foo.o")]
pub struct Args {
    /// ELF files or archives
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut dumps = Vec::new();
    for path in &args.files {
        let input = Input::open(path)?;
        let (dump, warnings) =
            Dump::salvage(&input.path, &input).with_context(|| input.to_string())?;
        warnings
            .iter()
            .for_each(|warning| super::diagnose("warning", format_args!("{input}: {warning}")));
        dumps.push(dump);
    }
    files::print(|out| Dump::write_all(&dumps, out))?;
    Ok(ExitCode::SUCCESS)
}
