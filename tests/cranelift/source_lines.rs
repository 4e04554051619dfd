//! The source lines of a Cranelift module, as debuggers, symbolizers and profilers read them.

#![allow(clippy::result_large_err, reason = "the type is Cranelift's")]

use std::collections::BTreeSet;

use probelf::cranelift::codegen::ir;
use probelf::cranelift::module::{FuncId, Linkage, Module};
use probelf::cranelift::optimize::{OptimizingModule, Treatment};
use probelf::cranelift::{ObjectBuilder, ObjectModule};
use probelf::dwarf::{Position, SourceUnit};
use probelf::profile::Profile;

use crate::debug_product::symbol_address;
use crate::examples::compile;
use crate::formats::{OTHER_FORMATS, isa_for, link_elsewhere};
use crate::harness::*;
use crate::support::{Sandbox, assert_contains};

/// Each location is the number of its line, and so is each trap code, by which we find the store.
const PROGRAM: &str = "\
function %leaf(i64, i64) {
block0(v0: i64, v1: i64):
@03 store user3 v1, v0
@04 store user4 v1, v0+8
@05 return
}
function %middle(i64, i64) {
    fn0 = colocated u0:0(i64, i64)
block0(v0: i64, v1: i64):
@0a store user10 v1, v0+16
@0b call fn0(v0, v1)
    store user12 v1, v0+24
@0d return
}
function %outer(i64, i64) {
    fn0 = colocated u0:1(i64, i64)
    fn1 = colocated u0:0(i64, i64)
block0(v0: i64, v1: i64):
@13 jump block1(v0, v1)
block1(v2: i64, v3: i64):
@15 call fn0(v0, v3)
@16 v4 = load.i64 user22 v2+32
@17 call fn1(v2, v4)
@18 v5 = iconst.i64 1
@19 v6 = isub v3, v5
@1a brif v6, block1(v2, v6), block2
block2:
@1c return
}";

const MAIN: &str = "void outer(long *, long); long memory[8];
int main(int count, char **arguments) { outer(memory, count > 1 ? 300000000 : 3); }";

/// What each store and load of `outer` must come to, after its line.
const FRAMES: [&str; 7] = [
    "10: middle unit.c:10 outer unit.c:21",
    "12: middle unit.c:0 outer unit.c:21",
    "22: outer unit.c:22",
    "3: leaf leaf.h:3 middle unit.c:11 outer unit.c:21",
    "3: leaf leaf.h:3 outer unit.c:23",
    "4: leaf leaf.h:4 middle unit.c:11 outer unit.c:21",
    "4: leaf leaf.h:4 outer unit.c:23",
];

/// `leaf` is in a file of its own, and `shift` moves all lines down.
fn with_lines(builder: ObjectBuilder, shift: u32) -> ObjectModule {
    let mut module = ObjectModule::new(builder);
    let locate = move |id: FuncId, location: Option<ir::SourceLoc>| {
        let line = location.map_or([1, 7, 15][id.as_u32() as usize], |it| it.bits());
        Some(Position::new(if line < 7 { "leaf.h" } else { "unit.c" }, line + shift, 5))
    };
    module.set_source_lines(SourceUnit::new("unit.c"), locate).unwrap();
    module
}

/// The object in which `outer` has the others inlined, and the line and offset of each of its traps.
fn optimized(module: ObjectModule, text: &str, is_comdat: bool) -> (Vec<u8>, Vec<(u8, u32)>) {
    let mut module = OptimizingModule::new(module);
    let text =
        text.replace("i64, i64)", &format!("i64, i64) {}", module.isa().default_call_conv()));
    let linkages = [Linkage::Local, Linkage::Local, Linkage::Export];
    for (body, linkage) in cranelift_reader::parse_functions(&text).unwrap().iter().zip(linkages) {
        let id = declare(&mut module, linkage, body);
        module.set_treatment(id, Treatment::AlwaysInline);
        if is_comdat && linkage == Linkage::Export {
            module.set_function_comdat(id, "outer").unwrap();
        }
        define(&mut module, id, body.clone());
    }
    let mut traps = Vec::new();
    let finished = module.finish_with(|_, _, _, code| {
        let line = |code: ir::TrapCode| code.to_string().strip_prefix("user")?.parse().ok();
        let all = code.buffer.traps().iter();
        traps = all.filter_map(|trap| Some((line(trap.code)?, trap.offset))).collect();
        Ok(())
    });
    (finished.unwrap().0.finish().emit().unwrap(), traps)
}

