//! An optimized program can be profiled in its turn, and its functions are placed by heat.

use probelf::CfgHash;
use probelf::cranelift::optimize::{OptimizingModule, Pass, Settings};
use probelf::cranelift::{Counts, Numbering};
use probelf::profile::Profile;

use super::generated::{eager, linked, plain, random_profile, record};
use super::generator::{generate, without_throws};
use super::modules::{SQUARES, SQUARES_MAIN};
use super::unit::*;
use crate::counters::run_counted;
use crate::harness::*;
use crate::numbering::{block, call_in};
use crate::support::{Sandbox, assert_contains};

/// What the profile says of every block of the unit, each with its name.
pub fn block_counts(unit: &Unit, profile: &Profile) -> Vec<(String, Option<u64>)> {
    let mut all = Vec::new();
    for (_, function) in unit.bodies() {
        let (name, numbering) = (name_of(function), Numbering::of(function));
        let counts = Counts::new(&name, &numbering, profile).unwrap();
        let count = |block| counts.as_ref().and_then(|it| it.block(block));
        all.extend(function.layout.blocks().map(|it| (format!("{it} of {name}"), count(it))));
    }
    all
}

fn counted(unit: &Unit, profile: Option<&Profile>, probes: bool) -> Profile {
    let mut builder = builder(isa(HOST, &[]), "unit");
    builder.counters(true).probes(probes);
    let settings = if profile.is_some() { eager() } else { unguessed() };
    let (object, summary) = unit.compile(builder, profile, settings);
    assert_eq!(summary.inlined_calls > 0 && summary.threaded_jumps > 0, profile.is_some());
    let sandbox = Sandbox::new();
    sandbox.copy_program("cranelift/generated_main.c");
    sandbox.write("unit.o", object);
    run_counted(&sandbox, "lld", "-no-pie -fexceptions generated_main.c unit.o").1
}

#[test]
#[ignore = "needs LLVM and its profile runtime; run `cargo xtask test`"]
fn counters_in_optimized_code_count_the_source_s_blocks() {
    let unit = generate(5, 3);
    let truth = counted(&unit, None, false);
    for (profile, probes) in [(&truth, false), (&random_profile(&unit, 5, 16), true)] {
        let again = counted(&unit, Some(profile), probes);
        similar_asserts::assert_eq!(block_counts(&unit, &again), block_counts(&unit, &truth));
    }
}

/// How many instructions `program` runs in the unit and what that calls.
pub fn instructions(sandbox: &Sandbox) -> u64 {
    sandbox.run(
        "valgrind --tool=callgrind --toggle-collect=dispatch --callgrind-out-file=trace ./program",
    );
    let trace = sandbox.read_text("trace");
    trace.lines().find_map(|line| line.strip_prefix("summary: ")).unwrap().parse().unwrap()
}

#[test]
#[ignore = "needs a C compiler and valgrind; run `cargo xtask test`"]
fn a_profile_of_the_optimized_program_gives_the_same_gain() {
    // The unwinder's instructions would drown the program's.
    let unit = without_throws(generate(6, 4));
    let unoptimized = linked(&plain(&unit), HOST);
    let first = record(&unoptimized);

    let (object, summary) = unit.optimize(&first, Settings::default());
    let optimized = linked(&object, HOST);
    assert!(summary.inlined_calls > 0);
    assert_eq!(optimized.attempt("probelf check unit.o").code, Some(0));
    assert_eq!(optimized.attempt("probelf check program").code, Some(0));
    let second = record(&optimized);
    assert!(second.records().iter().any(|it| it.inlinees().next().is_some()));

    let pairs = block_counts(&unit, &first).into_iter().zip(block_counts(&unit, &second));
    let known = Vec::from_iter(pairs.filter_map(|((name, a), (_, b))| Some((name, a?, b?))));
    let differing = Vec::from_iter(known.iter().filter(|(_, before, after)| before != after));
    assert!(known.len() > 100 && differing.is_empty(), "of {}: {differing:?}", known.len());

    let again = linked(&unit.optimize(&second, Settings::default()).0, HOST);
    let [before, once, twice] = [&unoptimized, &optimized, &again].map(instructions);
    assert!(once < before * 9 / 10 && once.abs_diff(twice) * 50 < once, "{before} {once} {twice}");
}

