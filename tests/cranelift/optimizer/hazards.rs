//! What must not be inlined, and the budgets.

use probelf::cranelift::ObjectModule;
use probelf::cranelift::codegen::ir;
use probelf::cranelift::module::{FuncId, Module};
use probelf::cranelift::optimize::{Hazard, Settings, inline_call};
use probelf::profile::Profile;

use super::unit::*;
use crate::harness::*;
use crate::numbering::{block, call_in};
use crate::support::assert_contains;

/// `outer` returns what `callee` does.
fn calling(callee: &str, body: &str) -> Unit {
    Unit::parse(&format!(
        "function %outer(i64) -> i64 system_v {{
            fn0 = u0:1(i64) -> i64 system_v
        block0(v0: i64): v1 = call fn0(v0)
            return v1
        }}
        function %{callee}(i64) -> i64 system_v {{ {body} }}
        function %_setjmp(i64) -> i32 system_v {{}}
        function %jump_back(i64) system_v {{}}"
    ))
}

const IDENTITY: &str = "block0(v0: i64): return v0";
const PRINT_OUTER: &str = r#"long outer(long); int main(void) { printf("%ld", outer(1)); }"#;

#[test]
#[ignore = "needs a C compiler; run `cargo xtask test`"]
fn a_preemptible_callee_can_still_be_replaced() {
    let unit = calling("weak_callee", IDENTITY);
    let (object, summary) = unit.optimize(&unit.all_hot(), Settings::default());
    assert_eq!((summary.optimized, summary.inlined_calls), (2, 0));
    let main = format!("long weak_callee(long x) {{ return 42; }} {PRINT_OUTER}");
    assert_eq!(run_with_main(&object, &main), "42");
}

#[test]
#[ignore = "needs a C compiler; run `cargo xtask test`"]
fn a_comdat_callee_is_inlined_only_on_request() {
    let unit = calling("shared", IDENTITY);
    let other_copy = r#"asm(".section .text.shared,\"axG\",@progbits,shared,comdat\n"
                            ".weak shared\nshared: mov $42, %eax\nret\n.text");"#;
    for (is_allowed, printed) in [(false, "42"), (true, "1")] {
        let settings = settings(|it| it.inline_comdats = is_allowed);
        let mut module = unit.wrapped(host_module("unit"), Some(&unit.all_hot()), settings);
        let shared = id_of(&module, "shared");
        module.set_function_comdat(shared, "shared").unwrap();
        let object = module.finish().unwrap().0.finish().emit().unwrap();
        assert_eq!(run_with_main(&object, &format!("{other_copy} {PRINT_OUTER}")), printed);
    }
}

const JUMPING: &str = "ss0 = explicit_slot 200, align = 16
    fn0 = u0:2(i64) -> i32 system_v
    fn1 = u0:3(i64) system_v
block0(v0: i64):
    v1 = stack_addr.i64 ss0
    v2 = call fn0(v1)
    brif v2, block2, block1
block1:
    call fn1(v1)
    trap user1
block2:
    v3 = uextend.i64 v2
    return v3";

#[test]
#[ignore = "needs a C compiler; run `cargo xtask test`"]
fn a_function_that_calls_setjmp_is_left_as_it_is() {
    let unit = calling("jumping", JUMPING);
    let (object, summary) = unit.optimize(&unit.all_hot(), Settings::default());
    assert_eq!((summary.profiled, summary.optimized, summary.inlined_calls), (2, 1, 0));
    let jump_back = "#include <setjmp.h>\nvoid jump_back(jmp_buf to) { _longjmp(to, 7); }";
    assert_eq!(run_with_main(&object, &format!("{jump_back} {PRINT_OUTER}")), "7");
}

/// What `inline_call` says of the call in the first function's entry block. The wrapper must agree.
#[track_caller]
fn verdict(unit: &Unit) -> Result<(), Hazard> {
    let mut module = host_module("unit");
    unit.declare(&mut module);
    let mut caller = unit.0[0].clone();
    let call = call_in(&caller, block(0));
    let verdict = inline_call(&module, &mut caller, call, &unit.0[1], None).unwrap();
    assert_eq!(caller == unit.0[0], verdict.is_err());
    let (_, summary) = unit.optimize(&unit.all_hot(), Settings::default());
    assert_eq!(summary.inlined_calls, usize::from(verdict.is_ok()));
    verdict
}

