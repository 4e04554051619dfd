//! What the passes that only the wrapper has do to the instructions that run, as callgrind counts them.

use std::collections::HashMap;

use probelf::cranelift::optimize::{Pass, Settings};
use probelf::profile::Profile;

use super::generated::record;
use super::profiling::{block_counts, instructions};
use super::unit::*;
use crate::harness::*;
use crate::support::Sandbox;

/// How often `main` has `dispatch` go round its loop.
const TURNS: u64 = 10_000;

/// The bytes that `dispatch` gets are below 60, and the last is 0. Most are 7 or 41.
const MAIN: &str = "#include <stdio.h>
    long dispatch(unsigned char *);
    long outside(long x) { return x ^ x >> 3; }
    static unsigned char bytes[10001];
    int main(void) {
        for (int at = 0; at < 10000; at++) bytes[at] = at % 50 == 0 ? 1 + at / 50 % 59 : at % 3 ? 41 : 7;
        printf(\"%ld\\n\", dispatch(bytes));
    }";

/// `dispatch` is a loop over the bytes at `v1`, with three more numbers `v2` to `v4`. `body` goes on to
/// `block2` with those three.
fn looping(body: &str) -> Unit {
    Unit::parse(&format!(
        "function %outside(i64) -> i64 system_v {{}}
        function %dispatch(i64) -> i64 system_v {{
            fn0 = u0:0(i64) -> i64 system_v
        block0(v0: i64): v5 = iconst.i64 1
            jump block1(v0, v5, v5, v5)
        block1(v1: i64, v2: i64, v3: i64, v4: i64):
            {body}
        block2(v6: i64, v7: i64, v8: i64): v9 = iadd v1, v5
            v10 = load.i8 v9
            brif v10, block1(v9, v6, v7, v8), block3
        block3: v11 = bxor v6, v7
            v12 = iadd v11, v8
            return v12
        }}"
    ))
}

struct Build {
    sandbox: Sandbox,
    printed: String,
}

impl Build {
    fn new(unit: &Unit, profile: Option<&Profile>, settings: Settings) -> Self {
        let builder = builder(isa(HOST, &[("opt_level", "speed")]), "unit");
        let sandbox = Sandbox::new();
        sandbox.write("unit.o", unit.compile(builder, profile, settings).0);
        sandbox.write("main.c", MAIN);
        link(&sandbox, HOST, "gcc", "-O2 main.c unit.o");
        Self { printed: run(&sandbox, HOST), sandbox }
    }
}

/// The instructions of one turn with an exact profile: with all passes, and without `pass`. Also checks
/// that guessing lies between the first and the plain build.
#[track_caller]
fn per_turn(unit: &Unit, pass: Pass) -> [u64; 2] {
    let plain = Build::new(unit, None, unguessed());
    let profile = record(&plain.sandbox);
    let builds = [
        Build::new(unit, Some(&profile), Settings::default()),
        Build::new(unit, Some(&profile), settings(|it| it.skipped.push(pass))),
        Build::new(unit, None, Settings::default()),
    ];
    assert!(builds.iter().all(|it| it.printed == plain.printed));
    let [with, without, guessed] = builds.map(|it| instructions(&it.sandbox) / TURNS);
    let plain = instructions(&plain.sandbox) / TURNS;
    assert!(with <= guessed && guessed <= plain, "{with} {guessed} {plain}");
    [with, without]
}

/// Tests the byte against each constant in turn, and loads it anew for each.
fn chain(constants: impl Iterator<Item = u32>) -> Unit {
    let tests = constants.zip(100..).map(|(constant, at)| {
        format!(
            "v{at}0 = load.i8 v1 \n v{at}1 = uextend.i32 v{at}0 \n v{at}2 = iconst.i32 {constant}
            v{at}3 = icmp eq v{at}1, v{at}2 \n brif v{at}3, block{at}0, block{at}1
            block{at}0: v{at}4 = iconst.i64 {constant} \n v{at}5 = iadd v2, v{at}4
                store v{at}0, v1 \n jump block2(v{at}5, v3, v4)
            block{at}1:\n"
        )
    });
    looping(&format!("{} jump block2(v2, v3, v4)", String::from_iter(tests)))
}

#[test]
#[ignore = "needs a C compiler and valgrind; run `cargo xtask test`"]
fn a_chain_that_loads_its_value_for_each_test_becomes_a_choice_of_few_steps() {
    for pass in [Pass::Loads, Pass::Cases] {
        let [with, without] = per_turn(&chain(1..60), pass);
        // From 0.136 on, Cranelift removes these loads itself.
        let is_needed = pass == Pass::Cases || !cfg!(any(cranelift = "0.136", cranelift = "0.137"));
        assert!(with <= 14 && (without > 50) == is_needed, "{pass:?}: {with} {without}");
    }
}

#[test]
#[ignore = "needs a C compiler and valgrind; run `cargo xtask test`"]
fn a_short_chain_is_ordered_by_its_counts() {
    let [with, without] = per_turn(&chain([200, 3, 7, 41].into_iter()), Pass::Cases);
    assert!(with + 4 <= without, "{with} {without}");
}

#[test]
#[ignore = "needs a C compiler and valgrind; run `cargo xtask test`"]
fn a_load_and_its_extension_are_one_instruction() {
    let body =
        "v20 = load.i8 v1 \n v21 = uextend.i64 v20 \n v22 = bxor v2, v21 \n v23 = isub v3, v21
        jump block2(v22, v23, v4)";
    let [with, without] = per_turn(&looping(body), Pass::Fusion);
    assert!(with < without, "{with} {without}");
}

#[test]
#[ignore = "needs a C compiler and valgrind; run `cargo xtask test`"]
fn a_parameter_that_outlasts_calls_is_read_from_its_preserved_register() {
    let turn = |stores: usize| {
        let each = (100..100 + stores).map(|at| {
            format!("v{at}0 = call fn0(v2) \n v{at}1 = load.i8 v0+1 \n store v{at}1, v0+1\n")
        });
        let body = String::from_iter(each) + "jump block2(v1000, v3, v4)";
        per_turn(&looping(&body), Pass::Spilling)[0]
    };
    // A move and the call with its address, the callee's four, and the load and the store.
    assert!(turn(3) - turn(2) <= 9);
}

/// A table of 60 handlers, each of which makes a call if a sum happens to end in ten zeros.
fn interpreter() -> Unit {
    let handlers = (100..160).map(|at| {
        format!(
            "block{at}0: v{at}0 = iconst.i64 {at} \n v{at}1 = iadd v2, v{at}0 \n v{at}2 = bxor v3, v{at}1
                v{at}3 = band v{at}2, v22 \n brif v{at}3, block{at}2(v4), block{at}1
            block{at}1: v{at}4 = call fn0(v{at}2) \n v{at}5 = call fn0(v4) \n v{at}6 = isub v{at}4, v{at}5
                jump block{at}2(v{at}6)
            block{at}2(v{at}7: i64): v{at}8 = iadd v{at}7, v23 \n v{at}9 = bxor v{at}8, v24
                jump block2(v{at}1, v{at}2, v{at}9)\n"
        )
    });
    let targets = Vec::from_iter((100..160).map(|at| format!("block{at}0")));
    looping(&format!(
        "v20 = load.i8 v1 \n v21 = uextend.i32 v20 \n v22 = iconst.i64 1023
        v23 = uload8.i64 v0+1 \n v24 = uload8.i64 v0+3
        br_table v21, block1000, [{}] \n {}",
        targets.join(", "),
        String::from_iter(handlers)
    ))
}

#[test]
#[ignore = "needs a C compiler and valgrind; run `cargo xtask test`"]
fn rare_calls_keep_nothing_of_an_interpreter_on_the_stack() {
    let [with, without] = per_turn(&interpreter(), Pass::Spilling);
    assert!(with <= 22 && with + 3 <= without, "{with} {without}");
}

#[test]
#[ignore = "needs a C compiler and valgrind; run `cargo xtask test`"]
fn handlers_that_the_training_never_ran_are_as_quick_as_guessed_ones() {
    let unit = interpreter();
    let of_first_handler = unit.profile(|_, block| match block {
        0 | 3 => Some(1),
        1 | 2 | 1000 | 1002 => Some(1_000_000),
        _ => Some(0),
    });
    let [trained, guessed] = [Some(&of_first_handler), None].map(|profile| {
        instructions(&Build::new(&unit, profile, Settings::default()).sandbox) / TURNS
    });
    assert!(trained <= guessed, "{trained} {guessed}");
}

#[test]
#[ignore = "needs a C compiler and LLVM; run `cargo xtask test`"]
fn a_loop_repeats_by_its_branch_and_not_by_a_jump_after_that() {
    let guessed = Build::new(&interpreter(), None, Settings::default());
    let listing =
        guessed.sandbox.run("llvm-objdump -d --no-show-raw-insn --no-leading-addr unit.o");
    // The loop ends by testing the next byte, and no other test is of a byte.
    let lines = Vec::from_iter(listing.lines().map(str::trim));
    let branches = lines.windows(2).filter(|pair| pair[0].starts_with("testb"));
    let branches = Vec::from_iter(branches.filter_map(|pair| pair[1].split_whitespace().next()));
    assert_eq!(branches, ["jne"], "{listing}");
}

#[test]
#[ignore = "needs LLVM; run `cargo xtask test`"]
fn a_call_that_is_only_guessed_does_not_make_its_callee_seem_unused() {
    let unit = Unit::parse(
        "function %step(i64) -> i64 system_v {
        block0(v0: i64): v1 = imul v0, v0
            return v1
        }
        function %work(i64) -> i64 system_v {
            fn0 = u0:0(i64) -> i64 system_v
        block0(v0: i64): jump block1(v0)
        block1(v1: i64): v2 = call fn0(v1)
            brif v2, block1(v2), block2
        block2: return v1
        }
        function %brief(i64) -> i64 system_v {
        block0(v0: i64): v1 = ineg v0
            return v1
        }
        function %busy(i64) system_v {
            fn0 = u0:1(i64) -> i64 system_v
            fn1 = u0:2(i64) -> i64 system_v
        block0(v0: i64): jump block1
        block1: v1 = atomic_load.i64 v0
            brif v1, block2, block3
        block2: v2 = call fn0(v1) \n v3 = call fn1(v2) \n store v3, v0
            jump block3
        block3: v4 = atomic_load.i8 v0
            brif v4, block1, block4
        block4: return
        }",
    );
    // Only code outside has called `work` and `brief`.
    let exact = unit.profile(|name, block| match (name, block) {
        ("step", _) | ("work", 1) => Some(2_500_000),
        ("work" | "brief", _) => Some(500),
        (_, 1 | 3) => Some(1_000_000),
        (_, block) => Some((block != 2).into()),
    });
    for profile in [Some(&exact), None] {
        let (builder, sandbox) =
            (builder(isa(HOST, &[("opt_level", "speed")]), "unit"), Sandbox::new());
        sandbox.write("unit.o", unit.compile(builder, profile, settings(|_| {})).0);
        let sections = sandbox.run("llvm-objdump --section-headers unit.o");
        assert!(
            !sections.contains("unlikely.work") && !sections.contains("unlikely.brief"),
            "{sections}"
        );
        let code = sandbox.run("llvm-objdump --disassemble-symbols=work unit.o");
        assert!(code.contains("imul") && !code.contains("call"), "{code}");
    }
}

