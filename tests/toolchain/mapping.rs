//! Mapping symbols, judged by what lld and llvm-mc do.

use crate::support::Sandbox;

/// The offset and name of each mapping symbol.
fn mapping_symbols(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let listing = sandbox.run(&format!("llvm-nm --special-syms --numeric-sort {file}"));
    listing.lines().filter(|line| line.contains(" $")).map(str::to_owned).collect()
}

#[test]
#[ignore = "needs LLVM 22 and qemu; run `cargo xtask test`"]
fn big_endian_arm_and_thumb_code_runs_after_be8() {
    let sandbox = Sandbox::new();
    // Each exits with status 7.
    for (target, code) in
        [("armeb", "e3a00007 e3a07001 ef000000"), ("thumbebv7-none-eabi", "2007 2701 df00")]
    {
        let item = format!("kind = 'function'\nname = '_start'\ncode = '{code}'");
        sandbox.emit("a", &format!("target = '{target}'\n[[item]]\n{item}"));
        sandbox.run("ld.lld --be8 a.o -o program");
        assert_eq!(sandbox.attempt("qemu-armeb program").code, Some(7), "{target}");
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn the_cortex_a53_erratum_gets_its_fix() {
    let sandbox = Sandbox::new();
    // `adrp` in the last but one word of a page, two loads, and `ret`.
    let code = "1f2003d5".repeat(1022) + "00000090 210040f9 000040f9 c0035fd6";
    let item = format!("kind = 'function'\nname = '_start'\nalign = 4096\ncode = '{code}'");
    for (key, is_fixed) in [("", true), ("mapping-symbols = false", false)] {
        sandbox.emit("a", &format!("target = 'aarch64'\n{key}\n[[item]]\n{item}"));
        sandbox.run("ld.lld --fix-cortex-a53-843419 a.o -o program");
        assert_eq!(sandbox.run("llvm-nm program").contains("__CortexA53843419"), is_fixed);
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn a_shared_section_is_mapped_as_llvm_mc_maps_it_and_round_trips() {
    let sandbox = Sandbox::new();
    sandbox.write("a.s", "nop; nop; .word 1; nop; .word 2; .thumb; nop; nop; .arm; nop");
    sandbox.run("llvm-mc -triple=armv7-linux-gnueabi -filetype=obj a.s -o reference.o");
    let items = [
        "kind = 'function'\ncode = '00f020e3'",
        "kind = 'function'\ncode = '00f020e3 01000000'\nsymbols = [{ name = '$d', offset = 4 }]",
        "kind = 'function'\ncode = '00f020e3'",
        "kind = 'data'\nbytes = '02000000'",
        "kind = 'function'\ncode = '00bf 00bf'\nthumb = true",
        "kind = 'function'\ncode = '00f020e3'\nsymbols = [{ name = '$a' }]",
    ];
    let item = |(at, keys)| format!("[[item]]\nname = 'f{at}'\nsection = '.text'\n{keys}\n");
    let items: String = items.iter().enumerate().map(item).collect();
    sandbox.emit("ours", &format!("target = 'arm'\n{items}"));
    assert_eq!(mapping_symbols(&sandbox, "ours.o"), mapping_symbols(&sandbox, "reference.o"));

    sandbox.emit("unmapped", &format!("target = 'arm'\nmapping-symbols = false\n{items}"));
    for (file, count) in [("ours.o", 6), ("unmapped.o", 2)] {
        sandbox.emit("again", &sandbox.run(&format!("probelf lift {file}")));
        assert_eq!(mapping_symbols(&sandbox, "again.o"), mapping_symbols(&sandbox, file));
        assert_eq!(mapping_symbols(&sandbox, file).len(), count);
    }
}
