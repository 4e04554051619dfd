//! Counters give exact profiles through LLVM's own runtime and llvm-profdata.

use probelf::cranelift::module::Linkage;
use probelf::cranelift::{Numbering, ObjectModule};
use probelf::profile::Profile;
use probelf::{CfgHash, CounterLinkage, Options};

use crate::case::{Case, with_main};
use crate::comdat::{ACCUMULATE, BOTH_ORDERS, accumulating, two_units};
use crate::harness::*;
use crate::numbering::{LOOP, block, call_in, nested, relay};
use crate::support::Sandbox;

fn counting_module(architecture: &str, unit: &str, linkage: CounterLinkage) -> ObjectModule {
    let mut options = Options::default();
    options.counter_linkage = linkage;
    let mut builder = builder(isa(architecture, &[]), unit);
    builder.counters(true).probes(false).options(options);
    ObjectModule::new(builder)
}

/// Links and runs a program, and returns what it prints and its profile.
pub fn run_counted(sandbox: &Sandbox, linker: &str, inputs: &str) -> (String, Profile) {
    link_with(sandbox, linker, "clang", &format!("-fprofile-instr-generate {inputs}"));
    let printed = sandbox.run("env LLVM_PROFILE_FILE=run.profraw ./program");
    (printed, Profile::parse(sandbox.run("llvm-profdata merge --text run.profraw -o -")).unwrap())
}

#[test]
#[ignore = "needs LLVM and its profile runtime; run `cargo xtask test`"]
fn every_block_of_a_random_program_has_its_true_count() {
    let case = Case::new(8, 12);
    for is_inlined in [false, true] {
        let mut builder = builder(isa(HOST, &[]), "random");
        builder.counters(true).probes(is_inlined);
        let mut module = ObjectModule::new(builder);
        if is_inlined {
            case.define_inlined(&mut module)
        } else {
            _ = case.define(&mut module)
        };
        let sandbox = with_main(module.finish().emit().unwrap());
        let (printed, profile) = run_counted(&sandbox, "lld", "random_main.c random.o");
        assert_eq!(printed, case.result);
        assert_eq!(case.check(&profile, false), 1.0);
    }
}

#[test]
#[ignore = "needs LLVM and its profile runtime; run `cargo xtask test`"]
fn comdat_counts_are_shared_and_local_ones_are_not() {
    let function = parse(ACCUMULATE);
    let numbering = Numbering::of(&function);
    let cases =
        [(Linkage::Export, [[3, 2, 1], [3, 2, 1]]), (Linkage::Local, [[2, 1, 1], [1, 1, 0]])];
    for counter_linkage in [CounterLinkage::Comdat, CounterLinkage::Private] {
        for (linkage, expected) in cases {
            let module = |unit: &str| counting_module(HOST, unit, counter_linkage);
            let unit = |name: &str| accumulating(module(name), name, linkage).0.finish();
            let sandbox = two_units("two_units_main.c", unit);
            for (linker, objects) in ["lld", "bfd"].into_iter().zip(BOTH_ORDERS) {
                let inputs = format!("-Wl,--gc-sections two_units_main.c {objects}");
                let (_, profile) = run_counted(&sandbox, linker, &inputs);
                let found = ["first", "second"].map(|unit| {
                    let mut module = module(unit);
                    let id = declare(&mut module, linkage, &function);
                    let counts = module.counts(id, &numbering, &profile).unwrap().unwrap();
                    [0, 1, 2].map(|number| counts.block(block(number)).unwrap())
                });
                assert_eq!(found, expected, "{counter_linkage:?} {linkage:?} {linker}");
            }
        }
    }
}

/// Runs `sum(16)`, in which the side path is taken twice.
fn profile_of_sum(module: ObjectModule) -> Profile {
    let sandbox = Sandbox::new();
    sandbox.write("unit.o", module.finish().emit().unwrap());
    sandbox.write("main.c", "long sum(long); void outside(void) {} int main(void) { sum(16); }");
    run_counted(&sandbox, "lld", "main.c unit.o").1
}

#[test]
#[ignore = "needs LLVM and its profile runtime; run `cargo xtask test`"]
fn a_function_that_exists_only_inlined_is_counted() {
    let module = counting_module(HOST, "unit", CounterLinkage::Comdat);
    // No stack leads to `leaf`, so it would have no probes; counters need none.
    let profile = profile_of_sum(nested(module, &["sum", "leaf"]).0);
    let hash = Numbering::of(&relay("leaf", 3)).cfg_hash();
    assert_eq!(profile.function("unit:leaf", hash).unwrap().unwrap().count(1), Some(2));
}

#[test]
#[ignore = "needs LLVM and its profile runtime; run `cargo xtask test`"]
fn a_custom_numbering_has_a_counter_per_block_it_lists() {
    let mut function = parse(LOOP);
    let call = call_in(&function, block(2));
    let blocks = [(block(0), 1), (block(2), 4_000_000_000), (block(3), 30)];
    let numbering = Numbering::custom(&function, CfgHash(7), blocks, [(call, 2)]).unwrap();
    let [mut module, mut next] =
        [(); 2].map(|()| counting_module(HOST, "unit", CounterLinkage::Comdat));
    let id = declare(&mut module, Linkage::Export, &function);
    declare(&mut next, Linkage::Export, &function);
    import(&mut module, "outside", "(i64) -> i64 system_v");
    module.set_numbering(id, &mut function, &numbering).unwrap();
    define(&mut module, id, function);

    let profile = profile_of_sum(module);
    let counts = next.counts(id, &numbering, &profile).unwrap().unwrap();
    let blocks = [0, 1, 2, 3].map(|number| counts.block(block(number)));
    assert_eq!((blocks, counts.call(call)), ([Some(1), None, Some(2), Some(16)], Some(2)));
}

/// Debian has the profile runtime only for the host, so the program prints its own counters.
#[test]
#[ignore = "needs cross compilers and qemu; run `cargo xtask test`"]
fn the_increments_run_on_every_architecture() {
    for architecture in ARCHITECTURES {
        let module = counting_module(architecture, "unit", CounterLinkage::Private);
        let sandbox = Sandbox::new();
        sandbox.write("unit.o", nested(module, &["sum"]).0.finish().emit().unwrap());
        sandbox.copy_program("cranelift/counters_main.c");
        link(&sandbox, architecture, "gcc", "counters_main.c unit.o");
        assert_eq!(run(&sandbox, architecture), "1 16 2 16 1 ", "{architecture}");
    }
}

#[test]
#[ignore = "needs LLVM and its profile runtime; run `cargo xtask test`"]
fn the_counts_are_true_in_continuous_mode() {
    let module = counting_module(HOST, "unit", CounterLinkage::Comdat);
    let sandbox = Sandbox::new();
    sandbox.write("unit.o", nested(module, &["sum"]).0.finish().emit().unwrap());
    // `_exit` skips the writing at exit, so only counts that went straight to the file are seen.
    let main = "long sum(long); void outside(void) {} int main(void) { sum(16); _exit(0); }";
    sandbox.write("main.c", format!("#include <unistd.h>\n{main}"));
    sandbox.run("clang -fprofile-instr-generate -fprofile-continuous main.c unit.o -o program");
    sandbox.run("./program");
    let shown = sandbox.run("llvm-profdata show --counts --function=sum default.profraw");
    crate::support::assert_contains(&shown, "Block counts: [16, 2, 16, 1]");
}