/// The frames at each address, innermost first, as in `leaf leaf.h:3 outer unit.c:23`.
pub fn frames_at(sandbox: &Sandbox, tool: &str, addresses: &[u64]) -> Vec<String> {
    let addresses = addresses.iter().map(|address| format!("{address:#x}"));
    let shown = sandbox.run_with(&format!("{tool} -a -f -i -s"), addresses).replace(":?", ":0");
    let stacks = shown.split("0x").skip(1);
    stacks.map(|stack| Vec::from_iter(stack.lines().skip(1)).join(" ")).collect()
}

#[track_caller]
fn assert_frames(sandbox: &Sandbox, tool: &str, start: u64, traps: &[(u8, u32)]) {
    let addresses = Vec::from_iter(traps.iter().map(|trap| start + u64::from(trap.1)));
    let found = traps.iter().zip(frames_at(sandbox, tool, &addresses));
    let found = BTreeSet::from_iter(found.map(|(trap, frames)| format!("{}: {frames}", trap.0)));
    assert_eq!(Vec::from_iter(found), FRAMES, "{tool}");
}

fn with_main(objects: &[(&str, &[u8])]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("main.c", MAIN);
    objects.iter().for_each(|(name, bytes)| sandbox.write(name, bytes));
    sandbox
}

#[test]
#[ignore = "needs cross compilers, qemu and LLVM; run `cargo xtask test`"]
fn symbolizers_find_nested_frames_on_every_architecture() {
    for (architecture, has_probes) in
        ARCHITECTURES.into_iter().flat_map(|it| [(it, true), (it, false)])
    {
        let mut settings = builder(isa(architecture, &[]), "unit");
        settings.probes(has_probes).per_function_section(has_probes);
        let (object, traps) = optimized(with_lines(settings, 0), PROGRAM, false);
        let sandbox = with_main(&[("unit.o", &object)]);
        link(&sandbox, architecture, "gcc", "main.c unit.o");
        run(&sandbox, architecture);
        sandbox.run("llvm-dwarfdump --verify unit.o program");
        let start = symbol_address(&sandbox, "program", "outer").unwrap();
        for tool in ["llvm-addr2line".into(), format!("{architecture}-linux-gnu-addr2line")] {
            let tool = format!("{tool} -e program");
            assert_frames(&sandbox, &tool, start, &traps);
            assert_eq!(frames_at(&sandbox, &tool, &[start]), ["outer unit.c:15"]);
        }
    }
}

#[test]
#[ignore = "needs lld and LLVM; run `cargo xtask test`"]
fn mach_o_and_coff_have_the_same_frames() {
    for triple in OTHER_FORMATS {
        let module = with_lines(builder(isa_for(triple), "unit"), 0);
        let (object, traps) = optimized(module, &PROGRAM.replace("%outer", "%main"), false);
        let sandbox = with_main(&[("unit.o", &object)]);
        link_elsewhere(&sandbox, triple, "unit.o");
        let file = if triple.contains("apple") { "gathered" } else { "program" };
        if file == "gathered" {
            sandbox.run("dsymutil --flat program -o gathered");
        }
        sandbox.run(&format!("llvm-dwarfdump --verify unit.o {file}"));
        let start = symbol_address(&sandbox, "program", "main").unwrap();
        let addresses = Vec::from_iter(traps.iter().map(|trap| start + u64::from(trap.1)));
        let found = frames_at(&sandbox, &format!("llvm-addr2line -e {file}"), &addresses);
        let found = traps.iter().zip(found).map(|(trap, it)| format!("{}: {it}", trap.0));
        let found = BTreeSet::from_iter(found.map(|it| it.replace("main", "outer")));
        assert_eq!(Vec::from_iter(found), FRAMES, "{triple}");
    }
}

