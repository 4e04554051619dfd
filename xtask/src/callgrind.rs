//! `cargo xtask callgrind`: turns a callgrind file into llvm-profgen's `--unsymbolized-profile`.
//!
//! `probelf profile` reads callgrind files itself. This lets llvm-profgen judge it on the same run.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use probelf::profile::CallgrindCounts;

#[derive(clap::Args)]
pub struct Args {
    /// Written by `valgrind --tool=callgrind --dump-instr=yes --collect-jumps=yes`
    input: PathBuf,
    /// The program or library whose counts are wanted [default: the program that was run]
    #[arg(long)]
    binary: Option<PathBuf>,
}

/// Prints the counts, and their totals on stderr.
pub fn run(args: &Args) -> Result<()> {
    let counts = read(&args.input, args.binary.as_deref())?;
    counts.write_unsymbolized(std::io::stdout())?;
    eprintln!("{} instructions, {} taken branches", counts.instructions(), counts.taken_branches());
    Ok(())
}

pub fn read(path: &Path, binary: Option<&Path>) -> Result<CallgrindCounts> {
    let file = File::open(path).with_context(|| format!("cannot read {path:?}"))?;
    CallgrindCounts::read(file, binary).with_context(|| format!("{path:?}"))
}
