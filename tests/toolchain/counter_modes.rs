//! Counters beside differing copies of their function, and under each mode and version of LLVM's
//! profile runtime. Either the counts are true, or `check` says that they will not be.

use probelf::{CfgHash, Function, Object, Relocation, RelocationType, Target};

use crate::support::{Sandbox, assert_contains, succeed};

const MAIN: &str = "void g(void); int main(void) { for (int i = 0; i < 7; i++) g(); }";

/// Runs `program`, and gives what llvm-profdata shows of `function`.
fn shown(sandbox: &Sandbox, function: &str) -> String {
    _ = std::fs::remove_file(sandbox.path("default.profraw"));
    succeed(sandbox.command("./program").env_remove("LLVM_PROFILE_FILE"));
    sandbox.run(&format!("llvm-profdata show --counts --function={function} default.profraw"))
}

/// A spec of `g`, which counts its calls with or without the bias.
fn spec(keys: &str, hash: &str, is_biased: bool) -> String {
    let relocation = |offset, symbol| {
        format!(
            "{{ offset = {offset}, type = 'R_X86_64_PC32', symbol = '{symbol}', addend = -4 }},"
        )
    };
    let (add, bias) = match is_biased {
        true => ("48 03 05 00000000", relocation(10, "__llvm_profile_counter_bias")),
        false => ("", String::new()),
    };
    format!(
        "target = 'x86_64'\ncounter-bias = {is_biased}\n{keys}\n[[item]]\nkind = 'function'\nname = 'g'\n\
         code = '48 8d 05 00000000 {add} 48 ff 00 c3'\ncfg-hash = '{hash}'\ncounters = 1\n\
         relocations = [{}{bias}]",
        relocation(3, "__profc_g"),
    )
}

fn with_main() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("main.c", MAIN);
    sandbox.emit("g", &spec("", "1", false));
    sandbox
}

#[track_caller]
fn assert_error(sandbox: &Sandbox, files: &str, rule: &str) {
    let outcome = sandbox.attempt(&format!("probelf check {files}"));
    assert_contains(&outcome.stdout, &format!("error[{rule}]"));
    assert_eq!(outcome.code, Some(1));
}

/// A comdat `f` with `count` counters, and `other`, into which the last block of `f` was inlined.
fn copy_of_f(options: &probelf::Options, hash: u64, count: u32, other: &str) -> Vec<u8> {
    let mut object = Object::with_options(Target::X86_64, options.clone());
    let f = object.symbol("f").unwrap();
    let of_f = object.declare_counters(f, count).unwrap();
    for name in ["f", other] {
        let symbol = object.symbol(name).unwrap();
        let mut function = Function::new(symbol);
        let (last, pc32) = (8 * i64::from(count - 1) - 4, RelocationType::X86_64_PC32);
        function.code(&[0x48, 0xff, 0x05, 0, 0, 0, 0, 0xc3]).cfg_hash(CfgHash(hash));
        function.relocation(Relocation::new(3, pc32, of_f.symbol(), last));
        match name {
            "f" => function.comdat().counters(of_f),
            _ => function.counters(object.declare_counters(symbol, 1).unwrap()),
        };
        object.add_function(&function).unwrap();
    }
    object.to_bytes().unwrap()
}

#[test]
#[ignore = "needs LLVM 22, its profile runtime and four linkers; run `cargo xtask test`"]
fn copies_with_different_counters_count_apart() {
    let (sandbox, mut options) = (with_main(), probelf::Options::default());
    for hash in [1, 2] {
        sandbox.write("a.o", copy_of_f(&options, 1, 1, "never"));
        sandbox.write("b.o", copy_of_f(&options, hash, 2, "g"));
        sandbox.run("probelf check a.o b.o");
        for linker in ["lld", "bfd", "gold", "mold"] {
            sandbox.run(&format!(
                "clang -fuse-ld={linker} -fprofile-instr-generate main.c a.o b.o -o program"
            ));
            assert_contains(&shown(&sandbox, "never"), "Function count: 0");
            assert_contains(&shown(&sandbox, "f"), "Block counts: [7]");
        }
    }
    options.counter_key = probelf::CounterKey::Name;
    sandbox.write("a.o", copy_of_f(&options, 1, 1, "never"));
    sandbox.write("b.o", copy_of_f(&options, 2, 2, "g"));
    sandbox.run("clang -fprofile-instr-generate main.c a.o b.o -o program");
    assert_contains(&shown(&sandbox, "never"), "Function count: 7");
    assert_error(&sandbox, "a.o b.o", "conflicting-counters");
}

