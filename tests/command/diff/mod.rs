//! `probelf diff`.

mod guard;
mod projects;

use std::fs::File;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Sandbox, archive_of, assert_contains, outcome, repository};

const GOLDEN: &str = include_str!("../../../golden/comdat-pair.groups");
const SUFFIXED: &str = include_str!("../../../golden/comdat-pair.suffixed.groups");

/// One layout as `foo.toml`, `foo.json`, `foo.o` and `foo.groups`, and in the other naming as
/// `suffixed.groups`.
fn in_every_form() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.emit("foo", include_str!("../../../golden/comdat-pair.toml"));
    sandbox.run("probelf lift foo.o -o foo.json");
    sandbox.write("foo.groups", GOLDEN);
    sandbox.write("suffixed.groups", SUFFIXED);
    sandbox
}

#[test]
fn either_side_may_be_any_kind_of_file_or_stdin() {
    let sandbox = in_every_form();
    sandbox.write("foo.a", archive_of("foo.o", &sandbox.read("foo.o")));
    let forms = ["foo.toml", "foo.json", "foo.o", "foo.a", "foo.groups"];
    for expected in forms {
        for actual in forms {
            assert_eq!(sandbox.run(&format!("probelf diff {expected} {actual}")), "");
        }
        let stdin = File::open(sandbox.path(expected)).unwrap();
        assert_eq!(outcome(sandbox.command("probelf diff - foo.o").stdin(stdin)).code, Some(0));
        assert_eq!(
            sandbox.attempt(&format!("probelf diff {expected} suffixed.groups")).code,
            Some(1)
        );
        assert_eq!(
            sandbox.run(&format!("probelf diff --ignore-naming {expected} suffixed.groups")),
            ""
        );
    }
}

#[test]
fn indices_can_be_ignored() {
    let sandbox = in_every_form();
    sandbox.write("moved.groups", GOLDEN.replace("17]", "27]"));
    let differing = sandbox.attempt("probelf diff moved.groups foo.o");
    assert_eq!(differing.code, Some(1));
    assert_eq!(
        differing.stdout,
        "~ index changed: `.pseudo_probe` in group [3] `foo` from 27 to 17\n"
    );
    assert_eq!(sandbox.run("probelf diff moved.groups foo.o --ignore-indices"), "");
}

#[test]
fn bad_input_is_refused_by_name() {
    let sandbox = in_every_form();
    sandbox.write("cut.groups", &GOLDEN[..110]);
    sandbox.write("cut.o", &sandbox.read("foo.o")[..200]);
    sandbox.write("notes.txt", "Nothing to see.\n");
    sandbox.write("bad.toml", "target = 'x86_64'\ncolour = 1\n");
    let cases = [
        ("cut.groups", "error: cut.groups:2: group `foo` counts 3 sections"),
        ("cut.o", "error: cut.o: malformed or cut off"),
        ("notes.txt", "error: notes.txt: not an ELF file, an archive, a spec or a dump"),
        ("bad.toml", "error: bad.toml:2:1: colour: unknown key"),
        ("absent", "error: cannot read absent"),
        ("-", "error: only one side can be stdin"),
    ];
    for (file, message) in cases {
        assert_contains(&sandbox.refused(&format!("probelf diff {file} {file}")), message);
    }
}

#[test]
fn names_stay_text_in_json_and_on_a_terminal() {
    let sandbox = in_every_form();
    sandbox.write("odd.groups", GOLDEN.replace("[foo2]", "[\"\x1b[2J\\]").replace("17]", "27]"));
    let report = sandbox.attempt("probelf diff --json foo.o odd.groups");
    let report: Value = serde_json::from_str(&report.stdout).unwrap();
    assert_eq!(report["equal"], false);
    let foo = json!({ "signature": "foo", "index": 3 });
    let shift = json!({ "kind": "index-changed", "group": foo, "member": ".pseudo_probe", "from": 17, "to": 27 });
    assert_eq!(report["changes"][0], shift);
    assert_eq!(report["changes"][2]["group"]["signature"], "\"\x1b[2J\\");
    assert_eq!(sandbox.run("probelf diff --json foo.o foo.o"), "{\"equal\":true,\"changes\":[]}\n");

    let mut command = sandbox.command("probelf diff foo.o odd.groups");
    assert!(!outcome(command.env_remove("CLICOLOR_FORCE")).stdout.contains('\x1b'));
    let coloured = outcome(command.env_remove("NO_COLOR").env("CLICOLOR_FORCE", "1")).stdout;
    assert_contains(&coloured, "\x1b[31m- group missing: [6] `foo2`");
    assert_contains(&coloured, "\x1b[32m+ group added: [6] `\"\\u{1b}[2J\\`");
}

#[test]
fn blessing_rewrites_or_creates_the_dump() {
    let sandbox = in_every_form();
    for dump in ["suffixed.groups", "new.groups"] {
        assert_eq!(sandbox.run(&format!("probelf diff --bless {dump} foo.o")), "");
        assert_eq!(sandbox.read_text(dump), GOLDEN);
    }
}

#[test]
fn blessing_loses_nothing() {
    let sandbox = in_every_form();
    sandbox.write("notes.txt", "Nothing to see.\n");
    sandbox.write("foo.spec", sandbox.read("foo.toml"));
    sandbox.emit("newline", "target = 'x86_64'\n[[item]]\nkind = 'function'\nname = \"a\\nb\"\ncomdat = true\ncode = 'c3'");
    let cases = [
        ("foo.o", "foo.groups", "only a dump can be blessed, not an object"),
        ("foo.toml", "foo.o", "only a dump can be blessed, not a spec"),
        ("foo.spec", "foo.o", "only a dump can be blessed"),
        ("notes.txt", "foo.o", "only a dump can be blessed"),
        ("foo.groups", "./foo.groups", "would overwrite the input"),
        ("foo.groups", "notes.txt", "notes.txt: not an ELF file"),
        ("foo.groups", "newline.o", "would not read back the same"),
    ];
    for (expected, actual, message) in cases {
        let before = sandbox.read(expected);
        assert_contains(
            &sandbox.refused(&format!("probelf diff --bless {expected} {actual}")),
            message,
        );
        assert!(sandbox.read(expected) == before, "{expected}");
    }
    assert_contains(&sandbox.refused("probelf diff --bless - foo.o"), "a regular file");
    assert_contains(
        &sandbox.refused("probelf diff --bless no/such.groups foo.o"),
        "cannot write no/such.groups",
    );
}

#[test]
fn a_closed_pipe_keeps_the_exit_status() {
    let sandbox = in_every_form();
    sandbox.run_with(
        "probelf emit -o broken.o",
        [repository("tests/programs/broken/empty-signature.toml")],
    );
    let lines = [
        ("diff foo.o broken.o", 1),
        ("diff --json foo.o broken.o", 1),
        ("check --json broken.o", 1),
        ("linker-script", 0),
    ];
    for (line, code) in lines {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended =
            outcome(sandbox.command(&format!("probelf {line}")).stdout(Stdio::from(writer)));
        assert_eq!((ended.code, &*ended.stderr), (Some(code), ""), "{line}");
    }
}

#[test]
fn the_help_has_an_example() {
    for command in ["diff", "check", "linker-script"] {
        let help = Sandbox::new().run(&format!("probelf {command} --help"));
        assert_contains(&help, &format!("Example:\n  probelf {command} "));
    }
}
