//! Seeded random programs with everything that an optimizer might get wrong.
//!
//! A unit holds many programs, which share nothing but the runtime, `generated_main.c`. Calls stay
//! within a program and use up depth, so every program ends.

mod builds;
mod calls;
mod coverage;
mod function;
mod operations;
mod patterns;
mod program;
mod runner;
mod tables;

use std::fmt::Write;
use std::ops::Range;

pub use builds::{Build, Variant, edited};
pub use coverage::Coverage;
pub use program::Feature;
use program::{FUNCTIONS, Program};
pub use runner::{Form, Line, Runner};

use super::unit::{Unit, name_of};
use crate::harness::parse;

/// The size of the structure that the runtime's `digest` takes.
const PAGE: usize = 512;

/// The functions that every program may call, which come first in a unit. The runtime defines all
/// but the two hooks, and replaces those when the unit is a shared library.
const SHARED: [(&str, &str); 9] = [
    ("may_throw", "(i64) -> i64"),
    ("clean_up", "(i64)"),
    ("_Unwind_Resume", "(i64)"),
    ("allocate", "(i64, i64) -> i64"),
    ("call_back", "(i64, i64, i64) -> i64"),
    ("digest", "(i64 sarg(512)) -> i64"),
    ("personality", "()"),
    ("hook", "(i64) -> i64"),
    ("weak_hook", "(i64) -> i64"),
];

fn is_hook(name: &str) -> bool {
    name.ends_with("hook")
}

/// Programs that need no ISA flags and no tables of their own, so that any module can compile them.
pub fn generate(seed: u64, programs: u64) -> Unit {
    generate_with(seed * programs..(seed + 1) * programs, &[])
}

/// A program for each seed. Each uses some of the `features`.
pub fn generate_with(seeds: Range<u64>, features: &[Feature]) -> Unit {
    let mut clif = String::new();
    for (name, signature) in SHARED {
        let body = if is_hook(name) { "block0(v0: i64): v1 = bswap v0\nreturn v1" } else { "" };
        writeln!(clif, "function %{name}{signature} system_v {{ {body} }}").unwrap();
    }
    let firsts = Vec::from_iter((SHARED.len()..).step_by(FUNCTIONS).take(seeds.clone().count()));
    for (seed, &first) in seeds.zip(&firsts) {
        clif += &Program::text(seed, first, features);
    }
    Unit::parse(&(clif + &entry_points(&firsts)))
}

/// The positions in a unit of the functions that belong with the one at `position`.
pub fn relatives(position: usize) -> Range<usize> {
    let first = position - position.saturating_sub(SHARED.len()) % FUNCTIONS;
    first..first + FUNCTIONS
}

/// The same programs, except that nothing throws.
pub fn without_throws(mut unit: Unit) -> Unit {
    let thrower = unit.0.iter_mut().find(|it| name_of(it) == "may_throw").unwrap();
    *thrower = parse("function %never_throws(i64) -> i64 system_v { block0(v0: i64): return v0 }");
    unit
}

/// What the runtime calls. `firsts` are the positions at which the programs start.
fn entry_points(firsts: &[usize]) -> String {
    let (mut callees, mut cases, mut table) = (String::new(), String::new(), Vec::new());
    for (at, first) in firsts.iter().enumerate() {
        let (main, block, result) = (first + FUNCTIONS - 1, at + 1, at + 10);
        writeln!(callees, "fn{at} = colocated u0:{main}(i64, i64, i32) -> i64 system_v").unwrap();
        writeln!(cases, "block{block}: v{result} = call fn{at}(v0, v1, v2)").unwrap();
        writeln!(cases, "return v{result}").unwrap();
        table.push(format!("block{block}"));
    }
    format!(
        "function %program_count() -> i64 system_v {{
        block0: v0 = iconst.i64 {}
            return v0
        }}
        function %dispatch(i64, i64, i32, i32) -> i64 system_v {{
            {callees}
        block0(v0: i64, v1: i64, v2: i32, v3: i32):
            br_table v3, block1, [{}]
            {cases}
        }}",
        firsts.len(),
        table.join(", ")
    )
}
