//! Numbering, its way through the inliner, and the way of counts back to blocks.

use std::borrow::Cow;

use probelf::CfgHash;
use probelf::cranelift::codegen::Context;
use probelf::cranelift::codegen::inline::{Inline, InlineCommand};
use probelf::cranelift::codegen::ir::{self, Block, DebugTag};
use probelf::cranelift::module::{Linkage, Module};
use probelf::cranelift::{Numbering, ObjectModule};
use probelf::profile::Profile;

use crate::harness::*;
use crate::support::{Sandbox, assert_contains};

/// A loop (1 to 3) with a side path (2), between an entry and an exit.
pub const LOOP: &str = "function %sum(i64) -> i64 system_v {
    sig0 = (i64) -> i64 system_v
    fn0 = colocated u0:1 sig0
block0(v0: i64):
    jump block1(v0)
block1(v1: i64):
    v2 = iconst.i64 7
    v3 = band v1, v2
    brif v3, block3, block2
block2:
    v4 = call fn0(v1)
    jump block3
block3:
    v5 = iconst.i64 1
    v6 = isub.i64 v1, v5
    brif v6, block1(v6), block4
block4:
    return v6
}";

pub fn block(number: u32) -> Block {
    Block::from_u32(number)
}

pub fn call_in(function: &ir::Function, block: Block) -> ir::Inst {
    let mut insts = function.layout.block_insts(block);
    insts.find(|&inst| function.dfg.insts[inst].opcode().is_call()).unwrap()
}

#[test]
fn blocks_are_numbered_in_layout_order_then_calls() {
    let function = parse(&LOOP.replace("block2", "block9"));
    let numbering = Numbering::of(&function);
    let indices = [0, 1, 9, 3, 4].map(|number| numbering.block(block(number)).unwrap());
    assert_eq!(indices, [1, 2, 3, 4, 5]);
    assert_eq!(numbering.call(call_in(&function, block(9))), Some(6));
}

#[test]
fn the_checksum_follows_the_graph_and_nothing_else() {
    let hash = |from, to| Numbering::of(&parse(&LOOP.replace(from, to))).cfg_hash();
    // Stored profiles depend on this value.
    let original = CfgHash(1147183470078274823);
    for (from, to) in
        [("i64 7", "i64 9"), ("block2:", "block2 cold:"), ("block3", "block8"), ("u0:1", "u0:5")]
    {
        assert_eq!(hash(from, to), original, "{to}");
    }
    for (from, to) in [
        ("block3, block2", "block2, block3"),
        ("jump block3", "jump block4"),
        ("v4 = call fn0(v1)", ""),
        ("call fn0(v1)", "call_indirect sig0, v1(v1)"),
    ] {
        assert_ne!(hash(from, to), original, "{to}");
    }
}

/// The blocks of [`LOOP`] that are marked cold, given their counts. A `-` has no probe.
fn cold_blocks(counts: &str) -> Vec<u32> {
    let mut function = parse(LOOP);
    let numbering = Numbering::of(&function);
    let lines = counts.split(' ').zip(1..).filter(|(count, _)| *count != "-");
    let lines = String::from_iter(lines.map(|(count, index)| format!(" {index}: {count}\n")));
    let text = format!("sum:1:1\n{lines} !CFGChecksum: {}\n", numbering.cfg_hash().0);
    let profile = Profile::parse(text).unwrap();

    let mut module = host_module("unit");
    let id = declare(&mut module, Linkage::Export, &function);
    let counts = module.counts(id, &numbering, &profile).unwrap().unwrap();
    let marked = counts.mark_cold_blocks(&mut function);
    let cold = Vec::from_iter((0..5).filter(|&number| function.layout.is_cold(block(number))));
    assert_eq!(marked, cold.len());
    cold
}

