//! Whatever the names and indices, llvm-profdata reads a profile as it was meant.

use probelf::profile::Profile;

use super::{function, through_profdata};
use crate::support::synthetic::program::{DEMO, Demo};
use crate::support::synthetic::without_unit;
use crate::support::{Sandbox, assert_contains};

/// Returns the profile and the messages.
#[track_caller]
fn checked_profile(sandbox: &Sandbox, demo: Demo) -> (String, String) {
    sandbox.copy_program("profiles/demo.counts");
    sandbox.write("demo", demo.bytes());
    let outcome = sandbox.attempt("probelf profile demo demo.counts -o profile");
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    let (ours, theirs) = (
        without_unit(&sandbox.read_text("profile")).to_owned(),
        through_profdata(sandbox, "profile"),
    );
    assert_eq!(ours, theirs);
    assert_eq!(
        Profile::parse(&ours).unwrap().records().len(),
        ours.lines().filter(|it| !it.starts_with(' ')).count()
    );
    (ours, outcome.stderr)
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn names_that_llvm_profgen_drops_are_kept() {
    for name in
        ["Task.resume", "Mod.coldStart", "f.part.1", "f.llvm.1", "a b", "a::b<c, d>", "é", "1st"]
    {
        let demo = Demo { names: [b"main", name.as_bytes(), b"helper"], ..DEMO };
        let (text, messages) = checked_profile(&Sandbox::new(), demo);
        assert_eq!(function(&text, name).count(1), Some(10));
        assert_eq!(function(&text, "main").call_targets(4), [(name, 10)]);
        assert!(!messages.contains("warning"), "{messages}");
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn any_name_is_either_kept_or_reported() {
    let names: [&[u8]; 20] = [
        b"9",
        b"1st",
        b"#f",
        b"[f",
        b"[f]",
        b"[a:1 @ b]",
        b"a\nb",
        b"a\rb",
        b"\xff",
        b" f",
        b"f ",
        b"f:1",
        b"f:1 g",
        b":f",
        b"f:",
        b"!f",
        b"vtables f",
        b"a\tb",
        b"a  b",
        b"f:-1 g",
    ];
    let sandbox = Sandbox::new();
    for name in names {
        // As a caller, as a callee, and inlined.
        for (role, entries) in [(0, 1), (1, 10), (2, 1)] {
            let mut demo = DEMO;
            demo.names[role] = name;
            let (text, messages) = checked_profile(&sandbox, demo);
            if !messages.contains("warning") {
                assert_eq!(function(&text, str::from_utf8(name).unwrap()).count(1), Some(entries));
            }
        }
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn large_indices_are_left_out() {
    let (text, messages) = checked_profile(&Sandbox::new(), Demo { index_shift: 65_533, ..DEMO });
    assert_eq!(Vec::from_iter(function(&text, "main").counts()), [(1, 1), (65_535, 10)]);
    assert_contains(&messages, "an index above 65,535");
}
