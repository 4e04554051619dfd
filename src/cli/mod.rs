//! The command line. Each command has a module with its arguments and its `run`.

mod archive;
mod batch;
mod check;
mod colour;
mod demangle;
mod diff;
mod editor;
mod emit;
mod files;
mod folders;
mod groups;
mod lift;
mod linker_script;
mod man;
mod memory;
mod probes;
mod profile;
mod progress;
mod record;
mod signals;
mod summary;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use probelf::for_the_command::{escape, replace};

/// Writes, reads and checks ELF objects with LLVM pseudo probes.
#[derive(Parser)]
#[command(name = "probelf", version, after_help = AFTER_HELP)]
enum Command {
    Emit(emit::Args),
    Lift(lift::Args),
    Groups(groups::Args),
    Probes(probes::Args),
    Diff(diff::Args),
    Check(check::Args),
    Profile(profile::Args),
    Record(record::Args),
    LinkerScript(linker_script::Args),
    Schema(editor::SchemaArgs),
    Completions(editor::CompletionsArgs),
    Man(man::Args),
}

const AFTER_HELP: &str = "\
`-` means stdin or stdout. The exit status is 0 for success, 1 for a difference, an error-level
finding or a recorded program that failed, and 2 for bad input or usage.

Example:
  probelf emit foo.toml -o foo.o && probelf groups foo.o";

const BAD_INPUT: u8 = 2;

pub fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Emit(args) => emit::run(&args),
        Command::Lift(args) => lift::run(&args),
        Command::Groups(args) => groups::run(&args),
        Command::Probes(args) => probes::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Profile(args) => profile::run(&args),
        Command::Record(args) => record::run(&args),
        Command::LinkerScript(args) => linker_script::run(&args),
        Command::Schema(_) => editor::schema(),
        Command::Completions(args) => editor::completions(&args),
        Command::Man(args) => man::run(&args),
    };
    outcome.unwrap_or_else(|error| {
        diagnose("error", format_args!("{error:#}"));
        ExitCode::from(BAD_INPUT)
    })
}

/// Unlike `eprintln!`, does not panic when stderr is closed.
fn diagnose(level: &str, message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{level}: {message}");
}

/// How many threads a command may use.
fn cores() -> std::num::NonZeroUsize {
    std::thread::available_parallelism().unwrap_or(std::num::NonZeroUsize::MIN)
}
