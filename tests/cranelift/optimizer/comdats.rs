//! What is inlined out of a comdat group still links when the linker drops that group.

use probelf::cranelift::ObjectModule;
use probelf::{CounterLinkage, Options};

use super::unit::*;
use crate::counters::run_counted;
use crate::harness::*;
use crate::support::Sandbox;

/// `name` calls `shared`, which calls a local function of its own group if `has_helper`. That one
/// reads its frame pointer, so it stays a call.
fn unit_with_group(name: &str, has_helper: bool, linkage: CounterLinkage) -> (Vec<u8>, usize) {
    let call = if has_helper { "call fn0(v0)" } else { "bnot v0" };
    let unit = Unit::parse(&format!(
        "function %{name}(i64) -> i64 system_v {{
            fn0 = colocated u0:1(i64) -> i64 system_v
        block0(v0: i64): v1 = call fn0(v0)
            return v1
        }}
        function %shared(i64) -> i64 system_v {{
            {}
        block0(v0: i64): v1 = {call}
            return v1
        }}
        function %local_helper(i64) -> i64 system_v {{
        block0(v0: i64): v1 = get_frame_pointer.i64
            return v1
        }}",
        if has_helper { "fn0 = colocated u0:2(i64) -> i64 system_v" } else { "" }
    ));
    let mut options = Options::default();
    options.counter_linkage = linkage;
    let mut builder = builder(isa(HOST, &[]), name);
    builder.counters(true).options(options);
    let settings = settings(|it| it.inline_comdats = true);
    let mut module = unit.wrapped(ObjectModule::new(builder), None, settings);
    for member in ["shared", "local_helper"].map(|name| id_of(&module, name)) {
        module.set_function_comdat(member, "shared").unwrap();
    }
    let (module, summary) = module.finish().unwrap();
    (module.finish().emit().unwrap(), summary.inlined_calls)
}

#[test]
#[ignore = "needs LLVM and its profile runtime; run `cargo xtask test`"]
fn nothing_outside_a_group_comes_to_refer_to_its_locals() {
    use CounterLinkage::{Comdat, Private};
    for (has_helper, linkage, copies) in
        [(false, Comdat, 1), (true, Comdat, 0), (false, Private, 1)]
    {
        let sandbox = Sandbox::new();
        for name in ["one", "two"] {
            let (object, inlined) = unit_with_group(name, has_helper, linkage);
            assert_eq!(inlined, copies, "{has_helper} {linkage:?}");
            sandbox.write(format!("{name}.o"), object);
        }
        sandbox.write("main.c", "long one(long), two(long); int main(void) { one(two(0)); }");
        let (_, profile) = run_counted(&sandbox, "lld", "main.c one.o two.o");
        let shared = profile.functions().find(|it| it.name() == "shared").unwrap();
        assert_eq!(shared.count(1), Some(2), "{has_helper} {linkage:?}");
    }
}