/// The frames of gdb's first backtrace, in the form of [`frames_at`], and all that it printed.
fn backtrace(sandbox: &Sandbox, place: &str) -> (String, String) {
    let commands = [&format!("break {place}"), "run", "backtrace"].map(|it| format!("-ex={it}"));
    let shown = sandbox.run_with("gdb -batch -nx program", commands);
    let frames = shown.lines().filter(|line| line.starts_with('#'));
    let frames = frames.filter_map(|line| line.split_once(" () at "));
    let frames =
        frames.map(|(name, place)| format!("{} {place}", name.rsplit(' ').next().unwrap()));
    (Vec::from_iter(frames).join(" "), shown)
}

#[test]
#[ignore = "needs gdb, LLVM and four linkers; run `cargo xtask test`"]
fn only_the_comdat_copy_that_is_kept_has_lines() {
    let module = |unit, shift| with_lines(builder(isa(HOST, &[]), unit), shift);
    let (kept, traps) = optimized(module("kept", 0), PROGRAM, true);
    let [alike, longer, huge] = [0, 1, 3000].map(|count| {
        let text = PROGRAM.replace("@1c return", &("@1c fence\n".repeat(count) + "@1c return"));
        optimized(module("dropped", 100), &text, true).0
    });
    let sandbox = with_main(&[
        ("kept.o", &kept),
        ("alike.o", &alike),
        ("longer.o", &longer),
        ("huge.o", &huge),
    ]);
    for (linker, more) in LINKERS.into_iter().flat_map(|it| [(it, ""), (it, "-Wl,--gc-sections")]) {
        // The huge copy would reach from address 0 over all that is linked.
        let dropped = if linker == "gold" { "" } else { "huge.o" };
        link_with(
            &sandbox,
            linker,
            "clang",
            &format!("main.c kept.o alike.o longer.o {dropped} {more}"),
        );
        let start = symbol_address(&sandbox, "program", "outer").unwrap();
        // gold leaves dropped code at address 0 with its length, where several may overlap.
        if linker != "gold" || more.is_empty() {
            sandbox.run("llvm-dwarfdump --verify program");
        }
        for tool in ["llvm-addr2line -e program", "addr2line -e program"] {
            assert_frames(&sandbox, tool, start, &traps);
        }
        let (frames, shown) = backtrace(&sandbox, "leaf.h:4");
        assert_eq!(frames, "leaf leaf.h:4 middle unit.c:11 outer unit.c:21", "{linker}: {shown}");
        let lines = sandbox.run_with("gdb -batch -nx program", ["-ex=info line unit.c:122"]);
        assert!(!lines.contains("starts at address"), "{linker}: {lines}");
    }
}

#[test]
#[ignore = "needs gdb and perf; run `cargo xtask test`"]
fn gdb_and_perf_show_what_clif_inlined() {
    let sandbox = with_main(&[]);
    // Line 3 is then one less than the function's first location, which Cranelift cannot store.
    let text =
        PROGRAM.replace("@03 store user3", "@04 store").replace("@04 store user4", "@03 store");
    sandbox.write("ü.clif", text.replace("u0:0", "%leaf").replace("u0:1", "%middle"));
    compile(&sandbox, "ü.clif -o unit.o --lines --guess");
    link(&sandbox, HOST, "gcc", "main.c unit.o");
    for (place, line) in [("ü.clif:3", 3), ("leaf", 4)] {
        let (frames, shown) = backtrace(&sandbox, place);
        assert_eq!(
            frames,
            format!("leaf ü.clif:{line} middle ü.clif:11 outer ü.clif:21"),
            "{shown}"
        );
        assert_contains(&shown, "store v1, v0");
    }
    assert_eq!(backtrace(&sandbox, "outer").0.rsplit(' ').nth(1), Some("outer"));

    let record = "perf record --no-buildid-cache --no-bpf-event -e cpu-clock:u -c 4000000";
    sandbox.run(&format!("{record} --call-graph dwarf -o data ./program long"));
    let report = "perf report -i data --stdio --no-children --dsos program";
    let by_line = sandbox.run(&format!("{report} -g none --sort srcline"));
    assert!(["ü.clif:3", "ü.clif:4"].iter().any(|it| by_line.contains(it)), "{by_line}");
    assert_contains(&sandbox.run(&format!("{report} --inline --sort symbol")), "leaf (inlined)");
}

