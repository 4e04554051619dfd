//! Development commands, run as `cargo xtask COMMAND`. Each has a module.

#[cfg(feature = "bench")]
mod bench;
mod bless;
mod callgrind;
mod fuzz;
mod test;
mod tools;
mod versions;

use std::path::Path;

use clap::Parser;
use xshell::Shell;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    /// Install the missing tools, then run every test
    Test(test::Args),
    /// Run the Cranelift tests against each supported version of Cranelift
    Versions(versions::Args),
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
        Command::Versions(args) => versions::run(&shell, &args),
        Command::Bless => bless::run(&shell),
        Command::Fuzz(args) => fuzz::run(&shell, &args),
        Command::Callgrind(args) => callgrind::run(&args),
        #[cfg(not(feature = "bench"))]
        Command::Bench { suites } => {
            let rebuilt = "run --release --package xtask --features bench -- bench".split(' ');
            Ok(shell.cmd("cargo").args(rebuilt).args(suites).run()?)
        }
        #[cfg(feature = "bench")]
        Command::Bench { suites } => bench::run(&shell, &suites),
        #[cfg(feature = "bench")]
        Command::Measure(measure) => measure.run(),
    }
}
