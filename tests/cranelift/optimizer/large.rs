//! Shapes that would take quadratic time, or overflow a stack or a count.

use probelf::cranelift::optimize::{Settings, Summary};

use super::unit::{Unit, id_of};
use crate::harness::*;

/// How many of each thing there are. `PROBELF_LARGE=20000` shows how the time grows.
fn size() -> usize {
    std::env::var("PROBELF_LARGE").map_or(1000, |size| size.parse().unwrap())
}

fn repeated(part: impl Fn(usize) -> String) -> String {
    (1..=size()).map(part).collect()
}

fn optimize(clif: &str, count: u64) -> Summary {
    let unit = Unit::parse(clif);
    let builder = builder(isa(HOST, &[("enable_verifier", "false")]), "unit");
    unit.compile(builder, Some(&unit.profile(|_, _| Some(count))), Settings::default()).1
}

const LEAF: &str = "function %f0(i64) -> i64 { block0(v0: i64): v1 = bnot v0 \n return v1 }";

#[test]
fn a_deep_chain_of_calls() {
    let chain = repeated(|at| {
        format!(
            "function %f{at}(i64) -> i64 {{ fn0 = colocated u0:{}(i64) -> i64
            block0(v0: i64): v1 = call fn0(v0) \n return v1 }}",
            at - 1
        )
    });
    assert!(optimize(&format!("{LEAF}{chain}"), 1 << 40).inlined_calls > size() / 2);
}

#[test]
fn calls_that_double_at_each_level() {
    let levels = String::from_iter((1..60).map(|at| {
        format!(
            "function %f{at}(i64) -> i64 {{ fn0 = colocated u0:{}(i64) -> i64
            block0(v0: i64): v1 = call fn0(v0) \n v2 = call fn0(v1) \n return v2 }}",
            at - 1
        )
    }));
    assert!((1..2000).contains(&optimize(&format!("{LEAF}{levels}"), u64::MAX).inlined_calls));
}

#[test]
fn many_calls_in_one_block() {
    let calls = repeated(|at| format!("v{at} = call fn0(v{})\n", at - 1));
    let caller = format!(
        "function %g(i64) -> i64 {{ fn0 = colocated u0:0(i64) -> i64
        block0(v0: i64): {calls} return v{} }}",
        size()
    );
    assert!(optimize(&format!("{LEAF}{caller}"), 1 << 40).inlined_calls >= 1000);
}

#[test]
fn a_long_chain_of_flags() {
    let links = repeated(|at| {
        let [head, set, clear, next] = [0, 1, 2, 3].map(|it| 3 * at + it);
        format!(
            "block{head}(v{head}: i8): brif v{head}, block{set}, block{clear}
            block{set}: v{set} = load.i8 v0 \n jump block{next}(v{set})
            block{clear}: store v1, v0 \n jump block{next}(v1)\n"
        )
    });
    let end = 3 * size() + 3;
    let clif = format!(
        "function %f(i64) -> i8 {{ block0(v0: i64): v1 = iconst.i8 1 \n v2 = load.i8 v0
        jump block3(v2) \n {links} block{end}(v{end}: i8): return v{end} }}"
    );
    assert!(optimize(&clif, 1 << 40).threaded_jumps >= size() - 1);
}

#[test]
fn a_table_whose_every_case_decides_another_table() {
    let (count, join) = (size(), 2 * size() + 1);
    let table =
        |first: usize| Vec::from_iter((first..first + count).map(|it| format!("block{it}")));
    let cases = repeated(|at| {
        format!(
            "block{at}: v{} = iconst.i32 {} \n jump block{join}(v{0})
            block{}: v{} = iconst.i32 {at} \n store v{3}, v1 \n return\n",
            at + 2,
            at - 1,
            count + at,
            count + at + 2,
        )
    });
    let clif = format!(
        "function %f(i32, i64) {{ block0(v0: i32, v1: i64): br_table v0, block1, [{}]
        {cases} block{join}(v2: i32): br_table v2, block{}, [{}] }}",
        table(1).join(", "),
        count + 1,
        table(count + 1).join(", ")
    );
    assert!(optimize(&clif, 1000).threaded_jumps >= count);
}

#[test]
fn a_callee_s_unreachable_blocks_are_not_copied() {
    let dead = repeated(|at| format!("block{at}(v{}: i64): return v{0}\n", at + 1));
    let unit = Unit::parse(&format!(
        "{} {dead} }}
        function %g(i64) -> i64 {{ fn0 = colocated u0:0(i64) -> i64
        block0(v0: i64): v1 = call fn0(v0) \n v2 = call fn0(v1) \n return v2 }}",
        LEAF.replace('}', "\n")
    ));
    let mut module = unit.wrapped(host_module("unit"), Some(&unit.all_hot()), Settings::default());
    module.dump_passes(id_of(&module, "g"));
    let summary = module.finish().unwrap().1;
    assert_eq!(summary.inlined_calls, 2);
    assert!(summary.snapshots.iter().all(|it| it.body.dfg.num_blocks() < 10));
}

#[test]
fn a_long_chain_of_comparisons() {
    for stride in [1, 1000] {
        let tests = repeated(|at| {
            format!(
                "block{at}0: v{at}0 = iconst.i64 {} \n v{at}1 = icmp eq v0, v{at}0
                    brif v{at}1, block{at}1, block{}0
                block{at}1: return v{at}0\n",
                at * stride,
                at + 1
            )
        });
        let clif = format!(
            "function %f(i64) -> i64 {{ block0(v0: i64): jump block10 \n {tests} block{}0: return v0 }}",
            size() + 1
        );
        assert_eq!(optimize(&clif, 1 << 40).optimized, 1);
    }
}

#[test]
fn many_values_that_outlast_many_calls() {
    let calls = repeated(|at| format!("v{at} = call fn0(v0)\n"));
    let stores = repeated(|at| format!("store v{at}, v0+{}\n", 8 * at));
    let clif = format!(
        "function %f(i64) -> i64 {{ fn0 = u0:0(i64) -> i64
        block0(v0: i64): {calls} {stores} return v0 }}"
    );
    assert_eq!(optimize(&clif, 1 << 40).optimized, 1);
}
