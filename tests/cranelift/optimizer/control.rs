//! What the front end can tell the optimizer, and what it is told back.

use std::num::NonZeroUsize;

use probelf::cranelift::ObjectModule;
use probelf::cranelift::codegen::Context;
use probelf::cranelift::module::{FuncId, Linkage, Module};
use probelf::cranelift::optimize::{Obstacle, OptimizingModule, Settings, Summary, Treatment};

use super::unit::*;
use crate::harness::*;
use crate::support::assert_contains;

/// `outer` calls `middle`, which calls `leaf`. `middle` also has these instructions.
fn chain(extra: &str) -> Unit {
    Unit::parse(&format!(
        "function %leaf(i64) -> i64 system_v {{ block0(v0: i64): v1 = bnot v0 \n return v1 }}
        function %middle(i64) -> i64 system_v {{
            fn0 = colocated u0:0(i64) -> i64 system_v
        block0(v0: i64): v1 = call fn0(v0) \n {extra} \n return v1 }}
        function %outer(i64) -> i64 system_v {{
            fn0 = colocated u0:1(i64) -> i64 system_v
        block0(v0: i64): v1 = call fn0(v0) \n return v1 }}"
    ))
}

/// How many calls `middle` and `outer` still make, and the summary.
fn calls_left(module: OptimizingModule<ObjectModule>) -> ([usize; 2], Summary) {
    let mut calls = [0; 3];
    let finished = module.finish_with(|_, id, _, code| {
        calls[id.as_u32() as usize] = code.buffer.relocs().len();
        Ok(())
    });
    ([calls[1], calls[2]], finished.unwrap().1)
}

#[test]
fn each_treatment_does_what_it_says() {
    let unit = chain("");
    let hot = unit.all_hot();
    let never_ran = unit.profile(|name, _| Some((name == "leaf").into()));
    for (name, treatment, profile, expected) in [
        // Nothing calls `middle` any more, so its own copy takes in nothing.
        ("leaf", Treatment::ByProfile, Some(&hot), [1, 0]),
        ("leaf", Treatment::ByProfile, None, [1, 1]),
        ("leaf", Treatment::NeverInline, Some(&hot), [1, 1]),
        ("middle", Treatment::NeverInline, Some(&hot), [0, 1]),
        ("middle", Treatment::LeaveAlone, Some(&hot), [1, 1]),
        ("leaf", Treatment::AlwaysInline, None, [0, 1]),
        ("leaf", Treatment::AlwaysInline, Some(&never_ran), [0, 1]),
    ] {
        let mut module = unit.wrapped(host_module("unit"), profile, unguessed());
        module.set_treatment(id_of(&module, name), treatment);
        let (calls, summary) = calls_left(module);
        assert_eq!(calls, expected, "{name} {treatment:?}");
        let obstacles = Vec::from_iter(summary.left_alone.iter().map(|it| &it.obstacle));
        assert_eq!(obstacles == [&Obstacle::Asked], treatment == Treatment::LeaveAlone);
    }
}

#[test]
fn by_default_what_has_no_counts_is_guessed() {
    let unit = chain("");
    let idle = unit.profile(|name, _| Some((name == "leaf").into()));
    // An exact profile that shows a function idle keeps it from inlining, but not from the passes.
    for (profile, calls) in [(None, [0, 0]), (Some(&idle), [1, 1])] {
        let mut module = OptimizingModule::new(host_module("unit"));
        if let Some(profile) = profile {
            module = module.with_profile(profile.clone());
        }
        unit.define(&mut module);
        let (left, summary) = calls_left(module);
        assert_eq!((left, summary.optimized), (calls, 3));
    }
}

#[test]
fn always_inline_passes_the_budget_but_no_hazard() {
    let steps = String::from_iter((2..500).map(|at| format!("v{at} = load.i64 v0+{at}\n")));
    for (extra, expected) in [(&*steps, 0), ("v2 = get_return_address.i64 \n store v2, v0", 1)] {
        let settings = settings(|it| it.growth_percent = 0);
        let mut module = chain(extra).wrapped(host_module("unit"), None, settings);
        for name in ["leaf", "middle"] {
            module.set_treatment(id_of(&module, name), Treatment::AlwaysInline);
        }
        assert_eq!(calls_left(module).0, [0, expected]);
    }
}

#[test]
fn a_forced_frame_that_is_too_large_does_not_take_the_others_with_it() {
    let unit = Unit::parse(
        "function %small(i64) { block0(v0: i64): store v0, v0 \n return }
        function %large(i64) { ss0 = explicit_slot 512
        block0(v0: i64): v1 = stack_addr.i64 ss0 \n store v1, v0 \n return }
        function %outer(i64) { fn0 = colocated u0:0(i64) \n fn1 = colocated u0:1(i64)
        block0(v0: i64): call fn0(v0) \n call fn1(v0) \n call fn0(v0) \n return }",
    );
    let mut module = unit.wrapped(host_module("unit"), None, Settings::default());
    for name in ["small", "large"] {
        module.set_treatment(id_of(&module, name), Treatment::AlwaysInline);
    }
    let (calls, summary) = calls_left(module);
    assert_eq!((calls[1], summary.inlined_calls), (1, 2));
}

