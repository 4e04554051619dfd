//! Random programs print the same whether they are optimized or not, whatever the profile says.

use fastrand::Rng;
use probelf::cranelift::optimize::{Pass, Settings, Summary};
use probelf::profile::Profile;

use super::generator::{CLUSTER, generate};
use super::unit::{Unit, settings};
use crate::harness::*;
use crate::support::Sandbox;

const CLUSTERS: usize = 4;
/// With 64 bytes of stack slots for each call, these overflow a stack of 8 MB unless they are tail
/// calls.
const TAIL_CALLS: u32 = 150_000;

/// The seeds to try. `PROBELF_SEEDS=10..500` asks for others.
fn seeds() -> std::ops::Range<u64> {
    let Ok(range) = std::env::var("PROBELF_SEEDS") else { return 0..1 };
    let (start, end) = range.split_once("..").unwrap();
    start.parse().unwrap()..end.parse().unwrap()
}

/// A sandbox in which `program` is this object and `generated_main.c`.
pub fn linked(object: &[u8], architecture: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_program("cranelift/generated_main.c");
    sandbox.write("unit.o", object);
    link(&sandbox, architecture, "gcc", "-no-pie -fexceptions generated_main.c unit.o");
    sandbox
}

fn output(object: &[u8], architecture: &str) -> String {
    let emulator = if architecture == HOST { String::new() } else { emulator(architecture) };
    linked(object, architecture).run(&format!("{emulator} ./program {TAIL_CALLS}"))
}

pub fn plain(unit: &Unit) -> Vec<u8> {
    unit.compile(builder(isa(HOST, &[]), "unit"), None, Settings::default()).0
}

/// The exact profile of `program`.
pub fn record(sandbox: &Sandbox) -> Profile {
    sandbox.run("probelf record --exact -o profile -- ./program");
    Profile::parse(sandbox.read("profile")).unwrap()
}

/// Counts that have nothing to do with the program: missing, zero, or up to `2^bits`.
pub fn random_profile(unit: &Unit, seed: u64, bits: u32) -> Profile {
    let (mut counts, mut targets) = (Rng::with_seed(seed), Rng::with_seed(!seed));
    let count = |random: &mut Rng| random.u64(..) >> random.u32(64 - bits..72 - bits);
    let text = unit.profile_text(
        |_, _| match counts.u8(..8) {
            0 => None,
            1 => Some(0),
            _ => Some(count(&mut counts)),
        },
        |id| {
            let cluster = id.as_u32() as usize / CLUSTER * CLUSTER;
            let mut target =
                || format!("f{}:{}", cluster + targets.usize(..CLUSTER), count(&mut targets));
            [target(), target(), target(), "absent:1".into()].join(" ")
        },
    );
    Profile::parse(text).unwrap()
}

/// Budgets that let nearly every call be inlined.
pub fn eager() -> Settings {
    settings(|it| (it.growth_percent, it.frame_growth) = (150, 1024))
}

fn fired(summary: &Summary) -> [usize; 4] {
    [summary.inlined_calls, summary.promoted_calls, summary.threaded_jumps, summary.tested_cases]
}

fn optimizing_changes_nothing(architecture: &str) {
    let mut totals = [0; 4];
    for seed in seeds() {
        let unit = generate(seed, CLUSTERS);
        let (object, other) = (plain(&unit), generate(!seed, CLUSTERS));
        let expected = output(&object, HOST);
        let truth = record(&linked(&object, HOST));
        let mut one_pass_less = eager();
        one_pass_less.skipped.push(Pass::ALL[seed as usize % Pass::ALL.len()]);
        let guessing = settings(|it| (it.guess_counts, it.growth_percent) = (true, 60));

        // Half of the functions are those of another program.
        let mut stale =
            random_profile(&Unit(Vec::from_iter(unit.0.iter().step_by(2).cloned())), seed, 20);
        let changed = Unit(Vec::from_iter(other.0.into_iter().skip(1).step_by(2)));
        stale.merge(changed.all_hot()).unwrap();

        let mut cases = vec![
            ("true", Some(truth), eager(), "speed"),
            ("random", Some(random_profile(&unit, seed, 16)), eager(), "speed"),
            ("stale", Some(stale), Settings::default(), "speed"),
        ];
        if architecture == HOST {
            cases.extend([
                ("huge", Some(random_profile(&unit, seed + 1, 64)), eager(), "speed"),
                ("unsimplified", Some(random_profile(&unit, seed + 2, 16)), eager(), "none"),
                ("partial", Some(random_profile(&unit, seed + 3, 16)), one_pass_less, "speed"),
                ("guessed", None, guessing, "speed"),
            ]);
        }
        for (name, profile, settings, level) in cases {
            let case = format!("seed {seed}, {name} profile, {architecture}");
            eprintln!("{case}");
            let builder = builder(isa(architecture, &[("opt_level", level)]), "unit");
            let (object, summary) = unit.compile(builder, profile.as_ref(), settings);
            similar_asserts::assert_eq!(output(&object, architecture), expected, "{case}");
            assert_eq!(summary.stale.is_empty(), name != "stale", "{case}");
            assert!(summary.threaded_jumps + summary.inlined_calls > 0, "{case}: {summary}");
            totals.iter_mut().zip(fired(&summary)).for_each(|(total, more)| *total += more);
        }
        let (_, caught) = expected.trim_end().rsplit_once(' ').unwrap();
        assert!(seed > 0 || caught != "0", "{caught} handlers ran");
    }
    assert!(totals.iter().all(|&total| total > 0), "a pass did nothing: {totals:?}");
}

#[test]
#[ignore = "needs a C compiler and valgrind; run `cargo xtask test`"]
fn on_x86_64() {
    optimizing_changes_nothing(HOST);
}

#[test]
#[ignore = "needs cross compilers, qemu and valgrind; run `cargo xtask test`"]
fn on_aarch64() {
    optimizing_changes_nothing("aarch64");
}

#[test]
#[ignore = "needs cross compilers, qemu and valgrind; run `cargo xtask test`"]
fn on_riscv64() {
    optimizing_changes_nothing("riscv64");
}

#[test]
#[ignore = "needs cross compilers, qemu and valgrind; run `cargo xtask test`"]
fn on_s390x() {
    optimizing_changes_nothing("s390x");
}

/// Inlining spreads `try_call`s to their callers, and with them Cranelift's second, wrong rule for
/// the frame pointer. An exception that passed through such a function would never be delivered.
#[test]
#[ignore = "needs LLVM; run `cargo xtask test`"]
fn on_riscv64_the_caller_s_frame_pointer_is_saved_in_one_place() {
    let unit = Unit::parse(
        "function %f() tail {
            sig0 = () tail
            fn0 = u0:0 sig0
        block0: try_call fn0(), sig0, block1, [default: block1]
        block1: return
        }",
    );
    let builder = builder(isa("riscv64", &[]), "unit");
    let sandbox = Sandbox::new();
    sandbox.write("unit.o", unit.compile(builder, None, Settings::default()).0);
    let rules = sandbox.run("llvm-dwarfdump --eh-frame unit.o");
    let saves = ["X8", "X9"].map(|it| rules.matches(&format!("DW_CFA_offset: {it} ")).count());
    assert_eq!(saves, [1, 1], "{rules}");
}
