//! Seeded random programs with everything that an optimizer might get wrong.
//!
//! Calls stay within a cluster of functions and use up depth, so every program ends.
//! `generated_main.c` runs one.

use std::fmt::Write;

use fastrand::Rng;

use super::random_function::random_function;
use super::unit::{Unit, name_of};
use crate::harness::parse;

/// A cluster has leaves, then functions that call any of these, then a pair that only tail-call
/// each other.
pub const CLUSTER: usize = 8;
pub const LEAVES: usize = 3;
pub const CALLABLE: usize = 6;
const DEPTH: u64 = 2;

#[derive(Clone, Copy, PartialEq)]
pub struct Kind {
    pub convention: &'static str,
    pub returns_flag: bool,
}

impl Kind {
    pub fn signature(self) -> String {
        let flag = if self.returns_flag { ", i8" } else { "" };
        format!("(i64, i64) -> i64{flag} {}", self.convention)
    }
}

/// The functions `%f0`, `%f1` and so on, and those that `generated_main.c` calls.
pub fn generate(seed: u64, clusters: usize) -> Unit {
    let random = &mut Rng::with_seed(seed);
    let kinds = Vec::from_iter((0..clusters * CLUSTER).map(|at| {
        let is_pair = at % CLUSTER >= CALLABLE;
        let others = ["tail", "tail", "tail", "system_v", "system_v", "fast"];
        let convention = if is_pair { "tail" } else { random.choice(others).unwrap() };
        Kind { convention, returns_flag: !is_pair && random.u8(..3) == 0 }
    }));
    let clif = String::from_iter((0..kinds.len()).map(|own| random_function(random, &kinds, own)));
    Unit::parse(&(clif + &entry_points(&kinds)))
}

/// The same program, except that nothing throws.
pub fn without_throws(mut unit: Unit) -> Unit {
    let thrower = unit.0.iter_mut().find(|it| name_of(it) == "may_throw").unwrap();
    *thrower = parse("function %never_throws(i64) -> i64 system_v { block0(v0: i64): return v0 }");
    unit
}

fn entry_points(kinds: &[Kind]) -> String {
    let (mut callees, mut cases, mut table) = (String::new(), String::new(), Vec::new());
    for (at, kind) in kinds.iter().enumerate() {
        let (block, result) = (at + 1, 10 + 2 * at);
        let flag = if kind.returns_flag { format!(", v{}", result + 1) } else { "".into() };
        let depth = if at % CLUSTER < CALLABLE { "v3" } else { "v2" };
        writeln!(callees, "fn{at} = colocated u0:{at}{}", kind.signature()).unwrap();
        writeln!(cases, "block{block}: v{result}{flag} = call fn{at}(v1, {depth})").unwrap();
        writeln!(cases, "return v{result}").unwrap();
        table.push(format!("block{block}"));
    }
    format!(
        "function %may_throw(i64) -> i64 system_v {{}}
        function %function_count() -> i64 system_v {{
        block0: v0 = iconst.i64 {}
            return v0
        }}
        function %dispatch(i32, i64, i64) -> i64 system_v {{
            {callees}
        block0(v0: i32, v1: i64, v2: i64):
            v3 = iconst.i64 {DEPTH}
            br_table v0, block1, [{}]
            {cases}
        }}",
        kinds.len(),
        table.join(", ")
    )
}
