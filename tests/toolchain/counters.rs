//! Counters, through LLVM's real profile runtime and llvm-profdata.

use crate::support::Sandbox;
use crate::support::snapshot::{self, Identify};

/// Adds 1 to the first counter and 2 to the second.
fn counted(target: &str, name: &str, keys: &str) -> String {
    let (code, kind, offsets, addends) = match target {
        "x86_64" => {
            ("48 83 05 00000000 01  48 83 05 00000000 02  c3", "R_X86_64_PC32", [3, 11], [-5, 3])
        }
        _ => ("83 05 00000000 01  83 05 00000000 02  c3", "R_386_32", [2, 9], [0, 8]),
    };
    let relocation = |at: usize| {
        format!(
            "{{ offset = {}, type = '{kind}', symbol = '__profc_{name}', addend = {} }}",
            offsets[at], addends[at]
        )
    };
    format!(
        "[[item]]\nkind = 'function'\nname = '{name}'\n{keys}\ncode = '{code}'\ncfg-hash = 24\ncounters = 2\n\
         relocations = [{}, {}]\n",
        relocation(0),
        relocation(1),
    )
}

/// A comdat, a weak and a local function, and `entry` to reach the last.
fn unit(target: &str, linkage: &str, entry: &str) -> String {
    let kind = if target == "x86_64" { "R_X86_64_PC32" } else { "R_386_PC32" };
    format!(
        "target = '{target}'\ncounter-linkage = '{linkage}'\n{}{}{}\
         [[item]]\nkind = 'function'\nname = '{entry}'\ncode = 'e9 00000000'\n\
         relocations = [{{ offset = 1, type = '{kind}', symbol = 'own', addend = -4 }}]\n",
        counted(target, "shared", "comdat = true"),
        counted(target, "hook", "binding = 'weak'"),
        counted(target, "own", "binding = 'local'"),
    )
}

const MAIN: &str = "
    void shared(void), hook(void), enter_a(void), enter_b(void);
    static void repeat(void (*function)(void), int times) { while (times--) function(); }
    int main(void) { repeat(shared, 5); repeat(hook, 7); repeat(enter_a, 3); repeat(enter_b, 11); }";

/// Links, runs and merges. Gives `name counts...` per function, sorted, without the units' names.
fn counts(sandbox: &Sandbox, link: &str) -> Vec<String> {
    sandbox.run(&format!("clang++ -nostdlib++ -fprofile-instr-generate -no-pie {link} -o program"));
    crate::support::succeed(sandbox.command("./program").env("LLVM_PROFILE_FILE", "run.profraw"));
    let text = sandbox.run("llvm-profdata merge --text run.profraw -o -");
    let record = |record: &str| {
        let lines: Vec<_> = record.lines().filter(|line| !line.starts_with('#')).collect();
        format!("{} {}", lines[0].rsplit(':').next().unwrap(), lines[3..].join(" "))
    };
    let mut records: Vec<_> = text.split_terminator("\n\n").map(record).collect();
    records.sort();
    records
}

fn counts_are_true(target: &str, flags: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("main.c", MAIN);
    sandbox.run(&format!("clang {flags} -fprofile-instr-generate -c main.c"));
    let truth = ["hook 7 14", "main 1", "own 11 22", "own 3 6", "repeat 4 26", "shared 5 10"];
    for [first, second] in [["comdat", "comdat"], ["private", "private"], ["comdat", "private"]] {
        sandbox.emit("a", &unit(target, first, "enter_a"));
        sandbox.emit("b", &unit(target, second, "enter_b"));
        for linker in ["lld", "bfd"] {
            for objects in ["a.o b.o", "b.o a.o"] {
                for gc in ["", "-Wl,--gc-sections"] {
                    let link = format!("{flags} -fuse-ld={linker} {gc} main.o {objects}");
                    assert_eq!(counts(&sandbox, &link), truth, "{first} and {second}: {link}");
                }
            }
        }
    }
}

#[test]
#[ignore = "needs LLVM 22 and its profile runtime; run `cargo xtask test`"]
fn counts_are_true_in_64_bits() {
    counts_are_true("x86_64", "");
}

#[test]
#[ignore = "needs LLVM 22 and a 32-bit C library; run `cargo xtask test`"]
fn counts_are_true_in_32_bits() {
    counts_are_true("i686", "-m32");
}

