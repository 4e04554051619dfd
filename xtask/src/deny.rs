//! `cargo xtask deny`: checks the dependencies against `deny.toml`.

use anyhow::Context;
use xshell::{Shell, cmd};

use crate::tools;

pub fn run(shell: &Shell) -> anyhow::Result<()> {
    let folder = shell.current_dir().join("target/tools/cargo-deny");
    let program = which::which("cargo-deny").unwrap_or(folder.join("bin/cargo-deny"));
    if !program.exists() {
        tools::install_from_conda(shell, "cargo-deny=0.19", &folder)
            .context("install micromamba, or put cargo-deny on the PATH")?;
    }
    // Advisories are left out: they come from the network, and change without a commit of ours.
    cmd!(shell, "{program} --locked check licenses bans sources").run()?;
    Ok(())
}