#[test]
#[ignore = "needs a C compiler and valgrind; run `cargo xtask test`"]
fn the_variant_that_is_kept_runs_no_more_than_any_other() {
    for unit in [interpreter(), chain(1..60)] {
        for pass in [Pass::Variants, Pass::Spilling] {
            let [with, without] = per_turn(&unit, pass);
            assert!(with <= without, "{pass:?}: {with} {without}");
        }
    }
}

#[test]
fn only_what_was_measured_hot_is_compiled_in_variants_and_only_if_those_differ() {
    let mut unit = looping(
        "brif v2, block4, block2(v3, v4, v2)
        block4: v20 = call fn0(v2) \n jump block2(v20, v3, v4)",
    );
    unit.0.push(parse("function %tiny() system_v { block0: return }"));
    let dropped = |dispatch: Option<u64>, tiny, settings| {
        let profile = unit.profile(|name, block| match (name, block) {
            ("tiny", _) => Some(tiny),
            (_, 1 | 2) => dispatch,
            _ => dispatch.map(|_| 1),
        });
        unit.optimize(&profile, settings).1.dropped_variants
    };
    assert!(dropped(Some(1000), 1, Settings::default()) > 0);
    assert_eq!(dropped(Some(1000), 1, settings(|it| it.skipped.push(Pass::Variants))), 0);
    // `tiny` is the hot one now, and comes out the same in every variant.
    for dispatch in [Some(1), None] {
        assert_eq!(dropped(dispatch, 1_000_000, Settings::default()), 0, "{dispatch:?}");
    }
}

