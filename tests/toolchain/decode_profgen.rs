//! Our decoder against llvm-profgen's, on programs where that one is right.

use std::collections::{HashMap, HashSet};

use crate::ledger;
use crate::support::{Sandbox, assert_contains, decoded};

const LINKERS: [&str; 4] = ["lld", "bfd", "gold", "mold"];

/// Address, function, index, type, discriminator and inline context.
type Line = (u64, String);

/// The probes in llvm-profgen's listing, and the addresses of the instructions it lists.
fn of_profgen(sandbox: &Sandbox, program: &str) -> (Vec<Line>, HashSet<u64>) {
    let (mut probes, mut pending, mut instructions) = (Vec::new(), Vec::new(), HashSet::new());
    for line in ledger::profgen_listing(sandbox, program).lines() {
        if let Some(probe) = line.trim().strip_prefix("[Probe]:") {
            pending.push(probe.split_whitespace().collect::<Vec<_>>().join(" "));
        } else if let Some(Ok(address)) =
            line.split_once(":\t").map(|it| u64::from_str_radix(it.0.trim(), 16))
        {
            // Aliases are listed once each.
            let is_new = instructions.insert(address);
            probes.extend(pending.drain(..).filter(|_| is_new).map(|probe| (address, probe)));
        }
    }
    probes.sort();
    (probes, instructions)
}

fn of_probelf(sandbox: &Sandbox, program: &str) -> Vec<Line> {
    let line = |probe: &serde_json::Value| {
        let mut text =
            format!("FUNC: {} Index: {}", probe["function"].as_str().unwrap(), probe["index"]);
        if probe["discriminator"] != 0 {
            text += &format!(" Discriminator: {}", probe["discriminator"]);
        }
        text += match probe["type"].as_str().unwrap() {
            "block" => " Type: Block",
            "direct-call" => " Type: DirectCall",
            _ => " Type: IndirectCall",
        };
        for (depth, frame) in probe["inlined_at"].as_array().unwrap().iter().enumerate() {
            text += &format!(
                "{} @ {}",
                if depth == 0 { " Inlined:" } else { "" },
                frame.as_str().unwrap()
            );
        }
        (probe["address"].as_u64().unwrap(), text)
    };
    let mut lines: Vec<_> = decoded(sandbox, program).iter().map(line).collect();
    lines.sort();
    lines
}

/// The code of the functions that share their name with another, which llvm-profgen gets wrong.
fn namesakes(sandbox: &Sandbox, program: &str) -> Vec<std::ops::RangeInclusive<u64>> {
    let mut by_name: HashMap<String, Vec<_>> = HashMap::new();
    for line in sandbox.run(&format!("llvm-nm --defined-only --print-size {program}")).lines() {
        if let [address, size, "t" | "T" | "W", name] = line.split(' ').collect::<Vec<_>>()[..] {
            let [address, size] = [address, size].map(|hex| u64::from_str_radix(hex, 16).unwrap());
            by_name.entry(name.to_owned()).or_default().push(address..=address + size);
        }
    }
    by_name.into_values().filter(|ranges| ranges.len() > 1).flatten().collect()
}

#[track_caller]
pub fn assert_agrees(sandbox: &Sandbox, program: &str) -> Vec<Line> {
    let (mut theirs, instructions) = of_profgen(sandbox, program);
    let all = of_probelf(sandbox, program);
    // llvm-profgen lists a probe only above an instruction, so none at the very end of the code.
    let mut ours: Vec<_> =
        all.iter().filter(|line| instructions.contains(&line.0)).cloned().collect();
    assert!(
        ours.len() > 50 && ours.len() * 100 > all.len() * 95,
        "{} of {}",
        ours.len(),
        all.len()
    );
    let namesakes = namesakes(sandbox, program);
    let largest = namesakes.iter().map(|range| range.end() - range.start()).max().unwrap_or(0);
    let is_clear = |line: &Line| {
        !namesakes.iter().any(|range| (*range.start()..=range.start() + largest).contains(&line.0))
    };
    ours.retain(is_clear);
    theirs.retain(is_clear);
    let differing = ours.iter().zip(&theirs).find(|pair| pair.0 != pair.1);
    assert_eq!((differing, ours.len()), (None, theirs.len()), "{program}");
    ours
}

fn cpp_agrees(compiler_and_flags: &str, linkers: &[&str]) -> Vec<Line> {
    let sandbox = ledger::compile(compiler_and_flags);
    let agree = |linker| {
        sandbox.run(&format!("clang++ -fuse-ld={linker} main.o parse.o book.o -o {linker}"));
        let summary = &decoded(&sandbox, &format!("--summary {linker}"))[0];
        assert_eq!(summary["discarded"], serde_json::json!([]), "{linker}");
        assert_agrees(&sandbox, linker)
    };
    linkers.iter().copied().flat_map(agree).collect()
}

