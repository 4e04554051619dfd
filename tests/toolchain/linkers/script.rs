//! Which probe sections a linker merges, by itself and with the script.

use super::{LINKERS, function, link_and_run, probes, sandbox_with_main, spec};
use crate::support::{Sandbox, assert_contains};

const ALL: [&str; 4] = ["bar+0 bar:1", "foo+0 foo:1", "foo+5 foo:2", "plain+0 plain:1"];

/// `unique.o` and `suffixed.o`, of one spec.
fn in_both_namings() -> Sandbox {
    let sandbox = sandbox_with_main();
    let keys = "comdat = true\ncfg-hash = 1\nprobes = [{ index = 1, offset = 0 }, { index = 2, offset = 5 }]";
    let probed = "cfg-hash = 2\nprobes = [{ index = 1, offset = 0 }]";
    let bar = function("bar", "90 c3", &format!("comdat = true\n{probed}"));
    sandbox.emit(
        "unique",
        &spec(&[&function("foo", "b8 07000000  c3", keys), &bar, &function("plain", "c3", probed)]),
    );
    sandbox.run("probelf emit unique.toml --probe-naming suffixed -o suffixed.o");
    sandbox.write("probes.ld", sandbox.run("probelf linker-script"));
    sandbox
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn no_linker_merges_suffixed_sections_by_itself() {
    let sandbox = in_both_namings();
    for linker in LINKERS {
        assert_eq!(link_and_run(&sandbox, linker, "main.o unique.o"), 7);
        assert_eq!(probes(&sandbox, "program"), ALL, "{linker}");
        assert_eq!(link_and_run(&sandbox, linker, "main.o suffixed.o"), 7);
        assert_eq!(probes(&sandbox, "program"), ["plain+0 plain:1"], "{linker}");
        let report = sandbox.run("probelf check program");
        assert_contains(&report, "warning[unmerged-probe-sections]");
        assert_contains(&report, "is not merged into one `.pseudo_probe` (and 1 more like it)");
    }
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn with_the_script_both_namings_give_the_same_probes() {
    let sandbox = in_both_namings();
    for linker in ["lld", "bfd"] {
        for (flags, live) in [("", &ALL[..]), ("-no-pie", &ALL), ("-Wl,--gc-sections", &ALL[1..3])]
        {
            for object in ["unique.o", "-Wl,-T,probes.ld suffixed.o"] {
                assert_eq!(link_and_run(&sandbox, linker, &format!("{flags} main.o {object}")), 7);
                assert_eq!(probes(&sandbox, "program"), live, "{linker} {flags} {object}");
                assert_eq!(sandbox.run("probelf check program"), "");
            }
        }
        // With no startup files there is no `.comment` among the inputs.
        sandbox.run(&format!("ld.{linker} -shared -T probes.ld suffixed.o -o bare.so"));
        assert_eq!(probes(&sandbox, "bare.so"), ALL, "{linker}");
    }
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn gold_and_mold_need_the_sections_renamed() {
    let sandbox = in_both_namings();
    sandbox.run("probelf lift suffixed.o -o lifted.json");
    sandbox.run("probelf emit lifted.json --probe-naming unique -o renamed.o");
    for linker in ["gold", "mold"] {
        let scripted =
            sandbox.attempt(&format!("clang -fuse-ld={linker} -Wl,-T,probes.ld main.o suffixed.o"));
        assert_contains(&scripted.stderr, "probes.ld");
        assert_ne!(scripted.code, Some(0));
        assert_eq!(link_and_run(&sandbox, linker, "main.o renamed.o"), 7);
        assert_eq!(probes(&sandbox, "program"), ALL, "{linker}");
    }
}

#[test]
#[ignore = "needs clang 16, LLVM 22 and four linkers; run `cargo xtask test`"]
fn only_mold_keeps_clang_16s_probes_apart_from_ours() {
    let sandbox = in_both_namings();
    sandbox.write("old.c", "int old(void) { return 0; }");
    sandbox.run("clang-16 -O1 -fpseudo-probe-for-profiling -c old.c");
    for linker in LINKERS {
        assert_eq!(link_and_run(&sandbox, linker, "main.o old.o unique.o"), 7);
        let report = sandbox.run("probelf check program");
        if linker == "mold" {
            assert_contains(&report, "warning[unmerged-probe-sections]");
        } else {
            assert_eq!((&*report, probes(&sandbox, "program").len()), ("", ALL.len() + 1));
        }
    }
}
