//! The inline stack of each instruction, in random programs and after inlining by hand.

#![allow(clippy::result_large_err, reason = "the type is Cranelift's")]

use std::num::NonZeroUsize;

use probelf::cranelift::codegen::cursor::{Cursor, FuncCursor};
use probelf::cranelift::codegen::{CompiledCode, Context, ir};
use probelf::cranelift::module::{FuncId, Linkage};
use probelf::cranelift::optimize::{OptimizingModule, Settings, inline_call};
use probelf::cranelift::{InlineStack, Numbering, ObjectModule};
use probelf::dwarf::{Position, SourceUnit};

use crate::case::{Case, with_main};
use crate::debug_product::symbol_address;
use crate::harness::*;
use crate::source_lines::frames_at;

fn instructions(function: &ir::Function) -> Vec<ir::Inst> {
    function.layout.blocks().flat_map(|block| function.layout.block_insts(block)).collect()
}

/// A random program in which each instruction's location is its number, plus one.
fn located_case(seed: u64, clusters: usize) -> Case {
    let mut case = Case::new(seed, clusters);
    for function in &mut case.functions {
        function.params.ensure_base_srcloc(ir::SourceLoc::new(0));
        for inst in instructions(function) {
            function.set_srcloc(inst, ir::SourceLoc::new(inst.as_u32() + 1));
        }
    }
    case
}

fn file_of(id: FuncId) -> String {
    format!("{}.c", id.as_u32())
}

fn ask_for_lines(module: &mut ObjectModule) {
    let locate = |id, location: Option<ir::SourceLoc>| {
        Some(Position::new(file_of(id), location.map_or(9999, |it| it.bits()), 0))
    };
    module.set_source_lines(SourceUnit::new("random.c"), locate).unwrap();
}

/// All that a front end sees of a compiled function.
fn seen(function: &ir::Function, code: &CompiledCode) -> String {
    format!("{function}{:?}{:?}", code.code_buffer(), code.buffer.get_srclocs_sorted())
}

/// A wrapper that has been given every function, and will guess their counts.
fn wrapped(case: &Case, inner: ObjectModule, threads: usize) -> OptimizingModule<ObjectModule> {
    let mut settings = Settings::default();
    settings.growth_percent = 300;
    settings.threads = NonZeroUsize::new(threads).unwrap();
    let mut module = OptimizingModule::new(inner).with_settings(settings);
    let ids =
        Vec::from_iter(case.functions.iter().map(|it| declare(&mut module, Linkage::Hidden, it)));
    for (id, function) in ids.into_iter().zip(&case.functions) {
        define(&mut module, id, function.clone());
        module.dump_passes(id);
    }
    module
}

/// The function that the instruction at a location calls directly.
fn callee_at(function: &ir::Function, location: ir::SourceLoc) -> Option<u32> {
    use ir::InstructionData::{Call, TryCall};
    let (Call { func_ref, .. } | TryCall { func_ref, .. }) =
        function.dfg.insts[ir::Inst::from_u32(location.bits() - 1)]
    else {
        return None;
    };
    let ir::ExternalName::User(name) = function.dfg.ext_funcs[func_ref].name else { return None };
    Some(function.params.user_named_funcs()[name].index)
}

/// Each frame must be a call of the next, and each call in the code a call in its source.
fn check_against_sources(case: &Case, stacks: &[InlineStack], code: &CompiledCode) {
    let source = |id: FuncId| &case.functions[id.as_u32() as usize];
    let starts = [0].into_iter().chain(stacks.iter().map(|it| it.offsets.end));
    let ends = stacks.iter().map(|it| it.offsets.start).chain([code.buffer.total_size()]);
    assert!(starts.eq(ends), "{stacks:?}");
    for pair in stacks.iter().flat_map(|stack| stack.frames.windows(2)) {
        let callee = callee_at(source(pair[0].function), pair[0].location.unwrap());
        assert_eq!(callee, Some(pair[1].function.as_u32()));
    }
    for call in code.buffer.call_sites() {
        let stack = stacks.iter().find(|it| it.offsets.contains(&(call.ret_addr - 1))).unwrap();
        let frame = stack.frames.last().unwrap();
        let inst = ir::Inst::from_u32(frame.location.unwrap().bits() - 1);
        assert!(source(frame.function).dfg.insts[inst].opcode().is_call(), "{stack:?}");
    }
}

