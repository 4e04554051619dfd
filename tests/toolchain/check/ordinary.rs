//! One source under several compilers and options: only a real difference gives a finding.

use crate::support::{Sandbox, assert_contains};

const COMPILERS: [&str; 4] =
    ["g++ -O0", "g++ -O2 -fPIC", "clang++ -O0 -fPIC", "clang++ -O2 -fno-rtti"];

/// Compiles `tests/programs/shapes.cpp` as a unit of this number.
fn compile(sandbox: &Sandbox, unit: usize, compiler: &str) {
    sandbox.run(&format!("{compiler} -std=c++17 -DUNIT=unit{unit} -c shapes.cpp -o {unit}.o"));
}

fn with_a_unit_by_each_compiler() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_program("shapes.cpp");
    COMPILERS.iter().enumerate().for_each(|(unit, compiler)| compile(&sandbox, unit, compiler));
    sandbox
}

#[test]
#[ignore = "needs GCC and clang; run `cargo xtask test`"]
fn compilers_differ_only_harmlessly() {
    let sandbox = with_a_unit_by_each_compiler();
    for order in ["0.o 1.o 2.o 3.o", "3.o 2.o 1.o 0.o", "2.o 0.o 3.o 1.o", "1.o 3.o 0.o 2.o"] {
        assert_eq!(sandbox.run(&format!("probelf check {order}")), "");
    }
}

#[test]
#[ignore = "needs GCC and clang; run `cargo xtask test`"]
fn each_real_difference_is_found_with_its_two_values() {
    let sandbox = with_a_unit_by_each_compiler();
    for (change, expected) in [
        ("-DLENGTH=9", "symbol `cache()::entries` has 9 bytes, but 4 in 0.o"),
        ("-DLENGTH=9", "symbol `per_thread` has 9 bytes, but 4 in 0.o"),
        ("-DLENGTH=9", "symbol `Pool<int>::slots` has 36 bytes, but 16 in 0.o"),
        ("-DONE_MORE", "symbol `vtable for Square` has 56 bytes, but 48 in 0.o"),
        (
            "-DSWAPPED",
            "holds `Square::corners() const` at offset 32, but `Square::area() const` in 0.o",
        ),
        (
            "-DOVERRIDES",
            "holds `Tile::area() const` at offset 32, but `Square::area() const` in 0.o",
        ),
    ] {
        for compiler in ["g++ -O2", "clang++ -O2"] {
            compile(&sandbox, 4, &format!("{compiler} {change}"));
            let report = sandbox.attempt("probelf check --demangle --all 0.o 1.o 2.o 3.o 4.o");
            assert_eq!(report.code, Some(1));
            let line = report.stdout.lines().find(|line| line.contains(expected));
            assert_contains(
                line.unwrap_or_else(|| panic!("{report:?}")),
                "4.o: error[odr-violation]",
            );
        }
    }
}

#[test]
#[ignore = "needs GCC, clang and its runtimes; run `cargo xtask test`"]
fn instrumented_code_gives_no_warning_that_its_user_could_not_act_on() {
    let sandbox = Sandbox::new();
    sandbox.copy_program("shapes.cpp");
    sandbox.write("main.cpp", "int main() {}");
    for compiler in [
        "g++ -fsanitize=address",
        "clang++-22 -fsanitize=address,undefined",
        "clang++-22 -fprofile-instr-generate -fcoverage-mapping",
        "clang++-22 -fprofile-generate -O1",
        "clang++-22 -fpseudo-probe-for-profiling -funique-internal-linkage-names -ffunction-sections -O2 -g",
    ] {
        (0..2).for_each(|unit| compile(&sandbox, unit, compiler));
        for linker in ["bfd", "gold"] {
            let link = format!("{compiler} -fuse-ld={linker} -Wl,--gc-sections main.cpp 0.o 1.o");
            assert_eq!(sandbox.run(&format!("probelf check -- {link}")), "", "{link}");
        }
        assert_eq!(sandbox.run("probelf check --each ."), "", "{compiler}");
    }
}

#[test]
#[ignore = "needs clang and its runtimes; run `cargo xtask test`"]
fn in_a_real_link_weak_counters_matter_only_with_a_second_definition() {
    let sandbox = Sandbox::new();
    sandbox.write("hook.c", "__attribute__((weak)) int main(void) { return 0; }");
    sandbox.run("clang -fprofile-instr-generate -c hook.c");
    let check = "probelf check -- clang-22 -fprofile-instr-generate hook.o";
    assert_eq!(sandbox.run(check), "");
    assert_contains(&sandbox.run(&format!("{check} hook.o")), "warning[weak-counters]");
}
