//! `probelf profile`, on the demo program.

use std::fs::File;

use crate::support::synthetic::program::{DEMO, Demo};
use crate::support::synthetic::{raw, without_unit};
use crate::support::{Sandbox, assert_contains, succeed};

pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_program("profiles");
    sandbox.write("demo", DEMO.bytes());
    sandbox
}

#[test]
fn it_adds_up_recordings_and_notes_the_unused_share_of_each() {
    let sandbox = sandbox();
    let outcome = sandbox.attempt("probelf profile demo demo.callgrind demo.counts -o out");
    assert_eq!((outcome.code, &*outcome.stdout), (Some(0), ""));
    assert_eq!(
        outcome.stderr,
        "note: demo.callgrind: 100 instructions, 47.0% of them unused: 40.0% outside the program, \
         7.0% in code without probes\nnote: demo.counts: 21 ranges of code, 0.0% of them unused\n"
    );
    assert!(sandbox.read_text("out").starts_with("main:46:2\n"));

    let mut piped = sandbox.command("probelf profile demo - -o -");
    sandbox.write("half", succeed(piped.stdin(File::open(sandbox.path("demo.counts")).unwrap())));
    let merged = sandbox.run("probelf profile --merge half half -o -");
    assert_eq!(without_unit(&merged), without_unit(&sandbox.read_text("out")));
}

#[test]
fn different_units_are_refused_and_a_conversion_or_an_assumption_is_told() {
    let sandbox = sandbox();
    sandbox.write("slow.script", sandbox.read_text("plain.script").replace("250000", "500000"));
    for (recording, name) in
        [("demo.callgrind", "exact"), ("plain.script", "timer"), ("slow.script", "slow")]
    {
        sandbox.run(&format!("probelf profile demo {recording} -o {name}"));
    }
    for (inputs, code, message) in [
        (
            "--merge exact timer",
            2,
            "timer: a profile of timer samples cannot be merged into one of exact",
        ),
        ("demo plain.script demo.callgrind", 2, "demo.callgrind: its exact counts cannot be added"),
        (
            "--merge timer slow",
            0,
            "note: slow: scaled its counts from a period of 500000 to one of 250000",
        ),
        ("--merge samples.profile exact", 0, "warning: samples.profile: it states no unit"),
    ] {
        let outcome = sandbox.attempt(&format!("probelf profile {inputs} -o out"));
        assert_contains(&outcome.stderr, message);
        assert_eq!((outcome.code, sandbox.path("out").exists()), (Some(code), code == 0));
    }
}

#[test]
fn it_warns_of_what_it_leaves_out() {
    let sandbox = sandbox();
    sandbox.write("demo", Demo { index_shift: 65_532, ..DEMO }.bytes());
    let outcome = sandbox.attempt("probelf profile demo demo.counts -o out");
    assert_contains(&outcome.stderr, "warning: out: left out counts with an index above 65,535");
    assert_contains(&sandbox.read_text("out"), "main:12:1\n 1: 1\n 65534: 10\n 65535: 1\n !CFG");
}

#[test]
fn a_refusal_leaves_every_file_as_it_was() {
    let sandbox = sandbox();
    sandbox.write("out", "old");
    sandbox.write("debug", DEMO.bytes());
    sandbox.write("other", Demo { build_id: Some([1; 20]), ..DEMO }.bytes());
    sandbox.emit("object", "target = 'x86_64'");
    std::fs::hard_link(sandbox.path("demo.counts"), sandbox.path("link")).unwrap();
    let files =
        || ["out", "demo", "debug", "demo.counts", "samples.profile"].map(|it| sandbox.read(it));
    let before = files();
    for (arguments, message) in [
        ("demo demo.counts -o demo", "demo: the output would overwrite the input"),
        ("demo demo.counts -o link", "demo.counts: the output would overwrite the input"),
        ("demo demo.counts --debug-file debug -o debug", "would overwrite the input"),
        ("--merge samples.profile -o samples.profile", "would overwrite the input"),
        ("demo demo.counts --debug-file other -o out", "its debug file is of another build"),
        ("demo demo.counts absent -o out", "cannot read absent"),
        ("demo demo.counts -o absent/out", "cannot write absent/out"),
        ("demo demo.counts samples.profile -o out", "use --merge or --show"),
        ("demo demo -o out", "demo: not a recording: it is an ELF file"),
        ("demo -o out", "name a RECORDING"),
        ("object.o demo.counts -o out", "object.o: it is an object file"),
        ("demo.counts demo -o out", "error: demo.counts: "),
        ("--merge samples.profile counters.profile -o out", "counters.profile: a profile of IR"),
        ("--show demo.callgrind", "demo.callgrind: line "),
    ] {
        assert_contains(&sandbox.refused(&format!("probelf profile {arguments}")), message);
        assert!(files() == before, "{arguments}");
    }
}

#[test]
fn show_lists_functions_and_calls_with_shares_and_bars() {
    let sandbox = sandbox();
    let text = "main:25:1\n 1: 5\n 2: 20 _Z1fv:15 g\x1b:5\n_Z1fv:75:15\n 1: 15\n 2: 60\n";
    sandbox.write("profile", text);
    let expected = "\
Hottest functions, by their own counts in all copies
  75.0%  ████████████████████  75  f()
  25.0%  ███████               25  main

Hottest calls, inlined or not
  75.0%  ████████████████████  15  main -> f()
  25.0%  ███████                5  main -> g\\u{1b}
";
    assert_eq!(sandbox.run("probelf profile --show profile"), expected);
    let top = sandbox.run("probelf profile --show profile --top 1");
    assert_contains(&top, "75  f()\n  25.0%  in 1 more\n");

    sandbox.write("uneven", "f:99999:0\n 1: 99999\ng:1:0\n 1: 1\n");
    let top = sandbox.run("probelf profile --show uneven --top 1");
    assert_contains(&top, " >99.9%  ████████████████████  99999  f\n  <0.1%  in 1 more\n");

    sandbox.write("raw", raw::profile(10, false, &[("main", &[1, 20]), ("leaf", &[7])]));
    let shown = sandbox.run("probelf profile --show raw");
    assert_contains(&shown, "no calls\n  87.5%  ████████████████████  7  leaf\n");
}
