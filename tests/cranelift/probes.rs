//! On random control-flow graphs, every probe counts what its block or call really did.

use probelf::ProbeKind;
use probelf::cranelift::ObjectModule;
use probelf::cranelift::module::{Linkage, Module};
use probelf::probes::Probes;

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
    let ways: [(&[_], _, _); 4] = [
        (&[], true, "-pie"),
        (&[("opt_level", "none")], true, "-pie"),
        (&[("is_pic", "false")], false, "-no-pie"),
        (&[("regalloc_algorithm", "single_pass")], true, "-pie"),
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
        assert!(known > 0.9);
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
    assert!(known > 0.9);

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
    // Blocks so far apart that branches need veneers, which go in islands among the code.
    let islands = [("bb_padding_log2_minus_one", "11")];
    let ways: [(_, &[_]); 6] = [
        ("aarch64", &[]),
        ("aarch64", &[("use_bti", "true"), ("opt_level", "none")]),
        ("riscv64", &[]),
        ("riscv64", &compressed),
        ("riscv64", &islands),
        ("s390x", &[("is_pic", "false")]),
    ];
    for (seed, (architecture, settings)) in (10..).zip(ways) {
        let case = Case::new(seed, 10);
        let mut module = ObjectModule::new(builder(isa(architecture, settings), "random"));
        case.define(&mut module);
        let sandbox = with_main(module.finish().emit().unwrap());
        link(&sandbox, architecture, "gcc", "-no-pie random_main.c random.o");
        let trace = Trace::record(&sandbox, architecture);
        let profile = if architecture == "s390x" {
            trace.profile(&sandbox.read("program")) // llvm-profgen reads only little-endian probes.
        } else {
            sandbox.write("counts", trace.as_counts());
            sample_profile(&sandbox)
        };
        assert!(case.check(&profile, false) > 0.9, "{architecture} {settings:?}");
    }
}

/// The calls that Cranelift adds of its own accord, around three of the function's.
const CALLS_AMONG_CALLS: &str = "function %calls(i64, i64, f64) -> f64 system_v {
    gv0 = symbol tls u1:0
    sig0 = (i64) -> i64 system_v
    fn0 = colocated u0:0(i64 sarg(256)) -> i64 system_v
block0(v0: i64, v1: i64, v2: f64):
    v3 = tls_value.i64 gv0
    v4 = call fn0(v3)
    v5 = iconst.i64 0x41
    v6 = bxor v0, v5
    v9 = call_indirect sig0, v4(v6)
    v10 = iconst.i64 0x41000000
    v11 = call_indirect sig0, v9(v10)
    v7 = floor v2
    v8 = fcmp eq v7, v2
    brif v8, block1, block2
block1:
    return v7
block2:
    trap user1
}";

#[test]
#[ignore = "needs LLVM; run `cargo xtask test`"]
fn a_call_s_probe_is_on_that_call_and_no_helper() {
    let mut module = host_module("unit");
    import(&mut module, "takes_struct", "(i64 sarg(256)) -> i64 system_v");
    module.declare_data("variable", Linkage::Import, true, true).unwrap();
    add(&mut module, Linkage::Export, CALLS_AMONG_CALLS);
    let (sandbox, object) = (Sandbox::new(), module.finish().emit().unwrap());
    sandbox.write("unit.o", &object);

    let listing = sandbox.run("llvm-objdump -d unit.o");
    let calls = listing.lines().filter(|line| line.contains("callq"));
    let calls = calls.map(|line| u64::from_str_radix(line.split(':').next().unwrap().trim(), 16));
    let [_tls, _memcpy, direct, indirect, again, _floor] = calls.flatten().collect::<Vec<_>>()[..]
    else {
        panic!("{listing}")
    };
    let lookalikes = object.windows(3).filter(|bytes| bytes == &[0x41, 0xff, 0xd0]).count();
    assert_eq!(lookalikes, 2, "`call *%rax` should twice read as `call *%r8`: {listing}");
    let probes = Probes::decode(&object).unwrap();
    let found = Vec::from_iter(probes.iter().map(|it| (it.index(), it.kind(), it.address())));
    let [(1, _, 0), first, second, third, (2, ..)] = found[..] else { panic!("{found:?}") };
    assert_eq!(first, (4, ProbeKind::DirectCall, direct));
    assert_eq!(second, (5, ProbeKind::IndirectCall, indirect));
    assert_eq!(third, (6, ProbeKind::IndirectCall, again));
}
