//! Real compilers' objects, through `lift` and `emit`.

use crate::ledger;
use crate::support::snapshot::{self, Identify};
use crate::support::{Sandbox, assert_contains};

/// Lifts `NAME` and emits it as `new-NAME`. Returns what `lift` had to say.
fn re_emit(sandbox: &Sandbox, name: &str, format: &str) -> String {
    let lifted = sandbox.attempt(&format!("probelf lift {name} -o spec.{format}"));
    assert_eq!(lifted.code, Some(0), "{}", lifted.stderr);
    sandbox.run(&format!("probelf emit spec.{format} -o new-{name}"));
    let notes: Vec<_> = lifted.stderr.lines().map(str::to_owned).collect();
    snapshot::assert_lifted(&sandbox.read(name), &sandbox.read(format!("new-{name}")), &notes);
    lifted.stderr
}

#[track_caller]
fn assert_round_trip(sandbox: &Sandbox, name: &str, format: &str, identify: Identify) {
    assert_eq!(re_emit(sandbox, name, format), "");
    let spec = sandbox.read_text(format!("spec.{format}"));
    for hidden_as_hex in ["\".pseudo_probe\"", "\".pseudo_probe_desc\"", "\".group\""] {
        assert!(!spec.contains(hidden_as_hex), "{name} has a raw {hidden_as_hex}");
    }
    snapshot::assert_same(
        &sandbox.read(name),
        &sandbox.read(format!("new-{name}")),
        identify,
        name,
    );
}

/// The listing with the probes of each instruction in a fixed order.
fn probes(sandbox: &Sandbox, program: &str) -> Vec<String> {
    let listing = ledger::profgen_listing(sandbox, program);
    let mut lines: Vec<_> = listing
        .lines()
        .filter(|line| !line.starts_with("Disassembly of "))
        .map(str::to_owned)
        .collect();
    let is_probe = |line: &String| line.contains("[Probe]");
    lines.chunk_by_mut(|a, b| is_probe(a) && is_probe(b)).for_each(<[_]>::sort);
    assert!(lines.iter().filter(|line| is_probe(line)).count() > 20);
    lines
}

fn ledger_round_trips(flags: &str) {
    let sandbox = ledger::compile(&format!("clang++ {flags}"));
    for (name, format) in ledger::OBJECTS.into_iter().zip(["toml", "json", "json"]) {
        assert_round_trip(&sandbox, name, format, Identify::ByIndex);
        let groups = |name: &str| sandbox.run(&format!("llvm-readelf -g {name}"));
        assert_eq!(groups(name), groups(&format!("new-{name}")));
    }
    sandbox.run("clang++ main.o parse.o book.o -o old");
    sandbox.run("clang++ new-main.o new-parse.o new-book.o -o new");
    ledger::assert_runs(&sandbox, "new");
    assert!(probes(&sandbox, "old") == probes(&sandbox, "new"));
}

macro_rules! ledger_tests {
    ($($name:ident: $flags:literal,)*) => {$(
        #[test]
        #[ignore = "needs LLVM 22; run `cargo xtask test`"]
        fn $name() {
            ledger_round_trips($flags);
        }
    )*};
}

ledger_tests! {
    cpp_at_o0: "-O0",
    cpp_at_o0_with_debug_info: "-O0 -g",
    cpp_at_o0_with_function_sections: "-O0 -ffunction-sections",
    cpp_at_o0_with_both: "-O0 -g -ffunction-sections",
    cpp_at_o2: "-O2",
    cpp_at_o2_with_debug_info: "-O2 -g",
    cpp_at_o2_with_function_sections: "-O2 -ffunction-sections",
    cpp_at_o2_with_both: "-O2 -g -ffunction-sections",
}

