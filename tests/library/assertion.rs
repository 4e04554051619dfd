//! `assert_groups`, as another project's test would use it.

use std::process::Command;

use probelf::diff::{Options, assert_groups};
use probelf::spec::{Format, Spec};

use crate::support::{Outcome, Sandbox, assert_contains, outcome, repository};

/// Passes as it is. The tests below run it again, with another golden file.
#[test]
fn a_users_test() {
    let spec = include_bytes!("../../golden/comdat-pair.toml");
    let object = Spec::new(spec, Format::Toml).build().unwrap().to_bytes().unwrap();
    let golden = std::env::var_os("GOLDEN_UNDER_TEST")
        .map_or(repository("golden/comdat-pair.groups"), Into::into);
    assert_groups(golden, &object, Options::default());
}

fn run_users_test(sandbox: &Sandbox, bless: &str) -> Outcome {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "assertion::a_users_test", "--nocapture"]);
    outcome(command.env("GOLDEN_UNDER_TEST", sandbox.path("x.groups")).env("PROBELF_BLESS", bless))
}

#[test]
fn it_fails_with_the_changes_until_blessed() {
    let sandbox = Sandbox::new();
    let golden = include_str!("../../golden/comdat-pair.groups");
    assert_contains(
        &run_users_test(&sandbox, "").stderr,
        "to create it, run the test with PROBELF_BLESS=1",
    );

    sandbox.write("x.groups", golden.replace(".text.foo2", ".text.bar"));
    let failure = run_users_test(&sandbox, "0");
    assert_ne!(failure.code, Some(0));
    assert_contains(&failure.stderr, "panicked at tests/library/assertion.rs");
    assert_contains(
        &failure.stderr,
        "~ member renamed: `.text.bar` to `.text.foo2` in group [6] `foo2`",
    );

    for _overwritten_then_created in 0..2 {
        assert_eq!(run_users_test(&sandbox, "1").code, Some(0));
        assert_eq!(sandbox.read_text("x.groups"), golden);
        std::fs::remove_file(sandbox.path("x.groups")).unwrap();
    }
}
