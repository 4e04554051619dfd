//! What is in a comdat group is kept or dropped together, and what points into it stays right.

use probelf::Section;
use probelf::cranelift::codegen::CompiledCode;
use probelf::cranelift::codegen::isa::OwnedTargetIsa;
use probelf::cranelift::module::{DataDescription, FuncId, Linkage, Module};
use probelf::cranelift::{Numbering, ObjectModule, ObjectProduct};
use probelf::profile::Profile;

use crate::harness::*;
use crate::support::{Sandbox, assert_contains, succeed};

pub const BOTH_ORDERS: [&str; 2] = ["first.o second.o", "second.o first.o"];

/// Writes `first.o` and `second.o`.
pub fn two_units(program: &str, unit: impl Fn(&str) -> ObjectProduct) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_program(&format!("cranelift/{program}"));
    for name in ["first", "second"] {
        sandbox.write(format!("{name}.o"), unit(name).emit().unwrap());
    }
    sandbox.run("probelf check first.o second.o");
    sandbox
}

/// Adds the function `name`, which passes its argument to function 0.
fn add_caller(module: &mut ObjectModule, name: &str) -> FuncId {
    let clif = format!(
        "function %{name}(i64) -> i64 system_v {{
            fn0 = colocated u0:0(i64) -> i64 system_v
        block0(v0: i64):
            v1 = call fn0(v0)
            return v1
        }}"
    );
    add(module, Linkage::Export, &clif)
}

/// Adds to a variable and returns the sum, so that two copies of the variable would show.
pub const ACCUMULATE: &str = "function %accumulate(i64) -> i64 system_v {
    gv0 = symbol colocated u1:0
block0(v0: i64):
    v1 = symbol_value.i64 gv0
    v2 = load.i64 v1
    brif v0, block1, block2
block1:
    v3 = iadd.i64 v2, v0
    store v3, v1
    return v3
block2:
    return v2
}";

/// Adds `accumulate` and its variable, comdat unless local, and a caller named after the unit.
pub fn accumulating(
    mut module: ObjectModule,
    unit: &str,
    linkage: Linkage,
) -> (ObjectModule, [FuncId; 2]) {
    let function = parse(ACCUMULATE);
    let shared = declare(&mut module, linkage, &function);
    let total = module.declare_data("total", linkage, true, false).unwrap();
    if linkage != Linkage::Local {
        module.set_function_comdat(shared, "accumulate").unwrap();
        module.set_data_comdat(total, "total").unwrap();
    }
    let mut zeros = DataDescription::new();
    zeros.define_zeroinit(8);
    module.define_data(total, &zeros).unwrap();
    define(&mut module, shared, function);
    let caller = add_caller(&mut module, unit);
    (module, [shared, caller])
}

fn counts_of(sandbox: &Sandbox, prefix: &str) -> Vec<Vec<(u32, u64)>> {
    let profile = sample_profile(sandbox);
    let records = profile.records().iter().filter(|record| record.name().starts_with(prefix));
    let mut counts = Vec::from_iter(records.map(|record| Vec::from_iter(record.counts())));
    counts.sort();
    counts
}

#[test]
#[ignore = "needs LLVM, valgrind and four linkers; run `cargo xtask test`"]
fn a_link_keeps_one_copy_with_its_probes() {
    let unit = |name: &str| accumulating(host_module(name), name, Linkage::Export).0.finish();
    let sandbox = two_units("two_units_main.c", unit);
    sandbox.run("llvm-objcopy --dump-section .text.accumulate=code first.o unchanged.o");
    let code = sandbox.read("code");
    let tail = &code[code.len() - 24..]; // Past the relocation.
    for linker in LINKERS {
        link_with(&sandbox, linker, "clang", "two_units_main.c first.o second.o");
        assert_eq!(count_instructions(&sandbox), "1 11 11\n", "{linker}");
        assert_eq!(counts_of(&sandbox, "accumulate"), [[(1, 3), (2, 2), (3, 1)]], "{linker}");

        let listing = "--output=/dev/null --show-disassembly-only --show-pseudo-probe";
        let listing = sandbox.run(&format!("llvm-profgen --binary=program {listing}"));
        assert_eq!(listing.matches("FUNC: accumulate Index").count(), 3, "{linker}: {listing}");
        let copies = sandbox.read("program").windows(tail.len()).filter(|it| it == &tail).count();
        assert_eq!(copies, 1, "{linker}");
    }
}

