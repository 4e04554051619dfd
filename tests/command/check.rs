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

#[test]
fn findings_can_be_denied_or_allowed_and_a_name_outranks_warnings() {
    let sandbox = with_broken_objects();
    for (arguments, code, level) in [
        ("--deny warnings warning.o", 1, "error"),
        ("--deny reference-into-group warning.o", 1, "error"),
        ("--deny weak-counters warning.o", 0, "warning"),
        ("--allow warnings --deny reference-into-group warning.o", 1, "error"),
        ("--allow reference-into-group --deny warnings warning.o", 0, ""),
        ("--allow warnings warning.o", 0, ""),
        ("--allow warnings error.o", 1, "error"),
        ("--allow probes-outside-group error.o", 0, ""),
    ] {
        let outcome = sandbox.attempt(&format!("probelf check --json {arguments}"));
        let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
        let found = report["findings"][0]["level"].as_str().unwrap_or_default();
        assert_eq!((outcome.code, found), (Some(code), level), "{arguments}");
    }
    assert_contains(&sandbox.refused("probelf check --deny empty-grop error.o"), "'empty-group'");
    assert_contains(
        &sandbox.refused("probelf check --deny empty-group --allow empty-group error.o"),
        "both denied and allowed",
    );
}

#[test]
fn json_names_the_linkers() {
    let report = with_broken_objects().run("probelf check --json warning.o");
    assert_contains(&report, r#""linkers":["lld","bfd","gold","mold"]"#);
}

#[test]
fn a_folder_stands_for_the_objects_in_it() {
    let sandbox = with_broken_objects();
    std::fs::create_dir_all(sandbox.path("build/deep")).unwrap();
    sandbox.write("build/notes.txt", "Nothing to see.\n");
    assert_contains(
        &sandbox.refused("probelf check build"),
        "build: there is no object or archive",
    );
    sandbox.write("build/deep/error.o", sandbox.read("error.o"));
    sandbox.write("build/lto.o", b"BC\xc0\xde");
    let outcome = sandbox.attempt("probelf check build");
    assert!(outcome.stdout.starts_with("build/deep/error.o: error["), "{outcome:?}");
    assert_contains(
        &outcome.stdout,
        "build/lto.o: warning[not-examined]: the file is LLVM bitcode",
    );
}

#[test]
fn an_archive_with_nothing_to_examine_is_reported() {
    let sandbox = Sandbox::new();
    for (contents, problem) in
        [(b"BC\xc0\xde", "bitcode"), (b"text", "holds no ELF or XCOFF object")]
    {
        sandbox.write("lib.a", archive_of("a.o", contents));
        let report = sandbox.run("probelf check lib.a");
        assert!(report.starts_with("lib.a: warning[not-examined]: "));
        assert_contains(&report, problem);
    }
}

#[test]
fn explain_needs_a_group_that_exists() {
    let sandbox = with_broken_objects();
    let text = sandbox.run("probelf check --explain foo warning.o error.o");
    assert!(text.starts_with("group `foo` has 2 copies\n"), "{text}");
    assert_contains(&sandbox.refused("probelf check --explain bar error.o"), "a group `bar`");
}

/// Emits `NAME.o`, with `count` variables of this size, each in a group.
fn emit_variables(sandbox: &Sandbox, name: &str, count: usize, size: u32) {
    let item =
        |n| format!("{{ kind = 'data', name = '_ZN2ns5v{n:04}E', comdat = true, size = {size} }},");
    sandbox.emit(
        name,
        &format!("target = 'x86_64'\nitem = [{}]", String::from_iter((0..count).map(item))),
    );
}

#[test]
fn a_long_report_opens_with_counts_and_fits_on_a_screen() {
    let sandbox = with_broken_objects();
    emit_variables(&sandbox, "small", 500, 4);
    emit_variables(&sandbox, "large", 500, 8);
    let files = "warning.o small.o large.o error.o";
    let short = sandbox.attempt(&format!("probelf check {files}"));
    let counts = "501 errors and 1 warning; --all lists them all
    1  error[probes-outside-group]
  500  error[odr-violation]
    1  warning[reference-into-group]\n\n";
    assert!(short.code == Some(1) && short.stdout.starts_with(counts), "{short:?}");
    assert_contains(
        &short.stdout,
        "`_ZN2ns5v0002E` has 8 bytes, but 4 in small.o\n  and 497 more\n  fix: ",
    );
    assert!(short.stdout.lines().count() < 20);
    for option in ["--all", "--json"] {
        let whole = sandbox.attempt(&format!("probelf check {option} {files}")).stdout;
        assert_eq!(whole.matches("odr-violation").count(), 500);
    }
}

#[test]
fn demangling_changes_names_and_not_paths() {
    let sandbox = Sandbox::new();
    emit_variables(&sandbox, "_Z1fv", 1, 4);
    emit_variables(&sandbox, "large", 1, 8);
    for (options, expected) in [
        ("", "symbol `ns::v0000` has 8 bytes, but 4 in _Z1fv.o"),
        ("--json", "\"culprit\":\"symbol `ns::v0000`\""),
        ("--explain _ZN2ns5v0000E", "group `ns::v0000` has 2 copies"),
    ] {
        assert_contains(
            &sandbox.attempt(&format!("probelf check --demangle {options} _Z1fv.o large.o")).stdout,
            expected,
        );
    }
}

#[test]
fn each_takes_every_object_and_member_alone() {
    let sandbox = with_broken_objects();
    std::fs::create_dir(sandbox.path("build")).unwrap();
    emit_variables(&sandbox, "build/small", 1, 4);
    emit_variables(&sandbox, "build/large", 1, 8);
    sandbox.write("build/program", crate::support::synthetic::program::DEMO.bytes());
    sandbox.write("build/lib.a", archive_of("large.o", &sandbox.read("build/large.o")));
    assert_eq!(sandbox.attempt("probelf check build").code, Some(1));
    assert_eq!(sandbox.run("probelf check --each build"), "");

    sandbox.write("build/broken.a", archive_of("error.o", &sandbox.read("error.o")));
    let failed = sandbox.attempt("probelf check --each build");
    assert_eq!((failed.code, failed.stdout.lines().count()), (Some(1), 2));
    assert_contains(&failed.stdout, "broken.a(error.o): error[probes-outside-group]");
}
