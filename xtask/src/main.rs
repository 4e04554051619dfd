//! Development commands, run as `cargo xtask COMMAND`. Each has a module.

mod aix;
#[cfg(feature = "bench")]
mod bench;
mod bless;
mod callgrind;
mod deny;
mod fuzz;
mod minimal;
mod semver;
mod test;
mod tools;
mod versions;

use std::path::{Path, PathBuf};

use clap::Parser;
use xshell::Shell;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    /// Install the missing tools, then run every test
    Test(test::Args),
    /// Build GNU ld for AIX, and run the test that links XCOFF objects with it
    Aix,
    /// Run the Cranelift tests against each supported version of Cranelift
    Versions(versions::Args),
    /// Compare the public API with the last release's, using cargo-semver-checks
    Semver(semver::Args),
    /// Run the tests that need only Rust, with the lowest versions of the direct dependencies
    Minimal,
    /// Check the dependencies' licences and duplicates, using cargo-deny
    Deny,
    /// Rewrite the dumps in golden/ from llvm-readelf
    Bless,
    /// Fuzz the parsers with cargo-fuzz
    Fuzz(fuzz::Args),
    /// Print a callgrind file as the input of `llvm-profgen --unsymbolized-profile`
    Callgrind(callgrind::Args),
    /// Measure speed and memory against the alternatives, in a release build
    Bench {
        /// Run only these suites
        suites: Vec<String>,
        /// Give the optimizer and cranelift suites the CLIF programs in this folder
        #[arg(long, value_name = "DIR")]
        programs: Option<PathBuf>,
        /// Leave out the optimizer suite's timer samples, and its last two tables
        #[arg(long)]
        brief: bool,
    },
    /// Take one of `bench`'s measurements, in a process of its own
    #[cfg(feature = "bench")]
    #[command(hide = true)]
    Measure(bench::Measure),
}

fn main() -> anyhow::Result<()> {
    let command = Command::parse();
    let shell = Shell::new()?;
    shell.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    match command {
        Command::Test(args) => test::run(&shell, &args),
        Command::Aix => aix::run(&shell),
        Command::Versions(args) => versions::run(&shell, &args),
        Command::Semver(args) => semver::run(&shell, &args),
        Command::Minimal => minimal::run(&shell),
        Command::Deny => deny::run(&shell),
        Command::Bless => bless::run(&shell),
        Command::Fuzz(args) => fuzz::run(&shell, &args),
        Command::Callgrind(args) => callgrind::run(&args),
        #[cfg(not(feature = "bench"))]
        Command::Bench { .. } => {
            let rebuilt = "--release --package xtask --features bench -- bench".split(' ');
            // Paths among the arguments are relative to where the user is.
            let manifest = shell.current_dir().join("Cargo.toml");
            shell.change_dir(std::env::current_dir()?);
            let cargo = shell.cmd("cargo").args(["run", "--manifest-path"]).arg(manifest);
            Ok(cargo.args(rebuilt).args(std::env::args_os().skip(2)).run()?)
        }
        #[cfg(feature = "bench")]
        Command::Bench { suites, programs, brief } => {
            bench::run(&shell, &suites, programs.as_deref(), brief)
        }
        #[cfg(feature = "bench")]
        Command::Measure(measure) => measure.run(),
    }
}