#[test]
#[ignore = "needs LLVM 22 and the linkers; run `cargo xtask test`"]
fn clang_22_optimised() {
    let lines =
        cpp_agrees("clang++ -O2 -g -ffunction-sections -mllvm -enable-fs-discriminator", &LINKERS);
    for feature in ["Discriminator:", "IndirectCall", "DirectCall", "Inlined:"] {
        assert!(lines.iter().any(|line| line.1.contains(feature)), "{feature}");
    }
}

#[test]
#[ignore = "needs LLVM 22 and the linkers; run `cargo xtask test`"]
fn clang_22_without_debug_info() {
    cpp_agrees("clang++ -O2", &LINKERS);
    cpp_agrees("clang++ -O0", &LINKERS);
}

#[test]
#[ignore = "needs clang 14, 16 and 19; run `cargo xtask test`"]
fn older_clangs() {
    for version in [14, 16, 19] {
        cpp_agrees(&format!("clang++-{version} -O2 -g"), &["lld", "bfd"]);
    }
    cpp_agrees("clang++-14 -O2", &["lld"]);
}

#[test]
#[ignore = "needs llvm-bolt; run `cargo xtask test`"]
fn after_bolt() {
    let sandbox = ledger::compile("clang++ -O2 -g");
    sandbox.run("clang++ -no-pie -Wl,--emit-relocs main.o parse.o book.o -o plain");
    sandbox.run("llvm-bolt plain -o bolted --lite=0 --reorder-blocks=reverse");
    ledger::assert_runs(&sandbox, "bolted");
    assert!(assert_agrees(&sandbox, "bolted") != of_probelf(&sandbox, "plain"));
}

#[test]
#[ignore = "needs LLVM 22 and the linkers; run `cargo xtask test`"]
fn rustc() {
    let sandbox = Sandbox::new();
    sandbox.copy_program("tally.rs");
    for linker in LINKERS {
        let link = format!("-C link-arg=-fuse-ld={linker} -C link-arg=-Wl,--no-gc-sections");
        sandbox.run(&format!("rustc -O -C passes=pseudo-probe {link} tally.rs -o {linker}"));
        assert_agrees(&sandbox, linker);
    }
    assert_contains(&sandbox.run("probelf probes --demangle lld"), "\ntally::main at 0x");
}

#[test]
#[ignore = "needs a linker; run `cargo xtask test`"]
fn guids_without_descriptors_are_numbers() {
    let sandbox = Sandbox::new();
    sandbox.copy_program("tally.rs");
    sandbox.run("rustc -O -g -C passes=pseudo-probe tally.rs");
    let outcome = sandbox.attempt("probelf probes tally");
    assert_eq!((outcome.code, outcome.stderr.lines().count()), (Some(0), 1), "{}", outcome.stderr);
    assert_contains(&outcome.stderr, "warning: tally: GUIDs with no descriptor");
    let probes = decoded(&sandbox, "tally");
    let unnamed: Vec<_> = probes
        .iter()
        .filter(|probe| probe["function"].as_str().unwrap().starts_with('#'))
        .collect();
    assert!(unnamed.len() > 10);
    assert!(unnamed.iter().all(|probe| probe["function"].as_str().unwrap()[1..] == probe["guid"]));
}

/// llvm-profgen reads neither objects nor big-endian files, but every encoding must agree with
/// itself before and after a link.
#[test]
#[ignore = "needs LLVM 22 and clang 14; run `cargo xtask test`"]
fn objects_and_libraries_of_other_targets() {
    for compiler in [
        "clang++",
        "clang++-16 -ffunction-sections",
        "clang++-14",
        "clang++-14 -ffunction-sections",
    ] {
        for target in ["x86_64-linux-gnu", "i686-linux-gnu", "aarch64_be-linux-gnu"] {
            let flags =
                format!("{compiler} --target={target} -O2 -g -fPIC -fpseudo-probe-for-profiling");
            let sandbox = crate::round_trip::compile_freestanding(&flags);
            sandbox.run("ld.lld -shared unit.o -o unit.so");
            let from_symbols = |file: &str| {
                let symbols = sandbox.run(&format!("llvm-nm --defined-only {file}"));
                let start = |name: &str| {
                    let line =
                        symbols.lines().find(|line| line.ends_with(&format!(" {name}"))).unwrap();
                    u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap()
                };
                let mut probes = decoded(&sandbox, file);
                for probe in &mut probes {
                    probe["address"] = (probe["address"].as_u64().unwrap()
                        - start(probe["symbol"].as_str().unwrap()))
                    .into();
                }
                probes.sort_by_key(ToString::to_string);
                probes
            };
            assert!(from_symbols("unit.o").len() > 20, "{flags}");
            assert_eq!(from_symbols("unit.o"), from_symbols("unit.so"), "{flags}");
        }
    }
}
