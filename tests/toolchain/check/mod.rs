//! `probelf check` on what real compilers write.

mod commands;
mod crel;
mod loading;
mod ordinary;
mod predictions;
mod seeded;
mod special_symbols;
mod xcoff;

use crate::ledger;
use crate::support::{Sandbox, assert_contains};

/// A copy of the group `key`.
const KEY: &str = ".section .text.key,\"axG\",@progbits,key,comdat; .weak key; key: ret";

/// A copy that also defines `extra`, and a function that needs that. After [`KEY`] it breaks a link.
const LOSER: &str = "
    .section .text.key,\"axG\",@progbits,key,comdat; .weak key; .globl extra; key: nop; extra: ret
    .section .text.needs_extra,\"ax\"; .globl needs_extra; needs_extra: jmp extra@PLT";

/// Makes `NAME.o` for x86-64.
fn assemble(sandbox: &Sandbox, name: &str, source: &str) {
    sandbox.write("source.s", format!("{source}\n.section .note.GNU-stack,\"\",@progbits\n"));
    sandbox.run(&format!("llvm-mc -triple=x86_64-linux -filetype=obj source.s -o {name}.o"));
}

/// The names of the findings, none of which may be an error.
#[track_caller]
fn warnings(sandbox: &Sandbox, files: &str) -> Vec<String> {
    let report = sandbox.run(&format!("probelf check {files}"));
    let name = |line: &str| Some(line.split_once("warning[")?.1.split_once(']')?.0.to_owned());
    let mut names: Vec<_> = report.lines().filter_map(name).collect();
    names.dedup();
    names
}

fn has_no_findings(compiler: &str) {
    let sandbox = Sandbox::new();
    sandbox.copy_program("freestanding.cpp");
    let others = [
        "--target=i686-linux-gnu -O2",
        "--target=aarch64-linux-gnu -O2",
        "--target=s390x-linux-gnu -O2",
    ];
    for flags in ["-O0", "-O2", "-O0 -g -ffunction-sections", "-O2 -g -ffunction-sections"]
        .iter()
        .chain(&others)
    {
        sandbox.run(&format!(
            "{compiler} {flags} -fPIC -fpseudo-probe-for-profiling -c freestanding.cpp -o unit.o"
        ));
        assert_contains(&sandbox.run("llvm-readelf -S unit.o"), ".pseudo_probe");
        sandbox.run("ld.lld -shared unit.o -o unit.so");
        assert_eq!(sandbox.run("probelf check unit.o unit.so"), "", "{flags}");
    }
}

#[test]
#[ignore = "needs clang 14, 16, 19 and 22; run `cargo xtask test`"]
fn clang_of_four_versions_is_clean() {
    ["clang++-14", "clang++-16", "clang++-19", "clang++"].into_iter().for_each(has_no_findings);
}

#[test]
#[ignore = "needs clang 16 and 22; run `cargo xtask test`"]
fn a_whole_cpp_program_has_no_errors() {
    for compiler in ["clang++-16 -O1", "clang++ -O2 -g -ffunction-sections"] {
        let sandbox = ledger::compile(compiler);
        let objects = ledger::OBJECTS.join(" ");
        sandbox.run(&format!("clang++ {objects} -Wl,--gc-sections -o program"));
        for files in [&*objects, "program"] {
            let found = warnings(&sandbox, files);
            // Two files can give one inline function different bodies.
            assert!(
                found.iter().all(|name| name == "conflicting-cfg-hash"),
                "{compiler}: {found:?}"
            );
            assert!(!sandbox.run(&format!("probelf check {files}")).contains("__cxx_global"));
        }
    }
}

#[test]
#[ignore = "needs g++; run `cargo xtask test`"]
fn gcc_has_no_errors() {
    let sandbox = Sandbox::new();
    sandbox.copy_program("freestanding.cpp");
    for flags in ["-O0", "-O2 -g3 -ffunction-sections", "-m32 -O2 -fPIC"] {
        sandbox.run(&format!("g++ {flags} -c freestanding.cpp -o unit.o"));
        assert_eq!(sandbox.run("probelf check unit.o"), "", "{flags}");
    }
    for library in ["libstdc++.a", "libc.a"] {
        let path = sandbox.run(&format!("g++ -print-file-name={library}"));
        assert!(!sandbox.run_with("probelf check", [path.trim()]).contains("error["));
    }
}

#[test]
#[ignore = "needs a C linker; run `cargo xtask test`"]
fn rustc_has_no_errors() {
    let sandbox = Sandbox::new();
    sandbox.copy_program("tally.rs");
    for (flags, expected) in [("", &[][..]), ("-g", &["missing-descriptor"])] {
        sandbox.run(&format!("rustc -O {flags} -C passes=pseudo-probe --emit=obj,link tally.rs"));
        assert_contains(&sandbox.run("llvm-readelf -S tally.o"), ".pseudo_probe");
        assert_eq!(warnings(&sandbox, "tally.o"), expected);
        assert_eq!(warnings(&sandbox, "tally"), expected);
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn of_clangs_counters_only_a_weak_functions_are_reported() {
    let sandbox = Sandbox::new();
    sandbox.copy_program("freestanding.cpp");
    for target in ["x86_64", "i686", "riscv64"] {
        for sections in ["", "-ffunction-sections -fdata-sections"] {
            sandbox.run(&format!("clang++ --target={target}-linux-gnu {sections} -fprofile-instr-generate -c freestanding.cpp"));
            let report = sandbox.run("probelf check freestanding.o");
            assert_eq!(report.matches("warning[").count(), 1, "{target}: {report}");
            assert_contains(&report, "points at the weak counters `__profc__Z8fallbacki`");
        }
    }
}

#[test]
#[ignore = "needs clang 14 and 16; run `cargo xtask test`"]
fn old_probes_outside_their_group_are_found_without_a_link() {
    let sandbox = Sandbox::new();
    sandbox.write("foo.cpp", "inline int foo() { return 1; } int (*keep)() = foo;");
    for compiler in ["clang++-14", "clang++-16"] {
        sandbox.run(&format!("{compiler} -fpseudo-probe-for-profiling -c foo.cpp"));
        assert_eq!(sandbox.run("probelf check foo.o"), "");
        let yaml = sandbox.run("obj2yaml foo.o");
        let is_listing =
            |line: &&str| line.contains("SectionOrType") && line.contains("pseudo_probe");
        let kept: Vec<_> = yaml.lines().filter(|line| !is_listing(line)).collect();
        sandbox.write("moved.yaml", kept.join("\n") + "\n");
        sandbox.run("yaml2obj moved.yaml -o moved.o");
        assert_contains(
            &sandbox.attempt("probelf check moved.o").stdout,
            "error[probes-outside-group]",
        );
    }
}
