//! What the commands make of AIX's objects.

use crate::support::{Sandbox, assert_contains};

const TARGETS: [&str; 2] = ["powerpc-ibm-aix", "powerpc64-ibm-aix"];

/// With `good.o` and `good.ll`, which have a weak function with counters.
fn compiled(target: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("good.c", "__attribute__((weak)) int f(int x) { return x ? 1 : 2; }");
    for output in ["-c", "-S -emit-llvm"] {
        sandbox.run(&format!("clang --target={target} -fprofile-instr-generate {output} good.c"));
    }
    sandbox
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn weak_counters_or_records_are_an_error_and_clangs_own_are_not() {
    for target in TARGETS {
        let sandbox = compiled(target);
        assert_eq!(sandbox.run("probelf check good.o"), "");
        for (symbol, csect) in [("__profc_f", "__llvm_prf_cnts"), ("__profd_f", "__llvm_prf_data")]
        {
            let [private, weak] = ["private", "weak"].map(|it| format!("@{symbol} = {it}"));
            sandbox.write("bad.ll", sandbox.read_text("good.ll").replace(&private, &weak));
            sandbox.run(&format!("clang --target={target} -c bad.ll"));
            sandbox.run("llvm-ar --format=bigarchive rc bad.a good.o bad.o");
            for (file, shown) in [("bad.o", "bad.o"), ("bad.a", "bad.a(bad.o)")] {
                let outcome = sandbox.attempt(&format!("probelf check {file}"));
                let finding = format!(
                    "{shown}: error[weak-counters-in-csect]: symbol `{symbol}` is weak, but is only a \
                     part of the csect `{csect}`\n"
                );
                assert!(
                    outcome.code == Some(1) && outcome.stdout.starts_with(&finding),
                    "{outcome:?}"
                );
            }
        }
        sandbox.write("cut.o", &sandbox.read("bad.o")[..100]);
        assert_contains(&sandbox.refused("probelf check cut.o"), "cut.o: malformed or cut off");
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn the_other_commands_say_that_they_need_elf() {
    for target in TARGETS {
        let sandbox = compiled(target);
        sandbox.run("llvm-ar --format=bigarchive rc good.a good.o");
        for command in [
            "groups good.o",
            "groups good.a",
            "diff good.o good.o",
            "diff good.a good.a",
            "probes good.o",
            "lift good.o",
            "profile good.o good.c -o out",
        ] {
            let message = sandbox.refused(&format!("probelf {command}"));
            assert_contains(&message, "an XCOFF file");
            assert_contains(&message, "this needs ELF");
        }
    }
}
