//! An optimized program needs at most twice the stack of the plain one.

use probelf::cranelift::ObjectModule;
use probelf::cranelift::optimize::Settings;

use super::unit::*;
use crate::harness::*;
use crate::support::Sandbox;

/// Prints how many bytes of stack 200 levels of `walk` take. It recurses through `again`.
const MAIN: &str = r#"#include <stdio.h>
    struct page { long words[512]; };
    static _Alignas(16) struct page page;
    static char *top, *bottom;
    void walk(struct page *, long);
    void tick(void) {}
    void take(struct page copy) {}
    __attribute__((noinline)) void mark(char **place) { *place = __builtin_frame_address(0); }
    void again(struct page *page, long left) { if (left) walk(page, left - 1); else mark(&bottom); }
    int main(void) { mark(&top); walk(&page, 200); printf("%ld", top - bottom); }"#;

/// `walk` calls `helper`, which has this preamble and body, and then itself by way of C.
fn walking(own_slot: u32, preamble: &str, body: &str) -> Unit {
    Unit::parse(&format!(
        "function %helper(i64) system_v {{
            fn0 = u0:3() system_v
            {preamble}
        block0(v0: i64): {body} \n return }}
        function %walk(i64, i64) system_v {{
            ss0 = explicit_slot {own_slot}
            fn0 = colocated u0:0(i64) system_v
            fn1 = u0:2(i64, i64) system_v
        block0(v0: i64, v1: i64): call fn0(v0) \n call fn1(v0, v1) \n return }}
        function %again(i64, i64) system_v {{}}
        function %tick() system_v {{}}
        function %take(i64) system_v {{}}"
    ))
}

/// The stack that the plain and the optimized program take, and whether `helper` is inlined.
fn measure(unit: &Unit, architecture: &str) -> ([u64; 2], bool) {
    let mut is_inlined = false;
    let depths = [None, Some(unit.all_hot())].map(|profile| {
        let mut settings = Settings::default();
        (settings.growth_percent, settings.frame_growth) = (1000, 1 << 16);
        settings.guess_counts = profile.is_some();
        let builder = builder(isa(architecture, &[]), "unit");
        let (object, summary) = unit.compile(builder, profile.as_ref(), settings);
        is_inlined = summary.inlined_calls > 0;
        let sandbox = Sandbox::new();
        sandbox.write("unit.o", object);
        sandbox.write("main.c", MAIN);
        link(&sandbox, architecture, "gcc", "-O2 main.c unit.o");
        run(&sandbox, architecture).parse().unwrap()
    });
    (depths, is_inlined)
}

#[test]
#[ignore = "needs cross compilers and qemu; run `cargo xtask test`"]
fn a_recursive_caller_takes_in_no_frame_much_larger_than_its_own() {
    let loads = String::from_iter((1..80).map(|at| format!("v{at} = load.i64 v0+{}\n", 8 * at)));
    let stores = String::from_iter((1..80).map(|at| format!("store v{at}, v0+{}\n", 8 * at - 8)));
    let spills = format!("{loads} call fn0() \n {stores}");
    let slot = ("ss0 = explicit_slot 640", "v1 = stack_addr.i64 ss0 \n store v1, v0");
    let by_value = ("fn1 = u0:4(i64 sarg(4096)) system_v", "call fn1(v0)");
    for architecture in ARCHITECTURES {
        let shapes =
            [slot, ("", &spills)].into_iter().chain((architecture == HOST).then_some(by_value));
        for (preamble, body) in shapes {
            for (own_slot, has_room) in [(8, false), (8192, true)] {
                let ([plain, optimized], is_inlined) =
                    measure(&walking(own_slot, preamble, body), architecture);
                assert!(optimized <= 2 * plain, "{architecture} {preamble}: {plain} {optimized}");
                assert_eq!(is_inlined, has_room, "{architecture} {preamble}");
            }
        }
    }
}

