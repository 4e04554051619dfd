//! Exact counts from callgrind.

use std::collections::HashSet;
use std::fs::File;

use probelf::Guid;
use probelf::probes::Probes;
use probelf::profile::{CallgrindCounts, Profile};

use super::trace::Trace;
use super::{CLANG, LINKERS, build, callgrind, function, profile, through_profdata};
use crate::ledger;
use crate::support::{Sandbox, assert_contains};

/// What llvm-profgen makes of the same run.
fn of_profgen(sandbox: &Sandbox) -> String {
    let counts = CallgrindCounts::read(File::open(sandbox.path("callgrind")).unwrap(), None);
    counts.unwrap().write_unsymbolized(File::create(sandbox.path("counts")).unwrap()).unwrap();
    let options = "--unsymbolized-profile=counts --use-offset=0 --format=text --output=theirs";
    sandbox.run(&format!("llvm-profgen --binary=program {options}"));
    through_profdata(sandbox, "theirs")
}

/// llvm-profgen loses the probes that were inlined without an inline stack, as all are without `-g`
/// and a few with it. The records of all other functions must be equal.
fn assert_agrees_with_profgen(sandbox: &Sandbox) {
    let program = sandbox.read("program");
    let probes = Probes::decode(&program).unwrap();
    let strays = probes.iter().filter_map(|probe| {
        let root = probe.inline_context().first().map_or(probe.function(), |site| site.caller);
        (root != Guid::of(probe.symbol())).then_some(root)
    });
    let strays = HashSet::<_>::from_iter(strays);
    let [ours, theirs] = [through_profdata(sandbox, "profile"), of_profgen(sandbox)].map(|text| {
        let mut records = Profile::parse(text).unwrap().records().to_vec();
        records.retain(|record| !strays.contains(&Guid::of(record.name())));
        // It also drops initialisers, and the functions that DWARF does not describe.
        records
            .retain(|it| !["_GLOBAL__", "_ZTW"].iter().any(|start| it.name().starts_with(start)));
        records
    });
    assert!(ours.len() > 15);
    similar_asserts::assert_eq!(ours, theirs);
}

fn ledger_counts_are_true(debug: &str) -> Sandbox {
    let sandbox = ledger::compile(&format!("clang++ -O2 {debug}"));
    // llvm-profgen is wrong about local functions that share a name, so one is renamed.
    let compile = format!("clang++ -O2 {debug} -std=c++17 -fpseudo-probe-for-profiling");
    sandbox.run(&format!("{compile} -Dchecked=renamed -c book.cpp"));
    sandbox.run("clang++ -no-pie -Wl,-z,lazy main.o parse.o book.o -o program");
    callgrind(&sandbox, "./program");
    let ours = profile(&sandbox, "program callgrind");
    assert!(Trace::record(&sandbox).assert_agrees(&sandbox.read("program"), &ours) > 300);
    assert_agrees_with_profgen(&sandbox);
    sandbox
}

#[test]
#[ignore = "needs LLVM 22, valgrind and qemu; run `cargo xtask test`"]
fn each_probe_of_a_cpp_program_has_its_instruction_s_count_and_clang_applies_them() {
    let sandbox = ledger_counts_are_true("-gdwarf-4");
    let flags = "-O2 -g -std=c++17 -fpseudo-probe-for-profiling -fprofile-sample-use=profile";
    let outcome = sandbox.attempt(&format!("clang++ {flags} -S -emit-llvm book.cpp -o -"));
    assert_eq!((outcome.code, &*outcome.stderr), (Some(0), ""));
    // `total` is called five times.
    let heading =
        outcome.stdout.lines().find(|it| it.starts_with("define") && it.contains("ledger5total"));
    let node = heading.unwrap().split_once("!prof ").unwrap().1.split(' ').next().unwrap();
    assert_contains(&outcome.stdout, &format!("\n{node} = !{{!\"function_entry_count\", i64 5}}"));
    assert_contains(&outcome.stdout, "branch_weights");
    assert!(!outcome.stdout.contains("profile-checksum-mismatch"));
}

#[test]
#[ignore = "needs LLVM 22, valgrind and qemu; run `cargo xtask test`"]
fn the_same_holds_without_debug_information() {
    ledger_counts_are_true("");
}

#[test]
#[ignore = "needs clang, valgrind and qemu; run `cargo xtask test`"]
fn lazy_binding_tail_calls_longjmp_signals_and_rep_count_once() {
    for flags in ["-Wl,-z,lazy", "-Os -fno-plt"] {
        let sandbox = build("flow.c", &format!("-no-pie {flags}"));
        callgrind(&sandbox, "./program");
        let text = profile(&sandbox, "program callgrind");
        let trace = Trace::record(&sandbox);
        assert!(trace.assert_agrees(&sandbox.read("program"), &text) > 40);
        assert_eq!(function(&text, "tail").call_targets(2), [("leaf", 40)]);

        let program = sandbox.read("program");
        let probes = Probes::decode(&program).unwrap();
        let on_rep = probes.iter().filter(|it| trace.listing[&it.address()].0.starts_with("rep"));
        assert_eq!(on_rep.count(), 2);
    }
}

