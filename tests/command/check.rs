//! `probelf check`.

use serde_json::{Value, json};

use crate::support::{Sandbox, archive_of, assert_contains, repository};

/// With `error.o` and `warning.o`.
fn with_broken_objects() -> Sandbox {
    let sandbox = Sandbox::new();
    for (object, rule) in
        [("error.o", "probes-outside-group"), ("warning.o", "reference-into-group")]
    {
        let spec = repository(&format!("tests/programs/broken/{rule}.toml"));
        sandbox.run_with(&format!("probelf emit -o {object}"), [spec]);
    }
    sandbox
}

#[test]
fn only_an_error_fails_and_errors_come_first() {
    let sandbox = with_broken_objects();
    assert_contains(
        &sandbox.run("probelf check warning.o"),
        "warning.o: warning[reference-into-group]: ",
    );
    let failed = sandbox.attempt("probelf check warning.o error.o");
    assert_eq!((failed.code, &*failed.stderr), (Some(1), ""));
    assert!(
        failed
            .stdout
            .starts_with("error.o: error[probes-outside-group]: section [8] `.pseudo_probe`")
    );
    assert_eq!(failed.stdout.matches("\n  fix: ").count(), 2);
}

#[test]
fn json_has_every_part_of_a_finding() {
    let report = with_broken_objects().attempt("probelf check --json error.o").stdout;
    let finding = json!({
        "name": "probes-outside-group",
        "level": "error",
        "file": "error.o",
        "culprit": "section [8] `.pseudo_probe`",
        "problem": "is in no group, but describes section [4] `.text.foo` in group [3] `foo`",
        "fix": "give each section of code its own probe section, in the same group as the code",
    });
    assert_eq!(serde_json::from_str::<Value>(&report).unwrap(), json!({ "findings": [finding] }));
}

#[test]
fn an_archives_member_is_named() {
    let sandbox = with_broken_objects();
    sandbox.write("lib.a", archive_of("a\x1b.o", &sandbox.read("error.o")));
    assert_contains(&sandbox.attempt("probelf check lib.a").stdout, "lib.a(a\\u{1b}.o): error[");
}

#[test]
fn a_file_that_cannot_be_read_gives_no_report() {
    let sandbox = with_broken_objects();
    sandbox.write("notes.txt", "Nothing to see.\n");
    assert_eq!(
        sandbox.refused("probelf check error.o notes.txt"),
        "error: notes.txt: not an ELF file\n"
    );
}

#[test]
fn the_goldens_have_no_errors() {
    let sandbox = Sandbox::new();
    let files = repository("golden").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for spec in files.filter(|path| path.extension().unwrap() != "groups") {
        let namings = [probelf::ProbeNaming::Unique, probelf::ProbeNaming::Suffixed];
        for object in namings.into_iter().flat_map(|it| crate::support::objects_of(&spec, it)) {
            sandbox.write("case.o", object);
            let report = sandbox.run("probelf check case.o");
            let is_broken_on_purpose =
                spec.ends_with("discarded-reference.toml") && report.contains("`inner`");
            assert_eq!(
                report.is_empty(),
                !spec.ends_with("no-descriptors.toml") && !is_broken_on_purpose,
                "{spec:?}: {report}"
            );
        }
    }
}
