//! `probelf diff` on the changes that toolchains make.

use crate::support::{Sandbox, assert_contains};

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn a_lost_link_order_flag_is_seen_outside_groups() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "int live(int x) { return x + 1; } int dead(int x) { return x * 7; }");
    sandbox.run("clang -O2 -ffunction-sections -fpseudo-probe-for-profiling -c a.c -o good.o");
    sandbox.write("bad.yaml", sandbox.run("obj2yaml good.o").replace("[ SHF_LINK_ORDER ]", "[ ]"));
    sandbox.run("yaml2obj bad.yaml -o bad.o");
    sandbox.run("probelf diff good.groups good.o --bless --attributes");
    for expected in ["good.o", "good.groups"] {
        sandbox.run(&format!("probelf diff {expected} bad.o"));
        let report = sandbox.attempt(&format!("probelf diff --attributes {expected} bad.o")).stdout;
        let line =
            "~ flags changed: `.pseudo_probe` in no group from L to none, without SHF_LINK_ORDER\n";
        assert_eq!(report, line.repeat(2));
    }
    assert_contains(&sandbox.run("probelf check bad.o"), "warning[probes-outlive-code]");
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn the_hash_of_a_sources_path_can_be_masked() {
    let sandbox = Sandbox::new();
    for name in ["a", "b"] {
        sandbox
            .write(format!("{name}.cpp"), "static int f() { return 1; } int g() { return f(); }");
        let flags =
            "-ffunction-sections -fpseudo-probe-for-profiling -funique-internal-linkage-names";
        sandbox.run(&format!("clang++ {flags} -c {name}.cpp"));
    }
    let report = sandbox.attempt("probelf diff a.o b.o --demangle").stdout;
    assert_contains(&report, "`.pseudo_probe_desc_f().__uniq.");
    sandbox.run("probelf diff a.o b.o --attributes --ignore-hashes");
}

#[test]
#[ignore = "needs LLVM 22 and GNU readelf; run `cargo xtask test`"]
fn gnu_readelfs_spelling_of_unknown_flags_is_read() {
    let sandbox = Sandbox::new();
    sandbox.write("a.yaml", crate::groups::ONE_GROUP);
    for flags in ["0x100001", "0x100000", "0xf0100003"] {
        sandbox.run(&format!("yaml2obj -DFLAGS={flags} a.yaml -o a.o"));
        sandbox.write("a.groups", sandbox.run("readelf -g a.o"));
        assert_contains(&sandbox.read_text("a.groups"), "<OS specific>");
        sandbox.run("probelf diff a.groups a.o");
    }
}