#[test]
#[ignore = "needs a C compiler and valgrind; run `cargo xtask test`"]
fn a_custom_numbering_steers_the_optimizer_and_survives_it() {
    let unit = Unit::parse(SQUARES);
    let build = |profile: Option<Profile>| {
        let mut module = OptimizingModule::new(host_module("unit"));
        if let Some(profile) = profile {
            module = module.with_profile(profile);
        }
        unit.declare(&mut module);
        for (id, function) in unit.bodies() {
            let blocks = function.layout.blocks().zip([1, 70, 30]);
            let calls = (id.as_u32() == 0).then(|| (call_in(function, block(1)), 9));
            let numbering = Numbering::custom(function, CfgHash(7), blocks, calls).unwrap();
            let mut function = function.clone();
            module.set_numbering(id, &mut function, &numbering).unwrap();
            define(&mut module, id, function);
        }
        let (module, summary) = module.finish().unwrap();
        let sandbox = Sandbox::new();
        sandbox.write("unit.o", module.finish().emit().unwrap());
        sandbox.write("main.c", format!("#include <stdio.h>\n{SQUARES_MAIN}"));
        link(&sandbox, HOST, "gcc", "main.c unit.o");
        (record(&sandbox), summary)
    };
    let (profile, summary) = build(Some(build(None).0));
    assert_eq!((summary.profiled, summary.inlined_calls), (2, 1));
    let sum = profile.records().iter().find(|it| it.name() == "sum").unwrap();
    assert_eq!((sum.cfg_hash(), sum.count(30)), (Some(CfgHash(7)), Some(1)));
    let inlinees = sum.inlinees().map(|(call, it)| (call, it.name(), it.count(1)));
    assert_eq!(Vec::from_iter(inlinees), [(9, "local_square.13285391336359648414", Some(10))]);
}

#[test]
#[ignore = "needs LLVM; run `cargo xtask test`"]
fn functions_are_placed_by_heat() {
    let function = |name: &str| {
        let call = if name == "busy" { "call fn0()" } else { "fence" };
        format!(
            "function %{name}() system_v {{ fn0 = u0:1() system_v \n block0: {call} \n return }}"
        )
    };
    let unit =
        Unit::parse(&["never", "weak_helper", "seldom", "absent", "busy"].map(function).concat());
    let profile = unit.profile(|name, _| match name {
        "never" => Some(0),
        "seldom" => Some(1),
        "absent" => None,
        _ => Some(1_000_000),
    });
    let sections = |per_function, settings| {
        let mut builder = builder(isa(HOST, &[]), "unit");
        builder.per_function_section(per_function);
        let sandbox = Sandbox::new();
        sandbox.write("unit.o", unit.compile(builder, Some(&profile), settings).0);
        assert_eq!(sandbox.attempt("probelf check unit.o").code, Some(0));
        let table = sandbox.run("llvm-readelf --section-headers --wide unit.o");
        assert_contains(&table, ".pseudo_probe");
        Vec::from_iter(table.split_whitespace().filter(|it| it.starts_with(".text."))).join(" ")
    };
    assert_eq!(
        sections(true, settings(|_| {})),
        ".text.hot.busy .text.hot.weak_helper .text.seldom .text.absent .text.unlikely.never"
    );
    assert_eq!(sections(false, settings(|_| {})), ".text.hot. .text.unlikely.");
    for settings in [Settings::default(), settings(|it| it.skipped.push(Pass::Order))] {
        let as_defined = ".text.never .text.weak_helper .text.seldom .text.absent .text.busy";
        assert_eq!(sections(true, settings), as_defined);
    }
}
