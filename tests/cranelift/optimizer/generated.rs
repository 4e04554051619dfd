//! Random programs print the same whether they are optimized or not, whatever the profile says.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use probelf::cranelift::codegen::cursor::{Cursor, FuncCursor};
use probelf::cranelift::codegen::ir::InstBuilder;
use probelf::cranelift::optimize::{Pass, Settings, Summary};
use probelf::cranelift::{Counts, Numbering, ObjectModule};
use probelf::profile::Profile;

use super::generator::{Feature, Form, Line, Runner, Tables, generate_with, relatives};
use super::unit::{Unit, name_of, settings};
use crate::harness::*;
use crate::support::Sandbox;

/// How many programs share a unit, and so the cost of linking and recording.
const BATCH: u64 = 25;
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

/// The unit after an edit that changes the control flow of a third of its functions, and nothing
/// that they do.
fn edited(unit: &Unit, random: &mut Rng) -> Unit {
    let mut functions = unit.0.clone();
    for function in functions.iter_mut().skip(random.usize(..3)).step_by(3) {
        let Some(entry) = function.layout.entry_block() else { continue };
        let (rest, first) = (function.dfg.make_block(), function.layout.first_inst(entry).unwrap());
        function.layout.split_block(rest, first);
        FuncCursor::new(function).at_bottom(entry).ins().jump(rest, &[]);
    }
    Unit(functions)
}

fn module(architecture: &str, level: &str) -> ObjectModule {
    let mut flags = vec![("opt_level", level)];
    if architecture == HOST {
        let needed = ["enable_llvm_abi_extensions", "has_cmpxchg16b", "has_ssse3", "has_sse41"];
        flags.extend(needed.map(|flag| (flag, "true")));
    }
    ObjectModule::new(builder(isa(architecture, &flags), "unit"))
}

/// The object that a front end gets without the wrapper.
fn unwrapped(unit: &Unit, architecture: &str, level: &str) -> Vec<u8> {
    let (mut module, mut tables) = (module(architecture, level), Tables::default());
    unit.declare(&mut module);
    for (id, function) in unit.bodies() {
        let context = define(&mut module, id, function.clone());
        tables.add(&mut module, id, context.compiled_code().unwrap()).unwrap();
    }
    tables.finish(module, unit)
}

/// One way to optimize a unit.
struct Variant {
    name: &'static str,
    profile: Option<Profile>,
    settings: Settings,
    /// Cranelift's `opt_level`.
    level: &'static str,
}

impl Variant {
    fn all(unit: &Unit, truth: &Profile, random: &mut Rng) -> Vec<Self> {
        let new = |name, profile, settings| Self { name, profile, settings, level: "speed" };
        let mut one_pass_less = eager();
        one_pass_less.skipped.extend(random.choice(Pass::ALL));
        let guessing = settings(|it| (it.guess_counts, it.growth_percent) = (true, 60));
        let mut made_up = |bits| Some(random_profile(unit, random.u64(..), bits));
        vec![
            new("true", Some(truth.clone()), eager()),
            new("stale", Some(truth.clone()), Settings::default()),
            new("random", made_up(16), eager()),
            new("guessed", None, guessing),
            new("huge", made_up(64), one_pass_less),
            Self { level: "none", ..new("unsimplified", made_up(16), Settings::default()) },
        ]
    }

    fn compile(&self, unit: &Unit, architecture: &str, random: &mut Rng) -> (Vec<u8>, Summary) {
        let unit = if self.name == "stale" { &edited(unit, random) } else { unit };
        let (module, mut tables) = (module(architecture, self.level), Tables::default());
        let mut settings = self.settings.clone();
        if std::env::var("NO_ORDER").is_ok() { settings.skipped.push(Pass::Order); }
        let module = unit.wrapped(module, self.profile.as_ref(), settings);
        let finished = module.finish_with(|module, id, _, code| tables.add(module, id, code));
        let (module, summary) = finished.unwrap_or_else(|it| panic!("{}: {it:#?}", self.name));
        assert_eq!(summary.stale.is_empty(), self.name != "stale", "{}: {summary}", self.name);
        (tables.finish(module, unit), summary)
    }
}

