//! Each public pass by itself, on a small function.

use probelf::cranelift::codegen::ir::{self, Block, InstructionData, Opcode};
use probelf::cranelift::codegen::verify_function;
use probelf::cranelift::module::FuncId;
use probelf::cranelift::optimize::*;

use super::inference::flow_of;
use super::unit::Unit;
use crate::harness::*;
use crate::numbering::{block, call_in};
use crate::support::assert_contains;

/// `counts` are those of the blocks, in the order of the text.
fn counted(clif: &str, counts: &str) -> (ir::Function, BlockCounts) {
    with_counts(parse(clif), counts)
}

fn with_counts(mut function: ir::Function, counts: &str) -> (ir::Function, BlockCounts) {
    let flow = flow_of(&function, counts);
    let counts = BlockCounts::new(&mut function, &flow);
    (function, counts)
}

/// The function's text, if it is valid.
#[track_caller]
fn verified(function: &ir::Function) -> String {
    verify_function(function, &*isa(HOST, &[])).unwrap_or_else(|it| panic!("{it}\n{function}"));
    function.to_string()
}

fn blocks_with(function: &ir::Function, opcode: Opcode) -> Vec<Block> {
    let has = |&block: &Block| {
        function.layout.block_insts(block).any(|it| function.dfg.insts[it].opcode() == opcode)
    };
    function.layout.blocks().filter(has).collect()
}

/// The first block on from `block` that does more than jump.
fn landing(function: &ir::Function, mut block: Block) -> Block {
    let first = |block| function.dfg.insts[function.layout.first_inst(block).unwrap()];
    while let InstructionData::Jump { destination, .. } = first(block) {
        block = destination.block(&function.dfg.value_lists);
    }
    block
}

#[test]
fn an_inlined_copy_gets_its_share_of_the_counts_and_loses_readonly() {
    let unit = Unit::parse(
        "function %outer(i64) system_v {
            fn0 = u0:1(i64) system_v
        block0(v0: i64): call fn0(v0)
            return
        }
        function %inner(i64) system_v {
        block0(v0: i64): v1 = load.i64 notrap aligned readonly can_move v0
            brif v1, block1, block2
        block1: fence
            return
        block2: return
        }",
    );
    let mut module = host_module("unit");
    unit.declare(&mut module);
    let (mut caller, mut counts) = with_counts(unit.0[0].clone(), "100");
    let (callee, callee_counts) = with_counts(unit.0[1].clone(), "1000 300 700");
    let call = call_in(&caller, block(0));
    let both = Some((&mut counts, &callee_counts));
    inline_call(&module, &mut caller, call, &callee, both).unwrap().unwrap();

    assert_contains(&verified(&caller), "load.i64 notrap aligned v0");
    let count_of = |opcode| counts[blocks_with(&caller, opcode)[0]];
    assert_eq!([Opcode::Brif, Opcode::Fence, Opcode::Return].map(count_of), [100, 30, 100]);
}

#[test]
fn each_kind_of_indirect_call_is_promoted() {
    use Opcode::*;
    let calls = [
        ("v1 = call_indirect sig0, v0(v0) \n return v1", Call, CallIndirect),
        ("return_call_indirect sig0, v0(v0)", ReturnCall, ReturnCallIndirect),
        (
            "try_call_indirect v0(v0), sig0, block1(ret0), [default: block1(exn0)]
             block1(v1: i64): return v1",
            TryCall,
            TryCallIndirect,
        ),
    ];
    for (text, direct, indirect) in calls {
        let clif = format!(
            "function %f(i64) -> i64 tail {{
                sig0 = (i64) -> i64 tail
                fn0 = u0:1(i64) -> i64 tail
                fn1 = u0:2(i64) -> i64 system_v
            block0(v0: i64): {text}
            }}"
        );
        let (mut function, mut counts) = counted(&clif, "100");
        let (call, [fitting, other]) =
            (call_in(&function, block(0)), [0, 1].map(ir::FuncRef::from_u32));
        assert_eq!(promote_call(&mut function, &mut counts, call, other, 90), None);
        let promoted = promote_call(&mut function, &mut counts, call, fitting, 90).unwrap();
        verified(&function);
        assert_eq!(function.dfg.insts[promoted].opcode(), direct);
        assert_eq!([direct, indirect].map(|it| counts[blocks_with(&function, it)[0]]), [90, 10]);
        assert_eq!(promote_call(&mut function, &mut counts, promoted, fitting, 90), None);
    }
}

const FLAGGED: &str = "function %f(i8, i8, i64) -> i64 system_v {
block0(v0: i8, v1: i8, v2: i64):
    v3 = iconst.i8 0
    brif v0, block1, block2
block1: jump block3(v1)
block2: jump block3(v3)
block3(v4: i8): brif v4, block4, block5
block4: fence
    return v2
block5: v5 = uextend.i64 v4
    return v5
}";

#[test]
fn a_jump_skips_the_branch_that_it_decides() {
    let (mut function, mut counts) = counted(FLAGGED, "100 60 40 100 50 50");
    assert_eq!(thread_jumps(&mut function, &mut counts), 1);
    verified(&function);
    assert_eq!([1, 2].map(|it| landing(&function, block(it))), [block(3), block(5)]);
    assert_eq!([3, 4, 5].map(|it| counts[block(it)]), [60, 50, 50]);
}

