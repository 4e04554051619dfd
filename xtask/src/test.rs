//! `cargo xtask test`: every test, including those that plain `cargo test` shows as ignored.
//! Only those that run on request are left out.

use xshell::{Shell, cmd};

use crate::tools;

/// How the name of a test starts if its tools take too long to get for every run.
pub const ON_REQUEST: &str = "on_request_";

#[derive(clap::Args)]
pub struct Args {
    /// Run only the tests whose names contain this
    filter: Option<String>,
}

pub fn run(shell: &Shell, args: &Args) -> anyhow::Result<()> {
    tools::ensure(shell, &[tools::LLVM, tools::FOR_TESTS].concat())?;
    tools::ensure_riscv_ld(shell)?;
    let filter = &args.filter;
    cmd!(shell, "cargo test --workspace --features probelf/cli,probelf/cranelift --no-fail-fast -- --include-ignored --skip {ON_REQUEST} {filter...}").run()?;
    Ok(())
}