#[test]
#[ignore = "needs LLVM 22 and its profile runtime; run `cargo xtask test`"]
fn clangs_copies_of_the_same_functions_mix_with_ours() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "main.cpp",
        "extern \"C\" { inline void shared() {} __attribute__((weak)) void hook() {} }
         int main() { shared(); shared(); hook(); hook(); hook(); }",
    );
    sandbox.run("clang++ -fprofile-instr-generate -c main.cpp");
    // One counter and a hash of 0, as clang gives an empty function.
    let function = |name: &str, keys: &str| {
        format!(
            "[[item]]\nkind = 'function'\nname = '{name}'\n{keys}\ncode = '48 ff 05 00000000 c3'\ncfg-hash = 0\ncounters = 1\n\
             relocations = [{{ offset = 3, type = 'R_X86_64_PC32', symbol = '__profc_{name}', addend = -4 }}]\n"
        )
    };
    for linkage in ["comdat", "private"] {
        let items = function("shared", "comdat = true") + &function("hook", "binding = 'weak'");
        sandbox.emit("ours", &format!("target = 'x86_64'\ncounter-linkage = '{linkage}'\n{items}"));
        for linker in ["lld", "bfd"] {
            for objects in ["main.o ours.o", "ours.o main.o"] {
                let link = format!("-fuse-ld={linker} {objects}");
                assert_eq!(
                    counts(&sandbox, &link),
                    ["hook 3", "main 1", "shared 2"],
                    "{linkage}: {link}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs LLVM 22 and its profile runtime; run `cargo xtask test`"]
fn weak_counters_would_double_the_counts() {
    let sandbox = Sandbox::new();
    sandbox.write("main.c", MAIN);
    sandbox.run("clang -c main.c");
    for name in ["a", "b"] {
        sandbox.emit(name, &unit("x86_64", "comdat", &format!("enter_{name}")));
        let lifted = sandbox.run(&format!("probelf lift {name}.o"));
        let hazard = lifted.replace(
            "{ name = \"__profc_hook\",",
            "{ name = \"__profc_hook\", binding = \"weak\",",
        );
        assert_ne!(lifted, hazard);
        sandbox.emit(&format!("weak-{name}"), &hazard);
    }
    for linker in ["lld", "bfd"] {
        assert_eq!(counts(&sandbox, &format!("-fuse-ld={linker} main.o a.o b.o"))[0], "hook 7 14");
        assert_eq!(
            counts(&sandbox, &format!("-fuse-ld={linker} main.o weak-a.o weak-b.o"))[0],
            "hook 14 28"
        );
    }
}

#[test]
#[ignore = "needs LLVM 22 and its profile runtime; run `cargo xtask test`"]
fn the_parts_of_a_split_function_count_apart() {
    let sandbox = Sandbox::new();
    sandbox.write("main.c", "void f(void), f_cold(void); int main(void) { f(); f(); f_cold(); }");
    sandbox.run("clang -c main.c");
    let parts = counted("x86_64", "f", "") + &counted("x86_64", "f_cold", "source = 'f'");
    sandbox.emit("parts", &format!("target = 'x86_64'\n{parts}"));
    assert_eq!(counts(&sandbox, "main.o parts.o"), ["f 2 4", "f_cold 1 2"]);
}

/// There is no runtime for the other targets here, so their records are compared with clang's.
#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn records_are_clangs_on_every_target() {
    let sandbox = Sandbox::new();
    sandbox.write("unit.cpp", "extern \"C\" __attribute__((used)) inline void shared() {}");
    let targets = [
        "x86_64",
        "i686",
        "aarch64",
        "aarch64_be",
        "arm",
        "riscv32",
        "riscv64",
        "s390x",
        "powerpc64le",
        "loongarch64",
    ];
    for target in targets {
        sandbox.run(&format!("clang++ --target={target}-linux-gnu -fprofile-instr-generate -mllvm -enable-name-compression=false -c unit.cpp"));
        let item = "kind = 'function'\nname = 'shared'\ncomdat = true\ncode = '00000000'\ncfg-hash = 0\ncounters = 1";
        sandbox
            .emit("ours", &format!("target = '{target}'\ncounter-key = 'name'\n[[item]]\n{item}"));
        let sections = |name: &str| {
            let snapshot =
                snapshot::of(&sandbox.read(name), Identify::ByName).replace(".L__profd", "__profd");
            let blocks = snapshot.replace("\n  ", " | ");
            let wanted = |line: &&str| {
                !line.starts_with('`') && line.split(' ').next().unwrap().contains("__llvm_prf_")
            };
            blocks.lines().filter(wanted).map(str::to_owned).collect::<Vec<_>>()
        };
        let (clang, ours) = (sections("unit.o"), sections("ours.o"));
        assert_eq!(ours.len(), 4);
        assert_eq!(clang, ours, "{target}");
    }
}

#[test]
#[ignore = "needs LLVM 22 and its profile runtime; run `cargo xtask test`"]
fn by_default_a_larger_copy_counts_in_no_other_function() {
    let sandbox = Sandbox::new();
    let small = "[[item]]\nkind = 'function'\nname = 'f'\ncomdat = true\ncode = 'ret'\ncfg-hash = 3\ncounters = 1\n";
    sandbox.emit("a", &format!("target = 'x86_64'\n{small}{}", counted("x86_64", "idle", "")));
    // `inliner` holds a copy of the larger `f`.
    let inliner =
        counted("x86_64", "f", "").replace("'f'", "'inliner'").replace("counters = 2", "");
    sandbox.emit(
        "b",
        &format!("target = 'x86_64'\n{}{inliner}", counted("x86_64", "f", "comdat = true")),
    );
    sandbox.write("main.c", "void inliner(void); int main(void) { inliner(); }");
    sandbox.run("clang -c main.c");
    assert_eq!(counts(&sandbox, "main.o a.o b.o"), ["f 0", "f 1 2", "idle 0 0"]);
}
