//! Which archive members `check PATH...` takes each linker to load.

use serde_json::Value;

use super::{KEY, LOSER, assemble};
use crate::support::Sandbox;

/// The errors must name just the linkers whose link fails. Returns those.
#[track_caller]
fn failing(sandbox: &Sandbox, driver: &str, files: &str) -> Vec<&'static str> {
    let linkers = ["lld", "bfd", "gold", "mold"].into_iter();
    let fails =
        |it: &&str| sandbox.attempt(&format!("{driver} -fuse-ld={it} {files}")).code != Some(0);
    let report = sandbox.attempt(&format!("probelf check --json {files}")).stdout;
    let report: Value = serde_json::from_str(&report).unwrap();
    let errors = report["findings"].as_array().unwrap().iter().filter(|it| it["level"] == "error");
    let named = Vec::from_iter(errors.flat_map(|it| it["linkers"].as_array().unwrap()));
    let failed = Vec::from_iter(linkers.clone().filter(fails));
    assert_eq!(
        Vec::from_iter(linkers.filter(|it| named.iter().any(|name| name == it))),
        failed,
        "{files}"
    );
    failed
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn the_runtime_loads_main_and_the_linker_its_entry() {
    let sandbox = Sandbox::new();
    assemble(&sandbox, "key", KEY);
    for (name, driver) in [("main", "clang"), ("_start", "clang -nostdlib")] {
        let entry = format!(".text; .globl {name}; {name}: ret");
        assemble(&sandbox, "own", &entry);
        assemble(&sandbox, name, &format!("{LOSER}\n{entry}"));
        sandbox.run(&format!("llvm-ar rc {name}.a {name}.o"));
        assert_eq!(failing(&sandbox, driver, &format!("key.o {name}.a")).len(), 4);
        assert_eq!(failing(&sandbox, driver, &format!("key.o own.o {name}.a")).len(), 0);
        failing(&sandbox, driver, &format!("{name}.a key.o"));
        failing(&sandbox, driver, &format!("key.o {name}.a own.o"));
    }
    assemble(&sandbox, "bare", ".globl _start; _start: ret");
    assert_eq!(failing(&sandbox, "clang -nostdlib", "bare.o key.o main.a").len(), 0);
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn a_common_symbol_loads_a_member_only_with_some_linkers() {
    let sandbox = Sandbox::new();
    let main = format!("{KEY}\n.text; .globl main; main: mov table(%rip), %eax; ret");
    let kinds = [
        ("common", ".comm table, 8, 8"),
        ("data", ".data; .globl table; table: .quad 1"),
        ("weak", ".data; .weak table; table: .quad 1"),
        ("function", ".text; .globl table; .type table,@function; table: ret"),
    ];
    assemble(&sandbox, "user", &main);
    assemble(&sandbox, "tentative", &format!("{main}\n{}", kinds[0].1));
    for (name, definition) in kinds {
        assemble(&sandbox, name, definition);
        assemble(&sandbox, &format!("{name}-loser"), &format!("{LOSER}\n{definition}"));
        sandbox.run(&format!("llvm-ar rc {name}.a {name}-loser.o"));
        sandbox.run(&format!("llvm-ar rc after-{name}.a common.o {name}-loser.o"));
    }
    assert_eq!(failing(&sandbox, "clang", "tentative.o data.a"), ["bfd", "mold"]);
    for (name, _) in kinds {
        for files in [
            "tentative.o X.a",
            "user.o after-X.a",
            "weak.o tentative.o X.a",
            "tentative.o data.o X.a",
        ] {
            failing(&sandbox, "clang", &files.replace('X', name));
        }
    }
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn an_archive_that_is_named_again_is_searched_again_and_is_no_copy_of_itself() {
    let sandbox = Sandbox::new();
    let function = |name: &str, callee: &str| format!(".text; .globl {name}; {name}: jmp {callee}");
    assemble(&sandbox, "main", &format!("{KEY}\n{}", function("main", "there")));
    assemble(
        &sandbox,
        "there",
        &format!("{}\n.weak hook; hook: ret", function("there", "between")),
    );
    assemble(&sandbox, "between", &function("between", "needs_extra"));
    assemble(&sandbox, "back", &function("needs_extra", "key"));
    assemble(&sandbox, "loser", LOSER);
    sandbox.run("llvm-ar rc between.a between.o");
    for options in ["rc", "rcT"] {
        sandbox.run(&format!("llvm-ar {options} {options}-sound.a there.o back.o"));
        sandbox.run(&format!("llvm-ar {options} {options}-broken.a there.o loser.o"));
        let files = format!("main.o {options}-sound.a between.a ./{options}-sound.a");
        assert_eq!(sandbox.run(&format!("probelf check {files}")), "");
        assert_eq!(failing(&sandbox, "clang", &files.replace("sound", "broken")).len(), 4);
    }
}
