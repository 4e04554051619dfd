//! The options by which the `clif` example steers the optimizer.

use crate::examples::{clif, compile};
use crate::harness::*;
use crate::support::{Outcome, Sandbox, assert_contains, decoded, succeed};

const PROGRAM: &str = "function %sum(i64) -> i64 {
    fn0 = %mix(i64) -> i64
block0(v0: i64):
    jump block1(v0, v0)
block1(v1: i64, v2: i64):
    v3 = call fn0(v2)
    v4 = iconst.i64 1
    v5 = isub v1, v4
    brif v5, block1(v5, v3), block2
block2:
    return v3
}
function %mix(i64) -> i64 {
block0(v0: i64):
    v1 = imul v0, v0
    v2 = popcnt v1
    v3 = bxor v1, v2
    v4 = rotl v3, v2
    v5 = iadd v4, v0
    return v5
}";

fn with_program() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in.clif", PROGRAM);
    sandbox
}

#[track_caller]
fn summary(sandbox: &Sandbox, options: &str) -> String {
    let Outcome { code, stdout, stderr } =
        clif(sandbox, &format!("in.clif -o out.o --summary{options}"));
    assert_eq!((code, stdout.as_str()), (Some(0), ""), "{stderr}");
    stderr
}

#[test]
fn the_summary_shows_what_each_option_does() {
    let sandbox = with_program();
    for (options, line) in [
        ("", "functions: 2 (0 profiled, 0 optimized, 0 stale)\ninlined calls: 0 "),
        (" --guess", "functions: 2 (0 profiled, 2 optimized, 0 stale)\ninlined calls: 1 "),
        (" --guess --growth 0", "inlined calls: 0 "),
        (" --guess --without inlining", "inlined calls: 0 "),
        (" --guess --without layout --without order", "placed: 0 hot, 0 unlikely"),
        (" --guess --never-inline mix", "2 optimized, 0 stale)\ninlined calls: 0 "),
        (" --guess --preemptible %mix", "2 optimized, 0 stale)\ninlined calls: 0 "),
        (" --always-inline mix", "inlined calls: 1 "),
        (" --guess --leave-alone sum", "left `sum` alone: the front end asked for that"),
        (" --guess --dump sum", "; after layout\nfunction %sum("),
    ] {
        assert_contains(&summary(&sandbox, options), line);
    }
}

#[test]
fn threads_do_not_change_the_object_and_probes_can_be_left_out() {
    let sandbox = with_program();
    compile(&sandbox, "in.clif -o one.o --guess");
    compile(&sandbox, "in.clif -o three.o --guess --threads 3");
    assert!(sandbox.read("one.o") == sandbox.read("three.o"));
    assert!(!decoded(&sandbox, "one.o").is_empty());
    compile(&sandbox, "in.clif -o bare.o --guess --no-probes");
    assert!(memchr::memmem::find(&sandbox.read("bare.o"), b".pseudo_probe").is_none());
}

#[test]
fn gaps_in_the_numbers_of_a_preamble_change_nothing() {
    let sandbox = Sandbox::new();
    let objects = [0, 5].map(|number| {
        let global = format!("gv{number} = symbol %x\nblock0(v0: i64):\nv9 = symbol_value.i64 gv{number}\nstore v0, v9");
        let text = PROGRAM.replace("fn0", &format!("fn{number}"));
        sandbox.write("in.clif", text.replace("block0(v0: i64):", &global));
        compile(&sandbox, "in.clif -o out.o --guess");
        sandbox.read("out.o")
    });
    assert!(objects[0] == objects[1]);
}

#[test]
fn a_bad_option_is_refused() {
    let sandbox = with_program();
    for (option, message) in [
        ("--threads 0", "--threads"),
        ("--growth x", "--growth"),
        ("--without all", "inlining"),
        ("--never-inline nix", "does not define %nix"),
        ("--preemptible nix", "does not define %nix"),
        ("--never-inline mix --always-inline mix", "both"),
    ] {
        let Outcome { code, stderr, .. } = clif(&sandbox, &format!("in.clif -o out.o {option}"));
        assert_contains(&stderr, message);
        assert!(code == Some(2) && !sandbox.path("out.o").exists());
    }
}

#[test]
#[ignore = "needs clang and its profile runtime; run `cargo xtask test`"]
fn a_raw_profile_is_read_as_it_is() {
    let sandbox = with_program();
    let main = r#"int printf(const char *, ...); long sum(long);
        int main(void) { printf("%ld", sum(999)); }"#;
    sandbox.write("main.c", main);
    compile(&sandbox, "in.clif -o out.o --counters");
    link_with(&sandbox, "lld", "clang", "-fprofile-instr-generate main.c out.o");
    let printed = succeed(sandbox.command("./program").env("LLVM_PROFILE_FILE", "run.profraw"));

    let summary = summary(&sandbox, " --profile run.profraw");
    assert_contains(&summary, "(2 profiled, 2 optimized, 0 stale)\ninlined calls: 1 ");
    link(&sandbox, HOST, "gcc", "main.c out.o");
    assert_eq!(run(&sandbox, HOST), printed);
}
