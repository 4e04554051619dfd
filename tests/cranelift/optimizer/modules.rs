//! The wrapper over each kind of module, on any number of threads, and its errors.

use std::num::NonZeroUsize;

use object::{Object, ObjectSymbol};
use probelf::cranelift::codegen::isa;
use probelf::cranelift::codegen::settings::Flags;
use probelf::cranelift::module::{FuncId, Linkage, Module, ModuleError};
use probelf::cranelift::optimize::{OptimizingModule, Settings};
use probelf::cranelift::{ObjectModule, codegen};
use probelf::profile::Profile;

use super::generated::random_profile;
use super::generator::generate;
use super::unit::*;
use crate::counters::run_counted;
use crate::harness::*;
use crate::support::{Sandbox, assert_contains};

/// `sum(n)` adds up the squares from `n` down to 1. It leaves the last in `first`, and the sum in
/// `second`.
pub const SQUARES: &str = "function %sum(i64) -> i64 system_v {
    gv0 = symbol u1:1
    fn0 = colocated u0:1(i64) -> i64 system_v
block0(v0: i64):
    v1 = iconst.i64 0
    jump block1(v0, v1)
block1(v2: i64, v3: i64):
    v4 = call fn0(v2)
    v5 = iadd v3, v4
    v6 = iconst.i64 1
    v7 = isub v2, v6
    brif v7, block1(v7, v5), block2
block2:
    v8 = symbol_value.i64 gv0
    store v5, v8
    return v5
}
function %local_square(i64) -> i64 system_v {
    gv0 = symbol u1:0
block0(v0: i64):
    v1 = imul v0, v0
    v2 = symbol_value.i64 gv0
    store v1, v2
    return v1
}";

pub const SQUARES_MAIN: &str = r#"long first, second, sum(long);
    int main(void) { long all = sum(10); printf("%ld %ld %ld", all, first, second); }"#;

fn threads(count: usize) -> Settings {
    settings(|it| it.threads = NonZeroUsize::new(count).unwrap())
}

#[test]
#[ignore = "needs a C compiler; run `cargo xtask test`"]
fn cranelift_s_own_object_module_can_be_wrapped() {
    let unit = Unit::parse(SQUARES);
    for as_bytes in [false, true] {
        let inner = reference_module(isa(HOST, &[]), "unit");
        let settings = settings(|it| it.define_as_bytes = as_bytes);
        let mut seen = Vec::new();
        let (module, summary) = unit
            .wrapped(inner, Some(&unit.all_hot()), settings)
            .finish_with(|_, id, _, code| {
                seen.push((id.as_u32(), code.buffer.call_sites().count()));
                Ok(())
            })
            .unwrap();
        assert_eq!((summary.inlined_calls, seen), (1, vec![(0, 0), (1, 0)]));
        assert_eq!(run_with_main(&module.finish().emit().unwrap(), SQUARES_MAIN), "385 1 385");
    }
}

#[test]
#[ignore = "needs LLVM and its profile runtime; run `cargo xtask test`"]
fn a_profile_from_linux_steers_a_mach_o_build() {
    let unit = Unit::parse(SQUARES);
    let mut counting = builder(isa(HOST, &[]), "squares.c");
    counting.counters(true).unique_local_names(true);
    let sandbox = Sandbox::new();
    sandbox.write("unit.o", unit.compile(counting, None, Settings::default()).0);
    sandbox.write("main.c", format!("#include <stdio.h>\n{SQUARES_MAIN}"));
    let (_, profile) = run_counted(&sandbox, "lld", "main.c unit.o");

    for (unit_name, profiled) in [("squares.c", 2), ("other.c", 1)] {
        let flags = Flags::new(codegen::settings::builder());
        let mac = isa::lookup_by_name("aarch64-apple-darwin").unwrap().finish(flags).unwrap();
        let settings = settings(|it| it.unit_name = unit_name.into());
        let module = unit.wrapped(reference_module(mac, "unit"), Some(&profile), settings);
        let (module, summary) = module.finish().unwrap();
        assert_eq!((summary.profiled, summary.inlined_calls), (profiled, 1), "{unit_name}");
        assert!(module.finish().emit().unwrap().starts_with(b"\xcf\xfa\xed\xfe"));
    }
}

#[test]
fn the_object_is_the_same_on_any_number_of_threads() {
    let unit = generate(3, 2);
    for profile in [None, Some(random_profile(&unit, 3, 16))] {
        let [(one, summary), (two, _), (seven, _)] = [1, 2, 7].map(|count| {
            unit.compile(builder(isa(HOST, &[]), "unit"), profile.as_ref(), threads(count))
        });
        assert!(summary.inlined_calls > 0);
        assert!(one == two && one == seven);
    }
}

