//! A promoted call in a shared library still goes where its pointer leads.

use probelf::cranelift::optimize::Settings;
use probelf::profile::Profile;

use super::unit::*;
use crate::harness::*;
use crate::support::Sandbox;

const LIBRARY: &str = "function %price() -> i64 system_v { block0: v0 = iconst.i64 1 \n return v0 }
function %ask(i64) -> i64 system_v {
    sig0 = () -> i64 system_v
block0(v0: i64): v1 = call_indirect sig0, v0() \n return v1 }";

const MAIN: &str = r#"#include <stdio.h>
    long first, second, price(void), ask(long (*)(void));
    #if INTERPOSE
    long price(void) { return 7; }
    #endif
    int main(void) { printf("%ld", ask(price)); }"#;

fn profile(unit: &Unit) -> Profile {
    Profile::parse(unit.profile_text(|_, _| Some(1000), |_| "price:1000".into())).unwrap()
}

#[test]
#[ignore = "needs cross compilers and qemu; run `cargo xtask test`"]
fn an_interposed_function_is_not_taken_for_the_inlined_one() {
    let unit = Unit::parse(LIBRARY);
    for architecture in ARCHITECTURES {
        let builder = builder(isa(architecture, &[]), "unit");
        let (object, summary) = unit.compile(builder, Some(&profile(&unit)), Settings::default());
        assert_eq!(summary.promoted_calls, 1);
        let sandbox = Sandbox::new();
        sandbox.write("unit.o", object);
        sandbox.write("main.c", MAIN);
        sandbox
            .run(&format!("{architecture}-linux-gnu-gcc -shared -Wl,-z,text unit.o -o libunit.so"));
        for (interposes, printed) in [(0, "1"), (1, "7")] {
            let arguments = format!("-DINTERPOSE={interposes} main.c ./libunit.so");
            link(&sandbox, architecture, "gcc", &arguments);
            assert_eq!(run(&sandbox, architecture), printed, "{architecture}");
        }
    }
}

#[test]
fn a_module_that_cannot_name_the_body_gets_no_promotion() {
    let unit = Unit::parse(LIBRARY);
    for (is_pic, promoted) in [("true", 0), ("false", 1)] {
        let inner = reference_module(isa(HOST, &[("is_pic", is_pic)]), "unit");
        let module = unit.wrapped(inner, Some(&profile(&unit)), Settings::default());
        assert_eq!(module.finish().unwrap().1.promoted_calls, promoted);
    }
}
