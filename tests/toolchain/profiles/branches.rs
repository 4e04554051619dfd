//! Branch stacks, synthesised from an emulated run since test machines cannot record them.

use super::trace::Trace;
use super::{build, profile, recipes, through_profdata};
use crate::support::Sandbox;
use crate::support::synthetic::perf_data::{ANY_BRANCH, PerfData};

/// Stands for all code in libraries.
const LIBRARY: u64 = 0x7f00_0000_0000;

/// The taken branches of a run, cut into stacks with the latest first.
fn stacks(trace: &Trace) -> Vec<Vec<(u64, u64)>> {
    let mut branches = Vec::new();
    for step in trace.addresses.windows(2) {
        let (text, next) = &trace.listing[&step[0]];
        if text.contains("@plt") {
            branches.extend([(step[0], LIBRARY), (LIBRARY + 8, step[1])]);
        } else if step[1] != *next {
            branches.push((step[0], step[1]));
        }
    }
    branches.chunks(16).map(|stack| stack.iter().rev().copied().collect()).collect()
}

/// The page where the code starts, its length, and its offset in the file.
fn mapping(sandbox: &Sandbox) -> [u64; 3] {
    let headers = sandbox.run("llvm-readelf --program-headers program");
    let words =
        Vec::from_iter(headers.lines().find(|it| it.contains("R E")).unwrap().split_whitespace());
    let [offset, address, size] =
        [1, 2, 5].map(|at| u64::from_str_radix(&words[at][2..], 16).unwrap());
    [address & !0xfff, (address % 0x1000 + size).next_multiple_of(0x1000), offset & !0xfff]
}

#[test]
#[ignore = "needs LLVM 22, perf and qemu; run `cargo xtask test`"]
fn branch_stacks_and_their_counts_give_llvm_profgen_s_profile() {
    for linker in ["bfd", "lld"] {
        let sandbox = build("flow.c", &format!("-no-pie -fuse-ld={linker}"));
        let mut run = PerfData::with_branches(ANY_BRANCH);
        run.map([7, 1], mapping(&sandbox), sandbox.path("program").to_str().unwrap());
        for stack in stacks(&Trace::record(&sandbox)) {
            run.sample([7, 2], stack[0].1, &stack);
        }
        sandbox.write("data", run.as_file());
        let script =
            |fields| sandbox.run(&format!("perf script -i data --show-mmap-events -F {fields}"));
        sandbox.write("script", script("ip,brstack"));
        sandbox.write("wordy", script("comm,pid,tid,time,event,ip,sym,dso,brstack"));

        let profgen = "llvm-profgen --binary=program --perfscript=script --format=text";
        sandbox.run(&format!("{profgen} --output=theirs"));
        sandbox.run(&format!("{profgen} --skip-symbolization --output=offsets"));
        sandbox.run(&format!("{profgen} --skip-symbolization --use-offset=0 --output=addresses"));
        let expected = through_profdata(&sandbox, "theirs");
        assert!(expected.lines().count() > 50);
        for recording in ["data", "script", "wordy", "offsets", "addresses"] {
            profile(&sandbox, &format!("program {recording}"));
            similar_asserts::assert_eq!(
                through_profdata(&sandbox, "profile"),
                expected,
                "{recording}"
            );
        }
        for recipe in recipes() {
            sandbox.write("script", sandbox.run(&recipe));
            assert_eq!(profile(&sandbox, "program script"), profile(&sandbox, "program data"));
        }
    }
}