/// How often each thing has happened that the comparison is meant to cover.
#[derive(Debug, Default)]
struct Coverage(BTreeMap<&'static str, u64>);

impl Coverage {
    fn add(&mut self, name: &'static str, count: u64) {
        *self.0.entry(name).or_default() += count;
    }

    fn add_events(&mut self, line: &Line) {
        let events =
            ["caught", "escaped", "cleaned", "moved", "interposed", "called_back", "trapped"];
        events.into_iter().for_each(|name| self.add(name, line.count(name).unwrap()));
    }

    /// Counts the instructions that ran, of the features that the runtime does not see.
    fn add_instructions(&mut self, unit: &Unit, truth: &Profile, features: &[Feature]) {
        let optional = [
            (Feature::Atomics, "atomic_"),
            (Feature::WideAtomics, "atomic_load.i128"),
            (Feature::WideIntegers, "isplit"),
            (Feature::Vectors, "vconst"),
            (Feature::StructureArguments, "sarg"),
            (Feature::StructureResults, "sret"),
            (Feature::Contexts, "vmctx"),
        ];
        let optional = optional.into_iter().filter(|it| features.contains(&it.0)).map(|it| it.1);
        let words = Vec::from_iter(optional.chain(["tls_value", "return_call"]));
        for (_, function) in unit.bodies() {
            let numbering = Numbering::of(function);
            let Some(counts) = Counts::new(&name_of(function), &numbering, truth).unwrap() else {
                continue;
            };
            let (layout, dfg) = (&function.layout, &function.dfg);
            let ran = layout.blocks().filter(|&block| counts.block(block) > Some(0));
            let mut text = String::new();
            for inst in ran.flat_map(|block| layout.block_insts(block)) {
                text += &dfg.display_inst(inst).to_string();
                text.extend(dfg.call_signature(inst).map(|it| dfg.signatures[it].to_string()));
            }
            words.iter().for_each(|word| self.add(word, text.matches(word).count() as u64));
        }
    }

    fn add_passes(&mut self, summary: &Summary) {
        self.add("inlining", summary.inlined_calls as u64);
        self.add("promotion", summary.promoted_calls as u64);
        self.add("threading", summary.threaded_jumps as u64);
        self.add("cases", summary.tested_cases as u64);
    }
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
        let t = std::time::Instant::now();
        let features = Feature::all_of(architecture);
        let unit = generate_with(seeds.clone(), &features);
        eprintln!("T gen {:?}", t.elapsed());
        let object = unwrapped(&unit, architecture, "speed");
        eprintln!("T plain {:?}", t.elapsed());

        let forms = [Form::Executable, Form::SharedLibrary].map(|form| {
            let ample = Vec::from_iter(seeds.clone().map(|_| AMPLE_STACK));
            let lines = runner.run(&object, form, true, &ample);
            let stacks = Vec::from_iter(seeds.clone().zip(&lines).map(|(seed, line)| {
                let Some(used) = line.count("stack") else {
                    panic!("seed {seed}, plain {form:?} ({batch}): {}", line.0)
                };
                coverage.add_events(line);
                2 * used
            }));
            (form, lines, stacks)
        });
        eprintln!("T ran {:?}", t.elapsed());
        // The executable of the plain build is still there.
        if let Some(host) = host {
            host.link(&unwrapped(&unit, HOST, "speed"), Form::Executable);
        }
        let truth = record(&host.as_ref().unwrap_or(runner).sandbox);
        coverage.add_instructions(&unit, &truth, &features);
        eprintln!("T recorded {:?}", t.elapsed());

        let random = &mut Rng::with_seed(seeds.start);
        let count = if *architecture == HOST { usize::MAX } else { 4 };
        for variant in Variant::all(&unit, &truth, random).into_iter().take(count) {
            let (object, summary) = variant.compile(&unit, architecture, random);
            eprintln!("T {} {:?}", variant.name, t.elapsed());
            coverage.add_passes(&summary);
            for (form, expected, stacks) in &forms {
                let lines = runner.run(&object, *form, true, stacks);
                for ((seed, plain), optimized) in seeds.clone().zip(expected).zip(&lines) {
                    if plain.behaviour() != optimized.behaviour() {
                        differences.push(format!(
                            "seed {seed}, {} {form:?} ({batch})\n  plain     {}\n  optimized {}",
                            variant.name, plain.0, optimized.0
                        ));
                    }
                }
            }
            eprintln!("T  ran {:?}", t.elapsed());
        }
    }
}

/// The `usual` seeds are few, and between them use every feature.
fn optimizing_changes_nothing(architecture: &'static str, usual: Range<u64>) {
    let mut comparison = Comparison {
        architecture,
        runner: Runner::new(architecture),
        host: (architecture != HOST).then(|| Runner::new(HOST)),
        coverage: Coverage::default(),
        differences: Vec::new(),
    };
    let seeds = asked_seeds().unwrap_or(usual.clone());
    for start in seeds.clone().step_by(BATCH as usize) {
        comparison.compare(start..seeds.end.min(start + BATCH));
    }
    let (Comparison { coverage, differences, .. }, count) = (comparison, seeds.end - seeds.start);
    println!("compared {count} programs on {architecture}: {:?}", coverage.0);
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
    if seeds == usual || count >= BATCH {
        assert!(coverage.0.values().all(|&it| it > 0), "something never happened: {coverage:?}");
    }
}

#[test]
#[ignore = "needs a C compiler and valgrind; run `cargo xtask test`"]
fn on_x86_64() {
    optimizing_changes_nothing(HOST, 0..8);
}

#[test]
#[ignore = "needs cross compilers, qemu and valgrind; run `cargo xtask test`"]
fn on_aarch64() {
    optimizing_changes_nothing("aarch64", 0..3);
}

#[test]
#[ignore = "needs cross compilers, qemu and valgrind; run `cargo xtask test`"]
fn on_riscv64() {
    optimizing_changes_nothing("riscv64", 0..3);
}

#[test]
#[ignore = "needs cross compilers, qemu and valgrind; run `cargo xtask test`"]
fn on_s390x() {
    optimizing_changes_nothing("s390x", 0..3);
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