#[test]
fn a_callee_that_depends_on_being_called_is_refused() {
    assert_eq!(verdict(&calling("plain", IDENTITY)), Ok(()));
    assert_eq!(verdict(&calling("weak_callee", IDENTITY)), Err(Hazard::Replaceable));
    assert_eq!(verdict(&calling("jumping", JUMPING)), Err(Hazard::HiddenControlFlow));
    for what in ["frame_pointer", "stack_pointer", "return_address"] {
        let body = format!("block0(v0: i64): v1 = get_{what}.i64 \n return v1");
        assert_eq!(verdict(&calling("reader", &body)), Err(Hazard::OwnFrame), "{what}");
    }
}

#[test]
fn a_structure_passed_by_value_keeps_its_copy() {
    let unit = Unit::parse(
        "function %outer(i64) system_v {
            fn0 = u0:1(i64 sarg(16)) system_v
        block0(v0: i64): call fn0(v0)
            return
        }
        function %overwrite(i64 sarg(16)) system_v {
        block0(v0: i64): store v0, v0
            return
        }",
    );
    assert_eq!(verdict(&unit), Err(Hazard::SpecialParameter));
}

/// `outer` has a handler round a call of `middle`, which makes this call.
fn catching(preamble: &str, call: &str) -> Unit {
    Unit::parse(&format!(
        "function %outer(i64) tail {{
            sig0 = (i64) tail
            fn0 = u0:1 sig0
        block0(v0: i64): try_call fn0(v0), sig0, block1, [context v0, tag0: block1]
        block1: return
        }}
        function %middle(i64) tail {{
            {preamble}
            fn0 = u0:2 sig0
        block0(v0: i64): {call}
            return
        }}
        function %thrower() tail {{}}"
    ))
}

#[test]
fn handlers_do_not_come_to_serve_another_convention() {
    assert_eq!(verdict(&catching("sig0 = () tail", "call fn0()")), Ok(()));
    assert_eq!(
        verdict(&catching("sig0 = () fast", "call fn0()")),
        Err(Hazard::ExceptionConvention)
    );
}

#[test]
fn one_frame_does_not_both_clean_up_and_catch() {
    for handlers in ["context v0, tag1: block1", "tag1: block1", "default: block1"] {
        let call = format!("try_call fn0(), sig0, block1, [{handlers}] \n block1:");
        assert_eq!(verdict(&catching("sig0 = () tail", &call)), Err(Hazard::NestedHandlers));
    }
}

#[test]
fn a_stack_map_does_not_come_under_a_handler() {
    let call = "call fn0(), stack_map=[i64 @ ss0+0]";
    let unit = catching("ss0 = explicit_slot 8 \n sig0 = () tail", call);
    assert_eq!(verdict(&unit), Err(Hazard::StackMap));
}

#[test]
fn a_stack_map_is_not_handed_to_a_call_that_cannot_keep_it() {
    for (parameter, call, expected) in [
        ("i64", "call fn0(v0)", Ok(())),
        ("i64 sarg(16)", "call fn0(v0)", Err(Hazard::StackMap)),
        (
            "i64",
            "try_call fn0(v0), sig0, block1, [default: block1] \n block1:",
            Err(Hazard::StackMap),
        ),
    ] {
        let unit = Unit::parse(&format!(
            "function %holder(i64) system_v {{
                ss0 = explicit_slot 8
                fn0 = u0:1(i64) system_v
            block0(v0: i64): call fn0(v0), stack_map=[i64 @ ss0+0] \n return }}
            function %middle(i64) system_v {{
                sig0 = ({parameter}) system_v
                fn0 = u0:2 sig0
            block0(v0: i64): {call} \n return }}
            function %last({parameter}) system_v {{}}"
        ));
        assert_eq!(verdict(&unit), expected, "{parameter} {call}");
    }
}

#[test]
fn the_address_of_a_thread_local_is_not_kept_across_a_call() {
    let getter = "gv0 = symbol tls userextname0 \n fn0 = u1:2()
        block0(v0: i64): v1 = tls_value.i64 gv0 \n return v1";
    let mut unit = calling("getter", getter);
    assert_eq!(verdict(&unit), Ok(()));
    let text = unit.0[0].to_string().replace("return v1", "call fn1(v1) \n return v1");
    unit.0[0] = parse(&text.replace("block0", "fn1 = u0:3(i64) system_v \n block0"));
    assert_eq!(verdict(&unit), Err(Hazard::ThreadLocal));
}

