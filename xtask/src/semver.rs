//! `cargo xtask semver`: compares the public API with the last release's.

use anyhow::ensure;
use xshell::{Shell, cmd};

/// The commit of the last release.
const RELEASED: &str = "940c23f";

/// Each version of the tool reads only some versions of rustdoc's output, so move it on with Rust.
const TOOL: &str = "cargo-semver-checks@0.51.0";

#[derive(clap::Args)]
pub struct Args {
    /// Compare with each of these features by itself; '' is none, and 'a,b' is two together
    // One at a time, so that a released item cannot move behind another feature.
    #[arg(default_values = ["", "golden", "recordings", "spec", "schema", "gimli", "cranelift"])]
    features: Vec<String>,
}

pub fn run(shell: &Shell, args: &Args) -> anyhow::Result<()> {
    // This does nothing once the tool is there. Optimizing it would take longer than it saves.
    let root = shell.current_dir().join("target/tools/cargo-semver-checks");
    let unoptimized = r#"profile.dev.package."*".opt-level=0"#;
    cmd!(shell, "cargo install --locked --debug --config {unoptimized} --root {root} {TOOL}")
        .run()?;

    let mut failed = Vec::new();
    for features in &args.features {
        let check = cmd!(
            shell,
            "{root}/bin/cargo-semver-checks semver-checks --package probelf --baseline-rev {RELEASED} --only-explicit-features"
        );
        let flags = features.split_terminator(',').flat_map(|it| ["--features", it]);
        if check.args(flags).run().is_err() {
            failed.push(features);
        }
    }
    ensure!(failed.is_empty(), "the comparison fails with the features {failed:?}");
    Ok(())
}
