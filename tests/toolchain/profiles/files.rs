//! Debug files, other builds, and the terminal.

use super::{CLANG, build, callgrind, profile};
use crate::support::synthetic::program::DEMO;
use crate::support::{Sandbox, assert_contains, succeed};

#[test]
#[ignore = "needs clang, binutils and valgrind; run `cargo xtask test`"]
fn symbols_and_probes_may_be_in_a_separate_file() {
    let sandbox = build("flow.c", "-Wl,--build-id");
    callgrind(&sandbox, "./program");
    let expected = profile(&sandbox, "program callgrind");
    let no_probes = "-R .pseudo_probe -R .pseudo_probe_desc";
    sandbox.run("mv program whole");
    for (from_program, from_debug) in [("", ""), (no_probes, ""), ("", no_probes)] {
        sandbox.run(&format!("objcopy --only-keep-debug {from_debug} whole program.debug"));
        sandbox.run(&format!("objcopy --strip-all {from_program} whole program"));
        assert_contains(
            &sandbox.refused("probelf profile program callgrind -o out"),
            "--debug-file",
        );
        callgrind(&sandbox, "./program");
        assert_eq!(profile(&sandbox, "program callgrind --debug-file program.debug"), expected);
        if from_debug.is_empty() {
            assert_eq!(profile(&sandbox, "program.debug callgrind"), expected);
        }
        sandbox.run("objcopy --add-gnu-debuglink=program.debug program");
        assert_eq!(profile(&sandbox, "program callgrind"), expected);
    }
}

#[test]
#[ignore = "needs clang and valgrind; run `cargo xtask test`"]
fn callgrind_s_file_is_refused_for_another_build() {
    let sandbox = build("flow.c", "-Wl,--build-id");
    callgrind(&sandbox, "./program");
    sandbox.run("mkdir new");
    for (path, cause) in [("new/program", "has build ID"), ("program", "was at other addresses")] {
        sandbox.run(&format!("{CLANG} -O1 -Wl,--build-id flow.c -o {path}"));
        let message = sandbox.refused(&format!("probelf profile {path} callgrind -o out"));
        assert_contains(&message, "it is a recording of another build");
        assert_contains(&message, cause);
    }
}

#[test]
#[ignore = "needs script, from util-linux; run `cargo xtask test`"]
fn progress_shows_only_on_a_terminal() {
    let sandbox = Sandbox::new();
    sandbox.copy_program("profiles/demo.counts");
    sandbox.write("demo", DEMO.bytes());
    let arguments = "profile demo demo.counts -o out";
    let mut terminal = sandbox.command("script --quiet --return /dev/null --command");
    terminal.arg(format!("\"$PROBELF\" {arguments}")).env("PROBELF", env!("CARGO_BIN_EXE_probelf"));
    assert_contains(&succeed(terminal.env("TERM", "xterm")), "demo.counts [");
    let piped = sandbox.attempt(&format!("probelf {arguments}")).stderr;
    assert_eq!(piped, "note: demo.counts: 21 ranges of code, 0.0% of them unused\n");
}
