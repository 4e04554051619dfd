//! `probelf diff`: compares the section groups of two files or folders, or updates goldens.

mod bless;
mod filter;
mod kinds;
mod report;
mod sides;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use filter::Filter;
use glob::Pattern;
use probelf::diff::{Diff, Options};
use probelf::groups::Dump;
use sides::Side;

use super::escape::shown;
use super::files::{self, is_standard_stream};

/// Compare the section groups of two objects, archives, specs, dumps or folders
#[derive(clap::Args)]
#[command(after_help = "\
The exit status is 0 if they are equal, 1 if they differ, and 2 for bad input.

Example:
  probelf diff foo.groups foo.o --bless
  probelf diff foo.groups foo.o --ignore-indices
  probelf diff golden build --attributes --demangle --ignore 'std::*'")]
pub struct Args {
    /// What the groups should be: usually a golden dump, or a folder of them
    expected: PathBuf,
    /// What they are
    actual: PathBuf,
    /// Also compare sections' type, flags, link and alignment, and the probe sections in no group
    #[arg(long)]
    attributes: bool,
    /// Ignore section indices, and the order of groups and members
    #[arg(long)]
    ignore_indices: bool,
    /// Treat .pseudo_probe.SIGNATURE as .pseudo_probe
    #[arg(long)]
    ignore_naming: bool,
    /// Mask the hashes after .__uniq. and .llvm., and in the names of a Rust library's members
    #[arg(long)]
    ignore_hashes: bool,
    /// Compare only the groups whose signature matches; may be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<Pattern>,
    /// Pass over the groups whose signature matches; may be repeated
    #[arg(long, value_name = "GLOB")]
    ignore: Vec<Pattern>,
    /// Show C++ and Rust names demangled, and let the globs match them too
    #[arg(long)]
    demangle: bool,
    /// List every change, even if there are many
    #[arg(long, conflicts_with = "bless")]
    all: bool,
    /// Print every change as JSON
    #[arg(long)]
    json: bool,
    /// Rewrite or create the dump EXPECTED so that it equals ACTUAL
    #[arg(long, conflicts_with = "json")]
    bless: bool,
    /// Bless in the sorted form, which has no indices; --attributes implies this
    #[arg(long, requires = "bless")]
    sorted: bool,
}

impl Args {
    fn options(&self) -> Options {
        Options::default()
            .attributes(self.attributes)
            .ignore_indices(self.ignore_indices)
            .ignore_naming(self.ignore_naming)
            .ignore_hashes(self.ignore_hashes)
            .sorted(self.sorted)
    }

    fn filter(&self) -> Option<Filter<'_>> {
        Filter::new(&self.only, &self.ignore, self.demangle)
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    if args.bless {
        return bless::run(args).map(|()| ExitCode::SUCCESS);
    }
    let from_stdin = [&args.expected, &args.actual].map(|path| is_standard_stream(path));
    ensure!(from_stdin != [true; 2], "only one side can be stdin");
    let [expected, actual] = Side::pair(&args.expected, &args.actual)?;
    let mut dumps = [expected.read()?, actual.read()?];
    for (dump, path) in dumps.iter().zip([&args.expected, &args.actual]) {
        ensure!(
            !args.attributes || dump.has_attributes(),
            "{}: this golden holds no attributes; write them with --bless --attributes",
            shown(path)
        );
    }
    if let Some(mut filter) = args.filter() {
        dumps = select(args, &mut filter, &dumps);
    }
    let diff = Diff::new(&dumps[0], &dumps[1], args.options());
    files::print(|out| report::write(&diff, args, out))?;
    Ok(if diff.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Applies the filters. One that leaves nothing is most likely mistyped, and would pass for ever.
fn select(args: &Args, filter: &mut Filter, dumps: &[Dump; 2]) -> [Dump; 2] {
    let mut is_any = false;
    let selected = dumps.each_ref().map(|dump| {
        dump.filtered(|signature| {
            let is_selected = filter.selects(signature);
            is_any |= is_selected && !signature.is_empty();
            is_selected
        })
    });
    if !is_any && !args.only.is_empty() {
        super::diagnose("warning", "the filters leave no group to compare");
    }
    selected
}