#[test]
#[ignore = "needs LLVM and valgrind; run `cargo xtask test`"]
fn a_shared_library_is_profiled_too() {
    let unit = |name: &str| accumulating(host_module(name), name, Linkage::Export).0.finish();
    let sandbox = two_units("two_units_main.c", unit);
    sandbox.run("gcc -shared -Wl,-z,text first.o second.o -o libunits.so");
    link(&sandbox, HOST, "gcc", "two_units_main.c ./libunits.so");
    assert_eq!(count_instructions(&sandbox), "1 11 11\n");
    let mut convert = cargo("xtask callgrind --binary libunits.so");
    sandbox.write("counts", succeed(convert.arg(sandbox.path("trace"))));

    // By way of llvm-profgen's default, binary, format.
    let options = "--unsymbolized-profile=counts --use-offset=0 --output=binary";
    sandbox.run(&format!("llvm-profgen --binary=libunits.so {options}"));
    assert_contains(
        &Profile::parse(sandbox.read("binary")).unwrap_err().to_string(),
        "not UTF-8 text",
    );
    let profile = Profile::parse(sandbox.run("llvm-profdata merge --text --sample binary -o -"));
    let (profile, hash) = (profile.unwrap(), Numbering::of(&parse(ACCUMULATE)).cfg_hash());
    let counts = profile.function("accumulate", hash).unwrap().unwrap().counts();
    assert_eq!(Vec::from_iter(counts), [(1, 3), (2, 2), (3, 1)]);
}

#[test]
#[ignore = "needs LLVM and valgrind; run `cargo xtask test`"]
fn unique_names_keep_the_profiles_of_local_functions_apart() {
    let sandbox = two_units("two_units_main.c", |name| {
        let mut builder = builder(isa(HOST, &[]), name);
        builder.unique_local_names(true);
        accumulating(ObjectModule::new(builder), name, Linkage::Local).0.finish()
    });
    link_with(&sandbox, "lld", "clang", "two_units_main.c first.o second.o");
    assert_eq!(count_instructions(&sandbox), "1 10 1\n");
    let expected = [[(1, 1), (2, 1), (3, 0)], [(1, 2), (2, 1), (3, 1)]];
    assert_eq!(counts_of(&sandbox, "accumulate.__uniq."), expected);

    // The next compile finds its own unit's counts.
    let (profile, function) = (sample_profile(&sandbox), parse(ACCUMULATE));
    let numbering = Numbering::of(&function);
    for (unit, calls) in [("first", 2), ("second", 1)] {
        let mut builder = builder(isa(HOST, &[]), unit);
        builder.unique_local_names(true);
        let mut module = ObjectModule::new(builder);
        let id = declare(&mut module, Linkage::Local, &function);
        let counts = module.counts(id, &numbering, &profile).unwrap().unwrap();
        assert_eq!(counts.block(function.layout.entry_block().unwrap()), Some(calls));
    }
}

#[test]
#[ignore = "needs LLVM and four linkers; run `cargo xtask test`"]
fn debug_sections_point_to_their_own_unit_s_code() {
    let sandbox = two_units("two_units_main.c", |name| {
        let mut builder = builder(isa(HOST, &[]), name);
        builder.per_function_section(false);
        let mut module = ObjectModule::new(builder);
        declare(&mut module, Linkage::Import, &parse(ACCUMULATE));
        add_caller(&mut module, &format!("before_{name}"));
        let (module, functions) = accumulating(module, name, Linkage::Export);

        let mut product = module.finish();
        let mut section = Section::new(".debug_addr");
        for (at, function) in [0, 8].into_iter().zip(functions) {
            let end = product.code_size(function).unwrap() as u32;
            section.bytes(&[0; 8]).relocation(product.code_address(at, function, end).unwrap());
        }
        product.object_mut().add_section(&section).unwrap();
        product
    });
    for linker in LINKERS {
        link_with(&sandbox, linker, "clang", "two_units_main.c first.o second.o");
        let symbols = sandbox.run("llvm-nm --format=posix --radix=d program");
        let end_of = |name: &str| -> u64 {
            let line = symbols.lines().find(|line| line.starts_with(&format!("{name} "))).unwrap();
            line.split(' ').skip(2).map(|number| number.parse::<u64>().unwrap()).sum()
        };
        sandbox.run("llvm-objcopy --dump-section .debug_addr=addresses program");
        let addresses = sandbox.read("addresses");
        let addresses =
            Vec::from_iter(addresses.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)));
        let [kept, first, dropped, second] = addresses[..] else { panic!("{addresses:?}") };
        assert_eq!(
            [kept, first, second],
            ["accumulate", "first", "second"].map(end_of),
            "{linker}"
        );
        // GNU ld stands in the copy that it kept, if the sizes agree. The rest count from zero.
        assert!(if linker == "bfd" { dropped == kept } else { dropped < 0x100 }, "{linker}");
    }
}

/// Calls `may_throw`, and has a clean-up that calls `cleaned_up` before unwinding goes on.
const GUARDED: &str = "function %guarded(i64) -> i64 system_v {
    sig0 = (i64) -> i64 system_v
    fn0 = u0:1 sig0
    fn1 = u0:2(i64) system_v
    fn2 = u0:3(i64) system_v
