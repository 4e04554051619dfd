//! `cargo xtask minimal`: runs the tests that need only Rust, with each direct dependency at the
//! lowest version that Cargo.toml allows.
//!
//! It works on a copy of the repository, so that the real Cargo.lock stays as it is.

use std::path::Path;

use xshell::{Shell, cmd};

const FOLDER: &str = "target/minimal";

pub fn run(shell: &Shell) -> anyhow::Result<()> {
    let folder = shell.create_dir(FOLDER)?;
    let copy = folder.join("probelf");
    copy_without_xtask(shell, &copy)?;

    let _directory = shell.push_dir(copy);
    let _target = shell.push_env("CARGO_TARGET_DIR", folder.join("target"));
    // The variable lets a stable Cargo take this unstable flag. The build does not see it.
    let lock = cmd!(shell, "cargo generate-lockfile -Z direct-minimal-versions");
    lock.env("RUSTC_BOOTSTRAP", "1").run()?;
    cmd!(shell, "cargo test --locked --features cranelift --no-fail-fast").run()?;
    Ok(())
}

/// No user builds xtask, so its requirements must not raise the versions.
fn copy_without_xtask(shell: &Shell, copy: &Path) -> anyhow::Result<()> {
    shell.remove_path(copy)?;
    let files = cmd!(shell, "git ls-files -z --cached --others --exclude-standard").read()?;
    for file in files.split_terminator('\0').filter(|file| shell.path_exists(file)) {
        shell.write_file(copy.join(file), shell.read_binary_file(file)?)?;
    }
    let manifest = shell.read_file("Cargo.toml")?.replace(r#"members = ["xtask"]"#, "");
    Ok(shell.write_file(copy.join("Cargo.toml"), manifest)?)
}