#[test]
fn a_block_is_cold_if_it_is_rare_where_it_stands() {
    assert_eq!(cold_blocks("1 1000 49 1000 1"), [2], "the loop's exit is not rare for a call");
    assert_eq!(cold_blocks("1 1000 50 1000 1"), [0; 0]);
    assert_eq!(cold_blocks("0 1000 0 1000 0"), [2, 4], "an entry block cannot be cold");
    assert_eq!(cold_blocks("0 0 0 0 0"), [0; 0]);
}

#[test]
fn a_block_without_a_probe_is_not_cold() {
    assert_eq!(cold_blocks("1 1000 - 1000 -"), [0; 0]);
}

#[test]
fn a_stale_profile_is_refused_and_an_absent_one_is_none() {
    let function = parse(LOOP);
    let mut module = host_module("unit");
    let (id, numbering) =
        (declare(&mut module, Linkage::Export, &function), Numbering::of(&function));
    let profile = Profile::parse("sum:1:1\n 1: 1\n !CFGChecksum: 5\n").unwrap();
    let stale = module.counts(id, &numbering, &profile).unwrap_err();
    assert_eq!((stale.found, stale.expected), (Some(CfgHash(5)), numbering.cfg_hash()));
    let other = Profile::parse("other:1:1\n 1: 1\n").unwrap();
    assert!(module.counts(id, &numbering, &other).unwrap().is_none());
}

#[test]
fn a_custom_numbering_is_checked() {
    let function = parse(LOOP);
    let jump = function.layout.last_inst(block(0)).unwrap();
    let refusal = |blocks: &[(u32, u32)], calls: &[(ir::Inst, u32)]| {
        let blocks = blocks.iter().map(|&(number, index)| (block(number), index));
        Numbering::custom(&function, CfgHash(1), blocks, calls.to_vec()).unwrap_err().to_string()
    };
    assert_contains(
        &refusal(&[(0, 2)], &[]),
        "`%sum`: its numbering must give the entry block index 1",
    );
    assert_contains(&refusal(&[(0, 1), (1, 0)], &[]), "has index 0");
    assert_contains(&refusal(&[(0, 1), (77, 2)], &[]), "has block77, which is not in the function");
    assert_contains(&refusal(&[(0, 1)], &[(call_in(&function, block(2)), 1)]), "has index 1 twice");
    assert_contains(&refusal(&[(0, 1)], &[(jump, 2)]), "which is not a call");
}

/// Inlines the bodies that it has, by function number.
struct InlineAll(Vec<(u32, ir::Function)>);

impl Inline for InlineAll {
    fn inline(
        &mut self,
        caller: &ir::Function,
        _: ir::Inst,
        _: ir::Opcode,
        callee: ir::FuncRef,
        _: &[ir::Value],
    ) -> InlineCommand<'_> {
        let ir::ExternalName::User(name) = caller.dfg.ext_funcs[callee].name else { panic!() };
        let index = caller.params.user_named_funcs()[name].index;
        self.0.iter().find(|body| body.0 == index).map_or(InlineCommand::KeepCall, |(_, body)| {
            InlineCommand::Inline { callee: Cow::Borrowed(body), visit_callee: true }
        })
    }
}

/// A function that passes its argument on to function `next`.
pub fn relay(name: &str, next: u32) -> ir::Function {
    parse(&format!(
        "function %{name}(i64) -> i64 system_v {{
            fn0 = colocated u0:{next}(i64) -> i64 system_v
        block0(v0: i64):
            v1 = call fn0(v0)
            return v1
        }}"
    ))
}

