//! `cargo xtask test`: every test, including those that plain `cargo test` shows as ignored.

use xshell::{Shell, cmd};

use crate::tools;

#[derive(clap::Args)]
pub struct Args {
    /// Run only the tests whose names contain this
    filter: Option<String>,
}

pub fn run(shell: &Shell, args: &Args) -> anyhow::Result<()> {
    tools::ensure(shell, &[tools::LLVM, tools::FOR_TESTS].concat())?;
    let filter = &args.filter;
    cmd!(shell, "cargo test --workspace --features probelf/cli,probelf/cranelift --no-fail-fast -- --include-ignored {filter...}").run()?;
    Ok(())
}