#[test]
fn what_is_not_listed_leaves_its_function_as_it_came() {
    let flags = [("enable_pinned_reg", "true"), ("has_cmpxchg16b", "true")];
    for (extra, what) in [
        ("set_pinned_reg v1", "the instruction `set_pinned_reg`"),
        ("v2 = iconcat v1, v0 \n atomic_store v2, v0", "a 128-bit `atomic_store`"),
        ("call_indirect sig1, v0()", "the convention `preserve_all`"),
    ] {
        let text = chain("fence").0.iter().map(ToString::to_string).collect::<String>();
        let text = text
            .replace("    fn0 = colocated u0:0", "sig1 = () preserve_all\nfn0 = colocated u0:0");
        let unit = Unit::parse(&text.replace("fence", extra));
        let middle = |profile| {
            let inner = ObjectModule::new(builder(isa(HOST, &flags), "unit"));
            let mut bytes = Vec::<u8>::new();
            let module = unit.wrapped(inner, profile, Settings::default());
            let finished = module.finish_with(|_, id, _, code| {
                bytes.extend(code.code_buffer().iter().filter(|_| id.as_u32() == 1));
                Ok(())
            });
            let summary = finished.unwrap().1;
            (bytes, summary)
        };
        let hot = unit.all_hot();
        let ((plain, _), (optimized, summary)) = (middle(None), middle(Some(&hot)));
        assert!(plain == optimized && (summary.optimized, summary.inlined_calls) == (2, 0));
        assert_contains(
            &summary.to_string(),
            &format!("left `middle` alone: it has {what}, which"),
        );
    }
}

/// Threading lets the products of `block1` serve `block3` too, and so keeps them across the call.
#[test]
fn a_function_whose_frame_would_double_is_compiled_as_it_came() {
    let products = |first: u32| {
        String::from_iter((0..24).map(|at| {
            let (factor, product) = (first + 2 * at, first + 2 * at + 1);
            let constant = format!("v{factor} = iconst.i64 {}", 1001 + 2 * at);
            format!(
                "{constant} \n v{product} = imul v0, v{factor} \n store v{product}, v0+{}\n",
                8 * at
            )
        }))
    };
    let unit = Unit::parse(&format!(
        "function %f(i64) system_v {{
            fn0 = u0:1() system_v
        block0(v0: i64): v1 = iconst.i8 0 \n brif v0, block1, block2(v1)
        block1: {} call fn0() \n v2 = iconst.i8 1 \n jump block2(v2)
        block2(v3: i8): brif v3, block3, block4
        block3: {} return
        block4: return }}
        function %outside() system_v {{}}",
        products(100),
        products(200)
    ));
    let (object, summary) = unit.optimize(&unit.all_hot(), Settings::default());
    let obstacles = Vec::from_iter(summary.left_alone.iter().map(|it| &it.obstacle));
    assert_eq!((obstacles, summary.optimized), (vec![&Obstacle::FrameTooLarge], 0));
    // This is the code that was compiled to measure the plain frame.
    assert!(object == unit.compile(builder(isa(HOST, &[]), "unit"), None, unguessed()).0);
}

/// Each copy of `large` brings its slot, and together they are more than a frame can hold.
#[test]
fn a_function_that_no_longer_compiles_is_compiled_as_it_came() {
    let unit = Unit::parse(&format!(
        "function %large(i64) {{ ss0 = explicit_slot 100000000
        block0(v0: i64): v1 = stack_addr.i64 ss0 \n store v1, v0 \n return }}
        function %outer(i64) {{ fn0 = colocated u0:0(i64)
        block0(v0: i64): {} return }}",
        "call fn0(v0) \n".repeat(50)
    ));
    let wrapped = |verify_passes| {
        let mut module = unit.wrapped(host_module("unit"), None, Settings::default());
        module.set_treatment(id_of(&module, "large"), Treatment::AlwaysInline);
        module.with_settings(settings(|it| it.verify_passes = verify_passes))
    };
    let (calls, summary) = calls_left(wrapped(false));
    assert_eq!((calls[0], summary.inlined_calls), (50, 0));
    assert!(matches!(&summary.left_alone[..], [it] if matches!(it.obstacle, Obstacle::Failed(_))));
    assert_contains(
        &summary.to_string(),
        "left `outer` alone: its optimized form does not compile",
    );
    assert_eq!(wrapped(true).finish().err().unwrap().name, "outer");
}