#[test]
#[ignore = "needs LLVM 22 and its profile runtime; run `cargo xtask test`"]
fn continuous_mode_needs_the_bias() {
    let sandbox = with_main();
    sandbox.emit("biased", &spec("", "1", true));
    for (mode, object, count) in [
        ("", "biased.o", 7),
        ("-fprofile-continuous", "biased.o", 7),
        ("-fprofile-continuous", "g.o", 0),
    ] {
        sandbox.run(&format!("clang -fprofile-instr-generate {mode} -c main.c"));
        sandbox.run(&format!("clang -fprofile-instr-generate {mode} main.o {object} -o program"));
        assert_contains(&shown(&sandbox, "g"), &format!("Function count: {count}"));
        match count {
            0 => assert_error(&sandbox, "g.o main.o", "counters-without-bias"),
            _ => assert_eq!(sandbox.run(&format!("probelf check main.o {object} program")), ""),
        }
    }
}

#[test]
#[ignore = "needs clang 14, 16, 19 and 22 with their profile runtimes; run `cargo xtask test`"]
fn runtimes_that_misread_our_counters_are_reported() {
    let sandbox = with_main();
    sandbox.write("g.c", "void g(void) {}");
    for compiler in [
        "clang++-14 -fprofile-instr-generate",
        "clang++-16 -fprofile-instr-generate",
        "clang++-16 -fprofile-generate",
        "clang -fprofile-generate -ftemporal-profile",
        "clang -fprofile-generate -mllvm -pgo-block-coverage",
        "clang -fprofile-generate -mllvm -pgo-function-entry-coverage",
        "clang -fprofile-instr-generate -fcoverage-mapping -mllvm -enable-single-byte-coverage",
        "clang -g -fprofile-generate -mllvm -profile-correlate=debug-info",
        "clang -fprofile-instr-generate -mllvm -profile-correlate=binary",
    ] {
        sandbox.run(&format!("{compiler} -x c -c main.c"));
        sandbox.run(&format!("{compiler} -x c -c g.c -o theirs.o"));
        sandbox.run(&format!("{compiler} main.o theirs.o -o program"));
        assert_eq!(sandbox.run("probelf check main.o theirs.o program"), "", "{compiler}");
        sandbox.run(&format!("{compiler} main.o g.o -o program"));
        assert_error(&sandbox, "main.o g.o", "misread-counters");
        assert_error(&sandbox, "program", "misread-counters");
    }
    sandbox.run("clang++-19 -fprofile-instr-generate -x c -c main.c");
    sandbox.run("clang++-19 -fprofile-instr-generate main.o g.o -o program");
    assert_eq!(sandbox.run("probelf check main.o g.o program"), "");
    assert_contains(&shown(&sandbox, "g"), "Function count: 7");
}

#[test]
#[ignore = "needs LLVM 22 and its profile runtime; run `cargo xtask test`"]
fn bit_60_of_a_hash_does_not_hide_the_function() {
    let sandbox = with_main();
    for (key, is_listed) in [("", true), ("counter-key = 'name'", false)] {
        sandbox.emit("g", &spec(key, "0x1000000000000005", false));
        sandbox.run("clang -fprofile-generate main.c g.o -o program");
        succeed(sandbox.command("./program").env("LLVM_PROFILE_FILE", "raw"));
        let listing = sandbox.run("llvm-profdata show --counts --function=g raw");
        assert_eq!(listing.contains("Block counts: [7]"), is_listed);
        assert_eq!(sandbox.run("probelf check g.o").contains("context-sensitive-hash"), !is_listed);
    }
}