block0(v0: i64):
    try_call fn0(v0), sig0, block1(ret0), [default: block2(exn0)]
block1(v1: i64):
    return v1
block2(v2: i64):
    call fn1(v0)
    call fn2(v2)
    trap user1
}";

/// A table in GCC's format, in which every handler is a clean-up.
pub fn clean_up_table(code: &CompiledCode) -> DataDescription {
    let mut sites = Vec::new();
    for site in code.buffer.call_sites() {
        let handler = match site.exception_handlers {
            // Inlining puts the handlers of the calls around it after a call's own.
            #[cfg(not(cranelift = "0.137"))]
            [probelf::cranelift::codegen::FinalizedMachExceptionHandler::Default(handler), ..] => {
                *handler
            }
            #[cfg(cranelift = "0.137")]
            [probelf::cranelift::codegen::MachExceptionHandler::Default(handler), ..] => {
                handler.as_offset()
            }
            _ => 0,
        };
        for field in [site.ret_addr - 1, 1, handler, 0] {
            leb128::write::unsigned(&mut sites, field.into()).unwrap();
        }
    }
    let (omitted, uleb128) = (0xff, 0x01);
    let mut table = DataDescription::new();
    let mut header = vec![omitted, omitted, uleb128];
    leb128::write::unsigned(&mut header, sites.len() as u64).unwrap();
    table.define([header, sites].concat().into());
    table
}

fn guarding(isa: OwnedTargetIsa, unit: &str) -> ObjectProduct {
    let mut module = ObjectModule::new(builder(isa, unit));
    // The copies differ in their offsets, so one's tables would not do for the other's code.
    let extra = if unit == "first" { "" } else { "v9 = call fn0(v8)\n" };
    let entry = format!("block0(v0: i64):\nv8 = iconst.i64 0\n{extra}");
    let function = parse(&GUARDED.replace("block0(v0: i64):\n", &entry));
    let id = declare(&mut module, Linkage::Hidden, &function);
    import(&mut module, "may_throw", "(i64) -> i64 system_v");
    import(&mut module, "cleaned_up", "(i64) system_v");
    import(&mut module, "_Unwind_Resume", "(i64) system_v");
    let personality = import(&mut module, "__gxx_personality_v0", "()");

    module.set_function_comdat(id, "guarded").unwrap();
    let context = define(&mut module, id, function);
    let table = clean_up_table(context.compiled_code().unwrap());
    module.define_exception_table(id, personality, &table).unwrap();
    add_caller(&mut module, unit);
    module.finish()
}

const UNWOUND: &str = "0\ncleaned up 1\ncaught 1\ncleaned up 2\ncaught 2\n";

#[test]
#[ignore = "needs clang and four linkers; run `cargo xtask test`"]
fn a_cpp_exception_unwinds_through_whichever_copy_is_kept() {
    let sandbox = two_units("throwing_main.cpp", |name| guarding(isa(HOST, &[]), name));
    sandbox.run("clang++ -c throwing_main.cpp");
    assert_contains(&sandbox.run("llvm-readelf -g first.o"), ".gcc_except_table.guarded");
    for linker in LINKERS {
        for (objects, collect) in BOTH_ORDERS.into_iter().zip(["--no-gc-sections", "--gc-sections"])
        {
            link_with(
                &sandbox,
                linker,
                "clang++",
                &format!("-Wl,{collect} throwing_main.o {objects}"),
            );
            assert_eq!(run(&sandbox, HOST), UNWOUND, "{linker} {objects}");
            let frames = sandbox.run("llvm-dwarfdump --eh-frame program");
            let symbols = sandbox.run("llvm-nm --format=posix program");
            let address = symbols.lines().find_map(|line| line.strip_prefix("guarded ")).unwrap();
            let start = format!("pc={:0>8}...", address.split(' ').nth(1).unwrap());
            assert_eq!(frames.matches(&start).count(), 1, "{linker} {objects}: {frames}");
        }
    }
}

/// Without a C++ cross compiler, a forced unwind from C runs the same tables.
#[test]
#[ignore = "needs cross compilers and qemu; run `cargo xtask test`"]
fn clean_ups_run_on_every_architecture() {
    for architecture in ARCHITECTURES {
        let sandbox = two_units("unwinding_main.c", |name| guarding(isa(architecture, &[]), name));
        for objects in BOTH_ORDERS {
            link(
                &sandbox,
                architecture,
                "gcc",
                &format!("-no-pie -fexceptions unwinding_main.c {objects}"),
            );
            assert_eq!(run(&sandbox, architecture), UNWOUND, "{architecture} {objects}");
        }
    }
}