#[test]
fn lines_change_neither_the_code_nor_the_locations_that_a_front_end_sees() {
    let mut deepest = 0;
    for (seed, architecture) in (0..8).zip(ARCHITECTURES.into_iter().cycle()) {
        let case = located_case(seed, 2);
        let module = |has_lines| {
            let mut settings = builder(isa(architecture, &[]), "random");
            settings.probes(seed % 3 != 0).counters(seed >= 6);
            let mut module = ObjectModule::new(settings);
            if has_lines {
                ask_for_lines(&mut module);
            }
            module
        };
        let [without, with] = [false, true].map(|has_lines| {
            let mut all = Vec::new();
            let finished =
                wrapped(&case, module(has_lines), 1).finish_with(|module, id, body, code| {
                    all.push(seen(body, code));
                    if has_lines {
                        let stacks = module.inline_stacks(id)?;
                        check_against_sources(&case, &stacks, code);
                        deepest = stacks.iter().map(|it| it.frames.len()).fold(deepest, usize::max);
                    }
                    Ok(())
                });
            let (module, summary) = finished.unwrap();
            all.extend(summary.snapshots.iter().map(ToString::to_string));
            (all, module.finish().emit().unwrap())
        });
        without.0.iter().zip(&with.0).for_each(|(a, b)| similar_asserts::assert_eq!(a, b));
        let (on_threads, _) = wrapped(&case, module(true), 3).finish().unwrap();
        assert!(on_threads.finish().emit().unwrap() == with.1, "{seed}");
    }
    assert!(deepest >= 3);
}

#[test]
fn a_plain_module_has_the_same_lines_on_threads() {
    let case = located_case(8, 2);
    let [one, three] = [1, 3].map(|threads| {
        let mut module = host_module("random");
        ask_for_lines(&mut module);
        let ids = Vec::from_iter(
            case.functions.iter().map(|it| declare(&mut module, Linkage::Hidden, it)),
        );
        let build = |id: FuncId, context: &mut Context| {
            context.func.clone_from(&case.functions[id.as_u32() as usize]);
            Ok(())
        };
        module.define_functions(&ids, NonZeroUsize::new(threads).unwrap(), build).unwrap();
        assert!(module.inline_stacks(ids[0]).unwrap().len() > 5);
        module.finish().emit().unwrap()
    });
    assert!(one == three);
}

#[test]
#[ignore = "needs a C compiler and LLVM; run `cargo xtask test`"]
fn symbolizers_give_every_stretch_its_stack() {
    let (case, mut inner) = (located_case(9, 3), host_module("random"));
    ask_for_lines(&mut inner);
    let product = wrapped(&case, inner, 2).finish().unwrap().0.finish();
    let name = |id: FuncId| case.functions[id.as_u32() as usize].name.to_string()[1..].to_owned();
    let ids = (0..case.functions.len() as u32).map(FuncId::from_u32);
    let all = Vec::from_iter(ids.map(|id| (id, product.inline_stacks(id).unwrap())));
    let sandbox = with_main(product.emit().unwrap());
    link(&sandbox, HOST, "gcc", "random_main.c random.o");
    assert_eq!(run(&sandbox, HOST), case.result);
    sandbox.run("llvm-dwarfdump --verify random.o program");

    let (mut addresses, mut expected) = (Vec::new(), Vec::new());
    for (id, stacks) in all {
        let start = symbol_address(&sandbox, "program", &name(id)).unwrap();
        for InlineStack { offsets, frames, .. } in stacks {
            let unknown = if offsets.start == 0 { 9999 } else { 0 };
            let frames = frames.iter().rev().map(|it| {
                let line = it.location.map_or(unknown, |it| it.bits());
                format!("{} {}:{line}", name(it.function), file_of(it.function))
            });
            addresses.push(start + u64::from(offsets.start));
            expected.push(Vec::from_iter(frames).join(" "));
        }
    }
    for tool in ["llvm-addr2line -e program", "addr2line -e program"] {
        similar_asserts::assert_eq!(frames_at(&sandbox, tool, &addresses), expected, "{tool}");
    }
}

/// With lines, the label after a jump table is elsewhere, and comdat code has one more.
#[test]
#[ignore = "needs a C compiler, valgrind and LLVM; run `cargo xtask test`"]
fn profilers_find_the_same_probes_with_lines() {
    let case = located_case(11, 25);
    let [without, with] = [false, true].map(|has_lines| {
        let mut module = host_module("random");
        if has_lines {
            ask_for_lines(&mut module);
        }
        let first = declare(&mut module, Linkage::Hidden, &case.functions[0]);
        module.set_function_comdat(first, "first").unwrap();
        case.define(&mut module);
        let sandbox = with_main(module.finish().emit().unwrap());
        link(&sandbox, HOST, "gcc", "-no-pie random_main.c random.o");
        count_instructions(&sandbox);
        sandbox.run("probelf check --deny warnings program");
        sandbox.run("probelf record --exact -o profile -- ./program");
        let ours = probelf::profile::Profile::parse(sandbox.read("profile")).unwrap();
        [ours, sample_profile(&sandbox)].map(|profile| case.check(&profile, false))
    });
    assert!(with == without && with[1] > 0.9);
}

