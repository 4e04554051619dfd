//! What happens to a program's sections and profiles between the compiler and its users.

use probelf::cranelift::ObjectModule;
use probelf::cranelift::module::{DataDescription, Linkage, Module};
use probelf::profile::Profile;

use crate::harness::*;
use crate::support::{Sandbox, assert_contains};
use probelf::cranelift::optimize::OptimizingModule;

const MAIN: &str = "function %main() -> i32 system_v { block0: v0 = iconst.i32 0 \n return v0 }";

#[test]
#[ignore = "needs clang and four linkers; run `cargo xtask test`"]
fn a_used_item_keeps_only_itself_of_a_custom_section_of_mixed_kinds() {
    let mut module = host_module("unit");
    add(&mut module, Linkage::Export, MAIN);
    for section in [".plugins", ".bss.x"] {
        for (name, writable, is_zero) in
            [("zeros", true, true), ("used", true, false), ("constant", false, false)]
        {
            let mut data = DataDescription::new();
            if is_zero {
                data.define_zeroinit(8)
            } else {
                data.define([1; 8].into())
            }
            data.set_used(name == "used");
            set_section(&mut data, section);
            let id = module
                .declare_data(&format!("{name}{section}"), Linkage::Local, writable, false)
                .unwrap();
            module.define_data(id, &data).unwrap();
        }
    }
    let sandbox = Sandbox::new();
    sandbox.write("unit.o", module.finish().emit().unwrap());
    for linker in LINKERS {
        sandbox.run(&format!("clang -fuse-ld={linker} -Wl,--gc-sections unit.o -o program"));
        let symbols = sandbox.run("llvm-nm --just-symbol-name program");
        let kept = Vec::from_iter(
            symbols.lines().filter(|it| it.ends_with("plugins") || it.ends_with(".bss.x")),
        );
        assert_eq!(kept, ["used.bss.x", "used.plugins"], "{linker}");
    }
}

/// Two units that are both called `unit`, each with a local function `helper` that runs.
fn namesakes(configure: impl Fn(&mut probelf::cranelift::ObjectBuilder)) -> Sandbox {
    let sandbox = Sandbox::new();
    for name in ["first", "second"] {
        let mut settings = builder(isa(HOST, &[]), "unit");
        configure(&mut settings);
        let mut module = ObjectModule::new(settings);
        add(&mut module, Linkage::Local, "function %helper() system_v { block0: return }");
        let caller = format!(
            "function %{name}() system_v {{ fn0 = colocated u0:0() system_v \n block0: call fn0() \n return }}"
        );
        add(&mut module, Linkage::Export, &caller);
        sandbox.write(format!("{name}.o"), module.finish().emit().unwrap());
    }
    sandbox
        .write("main.c", "void first(void), second(void); int main(void) { first(); second(); }");
    sandbox
}

#[test]
#[ignore = "needs clang and valgrind; run `cargo xtask test`"]
fn local_functions_that_share_a_record_are_reported() {
    for is_unique in [false, true] {
        let sandbox = namesakes(|settings| _ = settings.unique_local_names(is_unique));
        sandbox.run("clang main.c first.o second.o -o program");
        let outcome = sandbox.attempt("probelf record --exact -o profile -- ./program");
        assert_contains(
            &outcome.stderr,
            "added up different local functions that have one name: 1 in all, such as `helper",
        );
    }

    let sandbox = namesakes(|settings| _ = settings.counters(true));
    sandbox.run("clang -fprofile-instr-generate main.c first.o second.o -o program");
    sandbox.run("./program");
    let profile = Profile::parse(sandbox.read("default.profraw")).unwrap();
    assert_eq!(Vec::from_iter(profile.namesakes()), ["unit:helper"]);
    let mut module = OptimizingModule::new(host_module("unit")).with_profile(profile);
    add(&mut module, Linkage::Export, MAIN);
    assert_eq!(module.finish().unwrap().1.namesakes, ["unit:helper"]);
    assert_contains(
        &sandbox.attempt("probelf profile --merge default.profraw -o merged").stderr,
        "such as `unit:helper`",
    );
}

#[test]
#[ignore = "needs clang, binutils and valgrind; run `cargo xtask test`"]
fn a_program_shipped_without_probes_gives_the_same_profile() {
    let sandbox = namesakes(|_| {});
    sandbox.run("clang -Wl,--build-id main.c first.o second.o -o whole");
    sandbox.run("probelf record --exact -o expected -- ./whole");
    sandbox.run("strip whole -o merely_stripped");
    assert_contains(&sandbox.run("llvm-readelf -S merely_stripped"), ".pseudo_probe");

    for strip in ["strip", "llvm-strip"] {
        sandbox.run(&format!("{strip} --remove-section=.pseudo_probe* whole -o shipped"));
        assert!(!sandbox.run("llvm-readelf -S shipped").contains("pseudo_probe"), "{strip}");
        sandbox.run("probelf record --exact --debug-file whole -o profile -- ./shipped");
        assert_eq!(sandbox.read_text("profile"), sandbox.read_text("expected"), "{strip}");
    }
}

#[test]
#[ignore = "needs clang, binutils and valgrind; run `cargo xtask test`"]
fn functions_whose_symbols_were_stripped_are_reported() {
    let sandbox = namesakes(|_| {});
    sandbox.run("clang main.c first.o second.o -o program");
    sandbox.run("strip --discard-all program");
    let outcome = sandbox.attempt("probelf record --exact -o profile -- ./program");
    assert_contains(&outcome.stderr, "left out functions whose symbols are not in the file");
}
