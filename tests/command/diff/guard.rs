//! Filters, demangling and folders.

use crate::support::{Sandbox, archive_of, assert_contains};

/// Writes the object `path`, which has a comdat function of each name.
fn emit(sandbox: &Sandbox, path: &str, names: &[&str]) {
    let function = |name| {
        format!("[[item]]\nkind = 'function'\nname = '{name}'\ncomdat = true\ncode = 'c3'\n")
    };
    sandbox.emit(
        "scratch",
        &format!("target = 'x86_64'\n{}", String::from_iter(names.iter().map(function))),
    );
    std::fs::create_dir_all(sandbox.path(path).parent().unwrap()).unwrap();
    sandbox.write(path, sandbox.read("scratch.o"));
}

fn report(sandbox: &Sandbox, arguments: &str) -> String {
    let outcome = sandbox.attempt(&format!("probelf diff --ignore-indices {arguments}"));
    assert_eq!(outcome.code, Some((!outcome.stdout.is_empty()).into()), "{outcome:?}");
    outcome.stdout
}

#[test]
fn globs_match_signatures_and_with_demangle_their_readable_form() {
    let sandbox = Sandbox::new();
    emit(&sandbox, "old.o", &["_ZN3app3runEv", "_ZNSt4pairD2Ev"]);
    emit(&sandbox, "new.o", &[]);
    for (arguments, lines) in [
        ("", 2),
        ("--only _ZN3app*", 1),
        ("--only _ZN3app* --only *pair*", 2),
        ("--only _Z* --ignore *D[012]Ev", 1),
        ("--ignore std::*", 2),
        ("--ignore std::* --demangle", 1),
        ("--ignore *", 0),
    ] {
        assert_eq!(
            report(&sandbox, &format!("old.o new.o {arguments}")).lines().count(),
            lines,
            "{arguments}"
        );
    }
    assert_eq!(
        report(&sandbox, "old.o new.o --demangle --only app::*"),
        "- group missing: [3] `app::run()`, with `.text.app::run()`\n"
    );
    assert_contains(&report(&sandbox, "old.o new.o --demangle --json"), r#"[".text.app::run()"]"#);
    assert_contains(&sandbox.attempt("probelf diff old.o new.o --only x").stderr, "leave no group");
    assert_contains(&sandbox.refused("probelf diff old.o new.o --only [a"), "--only");
}

#[test]
fn blessing_with_a_filter_leaves_the_other_groups_as_they_were() {
    for form in ["", "--sorted", "--attributes"] {
        let sandbox = Sandbox::new();
        emit(&sandbox, "old.o", &["ours1", "theirs1"]);
        emit(&sandbox, "new.o", &["theirs2", "ours2"]);
        emit(&sandbox, "mixed.o", &["ours2", "theirs1"]);
        sandbox.run(&format!("probelf diff x.groups old.o --bless {form}"));
        sandbox.run("probelf diff x.groups new.o --bless --only ours*");
        sandbox.run("probelf diff x.groups new.o --only ours*");
        assert_eq!(report(&sandbox, "x.groups mixed.o"), "");
    }
}

#[test]
fn attributes_need_a_golden_that_holds_them() {
    let sandbox = Sandbox::new();
    emit(&sandbox, "a.o", &["f"]);
    sandbox.run("probelf diff a.groups a.o --bless");
    assert_contains(
        &sandbox.refused("probelf diff a.groups a.o --attributes"),
        "a.groups: this golden holds no",
    );
    sandbox.run("probelf diff a.groups a.o --bless --attributes");
    sandbox.write("a.groups", sandbox.read_text("a.groups").replace("align=16", "align=2"));
    assert_contains(
        &report(&sandbox, "a.groups a.o --attributes --json"),
        r#""member":".text.f","from":{"align":2},"to":{"align":16}"#,
    );
}

#[test]
fn folders_are_matched_by_path_whether_of_objects_or_of_goldens() {
    let sandbox = Sandbox::new();
    for (folder, last) in [("old", "gone.o"), ("new", "fresh.o")] {
        emit(&sandbox, &format!("{folder}/a/unit.o"), &["a"]);
        emit(&sandbox, &format!("{folder}/b/unit.o"), &[folder]);
        emit(&sandbox, &format!("{folder}/{last}"), &[]);
        sandbox.write(format!("{folder}/lib.a"), archive_of("m.o", &sandbox.read("old/a/unit.o")));
        sandbox.write(format!("{folder}/notes.txt"), folder);
    }
    sandbox.run("probelf diff plain old --bless");
    sandbox.run("probelf diff sorted old --bless --attributes");
    sandbox.run("probelf diff all.groups old --bless");
    std::fs::rename(sandbox.path("plain/a/unit.o.groups"), sandbox.path("plain/a/unit.groups"))
        .unwrap();
    for expected in ["old", "plain", "sorted", "all.groups"] {
        assert_eq!(report(&sandbox, &format!("{expected} old")), "");
        assert_eq!(
            report(&sandbox, &format!("{expected} new")).replace("[3] ", ""),
            "- gone.o: file missing\n+ fresh.o: file added\n\
             - b/unit.o: group missing: `old`, with `.text.old`\n\
             + b/unit.o: group added: `new`, with `.text.new`\n"
        );
    }
    let blessing = sandbox.attempt("probelf diff plain new --bless");
    assert_contains(&blessing.stderr, "plain/gone.o.groups: its object is gone");
    assert_eq!(report(&sandbox, "plain new"), "- gone.o: file missing\n");
}

#[test]
fn a_folder_that_cannot_be_compared_or_blessed_is_left_alone() {
    let sandbox = Sandbox::new();
    emit(&sandbox, "build/a.o", &["a"]);
    emit(&sandbox, "build/b.o", &["b"]);
    std::fs::create_dir(sandbox.path("golden")).unwrap();
    assert_contains(&sandbox.refused("probelf diff golden build"), "golden: there is no object");
    assert_contains(&sandbox.refused("probelf diff build build/a.o"), "needs a folder");
    sandbox.write("golden/b.o.groups", "My notes.\n");
    assert_contains(
        &sandbox.refused("probelf diff golden build --bless"),
        "b.o.groups: only a dump",
    );
    assert!(!sandbox.path("golden/a.o.groups").exists());
}

#[test]
#[cfg(unix)]
fn what_looks_like_an_object_in_a_folder_is_never_passed_over_in_silence() {
    let sandbox = Sandbox::new();
    emit(&sandbox, "build/a.o", &["a"]);
    emit(&sandbox, "elsewhere/b.o", &["b"]);
    sandbox.run("probelf diff golden build --bless");
    sandbox.write("build/empty.o", "");
    sandbox.write("build/cut.o", b"\x7fEL");
    sandbox.write("build/lto.o", b"BC\xc0\xde");
    sandbox.write("build/notes.txt", "");
    for (link, target) in [("build/broken.o", "nowhere"), ("build/more", "../elsewhere")] {
        std::os::unix::fs::symlink(target, sandbox.path(link)).unwrap();
    }
    let warnings = sandbox.attempt("probelf diff golden build").stderr;
    for report in [warnings, sandbox.run("probelf check build")] {
        let named: Vec<_> = report.lines().filter(|line| line.contains("build/")).collect();
        let causes = ["broken link", "nor an archive", "is empty", "bitcode", "link to a folder"];
        assert_eq!(named.len(), causes.len(), "{report}");
        named.iter().zip(causes).for_each(|(line, cause)| assert_contains(line, cause));
    }
}
