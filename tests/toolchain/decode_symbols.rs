//! Records whose symbol is missing, renamed or another function's, and compressed sections.

use crate::support::{Sandbox, assert_contains, decoded};

const LINKERS: [&str; 4] = ["lld", "bfd", "gold", "mold"];
const FLAGS: &str = "-w -O2 -g -fPIC -ffunction-sections -fpseudo-probe-for-profiling \
                     -fno-unique-internal-linkage-names";
const WORK: &str = "
    volatile int v;
    static __attribute__((noinline)) int work(int x) { while (x--) v += x; return v; }
    int unused(int x) { return v * x; }
    int main(int n) { return work(n) + 1; }";

/// Each discarded record, as `function reason`, sorted.
fn discarded(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let summary = &decoded(sandbox, &format!("--summary {file}"))[0];
    let records = summary["discarded"].as_array().unwrap().iter();
    let mut found: Vec<_> =
        records.map(|it| format!("{} {}", it["function"], it["reason"]).replace('"', "")).collect();
    found.sort();
    found
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn a_missing_symbol_is_told_from_dead_code() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", WORK);
    sandbox.run(&format!("clang {FLAGS} -c a.c"));
    for linker in LINKERS {
        sandbox.run(&format!("clang -fuse-ld={linker} -Wl,-x a.o -o linked"));
        sandbox.run(&format!("clang -fuse-ld={linker} -rdynamic a.o -o whole"));
        sandbox.run("llvm-strip -x whole -o stripped");
        sandbox.run("llvm-objcopy -N work whole picked");
        for file in ["linked", "stripped", "picked"] {
            assert_eq!(discarded(&sandbox, file), ["work unnamed"], "{linker} {file}");
            let warning = sandbox.attempt(&format!("probelf probes {file}")).stderr;
            assert_contains(&warning, "left out 1 unnamed records, the first of `work`");
            let findings = sandbox.run(&format!("probelf check {file}"));
            assert_contains(&findings, "warning[probes-without-symbol]");
        }
    }
    for link in ["gold", "mold", "gold -static", "mold -static"] {
        sandbox.run(&format!("clang -fuse-ld={link} -Wl,--gc-sections a.o -o collected"));
        assert_eq!(discarded(&sandbox, "collected"), ["unused dead"], "{link}");
    }
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn versioned_symbols_keep_their_probes() {
    let sandbox = Sandbox::new();
    sandbox.write("versions", "V0 { global: api; }; V1 { global: api; local: *; } V0;");
    for new in ["api@@@V1", "api@@V1"] {
        let source = format!(
            "volatile int v; int api(int x) {{ if (v) v = x; return 44; }}
             int old(int x) {{ if (v) v = x; return 45; }}
             __asm__(\".symver api,{new}\\n.symver old,api@V0\");"
        );
        sandbox.write("a.c", source);
        sandbox.run(&format!("clang {FLAGS} -c a.c"));
        assert_eq!(sandbox.run("probelf check a.o"), "");
        sandbox.emit("again", &sandbox.run("probelf lift a.o"));
        let dump = |file| sandbox.run(&format!("llvm-readelf -x .pseudo_probe {file}"));
        assert_eq!(dump("again.o"), dump("a.o"));
        assert_eq!(decoded(&sandbox, "a.o").len(), 6);

        // GNU ld and gold refuse `api` beside `api@@V1`.
        for linker in if new == "api@@@V1" { &LINKERS[..] } else { &["lld", "mold"] } {
            sandbox.run(&format!(
                "clang -shared -fuse-ld={linker} a.o -Wl,--version-script=versions -o a.so"
            ));
            // mold makes `api` local if it has both names.
            let exported = sandbox.run("llvm-nm -D a.so")
                + &sandbox.run("llvm-nm a.so").replace(" t api\n", " t api@@V1\n");
            let address = |name: &str| {
                let line = exported.lines().find(|line| line.ends_with(name)).unwrap();
                u64::from_str_radix(&line[..16], 16).unwrap()
            };
            let probes = decoded(&sandbox, "a.so");
            let entry = |name: &str| probes.iter().find(|it| it["function"] == name).unwrap();
            assert_eq!(probes.len(), 6, "{new} {linker}");
            assert_eq!(entry("api")["address"], address("api@@V1"), "{new} {linker}");
            assert_eq!(entry("old")["address"], address("api@V0"), "{new} {linker}");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22, gold and mold; run `cargo xtask test`"]
fn a_dead_record_does_not_go_to_a_namesake_without_probes() {
    let sandbox = Sandbox::new();
    let helper = "extern volatile int v; static __attribute__((noinline)) int helper(int x)";
    sandbox.write(
        "a.c",
        format!(
            "{helper} {{ return v + x; }} int unused(int x) {{ return helper(x) + 1; }}
         volatile int v; int b(int); int main(int n) {{ return b(n); }}"
        ),
    );
    sandbox.write(
        "b.c",
        format!("{helper} {{ return v * x * v; }} int b(int x) {{ return helper(x) + 1; }}"),
    );
    sandbox.run(&format!("clang {FLAGS} -c a.c"));
    sandbox.run("clang -O2 -fPIC -c b.c");
    for link in ["gold a.o b.o", "gold b.o a.o", "mold a.o b.o", "mold b.o a.o"] {
        sandbox.run(&format!("clang -Wl,--gc-sections -fuse-ld={link} -o program"));
        assert_eq!(discarded(&sandbox, "program"), ["helper ambiguous", "unused dead"], "{link}");
    }
}

#[test]
#[ignore = "needs LLVM 22, gold and mold; run `cargo xtask test`"]
fn the_only_dead_record_does_not_go_to_a_function_that_a_variable_keeps() {
    let sandbox = Sandbox::new();
    let helper = "static __attribute__((used)) int helper(int x)";
    sandbox.write("a.c", format!("int main(int n) {{ return n; }} {helper} {{ return x + 1; }}"));
    sandbox.write("b.c", format!("{helper} {{ return x * x; }} int (*table)(int) = helper;"));
    sandbox.run(&format!("clang {FLAGS} -c a.c"));
    sandbox.run("clang -O2 -fPIC -c b.c");
    for link in ["gold", "gold -shared", "mold", "mold -shared"] {
        sandbox
            .run(&format!("clang -Wl,--gc-sections,-u,table -fuse-ld={link} a.o b.o -o program"));
        assert_eq!(discarded(&sandbox, "program"), ["helper ambiguous"], "{link}");
    }
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn a_weak_function_s_record_does_not_go_to_an_override_without_probes() {
    let sandbox = Sandbox::new();
    sandbox.write("weak.c", "__attribute__((weak)) int hook(int x) { return x + 1; }");
    sandbox.write("strong.c", "int hook(int x) { return x * x; } int main(int n) { return n; }");
    sandbox.run(&format!("clang {FLAGS} -c weak.c"));
    sandbox.run("clang -O2 -fPIC -c strong.c");
    let links = LINKERS.map(|linker| format!("clang -fuse-ld={linker}"));
    for link in links.iter().map(String::as_str).chain(["ld.lld -r", "ld.bfd -r"]) {
        for objects in ["weak.o strong.o", "strong.o weak.o"] {
            sandbox.run(&format!("{link} {objects} -o program"));
            assert_eq!(discarded(&sandbox, "program"), ["hook ambiguous"], "{link} {objects}");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn local_functions_keep_their_probes_beside_code_without_any() {
    let sandbox = Sandbox::new();
    let source = "
        int apply(int (*)(int));
        static __attribute__((noinline)) int called(int x) { return x * x; }
        static int passed(int x) { return x + 2; }
        static int stored(int x) { return x + 3; }
        int (*table)(int) = stored;
        int api(int x) { return called(x) + apply(passed) + table(x); }";
    sandbox.write("a.c", source);
    sandbox.write(
        "b.c",
        "int apply(int (*f)(int)) { return f(1); } int main(int n) { return api(n); }",
    );
    sandbox.run(&format!("clang {FLAGS} -c a.c"));
    sandbox.run("clang -w -std=c89 -O2 -fPIC -c b.c");
    for linker in LINKERS {
        for flags in ["", "-Wl,--gc-sections", "-static", "-shared", "-rdynamic"] {
            for objects in ["a.o b.o", "b.o a.o"] {
                let link = format!("clang -fuse-ld={linker} {flags} {objects} -o program");
                sandbox.run(&link);
                assert_eq!(decoded(&sandbox, "--summary program")[0]["symbols"], 4, "{link}");
            }
        }
    }
}

#[test]
#[ignore = "needs LLVM 22 and GNU ld; run `cargo xtask test`"]
fn a_tiny_losing_weak_copy_that_was_moved_ahead_does_not_win() {
    let sandbox = Sandbox::new();
    let hook = |section: &str, code: &str, index: u32| {
        format!(
            "target = 'x86_64'\n[[item]]\nkind = 'function'\nname = 'hook'\nbinding = 'weak'\n\
             section = '{section}'\ncode = '{code}'\ncfg-hash = 1\nprobes = [{{ index = {index}, offset = 0 }}]"
        )
    };
    sandbox.emit("winner", &hook(".text", "b8 01000000 c3", 1));
    sandbox.emit("loser", &hook(".text.unlikely", "c3", 2));
    sandbox.write("main.c", "int main(void) {}");
    sandbox.run("clang -fuse-ld=bfd winner.o loser.o main.c -o program");
    let probes = decoded(&sandbox, "program");
    assert_eq!(Vec::from_iter(probes.iter().map(|probe| &probe["index"])), [1]);
}

#[test]
#[ignore = "needs clang 14, LLVM 22 and gold; run `cargo xtask test`"]
fn a_dead_relative_record_is_not_read_as_part_of_an_absolute_one() {
    let sandbox = Sandbox::new();
    sandbox.write("old.c", "volatile int v; int main(int n) { if (n) v = n; return v * n; }");
    sandbox.write("new.c", "int unused(int x) { return x - 1; }");
    sandbox.run(&format!("clang++-14 -x c {FLAGS} -c old.c"));
    sandbox.run(&format!("clang {FLAGS} -c new.c"));
    sandbox.run("clang -fuse-ld=gold -Wl,--gc-sections old.o new.o -o program");
    assert!(decoded(&sandbox, "program").iter().all(|probe| probe["function"] == "main"));
    assert_eq!(discarded(&sandbox, "program"), ["unused ambiguous"]);
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn compressed_sections_decode_as_the_plain_ones_do() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", WORK);
    for target in ["x86_64", "i686", "aarch64_be"] {
        sandbox.run(&format!("clang --target={target}-linux-gnu {FLAGS} -c a.c"));
        sandbox.run("ld.lld -shared a.o -o a.so");
        for (file, method) in [("a.o", "zlib"), ("a.so", "zlib"), ("a.so", "zstd")] {
            let sections = [".pseudo_probe", ".pseudo_probe_desc"];
            let options = sections.map(|name| format!("--compress-sections={name}={method}"));
            sandbox.run_with(&format!("llvm-objcopy {file} small"), options);
            let mut bytes = sandbox.read("small");
            assert_ne!(bytes, sandbox.read(file));
            assert_eq!(decoded(&sandbox, "small"), decoded(&sandbox, file), "{target} {method}");
            assert_eq!(sandbox.run("probelf check small"), "");

            // Spoil the magic number of every compressed stream.
            let magic: &[u8] = if method == "zlib" { b"\x78\x9c" } else { b"\x28\xb5\x2f\xfd" };
            let starts = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(magic));
            starts.collect::<Vec<_>>().into_iter().for_each(|at| bytes[at] = 0);
            sandbox.write("spoilt", bytes);
            for command in ["probes", "check"] {
                let refusal = sandbox.attempt(&format!("probelf {command} spoilt"));
                assert_eq!(refusal.code, Some(2));
                assert_contains(&refusal.stderr, "`.pseudo_probe_desc`: it does not decompress");
            }
        }
    }
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn a_function_that_was_written_under_a_versioned_name_keeps_its_probes() {
    let sandbox = Sandbox::new();
    sandbox.write("versions", "V1 { global: api; local: *; };");
    let item = "kind = 'function'\nname = 'api@@V1'\nsection = '.text'\ncode = 'c3'\ncfg-hash = 1";
    sandbox.emit(
        "a",
        &format!("target = 'x86_64'\n[[item]]\n{item}\nprobes = [{{ index = 1, offset = 0 }}]"),
    );
    for linker in LINKERS {
        sandbox.run(&format!(
            "clang -shared -fuse-ld={linker} a.o -Wl,--version-script=versions -o a.so"
        ));
        assert_eq!(decoded(&sandbox, "a.so").len(), 1, "{linker}");
    }
}
