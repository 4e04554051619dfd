//! Compact relocations read as the ordinary ones that they stand for.

use crate::support::{Sandbox, assert_contains};

/// A call into a group from outside it, and a probe with an absolute address, which needs its
/// relocation to be placed.
const SOURCE: &str = r#"
    .section .text.k,"axG",@progbits,k,comdat
    inner: ret
    .text
    nop
    .globl foo
    .type foo,@function
    foo: call inner
    ret
    .size foo, .-foo
    .section .pseudo_probe
    .quad 6699318081062747564
    .byte 1, 0, 1, 0
    .dc.a foo+5
"#;

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn check_and_probes_say_the_same_of_both_encodings() {
    let sandbox = Sandbox::new();
    sandbox.write("unit.s", SOURCE);
    for target in ["x86_64", "i686"] {
        let [plain, compact] = ["", "--crel"].map(|flag| {
            sandbox.run(&format!("llvm-mc -filetype=obj -triple={target} {flag} unit.s -o unit.o"));
            ["check", "probes"].map(|command| sandbox.run(&format!("probelf {command} unit.o")))
        });
        assert_contains(&sandbox.run("llvm-readelf -S unit.o"), "CREL");
        assert_contains(&compact[0], "reference-into-group");
        assert_contains(&compact[1], "foo");
        assert_eq!(plain, compact, "{target}");
    }
}