#[test]
fn many_handlers_are_not_copied_to_many_calls() {
    for (calls, expected) in [(1, Ok(())), (2, Err(Hazard::Bulky))] {
        let mut unit = catching("sig0 = () tail", &"call fn0()\n".repeat(calls));
        let handlers = Vec::from_iter((0..40).map(|tag| format!("tag{tag}: block1"))).join(", ");
        unit.0[0] = parse(&unit.0[0].to_string().replace("tag0: block1", &handlers));
        assert_eq!(verdict(&unit), expected);
    }
}

/// One round of Cranelift's optimizer removes the load, and a second would take the store for dead.
#[test]
#[ignore = "needs a C compiler; run `cargo xtask test`"]
fn a_store_that_a_call_in_its_loop_reads_is_kept() {
    let unit = Unit::parse(
        "function %count(i64, i64) system_v {
            fn0 = u0:1() system_v
        block0(v0: i64, v1: i64): jump block1(v1)
        block1(v2: i64): store notrap v2, v0 \n brif v2, block2, block3
        block2: call fn0() \n v3 = iconst.i64 1 \n v4 = isub v2, v3 \n jump block1(v4)
        block3: v5 = load.i64 notrap v0 \n v6 = bnot v5 \n store notrap v6, v0 \n return }
        function %show() system_v {}",
    );
    let main = r#"long place; void count(long *, long); void show(void) { printf("%ld", place); }
        int main(void) { count(&place, 3); show(); }"#;
    let hot = unit.all_hot();
    let other =
        unit.wrapped(reference_module(isa(HOST, &[]), "unit"), Some(&hot), Settings::default());
    let other = other.finish().unwrap().0.finish().emit().unwrap();
    for object in [unit.optimize(&hot, Settings::default()).0, other] {
        assert_eq!(run_with_main(&object, main), "321-1");
    }
}

/// Ten functions that each call `callee`, which has this stack slot and this many multiplications.
fn fan_in(slot: u32, length: u32) -> Unit {
    let steps = (0..length).map(|at| format!("v{} = imul v{at}, v{at}\n", at + 1));
    let callee = format!(
        "function %callee(i64) -> i64 system_v {{
            ss0 = explicit_slot {slot}
        block0(v0: i64): {} return v{length}
        }}",
        String::from_iter(steps)
    );
    let callers = (0..10).map(|at| {
        format!(
            "function %caller{at}(i64) -> i64 system_v {{
                fn0 = colocated u0:0(i64) -> i64 system_v
            block0(v0: i64): v1 = call fn0(v0)
                v2 = call fn0(v1)
                return v2
            }}"
        )
    });
    Unit::parse(&(callee + &String::from_iter(callers)))
}

#[test]
fn no_frame_grows_by_more_than_its_budget() {
    let unit = fan_in(200, 1);
    for (budget, copies) in [(199, 0), (256, 1), (400, 2)] {
        let settings = settings(|it| it.frame_growth = budget);
        let module = unit.wrapped(host_module("unit"), Some(&unit.all_hot()), settings);
        let mut slots = Vec::new();
        let note = |_: &mut ObjectModule, id: FuncId, function: &ir::Function, _: &_| {
            slots.extend((id.as_u32() > 0).then_some(function.sized_stack_slots.len()));
            Ok(())
        };
        module.finish_with(note).unwrap();
        assert_eq!(slots, [copies; 10], "{budget}");
    }
}

#[test]
fn the_code_grows_by_no_more_than_its_budget() {
    // The unit has about 1060 instructions, and each copy adds about 1000.
    let unit = fan_in(0, 1000);
    let mut counts = (1000..).step_by(100);
    let profile = unit.profile(|_, _| counts.next());
    for (percent, copies) in [(0, 0), (50, 0), (100, 1), (300, 3)] {
        let settings = settings(|it| it.growth_percent = percent);
        assert_eq!(unit.optimize(&profile, settings).1.inlined_calls, copies, "{percent}");
    }
}