#[test]
#[ignore = "needs a C compiler and valgrind; run `cargo xtask test`"]
fn few_and_skewed_samples_cost_at_most_three_percent_more_than_guessing() {
    for unit in [interpreter(), chain(1..60)] {
        let exact = record(&Build::new(&unit, None, unguessed()).sandbox);
        let exact = HashMap::<_, _>::from_iter(block_counts(&unit, &exact));
        let guessed = instructions(&Build::new(&unit, None, Settings::default()).sandbox);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..4 {
            // A block is hit once in 200 runs, and some up to four times as often.
            let sampled = unit.profile(|name, block| {
                let (runs, skew) = (exact[&format!("block{block} of {name}")]?, random.u8(..=4));
                Some((0..runs).filter(|_| random.u8(..200) < skew).count() as u64)
            });
            let with =
                instructions(&Build::new(&unit, Some(&sampled), Settings::default()).sandbox);
            assert!(with * 100 <= guessed * 103, "{with} {guessed}");
        }
    }
}

#[test]
#[ignore = "needs a C compiler and valgrind; run `cargo xtask test`"]
fn the_tests_of_a_rebuilt_chain_get_no_counts_rather_than_wrong_ones() {
    let unit = chain(1..60);
    let truth = record(&Build::new(&unit, None, unguessed()).sandbox);
    let again = record(&Build::new(&unit, Some(&truth), Settings::default()).sandbox);
    let pairs = block_counts(&unit, &truth).into_iter().zip(block_counts(&unit, &again));
    let known = Vec::from_iter(pairs.filter_map(|((_, before), (_, after))| before.zip(after)));
    assert!(known.len() > 50 && known.iter().all(|(before, after)| before == after), "{known:?}");
}