#[test]
fn inlining_by_hand_keeps_the_stacks_of_functions_that_are_never_defined() {
    let texts = [
        "function %leaf(i64) { block0(v0: i64): @60000000 store user1 v0, v0 \n return }",
        "function %middle(i64) { fn0 = u0:0(i64) \n block0(v0: i64): @7 call fn0(v0) \n return }",
        "function %outer(i64) { fn0 = u0:1(i64) \n block0(v0: i64): @60000000 call fn0(v0) \n return }",
    ];
    for has_locations in [true, false] {
        let mut module = host_module("unit");
        module.keep_inline_stacks().unwrap();
        let mut bodies = texts.map(parse);
        if !has_locations {
            bodies[2] = parse(&texts[2].replace("@60000000", ""));
            // As `FunctionBuilder` does. The function then drops every location that it is given.
            FuncCursor::new(&mut bodies[2]).set_srcloc(ir::SourceLoc::default());
        }
        let ids = [0, 1, 2].map(|at| {
            let linkage = if at == 2 { Linkage::Export } else { Linkage::Local };
            let (id, numbering) =
                (declare(&mut module, linkage, &bodies[at]), Numbering::of(&bodies[at]));
            module.set_numbering(id, &mut bodies[at], &numbering).unwrap();
            id
        });
        for at in [1, 2] {
            let [callee, caller] = bodies.get_disjoint_mut([at - 1, at]).unwrap();
            let is_call = |&inst: &ir::Inst| caller.dfg.insts[inst].opcode().is_call();
            let call = instructions(caller).into_iter().find(is_call).unwrap();
            assert_eq!(inline_call(&module, caller, call, callee, None).unwrap(), Ok(()));
        }
        let context = define(&mut module, ids[2], bodies[2].clone());
        let store = context.compiled_code().unwrap().buffer.traps()[0].offset;
        let stacks = module.inline_stacks(ids[2]).unwrap();
        let frames = &stacks.iter().find(|it| it.offsets.contains(&store)).unwrap().frames;
        let frames = frames.iter().map(|it| (it.function, it.location.map(|it| it.bits())));
        let call = has_locations.then_some(0x6000_0000);
        let expected = [(ids[2], call), (ids[1], Some(7)), (ids[0], Some(0x6000_0000))];
        assert_eq!(Vec::from_iter(frames), expected);

        let own = call.map_or_else(Default::default, ir::SourceLoc::new);
        let mut locations =
            instructions(&context.func).into_iter().map(|it| context.func.srcloc(it));
        assert!(locations.all(|it| it == own || it.is_default()), "{}", context.func);
        let product = module.finish();
        let info = product.source_lines(&SourceUnit::new("unit.c"), |_, _| None).unwrap();
        assert_eq!(info.unit.get(info.unit.root()).children().count(), 3);
    }
}

#[test]
fn a_promoted_call_is_a_frame_at_the_indirect_call() {
    let target =
        parse("function %target(i64) { block0(v0: i64): @2 store user1 v0, v0 \n return }");
    let caller = parse(
        "function %caller(i64) { sig0 = (i64) \n block0(v0: i64): @9 call_indirect sig0, v0(v0) \n return }",
    );
    let [target_hash, caller_hash] = [&target, &caller].map(|it| Numbering::of(it).cfg_hash().0);
    let profile = format!(
        "target:99:99\n 1: 99\n !CFGChecksum: {target_hash}\n\
         caller:99:99\n 1: 99\n 2: 99 target:99\n !CFGChecksum: {caller_hash}\n"
    );
    let profile = probelf::profile::Profile::parse(profile).unwrap();
    let mut module = OptimizingModule::new(host_module("unit")).with_profile(profile);
    module.keep_inline_stacks().unwrap();
    let [target, caller] = [target, caller].map(|body| {
        let id = declare(&mut module, Linkage::Export, &body);
        define(&mut module, id, body);
        id
    });
    let (module, summary) = module.finish().unwrap();
    assert_eq!(summary.promoted_calls, 1);
    let expected = [(caller, 9), (target, 2)].map(|(id, at)| (id, Some(ir::SourceLoc::new(at))));
    let is_copy =
        |it: &InlineStack| it.frames.iter().map(|it| (it.function, it.location)).eq(expected);
    assert!(module.inline_stacks(caller).unwrap().iter().any(is_copy));
}

#[test]
fn cranelift_s_inliner_leaves_the_code_and_the_caller_s_locations_as_they_are() {
    let case = located_case(12, 2);
    let mut module = host_module("random");
    module.keep_inline_stacks().unwrap();
    let mut plain = host_module("random");
    case.define_inlined(&mut module);
    case.define_inlined(&mut plain);
    let (product, plain) = (module.finish(), plain.finish());
    for id in (0..case.functions.len() as u32).map(FuncId::from_u32) {
        assert_eq!(product.code_size(id).unwrap(), plain.code_size(id).unwrap());
        let stacks = product.inline_stacks(id).unwrap();
        assert!(stacks.iter().all(|it| it.frames.len() == 1));
        let own = 1..=case.functions[id.as_u32() as usize].dfg.num_insts() as u32;
        let mut locations = stacks.iter().filter_map(|it| it.frames[0].location).peekable();
        assert!(locations.peek().is_some() && locations.all(|it| own.contains(&it.bits())));
    }
}