#[test]
fn a_stale_function_is_reported_and_compiled_as_without_a_profile() {
    let branching = "block0(v0: i64): brif v0, block1, block2
        block1: return v0
        block2: v1 = iconst.i64 5
            return v1";
    let (unit, former) = (calling("changed", branching), calling("changed", IDENTITY));
    let code_of_changed = |profile: Option<&Profile>| {
        let mut bytes = Vec::new();
        let module = unit.wrapped(host_module("unit"), profile, Settings::default());
        let (_, summary) = module
            .finish_with(|module, id, _, code| {
                if module.declarations().get_function_decl(id).linkage_name(id) == "changed" {
                    bytes.extend(code.code_buffer());
                }
                Ok(())
            })
            .unwrap();
        (bytes, summary)
    };
    let (code, summary): (Vec<u8>, _) = code_of_changed(Some(&former.all_hot()));
    assert_eq!((summary.profiled, summary.optimized, summary.stale.len()), (1, 2, 1));
    assert_contains(&summary.stale[0].to_string(), "changed");
    assert_eq!(code, code_of_changed(None).0);
}

/// How many loads are left after the pass, of a function that loads from `v0` before and after `between`.
fn loads_left(between: &str, level: &str) -> usize {
    let unit = Unit::parse(&format!(
        "function %f(i64, i64) -> i32 system_v {{
            fn0 = u0:0(i64, i64) -> i32 system_v
        block0(v0: i64, v1: i64): v2 = load.i32 v0+4
            {between}
            v3 = load.i32 v0+4
            v4 = isub v2, v3
            return v4
        }}"
    ));
    let inner = ObjectModule::new(builder(isa(HOST, &[("opt_level", level)]), "unit"));
    let mut module = unit.wrapped(inner, None, settings(|it| it.growth_percent = 0));
    module.dump_passes(id_of(&module, "f"));
    let snapshots = module.finish().unwrap().1.snapshots;
    let after = snapshots.iter().find(|it| it.after == "loads").unwrap();
    after.body.to_string().matches("= load").count()
}

#[test]
fn a_load_goes_only_if_nothing_can_have_changed_its_memory() {
    for (between, left) in [
        ("", 1),
        ("trapz v1, user1", 1),
        ("store v2, v0 \n store v1, v0+8", 1),
        ("brif v1, block1, block2 \n block1: store v2, v0 \n jump block2 \n block2:", 1),
        ("store v1, v0", 2),
        ("istore8 v1, v0+7", 2),
        ("store v2, v1", 2),
        ("brif v1, block1, block2 \n block1: store v2, v1 \n jump block2 \n block2:", 2),
        ("v5 = call fn0(v1, v1)", 2),
        ("fence", 2),
        ("sequence_point", 2),
        ("v5 = atomic_load.i32 v1", 2),
        ("v5 = atomic_rmw.i32 add v0, v2", 2),
    ] {
        assert_eq!(loads_left(between, "speed"), left, "{between}");
    }
    assert_eq!(loads_left("", "none"), 2);
}

#[test]
#[ignore = "needs a C compiler; run `cargo xtask test`"]
fn a_loop_that_waits_for_a_signal_handler_ends() {
    let unit = Unit::parse(
        "function %read(i64) -> i32 system_v { block0(v0: i64): v1 = load.i32 v0 \n return v1 }
        function %wait_for(i64, i64) -> i64 system_v {
            fn0 = colocated u0:0(i64) -> i32 system_v
        block0(v0: i64, v1: i64): brif v1, block1(v1), block1(v0)
        block1(v2: i64): v3 = load.i32 v2
            jump block2(v2, v1)
        block2(v4: i64, v5: i64): v6 = load.i32 v4
            v7 = icmp eq v6, v3
            v8 = iadd v5, v4
            brif v7, block2(v4, v8), block3
        block3: v9 = call fn0(v4)
            v10 = icmp eq v9, v6
            brif v10, block3, block4
        block4: return v8
        }",
    );
    let main = "#include <signal.h>\n#include <unistd.h>
        long wait_for(volatile int *, long);
        static volatile int ticks;
        static void tick(int signal) { if (++ticks > 500) _exit(1); }
        int main(void) { signal(SIGALRM, tick); ualarm(10000, 10000); wait_for(&ticks, 0); }";
    let builder = builder(isa(HOST, &[("opt_level", "speed")]), "unit");
    let (object, summary) = unit.compile(builder, None, Settings::default());
    assert_eq!((summary.inlined_calls, run_with_main(&object, main).as_str()), (1, ""));
}

#[test]
fn a_constant_that_is_added_to_itself_is_no_step_of_a_counter() {
    let unit = Unit::parse(
        "function %f() -> i64 { block0: v0 = iconst.i64 21 \n v1 = iadd v0, v0 \n return v1 }",
    );
    let builder = builder(isa(HOST, &[("opt_level", "none")]), "unit");
    assert_eq!(unit.compile(builder, None, Settings::default()).1.optimized, 1);
}