#[test]
#[ignore = "needs clang, the linkers and valgrind; run `cargo xtask test`"]
fn every_linker_and_kind_of_file_gives_the_same_profile() {
    let sandbox = build("flow.c", "-fPIC -fno-semantic-interposition -Dmain=run -c");
    sandbox.run("mv program flow.o");
    sandbox.write("main.c", "int run(void); int main(void) { run(); }");
    sandbox.run("clang -c main.c");
    let mut profiles = Vec::new();
    for linker in LINKERS {
        let link = format!("{CLANG} -fuse-ld={linker}");
        sandbox.run(&format!("{link} -shared flow.o -o libflow.so"));
        for (inputs, file) in [
            ("-pie flow.o", "program"),
            ("-no-pie flow.o", "program"),
            ("-L. -lflow -Wl,-rpath,$ORIGIN", "libflow.so"),
        ] {
            sandbox.run(&format!("{link} main.o {inputs} -o program"));
            callgrind(&sandbox, "./program");
            println!("{linker} {inputs}");
            profiles.push(profile(&sandbox, &format!("{file} callgrind")));
            similar_asserts::assert_eq!(profiles[0], profiles[profiles.len() - 1]);
        }
    }
    assert_eq!(function(&profiles[0], "leaf").count(1), Some(70));
}

#[test]
#[ignore = "needs LLVM 22 and valgrind; run `cargo xtask test`"]
fn rustc_s_programs_with_and_without_debug_information() {
    let sandbox = Sandbox::new();
    sandbox.copy_program("tally.rs");
    for debug in ["", "-g"] {
        sandbox.run(&format!("rustc -O {debug} -C passes=pseudo-probe tally.rs -o program"));
        sandbox.run("probelf record --exact -o profile ./program a b a a b c d");
        let profile = Profile::parse(through_profdata(&sandbox, "profile")).unwrap();
        let mut records = profile.records().iter();
        let main = records.find(|it| it.name().contains("5tally4main")).unwrap();
        // One loop turns for each word, and one for each different word.
        let counts = Vec::from_iter(main.counts().map(|(_, count)| count));
        assert!(
            main.count(1) == Some(1) && counts.contains(&7) && counts.contains(&4),
            "{counts:?}"
        );
    }
}

#[test]
#[ignore = "needs clang and valgrind; run `cargo xtask test`"]
fn each_instruction_counts_once_over_threads_forks_and_execs() {
    let sandbox = build("processes.c", "");
    sandbox.run("probelf record --exact -o profile ./program 100");
    let text = sandbox.read_text("profile");
    for worker in super::perf::WORKERS {
        let counts = Vec::from_iter(function(&text, worker).counts().map(|(_, count)| count));
        assert_eq!(counts[..2], [1, 101], "{worker}");
    }
    assert_eq!(function(&text, "main").count(1), Some(3));
}

#[test]
#[ignore = "needs clang and valgrind; run `cargo xtask test`"]
fn code_outside_the_text_section_is_counted() {
    let sandbox = build("flow.c", "");
    callgrind(&sandbox, "./program");
    let expected = profile(&sandbox, "program callgrind");
    // All but `main`, and then `main` alone.
    let source = sandbox.read_text("flow.c");
    let placed = "__attribute__((section(\"apart\")))";
    for start in ["\nAPART", "\nint main"] {
        sandbox.write("flow.c", source.replace(start, &format!("\n{placed}{start}")));
        for kind in ["-pie", "-no-pie"] {
            sandbox.run(&format!("{CLANG} {kind} flow.c -o program"));
            callgrind(&sandbox, "./program");
            similar_asserts::assert_eq!(profile(&sandbox, "program callgrind"), expected);
        }
    }
}

#[test]
#[ignore = "needs LLVM 22 and valgrind; run `cargo xtask test`"]
fn flow_sensitive_discriminators_do_not_change_the_profile() {
    let sandbox = build("flow.c", "-funroll-loops");
    callgrind(&sandbox, "./program");
    let expected = profile(&sandbox, "program callgrind");
    sandbox
        .run(&format!("{CLANG} -funroll-loops -mllvm -enable-fs-discriminator flow.c -o program"));
    let program = sandbox.read("program");
    assert!(Probes::decode(&program).unwrap().iter().any(|probe| probe.discriminator() > 0xff));
    callgrind(&sandbox, "./program");
    similar_asserts::assert_eq!(profile(&sandbox, "program callgrind"), expected);
}
