//! Plain samples, really recorded by perf.

use super::{CLANG, LINKERS, build, function, profile, recipes, through_profdata};
use crate::support::{Sandbox, assert_contains};

/// Those of `processes.c`.
pub const WORKERS: [&str; 7] =
    ["at_start", "in_thread", "in_fork", "before_exec", "after_exec", "in_system", "at_end"];

/// Enough work for dozens of samples in each worker.
const TURNS: u32 = 10_000_000;
pub const RECORD: &str = "perf record --no-buildid-cache --no-bpf-event -e cpu-clock:u -c 100000";

/// Each worker has samples, and as many are used as perf itself finds in code that has probes.
#[track_caller]
fn assert_is_whole(sandbox: &Sandbox, file: &str) -> String {
    let text = profile(sandbox, &format!("{file} data"));
    for worker in WORKERS {
        assert!(function(&text, worker).total() > 0, "{worker}");
    }
    let symbols = sandbox.run("perf script -i data -G -F ip,sym");
    let symbols = symbols.lines().filter_map(|line| line.split_whitespace().nth(1));
    let expected = symbols.filter(|name| WORKERS.contains(name) || *name == "main").count();

    let program = sandbox.read(file);
    let mut profiler = probelf::profile::Profiler::new(&sandbox.path(file), &program).unwrap();
    let coverage = profiler.add(std::fs::File::open(sandbox.path("data")).unwrap()).unwrap();
    assert_eq!(coverage.used, expected as u64);
    text
}

#[test]
#[ignore = "needs clang and perf; run `cargo xtask test`"]
fn perf_data_and_each_form_of_perf_script_give_one_profile() {
    let sandbox = build("processes.c", "");
    for options in ["", "-g", "--buildid-mmap --sample-cpu -d -k tai"] {
        sandbox.run(&format!("{RECORD} {options} -o data ./program {TURNS}"));
        let expected = assert_is_whole(&sandbox, "program");
        for fields in [
            "",
            "--header --show-mmap-events --show-task-events",
            "--show-mmap-events -F comm,pid,tid,ip,sym,dso",
            "--show-mmap-events -G -F ip",
            "--show-mmap-events -G -F pid,period,ip",
            "-F ip,sym,symoff,dso",
        ] {
            sandbox.write("script", sandbox.run(&format!("perf script -i data {fields}")));
            assert_eq!(profile(&sandbox, "program script"), expected, "{options}, {fields}");
        }
    }
    sandbox.run_with("sh -c", [format!("{RECORD} -o - ./program {TURNS} > data")]);
    assert_is_whole(&sandbox, "program");
}

#[test]
#[ignore = "needs clang and perf; run `cargo xtask test`"]
fn of_two_events_only_the_timer_counts() {
    let sandbox = build("processes.c", "");
    let record = "perf record --no-buildid-cache -g -e page-faults/period=1/u -e task-clock:u";
    sandbox.run(&format!("{record} -o data ./program {TURNS}"));
    let all = sandbox.run(&recipes()[0]);
    sandbox.write("all", &all);
    let timer = all.split_inclusive('\n').filter(|line| !line.contains("page-faults"));
    sandbox.write("timer", String::from_iter(timer));
    let faults = all.matches("page-faults").count();
    for recording in ["data", "all"] {
        let outcome = sandbox.attempt(&format!("probelf profile program {recording} -o -"));
        assert_eq!(outcome.stdout, sandbox.run("probelf profile program timer -o -"));
        assert_contains(&outcome.stderr, &format!("timer samples, and left out {faults} samples"));
    }
}

#[test]
#[ignore = "needs clang, the linkers and perf; run `cargo xtask test`"]
fn samples_are_placed_under_every_linker_and_kind_of_file() {
    let sandbox = build("processes.c", "-fPIC -c");
    sandbox.run("mv program unit.o");
    let mut files = Vec::new();
    for linker in LINKERS {
        let link = format!("{CLANG} -fuse-ld={linker}");
        sandbox.run(&format!("{link} -pie unit.o -o pie-{linker}"));
        sandbox.run(&format!("{link} -no-pie unit.o -o fixed-{linker}"));
        sandbox.run(&format!("{link} -shared unit.o -o lib{linker}.so"));
        sandbox.run(&format!("{link} -L. -l{linker} -Wl,-rpath,$ORIGIN -o user-{linker}"));
        files.extend([
            format!("pie-{linker}"),
            format!("fixed-{linker}"),
            format!("lib{linker}.so"),
        ]);
    }
    // All go into one recording, where the fixed ones share their addresses.
    let all = format!("for it in pie-* fixed-* user-*; do ./$it {} || exit; done", TURNS / 4);
    sandbox.run_with(&format!("{RECORD} -o data sh -c"), [all]);
    let samples = sandbox.run("perf script -i data -F ip,sym,dso");
    for file in files {
        let is_own = |line: &&str| {
            let symbol = line.split_whitespace().nth(1).unwrap();
            line.ends_with(&format!("/{file})")) && (WORKERS.contains(&symbol) || symbol == "main")
        };
        let program = sandbox.read(&file);
        let mut profiler = probelf::profile::Profiler::new(&sandbox.path(&file), &program).unwrap();
        let coverage = profiler.add(std::fs::File::open(sandbox.path("data")).unwrap()).unwrap();
        assert_eq!(coverage.used, samples.lines().filter(is_own).count() as u64, "{file}");
    }
}

#[test]
#[ignore = "needs LLVM 22 and perf; run `cargo xtask test`"]
fn record_samples_every_process_of_a_program_with_an_odd_path() {
    let sandbox = build("processes.c", "");
    let name = "-my (old) 100%p program";
    std::fs::rename(sandbox.path("program"), sandbox.path(name)).unwrap();
    sandbox.run_with("probelf record -o profile --", [format!("./{name}"), TURNS.to_string()]);
    let text = through_profdata(&sandbox, "profile");
    WORKERS.iter().for_each(|worker| assert!(function(&text, worker).total() > 0));
}

#[test]
#[ignore = "needs clang and perf; run `cargo xtask test`"]
fn a_debug_file_serves_as_the_program_and_another_build_does_not() {
    let sandbox = build("processes.c", "-Wl,--build-id");
    sandbox.run(&format!("{RECORD} -o data ./program {TURNS}"));
    sandbox.run("objcopy --only-keep-debug program symbols");
    assert_eq!(profile(&sandbox, "symbols data"), profile(&sandbox, "program data"));

    sandbox.run(&format!("{CLANG} -Wl,--build-id=0x0123456789 processes.c -o program"));
    let message = sandbox.refused("probelf profile program data -o profile");
    assert_contains(&message, "it is a recording of another build");
    assert_contains(&message, "the program has 0123456789");
}
