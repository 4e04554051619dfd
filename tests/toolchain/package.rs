//! The crate as its users get it, outside this checkout.

use crate::support::{Sandbox, repository, succeed};

/// Builds are unoptimised, and share a folder that outlives the test, to keep it short.
fn cargo(sandbox: &Sandbox, arguments: &str) -> std::process::Command {
    let mut command = sandbox.command(&format!("cargo {arguments}"));
    command.env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/package"));
    command
}

fn assert_does_its_job(sandbox: &Sandbox, probelf: &str) {
    sandbox.run_with(&format!("{probelf} emit -o pair.o"), [repository("golden/comdat-pair.toml")]);
    let golden = std::fs::read_to_string(repository("golden/comdat-pair.groups")).unwrap();
    assert_eq!(sandbox.run("llvm-readelf -g pair.o"), golden);
}

#[test]
#[ignore = "builds the crate several times; run `cargo xtask test`"]
fn it_installs_and_embeds() {
    let sandbox = Sandbox::new();
    let name = concat!("probelf-", env!("CARGO_PKG_VERSION"));
    succeed(
        cargo(&sandbox, "package --allow-dirty --package probelf --manifest-path")
            .arg(repository("Cargo.toml")),
    );
    sandbox.run_with(
        "tar xf",
        [format!("{}/package/package/{name}.crate", env!("CARGO_TARGET_TMPDIR"))],
    );
    succeed(&mut cargo(
        &sandbox,
        &format!("install --debug --locked --root packaged --path {name}"),
    ));
    assert_does_its_job(&sandbox, "./packaged/bin/probelf");

    let url = format!("file://{}", repository("").display());
    succeed(cargo(&sandbox, "install --debug --locked --root cloned probelf --git").arg(url));
    assert_does_its_job(&sandbox, "./cloned/bin/probelf");

    sandbox.run("mkdir -p backend/src");
    let dependency = format!("probelf = {{ path = '../{name}', default-features = false }}");
    sandbox.write(
        "backend/Cargo.toml",
        format!("[package]\nname = 'backend'\nedition = '2024'\n[dependencies]\n{dependency}"),
    );
    std::fs::copy(repository("examples/minimal.rs"), sandbox.path("backend/src/main.rs")).unwrap();
    succeed(&mut cargo(&sandbox, "run --manifest-path backend/Cargo.toml"));
    assert!(sandbox.run("llvm-readelf -g answer.o").contains(".pseudo_probe_desc_answer"));

    let tree = succeed(&mut cargo(
        &sandbox,
        "tree --manifest-path backend/Cargo.toml --depth 2 --prefix depth",
    ));
    let direct: Vec<_> =
        tree.lines().filter_map(|line| line.strip_prefix('2')?.split(' ').next()).collect();
    assert_eq!(
        direct,
        [
            "hashbrown",
            "indexmap",
            "itoa",
            "leb128",
            "libc",
            "md5",
            "memchr",
            "miniz_oxide",
            "multiversion",
            "object",
            "thiserror",
            "twox-hash"
        ]
    );

    // A test suite can assert its goldens without the parsers of specs.
    let manifest = sandbox.read_text("backend/Cargo.toml");
    sandbox
        .write("backend/Cargo.toml", manifest.replace("false }", "false, features = ['golden'] }"));
    sandbox.write("answer.groups", sandbox.run("llvm-readelf -g answer.o"));
    let assertion = r#"fn main() {
        let object = std::fs::read("answer.o").unwrap();
        probelf::diff::assert_groups("answer.groups", &object, Default::default());
    }"#;
    sandbox.write("backend/src/main.rs", assertion);
    succeed(&mut cargo(&sandbox, "run --manifest-path backend/Cargo.toml"));
    let tree = succeed(&mut cargo(&sandbox, "tree --manifest-path backend/Cargo.toml"));
    assert!(!tree.contains("toml") && !tree.contains("serde"), "{tree}");
}
