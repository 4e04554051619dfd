//! AArch64 code claims branch target identification exactly if it can run under it.

use probelf::cranelift::ObjectModule;
use probelf::cranelift::module::{Linkage, Module};

use crate::harness::*;
use crate::support::{Sandbox, assert_contains};

/// Ends the process with status 0.
const FINISH: &str = ".globl finish\nfinish: bti c\nmov x0, #0\nmov x8, #93\nsvc #0
    .globl _start\n_start: bti jc\nb entry";

/// An object in which `entry` reaches `finish` through a pointer, by way of a function of the `tail`
/// convention that ends with `last`.
fn unit(settings: &[(&str, &str)], last: &str, also: impl Fn(&mut ObjectModule)) -> Sandbox {
    let mut module = ObjectModule::new(builder(isa("aarch64", settings), "unit"));
    import(&mut module, "finish", "() system_v");
    let functions = [
        "%leaf() tail { fn0 = colocated u0:0() system_v \n block0: call fn0() \n return }"
            .to_owned(),
        format!(
            "%middle() tail {{ sig0 = () tail \n fn0 = colocated u0:1() tail
             block0: v0 = func_addr.i64 fn0 \n {last} }}"
        ),
        "%entry() system_v { sig0 = () tail \n fn0 = colocated u0:2() tail
         block0: v0 = func_addr.i64 fn0 \n call_indirect sig0, v0() \n return }"
            .to_owned(),
    ];
    for function in functions {
        add(&mut module, Linkage::Export, &format!("function {function}"));
    }
    also(&mut module);
    let sandbox = Sandbox::new();
    sandbox.write("unit.o", module.finish().emit().unwrap());
    sandbox
}

/// The features of the linked program, which must run.
fn features(sandbox: &Sandbox) -> String {
    sandbox.write("start.s", FINISH);
    let protection = "-mbranch-protection=standard -mmark-bti-property";
    sandbox.run(&format!("clang --target=aarch64-linux {protection} -c start.s"));
    sandbox.run("ld.lld start.o unit.o -o program");
    sandbox.run("qemu-aarch64 -cpu max ./program");
    let notes = sandbox.run("llvm-readelf -n program");
    notes.lines().find_map(|line| line.split_once("feature: ")).map_or("", |it| it.1).to_owned()
}

#[test]
#[ignore = "needs LLVM and qemu; run `cargo xtask test`"]
fn the_note_lists_the_features_that_the_code_keeps_to() {
    let (bti, call) = ([("use_bti", "true"), ("opt_level", "none")], "call fn0() \n return");
    assert_eq!(features(&unit(&[], call, |_| {})), "");
    assert_eq!(features(&unit(&bti, call, |_| {})), "BTI");
    assert_eq!(features(&unit(&bti, "return_call fn0()", |_| {})), "BTI");
    assert_eq!(features(&unit(&bti, "return_call_indirect sig0, v0()", |_| {})), "");

    let with_bytes = |code: [u32; 2]| {
        unit(&bti, call, |module| {
            let id = module.declare_function("raw", Linkage::Export, &signature("()")).unwrap();
            module.define_function_bytes(id, 4, &code.map(u32::to_le_bytes).concat(), &[]).unwrap();
        })
    };
    let (landing_pad, nop, ret) = (0xd503_245f, 0xd503_201f, 0xd65f_03c0);
    assert_eq!(features(&with_bytes([landing_pad, ret])), "BTI");
    assert_eq!(features(&with_bytes([nop, ret])), "");

    let signing = [("use_bti", "true"), ("sign_return_address", "true"), ("unwind_info", "false")];
    let mut module = ObjectModule::new(builder(isa("aarch64", &signing), "unit"));
    add(&mut module, Linkage::Export, "function %f() system_v { block0: return }");
    let sandbox = Sandbox::new();
    sandbox.write("unit.o", module.finish().emit().unwrap());
    assert_contains(&sandbox.run("llvm-readelf -n unit.o"), "feature: BTI, PAC");
}

#[test]
#[ignore = "needs LLVM, a cross compiler and qemu; run `cargo xtask test`"]
fn an_unwinder_passes_a_signed_return_address_under_either_key() {
    for (b_key, letters) in [("false", "\"zR\""), ("true", "\"zRB\"")] {
        let settings = [("sign_return_address", "true"), ("sign_return_address_with_bkey", b_key)];
        let mut module = ObjectModule::new(builder(isa("aarch64", &settings), "unit"));
        import(&mut module, "inner", "() system_v");
        let outer =
            "function %outer() system_v { fn0 = u0:0() system_v \n block0: call fn0() \n return }";
        add(&mut module, Linkage::Export, outer);
        let sandbox = Sandbox::new();
        sandbox.write("unit.o", module.finish().emit().unwrap());
        let frames = sandbox.run("llvm-dwarfdump --eh-frame unit.o");
        assert_contains(&frames, letters);
        assert_contains(&frames, "DW_CFA_AARCH64_negate_ra_state");
        assert!(!frames.contains("expression"), "{frames}");

        let main = r#"#include <execinfo.h>
            #include <stdio.h>
            void outer(void), *frames[8];
            void inner(void) { backtrace(frames, 8); }
            int main(void) { outer(); printf("%d", frames[3] == __builtin_return_address(0)); }"#;
        sandbox.write("main.c", main);
        link(&sandbox, "aarch64", "gcc", "main.c unit.o");
        assert_eq!(sandbox.run(&format!("{} -cpu max ./program", emulator("aarch64"))), "1");
    }
}