pub fn compile_freestanding(compiler_and_flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_program("freestanding.cpp");
    sandbox.run(&format!("{compiler_and_flags} -c freestanding.cpp -o unit.o"));
    sandbox
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn every_target_that_clang_can_probe() {
    let targets = [
        "i686-linux-gnu",
        "aarch64-linux-gnu",
        "aarch64_be-linux-gnu",
        "arm-linux-gnueabi",
        "armeb-linux-gnueabi",
        "riscv32-linux-gnu -mno-relax",
        "riscv64-linux-gnu -mno-relax",
        "s390x-linux-gnu",
        "powerpc64le-linux-gnu",
        "powerpc64-linux-musl",
        "loongarch64-linux-gnu -mno-relax",
        "x86_64-freebsd",
    ];
    for target in targets {
        for flags in
            ["-O0", "-O2", "-O0 -g -ffunction-sections", "-O2 -g -ffunction-sections -fPIC"]
        {
            println!("{target} {flags}");
            let sandbox = compile_freestanding(&format!(
                "clang++ --target={target} {flags} -fpseudo-probe-for-profiling"
            ));
            assert_round_trip(&sandbox, "unit.o", "toml", Identify::ByIndex);
            assert_contains(&sandbox.read_text("spec.toml"), "{ index = 1, offset = ");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn unusual_code_generation() {
    for flags in [
        "--target=thumbv7-linux-gnueabihf",
        "--target=riscv64-linux-gnu -g",
        "--target=loongarch64-linux-gnu -g",
        "--target=powerpc64-linux-gnu",
        "-fpseudo-probe-for-profiling -ffunction-sections -fdata-sections -fno-unique-section-names",
        "-fpseudo-probe-for-profiling -fpatchable-function-entry=5,2 -fstack-size-section",
        "-fpseudo-probe-for-profiling -g -gz -fdebug-types-section -mcmodel=large",
        "-fpseudo-probe-for-profiling -fprofile-instr-generate -fcoverage-mapping",
        "-fpseudo-probe-for-profiling -fsanitize=address -fbasic-block-address-map",
    ] {
        println!("{flags}");
        let sandbox = compile_freestanding(&format!("clang++ -O2 {flags}"));
        assert_round_trip(&sandbox, "unit.o", "toml", Identify::ByIndex);
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn rustc_output() {
    let sandbox = Sandbox::new();
    sandbox.copy_program("tally.rs");
    // Hands the linker our object in place of rustc's.
    let linker = "#!/bin/sh\nfor word; do shift; case $word in *-cgu.0.rcgu.o) word=new-tally.o;; esac; \
                  set -- \"$@\" \"$word\"; done\nexec cc \"$@\"\n";
    sandbox.write("swap", linker);
    sandbox.run("chmod +x swap");
    for debug in ["", "-g"] {
        let rustc = format!("rustc -O {debug} -C passes=pseudo-probe -C codegen-units=1 tally.rs");
        sandbox.run(&format!("{rustc} --emit obj,link -o old"));
        sandbox.run("cp old.o tally.o");
        assert_round_trip(&sandbox, "tally.o", "toml", Identify::ByIndex);
        assert_eq!(sandbox.read_text("spec.toml").contains("function = \"#"), debug == "-g");

        sandbox.run(&format!("{rustc} --emit obj,link -C linker=./swap -o old -C link-arg=-onew -C link-arg=-Wl,-Map=map"));
        assert_contains(&sandbox.read_text("map"), "new-tally.o");
        assert_eq!(sandbox.run("./new b a b"), "a 1\nb 2\n");
        if debug.is_empty() {
            assert!(probes(&sandbox, "old") == probes(&sandbox, "new"));
        }
    }
}

#[test]
#[ignore = "needs g++; run `cargo xtask test`"]
fn every_member_of_libstdcxx() {
    let sandbox = Sandbox::new();
    let archive = sandbox.run("g++ -print-file-name=libstdc++.a");
    sandbox.run_with("ar x", [archive.trim()]);
    let members = sandbox.run_with("ar t", [archive.trim()]);
    assert!(members.lines().count() > 100);
    for member in members.lines() {
        assert_round_trip(&sandbox, member, "json", Identify::ByName);
    }
    sandbox.run_with("ar rcs libnew.a", members.lines().map(|member| format!("new-{member}")));
    sandbox.copy_program("ledger");
    sandbox.run("gcc -std=c++17 main.cpp parse.cpp book.cpp libnew.a -lm -o program");
    ledger::assert_runs(&sandbox, "program");
}

#[test]
#[ignore = "needs clang 16; run `cargo xtask test`"]
fn clang_16_keeps_its_layout() {
    for flags in ["-O2 -g", "-O2 -ffunction-sections"] {
        let sandbox = ledger::compile(&format!("clang++-16 {flags}"));
        for name in ledger::OBJECTS {
            assert_contains(&re_emit(&sandbox, name, "json"), "probes with no link to their code");
            assert_contains(&sandbox.read_text("spec.json"), r#"{ "index": 1, "offset": "#);
        }
        sandbox.run("clang++ main.o parse.o book.o -o old");
        sandbox.run("clang++ new-main.o new-parse.o new-book.o -o new");
        ledger::assert_runs(&sandbox, "new");
        assert!(probes(&sandbox, "old") == probes(&sandbox, "new"));
    }
}

#[test]
#[ignore = "needs clang 14 and 22; run `cargo xtask test`"]
fn old_probes_crel_and_other_machines() {
    let sandbox = compile_freestanding("clang++-14 -O2 -fpseudo-probe-for-profiling");
    assert_contains(&re_emit(&sandbox, "unit.o", "toml"), "kept as raw sections");

    let compile = "clang++ -c -O2 -g -ffunction-sections freestanding.cpp -o unit.o";
    for target in ["x86_64", "i686"] {
        sandbox.run(&format!(
            "{compile} --target={target}-linux -Wa,--crel,--allow-experimental-crel"
        ));
        assert_round_trip(&sandbox, "unit.o", "toml", Identify::ByIndex);
    }
    for target in ["mips", "mipsel", "mips64", "mips64el", "sparcv9", "powerpc", "hexagon"] {
        sandbox.run(&format!("{compile} --target={target}-linux"));
        assert_contains(&re_emit(&sandbox, "unit.o", "toml"), "every section is listed exactly");
        assert_contains(&sandbox.read_text("spec.toml"), "type = \"R_");
        let dump = |file| {
            let dump = sandbox.run(&format!("llvm-readelf -g -r -s {file}"));
            Vec::from_iter(dump.lines().filter(|it| !it.contains("at offset")).map(str::to_owned))
        };
        assert_eq!(dump("unit.o"), dump("new-unit.o"), "{target}");
    }
    sandbox.run("clang++ -shared -fPIC freestanding.cpp -o lib.so");
    assert_contains(&sandbox.refused("probelf lift lib.so"), "lib.so: not a relocatable object");
}

#[test]
#[ignore = "needs LLVM 22 and the linkers; run `cargo xtask test`"]
fn what_each_linker_leaves_with_r_links_the_same() {
    const LINKERS: [&str; 4] = ["lld", "bfd", "gold", "mold"];
    let sandbox = ledger::compile("clang++ -O2 -ffunction-sections");
    for first in LINKERS {
        let program = if first == "mold" { first.to_owned() } else { format!("ld.{first}") };
        sandbox.run(&format!("{program} -r main.o parse.o book.o -o all.o"));
        re_emit(&sandbox, "all.o", "json");
        for second in LINKERS {
            let [original, copy] = ["all.o", "new-all.o"].map(|file| {
                let link = format!("clang++ -fuse-ld={second} -Wl,--gc-sections {file} -o program");
                (sandbox.attempt(&link).code == Some(0))
                    .then(|| sandbox.attempt("probelf probes program").stdout.lines().count())
            });
            assert_eq!(original, copy, "{first}, then {second}");
        }
    }
}
