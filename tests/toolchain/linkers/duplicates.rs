//! Two copies of one function, with different code and different probes.

use super::{LINKERS, forwarder, function, link_and_run, probes, records, sandbox_with_main, spec};
use crate::support::{Sandbox, assert_contains};

struct Version {
    object: &'static str,
    returns: i32,
    probes: &'static [&'static str],
}

const SHORT: Version =
    Version { object: "short.o", returns: 1, probes: &["foo+0 foo:1", "foo+5 foo:2"] };
const LONG: Version = Version {
    object: "long.o",
    returns: 2,
    probes: &["foo+1 foo:3", "foo+2 foo:4", "foo+7 foo:5"],
};
const SPLIT: Version =
    Version { object: "split.o", returns: 3, probes: &["foo+0 foo:6", "foo.cold+5 foo:7"] };

/// Each copy also has a function of its own, by which it is drawn from an archive.
fn copies(linkage: &str) -> Sandbox {
    let sandbox = sandbox_with_main();
    let emit = |name: &str, items: &[&str]| {
        sandbox.emit(name, &(spec(items) + &forwarder(&format!("in_{name}"), "foo")));
    };
    let copy = |code, keys| function("foo", code, &format!("{linkage}\n{keys}"));
    let short = "cfg-hash = 1\nprobes = [{ index = 1, offset = 0 }, { index = 2, offset = 5 }]";
    emit("short", &[&copy("b8 01000000  c3", short)]);
    let long = "cfg-hash = 2
        probes = [{ index = 3, offset = 1 }, { index = 4, offset = 2 }, { index = 5, offset = 7 }]";
    emit("long", &[&copy("90  90  b8 02000000  c3", long)]);
    let hot = "cfg-hash = 3\nprobes = [{ index = 6, offset = 0 }]
        relocations = [{ offset = 1, type = 'R_X86_64_PC32', symbol = 'foo.cold', addend = -4 }]";
    let cold =
        "source = 'foo'\ncomdat = 'foo'\nbinding = 'local'\nprobes = [{ index = 7, offset = 5 }]";
    emit("split", &[&copy("e9 00000000", hot), &function("foo.cold", "b8 03000000  c3", cold)]);
    sandbox
}

#[track_caller]
fn assert_only_copy(sandbox: &Sandbox, file: &str, winner: &Version) {
    assert_eq!(probes(sandbox, file), winner.probes);
    let trees = if winner.object == SPLIT.object { 2 } else { 1 };
    assert_eq!(records(sandbox, file, ".pseudo_probe", "foo"), trees);
    assert_eq!(records(sandbox, file, ".pseudo_probe_desc", "foo"), 1);
    // Each copy's CFG hash is what it returns.
    let descriptors = sandbox.run(&format!("llvm-readelf --hex-dump=.pseudo_probe_desc {file}"));
    assert_contains(&descriptors, &format!("acbd18db 4cc2f85c 0{}000000", winner.returns));
}

fn in_both_orders(a: &Version, b: &Version, test: impl Fn(&Sandbox, &str, &Version, &Version)) {
    let sandbox = copies("comdat = true");
    for linker in LINKERS {
        for (first, second) in [(a, b), (b, a)] {
            println!("{linker}: {} {}", first.object, second.object);
            test(&sandbox, linker, first, second);
        }
    }
}

fn first_object_wins(sandbox: &Sandbox, linker: &str, first: &Version, second: &Version) {
    let objects = format!("main.o {} {}", first.object, second.object);
    assert_eq!(link_and_run(sandbox, linker, &objects), first.returns);
    assert_only_copy(sandbox, "program", first);
    assert_eq!(sandbox.run("probelf check program"), "");
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn probes_follow_the_surviving_code() {
    in_both_orders(&SHORT, &LONG, first_object_wins);
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn both_parts_of_a_split_function_stay_or_go() {
    in_both_orders(&SPLIT, &LONG, first_object_wins);
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn in_a_shared_library() {
    in_both_orders(&SHORT, &SPLIT, |sandbox, linker, first, second| {
        let objects = format!("{} {}", first.object, second.object);
        sandbox.run(&format!("clang -fuse-ld={linker} -shared {objects} -o libfoo.so"));
        assert_eq!(link_and_run(sandbox, linker, "main.o ./libfoo.so"), first.returns);
        assert_only_copy(sandbox, "libfoo.so", first);
    });
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn drawn_from_an_archive() {
    in_both_orders(&SHORT, &LONG, |sandbox, linker, first, second| {
        let archive = format!("{}-first.a", first.object);
        sandbox.run(&format!("llvm-ar rc {archive} {} {}", first.object, second.object));
        let returned =
            link_and_run(sandbox, linker, &format!("-u in_short -u in_long main.o {archive}"));
        let symbols = sandbox.run("llvm-nm program");
        assert!(symbols.contains(" in_short") && symbols.contains(" in_long"));
        // Linkers differ in which member they draw first.
        let winner = [first, second].into_iter().find(|copy| copy.returns == returned);
        assert_only_copy(sandbox, "program", winner.unwrap());
    });
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn weak_copies_outside_groups_both_leave_probes() {
    let sandbox = copies("binding = 'weak'");
    assert_contains(&sandbox.run("probelf check short.o long.o"), "warning[weak-duplicate]");
    for linker in LINKERS {
        assert_eq!(link_and_run(&sandbox, linker, "main.o short.o long.o"), 1);
        assert_eq!(records(&sandbox, "program", ".pseudo_probe", "foo"), 2, "{linker}");
        let stale = "warning[stale-probes]";
        assert_contains(&sandbox.run("probelf check program"), stale);
    }
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn only_lld_and_gnu_ld_keep_the_layout_in_a_partial_link() {
    let sandbox = copies("comdat = true");
    for linker in ["lld", "bfd"] {
        sandbox.run(&format!("ld.{linker} -r split.o -o partial.o"));
        assert_eq!(sandbox.run("probelf check partial.o"), "");
        for (objects, winner) in [("partial.o long.o", &SPLIT), ("long.o partial.o", &LONG)] {
            assert_eq!(link_and_run(&sandbox, "lld", &format!("main.o {objects}")), winner.returns);
            assert_only_copy(&sandbox, "program", winner);
        }
    }
    for linker in ["gold", "mold"] {
        sandbox.run(&format!("ld.{linker} -r split.o -o partial.o"));
        let report = sandbox.attempt("probelf check partial.o").stdout;
        assert_contains(&report, "error[link-order-without-link]");
    }
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn gnu_ld_merges_ungrouped_probes_in_a_partial_link() {
    let sandbox = Sandbox::new();
    let probed = |name| function(name, "c3", "cfg-hash = 1\nprobes = [{ index = 1, offset = 0 }]");
    sandbox.emit("unit", &spec(&[&probed("foo"), &probed("bar")]));
    for (linker, sections) in [("lld", 2), ("bfd", 1)] {
        sandbox.run(&format!("ld.{linker} -r unit.o -o partial.o"));
        let table = sandbox.run("llvm-readelf -S partial.o");
        assert_eq!(table.matches(" .pseudo_probe ").count(), sections, "{linker}");
        let report = sandbox.attempt("probelf check partial.o").stdout;
        assert_eq!(report.contains("error[probes-linked-elsewhere]"), sections == 1, "{report}");
    }
}
