//! `probelf record`, with shell scripts in place of perf and valgrind.

#![cfg(unix)]

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::support::{Outcome, Sandbox, assert_contains, outcome};

/// Saves its arguments, and gives a ready-made recording as its own.
const VALGRIND: &str = r#"
    printf '%s\n' "$@" > arguments
    for argument; do case $argument in --callgrind-out-file=*) out=${argument#*=};; esac; done
    /bin/cp demo.callgrind "$(printf %s "${out%\%p}" | /bin/sed s/%%/%/g)7""#;

/// Has no branch stacks, like a virtual machine.
const PERF: &str = r#"
    printf '%s\n' "$@" > arguments
    for argument; do
        case $argument in --branch-any) exit 255;; esac
        if [ "$last" = --output ]; then /bin/cp plain.script "$argument"; fi
        last=$argument
    done"#;

fn with_tool(name: &str, script: &str) -> Sandbox {
    let sandbox = crate::profile::sandbox();
    sandbox.run("mkdir tools temporary");
    sandbox.write("script", format!("#!/bin/sh\n{script}\n"));
    // A file that this process had open for writing may be busy in another test's child.
    sandbox.run(&format!("install script tools/{name}"));
    sandbox.run("chmod +x demo");
    sandbox
}

fn record(sandbox: &Sandbox, arguments: &str) -> Command {
    let mut command = sandbox.command(&format!("probelf record {arguments}"));
    command.env("PATH", sandbox.path("tools")).env("TMPDIR", sandbox.path("temporary"));
    command
}

fn profile_of(sandbox: &Sandbox, recording: &str) -> String {
    sandbox.run(&format!("probelf profile demo {recording} -o -"))
}

