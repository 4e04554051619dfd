//! The findings that the seeded sets do not cover, each against the tool that it is about.

use crate::support::{Sandbox, assert_contains};

fn with_broken(rule: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_program(&format!("broken/{rule}.toml"));
    sandbox.run(&format!("probelf emit {rule}.toml -o broken.o"));
    sandbox
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn lld_refuses_the_data_that_is_reported() {
    for (rule, refusal) in
        [("tls-outside-tls-section", "TLS"), ("malformed-mergeable", "sh_entsize")]
    {
        assert_contains(&with_broken(rule).attempt("ld.lld -shared broken.o").stderr, refusal);
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn a_symbol_table_that_claims_to_be_mergeable_is_no_fault() {
    let sandbox = Sandbox::new();
    let spec = r#"
        target = "x86_64"
        exact = true
        item = [
          { kind = "section", name = ".symtab", symbols = [], override = { sh-flags = 0x31 } },
          { kind = "section", name = ".strtab" },
        ]"#;
    sandbox.write("a.toml", spec);
    sandbox.run("probelf emit a.toml -o a.o");
    sandbox.run("ld.lld -shared a.o");
    sandbox.run("probelf check a.o");
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn untied_probes_stay_when_their_code_is_collected() {
    let sandbox = with_broken("probes-outlive-code");
    for linker in ["ld.lld", "ld.bfd"] {
        sandbox.run(&format!("{linker} --gc-sections -e bar broken.o -o program"));
        assert!(!sandbox.run("llvm-nm program").contains("foo"));
        assert_contains(&sandbox.run("llvm-readelf -x .pseudo_probe program"), "acbd18db");
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn a_name_is_reported_exactly_if_llvm_profgen_drops_it() {
    let lost = [
        "Task.resume",
        "Mod.coldStart",
        "Cache.warmup",
        "f.part.1",
        "f.llvm.1",
        "a.destroy",
        "a.cleanup",
        "f.isra.0",
    ];
    let kept = ["plain", "Task.run", "a.cold.b", "f.__uniq.12", "f.part", "resume"];
    let spec = std::fs::read_to_string(crate::support::repository(
        "tests/programs/broken/name-lost-by-profgen.toml",
    ));
    let (spec, sandbox) = (spec.unwrap(), Sandbox::new());
    sandbox.write("counts", "1\n1000-1002:7\n0\n");
    for name in lost.iter().chain(&kept) {
        sandbox.emit("unit", &spec.replace("Task.resume", name));
        sandbox.run(&format!("ld.lld -e {name} --image-base=0 -Ttext=0x1000 unit.o -o program"));
        let profile = sandbox.attempt("llvm-profgen --binary=program --unsymbolized-profile=counts --use-offset=0 --format=text --output=-");
        let is_reported = sandbox.run("probelf check unit.o").contains("name-lost-by-profgen");
        let is_dropped = !profile.stdout.contains(&format!("{name}:7"));
        assert_eq!([is_reported, is_dropped], [lost.contains(name); 2], "{name}: {profile:?}");
    }
}

#[test]
#[ignore = "needs LLVM 22 and gcc; run `cargo xtask test`"]
fn files_with_nothing_to_examine_are_reported() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "int main(int count, char **words) { return count > 1 ? *words[1] : 0; }");
    sandbox.run("clang -O2 -fpseudo-probe-for-profiling -flto -c a.c -o bitcode.o");
    sandbox.run("llvm-ar rc bitcode.a bitcode.o");
    sandbox.run("gcc -flto -c a.c -o slim.o");
    sandbox.run("clang a.c -o unprobed");
    sandbox.run("clang -O2 -fpseudo-probe-for-profiling a.c -o stripped");
    sandbox.run("llvm-objcopy --strip-all-gnu stripped");
    for (file, why) in [
        ("bitcode.a", "LLVM bitcode"),
        ("slim.o", "GCC's bytecode"),
        ("unprobed", "neither probes nor counters"),
        ("stripped", "is stripped"),
    ] {
        let report = sandbox.run(&format!("probelf check {file}"));
        assert!(
            report.contains("warning[not-examined]") && report.contains(why),
            "{file}: {report}"
        );
    }
}

#[test]
#[ignore = "needs LLVM 22 and g++; run `cargo xtask test`"]
fn a_static_link_of_two_compilers_objects_has_no_errors_in_either_order() {
    let sandbox = Sandbox::new();
    let body = "{ std::stringstream text; text << std::string(2, 'x'); return text.get(); }";
    for (compiler, name) in [("g++", "main"), ("clang++ -g -fpseudo-probe-for-profiling", "other")]
    {
        sandbox.write(format!("{name}.cpp"), format!("#include <sstream>\nint {name}() {body}"));
        sandbox.run(&format!("{compiler} -c {name}.cpp"));
    }
    let library = sandbox.run("g++ -print-file-name=libstdc++.a");
    for objects in ["main.o other.o", "other.o main.o"] {
        sandbox.run_with(&format!("probelf check {objects}"), [library.trim()]);
    }
}