/// llvm-profgen takes the names of functions from DWARF, where there is any.
#[test]
#[ignore = "needs LLVM and valgrind; run `cargo xtask test`"]
fn lines_change_no_profile() {
    for naming in [None, Some(true), Some(false)] {
        let profiles = [false, true].map(|has_lines| {
            let sandbox = Sandbox::new();
            for (unit, linkage) in [
                ("a", Linkage::Local),
                ("b", Linkage::Preemptible),
                ("c", Linkage::Local),
                ("d", Linkage::Preemptible),
            ] {
                let mut settings = builder(isa(HOST, &[]), unit);
                naming.map(|is_unique| settings.unique_local_names(is_unique));
                let mut module =
                    if has_lines { with_lines(settings, 0) } else { ObjectModule::new(settings) };
                let text = PROGRAM
                    .replace("%outer", &format!("%{unit}"))
                    .replace("i64, i64)", "i64, i64) system_v");
                let [leaf, middle, outer] = &cranelift_reader::parse_functions(&text).unwrap()[..]
                else {
                    panic!()
                };
                let anonymous = module.declare_anonymous_function(&leaf.signature).unwrap();
                let named = [(linkage, middle), (Linkage::Export, outer)]
                    .map(|(linkage, body)| (declare(&mut module, linkage, body), body));
                for (id, body) in [(anonymous, leaf)].into_iter().chain(named) {
                    define(&mut module, id, body.clone());
                }
                sandbox.write(format!("{unit}.o"), module.finish().emit().unwrap());
            }
            let calls = "long m[8]; a(m, 3); b(m, 20); c(m, 100); d(m, 7);";
            sandbox.write("main.c", format!("void a(), b(), c(), d(); int main() {{ {calls} }}"));
            link(&sandbox, HOST, "gcc", "-no-pie main.c a.o b.o c.o d.o");
            sandbox.run("probelf record --exact -o profile -- ./program");
            count_instructions(&sandbox);
            if has_lines && naming != Some(true) {
                let (frames, shown) = backtrace(&sandbox, "middle");
                assert_eq!(frames, "middle unit.c:10 a unit.c:21", "{shown}");
            }
            [Profile::parse(sandbox.read("profile")).unwrap(), sample_profile(&sandbox)]
        });
        assert_eq!(profiles[0][0].functions().count(), if naming == Some(false) { 9 } else { 11 });
        let [without, with] = profiles.map(|pair| {
            pair.map(|profile| {
                let mut text = Vec::new();
                profile.write(&mut text).unwrap();
                String::from_utf8(text).unwrap()
            })
        });
        similar_asserts::assert_eq!(without[0], with[0], "{naming:?}");
        // llvm-profgen confuses local functions of one name in either case, but differently.
        if naming != Some(false) {
            similar_asserts::assert_eq!(without[1], with[1], "{naming:?}");
        }
    }
}

#[test]
fn a_name_that_dwarf_cannot_hold_and_a_late_request_are_refused() {
    for (file, message) in [("", "a source file has an empty name"), ("a\0b", "has a NUL")] {
        let mut module = host_module("unit");
        let locate = move |_, _| Some(Position::new(file, 1, 1));
        module.set_source_lines(SourceUnit::new("unit.c"), locate).unwrap();
        add(&mut module, Linkage::Export, "function %f() { block0: return }");
        let refusal = module.finish().emit().unwrap_err().to_string();
        assert!(refusal.contains("function `f`") && refusal.contains(message), "{refusal}");
    }
    let mut module = host_module("unit");
    let id = add(&mut module, Linkage::Export, "function %f() { block0: return }");
    assert_contains(&module.inline_stacks(id).unwrap_err().to_string(), "were not kept");
    let late = module.set_source_lines(SourceUnit::new("unit.c"), |_, _| None);
    assert_contains(&late.unwrap_err().to_string(), "`f`: it is defined already");
}
