//! `record --exact`, on every way to start a process or to change stacks.

use super::{build, function};
use crate::support::{Sandbox, assert_contains};

/// Returns the messages, and how often `before`, `aside` and `after` were entered.
fn record(sandbox: &Sandbox, way: &str) -> (String, [u64; 3]) {
    let outcome = sandbox.attempt(&format!("probelf record --exact -o profile ./program {way}"));
    assert_eq!(outcome.code, Some(0), "{way}: {}", outcome.stderr);
    let text = sandbox.read_text("profile");
    let entries = |name: &str| match text.contains(&format!("\n{name}:")) {
        true => function(&text, name).count(1).unwrap(),
        false => 0,
    };
    (outcome.stderr, ["before", "aside", "after"].map(entries))
}

#[test]
#[ignore = "needs clang and valgrind; run `cargo xtask test`"]
fn each_call_counts_once_on_any_detour() {
    let sandbox = build("detours.c", "");
    let forks =
        ["_Fork", "syscall", "inline", "clone", "thread", "vfork", "spawn", "popen", "daemon"];
    for way in forks.into_iter().chain(["siglongjmp", "swapcontext"]) {
        let (messages, entries) = record(&sandbox, way);
        assert_eq!(
            (entries, messages.contains("warning")),
            ([100, 7, 30], false),
            "{way}: {messages}"
        );
        // The callers' own blocks are what callgrind lists under other functions.
        let text = sandbox.read_text("profile");
        let counts = |name| Vec::from_iter(function(&text, name).counts().map(|(_, count)| count));
        assert!(counts("main").contains(&30) && counts("detour")[0] == 1, "{way}: {text}");
        if way == "inline" {
            assert_eq!(counts("fork_inline"), [1]);
        }
    }
}

#[test]
#[ignore = "needs clang and valgrind; run `cargo xtask test`"]
fn lost_counts_are_reported_and_all_others_kept() {
    let sandbox = build("detours.c", "");
    for (way, aside, cause) in
        [("killed", 0, "were killed"), ("raw-exec", 7, "were killed"), ("server", 7, "outlived it")]
    {
        let (messages, entries) = record(&sandbox, way);
        assert_contains(&messages, &format!("counts are lost: 1 of its processes {cause}"));
        assert_eq!(entries, [100, aside, 30], "{way}");
    }
}
