//! Random programs print the same whether they are optimized or not, whatever the profile says.

use std::ops::Range;

use fastrand::Rng;
use probelf::cranelift::optimize::Settings;
use probelf::profile::Profile;

use super::generator::{
    Build, Coverage, Feature, Form, Runner, Variant, edited, generate_with, relatives,
};
use super::unit::{Unit, name_of, settings, unguessed};
use crate::harness::*;
use crate::support::Sandbox;

/// How many programs share a unit, and so the cost of linking and recording.
const BATCH: u64 = 50;
/// The stack on which a plain build shows how much it needs.
const AMPLE_STACK: u64 = 2 << 20;

/// The seeds that `PROBELF_SEEDS=10..500` asks for. Each gives one program.
fn asked_seeds() -> Option<Range<u64>> {
    let range = std::env::var("PROBELF_SEEDS").ok()?;
    let (start, end) = range.split_once("..").unwrap();
    Some(start.parse().unwrap()..end.parse().unwrap())
}

/// A sandbox in which `program` is this object and `generated_main.c`.
pub fn linked(object: &[u8], architecture: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_program("cranelift/generated_main.c");
    sandbox.write("unit.o", object);
    link(&sandbox, architecture, "gcc", "-no-pie -fexceptions generated_main.c unit.o");
    sandbox
}

pub fn plain(unit: &Unit) -> Vec<u8> {
    unit.compile(builder(isa(HOST, &[]), "unit"), None, unguessed()).0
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
            let names = relatives(id.as_u32() as usize).map(|at| name_of(&unit.0[at]));
            let mut names = targets.choose_multiple(names, 4);
            names.extend(["hook", "weak_hook", "absent"].map(String::from));
            Vec::from_iter(names.iter().map(|it| format!("{it}:{}", count(&mut targets)))).join(" ")
        },
    );
    Profile::parse(text).unwrap()
}

/// Budgets that let nearly every call be inlined.
pub fn eager() -> Settings {
    settings(|it| (it.growth_percent, it.frame_growth) = (150, 1024))
}

struct Comparison {
    architecture: &'static str,
    runner: Runner,
    /// For another architecture, the runner that records the profile.
    host: Option<Runner>,
    coverage: Coverage,
    differences: Vec<String>,
}

impl Comparison {
    fn compare(&mut self, seeds: Range<u64>) {
        let Self { architecture, runner, host, coverage, differences } = self;
        let batch = format!("PROBELF_SEEDS={seeds:?} on {architecture}");
        eprintln!("{batch}");
        let unit = generate_with(seeds.clone(), &Feature::all_of(architecture));
        // What costs time or changes little is done in one batch of four.
        let turn = seeds.start / BATCH % 4;
        let level = if turn == 1 { "none" } else { "speed" };
        let build = Build { architecture, level, is_thorough: turn == 0 && host.is_none() };

        // What the plain build of a unit prints in each form, and the stacks that an optimized one gets.
        let expect = |unit: &Unit| {
            let object = build.plain(unit);
            [Form::Executable, Form::SharedLibrary].map(|form| {
                let ample = Vec::from_iter(seeds.clone().map(|_| AMPLE_STACK));
                let lines = runner.run(&object, form, true, &ample);
                let stacks = Vec::from_iter(seeds.clone().zip(&lines).map(|(seed, line)| {
                    let Some(used) = line.count("stack") else {
                        panic!("seed {seed}, plain {form:?} ({batch}): {}", line.0)
                    };
                    2 * used
                }));
                (form, lines, stacks)
            })
        };
        let forms = expect(&unit);
        forms.iter().flat_map(|it| &it.1).for_each(|line| coverage.add_events(line));
        let truth = match host {
            // The executable of the plain build is still there.
            None => record(&runner.sandbox),
            Some(host) => {
                host.link(&Build { architecture: HOST, ..build }.plain(&unit), Form::Executable);
                record(&host.sandbox)
            }
        };
        if build.is_thorough {
            coverage.add_instructions(&unit, &truth);
        }

        let random = &mut Rng::with_seed(seeds.start);
        for variant in build.variants() {
            // An edit can change a function's plain frame, and so the stack that it may take.
            let edited = (variant == Variant::Stale).then(|| edited(&unit, random));
            let (unit, forms) = match &edited {
                Some(edited) => (edited, &expect(edited)),
                None => (&unit, &forms),
            };
            let (object, summary) = match build.optimized(unit, variant, &truth, random) {
                Ok(compiled) => compiled,
                // The name of the function has the seed.
                Err(error) => {
                    differences.push(format!("{variant:?} ({batch}): {error}"));
                    continue;
                }
            };
            let is_stale = !summary.stale.is_empty();
            assert_eq!(is_stale, variant == Variant::Stale, "{variant:?} ({batch}): {summary}");
            coverage.add_passes(&summary);
            if build.is_thorough {
                coverage.add_snapshots(&summary);
            }
            for (form, expected, stacks) in forms {
                let lines = runner.run(&object, *form, !variant.reorders(), stacks);
                for ((seed, plain), optimized) in seeds.clone().zip(expected).zip(&lines) {
                    if plain.behaviour() != optimized.behaviour() {
                        differences.push(format!(
                            "seed {seed}, {variant:?} {form:?} ({batch})\n  plain     {}\n  optimized {}",
                            plain.0, optimized.0
                        ));
                    }
                }
            }
        }
    }
}

/// `usual` has the first seed and the size of each batch. They are small, and chosen to meet all that
/// [`Coverage`] counts, also with Cranelift 0.130, for which the programs differ.
fn optimizing_changes_nothing(architecture: &'static str, usual: &[(u64, u64)]) {
    let mut comparison = Comparison {
        architecture,
        runner: Runner::new(architecture),
        host: (architecture != HOST).then(|| Runner::new(HOST)),
        coverage: Coverage::default(),
        differences: Vec::new(),
    };
    let asked = asked_seeds();
    let batches = match asked.clone() {
        None => Vec::from_iter(usual.iter().map(|&(start, size)| start..start + size)),
        Some(seeds) => Vec::from_iter(
            seeds.clone().step_by(BATCH as usize).map(|start| start..seeds.end.min(start + BATCH)),
        ),
    };
    let count: u64 = batches.iter().map(|seeds| seeds.end - seeds.start).sum();
    batches.into_iter().for_each(|seeds| comparison.compare(seeds));
    let Comparison { coverage, differences, .. } = comparison;
    println!("compared {count} programs on {architecture}: {:?}", coverage.0);
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
    if asked.is_none() || count >= BATCH {
        assert!(coverage.0.values().all(|&it| it > 0), "something never happened: {coverage:?}");
    }
}

#[test]
#[ignore = "needs a C compiler and valgrind; run `cargo xtask test`"]
fn on_x86_64() {
    optimizing_changes_nothing(HOST, &[(16, 14), (BATCH, 2)]);
}

#[test]
#[ignore = "needs cross compilers, qemu and valgrind; run `cargo xtask test`"]
fn on_aarch64() {
    optimizing_changes_nothing("aarch64", &[(2, 3)]);
}

#[test]
#[ignore = "needs cross compilers, qemu and valgrind; run `cargo xtask test`"]
fn on_riscv64() {
    optimizing_changes_nothing("riscv64", &[(8, 3)]);
}

#[test]
#[ignore = "needs cross compilers, qemu and valgrind; run `cargo xtask test`"]
fn on_s390x() {
    optimizing_changes_nothing("s390x", &[(2, 3)]);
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
