//! `cargo xtask versions`: runs the Cranelift tests against each supported version of Cranelift.
//!
//! The tests need Cranelift's reader, JIT and so on in the same version, and development
//! dependencies cannot be optional. So each version gets a package of its own under `target/`. It
//! is called `probelf` too, and is the real one with that version's module in the place of
//! `cranelift`. The tests then compile against it unchanged.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use xshell::{Shell, cmd};

use crate::tools;

#[derive(clap::Args)]
pub struct Args {
    /// The versions, such as 0.130; by default all that Cargo.toml has a feature for
    versions: Vec<String>,
    /// Run only the tests whose names contain this
    #[arg(long)]
    filter: Option<String>,
}

pub fn run(shell: &Shell, args: &Args) -> anyhow::Result<()> {
    tools::ensure(shell, &[tools::LLVM, tools::FOR_TESTS].concat())?;
    let manifest = shell.read_file("Cargo.toml")?;
    let features =
        manifest.lines().filter_map(|line| line.strip_prefix("cranelift-0_")?.split_once(' '));
    let supported = Vec::from_iter(features.map(|(minor, _)| format!("0.{minor}")));
    for version in &args.versions {
        ensure!(supported.contains(version), "{version} is not one of {}", supported.join(", "));
    }

    cmd!(shell, "cargo build --target-dir target").run()?;
    let command = shell.current_dir().join("target/debug/probelf");
    let mut failed = Vec::new();
    for version in if args.versions.is_empty() { &supported } else { &args.versions } {
        let manifest = write_package(shell, version)?;
        let (filter, skipped) = (&args.filter, NOT_BY_VERSION.map(|it| format!("--skip={it}")));
        // The newest versions ask for a newer Rust than they turn out to need.
        let test = cmd!(
            shell,
            "cargo test --manifest-path {manifest} --target-dir {FOLDER} --ignore-rust-version --test cranelift -- --include-ignored {skipped...} {filter...}"
        );
        let test = test.env("PROBELF_REPOSITORY", shell.current_dir());
        if test.env("CARGO_BIN_EXE_probelf", &command).run().is_err() {
            failed.push(version.as_str());
        }
    }
    ensure!(failed.is_empty(), "the tests fail with Cranelift {}", failed.join(", "));
    Ok(())
}

const FOLDER: &str = "target/versions";

/// Tests that run the examples or use only the builder, and so would do the same each time.
const NOT_BY_VERSION: [&str; 3] = ["examples::", "optimizer::clif::", "debug_builder::"];

/// Returns the path of the package's manifest.
fn write_package(shell: &Shell, version: &str) -> anyhow::Result<PathBuf> {
    let package = shell.create_dir(Path::new(FOLDER).join(version))?;
    let suffix = version.replace('.', "_");
    let library = format!("pub use real::*;\npub use real::cranelift_{suffix} as cranelift;\n");
    let manifest =
        include_str!("versions.toml").replace("VERSION", version).replace("SUFFIX", &suffix);
    let script = format!(r#"fn main() {{ println!("cargo::rustc-cfg=cranelift=\"{version}\"") }}"#);
    for (name, text) in [("lib.rs", library), ("build.rs", script), ("Cargo.toml", manifest)] {
        // Writing it again would make Cargo build it again.
        if shell.read_file(package.join(name)).ok().as_ref() != Some(&text) {
            shell.write_file(package.join(name), text)?;
        }
    }
    shell.copy_file("Cargo.lock", &package)?;
    Ok(package.join("Cargo.toml"))
}