#[test]
fn a_jump_is_not_threaded_into_a_loop_or_past_a_call() {
    let looping = FLAGGED.replace("fence\n    return v2", "jump block3(v1)");
    let calling = FLAGGED
        .replace("block0(", "sig0 = ()\nblock0(")
        .replace("brif v4", "call_indirect.i64 sig0, v2()\nbrif v4");
    for clif in [looping, calling] {
        let (mut function, mut counts) = counted(&clif, "100 60 40");
        assert_eq!(thread_jumps(&mut function, &mut counts), 0, "{clif}");
    }
}

const SWITCH: &str = "function %f(i32) system_v {
block0(v0: i32): br_table v0, block1, [block2, block3, block3, block4, block5, block4]
block1: return
block2: return
block3: return
block4: return
block5: return
}";

#[test]
fn a_dominant_case_is_tested_first_if_one_comparison_can() {
    for (counts, tests, comparison) in [
        ("100 60 10 10 10 10", 1, "icmp uge v0"),
        ("100 10 60 10 10 10", 1, "icmp eq v0"),
        ("100 10 10 60 10 10", 1, "icmp ule"),
        ("100 0 60 0 10 30", 2, "icmp.i32 eq v0"),
        ("100 10 10 10 60 10", 0, "br_table"),
        ("100 50 20 10 10 10", 0, "br_table"),
    ] {
        let (mut function, mut block_counts) = counted(SWITCH, counts);
        assert_eq!(test_dominant_cases(&mut function, &mut block_counts), tests, "{counts}");
        assert_contains(&verified(&function), comparison);
    }
}

#[test]
fn a_table_that_two_branches_share_is_changed_for_one_alone() {
    let mut function = parse(
        "function %f(i32, i8) system_v {
        block0(v0: i32, v1: i8): brif v1, block1, block2
        block1: br_table v0, block3, [block4]
        block2: br_table v0, block3, [block4]
        block3: fence
            return
        block4: trap user1
        }",
    );
    let [first, second] = [1, 2].map(|it| function.layout.last_inst(block(it)).unwrap());
    function.dfg.insts[second] = function.dfg.insts[first];
    let (mut function, mut counts) = with_counts(function, "100 100 0 10 90");
    assert!(test_dominant_cases(&mut function, &mut counts) > 0);
    verified(&function);
    let dfg = &function.dfg;
    let arms = dfg.insts[second].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
    let targets = arms.iter().map(|arm| landing(&function, arm.block(&dfg.value_lists)));
    assert_eq!(Vec::from_iter(targets), [block(3), block(4)]);
}

const RARE_USE: &str = "function %f(i64) -> i64 system_v {
block0(v0: i64):
    v1 = popcnt v0
    v2 = bnot v1
    v3 = load.i64 v0
    brif v0, block1, block2
block1: return v0
block2: v4 = iadd v2, v3
    return v4
}";

#[test]
fn a_chain_of_values_sinks_to_its_rare_use_but_a_load_stays() {
    let (mut function, counts) = counted(RARE_USE, "100 99 1");
    assert_eq!(sink_to_rare_uses(&mut function, &counts), 2);
    verified(&function);
    let places = [Opcode::Popcnt, Opcode::Bnot, Opcode::Load].map(|it| blocks_with(&function, it));
    assert_eq!(places, [[block(2)], [block(2)], [block(0)]]);

    let (mut function, counts) = counted(RARE_USE, "100 0 100");
    assert_eq!(sink_to_rare_uses(&mut function, &counts), 0);
}

#[test]
fn sinking_sees_a_use_through_an_alias() {
    let clif = RARE_USE.replace("block1: return v0", "block1: v9 -> v2\n return v9");
    let (mut function, counts) = counted(&clif, "100 99 1");
    assert_eq!(sink_to_rare_uses(&mut function, &counts), 0);
    verified(&function);
}

#[test]
fn the_likelier_arm_comes_first_unless_nan_is_in_the_way() {
    for (condition, negated) in [
        ("icmp slt v0, v0", Some("icmp sge v0, v0")),
        ("fcmp eq v1, v1", Some("fcmp ne v1, v1")),
        ("uextend.i128 v0", Some("icmp eq v2")),
        ("fcmp lt v1, v1", None),
    ] {
        let clif = format!(
            "function %f(i64, f64) system_v {{
            block0(v0: i64, v1: f64): v2 = {condition}
                brif v2, block1, block2
            block1: return
            block2: return
            }}"
        );
        let (mut function, counts) = counted(&clif, "100 1 99");
        lay_out(&mut function, &counts);
        let text = verified(&function);
        assert_contains(&text, negated.unwrap_or("brif v2, block1, block2"));
        assert_eq!(text.contains("block2, block1"), negated.is_some(), "{text}");
        // Cranelift emits the second arm first, so a rare one there has to be moved out of the way.
        assert_eq!([1, 2].map(|it| function.layout.is_cold(block(it))), [negated.is_some(), false]);
    }
}

#[test]
fn a_function_follows_its_most_frequent_caller() {
    let node = |id, size, work, calls: &[(u32, u64)]| {
        let mut node = CallGraphNode::new(FuncId::from_u32(id), size, work);
        node.calls.extend(calls.iter().map(|&(id, count)| (FuncId::from_u32(id), count)));
        node
    };
    let nodes = [
        node(0, 10, 10, &[(3, 1)]),
        node(1, 5000, 60_000, &[(1, 9)]),
        node(2, 10, 500, &[(3, 50), (1, 50), (77, 50)]),
        node(3, 10, 900, &[(2, 1)]),
    ];
    // Function 1 is too large to join its caller, and does less work for its size.
    assert_eq!(order_functions(&nodes), [2, 3, 1, 0].map(FuncId::from_u32));
    assert_eq!(order_functions(&[]), []);
}
