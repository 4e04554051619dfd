//! `--gc-sections` and `--icf=all`.

use super::{LINKERS, forwarder, function, link_and_run, probes, records, sandbox_with_main, spec};
use crate::support::{Sandbox, assert_contains};

const PROBED: &str = "cfg-hash = 1\nprobes = [{ index = 1, offset = 0 }]";
const RETURN_7: &str = "b8 07000000  c3";

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn lld_and_gnu_ld_collect_probes_with_their_code() {
    let sandbox = sandbox_with_main();
    for linkage in ["", "comdat = true", "group = true"] {
        let probed = |name| function(name, RETURN_7, &format!("{linkage}\n{PROBED}"));
        sandbox.emit("unit", &spec(&[&probed("foo"), &probed("dead")]));
        for (linker, dead_records) in LINKERS.into_iter().zip([0, 0, 1, 1]) {
            println!("{linker}: {linkage}");
            assert_eq!(link_and_run(&sandbox, linker, "-Wl,--gc-sections main.o unit.o"), 7);
            assert!(!sandbox.run("llvm-nm program").contains(" dead"));
            assert_eq!(records(&sandbox, "program", ".pseudo_probe", "dead"), dead_records);
            assert!(probes(&sandbox, "program").contains(&"foo+0 foo:1".to_owned()));
            assert_eq!(records(&sandbox, "program", ".pseudo_probe_desc", "foo"), 1);
            assert_eq!(sandbox.run("probelf check program"), "");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn only_lld_drops_the_probes_of_folded_code() {
    let sandbox = sandbox_with_main();
    let probed = |name| function(name, RETURN_7, PROBED);
    sandbox.emit("unit", &spec(&[&probed("foo"), &probed("twin"), &forwarder("user", "twin")]));
    for (linker, twin_records) in [("lld", 0), ("gold", 1), ("mold", 1)] {
        assert_eq!(link_and_run(&sandbox, linker, "-Wl,--icf=all main.o unit.o"), 7);
        let symbols = sandbox.run("llvm-nm program");
        let address = |name| &symbols.lines().find(|line| line.ends_with(name)).unwrap()[..16];
        assert_eq!(address(" foo"), address(" twin"), "{linker}");
        let found = ["foo", "twin"].map(|name| records(&sandbox, "program", ".pseudo_probe", name));
        assert_eq!(found, [1, twin_records], "{linker}");
    }
    assert_contains(&sandbox.attempt("ld.bfd --icf=all main.o").stderr, "unrecognized option");
}

/// `first.o` has the winning descriptor of `leaf`, no live code and no `.eh_frame`. Live code in
/// `second.o` has `leaf` inlined.
fn with_descriptor_in_dead_object(options: &str) -> Sandbox {
    let sandbox = sandbox_with_main();
    let leaf = function("leaf", RETURN_7, &format!("comdat = true\n{PROBED}"));
    sandbox.emit("first", &format!("{options}\n{}", spec(&[&leaf])));
    let inlined = "cfg-hash = 2
        probes = [{ index = 1, offset = 0 }, { index = 1, offset = 0, function = 'leaf', inlined-at = ['foo:2'] }]";
    let descriptor = "[[item]]\nkind = 'descriptor'\nname = 'leaf'\ncfg-hash = 1\n";
    sandbox.emit("second", &spec(&[&function("foo", RETURN_7, inlined), descriptor]));
    sandbox
}

fn descriptors_of_leaf(sandbox: &Sandbox, linker: &str) -> usize {
    assert_eq!(link_and_run(sandbox, linker, "-Wl,--gc-sections main.o first.o second.o"), 7);
    records(sandbox, "program", ".pseudo_probe_desc", "leaf")
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn no_linker_loses_a_descriptor_that_live_code_needs() {
    for options in ["", "group-descriptors = false"] {
        let sandbox = with_descriptor_in_dead_object(options);
        for linker in LINKERS {
            let copies = if options.is_empty() { 1 } else { 2 };
            assert_eq!(descriptors_of_leaf(&sandbox, linker), copies, "{linker}");
            let mut found = probes(&sandbox, "program");
            found.dedup();
            assert_eq!(found, ["foo+0 foo:1", "foo+0 leaf:1"], "{linker}");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn gnu_ld_loses_a_descriptor_that_is_not_retained() {
    let sandbox = with_descriptor_in_dead_object("retain-descriptors = false");
    assert_eq!(descriptors_of_leaf(&sandbox, "lld"), 1);
    assert_eq!(descriptors_of_leaf(&sandbox, "bfd"), 0);
    assert_contains(&sandbox.run("probelf check program"), "warning[missing-descriptor]");
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn lift_keeps_clangs_descriptors_unretained() {
    let sandbox = Sandbox::new();
    sandbox.write("one.c", "int one(void) { return 1; }");
    sandbox.run("clang -O1 -ffunction-sections -fpseudo-probe-for-profiling -c one.c");
    sandbox.run("probelf lift one.o -o one.toml");
    sandbox.run("probelf emit one.toml -o again.o");
    sandbox.emit("ours", &spec(&[&function("one", RETURN_7, PROBED)]));
    let descriptor_flags = |object: &str| {
        let sections = sandbox.run(&format!("llvm-readelf -S {object}"));
        let row = sections.lines().find(|line| line.contains(".pseudo_probe_desc")).unwrap();
        row.split_whitespace().nth_back(3).unwrap().to_owned()
    };
    assert_eq!(["one.o", "again.o", "ours.o"].map(descriptor_flags), ["G", "G", "GR"]);
}
