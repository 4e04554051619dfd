//! A folder of objects or goldens is written whole or not at all, and no golden serves two files.
#![cfg(target_os = "linux")]

use std::os::unix::fs::symlink;

use crate::files::limited;
use crate::support::{Sandbox, assert_contains};

/// Writes a spec whose objects each have one group. The last object is large.
fn write_spec(sandbox: &Sandbox, signature: &str, names: &[&str]) {
    let object = |(position, name)| {
        let zeros = if position + 1 == names.len() { 100_000 } else { 1 };
        let item = format!("kind = 'data', name = '{signature}', comdat = true");
        format!(
            "[[object]]\nname = '{name}'\nitem = [{{ {item}, bytes = [{{ zeros = {zeros} }}, '01'] }}]\n"
        )
    };
    let objects = String::from_iter(names.iter().enumerate().map(object));
    sandbox.write("a.toml", format!("target = 'x86_64'\n{objects}"));
}

/// Every path, with the checksum of each file.
fn state(sandbox: &Sandbox) -> Vec<String> {
    let listing = sandbox.run("find . -print -type f -exec cksum {} +");
    let mut lines = Vec::from_iter(listing.lines().map(str::to_owned));
    lines.sort();
    lines
}

#[track_caller]
fn assert_changes_nothing(sandbox: &Sandbox, line: &str, expected: &str) {
    let before = state(sandbox);
    assert_contains(&sandbox.refused(line), expected);
    assert_eq!(state(sandbox), before);
}

#[test]
fn a_full_disk_or_a_signal_leaves_no_new_file_or_folder() {
    let sandbox = Sandbox::new();
    let many = Vec::from_iter((0..40).map(|number| format!("o{number}")));
    for names in [vec!["a", "b"], many.iter().map(String::as_str).collect()] {
        write_spec(&sandbox, "old", &names);
        assert_eq!(limited(&sandbox, "ulimit -n 20", "emit a.toml -o out").code, Some(0));
        write_spec(&sandbox, "new", &names);
        let before = state(&sandbox);
        for (limits, code) in
            [("trap '' XFSZ; ulimit -f 20", Some(2)), ("ulimit -c 0; ulimit -f 20", None)]
        {
            for folder in ["out", "new/deeper"] {
                assert_eq!(
                    limited(&sandbox, limits, &format!("emit a.toml -o {folder}")).code,
                    code
                );
                assert_eq!(state(&sandbox), before);
            }
        }
    }
}

#[test]
fn files_that_were_replaced_before_a_failure_are_put_back() {
    let sandbox = Sandbox::new();
    write_spec(&sandbox, "old", &["a", "z"]);
    sandbox.run("probelf emit a.toml -o out");
    // Only renaming finds out that a name is too long.
    write_spec(&sandbox, "new", &["a", "added", &"x".repeat(300), "z"]);
    for folder in ["out", "new/deeper"] {
        assert_changes_nothing(&sandbox, &format!("probelf emit a.toml -o {folder}"), "too long");
    }

    write_spec(&sandbox, "new", &["a", "link"]);
    symlink("a.o", sandbox.path("out/link.o")).unwrap();
    let expected = "cannot write out/a.o: another output is the same file";
    assert_changes_nothing(&sandbox, "probelf emit a.toml -o out", expected);
}

#[test]
fn blessing_a_folder_is_all_or_nothing() {
    let sandbox = Sandbox::new();
    write_spec(&sandbox, "old", &["a"]);
    sandbox.run("probelf emit a.toml -o build");
    sandbox.run("probelf diff golden build --bless");
    write_spec(&sandbox, "new", &["a"]);
    for folder in ["build", "build/more", "build/sub"] {
        sandbox.run(&format!("probelf emit a.toml -o {folder}"));
    }
    sandbox.write("golden/sub", "notes");
    let line = "probelf diff golden build --bless";
    assert_changes_nothing(&sandbox, line, "cannot make the folder golden/sub");
}

#[test]
fn no_golden_serves_two_files() {
    let sandbox = Sandbox::new();
    write_spec(&sandbox, "other", &["other"]);
    sandbox.run("probelf emit a.toml -o other.o");
    write_spec(&sandbox, "foo", &["foo"]);
    sandbox.run("probelf emit a.toml -o build");
    sandbox.run("probelf diff golden build --bless");
    for rival in ["foo.a", "foo.so", "foo"] {
        sandbox.run("mv golden/foo.o.groups golden/foo.groups");
        sandbox.run(&format!("cp other.o build/{rival}"));
        for line in ["probelf diff golden build", "probelf diff golden build --bless"] {
            assert_changes_nothing(&sandbox, line, "golden/foo.groups: it could be the golden of");
        }
        sandbox.run("mv golden/foo.groups golden/foo.o.groups");
        sandbox.run(&format!("rm build/{rival}"));
    }

    sandbox.run("cp other.o build/foo.o.orig");
    sandbox.run("probelf diff golden build --bless");
    assert_contains(&sandbox.read_text("golden/foo.o.groups"), "[foo]");
    assert_contains(&sandbox.read_text("golden/foo.o.orig.groups"), "[other]");

    sandbox.run("cp other.o build/link.o");
    symlink("foo.o.groups", sandbox.path("golden/link.o.groups")).unwrap();
    let expected = "it is the golden of both build/foo.o and build/link.o";
    assert_changes_nothing(&sandbox, "probelf diff golden build --bless", expected);
}
