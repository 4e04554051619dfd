//! What `check` warns of really happens in a link.

use super::{LINKERS, function, link_and_run, records, sandbox_with_main, spec};
use crate::support::{Sandbox, assert_contains};

/// With `broken.o`, and `good.o` with another `foo`, which returns 7.
fn with_broken(rule: &str) -> Sandbox {
    let sandbox = sandbox_with_main();
    sandbox.copy_program(&format!("broken/{rule}.toml"));
    sandbox.run(&format!("probelf emit {rule}.toml -o broken.o"));
    let keys = "comdat = true\ncfg-hash = 1\nprobes = [{ index = 9, offset = 0 }]";
    sandbox.emit("good", &spec(&[&function("foo", "90  90  b8 07000000  c3", keys)]));
    sandbox
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn probes_outside_the_group_outlive_their_code() {
    let sandbox = with_broken("probes-outside-group");
    for linker in LINKERS {
        assert_eq!(link_and_run(&sandbox, linker, "main.o good.o broken.o"), 7);
        assert_eq!(records(&sandbox, "program", ".pseudo_probe", "foo"), 2, "{linker}");
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn lld_collects_live_probes_that_are_not_linked_to_their_code() {
    for rule in ["link-order-without-link", "probes-linked-elsewhere"] {
        let sandbox = with_broken(rule);
        for (flags, left) in [("", 1), ("-Wl,--gc-sections", 0)] {
            assert_eq!(link_and_run(&sandbox, "lld", &format!("{flags} main.o broken.o")), 0);
            assert_eq!(records(&sandbox, "program", ".pseudo_probe", "foo"), left, "{rule}");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn a_descriptor_in_the_functions_group_goes_with_the_code() {
    let sandbox = with_broken("descriptor-in-function-group");
    sandbox.emit("unprobed", &spec(&[&function("foo", "b8 07000000  c3", "comdat = true")]));
    assert_eq!(link_and_run(&sandbox, "lld", "main.o unprobed.o broken.o"), 7);
    assert_eq!(records(&sandbox, "program", ".pseudo_probe_desc", "foo"), 0);
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn a_reference_into_a_discarded_group_fails_the_link() {
    let sandbox = with_broken("reference-into-group");
    for linker in ["lld", "bfd"] {
        assert_eq!(link_and_run(&sandbox, linker, "main.o broken.o good.o"), 0);
        let link = sandbox.attempt(&format!("clang -fuse-ld={linker} main.o good.o broken.o"));
        assert_contains(&link.stderr, "discarded section");
        assert_ne!(link.code, Some(0));
    }
}