#[test]
fn arguments_reach_the_tool_unchanged_and_no_file_is_left_behind() {
    for (tool, script, option, recording) in
        [("perf", PERF, "", "plain.script"), ("valgrind", VALGRIND, "--exact", "demo.callgrind")]
    {
        let sandbox = with_tool(tool, script);
        let temporary = sandbox.path("100%p of it");
        std::fs::create_dir(&temporary).unwrap();
        let mut command = record(&sandbox, &format!("-o out {option} -- ./demo"));
        let outcome =
            outcome(command.args(["a b", "$HOME;*", "-o", "-"]).env("TMPDIR", &temporary));
        assert_eq!((outcome.code, outcome.stderr.lines().count()), (Some(0), 1), "{outcome:?}");
        assert!(sandbox.read_text("arguments").ends_with("\n--\n./demo\na b\n$HOME;*\n-o\n-\n"));
        assert_eq!(sandbox.read_text("out"), profile_of(&sandbox, recording));
        assert_eq!(temporary.read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_missing_or_refusing_tool_comes_with_advice() {
    let refusing = "echo 'Access to performance monitoring is limited.' >&2; exit 255";
    for (tool, script, option, messages) in [
        ("other", "", "", ["perf is not installed", "apt install linux-perf"]),
        ("other", "", "--exact", ["valgrind is not installed", "apt install valgrind"]),
        ("perf", refusing, "", ["kernel.perf_event_paranoid", "\n  Access to performance"]),
        ("valgrind", "exit 3", "--exact", ["exit status: 3", "nothing was recorded"]),
    ] {
        let sandbox = with_tool(tool, script);
        let Outcome { code, stderr, .. } =
            outcome(&mut record(&sandbox, &format!("-o out {option} ./demo")));
        messages.iter().for_each(|message| assert_contains(&stderr, message));
        assert_eq!((code, sandbox.path("out").exists()), (Some(2), false));
    }
}

#[test]
fn what_can_fail_does_so_before_the_run() {
    let sandbox = with_tool("perf", PERF);
    for (arguments, message) in [
        ("-o out ./absent", "cannot run ./absent"),
        ("-o out perf", "tools/perf: "),
        ("-o absent/out ./demo", "cannot write absent/out"),
        ("-o tools ./demo", "cannot write tools"),
        ("-o demo ./demo", "would overwrite the input"),
        ("-o tools/perf --binary demo perf", "would overwrite the input"),
        ("-o demo.counts ./demo demo.counts", "would overwrite the input"),
    ] {
        let Outcome { code, stderr, .. } = outcome(&mut record(&sandbox, arguments));
        assert_contains(&stderr, message);
        assert_eq!((code, sandbox.path("arguments").exists()), (Some(2), false));
    }
}

#[test]
fn a_program_that_fails_still_gives_its_profile() {
    let sandbox = with_tool("valgrind", &format!("{VALGRIND}; exit 3"));
    let Outcome { code, stderr, .. } = outcome(&mut record(&sandbox, "-o out --exact ./demo"));
    assert_contains(&stderr, "warning: ./demo ended with exit status: 3");
    assert_eq!((code, sandbox.read_text("out")), (Some(1), profile_of(&sandbox, "demo.callgrind")));
}

#[test]
fn ctrl_c_ends_the_run_and_keeps_its_profile() {
    let wait = "trap 'stop=1' INT; echo ready; until [ $stop ]; do /bin/sleep 0.05; done";
    let sandbox = with_tool("valgrind", &format!("{wait}{VALGRIND}; exit 130"));
    let mut command = record(&sandbox, "-o out --exact ./demo");
    let mut child =
        command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    // A terminal signals the whole group.
    sandbox.run_with("sh -c", [format!("kill -INT -{}", child.id())]);
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert_eq!(sandbox.read_text("out"), profile_of(&sandbox, "demo.callgrind"));
}

/// Starts a run whose tool gives its recording, and then runs `script`, which prints a line.
fn start(script: &str, wrapper: &str) -> (Sandbox, std::process::Child, String) {
    let sandbox = with_tool("valgrind", &format!("{VALGRIND}\n{script}"));
    let plain = record(&sandbox, "-o out --exact ./demo");
    let mut command = sandbox.command("/bin/sh -c");
    command
        .arg(format!("{wrapper} exec \"$@\""))
        .arg("sh")
        .arg(plain.get_program())
        .args(plain.get_args());
    command.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut child =
        command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
    (sandbox, child, line.trim().into())
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_to_the_command_alone_stops_every_process_and_leaves_only_the_profile() {
    let sleep = "echo $$; exec /bin/sleep 600";
    let daemon = "(/usr/bin/setsid /bin/sleep 600 & echo $!); exec /bin/sleep 600";
    let stubborn = &format!("trap '' TERM; {sleep}");
    for (signal, script) in [("INT", sleep), ("HUP", sleep), ("TERM", daemon), ("TERM", stubborn)] {
        let (sandbox, mut child, pid) = start(script, "");
        sandbox.run_with("sh -c", [format!("kill -{signal} {}", child.id())]);
        assert_eq!(child.wait().unwrap().code(), Some(1), "{script}");
        let state = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        assert!(state.is_empty() || state.contains(") Z "), "{state}");
        assert_eq!(sandbox.read_text("out"), profile_of(&sandbox, "demo.callgrind"));
        assert_eq!(sandbox.path("temporary").read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_hang_up_that_is_ignored_stays_so() {
    let (sandbox, mut child, _) = start("echo ready; /bin/sleep 1", "trap '' HUP;");
    sandbox.run_with("sh -c", [format!("kill -HUP -{}", child.id())]);
    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[test]
fn a_file_that_a_killed_process_left_unfinished_is_a_loss_and_no_error() {
    let script = format!("{VALGRIND}; /usr/bin/head -n 9 demo.callgrind > \"${{out%\\%p}}8\"");
    let sandbox = with_tool("valgrind", &script);
    let Outcome { code, stderr, .. } = outcome(&mut record(&sandbox, "-o out --exact ./demo"));
    assert_contains(&stderr, "warning: ./demo: counts are lost: 1 of its processes");
    assert_eq!((code, sandbox.read_text("out")), (Some(0), profile_of(&sandbox, "demo.callgrind")));
}
