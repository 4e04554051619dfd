//! Functions of one name in several units each get their own counts, and keep that name in
//! backtraces.

use probelf::cranelift::Numbering;
use probelf::cranelift::module::Linkage;
use probelf::probes::Probes;
use probelf::profile::Profile;

use crate::harness::*;
use crate::support::{Sandbox, assert_contains};

const HELPER: &str = "function %helper(i64) -> i64 system_v {
block0(v0: i64):
    brif v0, block1, block2
block1:
    v1 = imul v0, v0
    return v1
block2:
    v2 = iconst.i64 5
    return v2
}";

const MAIN: &str = "long first(long), second(long);
int main(void) { for (int i = 0; i < 3; i++) first(i); for (int i = 0; i < 20; i++) second(i); }";

/// `first.o` and `second.o`, each with a `helper` of this linkage and a function that calls it.
fn units(linkages: [Linkage; 2]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (unit, linkage) in ["first", "second"].into_iter().zip(linkages) {
        let mut module = host_module(unit);
        add(&mut module, linkage, HELPER);
        let caller = format!(
            "function %{unit}(i64) -> i64 system_v {{
                fn0 = colocated u0:0(i64) -> i64 system_v
                block0(v0: i64): v1 = call fn0(v0) \n return v1
            }}"
        );
        add(&mut module, Linkage::Export, &caller);
        sandbox.write(format!("{unit}.o"), module.finish().emit().unwrap());
    }
    sandbox.write("main.c", MAIN);
    sandbox.run("clang -c main.c");
    sandbox
}

/// How often the next compile of `unit` finds that its `helper` was called.
fn calls(profile: &Profile, unit: &str, linkage: Linkage) -> Option<u64> {
    let (mut module, function) = (host_module(unit), parse(HELPER));
    let (id, numbering) = (declare(&mut module, linkage, &function), Numbering::of(&function));
    module.counts(id, &numbering, profile).unwrap()?.block(function.layout.entry_block()?)
}

/// The profiles of a run of `program` by us and by llvm-profgen.
fn profiles(sandbox: &Sandbox) -> [Profile; 2] {
    let recorded = sandbox.attempt("probelf record --exact -o profile -- ./program");
    assert!(!recorded.stderr.contains("warning"), "{}", recorded.stderr);
    count_instructions(sandbox);
    [Profile::parse(sandbox.read("profile")).unwrap(), sample_profile(sandbox)]
}

#[test]
fn a_plain_name_serves_a_local_function_only_in_an_older_profile() {
    let hash = Numbering::of(&parse(HELPER)).cfg_hash().0;
    let record = |name: &str| format!("{name}:9:9\n 1: 9\n !CFGChecksum: {hash}\n");
    let mut module = host_module("first");
    add(&mut module, Linkage::Local, "function %other() { block0: return }");
    let object = module.finish().emit().unwrap();
    let probes = Probes::decode(&object).unwrap();
    let other = str::from_utf8(probes.descriptors()[0].name).unwrap();
    for (text, expected) in [(record("helper"), Some(9)), (record("helper") + &record(other), None)]
    {
        assert_eq!(calls(&Profile::parse(text).unwrap(), "first", Linkage::Local), expected);
    }
}

#[test]
#[ignore = "needs LLVM, four linkers and valgrind; run `cargo xtask test`"]
fn local_functions_of_one_name_count_apart() {
    let sandbox = units([Linkage::Local; 2]);
    sandbox.run("probelf check --deny warnings first.o second.o");
    for linker in LINKERS {
        link_with(&sandbox, linker, "clang", "-no-pie main.o first.o second.o");
        for profile in profiles(&sandbox) {
            let found = ["first", "second"].map(|unit| calls(&profile, unit, Linkage::Local));
            assert_eq!(found, [Some(3), Some(20)], "{linker}");
        }
    }
}

#[test]
#[ignore = "needs LLVM, four linkers and valgrind; run `cargo xtask test`"]
fn only_the_weak_definition_that_wins_is_counted() {
    for second in [Linkage::Preemptible, Linkage::Export] {
        let sandbox = units([Linkage::Preemptible, second]);
        sandbox.run("probelf check --deny warnings first.o second.o");
        for linker in LINKERS {
            link_with(&sandbox, linker, "clang", "-no-pie main.o first.o second.o");
            sandbox.run("probelf check --deny warnings program");
            for profile in profiles(&sandbox) {
                assert_eq!(calls(&profile, "second", second), Some(23), "{linker}");
            }
        }
    }
}

#[test]
#[ignore = "needs LLVM, four linkers and gdb; run `cargo xtask test`"]
fn debuggers_show_the_plain_name() {
    for linkage in [Linkage::Local, Linkage::Preemptible] {
        let sandbox = units([linkage; 2]);
        for linker in LINKERS {
            link_with(&sandbox, linker, "clang", "-no-pie main.o first.o second.o");
            let commands = ["-ex", "break helper", "-ex", "run", "-ex", "backtrace"];
            let shown = sandbox.run_with("gdb -batch -nx program", commands);
            let frame = shown.lines().find(|line| line.starts_with("#0")).unwrap();
            assert_contains(frame, " in helper ()");
            let address = frame.split_whitespace().nth(1).unwrap();
            let name = sandbox.run(&format!("llvm-symbolizer --obj=program {address}"));
            assert_eq!(name.lines().next(), Some("helper"), "{linker}");
        }
    }
}

#[test]
fn no_probe_has_an_index_that_a_profile_cannot_hold() {
    let (mut module, function) = (host_module("unit"), parse(HELPER));
    let id = declare(&mut module, Linkage::Export, &function);
    let blocks = function.layout.blocks().zip([1, 65_535, 65_536]);
    let numbering = Numbering::custom(&function, probelf::CfgHash(1), blocks, []).unwrap();
    let mut function = function.clone();
    module.set_numbering(id, &mut function, &numbering).unwrap();
    define(&mut module, id, function);
    let object = module.finish().emit().unwrap();
    let mut indices = Vec::from_iter(Probes::decode(&object).unwrap().iter().map(|it| it.index()));
    indices.sort_unstable();
    assert_eq!(indices, [1, 65_535]);
}
