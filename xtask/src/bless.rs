//! `cargo xtask bless`: rewrites the golden dumps from the real llvm-readelf.

use xshell::{Shell, cmd};

use crate::tools;

pub fn run(shell: &Shell) -> anyhow::Result<()> {
    tools::ensure(shell, tools::LLVM)?;
    // The golden tests know the cases; with this set they write what they would have compared.
    cmd!(shell, "cargo test --test golden -- --ignored --quiet").env("PROBELF_BLESS", "1").run()?;
    Ok(())
}
