//! On random control-flow graphs, every probe counts what its block or call really did.

use probelf::cranelift::ObjectModule;

use crate::case::{Case, with_main};
use crate::harness::*;
use crate::support::Sandbox;
use crate::trace::Trace;

/// Links and runs the object, and leaves llvm-profgen's input in `counts`.
fn run_under_callgrind(case: &Case, object: Vec<u8>, options: &str) -> Sandbox {
    let sandbox = with_main(object);
    link(&sandbox, HOST, "gcc", &format!("{options} random_main.c random.o"));
    assert_eq!(count_instructions(&sandbox), case.result);
    sandbox
}

#[test]
#[ignore = "needs valgrind and LLVM; run `cargo xtask test`"]
fn llvm_profgen_gives_every_probe_its_true_count() {
    let ways: [(&[_], _, _); 3] = [
        (&[], true, "-pie"),
        (&[("opt_level", "none")], true, "-pie"),
        (&[("is_pic", "false")], false, "-no-pie"),
    ];
    for (seed, (settings, per_function_section, options)) in (1..).zip(ways) {
        let case = Case::new(seed, 25);
        let mut builder = builder(isa(HOST, settings), "random");
        builder.per_function_section(per_function_section);
        let mut module = ObjectModule::new(builder);
        case.define(&mut module);
        let sandbox = run_under_callgrind(&case, module.finish().emit().unwrap(), options);
        let known = case.check(&sample_profile(&sandbox), false);
        println!("{known:.3} of {} blocks known with {settings:?}", case.truth.blocks.len());
        assert!(known > 0.8);
    }
}

#[test]
#[ignore = "needs valgrind and LLVM; run `cargo xtask test`"]
fn inlined_probes_add_up_to_the_true_counts() {
    let case = Case::new(4, 25);
    let mut module = host_module("random");
    case.define_inlined(&mut module);
    let profile = sample_profile(&run_under_callgrind(&case, module.finish().emit().unwrap(), ""));
    let known = case.check(&profile, true);
    println!("{known:.3} of {} blocks known", case.truth.blocks.len());
    assert!(known > 0.7);

    let mut inlinees = profile.records().iter().flat_map(|record| record.inlinees());
    assert!(inlinees.any(|(_, inlinee)| inlinee.inlinees().next().is_some()));
}

#[test]
fn without_probes_the_code_is_that_of_cranelift_object() {
    let case = Case::new(5, 3);
    for architecture in ARCHITECTURES {
        let mut builder = builder(isa(architecture, &[]), "random");
        builder.probes(false);
        let expected = case.define(&mut reference_module(isa(architecture, &[]), "random"));
        assert!(case.define(&mut ObjectModule::new(builder)) == expected, "{architecture}");
    }
}

#[test]
#[ignore = "needs valgrind; run `cargo xtask test`"]
fn probes_cost_under_two_percent_in_executed_instructions() {
    let case = Case::new(6, 50);
    let (mut ours, mut theirs) =
        (host_module("random"), reference_module(isa(HOST, &[]), "random"));
    let sizes = [case.define(&mut ours), case.define(&mut theirs)].map(|code| code.concat().len());
    let objects = [ours.finish().emit().unwrap(), theirs.finish().emit().unwrap()];
    let [with, without] = objects.map(|object| {
        let counts = run_under_callgrind(&case, object, "").read_text("counts");
        let ranges = counts.lines().filter(|line| !line.contains("->"));
        ranges.filter_map(|line| line.split_once(':')?.1.parse::<u64>().ok()).sum::<u64>()
    });
    println!("with and without probes: {with} and {without} instructions, {sizes:?} bytes");
    assert!(with.abs_diff(without) * 50 <= without);
}

#[test]
fn the_same_calls_give_the_same_bytes() {
    let case = Case::new(7, 2);
    let [first, second] = [(); 2].map(|()| {
        let mut module = host_module("random");
        case.define_inlined(&mut module);
        module.finish().emit().unwrap()
    });
    assert!(first == second);
}

#[test]
#[ignore = "needs cross compilers, qemu and LLVM; run `cargo xtask test`"]
fn probes_are_exact_on_the_other_architectures() {
    let compressed = [("has_zca", "true"), ("has_zcd", "true"), ("is_pic", "false")];
    let ways: [(_, &[_]); 3] = [("aarch64", &[]), ("riscv64", &[]), ("riscv64", &compressed)];
    for (seed, (architecture, settings)) in (10..).zip(ways) {
        let case = Case::new(seed, 15);
        let mut module = ObjectModule::new(builder(isa(architecture, settings), "random"));
        case.define(&mut module);
        let sandbox = with_main(module.finish().emit().unwrap());
        link(&sandbox, architecture, "gcc", "-no-pie random_main.c random.o");
        sandbox.write("counts", Trace::record(&sandbox, architecture).as_counts());
        println!("{architecture}");
        assert!(case.check(&sample_profile(&sandbox), false) > 0.9, "{architecture}");
    }
}