#[test]
fn a_caller_may_take_in_the_frame_that_its_calls_had_below_them_anyway() {
    let unit = Unit::parse(
        "function %helper(i64) system_v {
            ss0 = explicit_slot 200
            fn0 = u0:2(i64) system_v
        block0(v0: i64): v1 = stack_addr.i64 ss0 \n call fn0(v1) \n return }
        function %outer(i64) system_v {
            fn0 = colocated u0:0(i64) system_v
        block0(v0: i64): call fn0(v0) \n return }
        function %outside(i64) system_v {}",
    );
    assert_eq!(unit.optimize(&unit.all_hot(), Settings::default()).1.inlined_calls, 1);
}

#[test]
fn a_frame_has_bytes_to_spare_only_if_its_calls_cannot_recurse() {
    let limit = "gv0 = vmctx \n stack_limit = gv0";
    for (last, limit, inlined) in [("memcpy", "", 1), ("qsort", "", 0), ("memcpy", limit, 0)] {
        let unit = Unit::parse(&format!(
            "function %helper(i64) system_v {{
                ss0 = explicit_slot 200
            block0(v0: i64): v1 = stack_addr.i64 ss0 \n store v1, v0 \n return }}
            function %outer(i64) system_v {{
                fn0 = colocated u0:0(i64) system_v
                fn1 = colocated u0:2(i64 vmctx) system_v
            block0(v0: i64): call fn0(v0) \n call fn1(v0) \n return }}
            function %unsampled(i64 vmctx) system_v {{
                {limit}
                fn0 = u0:3(i64) system_v
            block0(v0: i64): call fn0(v0) \n return }}
            function %{last}(i64) system_v {{}}"
        ));
        let profile = unit.profile(|name, _| Some(if name == "unsampled" { 0 } else { 1000 }));
        assert_eq!(unit.optimize(&profile, Settings::default()).1.inlined_calls, inlined, "{last}");
    }
}

/// The plain and the optimized frame of a function that calls one with 128 bytes of slots, does
/// `before`, calls an import with this convention, and then stores `v1` to `v10`.
fn frames(level: &str, before: &str, convention: &str) -> [u32; 2] {
    let stores = String::from_iter((1..=10).map(|at| format!("store v{at}, v0+{}\n", 8 * at)));
    let unit = Unit::parse(&format!(
        "function %import(i64) system_v {{}}
        function %helper(i64) system_v {{
            ss0 = explicit_slot 128
            fn0 = u0:0(i64) system_v
        block0(v0: i64): v1 = stack_addr.i64 ss0 \n call fn0(v1) \n return }}
        function %walk(i64) system_v {{
            fn0 = u0:1(i64) system_v
            fn1 = u0:0(i64) {convention}
        block0(v0: i64): call fn0(v0) \n {before} \n call fn1(v0) \n {stores} return }}"
    ));
    [unguessed(), Settings::default()].map(|settings| {
        let inner = ObjectModule::new(builder(isa(HOST, &[("opt_level", level)]), "unit"));
        let mut last = 0;
        let finished = unit.wrapped(inner, None, settings).finish_with(|_, _, _, code| {
            last = 16 + code.buffer.frame_layout().unwrap().frame_to_fp_offset;
            Ok(())
        });
        finished.unwrap();
        last
    })
}

#[test]
fn what_costs_a_plain_frame_nothing_makes_no_room() {
    let each = |make: fn(u32) -> String| String::from_iter((1..=10).map(make));
    // Threading makes parameters of the constants.
    let constants = format!(
        "v20 = load.i32 v0 \n v21 = iconst.i32 1 \n v22 = load.i32 v0+4
        brif v20, block1(v21), block1(v22)
        block1(v23: i32): {} brif v23, block3, block2
        block2: return
        block3:",
        each(|at| format!("v{at} = iconst.i64 {at}\n"))
    );
    let unread = each(|at| format!("v{at} = iconst.i64 1 \n v{at}00 = load.i64 v0+{}\n", 8 * at))
        + "call fn1(v0)\n"
        + &each(|at| format!("v{at}01 = bnot v{at}00\n"));
    let floats = each(|at| format!("v{at} = load.f64 v0+{}\n", 8 * at));
    for case @ (level, before, convention) in [
        ("none", &constants, "system_v"),
        ("none", &unread, "system_v"),
        ("speed", &floats, "windows_fastcall"),
    ] {
        let [plain, optimized] = frames(level, before, convention);
        assert!(optimized <= 2 * plain, "{plain} {optimized} {case:?}");
    }
}
