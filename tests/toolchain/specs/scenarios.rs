//! The linker tests in `golden/` do what their comments say.

use crate::support::{Sandbox, assert_contains, repository};

const LINKERS: [&str; 4] = ["lld", "bfd", "gold", "mold"];

fn emitted(name: &str, flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .run_with(&format!("probelf emit {flags}"), [repository(&format!("golden/{name}.toml"))]);
    sandbox
}

/// Links and runs `program`. Returns its exit status and its symbols.
#[track_caller]
fn run(sandbox: &Sandbox, linker: &str, arguments: &str) -> (i32, String) {
    sandbox.run(&format!("clang -fuse-ld={linker} {arguments} -o program"));
    (sandbox.attempt("./program").code.unwrap(), sandbox.run("llvm-nm --defined-only program"))
}

#[test]
#[ignore = "needs LLVM 22 and the linkers; run `cargo xtask test`"]
fn a_reference_into_a_discarded_copy() {
    let sandbox = emitted("discarded-reference", "-o .");
    for linker in LINKERS {
        assert_eq!(run(&sandbox, linker, "b.o a.o").0, 2);
    }
    for linker in ["lld", "bfd", "gold"] {
        let failed = sandbox.attempt(&format!("clang -fuse-ld={linker} a.o b.o"));
        assert_contains(&failed.stderr, "discarded section");
    }
}

#[test]
#[ignore = "needs LLVM 22 and the linkers; run `cargo xtask test`"]
fn a_collected_group_from_an_archive() {
    let sandbox = emitted("collected-group", "-o all.a");
    for linker in LINKERS {
        let (status, symbols) = run(&sandbox, linker, "all.a -Wl,--gc-sections");
        assert_eq!((status, symbols.contains(" unused")), (3, false), "{linker}");
        // The other two collect each section by itself.
        assert_eq!(symbols.contains(" used_table"), ["lld", "bfd"].contains(&linker), "{linker}");
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn folding() {
    let sandbox = emitted("folding", "-o .");
    for (mode, expected) in [("safe", [true, false]), ("all", [true, true])] {
        let (status, symbols) = run(&sandbox, "lld", &format!("a.o b.o -Wl,--icf={mode}"));
        let address = |name| &symbols.lines().find(|line| line.ends_with(name)).unwrap()[..16];
        let folded = ["twin", "compared"].map(|name| address(name) == address("original"));
        assert_eq!((status, folded), (4, expected), "{mode}");
    }
}

#[test]
#[ignore = "needs LLVM 22 and the linkers; run `cargo xtask test`"]
fn signatures() {
    let sandbox = emitted("signatures", "-o .");
    for linker in LINKERS {
        let (status, symbols) = run(&sandbox, linker, "a.o b.o");
        let defined = ["plain_a", "plain_b", "only_in_b"].map(|name| symbols.contains(name));
        assert_eq!((status, defined), (5, [true, true, false]), "{linker}: {symbols}");
        assert_eq!(run(&sandbox, linker, "b.o a.o").0, 6);
    }
}

#[test]
#[ignore = "needs LLVM 22 and the linkers; run `cargo xtask test`"]
fn unwind_entries() {
    let sandbox = emitted("unwind-entries", "-o .");
    for linker in LINKERS {
        for (order, expected, size) in [("a.o b.o", 7, 6), ("b.o a.o", 8, 8)] {
            let (status, symbols) = run(&sandbox, linker, order);
            let line = symbols.lines().find(|line| line.ends_with(" shared")).unwrap();
            let start = u64::from_str_radix(&line[..16], 16).unwrap();
            let entries = sandbox.run("llvm-dwarfdump --eh-frame program");
            assert_eq!(
                (status, entries.matches(&format!("pc={start:08x}")).count()),
                (expected, 1)
            );
            assert_contains(&entries, &format!("pc={start:08x}...{:08x}", start + size));
        }
    }
}

#[test]
#[ignore = "needs qemu-user and cross compilers; run `cargo xtask test`"]
fn one_spec_runs_on_every_machine() {
    for name in ["aarch64", "riscv64", "s390x"] {
        let sandbox = emitted("unwind-entries", &format!("--target {name} -o ."));
        sandbox.run(&format!("{name}-linux-gnu-gcc b.o a.o -Wl,--fatal-warnings -o program"));
        let run = sandbox.attempt(&format!("qemu-{name} -L /usr/{name}-linux-gnu program"));
        assert_eq!(run.code, Some(8), "{name}: {}", run.stderr);
    }
}