#[test]
fn a_function_can_be_seen_after_each_pass() {
    let unit = chain("");
    let mut module = unit.wrapped(host_module("unit"), Some(&unit.all_hot()), Settings::default());
    module.dump_passes(id_of(&module, "outer"));
    let snapshots = module.finish().unwrap().1.snapshots;
    let seen = snapshots.iter().map(|it| {
        format!("{}{}", it.after, if it.body.to_string().contains("bnot") { "+" } else { "" })
    });
    assert_eq!(
        Vec::from_iter(seen).join(", "),
        "the front end, simplification, parameters, threading, inlining+, threading+, parameters+, \
         loads+, simplification+, cases+, fusion+, sinking+, spilling+, layout+"
    );
}

#[test]
#[ignore = "needs a C compiler; run `cargo xtask test`"]
fn by_default_addresses_rise_in_the_order_of_definition() {
    let names = ["never", "raw", "seldom", "busy", "last"];
    let unit =
        Unit::parse(&names.map(|it| format!("function %{it}() {{ block0: return }}")).concat());
    let profile = unit
        .profile(|name, _| Some(if name == "busy" { 1 << 30 } else { (name != "never").into() }));
    let mut module = OptimizingModule::new(host_module("unit")).with_profile(profile);
    unit.declare(&mut module);
    for (id, function) in unit.bodies() {
        match &*name_of(function) {
            "raw" | "last" => module.define_function_bytes(id, 1, &[0xc3], &[]).unwrap(),
            _ => _ = define(&mut module, id, function.clone()),
        }
    }
    let object = module.finish().unwrap().0.finish().emit().unwrap();
    let main = r#"void never(), raw(), seldom(), busy(), last();
        void *volatile table[] = {never, raw, seldom, busy, last};
        int main(void) { for (int i = 0; i < 4; i++) printf("%d", table[i] < table[i + 1]); }"#;
    assert_eq!(run_with_main(&object, main), "1111");
}

fn finished<M: Module + 'static>(
    inner: M,
    unwrap: impl Fn(M) -> ObjectModule,
) -> Result<Vec<u8>, String> {
    let unit = chain("");
    let module = unit.wrapped(inner, Some(&unit.all_hot()), Settings::default());
    let (module, summary) = module.finish().map_err(|error| error.to_string())?;
    assert_eq!(summary.inlined_calls, 2);
    Ok(unwrap(module).finish().emit().unwrap())
}

#[test]
fn a_batch_goes_through_the_optimizer() {
    let unit = chain("");
    let ids = Vec::from_iter(unit.bodies().map(|(id, _)| id));
    let build = |id: FuncId, context: &mut Context| {
        context.func = unit.0[id.as_u32() as usize].clone();
        Ok(())
    };
    for threads in [1, 3].map(|it| NonZeroUsize::new(it).unwrap()) {
        let mut module = OptimizingModule::new(host_module("unit")).with_profile(unit.all_hot());
        unit.declare(&mut module);
        module.define_functions(&ids, threads, build).unwrap();
        assert!(module.define_functions(&ids[..1], threads, build).is_err());
        let object = module.finish().unwrap().0.finish().emit().unwrap();
        assert!(Ok(object) == finished(host_module("unit"), |it| it));
    }
}

#[test]
fn nothing_is_defined_behind_the_wrapper_s_back() {
    let mut module = OptimizingModule::new(host_module("unit"));
    let function = parse("function %f() { block0: return }");
    let id = declare(&mut module, Linkage::Export, &function);
    let inner: &mut ObjectModule = &mut module;
    let single = inner.define_function(id, &mut Context::for_function(function.clone()));
    for refusal in [single, inner.define_functions(&[id], NonZeroUsize::MIN, |_, _| Ok(()))] {
        assert_contains(&refusal.unwrap_err().to_string(), "define it in the wrapper");
    }
    define(&mut module.finish().unwrap().0, id, function);
}

#[test]
fn a_boxed_module_gives_the_same_object_or_an_error() {
    trait Backend: Module {
        fn into_module(self: Box<Self>) -> ObjectModule;
    }
    impl Backend for ObjectModule {
        fn into_module(self: Box<Self>) -> ObjectModule {
            *self
        }
    }
    let direct = finished(host_module("unit"), |it| it);
    assert!(direct.is_ok() && finished(Box::new(host_module("unit")), |it| *it) == direct);

    let hidden = |probes, counters| {
        let mut builder = builder(isa(HOST, &[]), "unit");
        builder.probes(probes).counters(counters);
        finished(Box::new(ObjectModule::new(builder)) as Box<dyn Backend>, Backend::into_module)
    };
    assert_contains(&hidden(true, false).unwrap_err(), "would get its probes wrong");
    assert_contains(&hidden(false, true).unwrap_err(), "would get its counters wrong");
    assert!(hidden(false, false).is_ok());

    // Guessing is only a default, and gives way.
    let mut module = OptimizingModule::new(Box::new(host_module("unit")) as Box<dyn Backend>);
    chain("").define(&mut module);
    assert_eq!(module.finish().unwrap().1.optimized, 0);
}
