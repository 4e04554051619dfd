//! `probelf groups`: prints section groups as `llvm-readelf -g` does.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use probelf::groups::Listing;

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
    // Nothing is printed unless every file can be read, so all but the last are held back.
    let mut earlier = Vec::new();
    for (number, path) in (1..).zip(&args.files) {
        let input = Input::open(path)?;
        super::memory::blame(&input);
        let listing = Listing::of(&input.path, &input).with_context(|| input.to_string())?;
        for warning in listing.warnings() {
            super::diagnose("warning", format_args!("{input}: {warning}"));
        }
        let listing = listing.titled(args.files.len() > 1);
        if number < args.files.len() {
            listing.write(&mut earlier).with_context(|| input.to_string())?;
        } else {
            files::print(|out| out.write_all(&earlier).and_then(|()| listing.write(out)))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
