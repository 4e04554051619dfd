//! Development commands, run as `cargo xtask COMMAND`. Each has a module.

mod bless;
mod test;
mod tools;

use std::path::Path;

use clap::Parser;
use xshell::Shell;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    /// Install the missing tools, then run every test
    Test(test::Args),
    /// Rewrite the dumps in golden/ from llvm-readelf
    Bless,
}

fn main() -> anyhow::Result<()> {
    let command = Command::parse();
    let shell = Shell::new()?;
    shell.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    match command {
        Command::Test(args) => test::run(&shell, &args),
        Command::Bless => bless::run(&shell),
    }
}
