//! `probelf diff`: compares the section groups of two files, or updates a golden dump.

use std::io::{self, Write};
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread;

use anstyle::AnsiColor::{Green, Red, Yellow};
use anyhow::ensure;
use probelf::diff::{self, Diff, Options};
use probelf::groups::Dump;
use serde::Serializer;

use super::colour;
use super::files::{self, Input, is_standard_stream};

/// Compare the section groups of two objects, archives, specs or dumps
#[derive(clap::Args)]
#[command(after_help = "\
The exit status is 0 if they are equal, 1 if they differ, and 2 for bad input.

Example:
  probelf diff foo.groups foo.o --bless
  probelf diff foo.groups foo.o --ignore-indices")]
pub struct Args {
    /// What the groups should be: usually a dump from `llvm-readelf -g`
    expected: PathBuf,
    /// What they are
    actual: PathBuf,
    /// Ignore section indices, and the order of groups and members
    #[arg(long)]
    ignore_indices: bool,
    /// Treat .pseudo_probe.SIGNATURE as .pseudo_probe
    #[arg(long)]
    ignore_naming: bool,
    /// Print every change as JSON
    #[arg(long)]
    json: bool,
    /// Rewrite or create the dump EXPECTED so that it equals ACTUAL
    #[arg(long, conflicts_with = "json")]
    bless: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    if args.bless {
        return bless(&args.expected, &args.actual);
    }
    let from_stdin = [&args.expected, &args.actual].map(|path| is_standard_stream(path));
    ensure!(from_stdin != [true; 2], "only one side can be stdin");
    let (expected, actual) = thread::scope(|scope| {
        let actual = scope.spawn(|| read(&args.actual));
        (read(&args.expected), actual.join().unwrap_or_else(|panic| resume_unwind(panic)))
    });
    let (expected, actual) = (expected?, actual?);
    let options =
        Options::default().ignore_indices(args.ignore_indices).ignore_naming(args.ignore_naming);
    let diff = Diff::new(&expected, &actual, options);
    files::print(|out| if args.json { write_json(&diff, out) } else { write_text(&diff, out) })?;
    Ok(if diff.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn read(path: &Path) -> anyhow::Result<Dump> {
    let input = Input::open(path)?;
    Ok(Dump::read(&input.path, &input)?)
}

/// `--bless`: rewrites the dump `expected` to equal `actual`, unless it needs no change.
fn bless(expected: &Path, actual: &Path) -> anyhow::Result<ExitCode> {
    let is_special = is_standard_stream(expected) || expected.exists() && !expected.is_file();
    ensure!(!is_special, "--bless needs EXPECTED to be a regular file");
    let input = Input::open(actual)?;
    input.check_is_not(expected)?;
    let actual = Dump::read(&input.path, &input)?;
    let old = expected.exists().then(|| Input::open(expected)).transpose()?;
    if let Some(new) = diff::bless(expected, old.as_deref().unwrap_or_default(), &actual)? {
        files::write(expected, |out| out.write_all(&new))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn write_text(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    let [missing, added, changed] = colour::styles([Red, Green, Yellow]);
    diff.to_string().lines().try_for_each(|line| {
        let style = match line.as_bytes() {
            [b'-', ..] => missing,
            [b'+', ..] => added,
            _ => changed,
        };
        writeln!(out, "{style}{line}{style:#}")
    })
}

fn write_json(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    write!(out, r#"{{"equal":{},"changes":"#, diff.is_empty())?;
    serde_json::Serializer::new(&mut *out).collect_seq(diff.changes())?;
    writeln!(out, "}}")
}
