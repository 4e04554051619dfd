//! Code whose symbols Cranelift's inliner has mixed up is refused, and correct code is not.

use std::borrow::Cow;

use probelf::cranelift::codegen::control::ControlPlane;
use probelf::cranelift::codegen::inline::{Inline, InlineCommand};
use probelf::cranelift::codegen::{Context, ir};
use probelf::cranelift::module::{FuncId, Module};
use probelf::cranelift::optimize::{OptimizingModule, inline_call};
use probelf::cranelift::{Numbering, ObjectModule};

use super::modules::{SQUARES, SQUARES_MAIN};
use super::unit::*;
use crate::harness::*;
use crate::support::assert_contains;

fn caller_id() -> FuncId {
    FuncId::from_u32(0)
}

struct Always<'a>(&'a ir::Function);

impl Inline for Always<'_> {
    fn inline(
        &mut self,
        _: &ir::Function,
        _: ir::Inst,
        _: ir::Opcode,
        _: ir::FuncRef,
        _: &[ir::Value],
    ) -> InlineCommand<'_> {
        InlineCommand::Inline { callee: Cow::Borrowed(self.0), visit_callee: false }
    }
}

/// The module, the caller and the callee.
fn prepared(clif: &str, is_numbered: bool) -> (ObjectModule, ir::Function, ir::Function) {
    let (mut module, mut unit) = (host_module("unit"), Unit::parse(clif));
    unit.declare(&mut module);
    for (id, function) in (0..).map(FuncId::from_u32).zip(&mut unit.0).filter(|_| is_numbered) {
        module.set_numbering(id, function, &Numbering::of(function)).unwrap();
    }
    (module, unit.0.remove(0), unit.0.remove(0))
}

fn inline_raw(caller: ir::Function, callee: &ir::Function) -> Context {
    let mut context = Context::for_function(caller);
    assert!(context.inline(Always(callee)).unwrap());
    context
}

fn inline_safely(module: &ObjectModule, caller: &mut ir::Function, callee: &ir::Function) {
    let mut insts = caller.layout.blocks().flat_map(|block| caller.layout.block_insts(block));
    let call = insts.find(|&inst| caller.dfg.insts[inst].opcode().is_call()).unwrap();
    drop(insts);
    inline_call(module, caller, call, callee, None).unwrap().unwrap();
}

fn optimized(function: ir::Function) -> ir::Function {
    let mut context = Context::for_function(function);
    context.optimize(&*isa(HOST, &[]), &mut ControlPlane::default()).unwrap();
    context.func
}

#[test]
fn a_numbered_callee_that_now_reads_another_global_is_refused() {
    let (mut module, caller, callee) = prepared(SQUARES, true);
    let mut context = inline_raw(caller, &callee);
    let function = context.func.clone();
    let error = module.define_function(caller_id(), &mut context).unwrap_err();
    assert_contains(&error.to_string(), "inline with `optimize::inline_call`");

    let mut wrapper = OptimizingModule::new(module);
    define(&mut wrapper, caller_id(), function);
    assert_contains(&wrapper.finish().err().unwrap().to_string(), "`optimize::inline_call`");
}

#[test]
fn a_thread_local_that_became_an_ordinary_symbol_is_refused_without_a_numbering() {
    let clif = SQUARES
        .replace("symbol u1:0", "symbol tls u1:2")
        .replace("v2 = symbol_value", "v2 = tls_value");
    let (mut module, caller, callee) = prepared(&clif, false);
    let error = module.define_function(caller_id(), &mut inline_raw(caller, &callee)).unwrap_err();
    assert_contains(&error.to_string(), "a symbol other than the one that was meant");
}

#[test]
fn cranelift_s_inliner_is_accepted_where_the_numbers_happen_to_agree() {
    let (mut module, caller, callee) = prepared(&SQUARES.replace("u1:1", "u1:0"), true);
    module.define_function(caller_id(), &mut inline_raw(caller, &callee)).unwrap();
}

#[test]
#[ignore = "needs a C compiler; run `cargo xtask test`"]
fn inline_call_translates_the_callee_s_symbols() {
    let (mut module, mut caller, callee) = prepared(SQUARES, true);
    inline_safely(&module, &mut caller, &callee);
    define(&mut module, caller_id(), caller);
    // The callee is not defined, so this links only if the call is gone.
    assert_eq!(run_with_main(&module.finish().emit().unwrap(), SQUARES_MAIN), "385 1 385");
}

/// Optimizing removes the address that is not used. What is left in the callee's block is then the
/// caller's first name, as the removed one was the callee's.
const SHIFTING: &str = "function %outer() -> i64 system_v {
    gv0 = symbol u1:1
    fn0 = u0:1(i64) -> i64 system_v
block0:
    v0 = symbol_value.i64 gv0
    v1 = call fn0(v0)
    return v1
}
function %inner(i64) -> i64 system_v {
    gv0 = symbol u1:0
    gv1 = symbol u1:1
block0(v0: i64):
    v1 = symbol_value.i64 gv0
    v2 = symbol_value.i64 gv1
    v3 = load.i64 v2
    return v3
}";

#[test]
fn correct_code_is_accepted_after_optimization_has_moved_its_symbols() {
    let (mut module, mut caller, callee) = prepared(SHIFTING, true);
    inline_safely(&module, &mut caller, &optimized(callee));
    define(&mut module, caller_id(), caller);

    // Here the caller's own address moves into the callee's block, where it is first used.
    let clif = SHIFTING.replace("load.i64 v2", "load.i64 v0");
    let (mut module, mut caller, callee) = prepared(&clif, true);
    inline_safely(&module, &mut caller, &callee);
    define(&mut module, caller_id(), optimized(caller));
}

#[test]
fn a_mix_up_is_found_after_optimization_has_moved_the_symbols() {
    let (mut module, caller, callee) = prepared(SHIFTING, true);
    let mut context = inline_raw(caller, &optimized(callee));
    assert!(module.define_function(caller_id(), &mut context).is_err());
}