#[test]
fn without_a_profile_or_guessing_the_wrapper_changes_nothing() {
    let unit = generate(4, 2);
    let mut settings = threads(2);
    settings.guess_counts = false;
    for (probes, counters) in [(true, false), (false, false), (true, true)] {
        let [mut bare, inner] = [(); 2].map(|()| {
            let mut builder = builder(isa(HOST, &[]), "unit");
            builder.probes(probes).counters(counters);
            ObjectModule::new(builder)
        });
        unit.define(&mut bare);
        let (wrapped, _) = unit.wrapped(inner, None, settings.clone()).finish().unwrap();
        let [bare, wrapped] = [bare, wrapped].map(|it| it.finish().emit().unwrap());
        assert!(bare == wrapped, "probes {probes}, counters {counters}");
    }

    let [mut bare, inner] = [(); 2].map(|()| reference_module(isa(HOST, &[]), "unit"));
    unit.define(&mut bare);
    let (wrapped, _) = unit.wrapped(inner, None, settings).finish().unwrap();
    assert!(bare.finish().emit().unwrap() == wrapped.finish().emit().unwrap());
}

#[test]
fn a_function_that_is_inlined_everywhere_is_still_defined() {
    let unit = Unit::parse(SQUARES);
    let (object, summary) = unit.optimize(&unit.all_hot(), Settings::default());
    let file = object::File::parse(&*object).unwrap();
    assert!(summary.inlined_calls == 1 && file.symbol_by_name("local_square").unwrap().size() > 0);
}

const EMPTY: &str = "function %f() system_v { block0: return }";

#[test]
fn what_cannot_be_defined_is_refused_at_once() {
    let mut module = OptimizingModule::new(host_module("unit"));
    let defined = add(&mut module, Linkage::Export, EMPTY);
    let imported = import(&mut module, "g", "() system_v");
    let mut refusals = |id| {
        let mut context = codegen::Context::for_function(parse(EMPTY));
        let by_body = module.define_function(id, &mut context).unwrap_err();
        [by_body, module.define_function_bytes(id, 1, &[0xc3], &[]).unwrap_err()]
    };
    use ModuleError::{DuplicateDefinition, InvalidImportDefinition, Undeclared};
    assert!(refusals(defined).iter().all(|it| matches!(it, DuplicateDefinition(f) if f == "f")));
    assert!(refusals(imported).iter().all(|it| matches!(it, InvalidImportDefinition(_))));
    assert!(refusals(FuncId::from_u32(9)).iter().all(|it| matches!(it, Undeclared(_))));
    assert_eq!(module.finish().unwrap().1.functions, 1);
}

#[test]
fn a_function_defined_as_bytes_cannot_be_given_a_body_too() {
    let mut module = OptimizingModule::new(host_module("unit"));
    let id = declare(&mut module, Linkage::Export, &parse(EMPTY));
    module.define_function_bytes(id, 1, &[0xc3], &[]).unwrap();
    define(&mut module, id, parse(EMPTY));
    let error = module.finish().err().unwrap();
    assert!(matches!(error.cause, ModuleError::DuplicateDefinition(_)), "{error}");
}

#[test]
fn the_first_invalid_function_is_named_on_any_number_of_threads() {
    // The larger of the two is the first that a thread takes.
    let unit = Unit::parse(&format!(
        "{EMPTY}
        function %small() -> i64 system_v {{ block0: return }}
        function %large() -> i64 system_v {{ block0: {} return }}",
        "nop\n".repeat(50)
    ));
    let message = |profile: Option<&Profile>, count| {
        let error = unit.wrapped(host_module("unit"), profile, threads(count)).finish().err();
        error.unwrap().to_string()
    };
    let first = message(None, 1);
    assert_contains(&first, "function `small`: ");
    for count in [1, 2, 7] {
        assert_eq!([message(None, count), message(Some(&unit.all_hot()), count)], [&*first; 2]);
    }
}

#[test]
fn an_error_of_the_callback_ends_the_module() {
    let module = Unit::parse(EMPTY).wrapped(host_module("unit"), None, Settings::default());
    let refusal = module.finish_with(|_, _, _, _| Err(ModuleError::Undeclared("table".into())));
    let error = refusal.err().unwrap();
    assert!(error.name == "f" && matches!(error.cause, ModuleError::Undeclared(_)));
}
