//! `cargo xtask semver`: compares the public API with the last release's.

use anyhow::ensure;
use xshell::{Shell, cmd};

/// The commit of the last release.
const RELEASED: &str = "940c23f";

/// What was removed on purpose since then, as the tool starts to name it. `CHANGELOG.md` has each.
const REMOVED: &[&str] = &["feature utf-16 ", "struct probelf::diff::Group,"];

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
        let output = check.args(flags).ignore_status().output()?;
        let report = String::from_utf8_lossy(&output.stdout);
        if !output.status.success() && !is_all_intended(&report) {
            eprintln!("{report}{}", String::from_utf8_lossy(&output.stderr));
            failed.push(features);
        }
    }
    ensure!(failed.is_empty(), "the comparison fails with the features {failed:?}");
    Ok(())
}

/// Whether the report lists some breaks, and only those of [`REMOVED`].
fn is_all_intended(report: &str) -> bool {
    let lists = report.split("Failed in:\n").skip(1);
    let breaks =
        Vec::from_iter(lists.flat_map(|it| it.lines().map_while(|it| it.strip_prefix("  "))));
    !breaks.is_empty() && breaks.iter().all(|it| REMOVED.iter().any(|known| it.starts_with(known)))
}

#[test]
fn only_a_report_of_intended_breaks_passes() {
    let known = "Failed in:\n  feature utf-16 in the package's Cargo.toml\n";
    assert!(is_all_intended(known));
    assert!(!is_all_intended(&format!("{known}  feature zstd in the package's Cargo.toml\n")));
    assert!(!is_all_intended(&format!(
        "{known}\nFailed in:\n  struct probelf::Object, previously\n"
    )));
    assert!(!is_all_intended("error: could not compile"));
}