/// `sum` with `middle` and `leaf` inlined. It numbers those that `numbered` lists.
pub fn nested(mut module: ObjectModule, numbered: &[&str]) -> (ObjectModule, Context) {
    let mut bodies = [parse(LOOP), relay("middle", 2), relay("leaf", 3)];
    let linkages = [Linkage::Export, Linkage::Local, Linkage::Local];
    let ids = [0, 1, 2].map(|at| declare(&mut module, linkages[at], &bodies[at]));
    import(&mut module, "outside", "(i64) -> i64 system_v");
    for (id, body) in ids.into_iter().zip(&mut bodies) {
        let call = call_in(body, block(if id == ids[0] { 2 } else { 0 }));
        body.debug_tags.set(call, [DebugTag::User(id.as_u32())]);
        if numbered.contains(&&body.name.to_string()[1..]) {
            module.set_numbering(id, body, &Numbering::of(body)).unwrap();
        }
    }
    let [sum, middle, leaf] = bodies;
    let mut context = Context::for_function(sum);
    context.inline(InlineAll(vec![(1, middle), (2, leaf)])).unwrap();
    module.define_function(ids[0], &mut context).unwrap();
    (module, context)
}

/// The probes as LLVM's own decoder lists them, sorted.
fn listed_probes(module: ObjectModule) -> Vec<String> {
    let sandbox = Sandbox::new();
    sandbox.write("unit.o", module.finish().emit().unwrap());
    sandbox.write("main.c", "void outside(void) {} int main(void) {}");
    link_with(&sandbox, "lld", "clang", "main.c unit.o");
    let options = "--output=/dev/null --show-disassembly-only --show-pseudo-probe";
    let listing = sandbox.run(&format!("llvm-profgen --binary=program {options}"));
    let probes = listing.lines().filter_map(|line| line.split_once("FUNC: "));
    let words = |probe: &str| {
        Vec::from_iter(probe.split_whitespace().filter(|it| !it.ends_with(':'))).join(" ")
    };
    let mut probes = Vec::from_iter(probes.map(|(_, probe)| words(probe)));
    probes.sort();
    probes
}

#[test]
#[ignore = "needs LLVM; run `cargo xtask test`"]
fn inlined_probes_have_their_whole_stack_or_are_left_out() {
    let inlined = |numbered: &[&str]| {
        let mut settings = builder(isa(HOST, &[]), "unit");
        settings.unique_local_names(false);
        let probes = listed_probes(nested(ObjectModule::new(settings), numbered).0);
        Vec::from_iter(probes.into_iter().filter(|probe| !probe.starts_with("sum")))
    };
    assert_eq!(
        inlined(&["sum", "middle", "leaf"]),
        [
            "leaf 1 Block @ sum:6 @ middle:2",
            "leaf 2 DirectCall @ sum:6 @ middle:2",
            "middle 1 Block @ sum:6"
        ]
    );
    assert_eq!(inlined(&["sum", "middle"]), ["middle 1 Block @ sum:6"]);
    assert_eq!(inlined(&["sum", "leaf"]), [""; 0]);
    assert_eq!(inlined(&["middle", "leaf"]), [""; 0]);
}

#[test]
fn the_front_end_s_debug_tags_survive() {
    let (_, context) = nested(host_module("unit"), &["sum", "middle", "leaf"]);
    let tags = context.compiled_code().unwrap().buffer.debug_tags();
    let own = [0, 1, 2].map(DebugTag::User);
    assert_eq!(tags.filter(|list| list.tags == own).count(), 1);
    assert!(!context.func.to_string().contains("sequence_point"), "{}", context.func);
}

#[test]
#[ignore = "needs LLVM; run `cargo xtask test`"]
fn a_custom_numbering_reaches_the_probes() {
    let mut function = parse(LOOP);
    let mut module = host_module("unit");
    let id = declare(&mut module, Linkage::Export, &function);
    import(&mut module, "outside", "(i64) -> i64 system_v");
    let (blocks, call) = ([(block(0), 1), (block(3), 30)], call_in(&function, block(2)));
    let numbering =
        Numbering::custom(&function, CfgHash(0x0123_4567), blocks, [(call, 20)]).unwrap();
    module.set_numbering(id, &mut function, &numbering).unwrap();
    define(&mut module, id, function);
    assert_eq!(listed_probes(module), ["sum 1 Block", "sum 20 DirectCall", "sum 30 Block"]);
}
